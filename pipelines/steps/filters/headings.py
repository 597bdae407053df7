"""Rejects index pages by their density of headings."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pydantic import Field

from sievework.config.section import Share
from sievework.pipelines.batch import Batch
from sievework.pipelines.read import fields
from sievework.pipelines.steps.filters.base import FilterSettings
from sievework.pipelines.steps.filters.thresholds import Threshold, ThresholdFilter, compute_share
from sievework.store import arrays

if TYPE_CHECKING:
    from sievework.pipelines.text.statistics import TextStatistics


class HeadingsSettings(FilterSettings):
    max_density: Share = Field(
        0.1,
        description="Maximum number of headings per word. They are counted in the field "
        "`headings`, or else in the text's Markdown.",
    )


class HeadingsFilter(ThresholdFilter[HeadingsSettings]):
    """Drop pages that consist mostly of headings."""

    key = "filter.headings"
    settings_type = HeadingsSettings

    def list_thresholds(self, batch: Batch, statistics: TextStatistics) -> Iterator[Threshold]:
        counts, column = statistics.heading_line_count, fields.find_column(batch.rows, "headings")
        if pa.types.is_integer(column.type):
            counts = np.where(arrays.to_mask(column.is_valid()), arrays.to_numpy(column), counts)
        yield Threshold(
            "heading_density",
            compute_share(counts, statistics.word_count),
            maximum=self.settings.max_density,
            is_applicable=counts > 2,
        )
