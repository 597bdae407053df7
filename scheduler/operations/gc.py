"""Expires checkpoints by a retention rule, and deletes the files that no other checkpoint uses."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.json import encode

from sievework.scheduler.transaction import Transaction, begin_transaction
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import Model
from sievework.store.storage import OBJECTS_DIRECTORY, WORK_DIRECTORY, parse_run_id
from sievework.store.store import Store


class GcResult(Model):
    """The ids of the expired checkpoints, and the count and total size of the unused files."""

    expired: list[str]
    files: int
    bytes: int


def list_reachable_paths(checkpoints: Iterable[Checkpoint]) -> set[str]:
    return {file.path for checkpoint in checkpoints for file in checkpoint.list_objects()}


def schedule_deletion(transaction: Transaction, paths: Iterable[str]) -> dict[str, Any]:
    """Write the list of `paths`, and return the entry fields that delete them after the commit."""
    paths = sorted(paths)
    deletion_list = transaction.store.storage.put_object(
        transaction.run_id, "meta", "json", encode(paths)
    )
    affected_runs = {parse_run_id(path) for path in paths if path.startswith(OBJECTS_DIRECTORY)}
    return {"deletion_list_path": deletion_list.path, "swept_runs": sorted(affected_runs)}


def collect_garbage(
    store: Store,
    keep_last: int | None,
    keep_days: float | None,
    grace_period: timedelta,
    dry_run: bool,
) -> GcResult:
    """Expire the checkpoints that `keep_last` and `keep_days` do not retain; delete unused files.

    If both are None, no checkpoint expires. A file of an uncommitted run is retained for
    `grace_period`, since that run may be in progress.
    """
    now, head_entry = datetime.now(UTC), store.head.entry
    retained_checkpoints: list[Checkpoint] = []
    expired_numbers: list[int] = []
    for newer_count, checkpoint in enumerate(reversed(store.list_checkpoints())):
        is_recent = keep_days is not None and now - checkpoint.entry.time <= timedelta(keep_days)
        if is_recent or newer_count < (keep_last or 1) or (keep_last is None and keep_days is None):
            retained_checkpoints.append(checkpoint)
        else:
            expired_numbers.insert(0, checkpoint.entry.checkpoint)
    used_paths = list_reachable_paths(retained_checkpoints)
    used_paths |= {file.path for file in (head_entry.erasures, head_entry.source_names) if file}
    committed_runs = {entry.run for entry in store.log.read_entries(head_entry)}
    unused_sizes = {
        path: file_info["size"]
        for path, file_info in (
            store.storage.list_files(OBJECTS_DIRECTORY) | store.storage.list_files(WORK_DIRECTORY)
        ).items()
        if path not in used_paths
        and (
            parse_run_id(path) in committed_runs
            or now - _get_modification_time(file_info) >= grace_period
        )
    }
    if (unused_sizes or expired_numbers) and not dry_run:
        with begin_transaction(store) as transaction:
            transaction.commit(
                "gc",
                expired=sorted([*head_entry.expired, *expired_numbers]),
                **schedule_deletion(transaction, unused_sizes),
            )
    return GcResult(
        expired=list(map(str, expired_numbers)),
        files=len(unused_sizes),
        bytes=sum(unused_sizes.values()),
    )


def _get_modification_time(file_info: dict[str, Any]) -> datetime:
    modification_time = (
        file_info.get("LastModified") or file_info.get("mtime") or file_info["created"]
    )
    return (
        modification_time
        if isinstance(modification_time, datetime)
        else datetime.fromtimestamp(modification_time, UTC)
    )
