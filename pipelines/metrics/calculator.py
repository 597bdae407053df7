"""Computes a run's metrics from its sample, overall and for each large source."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.config import Config
from sievework.config.duplicates import Semantic
from sievework.errors import UsageError
from sievework.pipelines.inference.embedder import Floats, load_embedder
from sievework.pipelines.metrics import geometry, words
from sievework.pipelines.steps.filters import language
from sievework.pipelines.steps.filters.length import UNSPACED_WEIGHT, LengthFilter, LengthSettings
from sievework.pipelines.steps.filters.toxicity import (
    ToxicityFilter,
    ToxicitySettings,
    score_toxicity,
)
from sievework.pipelines.steps.quality_score import compute_quality_scores
from sievework.pipelines.text.statistics import compute_text_statistics
from sievework.pipelines.text.tokens import compute_token_hashes
from sievework.store import arrays, columns, content, ledger
from sievework.store.arrays import Mask
from sievework.store.model import FileGroup, RunMetrics
from sievework.store.storage import Storage, map_in_threads
from sievework.store.tables import RECORD, read_parquet

_MAX_FLAGGED_RECORDS = 200  # for each reason, in a log entry


def compute_total_variation(
    input_counts: Counter[Any], output_counts: Counter[Any]
) -> float | None:
    """Return the total variation distance of the two counters, or None if either is empty."""
    input_total, output_total = input_counts.total(), output_counts.total()
    if not (input_total and output_total):
        return None
    return (
        sum(
            abs(input_counts[key] / input_total - output_counts[key] / output_total)
            for key in input_counts
        )
        / 2
    )


def compute_k_anonymity(
    storage: Storage, file_groups: Sequence[FileGroup], column_names: Sequence[str]
) -> int | None:
    """Return the size of the smallest group of kept records that agree in all `column_names`."""
    keys = [str(index) for index in range(len(column_names))]

    def count_groups(file: Any) -> pa.Table:
        rows = read_parquet(storage, file, column_names)
        for name in set(column_names) - set(rows.column_names):
            raise UsageError(f"metrics.quasi_identifiers: the corpus has no column `{name}`.")
        texts = pa.table([columns.to_text(rows[name]) for name in column_names], names=keys)
        return texts.group_by(keys).aggregate([([], "count_all")])

    data_files = [group.kept for group in file_groups if group.kept and group.kept.rows]
    if not (tables := map_in_threads(count_groups, data_files)):
        return None
    group_sizes = pa.concat_tables(tables).group_by(keys).aggregate([("count_all", "sum")])
    return int(arrays.to_numpy(group_sizes["count_all_sum"]).min())


class MetricsCalculator:
    """Scores each row of `sample` once, and aggregates the scores for any subset of rows.

    A score is NaN where it was not computed.
    """

    def __init__(
        self, sample: pa.Table, config: Config, storage: Storage, file_groups: Sequence[FileGroup]
    ) -> None:
        self._sample, self._config = sample, config
        self._has_text = arrays.to_mask(sample["text"].is_valid())
        self._is_kept = arrays.is_in(sample["verdict"], [ledger.KEPT])
        text = arrays.combine_chunks(sample["text"].fill_null(""))
        self._texts: list[Any] = text.to_pylist()
        tokens, statistics = compute_token_hashes(text), compute_text_statistics(text)
        is_unspaced = 2 * statistics.unspaced_character_count > statistics.token_count
        self._shingle_counts = np.array(
            list(map(words.count_repeated_shingles, tokens, is_unspaced, strict=True))
        )
        self._term_frequencies = words.TermFrequencies(tokens)
        self._quality_scores = compute_quality_scores(text)
        length_limits = LengthFilter.get_settings(config) or LengthSettings()
        lengths = arrays.to_numpy(sample["length"])
        weighted_lengths = lengths + (UNSPACED_WEIGHT - 1) * statistics.unspaced_character_count
        self._has_valid_length = (weighted_lengths >= length_limits.min) & (
            lengths <= length_limits.max
        )
        self._languages = np.array(list(map(language.detect_language, self._texts)))
        self._is_collision = _find_cross_source_duplicates(sample, storage, file_groups)

        self._toxicity_scores, self._outlier_flags, self._label_error_flags = np.full(
            (3, len(sample)), np.nan
        )
        self._flagged_records: dict[str, dict[int, float]] = {}
        self._kept_vectors: Floats | None = None
        if config.metrics.toxicity:
            self._score_toxicity()
        if (config.metrics.embeddings or config.metrics.label) and self._is_kept.any():
            kept_rows = np.flatnonzero(self._is_kept)
            self._kept_vectors = self._embed_rows(kept_rows)
            self._flag_outliers(kept_rows, self._kept_vectors)
            if config.metrics.label:
                self._flag_label_errors(kept_rows, self._kept_vectors)
        self._is_overall = arrays.to_mask(sample["overall"])
        self._flag_low_quality()

    def compute_metrics(self, sources: Sequence[str]) -> RunMetrics:
        """Return the metrics of the overall sample, and of each of `sources`."""
        return RunMetrics(
            overall=self._aggregate_scores(self._is_overall),
            sources={
                source: self._aggregate_scores(arrays.is_in(self._sample["source"], [source]))
                for source in sources
            },
            sampled=int(self._is_overall.sum()),
            flagged=self._flagged_records,
        )

    def _aggregate_scores(self, row_mask: Mask) -> dict[str, float]:
        """Return the metrics that are defined for the rows in `row_mask`."""
        is_kept, is_input = row_mask & self._is_kept, row_mask & self._has_text
        repeated_count, shingle_count = self._shingle_counts[is_kept].sum(axis=0)
        metrics = {
            "collisions": _compute_mean(self._is_collision[row_mask]),
            "repetition": repeated_count / max(shingle_count, 1) if is_kept.any() else None,
            "valid_length": _compute_mean(self._has_valid_length[is_kept]),
            "quality": _compute_mean(self._quality_scores[is_kept]),
            "language_shift": compute_total_variation(
                Counter(self._languages[is_input]), Counter(self._languages[is_kept])
            ),
            "coherence": self._term_frequencies.compute_coherence(is_kept, is_input),
            "toxicity": _compute_mean(self._toxicity_scores[is_kept]),
            "outliers": _compute_mean(self._outlier_flags[is_kept]),
            "label_errors": _compute_mean(self._label_error_flags[is_kept]),
        }
        if self._kept_vectors is not None:
            metrics |= geometry.compute_spread(self._kept_vectors[is_kept[self._is_kept]])
        return {name: float(value) for name, value in metrics.items() if value is not None}

    def _score_toxicity(self) -> None:
        settings = ToxicityFilter.get_settings(self._config) or ToxicitySettings()
        for language_code, model_name in settings.models.items():
            rows = np.flatnonzero(self._is_kept & (self._languages == language_code))
            texts = [self._texts[row] for row in rows]
            self._toxicity_scores[rows] = score_toxicity(model_name, texts)

    def _embed_rows(self, rows: NDArray[np.intp]) -> Floats:
        model_name = (self._config.dedup.semantic or Semantic()).model
        embeddings = load_embedder(model_name).embed_texts([self._texts[row] for row in rows])
        return np.array([embedding.vector for embedding in embeddings])

    def _flag_outliers(self, rows: NDArray[np.intp], vectors: Floats) -> None:
        distances, is_outlier = geometry.find_outliers(vectors)
        self._outlier_flags[rows] = is_outlier
        sorted_indices = np.argsort(-distances, kind="stable")[: int(is_outlier.sum())]
        self._flag_rows("outlier", rows[sorted_indices], distances[sorted_indices])

    def _flag_label_errors(self, rows: NDArray[np.intp], vectors: Floats) -> None:
        labels = np.array(self._sample["label"].fill_null("").take(rows).to_pylist())
        checked_indices, probabilities, is_error = geometry.find_label_errors(vectors, labels)
        checked_rows = rows[checked_indices]
        self._label_error_flags[checked_rows] = is_error
        sorted_indices = np.flatnonzero(is_error)[probabilities[is_error].argsort()]
        self._flag_rows("label_error", checked_rows[sorted_indices], probabilities[sorted_indices])

    def _flag_low_quality(self) -> None:
        """Flag the kept rows of the overall sample whose quality is in the lowest decile."""
        rows = np.flatnonzero(self._is_overall & self._is_kept)
        lowest_rows = rows[self._quality_scores[rows].argsort(kind="stable")[: -(-len(rows) // 10)]]
        self._flag_rows("low_quality", lowest_rows, self._quality_scores[lowest_rows])

    def _flag_rows(self, reason: str, rows: NDArray[np.intp], scores: NDArray[np.floating]) -> None:
        """Flag up to `_MAX_FLAGGED_RECORDS` of `rows`, sorted by severity, with their `scores`."""
        records = arrays.to_numpy(self._sample[RECORD])[rows[:_MAX_FLAGGED_RECORDS]].tolist()
        self._flagged_records[reason] = {
            record: round(score, 4) for record, score in zip(records, scores.tolist(), strict=False)
        }


def _find_cross_source_duplicates(
    sample: pa.Table, storage: Storage, file_groups: Sequence[FileGroup]
) -> Mask:
    """Return a mask of the duplicates in `sample` whose canonical record has another source."""
    rows = np.flatnonzero(arrays.is_in(sample["reason"], ledger.DUPLICATES))
    canonical_records = arrays.to_numpy(sample["duplicate_of"])[rows]

    def read_sources(file_group: FileGroup) -> pa.Table:
        entries = read_parquet(storage, file_group.ledger, [RECORD, "source"])
        return entries.filter(arrays.is_in(entries[RECORD], canonical_records))

    tables = map_in_threads(
        read_sources, content.select_file_groups(file_groups, np.sort(canonical_records))
    )
    source_by_record = {row[RECORD]: row["source"] for table in tables for row in table.to_pylist()}
    sources = sample["source"].take(rows).to_pylist()
    is_collision = np.zeros(len(sample), bool)
    is_collision[rows] = [
        source_by_record[record] != source
        for record, source in zip(canonical_records, sources, strict=True)
    ]
    return is_collision


def _compute_mean(values: NDArray[np.floating] | Mask) -> float | None:
    """Return the mean of the `values` that are not NaN, or None if there are none."""
    non_nan_values = values[~np.isnan(values)]
    return float(non_nan_values.mean()) if len(non_nan_values) else None
