"""Adds the metrics that need no sample: those computed from record counts and policy checks."""

from collections import Counter
from collections.abc import Mapping

from sievework import policies
from sievework.config import Config
from sievework.pipelines.metrics.calculator import compute_total_variation
from sievework.store import ledger
from sievework.store.model import RecordCounts, RunMetrics, Snapshot


def add_count_metrics(
    sampled_metrics: RunMetrics,
    source_counts: Mapping[str, RecordCounts],
    previous_metrics: RunMetrics,
) -> RunMetrics:
    """Return `sampled_metrics` with `duplicate_rate`, `duplicate_decay` and `source_shift`."""
    total_counts = sum(source_counts.values(), RecordCounts())
    overall_metrics = sampled_metrics.overall | _compute_duplicate_metrics(
        total_counts, previous_metrics.overall
    )
    read_counts = Counter({source: counts.read for source, counts in source_counts.items()})
    kept_counts = Counter({source: counts.kept for source, counts in source_counts.items()})
    if (source_shift := compute_total_variation(read_counts, kept_counts)) is not None:
        overall_metrics["source_shift"] = source_shift
    source_metrics = {
        source: sampled_metrics.sources.get(source, {})
        | _compute_duplicate_metrics(counts, previous_metrics.sources.get(source, {}))
        for source, counts in source_counts.items()
    }
    return sampled_metrics.model_copy(
        update={"overall": overall_metrics, "sources": source_metrics}
    )


def _compute_duplicate_metrics(
    counts: RecordCounts, previous_metrics: Mapping[str, float]
) -> dict[str, float]:
    if not counts.read:
        return {}
    duplicate_count = sum(
        counts.reasons.get(reason, 0) + counts.tags.get(reason, 0) for reason in ledger.DUPLICATES
    )
    metrics = {"duplicate_rate": duplicate_count / counts.read}
    if previous_rate := previous_metrics.get("duplicate_rate"):
        metrics["duplicate_decay"] = 1 - metrics["duplicate_rate"] / previous_rate
    return metrics


def add_policy_checks(snapshot: Snapshot, config: Config, is_signed: bool) -> Snapshot:
    """Return `snapshot` with the results of `metrics.policies` and their `coverage` metric."""
    checks = policies.evaluate_policies(config.metrics.policies, snapshot, is_signed)
    if not checks:
        return snapshot
    overall_metrics = snapshot.metrics.overall | {"coverage": policies.compute_coverage(checks)}
    metrics = snapshot.metrics.model_copy(update={"overall": overall_metrics, "checks": checks})
    return snapshot.model_copy(update={"metrics": metrics})
