"""Adds the column `quality_score`."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.base import Step
from sievework.pipelines.steps.filters.thresholds import compute_share


class QualityScoreStep(Step[bool]):
    key = "quality_score"
    adds_columns = True

    def apply(self, batch: Batch) -> Batch:
        return batch.with_rows(quality_score=compute_quality_scores(batch.text))


def compute_quality_scores(texts: pa.Array[Any]) -> NDArray[np.float64]:
    """Return a product of factors from 0 to 1, so that one severe defect gives a low score."""
    from sievework.pipelines.text.statistics import compute_text_statistics

    statistics = compute_text_statistics(texts)
    word_counts = statistics.word_count
    list_line_counts = statistics.bullet_line_count + statistics.ellipsis_line_count
    repeated_shares = np.maximum(
        compute_share(statistics.repeated_line_character_count, statistics.character_count),
        compute_share(statistics.repeated_ngram_token_count, statistics.token_count),
    )
    factors = [
        word_counts / (word_counts + 15),
        compute_share(
            statistics.alphabetic_word_count + statistics.unspaced_character_count / 2, word_counts
        ),
        0.4
        + 0.6 * compute_share(statistics.punctuated_character_count, statistics.character_count),
        1 - 3 * compute_share(statistics.symbol_count, word_counts),
        1 - compute_share(list_line_counts, statistics.line_count) / 2,
        1 - repeated_shares,
        1 - compute_share(statistics.top_ngram_token_count, statistics.token_count),
    ]
    return np.asarray(np.clip(factors, 0, 1).prod(axis=0).round(4))
