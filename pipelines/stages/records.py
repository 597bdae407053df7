"""Reads any record that a run needs: its new, staged records, and those of stored file groups."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.actors.index.postings import Records, is_in_sorted
from sievework.config import Config
from sievework.pipelines.batch import Batch
from sievework.pipelines.dedup.fingerprints.matrices import Epoch
from sievework.pipelines.dedup.metadata import DECISION_COLUMNS, compute_dedup_columns
from sievework.pipelines.read.listing import make_changed_file_error
from sievework.pipelines.read.reader import TaskReader
from sievework.pipelines.stages import staging
from sievework.pipelines.stages.fingerprinting import add_missing_ids
from sievework.pipelines.stages.staging import StagedBatchRef
from sievework.pipelines.steps.overlay import Overlay
from sievework.pipelines.steps.registry import get_input_requirements
from sievework.pipelines.text.format_1 import find_rendered_rows
from sievework.store import arrays, columns, content, ledger
from sievework.store.model import FileGroup
from sievework.store.storage import Storage
from sievework.store.tables import RECORD, read_parquet


def recompute_dedup_columns(rows: pa.Table, config: Config, format_1_end: int) -> dict[str, Any]:
    """Return the dedup columns of `rows`. Records below `format_1_end` use format 1."""
    is_rendered = find_rendered_rows(rows, arrays.to_numpy(rows[RECORD]) < format_1_end)
    return compute_dedup_columns(rows, rows["text"], config, is_rendered)


class BatchRange(NamedTuple):
    """A staged batch, whose records are numbered `first` to `last`, inclusive."""

    batch_ref: StagedBatchRef
    first: int
    last: int


@dataclass(frozen=True)
class RunRecords:
    storage: Storage
    config: Config
    first_new_record: int
    batch_refs: tuple[StagedBatchRef, ...]  # in record order
    file_groups: tuple[FileGroup, ...]  # of the checkpoint that the run adds to
    format_1_end: int  # records with a lower number were read under store format 1
    fragments: tuple[int, ...]  # stored records that this run replaces with their complete rows
    orphans: tuple[int, ...]  # stored records that depended on an erased record

    @cached_property
    def _batch_bounds(self) -> list[int]:
        """The first record number of each batch, followed by `next_record`."""
        row_counts = (batch_ref.staged_batch.row_count for batch_ref in self.batch_refs)
        return list(accumulate(row_counts, initial=self.first_new_record))

    @property
    def next_record(self) -> int:
        """The number of the run's last record, plus 1."""
        return self._batch_bounds[-1]

    @property
    def new_record_count(self) -> int:
        return self.next_record - self.first_new_record

    @property
    def batch_ranges(self) -> list[BatchRange]:
        bounds = pairwise(self._batch_bounds)
        return [
            BatchRange(batch_ref, start, end - 1)
            for batch_ref, (start, end) in zip(self.batch_refs, bounds, strict=True)
        ]

    @cached_property
    def fragment_dependents(self) -> pa.Table:
        """The ledger entries that duplicate a fragment, or repeat a passage of one."""
        ledger_files = (file_group.ledger for file_group in self.file_groups)
        return ledger.search_dependents(self.storage, ledger_files, self.fragments)

    @cached_property
    def restored_texts(self) -> Overlay:
        """The texts of the fragments' exact duplicates, which were stored without their text."""
        dependents = self.fragment_dependents
        copies = dependents.filter(arrays.is_in(dependents["reason"], [ledger.EXACT_DUPLICATE]))
        fragments = copies["duplicate_of"].to_pylist()
        texts = pa.array(self._read_stored_texts(fragments), pa.string())
        return Overlay(pa.table({RECORD: copies[RECORD], "text": texts}))

    def read_metadata(self, column_names: Container[str]) -> Iterator[pa.Table]:
        """Yield the metadata columns in `column_names` of each staged batch."""
        for batch_ref in self.batch_refs:
            yield staging.load_metadata(self.storage, batch_ref.staged_batch, column_names)

    def read_dedup_metadata(self) -> Iterator[pa.Table]:
        """Yield the metadata columns that deduplication uses, for each staged batch."""
        return self.read_metadata(DECISION_COLUMNS)

    def read_new_rows(self) -> Iterator[pa.Table]:
        """Yield the rows of each staged batch, with their record numbers."""
        for batch_ref, first_record, last_record in self.batch_ranges:
            rows = self.load_batch(batch_ref).rows
            yield columns.set_columns(rows, **{RECORD: np.arange(first_record, last_record + 1)})

    def load_batch(self, batch_ref: StagedBatchRef) -> Batch:
        """Return a staged batch with line numbers relative to its file, and an id in each row."""
        metadata = staging.load_metadata(self.storage, batch_ref.staged_batch)
        batch = Batch(self._load_rows(batch_ref), metadata)
        line_numbers = pc.add(metadata["line"], batch_ref.line_offset)
        return add_missing_ids(batch.with_metadata(line=line_numbers))

    def read_texts(self, records: Records) -> list[str]:
        """Return the texts of `records`, which are ascending and may be stored or new."""
        stored_records = records[records < self.first_new_record].tolist()
        texts = [text or "" for text in self._read_stored_texts(stored_records)]
        for batch_ref, row_indices in self._group_by_batch(records):
            texts += self._load_rows(batch_ref)["text"].take(row_indices).to_pylist()
        return texts

    def read_vectors(self, records: Records) -> Iterator[pa.Table]:
        """Yield the staged vectors of the batches that contain any of `records`."""
        for batch_ref, _ in self._group_by_batch(records):
            if table := staging.find_vectors(self.storage, batch_ref.staged_batch):
                yield table

    def recompute_stored_metadata(self, records: Records) -> Iterator[Epoch]:
        """Yield the dedup metadata of stored `records`, so that they can be deduplicated again."""
        ledger_columns = [RECORD, "digest", "match", "reason", "source"]
        for file_group in content.select_file_groups(self.file_groups, records):
            rows = self.restored_texts.apply_to_rows(
                content.read_uncut_rows(self.storage, file_group)
            )
            entries = read_parquet(self.storage, file_group.ledger, ledger_columns)
            entries = entries.take(arrays.to_numpy(entries[RECORD]).searchsorted(rows[RECORD]))
            is_selected = is_in_sorted(arrays.to_numpy(rows[RECORD]), records)
            is_selected &= ~arrays.is_in(entries["reason"], [ledger.NEAR_ERASED])
            if is_selected.any():
                rows = rows.filter(is_selected)
                dedup_columns = recompute_dedup_columns(rows, self.config, self.format_1_end)
                # The ledger's values are kept, since they describe the record as it was read.
                del dedup_columns["digest"], dedup_columns["match"]
                metadata = columns.set_columns(entries.filter(is_selected), **dedup_columns)
                yield Epoch(arrays.to_numpy(rows[RECORD]), metadata)

    def describe_origin(self, record: int) -> str:
        """Return the input file and line number of the new record `record`."""
        ((batch_ref, row_indices),) = self._group_by_batch(np.array([record]))
        metadata = staging.load_metadata(self.storage, batch_ref.staged_batch, ["file", "line"])
        (origin,) = metadata.take(row_indices).to_pylist()
        return f"{origin['file']}, line {origin['line'] + batch_ref.line_offset}"

    def _group_by_batch(self, records: Records) -> Iterator[tuple[StagedBatchRef, Records]]:
        """Yield each staged batch that has any of the ascending `records`, and their rows in it."""
        offsets = records.searchsorted(self._batch_bounds)
        for index in np.flatnonzero(np.diff(offsets)).tolist():
            batch_records = records[offsets[index] : offsets[index + 1]]
            yield self.batch_refs[index], batch_records - self._batch_bounds[index]

    def _read_stored_texts(self, records: list[int]) -> list[str | None]:
        read_columns = partial(content.read_text_columns, self.storage)
        texts = content.read_record_texts(read_columns, self.file_groups, records)
        return [texts[record] for record in records]

    def _load_rows(self, batch_ref: StagedBatchRef) -> pa.Table:
        """Return a batch's staged rows, or read them from the input if they were not staged."""
        if batch_ref.staged_batch.has_rows:
            return staging.load_rows(self.storage, batch_ref.staged_batch)
        reader = TaskReader(batch_ref.task, self.config, get_input_requirements(self.config))
        batches = {batch.order: batch for batch in reader.read_batches()}
        for split, actual_summary, expected_summary in zip(
            batch_ref.task, reader.summaries, batch_ref.split_summaries, strict=True
        ):
            if (actual_summary.block, actual_summary.line_count) != (
                expected_summary.block,
                expected_summary.line_count,
            ):
                raise make_changed_file_error(split.file)
        batch = batches[batch_ref.staged_batch.order]
        return batch.with_rows(text=batch.text).rows
