"""Decides epochs of records with each enabled dedup method, from the cheapest to the costliest."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np

from sievework.actors.client import IndexClient
from sievework.actors.index.indexes import REVERSE_MATCH
from sievework.actors.index.postings import Entries
from sievework.config import Config
from sievework.pipelines.dedup.fingerprints.matrices import Epoch, Fingerprints
from sievework.pipelines.dedup.matching import Matcher, hash_record_numbers
from sievework.pipelines.dedup.repeated_passages import PassageMatcher
from sievework.pipelines.dedup.semantic.paraphrases import ParaphraseMatcher
from sievework.pipelines.dedup.semantic.vectors import VectorLoader
from sievework.pipelines.dedup.verdicts import NO_RECORD, Outcome, Verdicts
from sievework.store.arrays import Mask


class SecondaryMatcher(Protocol):
    """A dedup method that examines the records of one epoch that `Matcher` has kept.

    Its index entries carry record numbers, so checkpoints, deletes and erasure need no code for it.
    """

    def refine_verdicts(self, verdicts: Verdicts, excluded_mask: Mask) -> Verdicts:
        """Return `verdicts` with further drops or cuts. It may be called repeatedly.

        Rows set in `excluded_mask` were dropped in the previous pass, and cannot be a
        `duplicate_of` target.
        """

    def build_index_entries(self, verdicts: Verdicts) -> dict[str, Entries]:
        """Return the entries to add to each index, given the epoch's final `verdicts`."""


def decide_epochs(
    index_client: IndexClient, epochs: Iterable[Epoch], config: Config, vectors: VectorLoader | None
) -> Iterator[Verdicts]:
    """Yield the verdicts on each of `epochs`, after adding its kept records to the indexes."""
    # A thread reads the next epoch and sorts its keys while this one waits for the shards.
    prepared_epochs = (
        (epoch, Matcher(Fingerprints.from_metadata(epoch.records, epoch.metadata), config.dedup))
        for epoch in epochs
    )
    with ThreadPoolExecutor(1) as pool:
        prefetch_future = pool.submit(next, prepared_epochs, None)
        while prepared_epoch := prefetch_future.result():
            prefetch_future = pool.submit(next, prepared_epochs, None)
            epoch, matcher = prepared_epoch
            yield _decide_epoch(index_client, epoch, matcher, config, vectors)


def _decide_epoch(
    index_client: IndexClient,
    epoch: Epoch,
    matcher: Matcher,
    config: Config,
    vectors: VectorLoader | None,
) -> Verdicts:
    candidates = matcher.fetch_candidates(index_client)
    secondary_matchers: list[SecondaryMatcher] = []
    if config.dedup.passages:
        secondary_matchers.append(PassageMatcher(index_client, epoch))
    if vectors:
        secondary_matchers.append(ParaphraseMatcher(index_client, epoch, vectors))

    # A record that a secondary matcher drops cannot be canonical, so its duplicates are matched
    # again. A verdict depends only on earlier ones, so the loop converges, to the result of
    # deciding the records one at a time.
    excluded_mask = np.zeros(len(epoch.records), bool)
    while True:
        verdicts, is_indexed = matcher.match_candidates(candidates, excluded_mask)
        was_kept = verdicts.outcomes == Outcome.KEPT
        for secondary_matcher in secondary_matchers:
            verdicts = secondary_matcher.refine_verdicts(verdicts, excluded_mask)
        is_kept = verdicts.outcomes == Outcome.KEPT
        dropped_mask = was_kept & ~is_kept
        if np.array_equal(dropped_mask, excluded_mask):
            break
        excluded_mask = dropped_mask

    new_entries = matcher.build_index_entries(is_kept & ~is_indexed)
    for secondary_matcher in secondary_matchers:
        new_entries |= secondary_matcher.build_index_entries(verdicts)
    if config.input.key:
        new_entries[REVERSE_MATCH] = _build_reverse_match_entries(verdicts)
    index_client.update_indexes(new_entries)
    return verdicts


def _build_reverse_match_entries(verdicts: Verdicts) -> Entries:
    """Map each canonical record to the other records that were dropped or cut because of it."""
    canonical_records = np.concatenate(
        [verdicts.canonical_records, verdicts.cuts.canonical_records]
    )
    records = np.concatenate([verdicts.records, verdicts.cuts.records])
    is_dependent = (canonical_records != NO_RECORD) & (canonical_records != records)
    return Entries.from_arrays(
        hash_record_numbers(canonical_records[is_dependent]), records[is_dependent]
    ).sort_by_key()
