"""Commits a reviewer's decision on a record as a checkpoint."""

from datetime import UTC, datetime
from typing import Literal

from sievework.config import Config
from sievework.errors import UsageError
from sievework.pipelines.dedup.policy import KeepPolicy
from sievework.pipelines.dedup.verdicts import Verdicts
from sievework.pipelines.write.file_groups import Changes, FileGroupWriter, apply_write_results
from sievework.queries.records import find_row_by_number
from sievework.scheduler.manifests import update_snapshot
from sievework.scheduler.transaction import begin_transaction
from sievework.store import arrays, content, ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import Entry, Review
from sievework.store.store import Store
from sievework.store.tables import RECORD

_MAX_FIELD_LENGTH = 500  # characters in the reviewer's name, and in the reason


def override_verdict(
    store: Store, record_number: int, decision: Literal["keep", "drop"], name: str, reason: str
) -> Entry:
    """Apply the `decision` of the reviewer `name` to every record with that record's digest."""
    head = store.head
    review = _build_review(head, record_number, decision, name.strip(), reason.strip())
    reviews = (
        *(other_review for other_review in head.reviews if other_review.digest != review.digest),
        review,
    )
    matching_entries = ledger.search_rows(
        head.storage,
        (group.ledger for group in head.file_groups),
        ["digest"],
        lambda entries: arrays.is_in(entries["digest"], [bytes.fromhex(review.digest)]),
    )
    with begin_transaction(store) as transaction:
        policy = KeepPolicy(head.config.dedup.keep == "all", reviews)
        has_keys, checkpoint_number = bool(head.config.input.key), head.entry.checkpoint + 1
        writer = FileGroupWriter(
            head.storage, transaction.run_id, checkpoint_number, head.schema, has_keys, policy
        )
        groups = content.select_file_groups(
            head.file_groups, arrays.to_numpy(matching_entries[RECORD])
        )
        results = [
            writer.rewrite_file_groups([group], Changes(Verdicts.concat([]))) for group in groups
        ]
        file_groups = apply_write_results(head.file_groups, results)
        restored_count = sum(result.restored_count for result in results)
        retracted_count = sum(result.retracted_count for result in results)
        return transaction.commit(
            "review",
            parent=head.entry.checkpoint,
            snapshot=update_snapshot(
                head.snapshot,
                head.storage,
                transaction.run_id,
                file_groups=file_groups,
                reviews=reviews,
            ),
            records=head.kept_count + restored_count - retracted_count,
            restored=restored_count,
            retracted=retracted_count,
            reviewed=record_number,
        )


def _build_review(
    head: Checkpoint, record_number: int, decision: Literal["keep", "drop"], name: str, reason: str
) -> Review:
    """Return the review, or raise UsageError if an argument is invalid."""
    if decision not in ("keep", "drop"):
        raise UsageError(f"decision={decision!r} is invalid. Use keep or drop.")
    for parameter, value in (("name", name), ("reason", reason)):
        if not 1 <= len(value) <= _MAX_FIELD_LENGTH:
            raise UsageError(
                f"The {parameter} has {len(value)} characters. Give a name and a reason, "
                f"each of 1 to {_MAX_FIELD_LENGTH} characters."
            )
    row = find_row_by_number(head, record_number)
    if row is None:
        raise UsageError(f"Checkpoint {head.id} has no record {record_number}.")
    if explanation := ledger.get_unreviewable_reason(row):
        raise UsageError(f"Record {record_number} cannot be reviewed. {explanation}")
    return Review(
        decision=decision,
        name=name,
        reason=_redact_reason(reason, head.config),
        time=datetime.now(UTC),
        digest=row["digest"].hex(),
        record=record_number,
        id=row["id"],
        line=row["line"],
    )


def _redact_reason(reason: str, config: Config) -> str:
    """Return `reason` with placeholders, since it may quote an identifier of the record."""
    if not config.redact:
        return reason
    from sievework.pipelines.steps.redact.finder import Finder
    from sievework.pipelines.steps.redact.replacing import Replacer

    settings = config.redact.model_copy(update={"strategy": "placeholder", "strategies": {}})
    return Replacer(settings, b"").apply(reason, Finder(settings).find_spans([reason]).get(0, []))
