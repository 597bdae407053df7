"""Rewrites the files of every checkpoint without the selected records."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from sievework.actors.index.postings import RecordSet
from sievework.actors.index.segment import remove_records_from_segment
from sievework.scheduler.operations import exclusive_names
from sievework.scheduler.operations.gc import list_reachable_paths, schedule_deletion
from sievework.scheduler.operations.selection import Selection
from sievework.scheduler.operations.tombstones import build_erasures
from sievework.scheduler.transaction import Transaction, begin_transaction
from sievework.store import arrays, columns, ledger, pruning, source_names
from sievework.store.checkpoint import (
    Checkpoint,
    put_erasures,
    put_manifest,
    put_reviews,
    read_manifests,
)
from sievework.store.content import read_text_columns, select_file_groups
from sievework.store.model import ConsumedInput, Entry, Erasures, File
from sievework.store.storage import OBJECTS_DIRECTORY, WORK_DIRECTORY, map_in_threads, parse_run_id
from sievework.store.tables import RECORD, put_parquet, read_parquet


def erase_records(selection: Selection) -> Entry:
    """Commit a `forget` checkpoint for `selection`, and delete the files that it replaces."""
    with begin_transaction(selection.store) as transaction:
        return _Eraser(selection, transaction).commit_erasure()


class _Eraser:
    def __init__(self, selection: Selection, transaction: Transaction) -> None:
        self._selection, self._transaction, self._run_id = (
            selection,
            transaction,
            transaction.run_id,
        )
        self._store, self._storage = selection.store, selection.store.storage
        self._checkpoint_number = self._store.head.entry.checkpoint + 1
        self._erased_numbers = [record.number for record in selection.erased]
        self._near_copy_numbers = [record.number for record in selection.near_copies]
        self._removed_numbers = sorted([*self._erased_numbers, *self._near_copy_numbers])
        self._erased_urls = exclusive_names.find_exclusive_urls(selection)
        self._erased_key_paths = exclusive_names.find_exclusive_key_paths(
            selection, self._removed_numbers
        )
        self._copy_texts = self._read_copy_texts()

    def commit_erasure(self) -> Entry:
        storage, head = self._storage, self._store.head
        erasures = self._build_erasures(self._rewrite_files())
        erased_sources = exclusive_names.find_exclusive_sources(self._selection)

        def mask_source(name: str) -> str:
            return ledger.ERASED_NAME if name in erased_sources else name

        names = list(map(mask_source, source_names.read_names(storage, head.entry.source_names)))
        remaining_count = Checkpoint(storage, head.entry, erasures).kept_count
        return self._transaction.commit(
            "forget",
            records=remaining_count,
            parent=head.entry.checkpoint,
            snapshot=source_names.rename_sources(head.entry, mask_source).snapshot,
            source_names=source_names.put_names(storage, self._run_id, names),
            erasures=put_erasures(storage, self._run_id, erasures),
            erased=self._erased_numbers,
            retracted=head.kept_count - remaining_count,
            **schedule_deletion(self._transaction, self._list_unused_paths(erasures)),
        )

    def _build_erasures(self, replacements: dict[str, File]) -> Erasures:
        """Return the store's new erasures. `replacements` maps old paths to rewritten files."""
        previous_erasures = self._store.erasures
        updated_replacements = {
            path: replacements.get(file.path, file)
            for path, file in previous_erasures.rewritten.items()
        }
        removed_by_checkpoint = previous_erasures.removed | {
            self._checkpoint_number: frozenset(self._removed_numbers)
        }
        return build_erasures(self._selection).model_copy(
            update={
                "rewritten": updated_replacements | replacements,
                "removed": removed_by_checkpoint,
            }
        )

    def _list_unused_paths(self, erasures: Erasures) -> set[str]:
        """Return all unreachable paths, since staged and orphaned files may hold erased text."""
        storage = self._storage
        used_paths = list_reachable_paths(
            Checkpoint(storage, checkpoint.entry, erasures)
            for checkpoint in self._selection.checkpoints
        )
        existing_paths = {
            path
            for path in storage.list_files(OBJECTS_DIRECTORY)
            if parse_run_id(path) != self._run_id
        }
        return (existing_paths - used_paths) | storage.list_files(WORK_DIRECTORY).keys()

    def _read_copy_texts(self) -> dict[int, str]:
        """Return, by record number, the texts of retained exact duplicates of removed records.

        An exact duplicate stores no text, so it needs the text of its canonical record.
        """
        entries = self._selection.search_ledgers("duplicate_of", self._removed_numbers)
        is_copy = arrays.is_in(entries["reason"], [ledger.EXACT_DUPLICATE])
        is_retained = ~arrays.is_in(entries[RECORD], self._removed_numbers)
        copies = entries.filter(is_copy & is_retained).to_pylist()
        canonical_numbers = sorted({copy["duplicate_of"] for copy in copies})
        texts: dict[int, str] = {}
        for group in select_file_groups(self._selection.file_groups, canonical_numbers):
            for table in read_text_columns(self._storage, group):
                is_canonical = arrays.is_in(table[RECORD], canonical_numbers)
                for row in table.filter(is_canonical).to_pylist():
                    # A kept version may lack passages; the longest version has all of them.
                    texts[row[RECORD]] = max(texts.get(row[RECORD], ""), row["text"] or "", key=len)
        return {copy[RECORD]: texts[copy["duplicate_of"]] for copy in copies}

    def _rewrite_files(self) -> dict[str, File]:
        """Return the new files, keyed by the paths of the files that they replace."""
        rewriters = self._plan_rewrites()
        new_files = map_in_threads(lambda file: rewriters[file](file), rewriters)
        return {
            old_file.path: new_file
            for old_file, new_file in zip(rewriters, new_files, strict=True)
            if new_file != old_file
        }

    def _plan_rewrites(self) -> dict[File, Callable[[File], File]]:
        """Return the function that rewrites each file that may hold erased data."""
        rewriters: dict[File, Callable[[File], File]] = {}

        def register_rewriter(rewriter: Callable[[File], File], *files: File | None) -> None:
            rewriters.update(dict.fromkeys(filter(None, files), rewriter))

        file_groups = self._selection.file_groups
        changed_groups = select_file_groups(
            file_groups, sorted([*self._removed_numbers, *self._copy_texts])
        )
        for group in file_groups if self._erased_key_paths or self._erased_urls else changed_groups:
            register_rewriter(self._rewrite_content, group.kept, group.dropped)
            register_rewriter(self._rewrite_ledger, group.ledger)
        delete_removed_rows = partial(self._delete_rows, self._removed_numbers)
        delete_erased_rows = partial(self._delete_rows, self._erased_numbers)
        for group in select_file_groups(file_groups, self._removed_numbers):
            register_rewriter(delete_removed_rows, group.quarantine, group.layouts)
            # A near copy keeps its id and its origin, so that it can be explained and erased.
            register_rewriter(delete_erased_rows, group.ids, group.origins)
        for checkpoint in self._selection.checkpoints:
            snapshot = checkpoint.snapshot
            segment_files = (segment.file for segment in checkpoint.segments)
            register_rewriter(self._rewrite_segment, *segment_files)
            register_rewriter(self._rewrite_reviews, snapshot.reviews)
            if self._erased_urls:
                register_rewriter(self._rewrite_inputs, *snapshot.inputs)
            if self._erased_key_paths:
                register_rewriter(self._rewrite_content, snapshot.columns)
        return rewriters

    def _write_if_changed(self, file: File, old_table: pa.Table, new_table: pa.Table) -> File:
        if new_table is old_table:
            return file
        _, directory, *_ = file.path.split("/")
        return put_parquet(self._storage, self._run_id, directory, new_table, [file])

    def _delete_rows(self, record_numbers: list[int], file: File) -> File:
        rows = read_parquet(self._storage, file)
        is_retained = ~arrays.is_in(rows[RECORD], record_numbers)
        return self._write_if_changed(file, rows, arrays.filter_rows(rows, is_retained))

    def _rewrite_content(self, file: File) -> File:
        old_rows = read_parquet(self._storage, file)
        rows = arrays.filter_rows(old_rows, ~arrays.is_in(old_rows[RECORD], self._removed_numbers))
        is_copy = arrays.is_in(rows[RECORD], list(self._copy_texts))
        if len(indices := np.flatnonzero(is_copy & arrays.to_mask(rows["text"].is_null()))):
            copy_numbers = arrays.to_numpy(rows[RECORD])[indices].tolist()
            texts = [self._copy_texts[number] for number in copy_numbers]
            rows = columns.set_columns(
                rows, text=arrays.replace_values(rows["text"], indices, texts)
            )
        rows = pruning.remove_paths(rows, self._erased_key_paths)
        return self._write_if_changed(file, old_rows, rows)

    def _rewrite_ledger(self, file: File) -> File:
        old_rows = rows = read_parquet(self._storage, file)
        is_erased = arrays.is_in(rows[RECORD], self._erased_numbers)
        is_near_copy = arrays.is_in(rows[RECORD], self._near_copy_numbers)
        is_near_copy &= ~arrays.is_in(rows["reason"], ledger.REASONS_WITHOUT_CONTENT)
        has_erased_url = arrays.is_in(rows["file"], list(self._erased_urls))
        drop_values = {"verdict": ledger.DROPPED, "checkpoint": self._checkpoint_number}
        for mask, values in (
            (is_near_copy, drop_values | {"reason": ledger.NEAR_ERASED, "cuts": None}),
            (is_erased, drop_values | {"reason": ledger.ERASED, "source": ledger.ERASED_NAME}),
            (is_erased, dict.fromkeys(ledger.PERSONAL_COLUMNS)),
            (has_erased_url, {"file": ledger.ERASED_NAME}),
        ):
            if mask.any():
                rows = columns.set_columns(rows, **columns.replace_values_where(rows, mask, values))
        return self._write_if_changed(file, old_rows, rows)

    def _rewrite_inputs(self, file: File) -> File:
        """Remove erased URLs from the manifest `file`. Later runs match those inputs by content."""
        masked_fields = {
            "url": ledger.ERASED_NAME,
            "url_hash": ledger.ERASED_NAME,
            "file_stamp": "",
        }
        entries = [
            entry.model_copy(update=masked_fields) if entry.url in self._erased_urls else entry
            for entry in read_manifests(self._storage, ConsumedInput, [file])
        ]
        return put_manifest(self._storage, self._run_id, entries, [file])

    @cached_property
    def _erased_digests(self) -> set[str]:
        """The erased records' digests, in every store format, that no retained record has."""
        entries = self._selection.search_ledgers(RECORD, self._erased_numbers)
        retained_digests = {record.row["digest"] for record in self._selection.retained}
        digests = set(entries["digest"].to_pylist()) - retained_digests
        return {digest.hex() for digest in digests if digest is not None}

    def _rewrite_reviews(self, file: File) -> File:
        reviews = next(
            checkpoint.reviews
            for checkpoint in self._selection.checkpoints
            if checkpoint.reviews_file == file
        )
        retained_reviews = [
            review
            for review in reviews
            if review.record not in self._erased_numbers
            and self._erased_digests.isdisjoint(
                [review.digest, review.origin and review.origin.digest]
            )
        ]
        return put_reviews(self._storage, self._run_id, retained_reviews, file)

    def _rewrite_segment(self, file: File) -> File:
        removed_records = RecordSet(BitMap64(self._removed_numbers))
        return remove_records_from_segment(self._storage, self._run_id, file, removed_records)
