"""The API functions that read a store and commit nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sievework.api.arguments import CheckpointId, ConfigSource, Location, to_list
from sievework.config.section import read_yaml
from sievework.errors import UsageError
from sievework.scheduler.transaction import open_store
from sievework.store.storage import open_storage

if TYPE_CHECKING:
    from sievework.exporting.dataset import ExportResult
    from sievework.queries.audit import PublishResult
    from sievework.queries.diff import Difference
    from sievework.queries.history import LogRow
    from sievework.queries.overlap import Overlap
    from sievework.queries.records import Explanation
    from sievework.queries.templates import Template
    from sievework.reporting import ReportResult
    from sievework.scheduler.operations.verify import VerifyResult


def log(store: Location) -> list[LogRow]:
    """Return every checkpoint, oldest first."""
    from sievework.queries.history import list_log_rows

    return list_log_rows(open_store(store, read_only=True))


def get_config(store: Location, *, checkpoint: CheckpointId | None = None) -> dict[str, Any]:
    """Return a checkpoint's effective settings, in the form that `config` accepts."""
    from sievework.config.describe import get_effective_settings
    from sievework.pipelines.steps.run_config import resolve_run_config

    snapshot = open_store(store, read_only=True).get_checkpoint(checkpoint).snapshot
    return get_effective_settings(resolve_run_config(snapshot.config), snapshot.settings)


def explain(
    id: str | None = None,
    store: Location = "",
    *,
    record: int | None = None,
    checkpoint: CheckpointId | None = None,
) -> Explanation:
    """Return the verdict, reason and origin of the record with `id` or the number `record`."""
    from sievework.queries import records

    opened_store = open_store(store, read_only=True)
    record_id = None if id is None else str(id)
    return records.explain_record(
        opened_store, opened_store.get_checkpoint(checkpoint), record_id, record
    )


def ledger(store: Location, *, checkpoint: CheckpointId | None = None) -> list[str]:
    """Return the Parquet files of a checkpoint's ledger, for a query engine."""
    selected_checkpoint = open_store(store, read_only=True).get_checkpoint(checkpoint)
    return [
        f"{selected_checkpoint.storage.url}/{file_group.ledger.path}"
        for file_group in selected_checkpoint.file_groups
    ]


def diff(
    before: CheckpointId, after: CheckpointId, store: Location, *, output: Location | None = None
) -> Difference:
    """Count the changes from `before` to `after`, and write them to `output` if it is set."""
    from sievework.queries.diff import diff_checkpoints

    opened_store = open_store(store, read_only=True)
    path = None if output is None else os.fspath(output)
    return diff_checkpoints(
        opened_store, opened_store.get_checkpoint(before), opened_store.get_checkpoint(after), path
    )


def overlap(
    store: Location,
    *,
    by: str | None = None,
    examples: int = 5,
    checkpoint: CheckpointId | None = None,
) -> Overlap:
    """Count matches and shared identifiers between sources, or values of the column `by`."""
    from sievework.queries.ledger_table import LedgerTable
    from sievework.queries.overlap import compute_overlap

    return compute_overlap(
        LedgerTable(open_store(store, read_only=True).get_checkpoint(checkpoint)), by, examples
    )


def templates(
    store: Location, *, limit: int = 20, members: int = 1000, checkpoint: CheckpointId | None = None
) -> list[Template]:
    """Return the constant and variable text of the `limit` largest near-duplicate clusters."""
    from sievework.queries.ledger_table import LedgerTable
    from sievework.queries.templates import extract_templates

    if limit < 1 or members < 2:
        raise UsageError("--limit must be at least 1, and --members at least 2.")
    return extract_templates(
        LedgerTable(open_store(store, read_only=True).get_checkpoint(checkpoint)), limit, members
    )


def export(
    output: Location,
    store: Location,
    *,
    checkpoint: CheckpointId | None = None,
    format: Literal["parquet", "jsonl"] = "parquet",
) -> ExportResult:
    """Write a checkpoint's corpus to the new directory `output`, with a dataset card."""
    from sievework.exporting.dataset import export_dataset

    return export_dataset(
        open_store(store, read_only=True).get_checkpoint(checkpoint), open_storage(output), format
    )


def verify(store: Location, *, public_key: Location | None = None) -> VerifyResult:
    """Check the log, every file of every checkpoint, and the head's state against its data."""
    from sievework.scheduler.operations.verify import verify_store
    from sievework.store.signing import load_public_key_hex

    return verify_store(open_store(store, repair=False), load_public_key_hex(public_key))


def report(
    folder: Location,
    store: Location,
    *,
    checkpoint: CheckpointId | None = None,
    policy: str | Iterable[str] = (),
) -> ReportResult:
    """Write a checkpoint's report as HTML, PDF and CSV, signed if a signing key is set."""
    from sievework.pipelines.steps.run_config import RunConfig
    from sievework.policies import validate_policy
    from sievework.queries.ledger_table import LedgerTable
    from sievework.reporting import write_report

    policy_names = to_list(policy)
    for name in policy_names:
        validate_policy(name, RunConfig)
    opened_store = open_store(store, read_only=True)
    return write_report(
        opened_store,
        LedgerTable(opened_store.get_checkpoint(checkpoint)),
        open_storage(folder),
        policy_names,
    )


def publish(
    store: Location,
    *,
    brokers: str,
    topic: str,
    checkpoint: CheckpointId | None = None,
    kafka_config: ConfigSource = None,
) -> PublishResult:
    """Send to the Kafka `topic` the unsent events of `checkpoint`, or of all checkpoints."""
    from sievework.queries.audit import publish_events

    options = kafka_config or {}
    options = options if isinstance(options, Mapping) else read_yaml(Path(options))
    return publish_events(open_store(store, read_only=True), brokers, topic, checkpoint, options)
