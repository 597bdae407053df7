"""Summarises the log for users, and follows a checkpoint's lineage."""

from datetime import UTC, datetime

from sievework.config.evidence import METRICS
from sievework.store.model import Entry, Model, RecordCounts
from sievework.store.store import Store

_MIN_UNIX_TIME = 10**8  # a lower `updated_at` is a counter


class LogRow(Model):
    checkpoint: str
    mode: str
    time: datetime
    parent: str | None
    """The checkpoint that this one extends or restores."""
    head: bool
    expired: bool
    records: int
    """The number of records in the corpus when the checkpoint was created."""
    read: int
    kept: int
    dropped: int
    quarantined: int
    reasons: dict[str, int]
    restored: int
    retracted: int
    erased: int
    sources: dict[str, RecordCounts]
    updated_at: datetime | float | None
    reviewed: int | None
    """The number of the record that a reviewer decided on."""
    metrics: dict[str, float | None]
    """The metrics of the latest run. A metric that was not computed is None."""
    source_metrics: dict[str, dict[str, float]]

    @property
    def remark(self) -> str:
        """The comma-separated annotations of the row, such as "restores 3, head"."""
        conditions = {
            f"restores {self.parent}": self.mode == "rollback",
            f"erased {self.erased:,}": self.erased,
            f"record {self.reviewed}": self.reviewed,
            "expired": self.expired,
            "head": self.head,
        }
        return ", ".join(text for text, condition in conditions.items() if condition)


def list_log_rows(store: Store) -> list[LogRow]:
    """Return a row for each checkpoint of `store`, including expired ones, oldest first."""
    head = store.head.entry
    return [
        LogRow(
            checkpoint=str(entry.checkpoint),
            mode=entry.kind,
            time=entry.time,
            parent=str(entry.parent) if entry.parent else None,
            head=entry.checkpoint == head.checkpoint,
            expired=entry.checkpoint in head.expired,
            records=entry.records,
            **entry.total_counts.model_dump(exclude={"filtered", "collapsed"}),
            restored=entry.restored,
            retracted=entry.retracted,
            erased=len(entry.erased),
            sources=entry.sources,
            updated_at=_decode_updated_at(entry.snapshot.updated_at),
            reviewed=entry.reviewed,
            metrics=dict.fromkeys(METRICS) | entry.snapshot.metrics.overall,
            source_metrics=entry.snapshot.metrics.sources,
        )
        for entry in store.log.read_entries(head)
        if entry.kind != "gc"
    ]


def list_ancestor_runs(store: Store, last_entry: Entry, max_runs: int) -> list[Entry]:
    """Return the last `max_runs` runs in the parent chain of `last_entry`, oldest first."""
    entries_by_checkpoint = {
        entry.checkpoint: entry
        for entry in store.log.read_entries(last_entry)
        if entry.kind != "gc"
    }
    runs: list[Entry] = []
    checkpoint_number: int | None = last_entry.checkpoint
    while checkpoint_number and len(runs) < max_runs:
        entry = entries_by_checkpoint[checkpoint_number]
        if entry.kind in ("full", "incremental"):
            runs.append(entry)
        checkpoint_number = entry.parent
    return runs[::-1]


def _decode_updated_at(value: float | None) -> datetime | float | None:
    """Return a Unix time as a datetime, and a counter unchanged."""
    return datetime.fromtimestamp(value, UTC) if value and value >= _MIN_UNIX_TIME else value
