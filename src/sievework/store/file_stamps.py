"""Detects changes to files from their metadata, and caches loaders until a file changes."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from glob import has_magic
from pathlib import Path
from typing import Any

import xxhash
from fsspec import AbstractFileSystem

from sievework.store.storage import open_url

_STAMPED_KEYS = ("size", "mtime", "created", "ETag", "etag", "generation")
_CACHE_SIZE = 8


def compute_file_stamp(info: dict[str, Any]) -> str:
    """Hash the size, times and version tags in `info`, fsspec's metadata of a file.

    The values are normalised, since a listing and a lookup may format them differently.
    """
    values = [
        str(value.timestamp() if isinstance(value, datetime) else value).strip('"')
        for value in map(info.get, _STAMPED_KEYS)
    ]
    return xxhash.xxh3_64_hexdigest(repr(values).encode())


def hash_file_stamps(urls: Iterable[str]) -> str:
    """Hash the names, sizes and times of the files at or below `urls`, which may be globs."""
    file_stamps = []
    for url in urls:
        filesystem, path = open_url(url)
        is_pattern = has_magic(path) and not filesystem.exists(path)
        for root in filesystem.glob(path) if is_pattern else [path]:
            for name, info in filesystem.find(root, detail=True).items():
                file_stamps.append((name, compute_file_stamp(_follow_symlink(filesystem, info))))
    return xxhash.xxh3_128_hexdigest(repr(sorted(file_stamps)).encode())


def _follow_symlink(filesystem: AbstractFileSystem, info: dict[str, Any]) -> dict[str, Any]:
    """Return the metadata of the target if `info` describes a valid symlink, and else `info`."""
    target = Path(info["name"]).resolve() if info.get("islink") else None
    return filesystem.info(target) if target and target.exists() else info


def cache_by_files[T](
    list_paths: Callable[[Any], Iterable[str]],
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Return a decorator that caches a loader until a file changes.

    `list_paths` maps the loader's first argument to the paths that the result depends on.
    """

    def decorate_loader(loader: Callable[..., T]) -> Callable[..., T]:
        cached_loader = lru_cache(_CACHE_SIZE)(lambda _file_stamp, *arguments: loader(*arguments))

        def load_cached(*arguments: Any) -> T:
            return cached_loader(hash_file_stamps(list_paths(arguments[0])), *arguments)

        return load_cached

    return decorate_loader


cache_by_model = cache_by_files(lambda model_name: [model_name])
