"""Builds the snapshot of the checkpoint that a run commits."""

from collections.abc import Mapping
from typing import NamedTuple

from sievework.pipelines.stages.context import RunContext
from sievework.pipelines.stages.write import SavedState, list_final_file_groups
from sievework.pipelines.write.file_groups import WriteResult
from sievework.scheduler import exact_metrics, record_counts, watermark
from sievework.scheduler.manifests import put_file_group_manifests, put_input_manifests
from sievework.scheduler.plan import Plan
from sievework.scheduler.prepared import PreparedInput
from sievework.scheduler.transaction import Transaction
from sievework.store import columns, signing
from sievework.store.checkpoint import put_reviews
from sievework.store.model import FORMAT, Erasures, File, RecordCounts, Review, RunMetrics, Snapshot
from sievework.store.tables import put_parquet


class PipelineResults(NamedTuple):
    """The elements that `graphs.deduplicate_and_write` yields."""

    write_results: list[WriteResult]
    saved_state: SavedState
    sampled_metrics: RunMetrics


class RunOutput(NamedTuple):
    """Everything that the phases of a run produce, and that its commit records."""

    prepared: PreparedInput
    context: RunContext
    reviews: tuple[Review, ...]
    erasures: Erasures
    results: PipelineResults


def build_snapshot(
    transaction: Transaction, output: RunOutput, source_counts: Mapping[str, RecordCounts]
) -> Snapshot:
    """Write the metadata files of the new checkpoint, and return the snapshot that lists them."""
    prepared_input, plan, results = output.prepared, output.prepared.plan, output.results
    storage, run_id = transaction.store.storage, transaction.run_id
    previous_snapshot = plan.base.snapshot if plan.base else None
    reusable_files = (
        [
            previous_snapshot.columns,
            *previous_snapshot.file_group_manifests,
            *previous_snapshot.inputs,
        ]
        if previous_snapshot
        else []
    )
    empty_table = columns.make_empty_table(prepared_input.schema)
    file_groups = list_final_file_groups(output.context, results.write_results)
    consumed_inputs = watermark.add_consumed_splits(
        plan.consumed_inputs, prepared_input.iterate_splits(), plan.checkpoint, plan.config
    )
    snapshot = Snapshot(
        settings=plan.settings,
        config=plan.config.model_dump(mode="json"),
        config_fingerprint=plan.config.fingerprint,
        secret_hashes=plan.config.secret_hashes,
        redacted=_list_redacted_types(plan),
        columns=put_parquet(storage, run_id, "meta", empty_table, reusable_files),
        file_group_manifests=put_file_group_manifests(storage, run_id, file_groups, reusable_files),
        inputs=put_input_manifests(storage, run_id, consumed_inputs, reusable_files),
        segments=results.saved_state.segments,
        index_tombstones=results.saved_state.tombstones,
        reviews=_write_reviews(transaction, output.reviews),
        format=FORMAT,
        built_by=plan.checkpoint,
        format_1_end=output.context.records.format_1_end,
        updated_at=_find_latest_update_time(prepared_input),
        history=record_counts.add_by_source(
            previous_snapshot.history if previous_snapshot else {}, source_counts
        ),
        metrics=exact_metrics.add_count_metrics(
            results.sampled_metrics,
            source_counts,
            previous_snapshot.metrics if previous_snapshot else RunMetrics(),
        ),
    )
    return exact_metrics.add_policy_checks(
        snapshot, plan.config, bool(signing.load_public_key_hex())
    )


def _list_redacted_types(plan: Plan) -> tuple[str, ...]:
    """Return the types that all records, stored and new, were searched for."""
    type_names = plan.config.redact.enabled_types if plan.config.redact else []
    return tuple(
        name for name in type_names if plan.base is None or name in plan.base.snapshot.redacted
    )


def _write_reviews(transaction: Transaction, reviews: tuple[Review, ...]) -> File | None:
    if not reviews:
        return None
    store = transaction.store
    head_file = store.head.reviews_file if store.last_entry else None
    return put_reviews(store.storage, transaction.run_id, reviews, *filter(None, [head_file]))


def _find_latest_update_time(prepared_input: PreparedInput) -> float | None:
    base = prepared_input.plan.base
    update_times = [base.snapshot.updated_at] if base else []
    update_times += [batch_ref.staged_batch.updated_at for batch_ref in prepared_input.batch_refs]
    return max(
        (update_time for update_time in update_times if update_time is not None), default=None
    )
