"""Finds records in the ledger, and explains their verdicts."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config.models import read_secret
from sievework.errors import UsageError
from sievework.queries.alignment import AlignedSpan, align_texts
from sievework.store import arrays, content, ids, ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import FileGroup, Model, Review
from sievework.store.storage import map_in_threads
from sievework.store.store import Store
from sievework.store.tables import RECORD, read_parquet

_MAX_LISTED_MATCHES = 20
_SIMILARITY_DIGITS = 4


class Cut(Model):
    """A passage that was removed from a record, because the record numbered `record` has it."""

    text: str
    record: int
    similarity: float


class Explanation(Model):
    id: str | None
    record: int
    verdict: str
    reason: str | None
    detail: str | None
    value: float | None
    duplicate_of: str | None
    duplicate_of_record: int | None
    similarity: float | None
    checkpoint: str
    """The checkpoint that assigned the verdict."""
    ingested: str
    """The checkpoint that read the record."""
    source: str
    file: str
    line: int
    changes: list[str]
    tags: dict[str, float | None]
    redactions: list[dict[str, Any]]
    cuts: list[Cut]
    matched: dict[str, str]
    """The key that found the canonical record, by index name."""
    difference: list[AlignedSpan]
    """The alignment with the canonical record, for an inexact duplicate."""
    review: Review | None
    ingested_at: datetime
    config_fingerprint: str
    """The config fingerprint of the run that read the record."""
    steps: dict[str, str]
    """The version of each step of that run."""


@cache
def _compute_suffixes(record_ids: tuple[str, ...], secret: bytes) -> list[str]:
    """Return the redaction suffix of each of `record_ids`, both with and without `secret`."""
    return [ids.compute_suffix(record_id, key) for record_id in record_ids for key in {b"", secret}]


def match_ids(entries: pa.Table, record_ids: Sequence[str]) -> arrays.Mask:
    """Return the mask of `entries` whose stored or unredacted ID is one of `record_ids`."""
    stored_ids = entries["id"]
    is_match = arrays.is_in(stored_ids, record_ids)
    data, offsets = arrays.get_utf8_buffers(stored_ids)
    has_suffix = np.diff(offsets) >= ids.SUFFIX_SIZE
    has_suffix[has_suffix] = data[offsets[1:][has_suffix] - ids.SUFFIX_SIZE] == ord("#")
    if has_suffix.any():
        stored_suffixes = pc.utf8_slice_codeunits(stored_ids.filter(has_suffix), -ids.SUFFIX_SIZE)
        suffixes = _compute_suffixes(tuple(record_ids), read_secret())
        is_match[has_suffix] |= arrays.is_in(stored_suffixes, suffixes)
    return is_match


def find_rows_by_id(
    store: Store, file_groups: Iterable[FileGroup], record_ids: Sequence[str]
) -> dict[str, pa.Table]:
    """Return the ledger rows in `file_groups` that match each of `record_ids`, by ID."""
    if not record_ids:
        return {}
    storage, file_groups = store.storage, list(file_groups)
    suffixes = _compute_suffixes(tuple(record_ids), read_secret())
    id_hashes = ids.hash_ids(map(str.encode, [*record_ids, *suffixes]))
    # A thread pool is slower than a loop for small local reads.
    map_function = map if storage.is_local else map_in_threads
    is_candidate = map_function(
        lambda file_group: ids.may_contain_ids(storage, file_group, id_hashes), file_groups
    )
    ledger_files = dict.fromkeys(group.ledger for group in compress(file_groups, is_candidate))
    matches = ledger.search_rows(
        storage, ledger_files, ["id"], lambda entries: match_ids(entries, record_ids)
    )
    return {record_id: matches.filter(match_ids(matches, [record_id])) for record_id in record_ids}


def make_ambiguous_id_error(matches: pa.Table) -> UsageError:
    """Return the error for an ID that several ledger rows, `matches`, have."""
    header = f"{len(matches):,} records have that id. Choose one by its number:"
    lines = [
        f"  --record {row[RECORD]}: {row['verdict']}, from {row['file']}, line {row['line']}"
        for row in matches.slice(0, _MAX_LISTED_MATCHES).to_pylist()
    ]
    return UsageError("\n".join([header, *lines]))


def find_row_by_number(checkpoint: Checkpoint, record_number: int) -> dict[str, Any] | None:
    """Return the ledger row of `record_number` at `checkpoint`, or None if it has none."""
    file_groups = checkpoint.file_groups
    index = bisect_right(file_groups, record_number, key=lambda file_group: file_group.first) - 1
    if index < 0 or record_number > file_groups[index].last:
        return None
    entries = read_parquet(checkpoint.storage, file_groups[index].ledger)
    matches = entries.filter(arrays.to_numpy(entries[RECORD]) == record_number)
    return next(iter(matches.to_pylist()), None)


def _find_row_by_id(store: Store, checkpoint: Checkpoint, record_id: str) -> dict[str, Any] | None:
    """Return the ledger row of `record_id`. Among versions of one key, select the current one."""
    matches = find_rows_by_id(store, checkpoint.file_groups, [record_id])[record_id]
    is_superseded = arrays.is_in(
        matches["reason"], [ledger.STALE, ledger.REPLACED, ledger.OUTWEIGHED]
    )
    current_rows = matches.filter(~is_superseded)
    keys = current_rows["key"]
    if len(current_rows) > 1 and (keys.null_count or len(keys.unique()) > 1):
        raise make_ambiguous_id_error(current_rows)
    return next(reversed((current_rows or matches).to_pylist()), None)


def explain_record(
    store: Store, checkpoint: Checkpoint, record_id: str | None, record_number: int | None
) -> Explanation:
    """Explain the verdict at `checkpoint` of the record with `record_id` or `record_number`."""
    if record_id is not None and record_number is None:
        row, criterion = _find_row_by_id(store, checkpoint, record_id), "that id"
    elif record_number is not None and record_id is None:
        row, criterion = (
            find_row_by_number(checkpoint, record_number),
            f"the number {record_number}",
        )
    else:
        raise UsageError("Name one record: by its id, or by its number with --record.")
    if row is None:
        raise UsageError(
            f"Checkpoint {checkpoint.id} has no record with {criterion}. It was never read, was "
            "erased, or belongs to a checkpoint that was rolled back: pass that to --checkpoint."
        )
    if row["reason"] in ledger.INEXACT_DUPLICATES:
        text_numbers = [row[RECORD], row["duplicate_of"]]
    else:
        text_numbers = [row[RECORD]] if row["cuts"] else []
    read_tables = partial(content.read_text_columns, checkpoint.storage)
    texts = content.read_record_texts(read_tables, checkpoint.file_groups, text_numbers)
    return make_explanation(store, checkpoint, row, texts)


def make_explanation(
    store: Store, checkpoint: Checkpoint, row: dict[str, Any], texts: Mapping[int, str | None]
) -> Explanation:
    """Explain the ledger `row`.

    `texts` must have the record's text if it has cuts or is an inexact duplicate, and in the
    latter case also the text of its canonical record.
    """
    canonical_row = row["duplicate_of"] and find_row_by_number(checkpoint, row["duplicate_of"])
    text, ingestion_entry = (
        texts.get(row[RECORD]) or "",
        store.find_checkpoint_entry(row["ingested"]),
    )
    index_name = "exact" if row["reason"] == ledger.EXACT_DUPLICATE else "band"
    difference = []
    if row["reason"] in ledger.INEXACT_DUPLICATES:
        difference = align_texts(text, texts.get(row["duplicate_of"]) or "")
    reviews = (
        review
        for review in checkpoint.reviews
        if row["review"] and review.digest == row["digest"].hex()
    )
    return Explanation.model_validate(
        row
        | ledger.decode_annotations(row)
        | {
            "record": row[RECORD],
            "duplicate_of": canonical_row and canonical_row["id"],
            "duplicate_of_record": row["duplicate_of"],
            "similarity": row["similarity"] and round(row["similarity"], _SIMILARITY_DIGITS),
            "checkpoint": str(row["checkpoint"]),
            "ingested": str(row["ingested"]),
            "cuts": _extract_cuts(text, row["cuts"] or ()),
            "matched": {index_name: f"{row['matched']:016x}"} if row["matched"] else {},
            "difference": difference,
            "review": next(reviews, None),
            "ingested_at": ingestion_entry.time,
            "config_fingerprint": ingestion_entry.snapshot.config_fingerprint,
            "steps": ingestion_entry.steps,
        }
    )


def _extract_cuts(text: str, cuts: Iterable[Mapping[str, Any]]) -> list[Cut]:
    """Return the passages of `text` at the byte ranges in `cuts`, a value of the ledger column."""
    data = text.encode()
    return [
        Cut(
            text=data[cut["start"] : cut["end"]].decode().strip(),
            record=cut["of"],
            similarity=round(cut["similarity"], _SIMILARITY_DIGITS),
        )
        for cut in cuts
    ]
