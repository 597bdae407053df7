"""File access below a root directory, on a local disk or in an object store."""

import os

from sievework.store.storage.base import OBJECTS_DIRECTORY, WORK_DIRECTORY, Storage, parse_run_id
from sievework.store.storage.local import LocalStorage, sync_path
from sievework.store.storage.remote import RemoteStorage
from sievework.store.storage.threads import map_in_threads
from sievework.store.storage.urls import (
    check_no_credentials,
    get_io_error_type,
    is_local_filesystem,
    open_url,
)

__all__ = [
    "OBJECTS_DIRECTORY",
    "WORK_DIRECTORY",
    "LocalStorage",
    "RemoteStorage",
    "Storage",
    "check_no_credentials",
    "get_io_error_type",
    "is_local_filesystem",
    "map_in_threads",
    "open_storage",
    "open_url",
    "parse_run_id",
    "sync_path",
]


def open_storage(url: str | os.PathLike[str]) -> Storage:
    """Return the storage whose root is `url`, a local path or an fsspec URL."""
    filesystem, _ = open_url(os.fspath(url))
    return LocalStorage(url) if is_local_filesystem(filesystem) else RemoteStorage(url)
