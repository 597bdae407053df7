"""Finds the settings that name files, so that relative paths can be resolved once."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

_PATH_KEYS = frozenset(
    {"redact.deny_file", "filter.contamination.sets", "terms.release", "prompts.rules", "report.to"}
)
# A model is a directory if one has that name, and otherwise a name on the hub.
MODEL_KEYS = frozenset(
    {
        "redact.models.en",
        "redact.models.zh",
        "redact.llm.model",
        "filter.toxicity.models",
        "prompts.model",
        "terms.encoder",
        "terms.llm.model",
        "dedup.semantic.model",
    }
)
_POLICIES_KEY = "metrics.policies"
_LIST_KEYS = (_POLICIES_KEY, "redact.models.en", "redact.models.zh")  # may be comma-separated


def map_references(
    settings: Mapping[str, Any], convert: Callable[[str, str], str]
) -> dict[str, Any]:
    """Return nested `settings` with `convert(dotted_key, value)` applied to each path or model."""

    def map_value(value: Any, key: str) -> Any:
        if isinstance(value, str):
            if key in _LIST_KEYS and "," in value:
                return map_value([name.strip() for name in value.split(",")], key)
            return convert(key, value) if _is_reference(key, value) else value
        if isinstance(value, os.PathLike):
            return map_value(os.fspath(value), key)
        if isinstance(value, list | tuple) and key in {*_PATH_KEYS, *_LIST_KEYS}:
            return [item if isinstance(item, Mapping) else map_value(item, key) for item in value]
        if not isinstance(value, Mapping):
            return value
        if key in MODEL_KEYS:
            return {language: map_value(model, key) for language, model in value.items()}
        remote_keys = {"model"} if value.get("server") else set()  # a model name, not a path
        return {
            name: item if name in remote_keys else map_value(item, f"{key}.{name}".lstrip("."))
            for name, item in value.items()
        }

    return dict(map_value(settings, ""))


def _is_reference(key: str, value: str) -> bool:
    if key == _POLICIES_KEY:
        return value.endswith((".yaml", ".yml", ".txt"))
    return (
        key in _PATH_KEYS
        or key in MODEL_KEYS
        or (value.endswith(".txt") and _accepts_list_file(key))
    )


def _accepts_list_file(key: str) -> bool:
    """Return whether `key` accepts a .txt file instead of a list. Free-text keys do not."""
    return not key.startswith(("redact.patterns.", "normalise.abbreviations.", "input."))


def resolve_path(key: str, value: str, directory: Path) -> str:
    if "://" in value or (key in MODEL_KEYS and not (directory / value).is_dir()):
        return value
    return os.path.abspath(directory / value)


def resolve_paths(settings: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Make the relative paths in `settings` absolute, and locate step modules, in `directory`."""
    resolved_settings = map_references(settings, partial(resolve_path, directory=directory))
    if isinstance(steps := resolved_settings.get("steps"), list | tuple):
        resolved_settings["steps"] = [_locate_step(step, directory) for step in steps]
    return resolved_settings


def find_module_source(directory: Path, module_name: str) -> Path | None:
    """Return the file or directory in `directory` of a module's top-level package."""
    package = module_name.partition(".")[0]
    if (directory / f"{package}.py").is_file():
        return directory / f"{package}.py"
    return directory / package if package and any((directory / package).glob("*.py")) else None


def _locate_step(step: Any, directory: Path) -> Any:
    fields = {"use": step} if isinstance(step, str) else step
    if not isinstance(fields, Mapping):
        return step  # config validation rejects the invalid step
    if configured_directory := fields.get("directory"):
        return {**fields, "directory": os.path.abspath(directory / str(configured_directory))}
    module_name = str(fields.get("use")).partition(":")[0]
    for candidate in (directory, Path.cwd()):
        if find_module_source(candidate, module_name):
            return {**fields, "directory": os.path.abspath(candidate)}
    return step
