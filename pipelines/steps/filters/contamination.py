"""Rejects records that quote an item of the user's evaluation sets."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from sievework.config import Config
from sievework.config.section import Lines, Paths
from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.filters.base import FilterSettings, FilterStep
from sievework.store import arrays
from sievework.store.file_stamps import cache_by_files

if TYPE_CHECKING:
    from sievework.pipelines.steps.filters.evaluation_sets import EvaluationSets


class ContaminationSettings(FilterSettings):
    sets: Paths = Field(
        min_length=1,
        description="Your evaluation sets: files, directories or globs in any input format. "
        "Every node must be able to read them.",
    )
    fields: Lines = Field(
        (), description="The fields of an item to search for. The default is every text field."
    )
    words: int = Field(
        13,
        ge=8,
        description="A record is dropped if it has this many consecutive words of an item, or "
        "all of a shorter item.",
    )


class ContaminationFilter(FilterStep[ContaminationSettings]):
    """Drop records that quote an item of your evaluation sets."""

    key = "filter.contamination"
    settings_type = ContaminationSettings

    def apply(self, batch: Batch) -> Batch:
        item_names = _load_sets(self.settings).find_quoted_items(batch.text, batch.undecided)
        rows = np.array(list(item_names), np.int64)
        details = [f"It quotes {name}." for name in item_names.values()]
        batch = batch.with_metadata(
            detail=arrays.replace_values(batch.metadata["detail"], rows, details)
        )
        return self.flag_rows(batch, np.isin(np.arange(len(batch)), rows), "contaminated")

    def validate(self, *, load_models: bool) -> None:
        _load_sets(self.settings)


def list_unusable_items(config: Config) -> list[str]:
    """Return the evaluation items that are too short to search for."""
    settings = ContaminationFilter.get_settings(config)
    return _load_sets(settings).unusable_items if settings else []


@cache_by_files(lambda settings: settings.sets)
def _load_sets(settings: ContaminationSettings) -> EvaluationSets:
    from sievework.pipelines.steps.filters.evaluation_sets import index_evaluation_sets

    return index_evaluation_sets(settings.sets, settings.fields, settings.words)
