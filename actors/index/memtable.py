"""The in-memory entries that the current run has added to one index."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from sievework.actors.index.indexes import VECTOR_OFFSETS
from sievework.actors.index.postings import SHARD_SHIFT, Entries, Keys, Postings, RecordSet
from sievework.actors.index.sorted_keys import BlockedBloomFilter

_FAN_IN = 32  # parts of one level that are merged into a part of the next
_VECTOR_FAN_IN = 4
_MAX_MERGE_BYTES = 128 << 20


class _Part(NamedTuple):
    level: int  # the number of merges that its entries have been through
    postings: Postings


class Memtable:
    """One `Postings` per epoch, merged by level, behind a Bloom filter that rejects most keys."""

    def __init__(self, index_name: str, low: int, high: int) -> None:
        """Create an empty memtable for the virtual shards from `low` to `high - 1`."""
        self._index_name = index_name
        self._is_vector_index = index_name in VECTOR_OFFSETS
        self._min_key, self._max_key = low << SHARD_SHIFT, (high << SHARD_SHIFT) - 1
        self._parts: list[_Part] = []  # oldest first
        self._bloom_filter = BlockedBloomFilter(self._min_key, self._max_key, capacity=0)
        self._key_count = 0

    @property
    def parts(self) -> list[Postings]:
        return [part.postings for part in self._parts]

    def filter_keys(self, keys: Keys) -> Keys:
        """Return those of `keys` that the memtable may contain."""
        return self._bloom_filter.filter_keys(keys)

    def add_entries(self, entries: Entries, tombstones: RecordSet) -> None:
        """Add sorted `entries` as a new part. A resulting merge drops `tombstones`."""
        keys, records, values = entries
        record_type = np.uint32 if records.min() >= 0 and records.max() < 2**32 else np.int64
        # The arrays are copied, because Ray passes arguments as views of its object store.
        postings = Postings.from_entries(
            Entries(keys.copy(), records.astype(record_type), values.copy())
        )
        self._parts.append(_Part(0, postings.attach_neighbour_index(self._index_name)))
        self._update_bloom_filter(postings)
        while input_parts := self._select_parts_to_merge():
            merged_postings = Postings.merge_parts(input_parts, tombstones).attach_neighbour_index(
                self._index_name
            )
            self._parts[-len(input_parts) :] = [_Part(self._parts[-1].level + 1, merged_postings)]

    def _select_parts_to_merge(self) -> list[Postings]:
        """Return the newest level's parts if they reach the fan-in or the size limit, else none."""
        newest_level = self._parts[-1].level
        newest_parts = takewhile(
            lambda part: part.level == newest_level and not self._is_at_size_limit([part.postings]),
            reversed(self._parts),
        )
        parts = [part.postings for part in newest_parts][::-1]
        fan_in = _VECTOR_FAN_IN if self._is_vector_index else _FAN_IN
        return parts if len(parts) >= fan_in or self._is_at_size_limit(parts) else []

    def _is_at_size_limit(self, parts: list[Postings]) -> bool:
        """Return whether the total size of `parts` reaches _MAX_MERGE_BYTES.

        The limit exists because a merge needs twice the memory of its input. A vector index has no
        limit, because its search is much faster with fewer parts.
        """
        return not self._is_vector_index and sum(part.nbytes for part in parts) >= _MAX_MERGE_BYTES

    def _update_bloom_filter(self, new_part: Postings) -> None:
        """Add the keys of `new_part`. A full filter is rebuilt at twice the needed capacity."""
        self._key_count += len(new_part.entries.keys) + len(new_part.dense_postings)
        is_full = self._key_count > self._bloom_filter.capacity
        if is_full:
            self._bloom_filter = BlockedBloomFilter(
                self._min_key, self._max_key, 2 * self._key_count
            )
        for postings in self.parts if is_full else [new_part]:
            self._bloom_filter.add_keys(postings.entries.keys)
            self._bloom_filter.add_keys(postings.dense_keys)
