"""Compares the configs of two runs."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sievework.config.models import FINGERPRINT_KEYS, Config

_MAX_VALUE_LENGTH = 120


class SettingChange(NamedTuple):
    key: str
    before: Any
    after: Any

    def describe_change(self) -> str:
        return f"{self.key} was {_format_value(self.before)} and is now {_format_value(self.after)}"

    @property
    def invalidates_fingerprints(self) -> bool:
        return any(f"{self.key}.".startswith(f"{prefix}.") for prefix in FINGERPRINT_KEYS)


def list_changes(old_config: Config, new_config: Config) -> list[SettingChange]:
    """Return a change for each key whose value differs, or whose step was enabled or disabled."""
    return list(
        _compare_values(old_config.model_dump(mode="json"), new_config.model_dump(mode="json"), "")
    )


def _compare_values(old_value: Any, new_value: Any, key: str) -> Iterator[SettingChange]:
    if isinstance(old_value, Mapping) and isinstance(new_value, Mapping):
        for name in {**old_value, **new_value}:
            yield from _compare_values(
                old_value.get(name), new_value.get(name), f"{key}.{name}".lstrip(".")
            )
    elif old_value != new_value:
        yield SettingChange(key, old_value, new_value)


def _format_value(value: Any) -> str:
    if value is None or isinstance(value, Mapping):
        return "off" if value is None else "on"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}..."
