"""Decides all records of a run, in an order that does not depend on how they were batched."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from sievework.actors.client import IndexClient
from sievework.actors.index.indexes import REVERSE_MATCH
from sievework.actors.index.postings import Records
from sievework.config import Config
from sievework.pipelines.dedup.epochs import decide_epochs
from sievework.pipelines.dedup.fingerprints.matrices import Epoch
from sievework.pipelines.dedup.matching import find_entries_by_record
from sievework.pipelines.dedup.metadata import sort_by_rank, split_into_epochs
from sievework.pipelines.dedup.semantic.vectors import VectorLoader
from sievework.pipelines.dedup.verdicts import NO_RECORD, Cuts, Outcome, Verdicts
from sievework.pipelines.dedup.versions import resolve_latest_versions
from sievework.store import arrays, ledger
from sievework.store.arrays import Mask


class RunVerdicts(NamedTuple):
    new: Verdicts  # on each record of the run
    earlier: Verdicts  # on the records of earlier runs that were decided again


class _VersionChanges(NamedTuple):
    removed_records: Records  # kept records that a newer version replaces or deletes
    replaces_kept_record: Mask  # for each record of the run


@dataclass
class Decision:
    """One attempt at deciding a run's records. It updates the shards as it proceeds."""

    index_client: IndexClient
    config: Config
    first_record: int  # the number of the run's first record
    record_count: int
    # Returns the metadata of the run's records, in order.
    load_metadata: Callable[[], Iterable[pa.Table]]
    # Returns the metadata of the given records of earlier runs.
    load_earlier_metadata: Callable[[Records], Iterable[Epoch]]
    vectors: VectorLoader | None
    fragments: Sequence[int] = ()  # earlier partial rows, which this run's complete rows replace
    orphans: Sequence[int] = ()  # earlier duplicates of a fragment or of an erased record

    def __post_init__(self) -> None:
        self._new_verdicts = Verdicts.from_records(
            np.arange(self.first_record, self.first_record + self.record_count)
        )
        self._new_cuts: list[Cuts] = []
        self._earlier_verdicts: list[Verdicts] = []

    def decide_records(self) -> RunVerdicts:
        """Decide the run's records, and the earlier records that lose their canonical record."""
        orphans = np.array(self.orphans, np.int64)
        is_update = np.zeros(self.record_count, bool)
        if self.fragments:
            self._remove_fragments()
        if self.config.input.key:
            removed_records, is_update = self._resolve_versions()
            # Updates are decided first, or a near duplicate of the old version would be kept.
            self._decide_new_records(is_update)
            duplicates = find_entries_by_record(
                self.index_client, REVERSE_MATCH, removed_records
            ).records
            orphans = np.concatenate([orphans, duplicates])
        self._decide_orphans(orphans)
        self._decide_new_records(~is_update)
        return RunVerdicts(
            new=self._new_verdicts._replace(cuts=Cuts.concat(self._new_cuts)),
            earlier=Verdicts.concat(self._earlier_verdicts),
        )

    def _remove_fragments(self) -> None:
        fragments = np.array(self.fragments, np.int64)
        self._earlier_verdicts.append(Verdicts.from_records(fragments, Outcome.REPLACED))
        self.index_client.update_indexes({}, BitMap64(self.fragments))

    def _resolve_versions(self) -> _VersionChanges:
        """Mark each record whose `input.key` has a newer version as stale, replaced or deleted."""

        def has_key(_: Records, metadata: pa.Table) -> Mask:
            is_readable = ~arrays.is_in(metadata["verdict"], [ledger.QUARANTINED])
            return is_readable & arrays.to_mask(metadata["key"].is_valid())

        # For each record of the run, the record of an earlier run that it supersedes.
        predecessors = np.full(self.record_count, NO_RECORD)
        is_deletion = np.zeros(self.record_count, bool)
        removed_records_by_epoch: list[Records] = [np.empty(0, np.int64)]
        for records, metadata in split_into_epochs(self._select_chunks(has_key), self.config.dedup):
            is_deletion[records - self.first_record] = arrays.is_in(
                metadata["reason"], [ledger.DELETE]
            )
            superseded_records, successors, epoch_removed_records = resolve_latest_versions(
                self.index_client, records, metadata
            )
            is_from_this_run = superseded_records >= self.first_record
            stale_rows = superseded_records[is_from_this_run] - self.first_record
            self._new_verdicts.outcomes[stale_rows] = Outcome.STALE
            # The successor of a stale record inherits the stale record's predecessor, if any.
            superseded_records[is_from_this_run] = predecessors[stale_rows]
            predecessors[stale_rows] = NO_RECORD
            has_predecessor = superseded_records != NO_RECORD
            predecessors[successors[has_predecessor] - self.first_record] = superseded_records[
                has_predecessor
            ]
            removed_records_by_epoch.append(epoch_removed_records)
        rows = np.flatnonzero(predecessors != NO_RECORD)
        verdicts = Verdicts.from_records(predecessors[rows], Outcome.REPLACED)
        verdicts.outcomes[is_deletion[rows]] = Outcome.DELETED
        self._earlier_verdicts.append(verdicts)
        removed_records = np.concatenate(removed_records_by_epoch)
        return _VersionChanges(removed_records, np.isin(predecessors, removed_records))

    def _decide_orphans(self, orphans: Records) -> None:
        """Decide `orphans` again, except those that this run replaces or deletes."""
        outdated_records = [verdicts.records for verdicts in self._earlier_verdicts]
        records = np.setdiff1d(orphans, np.concatenate([np.empty(0, np.int64), *outdated_records]))
        self._earlier_verdicts += self._decide_chunks(self.load_earlier_metadata(records))

    def _decide_new_records(self, row_mask: Mask) -> None:
        """Decide the run's records in `row_mask` that are neither stale nor already rejected."""

        def is_pending(records: Records, metadata: pa.Table) -> Mask:
            rows = records - self.first_record
            is_current: Mask = self._new_verdicts.outcomes[rows] != Outcome.STALE
            return row_mask[rows] & is_current & arrays.to_mask(metadata["verdict"].is_null())

        if not row_mask.any():
            return
        load_chunks = partial(self._select_chunks, is_pending)
        chunks = sort_by_rank(load_chunks) if self.config.dedup.keep == "best" else load_chunks()
        for verdicts in self._decide_chunks(chunks):
            self._new_verdicts.copy_rows(verdicts.records - self.first_record, verdicts)
            self._new_cuts.append(verdicts.cuts)

    def _select_chunks(self, predicate: Callable[[Records, pa.Table], Mask]) -> Iterator[Epoch]:
        """Yield the run's records that satisfy `predicate`, one staged batch at a time."""
        next_record = self.first_record
        for metadata in self.load_metadata():
            records = np.arange(next_record, next_record + len(metadata))
            next_record += len(metadata)
            is_selected = predicate(records, metadata)
            yield Epoch(records[is_selected], arrays.filter_rows(metadata, is_selected))

    def _decide_chunks(self, chunks: Iterable[Epoch]) -> Iterator[Verdicts]:
        epochs = split_into_epochs(chunks, self.config.dedup)
        return decide_epochs(self.index_client, epochs, self.config, self.vectors)
