"""Renders the config as a commented file for `sievework init`, and as the reference page."""

import json
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from sievework.config.layers import Settings, merge_settings, nest_settings
from sievework.config.models import Config
from sievework.config.paths import map_references

_REQUIRED = "required"


class _Setting(NamedTuple):
    key: str
    description: str
    value: Any  # for a section, whether it is enabled
    is_section: bool
    is_always_enabled: bool


def _get_section_type(field: FieldInfo) -> type[BaseModel] | None:
    if get_origin(field.annotation) in (tuple, dict):  # a collection of sections is one setting
        return None
    for annotation in (field.annotation, *get_args(field.annotation)):
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return annotation
    return None


def _list_settings(section: BaseModel, prefix: str = "") -> Iterator[_Setting]:
    values = section.model_dump(mode="json", warnings=False)
    for name, field in type(section).model_fields.items():
        section_type, value = _get_section_type(field), getattr(section, name, None)
        yield _Setting(
            key=prefix + name,
            description=field.description or "",
            value=bool(value) if section_type else values.get(name, _REQUIRED),
            is_section=section_type is not None,
            is_always_enabled=section_type is field.annotation,
        )
        if section_type:
            yield from _list_settings(value or section_type.model_construct(), f"{prefix}{name}.")


def _format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def get_effective_settings(config: Config, settings: Settings) -> Settings:
    """Dump `config`, with the paths from `settings` instead of the content of those files."""
    references: Settings = {}

    def record_reference(key: str, path: str) -> str:
        references[key] = reduce(getitem, key.split("."), settings)
        return path

    map_references(settings, record_reference)
    return merge_settings(config.model_dump(mode="json"), nest_settings(references))


def render_template(config: Config) -> str:
    """Return `config` as YAML in which every setting but the preset is commented out."""
    lines = [
        "# Settings for `sievework run --config FILE`. Remove a `# ` to set one. Flags override",
        "# this file, and paths are relative to it. Setting any key of a disabled step enables it.",
        "",
        f"preset: {config.preset}",
    ]
    for setting in _list_settings(config):
        if setting.key == "preset":
            continue
        if "." not in setting.key:
            lines.append("")
        if setting.is_always_enabled:
            continue
        if setting.description:
            lines.append(f"## {setting.description}")
        is_required = setting.value is _REQUIRED
        value = " # required by this step" if is_required else _format_json(setting.value)
        lines.append(f"# {setting.key}: {value}")
    return "\n".join(lines) + "\n"


def render_reference(defaults: Config) -> str:
    """Return a Markdown table of every key, with its value in `defaults` and its description."""
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for setting in _list_settings(defaults):
        if not setting.is_section:
            value = _REQUIRED if setting.value is _REQUIRED else f"`{_format_json(setting.value)}`"
            rows.append(f"| `{setting.key}` | {value} | {setting.description} |")
        elif setting.description:
            rows.append(f"| `{setting.key}` |  | {setting.description} |")
    return "\n".join(rows) + "\n"
