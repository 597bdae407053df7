"""The results of the API functions that change a store. `--json` prints the same fields."""

from typing import Any

from sievework.store.model import Model, RecordCounts


class RunResult(Model):
    checkpoint: str | None
    """The ID of the head checkpoint after the run. None only in a dry run on a new store."""
    mode: str
    committed: bool
    records: int
    """The record count of the whole corpus. The counts below are those of this run."""
    read: int = 0
    kept: int = 0
    dropped: int = 0
    quarantined: int = 0
    reasons: dict[str, int] = {}
    changes: dict[str, int] = {}
    """The number of records that each step changed."""
    tags: dict[str, int] = {}
    redactions: dict[str, int] = {}
    """The number of redacted values, by type."""
    sought: list[str] = []
    """The types that redaction looked for."""
    detectors: dict[str, str] = {}
    """The detectors that were used for each of those types."""
    unredacted: list[str] = []
    """Checkpoints whose records were not all searched for those types."""
    sources: dict[str, RecordCounts] = {}
    metrics: dict[str, float | None] = {}
    """Each metric's value, or None if it was not computed."""
    unhealthy: list[str] = []
    report: str | None = None
    """The directory below `report.to` that holds this run's report."""
    restored: int = 0
    """Duplicates of earlier runs that entered the corpus because their canonical record left."""
    retracted: int = 0
    """Records of earlier runs that left the corpus."""
    skipped: dict[str, str] = {}
    """Input files that were not read, each with the reason."""
    setting_changes: list[str] = []
    """The settings that differ from those of the last run."""
    compared: dict[str, list[str]] = {}
    """The new records' fields, by their part in a comparison: body, context, payload, metadata."""
    unusable_items: list[str] = []
    """Items of `filter.contamination.sets` that are too short to search for."""
    migrated: bool = False
    """Whether the run migrated the store from an older format to the current format."""
    reused_tasks: int = 0
    """The number of tasks that an interrupted run had finished."""
    restores: str | None = None
    """The checkpoint that a rollback returned to."""
    undone: list[str] = []
    """Input files whose records a rollback removed."""
    plan: dict[str, Any] | None = None
    """The execution plan, for a dry run."""


class RecordLocation(Model):
    record: int
    id: str | None
    file: str
    line: int


class ForgetResult(Model):
    checkpoint: str | None
    """None if the erasure was not confirmed."""
    erased: list[RecordLocation]
    near_copies: list[RecordLocation]
    """Records whose text is erased too, but whose ledger rows remain."""
    same_text: list[RecordLocation] = []
    """Retained records that have an erased text, with other redacted values or payload."""
