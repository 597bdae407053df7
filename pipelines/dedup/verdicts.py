"""The results of dedup decisions as parallel arrays, and their conversion to ledger columns."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.actors.index.postings import Records
from sievework.store import arrays, columns, ledger

type Rows = NDArray[np.integer] | arrays.Mask | slice

NO_RECORD = -1


class Outcome(IntEnum):
    """The result for one record. `Verdicts.outcomes` holds these as int8."""

    UNTOUCHED = 0  # not decided by this run, so its ledger row stays as it is
    KEPT = 1
    STALE = 2  # a new record whose key has a newer version
    REPLACED = 3  # an earlier record that a newer version replaces
    DELETED = 4  # an earlier record that a newer version deletes
    EXACT = 5
    SIMHASH = 6
    NEAR = 7
    SEMANTIC = 8
    REPEATED = 9  # its whole text consists of repeated passages


DUPLICATE_OUTCOMES = (Outcome.EXACT, Outcome.SIMHASH, Outcome.NEAR, Outcome.SEMANTIC)
_REASON_BY_OUTCOME = {
    Outcome.STALE: ledger.STALE,
    Outcome.REPLACED: ledger.REPLACED,
    Outcome.DELETED: ledger.DELETE,
    **dict(zip(DUPLICATE_OUTCOMES, ledger.DUPLICATES, strict=True)),
    Outcome.REPEATED: ledger.REPEATED,
}


class Cuts(NamedTuple):
    """Byte ranges to remove from texts, because they repeat a part of a kept record."""

    records: Records
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    canonical_records: Records  # a record may repeat an earlier part of itself
    similarities: NDArray[np.float32]

    @classmethod
    def concat(cls, parts: Sequence[Cuts]) -> Cuts:
        """Concatenate `parts`, sorted by record, then by start, then by descending end."""
        cuts = cls(*map(np.concatenate, zip(NO_CUTS, *parts, strict=True)))
        return cuts.take(np.lexsort((-cuts.ends, cuts.starts, cuts.records)))

    def take(self, rows: Rows) -> Cuts:
        return Cuts._make(array[rows] for array in self)

    def merge_ranges(self) -> Cuts:
        """Trim the overlaps of sorted cuts, and join adjacent cuts that are otherwise equal."""
        # The record's ordinal in the high bits restarts the running maximum for each record.
        record_bases = np.cumsum(np.diff(self.records, prepend=self.records[:1]) != 0) << 32
        covered_ends = (
            np.maximum.accumulate(np.append(0, record_bases + self.ends))[:-1] - record_bases
        )
        cuts = self._replace(starts=np.maximum(self.starts, covered_ends))
        cuts = cuts.take(self.ends > covered_ends)
        joins_next = cuts.starts[1:] == cuts.ends[:-1]
        for array in (cuts.records, cuts.canonical_records, cuts.similarities):
            joins_next &= array[1:] == array[:-1]
        cut_count = len(cuts.records)
        first_rows = np.flatnonzero(np.append(True, ~joins_next)[:cut_count])
        last_rows = np.flatnonzero(np.append(~joins_next, True)[:cut_count])
        return cuts.take(first_rows)._replace(ends=cuts.ends[last_rows])

    def to_ledger_column(self, records: Records) -> pa.Array[Any]:
        """Return a list of cuts for each of the ascending `records`, or null if it has none."""
        offsets = np.append(self.records.searchsorted(records), len(self.records))
        field_values: list[NDArray[Any]] = [
            self.starts,
            self.ends,
            self.canonical_records,
            self.similarities,
        ]
        children = [
            pa.array(values, field.type)
            for values, field in zip(field_values, ledger.CUT_TYPE, strict=True)
        ]
        items = pa.StructArray.from_arrays(children, fields=list(ledger.CUT_TYPE))
        is_empty = pa.array(np.diff(offsets) == 0)
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=is_empty)


NO_CUTS = Cuts(
    records=np.empty(0, np.int64),
    starts=np.empty(0, np.int64),
    ends=np.empty(0, np.int64),
    canonical_records=np.empty(0, np.int64),
    similarities=np.empty(0, np.float32),
)


class Verdicts(NamedTuple):
    """Parallel arrays with one item per record, and the cuts of those records."""

    records: Records  # ascending, except in the verdicts of one epoch
    outcomes: NDArray[np.int8]
    canonical_records: Records  # each duplicate's `duplicate_of`, or NO_RECORD
    similarities: NDArray[np.float32]
    keys: NDArray[np.uint64]  # the index key that led to the canonical record, or 0
    cuts: Cuts = NO_CUTS

    @classmethod
    def from_records(cls, records: Records, outcome: Outcome = Outcome.UNTOUCHED) -> Verdicts:
        """Return verdicts that give each of `records` the `outcome`, and no canonical record."""
        record_count = len(records)
        return cls(
            records,
            np.full(record_count, outcome, np.int8),
            np.full(record_count, NO_RECORD),
            np.full(record_count, np.nan, np.float32),
            np.zeros(record_count, np.uint64),
        )

    @classmethod
    def concat(cls, parts: Sequence[Verdicts]) -> Verdicts:
        """Concatenate `parts`, sorted by record."""
        *fields, cuts = zip(cls.from_records(np.empty(0, np.int64)), *parts, strict=True)
        verdicts = cls._make([*map(np.concatenate, fields), NO_CUTS])
        return verdicts._take_rows(verdicts.records.argsort(kind="stable"), Cuts.concat(cuts))

    def slice_records(self, first: int, last: int) -> Verdicts:
        """Return the verdicts on the records numbered from `first` to `last`, inclusive."""
        bounds = [first, last + 1]
        cuts = self.cuts.take(slice(*self.cuts.records.searchsorted(bounds)))
        return self._take_rows(slice(*self.records.searchsorted(bounds)), cuts)

    def set_outcome(
        self,
        rows: Rows,
        outcome: Outcome,
        canonical_records: Records | int = NO_RECORD,
        similarities: NDArray[np.float32] | float = np.nan,
    ) -> None:
        """Overwrite the verdicts in `rows` in place, and clear their index keys."""
        self.outcomes[rows] = outcome
        self.canonical_records[rows] = canonical_records
        self.similarities[rows] = similarities
        self.keys[rows] = 0

    def copy_rows(self, rows: Rows, source: Verdicts) -> None:
        """Overwrite the verdicts in `rows` in place with those of `source`, except its cuts."""
        self.outcomes[rows] = source.outcomes
        self.canonical_records[rows] = source.canonical_records
        self.similarities[rows] = source.similarities
        self.keys[rows] = source.keys

    def add_cuts(self, new_cuts: Cuts, text_lengths: NDArray[np.integer]) -> Verdicts:
        """Return these verdicts with `new_cuts` added.

        A record whose cuts cover its whole length in `text_lengths` gets Outcome.REPEATED.
        """
        cuts, order = Cuts.concat([self.cuts, new_cuts]).merge_ranges(), self.records.argsort()
        rows = order[self.records.searchsorted(cuts.records, sorter=order)]
        is_fully_cut = np.bincount(rows, cuts.ends - cuts.starts, len(order)) == text_lengths
        first_cuts = np.flatnonzero((cuts.starts == 0) & is_fully_cut[rows])
        self.set_outcome(rows[first_cuts], Outcome.REPEATED, cuts.canonical_records[first_cuts])
        return self._replace(cuts=cuts)

    def apply_to_ledger(self, table: pa.Table, records: Records, checkpoint: int) -> pa.Table:
        """Return the ledger or metadata `table`, whose rows are `records`, with these verdicts."""
        aligned_verdicts = Verdicts.from_records(records)
        aligned_verdicts.copy_rows(records.searchsorted(self.records), self)
        # An erased row keeps its reason. So does a deletion, even when its key returns.
        is_final = arrays.is_in(table["reason"], [ledger.ERASED])
        is_outdated = np.isin(aligned_verdicts.outcomes, (Outcome.REPLACED, Outcome.DELETED))
        is_final |= arrays.is_in(table["reason"], [ledger.DELETE]) & is_outdated
        is_kept = aligned_verdicts.outcomes == Outcome.KEPT
        reasons = pa.array([_REASON_BY_OUTCOME.get(outcome) for outcome in Outcome])
        values = {
            "verdict": pa.array([ledger.DROPPED, ledger.KEPT]).take(is_kept.view(np.int8)),
            "reason": reasons.take(aligned_verdicts.outcomes),
            "value": None,
            "checkpoint": checkpoint,
            "duplicate_of": pa.array(
                aligned_verdicts.canonical_records,
                mask=aligned_verdicts.canonical_records == NO_RECORD,
            ),
            "similarity": pa.array(aligned_verdicts.similarities, from_pandas=True),
            "matched": pa.array(aligned_verdicts.keys, mask=aligned_verdicts.keys == 0),
            "cuts": self.cuts.to_ledger_column(records),
        }
        is_decided = (aligned_verdicts.outcomes != Outcome.UNTOUCHED) & ~is_final
        return columns.set_columns(table, **columns.replace_values_where(table, is_decided, values))

    def _take_rows(self, rows: Rows, cuts: Cuts) -> Verdicts:
        return Verdicts(
            self.records[rows],
            self.outcomes[rows],
            self.canonical_records[rows],
            self.similarities[rows],
            self.keys[rows],
            cuts,
        )
