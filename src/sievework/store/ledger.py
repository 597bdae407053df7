"""The ledger, which has one row for each record, with its origin and its verdict."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from sievework.store import arrays, columns
from sievework.store.model import File
from sievework.store.storage import Storage, map_in_threads
from sievework.store.tables import RECORD, read_parquet

# Values of the `verdict` column.
KEPT = "kept"
DROPPED = "dropped"
QUARANTINED = "quarantined"

# Values of the `reason` column.
EXACT_DUPLICATE = "exact_duplicate"
SIMHASH_DUPLICATE = "simhash_duplicate"
NEAR_DUPLICATE = "near_duplicate"
SEMANTIC_DUPLICATE = "semantic_duplicate"
REPEATED = "repeated_passages"  # the corpus already has all of the record's passages
OUTWEIGHED = "outweighed"  # a version that was merged into the row of another version
REVIEWED = "dropped_in_review"  # stays in the dedup state, so its duplicates are dropped too
STALE = "stale"  # a newer version of its key was known when it was decided
REPLACED = "replaced"  # a later run ingested a newer version
DELETE = "delete"  # a row that deletes a key, or the record that it deleted
ERASED = "erased"
NEAR_ERASED = "near_copy_of_erased"
SENSITIVE = "sensitive"  # it contained an identifier whose redaction strategy is `record`

INEXACT_DUPLICATES = (SIMHASH_DUPLICATE, NEAR_DUPLICATE, SEMANTIC_DUPLICATE)
DUPLICATES = (EXACT_DUPLICATE, *INEXACT_DUPLICATES)
# A record that is dropped for one of these reasons is never restored, so its content is not stored.
REASONS_WITHOUT_CONTENT = (STALE, REPLACED, DELETE, ERASED, NEAR_ERASED, SENSITIVE)
# A drop for any other reason than these counts as filtering.
NON_FILTER_REASONS = (
    STALE,
    REPLACED,
    DELETE,
    ERASED,
    *DUPLICATES,
    REPEATED,
    NEAR_ERASED,
    REVIEWED,
    OUTWEIGHED,
)

ERASED_NAME = "(erased)"  # replaces the source or file name of an erased record

# A digest's leading bytes depend only on the text. The others also cover the record's other parts.
TEXT_DIGEST_SIZE = 24

_REDACTION_TYPE = pa.struct(
    {
        "field": pa.string(),
        "type": pa.string(),
        "start": pa.int32(),
        "end": pa.int32(),
        "detector": pa.string(),
        "trace": pa.uint64(),  # keyed hash of the value, if the run had a key
    }
)
# A byte range of the uncut text that the corpus omits, because the record `of` contains it.
CUT_TYPE = pa.struct(
    {"start": pa.int32(), "end": pa.int32(), "of": pa.int64(), "similarity": pa.float32()}
)
SCHEMA = pa.schema(
    {
        RECORD: pa.int64(),
        "id": pa.string(),
        "verdict": pa.string(),
        "reason": pa.string(),
        "detail": pa.string(),
        "value": pa.float64(),  # the value that the filter measured
        "duplicate_of": pa.int64(),  # the number of the canonical record
        "similarity": pa.float32(),
        "matched": pa.uint64(),  # the exact or band index key that found the canonical record
        "checkpoint": pa.int64(),  # the checkpoint that assigned this verdict
        "ingested": pa.int64(),  # the checkpoint that read the record
        "source": pa.string(),
        "file": pa.string(),
        "line": pa.int64(),
        "digest": pa.binary(32),  # SHA-256 of the stored text, in NFC; see TEXT_DIGEST_SIZE
        "key": pa.binary(16),  # hash of `input.key`
        "time": pa.float64(),  # `input.updated_at`, under arbitration
        "match": pa.uint64(),  # hash of the values that must be equal in duplicates
        "size": pa.int32(),  # bytes of the text as it was read
        "changes": pa.string(),  # comma-separated names of the steps that changed the text
        "tags": pa.list_(pa.struct({"reason": pa.string(), "value": pa.float64()})),
        "redactions": pa.list_(_REDACTION_TYPE),
        "cuts": pa.list_(CUT_TYPE),
        "weight": pa.float32(),  # 1 / cluster size, if all duplicates are kept
        "review": pa.string(),  # "keep" or "drop", if a reviewer overrode the verdict
    }
)
# The columns that an erasure sets to null.
PERSONAL_COLUMNS = tuple(
    name
    for name in SCHEMA.names
    if name not in (RECORD, "verdict", "reason", "checkpoint", "ingested", "source", "file", "line")
)


def clear_erased_rows(entries: pa.Table) -> pa.Table:
    """Return the ledger rows `entries` with nulls in the personal columns of erased records."""
    is_erased = arrays.is_in(entries["reason"], [ERASED])
    cleared_columns = columns.replace_values_where(
        entries, is_erased, dict.fromkeys(PERSONAL_COLUMNS)
    )
    return columns.set_columns(entries, **cleared_columns)


def get_text_digests[C: arrays.Column](digests: C) -> C:
    """Return the prefix of each of `digests` that depends only on the record's text."""
    return cast("C", pc.binary_slice(digests.cast(pa.binary()), 0, TEXT_DIGEST_SIZE))


def is_in_dedup_state(entries: pa.Table) -> arrays.Mask:
    """Return the mask of `entries` in the dedup state, which later records are compared with."""
    reasons = entries["reason"]
    return arrays.to_mask(reasons.is_null()) | arrays.is_in(reasons, [REVIEWED, OUTWEIGHED])


def get_unreviewable_reason(row: dict[str, Any]) -> str | None:
    """Return why a review cannot change the verdict in the ledger `row`, or None if it can."""
    if row["reason"] == NEAR_ERASED:
        return "It is a near copy of an erased record."
    if row["verdict"] == QUARANTINED or row["reason"] in REASONS_WITHOUT_CONTENT:
        return "The store does not contain its content."
    if row["reason"] == OUTWEIGHED:
        return f"It is merged into record {row['duplicate_of']}. Review that record instead."
    if row["reason"] == EXACT_DUPLICATE and row["verdict"] != KEPT:
        return f"It has the very text of record {row['duplicate_of']}. Review that record instead."
    return None


def count_records(entries: pa.Table) -> pa.Table:
    """Aggregate the ledger rows `entries` into the columns source, field, name and count_all.

    `field` names a field of `RecordCounts`, and `name` a key in it, or is null for a scalar field.
    """
    sources = entries["source"]
    is_kept = arrays.is_in(entries["verdict"], [KEPT])
    reasons = entries.select(["source", "reason"])
    cut_sources = sources.filter(is_kept & arrays.to_mask(entries["cuts"].is_valid()))
    step_names = pc.split_pattern(entries["changes"], ",")
    return pa.concat_tables(
        [
            _count_rows(entries["verdict"], sources, pa.nulls(len(entries), pa.string())),
            _count_rows("reasons", *reasons.filter(~is_kept).drop_null().columns),
            _count_rows("tags", *reasons.filter(is_kept).drop_null().columns),
            _count_rows("changes", cut_sources, pa.repeat("passages", len(cut_sources))),
            _count_list_items("changes", sources, step_names),
            _count_list_items("tags", sources, entries["tags"], "reason"),
            _count_list_items("redactions", sources, entries["redactions"], "type"),
        ]
    )


def _count_rows(
    field: str | arrays.Column, sources: arrays.Column, names: arrays.Column
) -> pa.Table:
    """Count the rows of each distinct source, field and name. `field` may be a constant."""
    fields = pa.repeat(field, len(sources)) if isinstance(field, str) else field
    table = pa.table({"source": sources, "field": fields, "name": names})
    return table.group_by(table.column_names, use_threads=False).aggregate([([], "count_all")])


def _count_list_items(
    field: str, sources: arrays.Column, lists: pa.ChunkedArray[Any], struct_field: str | None = None
) -> pa.Table:
    """Count the items of `lists`, or the values of their `struct_field`, by source."""
    items = pc.list_flatten(lists)
    item_sources = sources.take(pc.list_parent_indices(lists))
    names = pc.struct_field(items, struct_field) if struct_field else items
    return _count_rows(field, item_sources, names)


def decode_annotations(row: dict[str, Any]) -> dict[str, Any]:
    """Return the changes, tags and redactions of the ledger `row` as JSON values."""
    return {
        "changes": row["changes"].split(",") if row["changes"] else [],
        "tags": {tag["reason"]: tag["value"] for tag in row["tags"] or ()},
        "redactions": [
            {name: value for name, value in span.items() if name != "trace"}
            for span in row["redactions"] or ()
        ],
    }


def search_dependents(
    storage: Storage, ledger_files: Iterable[File], record_numbers: Sequence[int]
) -> pa.Table:
    """Return the other rows that duplicate one of `record_numbers`, or repeat a passage of one."""

    def is_dependent(entries: pa.Table) -> arrays.Mask:
        is_match = arrays.is_in(entries["duplicate_of"], record_numbers).copy()
        cuts, cut_rows = arrays.flatten_struct_lists(entries["cuts"])
        is_match[cut_rows[arrays.is_in(cuts.field("of"), record_numbers)]] = True
        is_match &= ~arrays.is_in(entries["reason"], REASONS_WITHOUT_CONTENT)
        return is_match & ~arrays.is_in(entries[RECORD], record_numbers)

    predicate_columns = [RECORD, "reason", "duplicate_of", "cuts"]
    return search_rows(
        storage, ledger_files if record_numbers else (), predicate_columns, is_dependent
    )


def search_rows(
    storage: Storage,
    ledger_files: Iterable[File],
    predicate_columns: Sequence[str],
    predicate: Callable[[pa.Table], arrays.Mask],
) -> pa.Table:
    """Return the complete rows of `ledger_files` that `predicate` selects.

    `predicate` receives only `predicate_columns`. Other columns are decoded if a row matches.
    """

    def search_file(file: File) -> pa.Table:
        is_match = predicate(read_parquet(storage, file, predicate_columns))
        if not is_match.any():
            return SCHEMA.empty_table()
        return read_parquet(storage, file).filter(is_match)

    return pa.concat_tables([SCHEMA.empty_table(), *map_in_threads(search_file, ledger_files)])
