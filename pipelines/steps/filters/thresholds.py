"""The base class of filters that compare a text's statistics with limits."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.filters.base import FilterSettings, FilterStep
from sievework.store import arrays

if TYPE_CHECKING:
    from sievework.pipelines.text.statistics import TextStatistics


class Threshold(NamedTuple):
    reason: str
    values: NDArray[Any]  # one for each row
    minimum: float = -np.inf
    maximum: float = np.inf
    is_applicable: arrays.Mask | bool = True


def compute_share(part: NDArray[Any], total: NDArray[Any]) -> NDArray[np.float64]:
    """Return `part / total`, with a `total` below 1 taken as 1."""
    return np.asarray(part / np.maximum(total, 1))


class ThresholdFilter[Settings: FilterSettings](FilterStep[Settings]):
    @abstractmethod
    def list_thresholds(self, batch: Batch, statistics: TextStatistics) -> Iterator[Threshold]:
        """Yield the thresholds in order. A row gets the `reason` of the first that it violates."""

    def apply(self, batch: Batch) -> Batch:
        from sievework.pipelines.text.statistics import compute_text_statistics

        for threshold in self.list_thresholds(batch, compute_text_statistics(batch.text)):
            values = threshold.values
            is_outside = (values < threshold.minimum) | (values > threshold.maximum)
            has_failed = is_outside & threshold.is_applicable
            batch = self.flag_rows(batch, has_failed, threshold.reason, values)
        return batch
