"""Computes a run's metrics from the samples that its write tasks drew."""

from collections.abc import Sequence

import pyarrow as pa

from sievework.pipelines.metrics.calculator import MetricsCalculator, compute_k_anonymity
from sievework.pipelines.stages.context import RunContext
from sievework.pipelines.stages.write import list_final_file_groups
from sievework.pipelines.write.file_groups import WriteResult
from sievework.store.model import RunMetrics
from sievework.store.tables import RECORD


def measure_run(
    context: RunContext, results: Sequence[WriteResult], sources: Sequence[str]
) -> RunMetrics:
    """Return the metrics of the whole run and of each of `sources`."""
    storage, file_groups = context.records.storage, list_final_file_groups(context, results)
    metrics = RunMetrics()
    if samples := [result.sample for result in results if result.sample]:
        sample = pa.concat_tables(samples).sort_by(RECORD)
        metrics = MetricsCalculator(sample, context.config, storage, file_groups).compute_metrics(
            sources
        )
    identifiers = context.config.metrics.quasi_identifiers
    if identifiers and (min_class_size := compute_k_anonymity(storage, file_groups, identifiers)):
        overall = metrics.overall | {"k_anonymity": min_class_size}
        return metrics.model_copy(update={"overall": overall})
    return metrics
