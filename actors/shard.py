"""One shard: the stored segments and the memtables of a range of virtual shards, for one run."""

import secrets
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from pyroaring import BitMap64
from rbloom import Bloom

from sievework.actors.index.memtable import Memtable
from sievework.actors.index.postings import Entries, Keys, Postings, RecordSet, Values
from sievework.actors.index.segment import put_segment, read_segment, read_tombstones
from sievework.errors import SieveworkError
from sievework.store.model import File, Segment
from sievework.store.storage import Storage, map_in_threads

SEGMENT_BYTES = 64 << 20
_BLOOM_HEADER_BYTES = 8  # rbloom writes the number of hash functions before the bits
_BLOOM_PROBE_COUNT = 5000


class ShardLostError(SieveworkError):
    """A shard has lost the updates that its client made. The client must replay them."""


@dataclass(frozen=True)
class ShardSpec:
    """The checkpoint that a run's shards start from, and the parameters for saving them."""

    storage: Storage
    run_id: str
    segments: tuple[Segment, ...] = ()
    tombstones: File | None = None  # a bitmap of the records whose entries in `segments` are hidden
    generation: int = 0  # of the segments to write
    # The generations to compact into the new segments.
    compacted_generations: frozenset[int] = frozenset()


class FencingToken(NamedTuple):
    """Identifies the shard state that a request expects. A shard rejects any other token."""

    run_id: str
    incarnation: str  # random, and new for each `Shard.open`
    version: int  # the number of updates since then


class Query(NamedTuple):
    keys: Keys  # sorted and distinct
    limit: int | None = None  # the maximum number of records per key, lowest numbers first


class ShardStatistics(NamedTuple):
    """A shard's gauges. The field names are the published metric names."""

    shard_bytes: int
    bloom_fill: float  # the fraction of set bits in the fullest Bloom filter
    bloom_false_positive_rate: float  # of that filter, for random keys


class _LoadedSegment(NamedTuple):
    generation: int
    indexes: dict[str, Postings]  # restricted to the shard's key range


class Shard:
    """Holds each index's entries for the virtual shards from `low` to `high - 1`."""

    def __init__(self, spec: ShardSpec, low: int, high: int) -> None:
        self._spec, self._low, self._high = spec, low, high
        self._fencing_token: FencingToken | None = None
        self._tombstones = RecordSet()
        self._memtables: dict[str, Memtable] = {}
        self._saved_bloom_filters: list[Bloom | None] = []

    @cached_property
    def _segments(self) -> list[_LoadedSegment]:
        return [
            self._load_segment(segment)
            for segment in self._spec.segments
            if segment.low < self._high and self._low < segment.high
        ]

    @property
    def _stored_postings(self) -> list[Postings]:
        return [postings for segment in self._segments for postings in segment.indexes.values()]

    def load_segments(self) -> int:
        """Read and verify the stored segments, once. Return their size in memory, in bytes."""
        return sum(postings.nbytes for postings in self._stored_postings)

    def open(self) -> str:
        """Reset to the checkpoint, and return a new incarnation, which fences off older clients."""
        self.load_segments()
        self._tombstones = RecordSet(read_tombstones(self._spec.storage, self._spec.tombstones))
        self._memtables = {}
        self._fencing_token = FencingToken(self._spec.run_id, secrets.token_hex(8), version=0)
        return self._fencing_token.incarnation

    def find_entries(self, token: FencingToken, queries: Mapping[str, Query]) -> dict[str, Entries]:
        """Return the live entries that match each of `queries`, sorted by key and record."""
        self._check_token(token)
        return {name: self._find_in_index(name, query) for name, query in queries.items()}

    def find_nearest(
        self, token: FencingToken, index_name: str, queries: Values, min_score: float
    ) -> Entries:
        """Run `Postings.find_nearest` on the stored segments and on the memtable."""
        self._check_token(token)
        parts = self._list_stored_parts(index_name) + self._get_memtable(index_name).parts
        return Entries.concat(
            [postings.find_nearest(queries, min_score, self._tombstones) for postings in parts]
        )

    def update_indexes(
        self, token: FencingToken, new_entries: Mapping[str, Entries], tombstones: BitMap64
    ) -> None:
        """Apply the update that follows `token.version`. A retried update changes nothing."""
        if self._is_already_applied(token):
            return
        self._check_token(token)
        if tombstones:
            self._tombstones = RecordSet(self._tombstones.bitmap | tombstones)
        for index_name, entries in new_entries.items():
            if len(entries.keys):
                self._get_memtable(index_name).add_entries(entries, self._tombstones)
        self._fencing_token = token._replace(version=token.version + 1)

    def save_segments(self, token: FencingToken) -> list[Segment]:
        """Write the memtables and the generations to compact as segments of the new generation."""
        self._check_token(token)
        parts_by_index = self._collect_parts_to_save()
        byte_count = sum(postings.nbytes for postings in chain(*parts_by_index.values()))
        range_width = self._high - self._low
        segment_count = min(range_width, byte_count // SEGMENT_BYTES + 1)
        bounds = (self._low + range_width * i // segment_count for i in range(segment_count + 1))
        self._saved_bloom_filters = []
        segments = (self._write_segment(parts_by_index, *bound) for bound in pairwise(bounds))
        return [segment for segment in segments if segment is not None]

    def get_statistics(self) -> ShardStatistics:
        byte_count = self.load_segments() + sum(
            postings.nbytes for memtable in self._memtables.values() for postings in memtable.parts
        )
        stored_filters = [postings.bloom for postings in self._stored_postings]
        bloom_filters = [
            bloom for bloom in (*stored_filters, *self._saved_bloom_filters) if bloom is not None
        ]
        if not bloom_filters:
            return ShardStatistics(byte_count, bloom_fill=0, bloom_false_positive_rate=0)
        fullest_filter = max(bloom_filters, key=_compute_fill_ratio)
        random_keys = np.random.default_rng(0).integers(0, 2**63, _BLOOM_PROBE_COUNT).tolist()
        hit_count = sum(key in fullest_filter for key in random_keys)
        return ShardStatistics(
            byte_count,
            bloom_fill=_compute_fill_ratio(fullest_filter),
            bloom_false_positive_rate=hit_count / _BLOOM_PROBE_COUNT,
        )

    def _load_segment(self, segment: Segment) -> _LoadedSegment:
        indexes = {
            index_name: postings.slice_shards(self._low, self._high)
            for index_name, postings in read_segment(self._spec.storage, segment.file).items()
        }
        return _LoadedSegment(segment.generation, indexes)

    def _is_already_applied(self, token: FencingToken) -> bool:
        """Return whether `token` names an earlier version of the current incarnation."""
        current_token = self._fencing_token
        return (
            current_token is not None
            and token.run_id == current_token.run_id
            and token.incarnation == current_token.incarnation
            and token.version < current_token.version
        )

    def _check_token(self, token: FencingToken) -> None:
        if token != self._fencing_token:
            raise ShardLostError(
                f"Shard {self._low}-{self._high - 1} rejected the request: expected "
                f"{_describe_token(token)}, got {_describe_token(self._fencing_token)}. The actor "
                "restarted or was reopened. Check whether its node ran out of memory."
            )

    def _list_stored_parts(self, index_name: str) -> list[Postings]:
        return [
            segment.indexes[index_name]
            for segment in self._segments
            if index_name in segment.indexes
        ]

    def _get_memtable(self, index_name: str) -> Memtable:
        if index_name not in self._memtables:
            self._memtables[index_name] = Memtable(index_name, self._low, self._high)
        return self._memtables[index_name]

    def _find_in_index(self, index_name: str, query: Query) -> Entries:
        def find_in_part(postings: Postings, keys: Keys = query.keys) -> Entries:
            return postings.find_entries(keys, query.limit, self._tombstones)

        memtable = self._get_memtable(index_name)
        memtable_keys = memtable.filter_keys(query.keys)
        matches = Entries.concat(
            map_in_threads(find_in_part, self._list_stored_parts(index_name))
            + [find_in_part(postings, memtable_keys) for postings in memtable.parts]
        )
        matches = matches.take(np.lexsort((matches.records, matches.keys)))
        if query.limit is None:
            return matches
        ranks_within_key = np.arange(len(matches.keys)) - matches.keys.searchsorted(matches.keys)
        return matches.take(ranks_within_key < query.limit)

    def _collect_parts_to_save(self) -> dict[str, list[Postings]]:
        """Return the memtables' postings and those of the generations to compact, by index name."""
        parts_by_index = defaultdict(
            list, {index_name: memtable.parts for index_name, memtable in self._memtables.items()}
        )
        for segment in self._segments:
            if segment.generation in self._spec.compacted_generations:
                for index_name, postings in segment.indexes.items():
                    parts_by_index[index_name].append(postings)
        return parts_by_index

    def _write_segment(
        self, parts_by_index: Mapping[str, list[Postings]], low: int, high: int
    ) -> Segment | None:
        """Write the live entries of virtual shards `low` to `high - 1`, if there are any."""
        indexes = {}
        for index_name, parts in sorted(parts_by_index.items()):
            slices = [postings.slice_shards(low, high) for postings in parts]
            if merged_postings := Postings.merge_parts(slices, self._tombstones):
                indexes[index_name] = merged_postings.prepare_for_segment(index_name)
        if not indexes:
            return None
        self._saved_bloom_filters += [postings.bloom for postings in indexes.values()]
        file = put_segment(self._spec.storage, self._spec.run_id, indexes)
        return Segment(file=file, generation=self._spec.generation, low=low, high=high)


def _compute_fill_ratio(bloom: Bloom) -> float:
    bits = np.frombuffer(bloom.save_bytes(), np.uint8)[_BLOOM_HEADER_BYTES:]
    return float(np.bitwise_count(bits).mean() / 8)


def _describe_token(token: FencingToken | None) -> str:
    return f"incarnation {token.incarnation} at version {token.version}" if token else "none"
