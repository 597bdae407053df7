"""Finds the names that only erased records use: of files, sources, columns and object keys."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from sievework.scheduler.operations.selection import Selection
from sievework.store import arrays, ledger, pruning
from sievework.store.content import select_file_groups
from sievework.store.layouts import LAYOUT
from sievework.store.model import FileGroup
from sievework.store.pruning import KeyPath
from sievework.store.tables import RECORD, read_parquet


def find_exclusive_sources(selection: Selection) -> set[str]:
    sources = {record.row["source"] for record in selection.erased}
    return _remove_shared_values(selection, "source", sources)


def find_exclusive_urls(selection: Selection) -> set[str]:
    """Return the URLs of the files that hold only erased records, before and after any rename."""
    urls = {record.row["file"] for record in selection.erased}
    urls = _remove_shared_values(selection, "file", urls)
    if not urls:
        return urls
    inputs = [entry for checkpoint in selection.checkpoints for entry in checkpoint.inputs]
    content_ids = {entry.content_id for entry in inputs if entry.url in urls}
    renamed_urls = {entry.url for entry in inputs if entry.content_id in content_ids} - urls
    return urls | _remove_shared_values(selection, "file", renamed_urls)


def find_exclusive_key_paths(selection: Selection, record_numbers: Sequence[int]) -> set[KeyPath]:
    """Return the key paths that only the records with the ascending `record_numbers` use."""

    def list_key_paths(
        file_groups: Iterable[FileGroup], is_removed: bool
    ) -> Iterator[set[KeyPath]]:
        """Yield, for each file, the paths of the removed records or else of the other records."""
        for group in file_groups:
            for file in filter(None, (group.kept, group.dropped, group.layouts)):
                table = read_parquet(selection.store.storage, file)
                table = table.filter(arrays.is_in(table[RECORD], record_numbers) == is_removed)
                if file == group.layouts:
                    yield pruning.list_used_paths(table.select([]), table[LAYOUT])
                else:
                    yield pruning.list_used_paths(table, pa.array([], pa.string()))

    affected_groups = set(select_file_groups(selection.file_groups, record_numbers))
    configs = (checkpoint.config for checkpoint in selection.checkpoints)
    key_paths = pruning.select_removable_paths(
        set().union(*list_key_paths(affected_groups, is_removed=True)), configs
    )
    # Records of the same file group usually have the same fields, which ends the search early.
    search_order = [*affected_groups, *selection.file_groups - affected_groups]
    used_paths_by_file = list_key_paths(search_order, is_removed=False)
    while key_paths and (used_paths := next(used_paths_by_file, None)) is not None:
        key_paths -= used_paths
    return key_paths


def _remove_shared_values(selection: Selection, column: str, values: set[str]) -> set[str]:
    """Return the `values` that only erased records have in the ledger column `column`."""
    erased_numbers = [record.number for record in selection.erased]
    for file in selection.ledger_files:
        if not values:
            break
        entries = read_parquet(selection.store.storage, file, [RECORD, "reason", column])
        is_erased = arrays.is_in(entries[RECORD], erased_numbers)
        is_erased |= arrays.is_in(entries["reason"], [ledger.ERASED])
        values = values.difference(entries[column].filter(~is_erased).unique().to_pylist())
    return values - {ledger.ERASED_NAME}
