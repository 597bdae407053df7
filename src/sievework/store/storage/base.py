"""The storage interface, and the logic that does not depend on the file system."""

import contextlib
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Self

import pyarrow as pa

from sievework.errors import DamagedStoreError, SieveworkError, StorageError
from sievework.store.model import File
from sievework.store.storage.urls import get_io_error_type, is_local_filesystem, open_url

OBJECTS_DIRECTORY = "objects"
WORK_DIRECTORY = "work"

type Bytes = bytes | pa.Buffer


def parse_run_id(path: str) -> str:
    """Return the ID of the run that wrote the object at `path`."""
    return Path(path).name.partition("-")[0]


class Storage(ABC):
    """The files below one root directory. Create an instance with `open_storage`.

    A `path` is relative to the root. Methods raise FileNotFoundError and FileExistsError
    unchanged, and any other I/O error as StorageError.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self._filesystem, self.root = open_url(os.fspath(url))
        self.is_local = is_local_filesystem(self._filesystem)
        self.url = self._format_url()

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.url,)

    def get_full_path(self, path: str) -> str:
        """Return `path` with the root prepended, without a protocol."""
        return f"{self.root}/{path}"

    def read(self, path: str) -> pa.Buffer:
        """Return the content of `path`. A large local file is memory-mapped."""
        with self.translate_errors("read", path):
            return self._read_buffer(path)

    def read_if_present(self, path: str) -> bytes | None:
        """Return the content of `path`, or None if it does not exist."""
        try:
            return bytes(self.read(path))
        except FileNotFoundError:
            return None

    def write(
        self, path: str, data: Bytes, *, durable: bool = True, exclusive: bool = False
    ) -> None:
        """Write `data` to `path` atomically.

        With `durable`, return only when the file would survive a power failure. With `exclusive`,
        raise FileExistsError if `path` exists.
        """
        with self.translate_errors("write", path):
            self._write_bytes(path, data, durable=durable, exclusive=exclusive)

    @contextlib.contextmanager
    def create_file(self, path: str) -> Iterator[IO[bytes]]:
        """Yield a stream whose content appears at `path` when the block exits. It is not synced."""
        with self.translate_errors("write", path), self._open_stream(path) as stream:
            yield stream

    def list_files(self, directory: str) -> dict[str, dict[str, Any]]:
        """Return fsspec's metadata of each file below `directory`, by its path."""
        with self.translate_errors("list", directory):
            listing = self._filesystem.find(self.get_full_path(directory), detail=True)
        # An object store may list an empty directory as a file.
        return {
            full_path[len(self.root) + 1 :]: info
            for full_path, info in listing.items()
            if info["type"] != "directory" and not full_path.endswith("/")
        }

    def delete(self, paths: Iterable[str]) -> None:
        full_paths = [self.get_full_path(path) for path in paths]
        with self.translate_errors("delete from", ""):
            self._delete_files(full_paths)

    def put_object(
        self,
        run_id: str,
        directory: str,
        extension: str,
        data: Bytes,
        row_count: int = 0,
        reusable_files: Iterable[File] = (),
    ) -> File:
        """Store `data` in `objects/<directory>`, unless one of `reusable_files` has that content.

        The name derives from the content, so a retried task is idempotent. The object is not
        durable until `make_durable(run_id)` returns.
        """
        checksum = hashlib.sha256(data).hexdigest()
        for file in reusable_files:
            if file.sha256 == checksum:
                return file
        path = f"{OBJECTS_DIRECTORY}/{directory}/{run_id}-{checksum[:20]}.{extension}"
        self.write(path, data, durable=False)
        self._start_writeback(path)
        return File(path=path, size=len(data), sha256=checksum, rows=row_count)

    def read_object(self, file: File) -> pa.Buffer:
        """Return the content of `file`. Raise DamagedStoreError if it is missing or corrupt."""
        try:
            data = self.read(file.path)
        except FileNotFoundError:
            raise self.make_damage_error(file.path, "is missing") from None
        if len(data) != file.size:
            raise self.make_damage_error(
                file.path, f"has {len(data):,} bytes and should have {file.size:,}"
            )
        if hashlib.sha256(data).hexdigest() != file.sha256:
            raise self.make_damage_error(file.path, "does not match its checksum")
        return data

    def make_damage_error(self, path: str, problem: str) -> DamagedStoreError:
        """Return the error for `path`. `problem` is a predicate, such as "is missing"."""
        return DamagedStoreError(
            f"The store is damaged: {self.url}/{path} {problem}. Restore that file from a backup, "
            "roll back to a checkpoint that does not use it, or rebuild with --mode full."
        )

    @contextlib.contextmanager
    def translate_errors(self, action: str, path: str) -> Iterator[None]:
        """Raise the block's I/O errors as a StorageError that names `action` and `path`."""
        try:
            yield
        except FileNotFoundError, FileExistsError, SieveworkError:
            raise
        except get_io_error_type(self._filesystem) as error:
            cause = getattr(error, "strerror", None) or error
            raise StorageError(f"Cannot {action} {self.url}/{path}: {cause}.") from error

    @abstractmethod
    def list_names(self, directory: str) -> set[str]:
        """Return the names in `directory`, relative to it. A missing directory has none."""

    @abstractmethod
    def make_durable(self, run_id: str) -> None:
        """Block until the objects of `run_id` are durable. Workers do not call it."""

    @abstractmethod
    def _format_url(self) -> str:
        """Return the canonical URL of the root."""

    @abstractmethod
    def _read_buffer(self, path: str) -> pa.Buffer: ...

    @abstractmethod
    def _write_bytes(self, path: str, data: Bytes, *, durable: bool, exclusive: bool) -> None: ...

    @abstractmethod
    def _open_stream(self, path: str) -> contextlib.AbstractContextManager[IO[bytes]]: ...

    @abstractmethod
    def _delete_files(self, full_paths: Sequence[str]) -> None: ...

    @abstractmethod
    def _start_writeback(self, path: str) -> None:
        """Start to persist `path` without blocking, so that `make_durable` returns sooner."""
