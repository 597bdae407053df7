"""Loads a checkpoint's ledger into memory, for the queries that compare records."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.store import arrays, content, ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import File
from sievework.store.storage import map_in_threads
from sievework.store.tables import RECORD, read_parquet

_COLUMNS = [RECORD, "id", "source", "verdict", "reason", "duplicate_of", "similarity", "review"]
_CACHED_TEXT_GROUP_COUNT = 16
_SIMHASH_BITS = 64


class RankedMatches(NamedTuple):
    record_numbers: NDArray[np.int64]
    margins: NDArray[np.float64]  # the similarity, scaled to 0 at the threshold and 1 at identity


class LedgerTable:
    """The ledger of `checkpoint`, in record order.

    Files that `previous_table`, of an earlier checkpoint, has cached are not read again.
    """

    def __init__(self, checkpoint: Checkpoint, previous_table: LedgerTable | None = None) -> None:
        self.checkpoint = checkpoint
        self._cache: dict[tuple[File, tuple[str, ...]], pa.Table] = {}
        self._previous_cache = previous_table._cache if previous_table else {}
        self.entries = self.read_columns(*_COLUMNS).combine_chunks()
        self.record_numbers: NDArray[np.int64] = arrays.to_numpy(self.entries[RECORD])
        # 0 for a record that is not a duplicate.
        self.duplicate_of: NDArray[np.int64] = arrays.to_numpy(self.entries["duplicate_of"])
        self._read_text_columns = lru_cache(_CACHED_TEXT_GROUP_COUNT)(
            partial(content.read_text_columns, checkpoint.storage)
        )

    def read_columns(self, *column_names: str) -> pa.Table:
        """Return the ledger columns `column_names` of all records."""

        def read_file(file: File) -> pa.Table:
            key = file, column_names
            cached_table = self._cache.get(key) or self._previous_cache.get(key)
            self._cache[key] = cached_table or read_parquet(
                self.checkpoint.storage, file, column_names
            )
            return self._cache[key]

        tables = map_in_threads(
            read_file, (file_group.ledger for file_group in self.checkpoint.file_groups)
        )
        return pa.concat_tables([ledger.SCHEMA.empty_table().select(column_names), *tables])

    def find_row_indices(self, record_numbers: arrays.Integers) -> NDArray[np.intp]:
        """Return the index in `entries` of each of `record_numbers`."""
        return self.record_numbers.searchsorted(record_numbers)

    def get_rows(self, record_numbers: arrays.Integers) -> list[dict[str, Any]]:
        return self.entries.take(self.find_row_indices(record_numbers)).to_pylist()

    def read_texts(self, record_numbers: Iterable[int]) -> dict[int, str]:
        """Return the uncut texts of `record_numbers`, by number. A text that is not stored is "".

        An exact duplicate has the text of its canonical record.
        """
        requested_numbers = list(record_numbers)
        source_numbers = [
            row["duplicate_of"] if row["reason"] == ledger.EXACT_DUPLICATE else row[RECORD]
            for row in self.get_rows(requested_numbers)
        ]
        texts = content.read_record_texts(
            self._read_text_columns, self.checkpoint.file_groups, source_numbers
        )
        return {
            number: texts.get(source_number) or ""
            for number, source_number in zip(requested_numbers, source_numbers, strict=True)
        }

    def has_reason(self, reasons: Sequence[str]) -> arrays.Mask:
        """Return the mask of the records whose reason is one of `reasons`."""
        return arrays.is_in(self.entries["reason"], reasons)

    def find_largest_clusters(self, reasons: Sequence[str], max_clusters: int) -> dict[int, int]:
        """Return the number of duplicates with `reasons` by canonical record, largest first."""
        canonical_numbers, duplicate_counts = np.unique(
            self.duplicate_of[self.has_reason(reasons)], return_counts=True
        )
        order = np.argsort(-duplicate_counts, kind="stable")[:max_clusters]
        return dict(
            zip(canonical_numbers[order].tolist(), duplicate_counts[order].tolist(), strict=True)
        )

    @cached_property
    def weakest_matches(self) -> RankedMatches:
        """The inexact duplicates, in ascending order of their margin above the threshold."""
        dedup = self.checkpoint.config.dedup
        thresholds_by_reason = {
            ledger.SIMHASH_DUPLICATE: (
                1 - (dedup.simhash.distance + 1) / _SIMHASH_BITS if dedup.simhash else 0
            ),
            ledger.NEAR_DUPLICATE: dedup.near.threshold if dedup.near else 0,
            ledger.SEMANTIC_DUPLICATE: dedup.semantic.threshold if dedup.semantic else 0,
        }
        reasons = list(thresholds_by_reason)
        rows = np.flatnonzero(self.has_reason(reasons))
        reason_indices = pc.index_in(self.entries["reason"].take(rows), pa.array(reasons))
        thresholds = np.array(list(thresholds_by_reason.values()))[arrays.to_numpy(reason_indices)]
        similarities = arrays.to_numpy(self.entries["similarity"])[rows]
        margins = (similarities - thresholds) / (1.001 - thresholds)  # a threshold may be 1
        order = margins.argsort(kind="stable")
        return RankedMatches(self.record_numbers[rows[order]], margins[order])
