"""Merges settings. In descending precedence: flags, config file or stored settings, preset."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from sievework.config.models import KEY_VARIABLE, PRESETS, Config
from sievework.config.paths import resolve_paths
from sievework.config.section import read_lines, read_yaml
from sievework.errors import UsageError

Settings = dict[str, Any]


def gather_settings(
    config: str | os.PathLike[str] | Mapping[str, Any] | None,
    overrides: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Settings:
    """Merge `config`, `overrides` and `flags` into nested settings with absolute paths."""
    file_settings, directory = read_config(config)
    flag_settings = {name: value for name, value in flags.items() if value is not None}
    override_settings = resolve_paths(nest_settings(overrides or {}), Path.cwd())
    return merge_settings(resolve_paths(file_settings, directory), override_settings, flag_settings)


def read_config(config: str | os.PathLike[str] | Mapping[str, Any] | None) -> tuple[Settings, Path]:
    """Return a config's nested settings, and the directory that its paths are relative to."""
    if isinstance(config, Mapping) or not config:
        return nest_settings(config if isinstance(config, Mapping) else {}), Path.cwd()
    return nest_settings(read_yaml(Path(config))), Path(config).absolute().parent


def parse_assignments(assignments: Iterable[str]) -> Settings:
    """Parse `dotted.key=value` strings into nested settings."""
    return merge_settings(
        *(nest_settings(dict([_parse_assignment(assignment)])) for assignment in assignments)
    )


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split `assignment`, of the form `dotted.key=value`, and parse the value as YAML."""
    key, separator, value = assignment.partition("=")
    if not separator:
        raise UsageError(f"--set {assignment}: write it as key=value, like input.text=content.")
    try:
        return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError:
        raise UsageError(f"--set {key}: the value is not valid YAML. Put it in quotes.") from None


def resolve_config(settings: Settings, schema: type[Config] = Config) -> Config:
    """Apply `settings` over their preset, and validate the result against `schema`."""
    preset = str(settings.get("preset", Config.model_fields["preset"].default))
    try:
        preset_settings = nest_settings(PRESETS.get(preset, {}))
        config = schema.model_validate(merge_settings(preset_settings, settings))
        implied_settings = nest_settings(config.implied_settings)
        return (
            schema.model_validate(merge_settings(preset_settings, implied_settings, settings))
            if implied_settings
            else config
        )
    except ValidationError as error:
        raise UsageError(
            "\n".join(_describe_error(details, schema) for details in error.errors())
        ) from None


def load_secrets(config: Config) -> Config:
    """Check that a required secret is set, and read `redact.deny_file`. Neither is stored."""
    redact_config = config.redact
    if redact_config and redact_config.uses_key and not config.secret:
        raise UsageError(
            f"Pseudonyms need a secret key in the environment variable {KEY_VARIABLE}. Make one "
            "with `openssl rand -hex 32`, keep it outside the store, and give it to every run."
        )
    if not redact_config or not redact_config.deny_file:
        return config
    try:
        deny_list = (*redact_config.deny, *read_lines(redact_config.deny_file))
    except ValueError as error:
        raise UsageError(f"Config key redact.deny_file: {error}.") from None
    return config.model_copy(
        update={"redact": redact_config.model_copy(update={"deny": deny_list})}
    )


def merge_settings(*layers: Mapping[str, Any]) -> Settings:
    """Merge `layers`. A later value overrides an earlier one, but `true` preserves a section."""
    merged_settings: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            previous_value = merged_settings.get(key)
            if isinstance(previous_value, Mapping) and isinstance(value, Mapping):
                merged_settings[key] = merge_settings(previous_value, value)
            elif not (value is True and isinstance(previous_value, Mapping)):
                merged_settings[key] = value
    return merged_settings


def nest_settings(settings: Mapping[str, Any]) -> Settings:
    """Convert dotted keys to nested dictionaries."""
    layers = (
        reduce(
            lambda nested_value, name: {name: nested_value}, reversed(str(key).split(".")), value
        )
        for key, value in settings.items()
    )
    return merge_settings(*layers)


def list_config_keys(
    model: type[BaseModel] = Config, prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield every dotted key of `model`, sections included, with its pydantic field."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        for annotation in (field.annotation, *get_args(field.annotation)):
            if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                yield from list_config_keys(annotation, f"{prefix}{name}.")


def _describe_error(details: Mapping[str, Any], schema: type[Config]) -> str:
    key = ".".join(map(str, details["loc"]))
    if details["type"] != "extra_forbidden":
        return (
            f"Config{f' key {key}' if key else ''}: {details['msg'].removeprefix('Value error, ')}."
        )
    known_keys = [name for name, _ in list_config_keys(schema)]
    same_name_keys = [name for name in known_keys if name.endswith(f".{details['loc'][-1]}")]
    (closest_key,) = difflib.get_close_matches(key, same_name_keys or known_keys, n=1, cutoff=0)
    return f"Unknown config key {key}. Did you mean {closest_key}?"
