"""Builds a run's log entry, checks the guards on it, and commits it."""

from collections.abc import Mapping

from sievework.scheduler import guards, record_counts
from sievework.scheduler.snapshot import RunOutput, build_snapshot
from sievework.scheduler.transaction import Transaction
from sievework.store.checkpoint import put_erasures
from sievework.store.model import Entry, RecordCounts, Snapshot


def commit_run(
    transaction: Transaction, output: RunOutput, step_versions: dict[str, str], *, accept: bool
) -> Entry:
    """Commit `output`. Unless `accept` is true, raise HeldBackError if it violates a guard."""
    store, plan, results = transaction.store, output.prepared.plan, output.results.write_results
    base = plan.base
    # A full run has no base, and its guards compare it with the head.
    history = (base or store.head).snapshot.history if store.last_entry else {}
    source_counts = record_counts.aggregate_by_source(
        (result.record_counts for result in results if result.record_counts),
        known_sources=history if base else (),
        collapses=output.results.saved_state.collapses,
    )
    snapshot = build_snapshot(transaction, output, source_counts)
    if not accept:
        guards.raise_on_violations(_list_violations(output, snapshot, source_counts, history))

    restored_count = sum(result.restored_count for result in results)
    retracted_count = sum(result.retracted_count for result in results)
    new_kept_count = sum(counts.kept for counts in source_counts.values())
    changed_erasures = {}
    if output.erasures != store.erasures:
        changed_erasures["erasures"] = put_erasures(
            store.storage, transaction.run_id, output.erasures
        )
    return transaction.commit(
        plan.mode,
        parent=base.entry.checkpoint if base else None,
        snapshot=snapshot,
        next_record=output.context.records.next_record,
        sources=source_counts,
        steps=step_versions,
        records=(base.kept_count if base else 0)
        + new_kept_count
        + restored_count
        - retracted_count,
        restored=restored_count,
        retracted=retracted_count,
        **changed_erasures,
    )


def _list_violations(
    output: RunOutput,
    snapshot: Snapshot,
    source_counts: Mapping[str, RecordCounts],
    history: Mapping[str, RecordCounts],
) -> list[str]:
    plan, collapses = output.prepared.plan, output.results.saved_state.collapses
    guard, is_full_run = plan.config.guard, plan.base is None
    return [
        *guards.describe_abnormal_losses(source_counts, history, guard),
        *guards.describe_collapses(source_counts, collapses, history, guard, is_full_run),
        *guards.describe_metric_violations(snapshot, source_counts, guard),
    ]
