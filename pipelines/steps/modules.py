"""Imports the module of a custom step, and imports it again when its source has changed."""

import ast
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from unittest import mock

from sievework.config.cleaning import CustomStep
from sievework.config.paths import find_module_source

_imported_hashes: dict[str, str] = {}  # module name -> hash of the sources that it was run from


def import_step_module(step: CustomStep) -> ModuleType:
    source_hash = hash_step_sources(step)
    known_hash = _imported_hashes.get(step.module_name)
    directory = _find_directory(step)
    # An installed module that the caller has imported already is left as it is.
    if known_hash != source_hash and (known_hash or directory):
        packages = {path.stem for path in find_step_sources(step)}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
        importlib.invalidate_caches()
    _imported_hashes[step.module_name] = source_hash
    if module := sys.modules.get(step.module_name):
        return module
    search_path = [str(directory)] if directory else []
    if not set(search_path) <= set(sys.path):
        sys.path += search_path  # for imports inside the step's functions
    # A .pyc file would hide an edit that keeps the source's size and its mtime in seconds.
    with mock.patch.multiple(sys, path=[*search_path, *sys.path], dont_write_bytecode=True):
        return importlib.import_module(step.module_name)


def hash_step_sources(step: CustomStep) -> str:
    """Hash the step's package, and the modules beside it that it imports."""
    digest = hashlib.sha256()
    for source in find_step_sources(step):
        for path in _list_python_files(source):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _find_directory(step: CustomStep) -> Path | None:
    """Return the directory that contains the module of `step`, or None.

    On a Ray worker, this is the working directory instead of `step.directory`.
    """
    for directory in map(Path, [step.directory, "."] if step.directory else []):
        if find_module_source(directory, step.module_name):
            return directory.absolute()
    return None


def find_step_sources(step: CustomStep) -> list[Path]:
    directory = _find_directory(step)
    if directory is None:
        spec = importlib.util.find_spec(step.module_name.partition(".")[0])
        locations = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        return [Path(location) for location in locations if location and Path(location).exists()]
    sources: list[Path] = []
    pending_modules = [step.module_name]
    while pending_modules:
        source = find_module_source(directory, pending_modules.pop())
        if source and source not in sources:
            sources.append(source)
            for path in _list_python_files(source):
                pending_modules += _list_imports(path.read_bytes())
    return sources


def _list_python_files(source: Path) -> Iterator[Path]:
    yield from sorted(source.rglob("*.py")) if source.is_dir() else [source]


@lru_cache(256)
def _list_imports(code: bytes) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return [name for name in names if name.partition(".")[0] != "sievework"]
