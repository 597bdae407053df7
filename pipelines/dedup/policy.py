"""Applies `dedup.keep` and the review decisions to the verdicts in the ledger."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.store import arrays, columns, ledger
from sievework.store.model import Review
from sievework.store.tables import RECORD


def get_cluster_ids(entries: pa.Table) -> NDArray[np.int64]:
    """Return each duplicate's canonical record, and each other entry's record number."""
    is_duplicate = arrays.is_in(entries["reason"], ledger.DUPLICATES)
    is_duplicate &= ~arrays.is_in(entries["review"], ["keep"])
    canonical_records = arrays.to_numpy(entries["duplicate_of"])
    return np.where(is_duplicate, canonical_records, arrays.to_numpy(entries[RECORD]))


@dataclass(frozen=True)
class KeepPolicy:
    """Determines which records are in the corpus, once deduplication has decided them."""

    keep_all: bool = False
    reviews: tuple[Review, ...] = ()  # one per digest
    is_renumbered: bool = False  # by a full run, so a review finds its record by id and line

    def apply_to_ledger(self, entries: pa.Table, checkpoint: int) -> pa.Table:
        """Return the ledger `entries` under this policy. A changed verdict gets `checkpoint`."""
        if not self.keep_all and not self.reviews:
            return entries
        decisions = self._find_review_decisions(entries)
        has_keep_review = arrays.is_in(decisions, ["keep"])
        has_drop_review = arrays.is_in(decisions, ["drop"])
        is_outweighed = arrays.is_in(entries["reason"], [ledger.OUTWEIGHED])
        is_canonical = ledger.is_in_dedup_state(entries) & ~is_outweighed
        is_kept_duplicate = arrays.is_in(entries["reason"], ledger.DUPLICATES) & self.keep_all
        is_kept = (is_canonical | is_kept_duplicate | has_keep_review) & ~has_drop_review
        is_changed = is_kept != arrays.is_in(entries["verdict"], [ledger.KEPT])
        for row_mask, values in (
            (is_changed & is_kept, {"verdict": ledger.KEPT, "checkpoint": checkpoint}),
            (is_changed & ~is_kept, {"verdict": ledger.DROPPED, "checkpoint": checkpoint}),
            (is_canonical & is_kept, {"reason": None}),
            (is_canonical & has_drop_review, {"reason": ledger.REVIEWED}),
        ):
            entries = columns.set_columns(
                entries, **columns.replace_values_where(entries, row_mask, values)
            )
        return columns.set_columns(entries, review=decisions)

    def _find_review_decisions(self, entries: pa.Table) -> pa.Array[Any]:
        """Return "keep", "drop" or null for each of `entries`.

        A drop applies to every record with the reviewed digest, and a keep to one record.
        """
        reviews_by_digest = {bytes.fromhex(review.digest): review for review in self.reviews}
        ignored_reasons = [*ledger.REASONS_WITHOUT_CONTENT, ledger.OUTWEIGHED]
        has_review = arrays.is_in(entries["digest"], list(reviews_by_digest))
        has_review &= ~arrays.is_in(entries["reason"], ignored_reasons)
        has_review &= ~arrays.is_in(entries["verdict"], [ledger.QUARANTINED])
        rows, decisions = np.flatnonzero(has_review), []
        for entry in entries.take(rows).to_pylist():
            review = reviews_by_digest[entry["digest"]]
            is_applicable = self._is_reviewed_record(entry, review) or review.decision == "drop"
            decisions.append(review.decision if is_applicable else None)
        column: pa.Array[Any] = arrays.replace_values(
            pa.nulls(len(entries), pa.string()), rows, decisions
        )
        return column

    def _is_reviewed_record(self, entry: dict[str, Any], review: Review) -> bool:
        if entry[RECORD] == review.record or entry["review"] == "keep":
            return True
        # A generated id depends on the text, which may have changed since format 1.
        has_same_id = entry["id"] == review.id or bool(review.origin)
        return self.is_renumbered and entry["line"] == review.line and has_same_id
