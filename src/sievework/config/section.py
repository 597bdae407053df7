"""The base class and the field types of the config's sections."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from sievework.errors import UsageError


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
    )


def _parse_switch(value: Any) -> Any:
    """Map `true` to a section with its defaults, and `false` to no section."""
    return {} if value is True else None if value is False else value


def _parse_lines(value: Any) -> Any:
    """Accept a list, a comma-separated string or a .txt file.

    The file is read here, so that workers do not need it.
    """
    if not isinstance(value, str):
        return value
    if not value.endswith(".txt"):
        return [item.strip() for item in value.split(",")]
    return read_lines(value)


def read_yaml(path: Path, description: str = "config") -> Mapping[str, Any]:
    try:
        with path.open("rb") as stream:
            settings = yaml.safe_load(stream) or {}
    except OSError as error:
        raise UsageError(f"Cannot read the {description} {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"The {description} {path} is not valid YAML: {error}") from None
    if not isinstance(settings, Mapping):
        raise UsageError(f"The {description} {path} must hold `key: value` lines.")
    return settings


def read_lines(path: str) -> list[str]:
    try:
        return [
            line for line in map(str.strip, Path(path).read_text("utf-8-sig").splitlines()) if line
        ]
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


Switch = BeforeValidator(_parse_switch)
Share = Annotated[float, Field(ge=0, le=1)]
Lines = Annotated[tuple[str, ...], BeforeValidator(_parse_lines)]
# Workers may have another working directory.
AbsolutePath = Annotated[
    str, AfterValidator(lambda path: path if "://" in path else os.path.abspath(path))
]
Paths = Annotated[
    tuple[AbsolutePath, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
