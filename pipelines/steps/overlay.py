"""The result of a corpus step: column values that replace those of some records."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.actors.index.postings import is_in_sorted
from sievework.store import arrays, columns, ledger
from sievework.store.tables import RECORD

OUTWEIGHED_BY = "_outweighed_by"
PROVENANCE = "_provenance"  # a column that is not null in the rows that a merge produced


class Overlay(NamedTuple):
    rows: pa.Table  # in record order
    flags: tuple[str, ...] = ()  # Boolean columns that are also ledger tags

    @classmethod
    def from_merged_rows(cls, kept_rows: pa.Table) -> Overlay:
        """Return an overlay that preserves the rows of `kept_rows` that have a provenance."""
        rows = kept_rows.filter(kept_rows[PROVENANCE].is_valid())
        names = [
            name
            for name in rows.column_names
            if not name.startswith("_") or name in (RECORD, PROVENANCE)
        ]
        return cls(rows.select(names).append_column(OUTWEIGHED_BY, pa.nulls(len(rows))))

    @property
    def is_merge(self) -> bool:
        """Whether the overlay merges versions. The store then also keeps the original rows."""
        return OUTWEIGHED_BY in self.rows.column_names

    def select_range(self, first: int, last: int) -> Overlay:
        """Return the overlay for the record numbers `first` to `last`, inclusive."""
        start, end = arrays.to_numpy(self.rows[RECORD]).searchsorted([first, last + 1])
        # Copied, since a slice would be pickled with its whole buffer.
        return self._replace(rows=self.rows[start:end].take(np.arange(end - start)))

    def apply_to_rows(self, table: pa.Table) -> pa.Table:
        """Return `table` with the overlay's values in the rows and columns that both have."""
        records = arrays.to_numpy(table[RECORD])
        overlay_rows = arrays.filter_rows(
            self.rows, is_in_sorted(arrays.to_numpy(self.rows[RECORD]), records)
        )
        rows = records.searchsorted(overlay_rows[RECORD])
        names = [name for name in overlay_rows.column_names if name in table.column_names]
        overlay_rows = columns.conform_table(overlay_rows, table.select(names).schema)
        return columns.set_columns(
            table,
            **{
                name: arrays.replace_values(table[name], rows, overlay_rows[name]) for name in names
            },
        )

    def apply_to_ledger(self, entries: pa.Table, checkpoint: int) -> pa.Table:
        """Return the ledger `entries` with the overlay's flags or merge verdicts."""
        if not (self.rows and (self.flags or self.is_merge)):
            return entries
        rows = arrays.to_numpy(entries[RECORD]).searchsorted(self.rows[RECORD])
        return (
            self._set_merge_verdicts(entries, rows, checkpoint)
            if self.is_merge
            else self._set_tags(entries, rows)
        )

    def _set_tags(self, entries: pa.Table, rows: NDArray[np.intp]) -> pa.Table:
        flags = np.array([arrays.to_mask(self.rows[name]) for name in self.flags]).T
        needs_update = flags.any(axis=1) | arrays.to_mask(entries["tags"].is_valid())[rows]
        rows, flags = rows[needs_update], flags[needs_update]
        reasons = np.array([name.lstrip("_") for name in self.flags])
        tags = [
            [
                *(tag for tag in old_tags or () if tag["reason"] not in reasons),
                *({"reason": reason} for reason in reasons[is_set]),
            ]
            or None
            for old_tags, is_set in zip(entries["tags"].take(rows).to_pylist(), flags, strict=True)
        ]
        return columns.set_columns(entries, tags=arrays.replace_values(entries["tags"], rows, tags))

    def _set_merge_verdicts(
        self, entries: pa.Table, rows: NDArray[np.intp], checkpoint: int
    ) -> pa.Table:
        merge_targets, is_in_overlay = (
            np.zeros(len(entries), np.int64),
            np.zeros(len(entries), bool),
        )
        merge_targets[rows], is_in_overlay[rows] = arrays.to_numpy(self.rows[OUTWEIGHED_BY]), True
        is_outweighed = pa.array(merge_targets > 0)
        values = {
            "verdict": pc.if_else(is_outweighed, ledger.DROPPED, ledger.KEPT),
            "reason": pc.if_else(is_outweighed, ledger.OUTWEIGHED, pa.scalar(None, pa.string())),
            "duplicate_of": pa.array(merge_targets, mask=merge_targets == 0),
            "checkpoint": checkpoint,
        }
        return columns.set_columns(
            entries, **columns.replace_values_where(entries, is_in_overlay, values)
        )
