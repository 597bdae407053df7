"""Verifies that a checkpoint's ledgers, data files and dedup indexes agree."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.actors.client import IndexClient, LocalShards
from sievework.actors.index.indexes import BAND, EXACT, FINGERPRINT
from sievework.actors.index.postings import RecordSet, is_in_sorted
from sievework.actors.index.segment import read_segment, read_tombstones
from sievework.actors.shard import Query, ShardSpec
from sievework.pipelines.dedup.fingerprints.matrices import Fingerprints
from sievework.pipelines.dedup.matching import find_entries_by_record
from sievework.pipelines.dedup.metadata import compute_dedup_columns
from sievework.pipelines.stages.records import recompute_dedup_columns
from sievework.store import arrays, columns, ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.content import read_uncut_rows
from sievework.store.model import FileGroup
from sievework.store.storage import map_in_threads
from sievework.store.tables import RECORD, read_parquet


def find_state_problems(checkpoint: Checkpoint) -> Iterator[str]:
    shard_spec = ShardSpec(
        checkpoint.storage,
        "verify",
        tuple(checkpoint.segments),
        checkpoint.snapshot.index_tombstones,
    )
    index_client = IndexClient(LocalShards(shard_spec, 1))
    kept_records = _read_kept_records(checkpoint)
    problems_by_group = map_in_threads(
        lambda group: list(
            _find_file_group_problems(checkpoint, group, index_client, kept_records)
        ),
        checkpoint.file_groups,
    )
    for group, problems in zip(checkpoint.file_groups, problems_by_group, strict=True):
        yield from (f"Records {group.first} to {group.last}: {problem}." for problem in problems)
    indexed_count = _count_indexed_records(checkpoint)
    if indexed_count != len(kept_records):
        yield (
            f"The dedup state has {indexed_count:,} kept records, "
            f"and the ledgers have {len(kept_records):,}."
        )


def _read_kept_records(checkpoint: Checkpoint) -> NDArray[np.int64]:
    """Return the ascending numbers of the records that belong in the dedup state."""
    chunks = [np.empty(0, np.int64)]
    for group in checkpoint.file_groups:
        entries = read_parquet(checkpoint.storage, group.ledger, [RECORD, "reason"])
        chunks.append(arrays.to_numpy(entries[RECORD])[ledger.is_in_dedup_state(entries)])
    return np.concatenate(chunks)


def _count_indexed_records(checkpoint: Checkpoint) -> int:
    tombstones = RecordSet(
        read_tombstones(checkpoint.storage, checkpoint.snapshot.index_tombstones)
    )
    return sum(
        len(tombstones.remove_from(indexes[FINGERPRINT].entries).keys)
        for segment in checkpoint.segments
        if FINGERPRINT in (indexes := read_segment(checkpoint.storage, segment.file))
    )


def _find_file_group_problems(
    checkpoint: Checkpoint,
    group: FileGroup,
    index_client: IndexClient,
    kept_records: NDArray[np.int64],
) -> Iterator[str]:
    entries = read_parquet(checkpoint.storage, group.ledger)
    is_duplicate = arrays.is_in(entries["reason"], ledger.DUPLICATES)
    is_duplicate &= ~arrays.is_in(entries["review"], ["keep"])
    is_duplicate &= ~arrays.is_in(entries["duplicate_of"], checkpoint.pending_erasures)
    if not is_in_sorted(arrays.to_numpy(entries["duplicate_of"])[is_duplicate], kept_records).all():
        yield "the duplicate_of of a duplicate is not a kept record"
    if group.kept:
        kept_rows = read_parquet(checkpoint.storage, group.kept)
    else:
        kept_rows = columns.make_empty_table(checkpoint.schema)
    kept_entries = entries.filter(arrays.is_in(entries["verdict"], [ledger.KEPT]))
    if not kept_rows[RECORD].equals(kept_entries[RECORD]):
        yield "the ledger and the data file list different kept records"
        return
    if kept_rows and not kept_rows.schema.equals(checkpoint.schema):
        yield "the schema of the data file differs from that of the checkpoint"
    if indexed_entries := entries.filter(ledger.is_in_dedup_state(entries)):
        rows = read_uncut_rows(checkpoint.storage, group)
        indexed_records = arrays.to_numpy(indexed_entries[RECORD])
        rows = rows.filter(is_in_sorted(arrays.to_numpy(rows[RECORD]), indexed_records))
        metadata = _compute_fingerprints(checkpoint, rows)
        actual_digests = ledger.get_text_digests(pa.chunked_array([metadata.pop("digest")]))
        if not actual_digests.equals(ledger.get_text_digests(indexed_entries["digest"])):
            yield "the digest of a text differs from that in the ledger"
        fingerprints = Fingerprints.from_metadata(
            arrays.to_numpy(rows[RECORD]), columns.set_columns(indexed_entries, **metadata)
        )
        yield from _find_index_problems(index_client, fingerprints)


def _compute_fingerprints(checkpoint: Checkpoint, rows: pa.Table) -> dict[str, Any]:
    if checkpoint.snapshot.format == 1:  # that format compared only the text, without symbols
        metadata = compute_dedup_columns(rows.select(["text"]), rows["text"], checkpoint.config)
        metadata.pop("symbols", None)
    else:
        metadata = recompute_dedup_columns(
            rows, checkpoint.config, checkpoint.snapshot.format_1_end
        )
    del metadata["match"]  # the ledger's value also covers dedup.must_match
    return metadata


def _find_index_problems(index_client: IndexClient, fingerprints: Fingerprints) -> Iterator[str]:
    stored_entries = find_entries_by_record(index_client, FINGERPRINT, fingerprints.records)
    if not np.array_equal(
        stored_entries.values[stored_entries.records.argsort()], fingerprints.to_index_values()
    ):
        yield "their fingerprints differ from those in the dedup state"
    for index_name, keys in ((EXACT, fingerprints.digests[:, :1]), (BAND, fingerprints.bands)):
        matches = index_client.find_entries(**{index_name: Query(np.unique(keys), None)})[
            index_name
        ]
        if is_in_sorted(matches.records, fingerprints.records).sum() != keys.size:
            yield f"the {index_name} index lacks some of their keys"
