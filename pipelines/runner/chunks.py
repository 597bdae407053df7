"""Divides a bundle's encoded output into the chunks that are sent between workers."""

from collections import defaultdict
from collections.abc import Callable
from zlib import crc32

from sievework.pipelines.runner.graph import Partitioning

_MAX_CHUNK_BYTES = 16 << 20


class ChunkWriter:
    """Buffers one output's elements, and passes each partition and chunk to `emit_chunk`."""

    def __init__(
        self,
        partitioning: Partitioning,
        get_key: Callable[[bytes], bytes] | None,
        emit_chunk: Callable[[int, bytes], None],
    ) -> None:
        self._partition_count = partitioning.partition_count
        self._chunk_count = 1 if get_key else partitioning.chunk_count
        self._get_key = get_key
        self._emit_chunk = emit_chunk
        self._elements: dict[int, list[bytes]] = defaultdict(list)
        self._byte_counts: dict[int, int] = defaultdict(int)

    def add_element(self, element: bytes) -> None:
        partition = crc32(self._get_key(element)) % self._partition_count if self._get_key else 0
        self._elements[partition].append(element)
        self._byte_counts[partition] += len(element)
        if self._byte_counts[partition] >= _MAX_CHUNK_BYTES:
            self._flush_partition(partition)

    def close(self) -> None:
        for partition in sorted(self._elements):
            self._flush_partition(partition)

    def _flush_partition(self, partition: int) -> None:
        """Emit the elements of `partition`, in half as many chunks with each call.

        A small output gets many chunks, since each of its elements may represent much work.
        """
        elements = self._elements.pop(partition)
        del self._byte_counts[partition]
        chunk_length = -(-len(elements) // self._chunk_count)
        self._chunk_count = max(1, self._chunk_count // 2)
        for start in range(0, len(elements), chunk_length):
            self._emit_chunk(partition, b"".join(elements[start : start + chunk_length]))
