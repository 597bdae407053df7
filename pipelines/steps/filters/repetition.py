"""Rejects records by the repetition within them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import Field

from sievework.config.section import Share
from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.filters.base import FilterSettings
from sievework.pipelines.steps.filters.thresholds import Threshold, ThresholdFilter, compute_share

if TYPE_CHECKING:
    from sievework.pipelines.text.statistics import TextStatistics


class RepetitionSettings(FilterSettings):
    max_lines: Share = Field(
        0.3, description="Maximum share of characters in lines that repeat an earlier line."
    )
    max_top_ngram: Share = Field(
        0.2, description="Maximum share of tokens in the most frequent pair of words."
    )
    max_ngrams: Share = Field(
        0.3, description="Maximum share of tokens in 10-grams that repeat an earlier 10-gram."
    )


class RepetitionFilter(ThresholdFilter[RepetitionSettings]):
    """Drop records that repeat their own lines or phrases."""

    key = "filter.repetition"
    settings_type = RepetitionSettings

    def list_thresholds(self, batch: Batch, statistics: TextStatistics) -> Iterator[Threshold]:
        line_shares = compute_share(
            statistics.repeated_line_character_count, statistics.character_count
        )
        yield Threshold("repeated_lines", line_shares, maximum=self.settings.max_lines)
        phrase_shares = compute_share(statistics.top_ngram_token_count, statistics.token_count)
        yield Threshold("repeated_phrase", phrase_shares, maximum=self.settings.max_top_ngram)
        ngram_shares = compute_share(statistics.repeated_ngram_token_count, statistics.token_count)
        yield Threshold("repeated_ngrams", ngram_shares, maximum=self.settings.max_ngrams)
