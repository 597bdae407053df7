"""Detects changes to the code, files and models that a step's result depends on."""

import contextlib
import importlib.metadata
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from sievework import config as config_package
from sievework import pipelines
from sievework.config import Config
from sievework.config.paths import MODEL_KEYS, map_references
from sievework.store.file_stamps import hash_file_stamps


def hash_dependencies(config: Config) -> str:
    """Hash Sievework's code, and the state of each file and model that `config` names."""
    file_stamps = [_hash_package_sources()]

    def record_stamp(key: str, value: str) -> str:
        if key in MODEL_KEYS and not Path(value).is_dir():
            file_stamps.append(_find_model_revision(value))
        elif key != "report.to":
            file_stamps.append(hash_file_stamps([value]))
        return value

    map_references(config.model_dump(mode="json"), record_stamp)
    options = (value for step in config.steps for value in step.options.values())
    file_stamps.append(hash_file_stamps(filter(_is_file, options)))
    return xxhash.xxh3_128_hexdigest(repr(file_stamps).encode())


def _is_file(value: Any) -> bool:
    return isinstance(value, str) and Path(value).is_file()


@cache
def _hash_package_sources() -> str:
    digest = xxhash.xxh3_128()
    for directory in (pipelines.__path__[0], Path(config_package.__path__[0]).parent):
        for path in sorted(Path(directory).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _find_model_revision(name: str) -> str:
    """Return the version of a spaCy package, or the cached snapshot of a model on the hub."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(name)
    with contextlib.suppress(ImportError, ValueError):
        from huggingface_hub import try_to_load_from_cache

        snapshot = try_to_load_from_cache(name, "config.json")
        return snapshot if isinstance(snapshot, str) else ""
    return ""
