"""Quality rules like those of Gopher and C4, adapted to scripts without spaces."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow.compute as pc
from pydantic import Field

from sievework.config.section import Share
from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.filters.base import FilterSettings
from sievework.pipelines.steps.filters.thresholds import Threshold, ThresholdFilter, compute_share
from sievework.store import arrays

if TYPE_CHECKING:
    from sievework.pipelines.text.statistics import TextStatistics

_MIN_LINE_COUNT = 4  # a share of fewer lines is not meaningful


class QualitySettings(FilterSettings):
    min_words: int = Field(
        10, ge=0, description="Minimum word count. Two Chinese characters count as one word."
    )
    word_length: tuple[float, float] = Field(
        (2.5, 12), description="Allowed range of the mean word length, in scripts that use spaces."
    )
    min_alphabetic: Share = Field(0.6, description="Minimum share of words that contain a letter.")
    max_symbols: Share = Field(0.1, description="Maximum number of `#` and ellipses per word.")
    max_bullets: Share = Field(0.9, description="Maximum share of lines that start with a bullet.")
    max_ellipses: Share = Field(0.3, description="Maximum share of lines that end in an ellipsis.")
    min_punctuated: Share = Field(
        0.05, description="Minimum share of characters in lines that contain the end of a sentence."
    )


class QualityFilter(ThresholdFilter[QualitySettings]):
    """Drop records that are not prose, such as menus, keyword lists and placeholder text."""

    key = "filter.quality"
    settings_type = QualitySettings

    def apply(self, batch: Batch) -> Batch:
        batch = super().apply(batch)
        counts = arrays.to_numpy(pc.count_substring_regex(batch.text, "(?i)lorem ipsum dolor"))
        return self.flag_rows(batch, counts > 0, "lorem_ipsum", counts)

    def list_thresholds(self, batch: Batch, statistics: TextStatistics) -> Iterator[Threshold]:
        limits, word_counts, line_counts = (
            self.settings,
            statistics.word_count,
            statistics.line_count,
        )
        has_enough_lines = line_counts >= _MIN_LINE_COUNT
        yield Threshold("too_few_words", word_counts, minimum=limits.min_words)
        yield Threshold(
            "word_length",
            compute_share(statistics.word_character_count, statistics.spaced_word_count),
            *limits.word_length,
            is_applicable=statistics.unspaced_character_count < statistics.spaced_word_count,
        )
        yield Threshold(
            "few_letters",
            compute_share(
                statistics.alphabetic_word_count + statistics.unspaced_character_count / 2,
                word_counts,
            ),
            minimum=limits.min_alphabetic,
        )
        yield Threshold(
            "symbols",
            compute_share(statistics.symbol_count, word_counts),
            maximum=limits.max_symbols,
        )
        # Short lines distinguish a menu from a bulleted list of sentences.
        yield Threshold(
            "bullets",
            compute_share(statistics.bullet_line_count, line_counts),
            maximum=limits.max_bullets,
            is_applicable=has_enough_lines & (compute_share(word_counts, line_counts) < 15),
        )
        yield Threshold(
            "ellipses",
            compute_share(statistics.ellipsis_line_count, line_counts),
            maximum=limits.max_ellipses,
            is_applicable=has_enough_lines,
        )
        yield Threshold(
            "no_sentences",
            compute_share(statistics.punctuated_character_count, statistics.character_count),
            minimum=limits.min_punctuated,
            is_applicable=word_counts >= 50,
        )
