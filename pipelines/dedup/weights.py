"""Computes the weights for `dedup.keep=all`: one divided by the size of the record's cluster."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sievework.pipelines.dedup.policy import get_cluster_ids
from sievework.pipelines.dedup.verdicts import DUPLICATE_OUTCOMES, Outcome, Verdicts
from sievework.store import arrays, ledger
from sievework.store.model import FileGroup
from sievework.store.storage import Storage, map_in_threads
from sievework.store.tables import RECORD, read_parquet

_LEDGER_COLUMNS = [RECORD, "verdict", "reason", "duplicate_of", "review", "weight"]


class Weights:
    """The weight of every record, before and after a run's verdicts.

    A new duplicate changes the weights of earlier records, so all ledgers are read.
    """

    def __init__(
        self, storage: Storage, file_groups: Sequence[FileGroup], verdicts: Verdicts
    ) -> None:
        ledgers = map_in_threads(
            lambda group: read_parquet(storage, group.ledger, _LEDGER_COLUMNS), file_groups
        )
        records, outcomes = verdicts.records, verdicts.outcomes
        first_record = min([*records[:1], *(group.first for group in file_groups[:1])], default=0)
        last_record = max([*records[-1:], *(group.last for group in file_groups[-1:])], default=0)
        self._first_record = first_record
        self._old_weights = np.zeros(last_record + 1 - first_record, np.float32)
        cluster_ids = np.zeros(
            last_record + 1 - first_record, np.int64
        )  # 0 for a record outside the corpus
        for entries in ledgers:
            rows = arrays.to_numpy(entries[RECORD]) - first_record
            cluster_ids[rows] = get_cluster_ids(entries) * arrays.is_in(
                entries["verdict"], [ledger.KEPT]
            )
            self._old_weights[rows] = arrays.to_numpy(entries["weight"])
        new_cluster_ids = np.select(
            [outcomes == Outcome.KEPT, np.isin(outcomes, DUPLICATE_OUTCOMES)],
            [records, verdicts.canonical_records],
        )
        is_decided = outcomes != Outcome.UNTOUCHED
        cluster_ids[records[is_decided] - first_record] = new_cluster_ids[is_decided]
        _, cluster_indices, cluster_sizes = np.unique(
            cluster_ids, return_inverse=True, return_counts=True
        )
        self._new_weights = np.where(cluster_ids, 1 / cluster_sizes[cluster_indices], 0).astype(
            np.float32
        )

    def get_weights(self, first: int, last: int) -> NDArray[np.float32]:
        """Return the new weight of each record number from `first` to `last`, inclusive."""
        return self._new_weights[self._get_row_slice(first, last)]

    def has_changed_weights(self, first: int, last: int) -> bool:
        """Return whether a record from `first` to `last`, inclusive, has a different weight."""
        rows = self._get_row_slice(first, last)
        return not np.array_equal(self._old_weights[rows], self._new_weights[rows])

    def _get_row_slice(self, first: int, last: int) -> slice:
        return slice(first - self._first_record, last + 1 - self._first_record)
