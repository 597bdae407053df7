"""The client that partitions index requests by key, and combines the shards' responses."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, Protocol
from weakref import WeakValueDictionary

from pyroaring import BitMap64

from sievework.actors.index.postings import Entries, Values, find_shard_slice, list_shard_ranges
from sievework.actors.shard import FencingToken, Query, Shard, ShardSpec
from sievework.store.model import Segment

type Arguments = tuple[object, ...]
type PendingResults = Callable[[], list[Any]]  # blocks, and returns one result per shard


class Shards(Protocol):
    """A picklable handle to a run's shards."""

    @property
    def spec(self) -> ShardSpec: ...

    @property
    def count(self) -> int: ...

    def call(self, method_name: str, arguments: Sequence[Arguments]) -> PendingResults:
        """Start a method of `Shard` on each shard, with that shard's item of `arguments`."""


class LocalShards:
    """Shards in the caller's process. As with an actor handle, a pickled copy refers to them."""

    def __init__(self, spec: ShardSpec, count: int) -> None:
        self.spec, self.count = spec, count
        self._shards = [Shard(spec, low, high) for low, high in list_shard_ranges(count)]
        _local_shards_by_id[id(self)] = self

    def __reduce__(self) -> tuple[Callable[[int], LocalShards], tuple[int]]:
        return _get_local_shards, (id(self),)

    def call(self, method_name: str, arguments: Sequence[Arguments]) -> PendingResults:
        results = [
            getattr(shard, method_name)(*shard_arguments)
            for shard, shard_arguments in zip(self._shards, arguments, strict=True)
        ]
        return lambda: results


_local_shards_by_id: WeakValueDictionary[int, LocalShards] = WeakValueDictionary()


def _get_local_shards(object_id: int) -> LocalShards:
    return _local_shards_by_id[object_id]


class IndexClient:
    """Reads and updates the indexes during one attempt at a run's decisions.

    Creating a client resets the shards to the checkpoint. Any call may raise `ShardLostError`.
    """

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._shard_ranges = list_shard_ranges(shards.count)
        self._incarnations: list[str] = shards.call(Shard.open.__name__, [()] * shards.count)()
        self._version = 0
        self._wait_for_update: Callable[[], object] = lambda: None

    def find_entries(self, **queries: Query) -> dict[str, Entries]:
        """Return the live entries that match each of `queries`, by index name."""

        def partition_queries(low: int, high: int) -> Arguments:
            shard_queries = {
                index_name: query._replace(keys=query.keys[find_shard_slice(query.keys, low, high)])
                for index_name, query in queries.items()
            }
            return (shard_queries,)

        responses = self._call_shards(Shard.find_entries, partition_queries)()
        return {
            index_name: Entries.concat([response[index_name] for response in responses])
            for index_name in queries
        }

    def find_nearest(self, index_name: str, queries: Values, min_score: float) -> Entries:
        """Return the entries whose vector scores at least `min_score` against a row of `queries`.

        In the result, `keys` holds the row of the query that each entry matched.
        """
        wait_for_results = self._call_shards(
            Shard.find_nearest, lambda *_: (index_name, queries, min_score)
        )
        return Entries.concat(wait_for_results())

    def update_indexes(
        self, new_entries: Mapping[str, Entries], tombstones: BitMap64 | None = None
    ) -> None:
        """Add `new_entries`, which are sorted by key, and hide the records in `tombstones`.

        The call does not block. The next request waits until the shards have applied the update.
        """

        def partition_entries(low: int, high: int) -> Arguments:
            shard_entries = {
                index_name: entries.take(find_shard_slice(entries.keys, low, high))
                for index_name, entries in new_entries.items()
            }
            return shard_entries, tombstones or BitMap64()

        self._wait_for_update = self._call_shards(Shard.update_indexes, partition_entries)
        self._version += 1

    def get_fencing_tokens(self) -> list[FencingToken]:
        """Wait for the last update, and return each shard's current fencing token."""
        self._wait_for_update()
        self._wait_for_update = lambda: None
        run_id = self._shards.spec.run_id
        return [
            FencingToken(run_id, incarnation, self._version) for incarnation in self._incarnations
        ]

    def _call_shards(
        self, method: Callable[..., object], make_arguments: Callable[[int, int], Arguments]
    ) -> PendingResults:
        """Start `method` on each shard, with its fencing token and `make_arguments(low, high)`."""
        arguments = [
            (token, *make_arguments(low, high))
            for token, (low, high) in zip(
                self.get_fencing_tokens(), self._shard_ranges, strict=True
            )
        ]
        return self._shards.call(method.__name__, arguments)


def save_segments(shards: Shards, fencing_tokens: Sequence[FencingToken]) -> list[Segment]:
    """Make each shard write its new segments, and return them all."""
    wait_for_results = shards.call(
        Shard.save_segments.__name__, [(token,) for token in fencing_tokens]
    )
    return list(chain.from_iterable(wait_for_results()))
