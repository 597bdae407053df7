"""Storage in an object store, where each upload is atomic and durable."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import IO, override

import pyarrow as pa

from sievework.errors import UsageError
from sievework.store.storage.base import Bytes, Storage


class RemoteStorage(Storage):
    def copy_file(self, source_path: str, target_path: str) -> None:
        """Copy `source_path` to `target_path` on the server."""
        with self.translate_errors("write", target_path):
            self._filesystem.cp_file(
                self.get_full_path(source_path), self.get_full_path(target_path)
            )

    @override
    def list_names(self, directory: str) -> set[str]:
        return {path[len(directory) + 1 :] for path in self.list_files(directory)}

    @override
    def make_durable(self, run_id: str) -> None:
        """Do nothing, since an upload is durable when it returns."""

    @override
    def _format_url(self) -> str:
        return str(self._filesystem.unstrip_protocol(self.root))

    @override
    def _read_buffer(self, path: str) -> pa.Buffer:
        return pa.py_buffer(self._filesystem.cat_file(self.get_full_path(path)))

    @override
    def _write_bytes(self, path: str, data: Bytes, *, durable: bool, exclusive: bool) -> None:
        mode = "create" if exclusive else "overwrite"
        try:
            self._filesystem.pipe_file(self.get_full_path(path), bytes(data), mode=mode)
        except FileNotFoundError:
            raise UsageError(f"The bucket of {self.url} does not exist. Create it.") from None

    @override
    @contextlib.contextmanager
    def _open_stream(self, path: str) -> Iterator[IO[bytes]]:
        with self._filesystem.open(self.get_full_path(path), "wb") as stream:
            yield stream

    @override
    def _delete_files(self, full_paths: Sequence[str]) -> None:
        if full_paths:
            self._filesystem.rm(full_paths)

    @override
    def _start_writeback(self, path: str) -> None:
        """Do nothing, since an upload is durable when it returns."""
