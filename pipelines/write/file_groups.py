"""Writes file groups: new ones from a run's batches, and new versions of stored ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.pipelines.batch import Batch
from sievework.pipelines.dedup.policy import KeepPolicy, get_cluster_ids
from sievework.pipelines.dedup.verdicts import Verdicts
from sievework.pipelines.metrics.sampling import Sampler
from sievework.pipelines.steps.overlay import PROVENANCE, Overlay
from sievework.pipelines.text.passage_removal import remove_passages
from sievework.store import arrays, columns, ids, ledger
from sievework.store.content import read_uncut_rows
from sievework.store.layouts import LAYOUT
from sievework.store.model import File, FileGroup
from sievework.store.storage import Storage
from sievework.store.tables import CLUSTER, RECORD, WEIGHT, put_parquet, read_parquet
from sievework.store.tombstones import ORIGIN

# The ledger columns that determine which content files a row is written to, and in what form.
_ROUTING_COLUMNS = [RECORD, "verdict", "reason", "duplicate_of", "cuts", "weight", "review", "time"]


class Changes(NamedTuple):
    """What to apply to a contiguous range of records when they are written."""

    verdicts: Verdicts
    weights: NDArray[np.float32] | None = None  # one for each record number in the range
    overlays: tuple[Overlay, ...] = ()


class WriteResult(NamedTuple):
    file_group: FileGroup
    record_counts: pa.Table | None = None  # of new records; see `ledger.count_records`
    restored_count: int = 0  # the number of stored records that returned to the corpus
    retracted_count: int = 0  # the number of stored records removed from the corpus
    sample: pa.Table | None = None  # of new records, for the metrics


class _AuxiliaryTables(NamedTuple):
    """The tables of a file group that hold neither ledger entries nor content."""

    quarantine: pa.Table | None
    layouts: pa.Table | None
    origins: pa.Table | None


@dataclass(frozen=True)
class FileGroupWriter:
    storage: Storage
    run_id: str
    checkpoint: int
    schema: pa.Schema
    has_keys: bool  # if true, a canonical record may be replaced, and its duplicate restored
    policy: KeepPolicy
    sampler: Sampler | None = None

    def write_batch(self, batch: Batch, changes: Changes) -> WriteResult:
        """Write `batch` as a new file group. `changes` has a verdict for each of its rows."""
        records = changes.verdicts.records
        checkpoints = np.full(len(batch), self.checkpoint)
        metadata = batch.with_metadata(
            **{RECORD: records}, id=batch.rows["id"], checkpoint=checkpoints, ingested=checkpoints
        ).metadata
        entries = metadata.select(ledger.SCHEMA.names).cast(ledger.SCHEMA)
        entries = ledger.clear_erased_rows(self._update_ledger(entries, changes))
        rows = columns.set_columns(batch.rows, **{RECORD: records})
        quarantine = metadata.select([RECORD, "file", "line", "reason", "raw"])
        auxiliary_tables = _AuxiliaryTables(
            quarantine=quarantine.filter(metadata["raw"].is_valid()),
            layouts=metadata.select([RECORD, LAYOUT]).drop_null(),
            origins=metadata.select([RECORD, ORIGIN]).drop_null(),
        )
        file_group = self._write_files(entries, rows, changes.overlays, auxiliary_tables)
        sample = self.sampler.draw_sample(entries, rows) if self.sampler else None
        return WriteResult(file_group, ledger.count_records(entries), sample=sample)

    def rewrite_file_groups(
        self, file_groups: Sequence[FileGroup], changes: Changes
    ) -> WriteResult:
        """Merge adjacent `file_groups` into one that has `changes` and the writer's schema."""
        old_entries = self._read_tables(group.ledger for group in file_groups)
        assert old_entries is not None
        entries = self._update_ledger(old_entries, changes)
        rows = columns.concat_tables(
            [read_uncut_rows(self.storage, group) for group in file_groups]
        )
        overlays = (*self._read_merge_overlays(file_groups), *changes.overlays)
        auxiliary_tables = _AuxiliaryTables(
            quarantine=self._read_tables(group.quarantine for group in file_groups),
            layouts=self._read_tables(group.layouts for group in file_groups),
            origins=self._read_tables(group.origins for group in file_groups),
        )
        reusable_files = [file for group in file_groups for file in group.files]
        file_group = self._write_files(entries, rows, overlays, auxiliary_tables, reusable_files)
        was_kept, is_kept = _is_kept(old_entries), _is_kept(entries)
        return WriteResult(
            file_group,
            restored_count=int((is_kept & ~was_kept).sum()),
            retracted_count=int((was_kept & ~is_kept).sum()),
        )

    def _read_tables(self, files: Iterable[File | None]) -> pa.Table | None:
        tables = [read_parquet(self.storage, file) for file in files if file]
        return columns.concat_tables(tables) if tables else None

    def _read_merge_overlays(self, file_groups: Sequence[FileGroup]) -> list[Overlay]:
        """Return an overlay that preserves the rows that earlier runs merged, or no overlay."""
        if PROVENANCE not in self.schema.names:
            return []
        kept_rows = self._read_tables(group.kept for group in file_groups)
        return [Overlay.from_merged_rows(kept_rows)] if kept_rows else []

    def _update_ledger(self, entries: pa.Table, changes: Changes) -> pa.Table:
        """Return the ledger `entries` with `changes` and the keep policy applied."""
        records = arrays.to_numpy(entries[RECORD])
        entries = changes.verdicts.apply_to_ledger(entries, records, self.checkpoint)
        for overlay in changes.overlays:
            entries = overlay.apply_to_ledger(entries, self.checkpoint)
        if changes.weights is not None:
            weights = changes.weights[records - records[0]]
            entries = columns.set_columns(entries, weight=pa.array(weights, mask=weights == 0))
        return self.policy.apply_to_ledger(entries, self.checkpoint)

    def _write_files(
        self,
        entries: pa.Table,
        rows: pa.Table,
        overlays: Sequence[Overlay],
        auxiliary_tables: _AuxiliaryTables,
        reusable_files: Sequence[File] = (),
    ) -> FileGroup:
        """Write each non-empty table, unless one of `reusable_files` has the same content."""
        records = arrays.to_numpy(entries[RECORD])
        row_entries = entries.select(_ROUTING_COLUMNS).take(records.searchsorted(rows[RECORD]))
        rows = columns.conform_table(rows, self.schema)
        for overlay in overlays:
            if not overlay.is_merge:
                rows = overlay.apply_to_rows(rows)
        kept_rows = self._select_kept_rows(rows, row_entries)
        # A merge changes only the kept rows, so that later runs can read each original version.
        for overlay in overlays:
            if overlay.is_merge:
                kept_rows = overlay.apply_to_rows(kept_rows)
        if layouts := auxiliary_tables.layouts:
            layouts = layouts.filter(_has_content(entries)[records.searchsorted(layouts[RECORD])])
        tables = {
            "kept": kept_rows.replace_schema_metadata(self.schema.metadata),
            "dropped": self._select_dropped_rows(rows, row_entries),
            "ledger": entries,
            "quarantine": auxiliary_tables.quarantine,
            "ids": ids.build_index(entries),
            "origins": auxiliary_tables.origins,
            "layouts": layouts,
        }
        files = {
            table_name: put_parquet(self.storage, self.run_id, table_name, table, reusable_files)
            for table_name, table in tables.items()
            if table
        }
        return FileGroup(first=int(records[0]), last=int(records[-1]), **files)

    def _select_kept_rows(self, rows: pa.Table, entries: pa.Table) -> pa.Table:
        """Return the rows that the corpus has, without their repeated passages."""
        new_columns = {
            "text": remove_passages(
                rows["text"], entries["cuts"], ledger.is_in_dedup_state(entries)
            )
        }
        if self.policy.keep_all:
            new_columns |= {
                CLUSTER: pa.array(get_cluster_ids(entries)),
                WEIGHT: entries["weight"].fill_null(1),
            }
        return arrays.filter_rows(columns.set_columns(rows, **new_columns), _is_kept(entries))

    def _select_dropped_rows(self, rows: pa.Table, entries: pa.Table) -> pa.Table:
        """Return the uncut rows that have a reason or cuts, or that a later merge may need."""
        is_selected = arrays.to_mask(
            pc.or_(entries["reason"].is_valid(), entries["cuts"].is_valid())
        )
        is_selected |= arrays.to_mask(entries["time"].is_valid())  # a version that may be merged
        indices = np.flatnonzero(is_selected & _has_content(entries))
        # An exact duplicate needs no text if its canonical record cannot be replaced.
        needs_text = self.has_keys or self.policy.keep_all
        textless_reasons = [] if needs_text else [ledger.EXACT_DUPLICATE]
        omits_text = arrays.is_in(entries["reason"], textless_reasons) & ~_is_kept(entries)
        texts = rows["text"].take(pa.array(indices, pa.int64(), mask=omits_text[indices]))
        rows_without_text = columns.set_columns(rows, text=pa.nulls(len(rows))).take(indices)
        return columns.set_columns(rows_without_text, text=texts)


def apply_write_results(
    file_groups: Iterable[FileGroup], results: Iterable[WriteResult]
) -> list[FileGroup]:
    """Return `file_groups` and the file groups of `results`, in record order.

    A result replaces the file group that starts at the same record.
    """
    groups_by_first_record = {file_group.first: file_group for file_group in file_groups}
    groups_by_first_record |= {result.file_group.first: result.file_group for result in results}
    return [groups_by_first_record[first_record] for first_record in sorted(groups_by_first_record)]


def _is_kept(entries: pa.Table) -> arrays.Mask:
    return arrays.is_in(entries["verdict"], [ledger.KEPT])


def _has_content(entries: pa.Table) -> arrays.Mask:
    is_quarantined = arrays.is_in(entries["verdict"], [ledger.QUARANTINED])
    return ~is_quarantined & ~arrays.is_in(entries["reason"], ledger.REASONS_WITHOUT_CONTENT)
