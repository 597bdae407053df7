"""Encodes source names in log entries as indices into a list.

Entries are immutable, but an erasure can rewrite the list.
"""

from collections.abc import Callable, Sequence

from msgspec import json

from sievework.errors import DamagedStoreError
from sievework.store.model import Entry, File, RecordCounts
from sievework.store.storage import Storage


def read_names(storage: Storage, file: File | None) -> list[str]:
    """Return the source names in `file`, or placeholders if it is damaged.

    The log must stay readable in that case. `verify` reports the damage.
    """
    if file is None:
        return []
    try:
        return json.decode(bytes(storage.read_object(file)), type=list[str])
    except DamagedStoreError:
        return [_make_placeholder(index) for index in range(file.rows)]


def put_names(storage: Storage, run_id: str, names: Sequence[str]) -> File:
    return storage.put_object(run_id, "meta", "json", json.encode(names), len(names))


def encode_sources(storage: Storage, entry: Entry) -> Entry:
    """Return `entry` with indices for its source names. New names are appended to its list."""
    names = read_names(storage, entry.source_names)
    known_count, indices = len(names), {name: index for index, name in enumerate(names)}

    def assign_index(name: str) -> str:
        if name not in indices:
            indices[name] = len(names)
            names.append(name)
        return str(indices[name])

    encoded_entry = rename_sources(entry, assign_index)
    if len(names) == known_count:
        return encoded_entry
    return encoded_entry.model_copy(update={"source_names": put_names(storage, entry.run, names)})


def decode_sources(entry: Entry, names: Sequence[str]) -> Entry:
    """Return `entry` with its source indices replaced from `names`, the head's list.

    An entry of store format 1 contains names, and is returned unchanged.
    """

    def get_name(index: str) -> str:
        return names[int(index)] if int(index) < len(names) else _make_placeholder(int(index))

    return rename_sources(entry, get_name) if entry.source_names else entry


def rename_sources(entry: Entry, get_new_name: Callable[[str], str]) -> Entry:
    """Apply `get_new_name` to each source of `entry`. Counts under one new name are summed."""

    def rename_keys(counts_by_source: dict[str, RecordCounts]) -> dict[str, RecordCounts]:
        renamed_counts: dict[str, RecordCounts] = {}
        for source, record_counts in counts_by_source.items():
            name = get_new_name(source)
            renamed_counts[name] = (
                renamed_counts[name] + record_counts if name in renamed_counts else record_counts
            )
        return renamed_counts

    metrics = entry.snapshot.metrics
    source_metrics = {get_new_name(source): values for source, values in metrics.sources.items()}
    snapshot = entry.snapshot.model_copy(
        update={
            "history": rename_keys(entry.snapshot.history),
            "metrics": metrics.model_copy(update={"sources": source_metrics}),
        }
    )
    return entry.model_copy(update={"sources": rename_keys(entry.sources), "snapshot": snapshot})


def _make_placeholder(index: int) -> str:
    return f"(source {index})"
