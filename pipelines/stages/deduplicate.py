"""Deduplicates a run's staged records against the shards, and saves the shards' state.

A shard that restarts loses the run's updates. Deduplication is deterministic, so a retry gives
the same verdicts and restores those updates.
"""

from contextlib import suppress
from typing import NamedTuple

from sievework.actors.client import IndexClient, Shards, save_segments
from sievework.actors.shard import FencingToken, ShardLostError
from sievework.pipelines.dedup.decision import Decision
from sievework.pipelines.dedup.semantic.vectors import VectorLoader
from sievework.pipelines.dedup.verdicts import Verdicts
from sievework.pipelines.stages.records import RunRecords
from sievework.store.model import Segment
from sievework.store.tables import RECORD

_MAX_DEDUP_RETRIES = 4
_MAX_SAVE_RETRIES = 5


class DedupResult(NamedTuple):
    new_verdicts: Verdicts  # one for each record of the run
    revised_verdicts: Verdicts  # of the stored records whose verdict the run changes
    # The tokens identify the state that each shard has after the last update.
    fencing_tokens: list[FencingToken]


def deduplicate_records(
    records: RunRecords, shards: Shards, *, use_vectors: bool = True
) -> DedupResult:
    """Compute the verdicts. If `use_vectors` is false, semantic deduplication is skipped."""
    for _ in range(_MAX_DEDUP_RETRIES):
        with suppress(ShardLostError):
            return _compute_verdicts(records, shards, use_vectors)
    return _compute_verdicts(records, shards, use_vectors)


def _compute_verdicts(records: RunRecords, shards: Shards, use_vectors: bool) -> DedupResult:
    semantic_settings = records.config.dedup.semantic
    vector_loader = None
    if semantic_settings and use_vectors:
        vector_loader = VectorLoader(semantic_settings, records.read_texts, records.read_vectors)
    index_client = IndexClient(shards)
    orphans = [*records.fragment_dependents[RECORD].to_pylist(), *records.orphans]
    decision = Decision(
        index_client,
        records.config,
        records.first_new_record,
        records.new_record_count,
        records.read_dedup_metadata,
        records.recompute_stored_metadata,
        vector_loader,
        records.fragments,
        orphans,
    )
    new_verdicts, revised_verdicts = decision.decide_records()
    return DedupResult(new_verdicts, revised_verdicts, index_client.get_fencing_tokens())


def write_shard_segments(
    records: RunRecords, shards: Shards, fencing_tokens: list[FencingToken]
) -> list[Segment]:
    """Make each shard write its state at `fencing_tokens`, and return the new segments."""
    for _ in range(_MAX_SAVE_RETRIES):
        try:
            return save_segments(shards, fencing_tokens)
        except ShardLostError:
            fencing_tokens = deduplicate_records(records, shards).fencing_tokens
    return save_segments(shards, fencing_tokens)
