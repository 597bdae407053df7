"""The API functions that commit to a store."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from sievework.api.arguments import CheckpointId, ConfigSource, Location, to_list
from sievework.api.inspection import report
from sievework.config import Config, gather_settings
from sievework.config.evidence import METRICS, list_unhealthy_metrics
from sievework.errors import SieveworkError, UsageError
from sievework.results import ForgetResult, RecordLocation, RunResult
from sievework.scheduler.transaction import open_store
from sievework.store import view
from sievework.store.storage import open_storage

if TYPE_CHECKING:
    from sievework.scheduler.operations.gc import GcResult

MODES = {
    "incremental": "incremental",
    "incr": "incremental",
    "full": "full",
    "rollback": "rollback",
}


def run(
    inputs: Location | Iterable[Location] = (),
    store: Location = "",
    *,
    mode: str | None = None,
    checkpoint: CheckpointId | None = None,
    preset: str | None = None,
    config: ConfigSource = None,
    set: Mapping[str, Any] | None = None,
    engine: Literal["ray", "inline"] = "ray",
    accept: bool = False,
    skip_undone: bool = False,
    dry_run: bool = False,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> RunResult:
    """Add the new records of `inputs` to `store`, rebuild it, or roll it back, as `mode` says."""
    from sievework.scheduler.plan import make_plan

    settings = gather_settings(config, set, mode=mode, checkpoint=checkpoint, preset=preset)
    requested_mode, target_checkpoint = (
        settings.pop("mode", "incremental"),
        settings.pop("checkpoint", None),
    )
    run_mode = MODES.get(str(requested_mode).lower())
    if run_mode is None:
        raise UsageError(
            f"The mode is {requested_mode}, and must be incremental, full or rollback."
        )
    if engine not in ("ray", "inline"):
        raise UsageError(f"The engine is {engine}, and must be ray or inline.")
    if run_mode == "rollback":
        if target_checkpoint is None:
            raise UsageError("A rollback needs --checkpoint ID. `sievework log` lists the IDs.")
        return rollback(
            target_checkpoint, store, skip_undone=skip_undone, accept=accept, dry_run=dry_run
        )
    if checkpoint is not None or skip_undone:
        raise UsageError("--checkpoint and --skip-undone belong to --mode rollback.")
    if not (inputs := to_list(inputs)):
        raise UsageError("Name at least one input: a file, a directory or a glob.")

    opened_store = open_store(store, repair=not dry_run)
    plan = make_plan(
        opened_store,
        inputs,
        "full" if run_mode == "full" else "incremental",
        settings,
        bool(config),
    )
    if opened_store.last_entry and not dry_run:
        view.check_no_foreign_files(opened_store.storage)
        if plan.base:  # a full run has no base, and replaces damaged files
            view.check_files_unmodified(plan.base)
    setting_changes = [change.describe_change() for change in plan.setting_changes]
    if dry_run or not plan.has_work:
        head = opened_store.last_entry
        return RunResult(
            checkpoint=str(head.checkpoint) if head else None,
            mode=plan.mode,
            committed=False,
            records=head.records if head else 0,
            skipped=_redact_paths(plan.skipped, plan.config),
            setting_changes=setting_changes,
            plan=plan.to_json_value() if dry_run else None,
        )

    from sievework.pipelines.steps.filters.contamination import list_unusable_items
    from sievework.queries.output import check_outside_store
    from sievework.scheduler.run import execute_run

    if report_directory := plan.config.report.to:
        check_outside_store(open_storage(report_directory), opened_store.storage)
    committed_run = execute_run(
        opened_store, plan, engine_name=engine, accept=accept, progress=progress
    )
    entry = committed_run.entry
    metrics = entry.snapshot.metrics.overall
    enabled_types = plan.config.redact.enabled_types if plan.config.redact else []
    has_new_types = opened_store.last_entry and {*enabled_types} - {
        *opened_store.head.snapshot.redacted
    }
    return RunResult(
        checkpoint=str(entry.checkpoint),
        mode=plan.mode,
        committed=True,
        records=entry.records,
        **entry.total_counts.model_dump(exclude={"filtered", "collapsed"}),
        sources=entry.sources,
        metrics=dict.fromkeys(METRICS) | metrics,
        unhealthy=list_unhealthy_metrics(metrics),
        report=report_directory and _write_run_report(store, report_directory, entry.checkpoint),
        restored=entry.restored,
        retracted=entry.retracted,
        skipped=_redact_paths(plan.skipped, plan.config),
        setting_changes=setting_changes,
        compared=committed_run.compared_fields,
        unusable_items=list_unusable_items(plan.config),
        migrated=bool(plan.base and plan.base.snapshot.format < entry.snapshot.format),
        reused_tasks=committed_run.reused_task_count,
        sought=enabled_types,
        detectors=plan.config.redact.describe_detectors() if plan.config.redact else {},
        unredacted=[
            stored_checkpoint.id
            for stored_checkpoint in (open_store(store).list_checkpoints() if has_new_types else ())
            if {*enabled_types} - {*stored_checkpoint.snapshot.redacted}
        ],
    )


def _redact_paths(skip_reasons: dict[str, str], config: Config) -> dict[str, str]:
    """Redact the paths in `skip_reasons` for logging, and number duplicate results."""
    if not (skip_reasons and config.redact):
        return skip_reasons
    from sievework.pipelines.steps.redact.step import Redaction, make_names_distinct

    paths = make_names_distinct(
        Redaction(config).redact_labels(list(skip_reasons), use_models=False)
    )
    return dict(zip(paths, skip_reasons.values(), strict=True))


def _write_run_report(store: Location, report_directory: str, checkpoint: int) -> str:
    try:
        return report(
            f"{report_directory.rstrip('/')}/{checkpoint}", store, checkpoint=checkpoint
        ).folder
    except SieveworkError as error:
        raise SieveworkError(
            f"Checkpoint {checkpoint} is committed, but its report is not written. {error} "
            "`sievework report` writes it."
        ) from error


def rollback(
    checkpoint: CheckpointId,
    store: Location,
    *,
    skip_undone: bool = False,
    accept: bool = False,
    dry_run: bool = False,
) -> RunResult:
    """Commit a new checkpoint with the corpus, state, config and watermark of `checkpoint`."""
    from sievework.scheduler.operations.rollback import Rollback

    opened_store = open_store(store, repair=not dry_run)
    plan = Rollback(opened_store, opened_store.get_checkpoint(checkpoint))
    undone_urls = list(dict.fromkeys(entry.url for entry in plan.list_undone_inputs()))
    entry = opened_store.head.entry if dry_run else plan.commit_checkpoint(skip_undone, accept)
    return RunResult(
        checkpoint=str(entry.checkpoint),
        mode="rollback",
        committed=not dry_run,
        records=plan.target.kept_count,
        restores=plan.target.id,
        undone=undone_urls,
    )


def forget(
    ids: str | Iterable[str] = (),
    store: Location = "",
    *,
    records: int | Iterable[int] = (),
    same_text: bool = False,
    yes: bool | Callable[[ForgetResult], bool] = False,
) -> ForgetResult:
    """Permanently erase records and their exact copies from every checkpoint.

    Records that have the same stored text but may belong to other people are erased only with
    `same_text`. If `yes` is false, only the selection is returned. If it is a function, it is
    called with the selection and returns whether to erase it.
    """
    from sievework.scheduler.operations.erase import erase_records
    from sievework.scheduler.operations.selection import Selection

    ids, records = list(map(str, to_list(ids))), to_list(records)
    if not ids and not records:
        raise UsageError("Name the records to forget: by id, or by number with --record.")
    selection = Selection(open_store(store), ids, records, same_text)
    erased_records, near_copies, same_text_records = (
        [RecordLocation.model_validate(record.row | {"record": record.number}) for record in group]
        for group in (selection.erased, selection.near_copies, selection.retained_in_head)
    )
    result = ForgetResult(
        checkpoint=None, erased=erased_records, near_copies=near_copies, same_text=same_text_records
    )
    if not (yes(result) if callable(yes) else yes):
        return result
    return result.model_copy(update={"checkpoint": str(erase_records(selection).checkpoint)})


def decide(
    record: int, decision: Literal["keep", "drop"], store: Location, *, name: str, reason: str
) -> RunResult:
    """Override the verdict on the record with the number `record`, as the review page does."""
    from sievework.scheduler.operations.override import override_verdict

    entry = override_verdict(open_store(store), record, decision, name, reason)
    counts = entry.model_dump(include={"records", "restored", "retracted"})
    return RunResult(checkpoint=str(entry.checkpoint), mode="review", committed=True, **counts)


def review(store: Location, *, port: int = 0, on_ready: Callable[[str], None] = print) -> None:
    """Serve the review page on loopback until interrupted. `on_ready` is given its address."""
    from sievework.reviewing.server import create_server

    def commit_decision(record: int, decision: Any, name: str, reason: str) -> None:
        decide(record, decision, store, name=name, reason=reason)

    server, address = create_server(open_store(store, read_only=True), commit_decision, port)
    on_ready(address)
    server.serve_forever()


def gc(
    store: Location,
    *,
    keep_last: int | None = None,
    keep_days: float | None = None,
    grace_hours: float = 24,
    dry_run: bool = False,
) -> GcResult:
    """Expire the checkpoints outside `keep_last` and `keep_days`, and delete unused files."""
    from sievework.scheduler.operations.gc import collect_garbage

    if (keep_last is not None and keep_last < 1) or min(keep_days or 0, grace_hours) < 0:
        raise UsageError("--keep-last must be at least 1, and a period cannot be negative.")
    return collect_garbage(
        open_store(store), keep_last, keep_days, timedelta(hours=grace_hours), dry_run
    )
