"""Commits a log entry, and finalises the commit: deletes files and refreshes `data/`."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from msgspec.json import decode, encode

from sievework.errors import (
    ConflictError,
    DamagedStoreError,
    SieveworkError,
    StorageError,
    UsageError,
)
from sievework.store import signing, source_names, view
from sievework.store.log import LOG_DIRECTORY, make_conflict_error
from sievework.store.model import FORMAT, Entry
from sievework.store.storage import OBJECTS_DIRECTORY, WORK_DIRECTORY, Storage, parse_run_id
from sievework.store.store import MARKER_PATH, Store

_INHERITED_FIELDS = {
    *("checkpoint", "parent", "snapshot", "records", "next_record"),
    *("erasures", "source_names", "expired"),
}


def initialize_store(storage: Storage) -> None:
    """Mark a directory as a store, unless the store's subdirectories contain the user's files."""
    if storage.read_if_present(MARKER_PATH) is not None:
        return
    for directory in (
        view.DATA_DIRECTORY,
        view.VIEWS_DIRECTORY,
        LOG_DIRECTORY,
        OBJECTS_DIRECTORY,
        WORK_DIRECTORY,
    ):
        # The marker is read again, since a concurrent run may have created the store.
        if storage.list_files(directory) and storage.read_if_present(MARKER_PATH) is None:
            raise UsageError(
                f"{storage.url} is not a store, and its directory `{directory}` has files. "
                "Set --store to a new or empty directory."
            )
    storage.write(MARKER_PATH, encode({"format": FORMAT}))


def open_store(
    url: str | os.PathLike[str], *, repair: bool = True, read_only: bool = False
) -> Store:
    """Open a store and, if `repair` is true, finalise its last commit.

    A damaged store still opens, so that it can be inspected. With `read_only`, storage errors
    during the repair are ignored too, since a reader may lack write permission.
    """
    if not os.fspath(url):
        raise UsageError("Name the store, with --store.")
    store = Store(url)
    if repair:
        with contextlib.suppress(DamagedStoreError, *([StorageError] if read_only else [])):
            finalize_commit(store)
    return store


def finalize_commit(store: Store) -> None:
    """Delete the files that the last entry makes obsolete, and refresh `data/`.

    This is idempotent, so `open_store` repeats it if `repair` is true, in case the entry's writer
    was killed. `verify` opens the store without repair, and calls it after checking `data/`.
    """
    entry, storage = store.last_entry, store.storage
    if entry is None:
        return
    try:
        _delete_scheduled_files(storage, entry)
    finally:  # readers of `data/` must stop seeing an erased record even if a deletion fails
        view.refresh_view(store)
    _delete_stale_work_files(storage, entry.checkpoint)


def list_undeleted_paths(storage: Storage, entry: Entry) -> list[str]:
    """Return the paths that `entry` scheduled for deletion and that still exist."""
    scheduled_paths = _read_deletion_list(storage, entry)
    if scheduled_paths is None:
        return []
    return sorted(
        (storage.list_files(OBJECTS_DIRECTORY) | storage.list_files(WORK_DIRECTORY)).keys()
        & set(scheduled_paths)
    )


def _read_deletion_list(storage: Storage, entry: Entry) -> list[str] | None:
    """Return the paths that `entry` scheduled for deletion, or None if nothing is pending."""
    data = storage.read_if_present(entry.deletion_list_path) if entry.deletion_list_path else None
    return None if data is None else decode(data, type=list[str])


def _delete_scheduled_files(storage: Storage, entry: Entry) -> None:
    if (
        not entry.deletion_list_path
        or (scheduled_paths := _read_deletion_list(storage, entry)) is None
    ):
        return
    try:
        storage.delete(scheduled_paths)
        # Some clients discard the errors in the response to a bulk delete.
        if remaining_paths := list_undeleted_paths(storage, entry):
            raise StorageError(
                f"{storage.url}/{remaining_paths[0]} still exists after its deletion."
            )
    except StorageError as error:
        raise StorageError(
            f"`{entry.kind}` is incomplete: the storage refused a delete, so the content is still "
            f"in the store. {error} Allow deletes, and run `sievework gc` to finish."
        ) from error
    storage.delete([entry.deletion_list_path])


def _delete_stale_work_files(storage: Storage, checkpoint: int) -> None:
    """Delete `work/N/` for each parent checkpoint N below `checkpoint`."""
    parents = {
        path: path.split("/")[1] for path in storage.list_files(WORK_DIRECTORY) if "/" in path
    }
    stale_paths = [
        path for path, parent in parents.items() if parent.isdigit() and int(parent) < checkpoint
    ]
    storage.delete(stale_paths)
    if storage.is_local:
        for parent in {parents[path] for path in stale_paths}:
            shutil.rmtree(
                Path(storage.get_full_path(f"{WORK_DIRECTORY}/{parent}")), ignore_errors=True
            )


class Transaction:
    """One attempt to commit. The names of its files contain its run id, which is unique."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.run_id = secrets.token_hex(8)
        self.may_have_committed = False
        self.parent_checkpoint = store.last_entry.checkpoint if store.last_entry else 0
        self.scratch_path = f"{WORK_DIRECTORY}/{self.parent_checkpoint}/{self.run_id}"

    def commit(self, entry_type: str, **fields: object) -> Entry:
        """Append an entry with `fields`, and finalise it. Raise ConflictError on a write conflict.

        The `_INHERITED_FIELDS` that are not in `fields` are copied from the previous entry.
        """
        entry = self._append_entry(entry_type, fields)
        try:
            finalize_commit(Store(self.store.storage.url))
        except StorageError as error:
            if entry.deletion_list_path:
                raise
            raise StorageError(
                f"Checkpoint {entry.checkpoint} is committed, but data/ may still show the "
                f"previous one. {error} The next command brings it up to date."
            ) from error
        return entry

    def abandon(self) -> None:
        """Delete the objects that this transaction wrote, unless it may have committed."""
        if not self.may_have_committed:
            storage = self.store.storage
            storage.delete(
                path
                for path in storage.list_files(OBJECTS_DIRECTORY)
                if parse_run_id(path) == self.run_id
            )

    def _append_entry(self, entry_type: str, fields: dict[str, object]) -> Entry:
        previous_entry = self.store.last_entry
        while True:
            entry = self._build_entry(entry_type, fields, previous_entry)
            encoded_entry = source_names.encode_sources(self.store.storage, entry)
            self.store.storage.make_durable(self.run_id)
            self.may_have_committed = True
            try:
                self.store.log.append(encoded_entry)
            except ConflictError:
                self.may_have_committed = False
                previous_entry = self.store.log.read_entry(entry.position)
                if not self._can_retry_after(previous_entry, entry):
                    raise
                # The deletion list of `previous_entry` is read only while it is the last entry.
                finalize_commit(Store(self.store.storage.url))
            else:
                return entry

    def _build_entry(
        self, entry_type: str, fields: dict[str, object], previous_entry: Entry | None
    ) -> Entry:
        defaults = (
            {name: getattr(previous_entry, name) for name in _INHERITED_FIELDS}
            if previous_entry
            else {}
        )
        if entry_type != "gc":
            defaults["checkpoint"] = defaults.get("checkpoint", 0) + 1
        header = {
            "kind": entry_type,
            "run": self.run_id,
            "version": version("sievework"),
            "time": datetime.now(UTC),
            "position": previous_entry.position + 1 if previous_entry else 1,
            "previous": previous_entry.checksum if previous_entry else None,
        }
        return Entry.model_validate(defaults | fields | header)

    def _can_retry_after(self, concurrent_entry: Entry, entry: Entry) -> bool:
        """Return whether `concurrent_entry` is a `gc` that deleted no dependency of `entry`."""
        are_dependencies_retained = (
            self.run_id not in concurrent_entry.swept_runs
            and entry.parent not in concurrent_entry.expired
        )
        return (
            concurrent_entry.kind == "gc"
            and are_dependencies_retained
            and entry.kind not in ("gc", "forget")
        )


@contextlib.contextmanager
def begin_transaction(store: Store) -> Iterator[Transaction]:
    """Yield a `Transaction` on `store`, and abandon it if the block raises."""
    transaction = Transaction(store)
    if not signing.load_private_key() and store.last_entry and store.last_entry.signer:
        raise UsageError(
            f"This store's log is signed. "
            f"Set {signing.SIGNING_KEY_VARIABLE} to the path of a signing key."
        )
    if not store.storage.is_local:
        _check_conditional_writes(store.storage, f"{transaction.scratch_path}/conditional")
    try:
        yield transaction
    except BaseException as error:
        latest_entry = None
        with contextlib.suppress(SieveworkError):
            transaction.abandon()
            latest_entry = store.log.read_head()
        # A commit deletes the work files of concurrent runs, which may then fail with any error.
        if (
            latest_entry
            and latest_entry.checkpoint > transaction.parent_checkpoint
            and not transaction.may_have_committed
            and isinstance(error, Exception)
        ):
            raise make_conflict_error(latest_entry) from error
        raise


def _check_conditional_writes(storage: Storage, path: str) -> None:
    """Raise UsageError if `storage` ignores exclusive writes, which lets two runs both commit."""
    storage.write(path, b"first", exclusive=True)
    with contextlib.suppress(FileExistsError, StorageError):
        storage.write(path, b"second", exclusive=True)
    content = storage.read_if_present(path)
    storage.delete([path])
    if content == b"second":
        raise UsageError(
            f"The server of {storage.url} ignores conditional writes (If-None-Match), which "
            "commits need. Use Amazon S3, or SeaweedFS from 4.18."
        )
