"""Builds the tombstones, digests and positions by which later runs recognise erased records."""

from collections.abc import Iterator
from typing import Any

from sievework.scheduler import watermark
from sievework.scheduler.operations.selection import Selection
from sievework.scheduler.operations.stored_record import StoredRecord
from sievework.scheduler.plan import Plan
from sievework.store import arrays, ledger, tombstones
from sievework.store.model import ConsumedInput, Erasures, Scope, Tombstone
from sievework.store.store import Store
from sievework.store.tables import RECORD

# Distinguishes a record from its copies, but is too short to confirm a guess of its id.
_SHORT_HASH_LENGTH = 4


def build_erasures(selection: Selection) -> Erasures:
    """Return the store's erasures, merged with the erasures for `selection`."""
    retained_text_digests = {record.text_digest for record in selection.retained}
    erased_digests = {record.row["digest"] for record in selection.erased}
    texts_with_other_payload = {
        record.text_digest
        for record in selection.retained
        if record.row["digest"] not in erased_digests
    }
    version_numbers = {record.number for record in selection.versions}
    near_copy_numbers = {record.number for record in selection.near_copies}
    new_erasures = []
    for record in (*selection.erased, *selection.near_copies):
        scope: Scope = "text"
        if record.text_digest in texts_with_other_payload:
            scope = "record"
        elif record.text_digest in retained_text_digests or selection.is_template(record):
            scope = "values"
        has_erased_key = record.number in version_numbers and record.row["key"]
        key_field = record.ingestion_checkpoint.config.key_field if has_erased_key else None
        is_near_copy = record.number in near_copy_numbers
        new_erasures.append(_build_record_erasures(record, scope, key_field, is_near_copy))
    previous_erasures = selection.store.erasures
    shared_texts = previous_erasures.shared_texts - {
        record.text_digest.hex() for record in selection.erased
    }
    shared_texts |= {digest.hex() for digest in retained_text_digests}
    return previous_erasures.merge_erasures(new_erasures).model_copy(
        update={"shared_texts": shared_texts}
    )


def _build_record_erasures(
    record: StoredRecord, scope: Scope, key_field: str | None, is_near_copy: bool
) -> Erasures:
    row, config = record.row, record.ingestion_checkpoint.config
    # Other people's records may have the digest of a redacted text.
    is_digest_distinctive = not record.origin.is_redacted or (
        record.is_format_1 and scope == "text"
    )
    digests = frozenset([row["digest"].hex()] if row["digest"] and is_digest_distinctive else [])
    needs_format_1_cleaning = record.is_format_1 and digests and row["size"] is not None
    sizes = (
        {config.serialize_cleaning_settings(1): frozenset([row["size"]])}
        if needs_format_1_cleaning
        else {}
    )
    return Erasures(
        digests=frozenset() if is_near_copy else digests,
        near_copies=digests if is_near_copy else frozenset(),
        tombstones=frozenset(_make_tombstones(record, scope, key_field, is_near_copy)),
        readings=frozenset([config.serialize_read_settings()]),
        keys={key_field: frozenset([row["key"].hex()])} if key_field else {},
        sizes=sizes,
    )


def _make_tombstones(
    record: StoredRecord, scope: Scope, key_field: str | None, is_near_copy: bool
) -> Iterator[Tombstone]:
    """Yield the tombstone of `record`, unless its text is empty."""
    origin = record.origin
    if not origin.size:
        return
    id_hash = tombstones.hash_id(record.input_id) if record.input_id else ""
    position_hash = "" if id_hash else record.position_hash
    if not origin.digest:  # only the size is known, so both the id and the position must match
        scope, position_hash = "record", record.position_hash
    elif scope == "text":
        hash_length = _SHORT_HASH_LENGTH if key_field else 0
        id_hash, position_hash = id_hash[:hash_length], position_hash[:hash_length]
    yield Tombstone(
        size=origin.size,
        digest=origin.digest.hex(),
        cuts=origin.cuts if origin.digest else (),
        value_hash=origin.value_hash,
        scope=scope,
        id_hash=id_hash,
        position_hash=position_hash,
        key_field=key_field,
        is_near_copy=is_near_copy,
    )


def list_format_1_positions(store: Store, plan: Plan) -> frozenset[str]:
    """Return the position hashes of format 1 erasures, in files that `plan` rereads unchanged.

    That format's digests are of cleaned text, so they stop matching when a model, a custom step or
    a deny file changes.
    """
    if not store.erasures.sizes or (plan.base and plan.base.entry.kind != "rollback"):
        return frozenset()
    entries, checkpoints = store.log.read_entries(store.head.entry), store.list_checkpoints()
    erased_numbers = [number for entry in entries if entry.format == 1 for number in entry.erased]
    rows = ledger.search_rows(
        store.storage,
        {group.ledger for checkpoint in checkpoints for group in checkpoint.file_groups},
        [RECORD],
        lambda table: arrays.is_in(table[RECORD], erased_numbers),
    )
    urls = set(rows["file"].to_pylist())
    inputs = {
        entry for checkpoint in checkpoints for entry in checkpoint.inputs if entry.url in urls
    }
    input_files = [pending_input.file for pending_input in plan.pending_inputs]
    overwritten_inputs = watermark.find_missing_inputs(list(inputs), input_files, plan.config)
    overwritten_ids = {entry.content_id for entry in overwritten_inputs}
    unchanged_inputs = {entry for entry in inputs if entry.content_id not in overwritten_ids}
    return frozenset(
        tombstones.hash_position(row["file"], row["line"])
        for row in rows.to_pylist()
        if _find_source_input(row, inputs) in unchanged_inputs
    )


def _find_source_input(row: dict[str, Any], inputs: set[ConsumedInput]) -> ConsumedInput | None:
    """Return the first version of the file of `row` that was consumed with or after that row."""
    versions = [
        entry
        for entry in inputs
        if entry.url == row["file"] and entry.checkpoint >= row["ingested"]
    ]
    return min(versions, key=lambda entry: entry.checkpoint, default=None)
