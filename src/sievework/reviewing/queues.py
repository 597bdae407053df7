"""Selects the records that most need a review, in order of decreasing uncertainty."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.queries.history import list_ancestor_runs
from sievework.queries.ledger_table import LedgerTable
from sievework.store import arrays, ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.store import Store
from sievework.store.tables import RECORD, read_parquet

_MAX_BORDERLINE_MARGIN = 1 / 3  # see `RankedMatches.margins`
_MAX_RUNS = 30
_RULE_DETECTOR_PATTERN = r"^(rule:|field|pattern|deny)"  # any other detector is a model


class Queue(NamedTuple):
    title: str
    description: str
    record_numbers: NDArray[np.int64]


def build_queues(store: Store, ledger_table: LedgerTable) -> dict[str, Queue]:
    """Return the review queues by name, without the records that were already reviewed."""
    checkpoint = ledger_table.checkpoint
    runs = list_ancestor_runs(store, checkpoint.entry, _MAX_RUNS)
    is_unreviewed = arrays.to_mask(ledger_table.entries["review"].is_null())
    is_kept = arrays.is_in(ledger_table.entries["verdict"], [ledger.KEPT])

    def list_flagged_records(*flags: str) -> list[int]:
        """Return the sampled records that have one of `flags`, from the newest run first."""
        return [
            record_number
            for run in reversed(runs)
            for flag in flags
            for record_number in run.snapshot.metrics.flagged.get(flag, ())
        ]

    def make_queue(
        title: str, description: str, candidates: arrays.Integers, is_kept_only: bool = True
    ) -> Queue:
        record_numbers = np.asarray(candidates, np.int64)
        is_eligible = is_unreviewed & is_kept if is_kept_only else is_unreviewed
        rows = ledger_table.find_row_indices(record_numbers)
        return Queue(title, description, record_numbers[is_eligible[rows]])

    matches = ledger_table.weakest_matches
    has_scores = bool(checkpoint.config.quality_score)
    return {
        "matches": make_queue(
            "Borderline matches",
            "Duplicates that are close to the threshold.",
            matches.record_numbers[matches.margins < _MAX_BORDERLINE_MARGIN],
            is_kept_only=False,
        ),
        "redactions": make_queue(
            "Uncertain redactions",
            "A model found these values, and no rule did.",
            _find_model_redactions(ledger_table),
        ),
        "quality": make_queue(
            "Lowest quality",
            f"The lowest 10% of {'the corpus' if has_scores else 'each recent sample'}.",
            _find_lowest_scores(checkpoint) if has_scores else list_flagged_records("low_quality"),
        ),
        "outliers": make_queue(
            "Outliers and label errors",
            "From the embeddings of each run's sample.",
            list_flagged_records("label_error", "outlier"),
        ),
        "tagged": make_queue(
            "Tagged",
            "A step was unsure of these, or was set to tag and not to drop.",
            _find_tagged_records(ledger_table),
        ),
    }


def _find_model_redactions(ledger_table: LedgerTable) -> NDArray[np.int64]:
    """Return the records with values that only a model detected, by descending count."""
    redactions = ledger_table.read_columns("redactions")["redactions"]
    spans, span_rows = arrays.flatten_struct_lists(redactions)
    is_rule = arrays.to_mask(
        pc.match_substring_regex(spans.field("detector"), _RULE_DETECTOR_PATTERN)
    )
    rows, span_counts = np.unique(span_rows[~is_rule], return_counts=True)
    return ledger_table.record_numbers[rows[np.argsort(-span_counts, kind="stable")]]


def _find_tagged_records(ledger_table: LedgerTable) -> NDArray[np.int64]:
    _, tag_rows = arrays.flatten_struct_lists(ledger_table.read_columns("tags")["tags"])
    return ledger_table.record_numbers[np.unique(tag_rows)]


def _find_lowest_scores(checkpoint: Checkpoint) -> NDArray[np.int64]:
    """Return the tenth of the corpus with the lowest `quality_score`, in ascending order."""
    tables = [
        read_parquet(checkpoint.storage, file, [RECORD, "quality_score"])
        for file in checkpoint.kept_files
    ]
    if not tables:
        return np.empty(0, np.int64)
    scores = pa.concat_tables(tables).drop_null().sort_by("quality_score")
    return arrays.to_numpy(scores[RECORD])[: math.ceil(len(scores) / 10)]
