"""The argument types of the API functions."""

import os
from collections.abc import Mapping
from typing import Any

Location = str | os.PathLike[str]
ConfigSource = Location | Mapping[str, Any] | None
CheckpointId = str | int


def to_list(values: Any) -> list[Any]:
    """Wrap a single path, id or number in a list, or convert an iterable to one."""
    return [values] if isinstance(values, str | int | os.PathLike) else list(values)
