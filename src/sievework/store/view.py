"""Keeps `data/`, the view of the corpus, equal to the head checkpoint.

On a local disk, `data` is a symlink to a directory of hard links under `views/`. In an object
store, it contains copies. A file that Sievework did not create is never deleted.
"""

import contextlib
import fcntl
import os
import re
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from sievework.errors import DamagedStoreError, StorageError, UsageError
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import Entry, File
from sievework.store.storage import RemoteStorage, Storage, map_in_threads, sync_path
from sievework.store.store import Store

DATA_DIRECTORY = "data"
VIEWS_DIRECTORY = "views"
GRACE_SECONDS = 600  # an old view is retained for readers that resolved `data` before a commit
_MANAGED_NAME = re.compile(r"(\d{12}|empty)-[0-9a-f]{12}\.parquet")


def get_expected_files(checkpoint: Checkpoint) -> dict[str, File]:
    """Return the files that `data/` has at `checkpoint`, by name.

    The names sort in record order, and change with the content.
    """
    files_by_name = {
        f"{file_group.first:012}-{file_group.kept.sha256[:12]}.parquet": file_group.kept
        for file_group in checkpoint.file_groups
        if file_group.kept and file_group.kept.rows
    }
    schema_file = checkpoint.snapshot.columns
    return files_by_name or {f"empty-{schema_file.sha256[:12]}.parquet": schema_file}


def _list_managed_names(storage: Storage) -> set[str]:
    """Return the names of the files in `data/` that Sievework created."""
    return set(filter(_MANAGED_NAME.fullmatch, storage.list_names(DATA_DIRECTORY)))


def list_outdated_files(head: Checkpoint) -> list[str]:
    """Return the paths of the files in `data/` that belong to other checkpoints than `head`."""
    outdated_names = _list_managed_names(head.storage) - get_expected_files(head).keys()
    return [f"{DATA_DIRECTORY}/{name}" for name in sorted(outdated_names)]


def _describe_foreign_files(storage: Storage) -> list[str]:
    """Return a message for each file that a user added to `data/`. Readers skip hidden files."""
    return [
        f"{storage.url}/{DATA_DIRECTORY}/{name} is not part of the corpus, "
        f"and would be read with it. "
        f"Move it out of {DATA_DIRECTORY}/."
        for name in sorted(storage.list_names(DATA_DIRECTORY))
        if not _MANAGED_NAME.fullmatch(name) and not name.startswith(".")
    ]


def check_no_foreign_files(storage: Storage) -> None:
    """Raise UsageError if a user added a file to `data/`."""
    if problems := _describe_foreign_files(storage):
        raise UsageError(problems[0])


def check_files_unmodified(head: Checkpoint) -> None:
    """Raise DamagedStoreError if a file of `data/` was overwritten.

    A file is read only if its size or modification time indicates a change.
    """
    listing, commit_time = (
        head.storage.list_files(f"{DATA_DIRECTORY}/"),
        head.entry.time.timestamp(),
    )
    for name, file in get_expected_files(head).items():
        info = listing.get(f"{DATA_DIRECTORY}/{name}")
        if info and (
            info["size"] != file.size or (head.storage.is_local and info["mtime"] > commit_time)
        ):
            check_file(head.storage, name, file)


def check_file(storage: Storage, name: str, file: File) -> None:
    """Raise DamagedStoreError unless `data/<name>` has the content of `file`."""
    try:
        storage.read_object(file.model_copy(update={"path": f"{DATA_DIRECTORY}/{name}"}))
    except DamagedStoreError:
        try:
            storage.read_object(file)
            remedy = "Delete it, and the next command restores it."
        except DamagedStoreError as error:  # the two paths are hard links to one file
            remedy = str(error)
        raise DamagedStoreError(
            f"{storage.url}/{DATA_DIRECTORY}/{name} was overwritten. {remedy}"
        ) from None


def describe_edits(head: Checkpoint) -> Iterator[str]:
    """Yield a message for each file that a user added to or removed from `data/`.

    The files of a view of a checkpoint older than `head` are not reported.
    """
    storage = head.storage
    yield from _describe_foreign_files(storage)
    expected_names = get_expected_files(head).keys()
    if storage.is_local and Path(storage.get_full_path(DATA_DIRECTORY)).resolve().name.startswith(
        f"{head.id}-"
    ):
        for name in _list_managed_names(storage) ^ expected_names:
            problem = "was missing" if name in expected_names else "was not part of the corpus"
            yield f"{DATA_DIRECTORY}/{name} {problem}. The directory is restored."


def refresh_view(store: Store) -> None:
    """Update `data/` to the newest checkpoint, even if other processes commit concurrently."""
    storage = store.storage
    while store.last_entry and not _is_view_current(store.head):
        if isinstance(storage, RemoteStorage):
            _copy_files(storage, store.head)
        else:
            _swap_symlink(storage)
        if store.log.find_entry(store.last_entry.position + 1) is None:
            break
        store = Store(storage.url)
    if storage.is_local and store.last_entry:
        _delete_old_views(storage, store.last_entry)


def _is_view_current(head: Checkpoint) -> bool:
    storage = head.storage
    if storage.is_local and not Path(storage.get_full_path(DATA_DIRECTORY)).is_symlink():
        return False
    return _list_managed_names(storage) == get_expected_files(head).keys()


def _copy_files(storage: RemoteStorage, head: Checkpoint) -> None:
    """Delete the outdated files of `data/`, and then copy the missing files of `head` into it.

    In this order a concurrent reader may miss rows, but never reads a row twice.
    """
    expected_files = get_expected_files(head)
    existing_names = _list_managed_names(storage)
    outdated_paths = {f"{DATA_DIRECTORY}/{name}" for name in existing_names - expected_files.keys()}
    storage.delete(outdated_paths)
    if outdated_paths and (
        remaining_paths := outdated_paths.intersection(list_outdated_files(head))
    ):
        raise StorageError(f"{storage.url}/{min(remaining_paths)} still exists after its deletion.")
    map_in_threads(
        lambda name: storage.copy_file(expected_files[name].path, f"{DATA_DIRECTORY}/{name}"),
        expected_files.keys() - existing_names,
    )


@contextlib.contextmanager
def _lock_views(storage: Storage) -> Iterator[None]:
    lock_path = Path(storage.get_full_path("views.lock"))
    with storage.translate_errors("update", DATA_DIRECTORY), lock_path.open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)  # the kernel releases it if this process dies
        yield


def _swap_symlink(storage: Storage) -> None:
    """Create a view directory for the newest checkpoint, and atomically point `data` to it."""
    root = Path(storage.root)
    with _lock_views(storage):
        head = Store(storage.url).head
        view_directory = root / VIEWS_DIRECTORY / f"{head.id}-{secrets.token_hex(4)}"
        view_directory.mkdir(parents=True)
        for name, file in get_expected_files(head).items():
            try:
                os.link(root / file.path, view_directory / name)
            except FileNotFoundError:
                raise storage.make_damage_error(file.path, "is missing") from None
        new_symlink, data_path = view_directory.with_suffix(".link"), root / DATA_DIRECTORY
        for name in storage.list_names(DATA_DIRECTORY) - _list_managed_names(storage):
            (data_path / name).rename(view_directory / name)
        sync_path(view_directory)
        new_symlink.symlink_to(view_directory.relative_to(root))
        if data_path.is_symlink() and data_path.exists():
            os.utime(data_path)  # starts the old view's grace period
        elif data_path.is_dir():  # the store was copied by a tool that follows symlinks
            data_path.rename(view_directory.with_suffix(".old"))
        new_symlink.replace(data_path)
        sync_path(root)


def _delete_old_views(storage: Storage, last_entry: Entry) -> None:
    """Delete the view directories whose grace period has ended.

    There is no grace period after an erasure, which must leave no copy, or for an expired
    checkpoint, which should free its space immediately.
    """
    views_directory = Path(storage.get_full_path(VIEWS_DIRECTORY))
    if len(list(views_directory.glob("*"))) <= 1:
        return
    expired_prefixes = tuple(f"{checkpoint_number}-" for checkpoint_number in last_entry.expired)
    with _lock_views(storage):
        current_view = Path(storage.get_full_path(DATA_DIRECTORY)).resolve()
        old_paths = [
            path
            for path in views_directory.iterdir()
            if path.resolve() != current_view or path.is_symlink()
        ]
        for path in old_paths:
            is_grace_period_over = time.time() - path.lstat().st_mtime > GRACE_SECONDS
            if path.is_symlink():
                path.unlink()
            elif (
                is_grace_period_over
                or last_entry.kind == "forget"
                or path.name.startswith(expired_prefixes)
            ):
                for name in filter(_MANAGED_NAME.fullmatch, os.listdir(path)):
                    (path / name).unlink()
                with contextlib.suppress(OSError):  # it still contains a user's file
                    path.rmdir()
