"""Rejects records by their length."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import Field

from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.filters.base import FilterSettings
from sievework.pipelines.steps.filters.thresholds import Threshold, ThresholdFilter

if TYPE_CHECKING:
    from sievework.pipelines.text.statistics import TextStatistics

UNSPACED_WEIGHT = 3  # a Chinese text is about a third as long as its English translation


class LengthSettings(FilterSettings):
    min: int = Field(
        50, ge=0, description="Minimum length in characters. A Chinese character counts as three."
    )
    max: int = Field(100_000, ge=1, description="Maximum length in characters.")


class LengthFilter(ThresholdFilter[LengthSettings]):
    """Drop records that are too short or too long."""

    key = "filter.length"
    settings_type = LengthSettings

    def list_thresholds(self, batch: Batch, statistics: TextStatistics) -> Iterator[Threshold]:
        weighted_lengths = (
            statistics.character_count + (UNSPACED_WEIGHT - 1) * statistics.unspaced_character_count
        )
        yield Threshold("too_short", weighted_lengths, minimum=self.settings.min)
        yield Threshold("too_long", statistics.character_count, maximum=self.settings.max)
