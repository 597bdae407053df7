"""Storage on a local or mounted disk. A write is made atomic by a rename or a hard link."""

import contextlib
import mmap
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, override

import pyarrow as pa

from sievework.store.storage.base import OBJECTS_DIRECTORY, Bytes, Storage
from sievework.store.storage.threads import map_in_threads

_MIN_MMAP_BYTES = 4 << 20
_MMAP_FLAGS = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
# Objects are hard-linked into `data/`, where an edit would damage checkpoints.
_READ_ONLY_MASK = 0o444
_UNRESTRICTED_MASK = 0o777


class LocalStorage(Storage):
    @override
    def list_names(self, directory: str) -> set[str]:
        full_path = Path(self.get_full_path(directory))
        return set(os.listdir(full_path)) if full_path.is_dir() else set()

    @override
    def make_durable(self, run_id: str) -> None:
        paths = list(Path(self.get_full_path(OBJECTS_DIRECTORY)).glob(f"*/{run_id}-*"))
        with self.translate_errors("write", OBJECTS_DIRECTORY):
            map_in_threads(sync_path, [*paths, *{path.parent for path in paths}])

    @override
    def _format_url(self) -> str:
        return self.root

    @override
    def _read_buffer(self, path: str) -> pa.Buffer:
        with open(self.get_full_path(path), "rb") as stream:
            if os.fstat(stream.fileno()).st_size < _MIN_MMAP_BYTES:
                return pa.py_buffer(stream.read())
            return pa.py_buffer(mmap.mmap(stream.fileno(), 0, _MMAP_FLAGS, mmap.PROT_READ))

    @override
    def _write_bytes(self, path: str, data: Bytes, *, durable: bool, exclusive: bool) -> None:
        with self._stage_file(
            path, _READ_ONLY_MASK, durable=durable, exclusive=exclusive
        ) as temporary_path:
            temporary_path.write_bytes(data)

    @override
    @contextlib.contextmanager
    def _open_stream(self, path: str) -> Iterator[IO[bytes]]:
        with (
            self._stage_file(path, _UNRESTRICTED_MASK) as temporary_path,
            temporary_path.open("wb") as stream,
        ):
            yield stream

    @override
    def _delete_files(self, full_paths: Sequence[str]) -> None:
        map_in_threads(lambda full_path: Path(full_path).unlink(missing_ok=True), full_paths)

    @override
    def _start_writeback(self, path: str) -> None:
        if hasattr(os, "posix_fadvise"):
            with (
                self.translate_errors("write", path),
                open(self.get_full_path(path), "rb") as stream,
            ):
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    @contextlib.contextmanager
    def _stage_file(
        self, path: str, permission_mask: int, *, durable: bool = False, exclusive: bool = False
    ) -> Iterator[Path]:
        """Yield a temporary path, whose file becomes `path` if the block succeeds."""
        target_path = Path(self.get_full_path(path))
        temporary_path = target_path.with_name(f"{target_path.name}.{secrets.token_hex(4)}.draft")
        _make_directory(target_path.parent)
        try:
            yield temporary_path
            temporary_path.chmod(temporary_path.stat().st_mode & permission_mask)
            if durable:
                sync_path(temporary_path)
            (os.link if exclusive else os.replace)(temporary_path, target_path)
            if durable:
                sync_path(target_path.parent)
        finally:
            temporary_path.unlink(missing_ok=True)


def sync_path(path: Path) -> None:
    """Flush the file or directory at `path` to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_directory(directory: Path) -> None:
    """Create `directory` and its missing parents, and flush each new entry to the disk."""
    if not directory.is_dir():
        _make_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        sync_path(directory.parent)
