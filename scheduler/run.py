"""Executes a full or incremental run: validate, prepare, embed, deduplicate and write, commit.

`pipelines.graphs` is imported late, so that Ray's workers start while the driver imports Beam.
"""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from sievework.actors.client import Shards
from sievework.actors.shard import ShardSpec
from sievework.config import Config
from sievework.pipelines.dedup.policy import KeepPolicy
from sievework.pipelines.metrics.sampling import Sampler
from sievework.pipelines.privacy.erasures import ErasureFilter
from sievework.pipelines.read.splits import plan_tasks
from sievework.pipelines.runner import engines
from sievework.pipelines.stages.context import RunContext
from sievework.pipelines.stages.prepare import Preparation
from sievework.pipelines.stages.records import RunRecords
from sievework.pipelines.stages.write import SavedState
from sievework.pipelines.steps import registry
from sievework.pipelines.steps.dependencies import hash_dependencies
from sievework.pipelines.write.file_groups import FileGroupWriter, WriteResult
from sievework.scheduler import compaction, preflight, telemetry
from sievework.scheduler.log_entry import commit_run
from sievework.scheduler.operations.migrate import Migration
from sievework.scheduler.operations.tombstones import list_format_1_positions
from sievework.scheduler.plan import Plan
from sievework.scheduler.prepared import PreparedInput
from sievework.scheduler.snapshot import PipelineResults, RunOutput
from sievework.scheduler.transaction import begin_transaction, initialize_store
from sievework.store.model import FORMAT, Entry, Erasures, Review, RunMetrics
from sievework.store.store import Store

ProgressCallback = Callable[[str, int, int], None]  # phase name, completed amount, total amount

_STATE_BYTES_PER_SHARD = 2 << 30
_INPUT_BYTES_PER_STATE_BYTE = 8
_WORKERS_PER_SHARD = 4
_MAX_SHARDS = 256


class CommittedRun(NamedTuple):
    entry: Entry
    reused_task_count: int  # tasks that an interrupted run had already staged
    compared_fields: dict[str, list[str]]  # field names, by part, such as `body`


def execute_run(
    store: Store,
    plan: Plan,
    *,
    engine_name: engines.EngineName,
    accept: bool,
    progress: ProgressCallback,
) -> CommittedRun:
    """Execute `plan` and commit the result to `store`. `accept` disables the guards."""
    start_time = time.monotonic()
    preflight.validate_plan(plan, accept=accept)
    # These are computed first, since user code and models may be edited during the run.
    step_versions = registry.get_step_versions(plan.config)
    dependency_key = _build_dependency_key(plan.config, step_versions)
    initialize_store(store.storage)
    with (
        telemetry.trace_run(mode=plan.mode, checkpoint=plan.checkpoint) as start_span,
        begin_transaction(store) as run_transaction,
        engines.start_engine(engine_name) as engine,
    ):
        if engine.node_ids:
            preflight.check_cluster_access(engine, plan, run_transaction)
        plan, reviews = _migrate_store(store, plan, run_transaction.run_id, progress)
        shard_spec = _create_shard_spec(store, plan, run_transaction.run_id)
        phases = _RunPhases(store, plan, engine, progress)
        with engine.open_shards(
            shard_spec, _choose_shard_count(plan, engine, shard_spec)
        ) as shards:
            with start_span("prepare"):
                prepared_input, erasures, reused_count = phases.prepare_input(
                    dependency_key, reviews
                )
            reviews = prepared_input.add_review_aliases(reviews)
            context = _create_context(store, prepared_input, shards)
            if plan.config.dedup.semantic:
                with start_span("embed"):
                    phases.embed_records(context)
            with start_span("decide and write"):
                results = phases.deduplicate_and_write(context, reviews)
            with start_span("commit"):
                output = RunOutput(prepared_input, context, reviews, erasures, results)
                entry = commit_run(run_transaction, output, step_versions, accept=accept)
            if engine.node_ids:
                bytes_per_second = plan.pending_bytes / (time.monotonic() - start_time)
                telemetry.publish_run_metrics(store.storage.url, entry, bytes_per_second, shards)
    return CommittedRun(entry, reused_count, prepared_input.list_compared_fields())


class _PrepareResult(NamedTuple):
    prepared: PreparedInput
    erasures: Erasures  # the stored erasures, plus those derived from the input
    reused_task_count: int


@dataclass(frozen=True)
class _RunPhases:
    """Runs each Beam pipeline of a run on `engine`, and reports its progress."""

    store: Store
    plan: Plan
    engine: engines.Engine
    report_progress: ProgressCallback

    def prepare_input(self, dependency_key: str, reviews: tuple[Review, ...]) -> _PrepareResult:
        """Stage all pending input, and stage it again if that adds erased key hashes."""
        erasures = self.store.erasures
        prepared_input = self._prepare_tasks(dependency_key, reviews, erasures)
        erasures, reused_count = (
            prepared_input.add_new_erasures(erasures),
            prepared_input.reused_task_count,
        )
        if erasures.keys != self.store.erasures.keys:
            # Under a new secret, a key's hash is known only once its erased record has been read.
            # The second pass rejects the other versions of that key.
            prepared_input = self._prepare_tasks(dependency_key, reviews, erasures)
            erasures = prepared_input.add_new_erasures(erasures)
            reused_count += prepared_input.reused_task_count
        return _PrepareResult(prepared_input, erasures, reused_count)

    def _prepare_tasks(
        self, dependency_key: str, reviews: tuple[Review, ...], erasures: Erasures
    ) -> PreparedInput:
        from sievework.pipelines import graphs

        plan, config = self.plan, self.plan.config
        requirements = registry.get_input_requirements(config)
        tasks = plan_tasks(plan.pending_inputs, config, self.engine.worker_count, requirements)
        format_1_positions = list_format_1_positions(self.store, plan)
        has_format_1_records = bool(plan.base and plan.base.snapshot.format_1_end)
        preparation = Preparation(
            storage=self.store.storage,
            parent_checkpoint=plan.checkpoint - 1,
            config=config,
            erasure_filter=ErasureFilter(erasures, config, format_1_positions),
            dependency_key=dependency_key,
            review_origins=tuple(review.origin for review in reviews if review.origin),
            allows_unkeyed_hashes=has_format_1_records and bool(config.hashes_fields),
        )
        task_bytes = [sum(split.size for split in task) for task in tasks]
        manifests, read_bytes, total_bytes = [], 0, sum(task_bytes)
        self.report_progress("Reading", 0, total_bytes)
        for manifest in graphs.prepare_tasks(self.engine.name, preparation, tasks):
            manifests.append(manifest)
            read_bytes += task_bytes[manifest.task_index]
            self.report_progress("Reading", read_bytes, total_bytes)
        manifests.sort(key=lambda manifest: manifest.task_index)
        prepared_input = PreparedInput(plan, tasks, manifests)
        prepared_input.check_files_unchanged()
        prepared_input.check_fields_present()
        return prepared_input

    def embed_records(self, context: RunContext) -> None:
        from sievework.pipelines import graphs

        row_counts = graphs.embed_records(self.engine.name, context, self.engine.has_gpu)
        for embedded_count in accumulate(row_counts, initial=0):
            self.report_progress("Embedding", embedded_count, context.records.new_record_count)

    def deduplicate_and_write(
        self, context: RunContext, reviews: tuple[Review, ...]
    ) -> PipelineResults:
        from sievework.pipelines import graphs

        writer = _create_writer(self.plan, context, reviews)
        report_progress = partial(self.report_progress, "Deciding and writing")
        write_results: list[WriteResult] = []
        expected_count = len(context.records.batch_refs)  # a lower bound, until the state is saved
        report_progress(0, expected_count)
        for result in graphs.deduplicate_and_write(self.engine.name, context, writer):
            match result:
                case WriteResult():
                    write_results.append(result)
                case SavedState():
                    saved_state, expected_count = result, result.file_group_count
                case RunMetrics():
                    sampled_metrics = result
            report_progress(len(write_results), max(expected_count, len(write_results)))
        return PipelineResults(write_results, saved_state, sampled_metrics)


def _build_dependency_key(config: Config, step_versions: dict[str, str]) -> str:
    """Return a string that changes whenever staged batches can no longer be reused."""
    dependency_key = repr((step_versions, hash_dependencies(config)))
    if config.redact and config.redact.deny and not config.secret:
        # Without this salt, the directory names in `work/` would confirm a guessed deny list.
        dependency_key += secrets.token_hex(16)
    return dependency_key


def _migrate_store(
    store: Store, plan: Plan, run_id: str, report_progress: ProgressCallback
) -> tuple[Plan, tuple[Review, ...]]:
    """Return `plan` with its base in the current store format, and the reviews in that format."""
    if store.last_entry is None:
        return plan, ()
    if store.head.snapshot.format == FORMAT:
        return plan, store.head.reviews
    migration = Migration(store, run_id, partial(report_progress, "Migrating"))
    if plan.base is None:
        return plan, migration.migrate_reviews_only()
    base = migration.migrate_head()
    return replace(plan, base=base), base.reviews


def _create_shard_spec(store: Store, plan: Plan, run_id: str) -> ShardSpec:
    if plan.base is None:
        return ShardSpec(store.storage, run_id, generation=plan.checkpoint)
    segments, tombstones = tuple(plan.base.segments), plan.base.snapshot.index_tombstones
    generations_to_compact = compaction.select_generations_to_compact(segments)
    return ShardSpec(
        store.storage, run_id, segments, tombstones, plan.checkpoint, generations_to_compact
    )


def _choose_shard_count(plan: Plan, engine: engines.Engine, shard_spec: ShardSpec) -> int:
    """Return `tuning.shards`, or a count that suits the cluster and the expected state size."""
    state_bytes = sum(segment.file.size for segment in shard_spec.segments)
    state_bytes += plan.pending_bytes // _INPUT_BYTES_PER_STATE_BYTE
    shard_count = max(
        len(engine.node_ids),
        engine.worker_count // _WORKERS_PER_SHARD,
        state_bytes // _STATE_BYTES_PER_SHARD + 1,
    )
    return plan.config.tuning.shards or min(shard_count, _MAX_SHARDS)


def _create_context(store: Store, prepared_input: PreparedInput, shards: Shards) -> RunContext:
    plan = prepared_input.plan
    file_groups = tuple(plan.base.file_groups) if plan.base else ()
    records = RunRecords(
        storage=store.storage,
        config=plan.config,
        first_new_record=store.last_entry.next_record if store.last_entry else 1,
        batch_refs=prepared_input.batch_refs,
        file_groups=file_groups,
        format_1_end=plan.base.snapshot.format_1_end if plan.base else 0,
        fragments=plan.fragments,
        orphans=plan.orphans,
    )
    return RunContext(
        config=plan.config,
        shards=shards,
        records=records,
        merge_sets=tuple(compaction.plan_merge_sets(file_groups, plan.config.tuning.batch_bytes)),
        schema=prepared_input.schema,
        has_schema_changed=prepared_input.has_schema_changed,
    )


def _create_writer(plan: Plan, context: RunContext, reviews: tuple[Review, ...]) -> FileGroupWriter:
    config, records, is_full_run = plan.config, context.records, plan.base is None
    source_row_counts = (
        batch_ref.staged_batch.source_row_counts for batch_ref in records.batch_refs
    )
    return FileGroupWriter(
        storage=records.storage,
        run_id=context.shards.spec.run_id,
        checkpoint=plan.checkpoint,
        schema=context.schema,
        has_keys=bool(config.input.key),
        policy=KeepPolicy(config.dedup.keep == "all", reviews, is_full_run),
        sampler=Sampler.from_counts(records.new_record_count, source_row_counts, config.metrics),
    )
