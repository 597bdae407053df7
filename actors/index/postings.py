"""An immutable index from 64-bit keys to record numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap64
from rbloom import Bloom

from sievework.actors.index.ann import NeighbourIndex
from sievework.actors.index.indexes import BLOOM_FILTERED, VECTOR_OFFSETS

if TYPE_CHECKING:  # imported lazily elsewhere, so that an erasure does not load Numba
    from sievework.actors.index.sorted_keys import BlockedBloomFilter

Keys = NDArray[np.uint64]
Records = NDArray[np.int64]
Values = NDArray[np.uint8]

VIRTUAL_SHARD_COUNT = 256
SHARD_SHIFT = 56  # a key's top byte is its virtual shard
MAX_SPARSE_RECORDS = 32  # a key with more records gets a bitmap
BLOOM_FALSE_POSITIVE_RATE = 0.01
_MERGE_CHUNK_BYTES = 2 << 20


class Entries(NamedTuple):
    """Index entries, as parallel arrays."""

    keys: Keys
    records: Records
    values: Values  # a row of bytes per entry; most indexes have a width of 0

    @classmethod
    def from_arrays(cls, keys: Keys, records: Records, values: Values | None = None) -> Entries:
        """Create entries. Without `values`, each has a value of width 0."""
        return cls(keys, records, np.empty((len(keys), 0), np.uint8) if values is None else values)

    @classmethod
    def concat(cls, parts: Sequence[Entries]) -> Entries:
        non_empty_parts = [part for part in parts if len(part.keys)]
        if len(non_empty_parts) > 1:
            return cls(*map(np.concatenate, zip(*non_empty_parts, strict=True)))
        return (
            non_empty_parts[0]
            if non_empty_parts
            else cls.from_arrays(np.empty(0, np.uint64), np.empty(0, np.int64))
        )

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_] | slice) -> Entries:
        if isinstance(rows, slice):
            return Entries(self.keys[rows], self.records[rows], self.values[rows])
        values = self.values[rows] if self.values.shape[1] else None
        return Entries.from_arrays(self.keys[rows], self.records[rows], values)

    def sort_by_key(self) -> Entries:
        order, _ = argsort_keys(self.keys)
        return self.take(order)

    def widen_records(self) -> Entries:
        """Return the entries with int64 `records`. `Postings` stores uint32 if that is enough."""
        return self._replace(records=self.records.astype(np.int64, copy=False))


def argsort_keys(keys: Keys) -> tuple[NDArray[np.intp], Keys]:
    """Return the stable argsort of `keys`, and the sorted keys.

    NumPy's `sort` is many times faster than its `argsort`, so this sorts the keys with their low
    bits replaced by the row index.
    """
    row_mask = np.uint64((1 << len(keys).bit_length()) - 1)
    packed_keys = keys & ~row_mask
    packed_keys |= np.arange(len(keys), dtype=np.uint64)
    packed_keys.sort()
    packed_keys &= row_mask
    order = packed_keys.view(np.intp)
    sorted_keys = keys[order]
    if (sorted_keys[1:] < sorted_keys[:-1]).any():  # keys that differ only in the replaced bits
        correction = sorted_keys.argsort(kind="stable")
        return order[correction], sorted_keys[correction]
    return order, sorted_keys


def list_shard_ranges(shard_count: int) -> list[tuple[int, int]]:
    """Divide the virtual shards evenly into `shard_count` half-open ranges."""
    bounds = (VIRTUAL_SHARD_COUNT * index // shard_count for index in range(shard_count + 1))
    return list(pairwise(bounds))


def find_shard_slice(sorted_keys: Keys, low: int, high: int) -> slice:
    """Return the slice of `sorted_keys` that is in the virtual shards from `low` to `high - 1`."""
    start, stop = (
        len(sorted_keys)
        if shard == VIRTUAL_SHARD_COUNT
        else int(sorted_keys.searchsorted(np.uint64(shard << SHARD_SHIFT)))
        for shard in (low, high)
    )
    return slice(start, stop)


def is_in_sorted(
    values: NDArray[np.integer], sorted_values: NDArray[np.integer]
) -> NDArray[np.bool_]:
    """Return `np.isin(values, sorted_values)`, by binary search."""
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    return np.asarray(sorted_values.take(sorted_values.searchsorted(values), mode="clip") == values)


class RecordSet:
    """A set of record numbers: a bitmap for dense postings, and a sorted array for `Entries`."""

    def __init__(self, bitmap: BitMap64 | None = None) -> None:
        self.bitmap = bitmap or BitMap64()
        self._sorted_records = np.fromiter(self.bitmap, np.int64, len(self.bitmap))

    def remove_from(self, entries: Entries) -> Entries:
        """Return the `entries` whose record is not in this set."""
        if not self.bitmap:
            return entries
        return entries.take(~is_in_sorted(entries.records, self._sorted_records))


class VectorSearch(NamedTuple):
    """A neighbour index, and the entries that its rows refer to."""

    entries: Entries
    neighbour_index: NeighbourIndex


@dataclass(frozen=True)
class Postings:
    """Sorted arrays for the keys with few records, and a Roaring bitmap for each other key."""

    entries: Entries
    # The bitmaps stay serialised, which takes a third of the memory.
    dense_postings: dict[int, bytes] = field(default_factory=dict)
    bloom: Bloom | None = None
    vector_search: VectorSearch | None = None  # shared by all slices of these postings

    @classmethod
    def from_entries(cls, entries: Entries, bitmaps: dict[int, bytes] | None = None) -> Postings:
        """Create postings from sorted `entries`. Dense keys are added to `bitmaps`."""
        keys, bitmaps = entries.keys, bitmaps or {}
        shifted_keys = keys[MAX_SPARSE_RECORDS:]
        dense_keys = np.unique(shifted_keys[shifted_keys == keys[:-MAX_SPARSE_RECORDS]])
        if not len(dense_keys) or entries.values.shape[1]:
            return cls(entries, bitmaps)
        is_sparse = np.ones(len(keys), bool)
        starts, stops = keys.searchsorted(dense_keys), keys.searchsorted(dense_keys, "right")
        for key, start, stop in zip(dense_keys.tolist(), starts, stops, strict=True):
            _add_to_bitmap(bitmaps, key, BitMap64(entries.records[start:stop].tolist()))
            is_sparse[start:stop] = False
        return cls(entries.take(is_sparse), bitmaps)

    @classmethod
    def merge_parts(cls, parts: Sequence[Postings], tombstones: RecordSet) -> Postings:
        """Return the union of `parts`, without the records in `tombstones`."""
        bitmaps: dict[int, bytes] = {}
        for part in parts:
            for key in part.dense_postings:
                if live_records := part.get_bitmap(key) - tombstones.bitmap:
                    _add_to_bitmap(bitmaps, key, live_records)
        inputs = [part.entries for part in parts if len(part.entries.keys)]
        if not inputs:
            return cls(Entries.concat([]), bitmaps)
        output, output_count = _allocate_entries(inputs), 0
        # Each chunk fits the CPU cache. Sorting all entries at once would triple a shard's memory.
        chunk_count = sum(array.nbytes for array in output) // _MERGE_CHUNK_BYTES + 1
        for chunk in _split_by_key_range(inputs, chunk_count):
            postings = cls.from_entries(tombstones.remove_from(chunk).sort_by_key(), bitmaps)
            bitmaps = postings.dense_postings
            if entry_count := len(postings.entries.keys):
                rows = slice(output_count, output_count + entry_count)
                output.keys[rows], output.records[rows], output.values[rows] = postings.entries
                output_count += entry_count
        return cls(output.take(slice(output_count)), bitmaps)

    def __len__(self) -> int:
        return len(self.entries.keys) + sum(
            len(self.get_bitmap(key)) for key in self.dense_postings
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.entries)

    @cached_property
    def dense_keys(self) -> Keys:
        return np.fromiter(self.dense_postings, np.uint64, len(self.dense_postings))

    def get_bitmap(self, key: int) -> BitMap64:
        """Return the records of the dense `key`."""
        return BitMap64.deserialize(self.dense_postings[key])

    def attach_neighbour_index(
        self, index_name: str, serialized_index: Values | None = None
    ) -> Postings:
        """Return postings that support `find_nearest`, if `index_name` is a vector index."""
        if index_name not in VECTOR_OFFSETS or not len(self):
            return self
        vectors = self.entries.values[:, VECTOR_OFFSETS[index_name] :]
        vector_search = VectorSearch(self.entries, NeighbourIndex(vectors, serialized_index))
        return replace(self, vector_search=vector_search)

    def prepare_for_segment(self, index_name: str) -> Postings:
        """Return postings with the Bloom filter or neighbour index that `index_name` stores."""
        if index_name not in BLOOM_FILTERED:
            return self.attach_neighbour_index(index_name)
        keys = [*self.entries.keys.tolist(), *self.dense_postings]
        bloom = Bloom(max(len(keys), 1), BLOOM_FALSE_POSITIVE_RATE, hash_func=int)
        bloom.update(keys)
        return replace(self, bloom=bloom)

    def slice_shards(self, low: int, high: int) -> Postings:
        """Return the postings of the virtual shards from `low` to `high - 1`."""
        bitmaps = {
            key: bitmap
            for key, bitmap in self.dense_postings.items()
            if low <= key >> SHARD_SHIFT < high
        }
        rows = find_shard_slice(self.entries.keys, low, high)
        return Postings(self.entries.take(rows), bitmaps, self.bloom, self.vector_search)

    def find_nearest(self, queries: Values, min_score: float, tombstones: RecordSet) -> Entries:
        """Return the live entries that score at least `min_score` against a row of `queries`.

        In the result, `keys` holds the row of the query that each entry matched.
        """
        if not self.vector_search or not len(self):
            return Entries.concat([])
        query_rows, rows = self.vector_search.neighbour_index.find_neighbours(queries, min_score)
        matches = self.vector_search.entries.take(rows).widen_records()
        min_key, max_key = self.entries.keys[0], self.entries.keys[-1]
        is_in_slice = (min_key <= matches.keys) & (matches.keys <= max_key)
        matches = matches._replace(keys=query_rows.astype(np.uint64))
        return tombstones.remove_from(matches.take(is_in_slice))

    def find_entries(self, keys: Keys, limit: int | None, tombstones: RecordSet) -> Entries:
        """Return live entries of the sorted `keys`, including each key's lowest `limit` records."""
        matches = [tombstones.remove_from(self._find_sparse_entries(keys))]
        for key in self.dense_keys[is_in_sorted(self.dense_keys, keys)]:
            live_records = self.get_bitmap(int(key)) - tombstones.bitmap
            records = np.fromiter(islice(live_records, limit), np.int64)
            matches.append(Entries.from_arrays(np.full(len(records), key), records))
        return Entries.concat(matches).widen_records()

    def _find_sparse_entries(self, keys: Keys) -> Entries:
        stored_keys = self.entries.keys
        if not len(stored_keys):
            return self.entries
        from sievework.actors.index.sorted_keys import find_key_rows

        keys = keys[keys.searchsorted(stored_keys[0]) : keys.searchsorted(stored_keys[-1], "right")]
        if self.bloom is not None:  # a prefilter; `find_key_rows` confirms each match
            keys = keys[np.fromiter(map(self.bloom.__contains__, keys.tolist()), bool, len(keys))]
        return self.entries.take(
            find_key_rows(stored_keys, self._blocked_bloom_filter.filter_keys(keys))
        )

    @cached_property
    def _blocked_bloom_filter(self) -> BlockedBloomFilter:
        from sievework.actors.index.sorted_keys import BlockedBloomFilter

        keys = self.entries.keys
        bloom_filter = BlockedBloomFilter(int(keys[0]), int(keys[-1]), len(keys))
        bloom_filter.add_keys(keys)
        return bloom_filter


def _add_to_bitmap(bitmaps: dict[int, bytes], key: int, records: BitMap64) -> None:
    if key in bitmaps:
        records = records | BitMap64.deserialize(bitmaps[key])
    bitmaps[key] = records.serialize()


def _allocate_entries(inputs: Sequence[Entries]) -> Entries:
    """Return uninitialised entries with the size and the types to hold all of `inputs`."""
    entry_count = sum(len(entries.keys) for entries in inputs)
    return Entries._make(
        np.empty((entry_count, *arrays[0].shape[1:]), np.result_type(*arrays))
        for arrays in zip(*inputs, strict=True)
    )


def _split_by_key_range(inputs: Sequence[Entries], chunk_count: int) -> Iterator[Entries]:
    """Yield the entries of the sorted `inputs` for about `chunk_count` ascending key ranges."""
    sample_keys = max((entries.keys for entries in inputs), key=len)
    split_keys = sample_keys[:: len(sample_keys) // chunk_count + 1][1:]
    ranges_by_input = [
        pairwise([0, *entries.keys.searchsorted(split_keys).tolist(), None]) for entries in inputs
    ]
    for ranges in zip(*ranges_by_input, strict=True):
        pairs = zip(inputs, ranges, strict=True)
        yield Entries.concat([entries.take(slice(start, stop)) for entries, (start, stop) in pairs])
