"""Finds the passages in an epoch that already occur in a kept record."""

import numpy as np
from numpy.typing import NDArray

from sievework.actors.client import IndexClient
from sievework.actors.index.indexes import PASSAGE
from sievework.actors.index.postings import Entries, Keys
from sievework.actors.shard import Query
from sievework.pipelines.dedup.fingerprints.matrices import Epoch
from sievework.pipelines.dedup.fingerprints.passages import unpack_passages
from sievework.pipelines.dedup.matching import mark_group_starts
from sievework.pipelines.dedup.verdicts import Cuts, Outcome, Verdicts
from sievework.store import arrays
from sievework.store.arrays import Mask

_VALUE_DTYPE = np.dtype([("check", "u4"), ("start", "u4")])  # of an entry in the PASSAGE index


class PassageMatcher:
    """Cuts every occurrence of a passage except the first.

    A cut needs 96 equal hash bits: the 64 of the index key, and the 32 of `check`. The arrays of
    this class have one item per passage, sorted by key. A *group* is the passages with one key.
    """

    def __init__(self, index_client: IndexClient, epoch: Epoch) -> None:
        self._epoch = epoch
        rows, passages = unpack_passages(epoch.metadata["passages"])
        keys = passages["key"] ^ arrays.to_numpy(epoch.metadata["match"])[rows]
        order = keys.argsort(kind="stable")
        self._keys, self._rows, self._passages = keys[order], rows[order], passages[order]
        is_start = mark_group_starts(self._keys)
        self._group_starts, self._groups = np.flatnonzero(is_start), np.cumsum(is_start) - 1
        is_start[1:] |= self._rows[1:] != self._rows[:-1]
        self._first_indices_in_record = np.flatnonzero(is_start)[np.cumsum(is_start) - 1]
        stored_records, stored_values = _fetch_stored_passages(
            index_client, self._keys[self._group_starts]
        )
        self._stored_records = stored_records[self._groups]
        self._stored_values = stored_values[self._groups]
        self._is_stored = self._stored_records > 0

    def refine_verdicts(self, verdicts: Verdicts, excluded_mask: Mask) -> Verdicts:
        """Return `verdicts` with a cut for each repeated passage of a kept record."""
        passages, records = self._passages, self._epoch.records[self._rows]
        is_kept = verdicts.outcomes == Outcome.KEPT
        first_indices = np.minimum(
            self._find_first_indices_in_group(is_kept & ~excluded_mask),
            self._first_indices_in_record,
        )
        # The canonical occurrence is the stored one, or else the first in this epoch.
        canonical_records = np.where(self._is_stored, self._stored_records, records[first_indices])
        canonical_checks, canonical_starts = (
            np.where(self._is_stored, self._stored_values[field], passages[field][first_indices])
            for field in ("check", "start")
        )
        starts, ends = passages["start"], passages["end"]
        is_disjoint = (canonical_records != records) | (canonical_starts + ends - starts <= starts)
        is_cut = is_kept[self._rows] & (canonical_checks == passages["check"]) & is_disjoint
        cuts = Cuts(
            records=records[is_cut],
            starts=starts[is_cut],
            ends=ends[is_cut],
            canonical_records=canonical_records[is_cut],
            similarities=np.ones(is_cut.sum(), np.float32),
        )
        return verdicts.add_cuts(cuts, self._epoch.lengths)

    def build_index_entries(self, verdicts: Verdicts) -> dict[str, Entries]:
        """Return an entry for the first kept occurrence of each passage that is not yet stored."""
        first_indices = self._find_first_indices_in_group(verdicts.outcomes == Outcome.KEPT)
        is_new = (first_indices == np.arange(len(first_indices))) & ~self._is_stored
        passages, records = self._passages[is_new], self._epoch.records[self._rows[is_new]]
        values = np.empty(len(passages), _VALUE_DTYPE)
        values["check"], values["start"] = passages["check"], passages["start"]
        return {PASSAGE: Entries(self._keys[is_new], records, values[:, None].view(np.uint8))}

    def _find_first_indices_in_group(self, row_mask: Mask) -> NDArray[np.int64]:
        """Return, for each passage, the lowest index in its group with a row in `row_mask`.

        For a group without such a row, the result is the passage count.
        """
        passage_count = len(self._rows)
        indices = np.where(row_mask[self._rows], np.arange(passage_count), passage_count)
        return np.asarray(np.minimum.reduceat(indices, self._group_starts)[self._groups])


def _fetch_stored_passages(
    index_client: IndexClient, keys: Keys
) -> tuple[NDArray[np.int64], NDArray[np.void]]:
    """Return the stored record and value for each of the sorted `keys`, or zeros if it has none."""
    stored_entries = index_client.find_entries(**{PASSAGE: Query(keys, limit=1)})[PASSAGE]
    records, values = np.zeros(len(keys), np.int64), np.zeros(len(keys), _VALUE_DTYPE)
    indices = keys.searchsorted(stored_entries.keys)
    records[indices] = stored_entries.records
    values[indices] = np.ascontiguousarray(stored_entries.values).reshape(-1).view(_VALUE_DTYPE)
    return records, values
