"""Decides which bundle runs next. It handles references to data, never the data."""

import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Sequence

from sievework.pipelines.runner.graph import (
    COLLECTED_BUFFER,
    IMPULSE_BUFFER,
    Bundle,
    BundleResult,
    Executor,
    Partitioning,
    Stage,
    is_grouped,
)

# These values trade load balancing against the scheduling overhead per bundle.
_CHUNKS_PER_SLOT = 128
_PARTITIONS_PER_SLOT = 2
# A queued bundle behind each running one keeps workers busy while the driver reacts.
_BUNDLES_PER_SLOT = 2


class BundleScheduler:
    """One execution of topologically sorted stages.

    A consumer starts as soon as one chunk of its input exists, unless it groups by key or waits
    for a side input. Bundles in flight are bounded and the stages furthest downstream go first, so
    a producer pauses while its consumers have a backlog.
    """

    def __init__(self, stages: Sequence[Stage], executor: Executor, impulse: bytes) -> None:
        self.metrics: dict[str, list[bytes]] = defaultdict(list)
        self._stages = stages
        self._executor = executor
        self._partition_count = _PARTITIONS_PER_SLOT * executor.get_slot_count()
        self._pending_inputs: dict[str, deque[list[object]]] = {
            stage.id: deque([[impulse]] if stage.input_buffer == IMPULSE_BUFFER else [])
            for stage in stages
        }
        # buffer -> partition -> chunks
        self._grouped_chunks: dict[str, dict[int, list[object]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._side_chunks: dict[str, list[object]] = {
            buffer: [] for stage in stages for buffer in stage.side_inputs
        }
        self._running_counts: Counter[str] = Counter()
        self._submitted_counts: Counter[str] = Counter()

    def run_stages(self) -> Generator[bytes]:
        """Run every stage, and yield the chunks of `COLLECTED_BUFFER`."""
        try:
            self._submit_bundles()
            while self._running_counts.total():
                bundle, chunks, result = self._executor.wait_for_bundle()
                collected_chunks = self._route_output(bundle.stage, chunks, result)
                del bundle, chunks  # Ray frees an object when its last reference is dropped
                self._submit_bundles()
                yield from map(self._executor.fetch, collected_chunks)
        finally:
            self._executor.cancel()

    def _route_output(
        self, producer: Stage, chunks: list[object], result: BundleResult
    ) -> list[object]:
        """Queue a finished bundle's `chunks` for their consumers, and return the output chunks."""
        self._running_counts[producer.id] -= 1
        self.metrics[producer.id] += result.metrics
        self._pending_inputs[producer.id].extend([residual] for residual in result.residuals)
        for message, category in result.warnings:
            warnings.warn(message, category, stacklevel=1)
        collected_chunks = []
        for chunk, (buffer, partition) in zip(chunks, result.destinations, strict=True):
            if buffer == COLLECTED_BUFFER:
                collected_chunks.append(chunk)
            elif is_grouped(buffer):
                self._grouped_chunks[buffer][partition].append(chunk)
            else:
                if buffer in self._side_chunks:
                    self._side_chunks[buffer].append(chunk)
                for stage in self._list_consumers(buffer):
                    self._pending_inputs[stage.id].append([chunk])
        return collected_chunks

    def _list_consumers(self, buffer: str) -> list[Stage]:
        return [stage for stage in self._stages if stage.input_buffer == buffer]

    def _unblock_stages(self) -> list[Stage]:
        """Queue the grouped buffers that are complete, and return the stages that may run."""
        runnable_stages = []
        incomplete_buffers: set[str] = set()
        for stage in self._stages:
            buffer = stage.input_buffer
            if buffer in self._grouped_chunks and buffer not in incomplete_buffers:
                partitions = self._grouped_chunks.pop(buffer).values()
                for consumer in self._list_consumers(buffer):
                    self._pending_inputs[consumer.id].extend(partitions)
            if incomplete_buffers.isdisjoint(stage.side_inputs):
                runnable_stages.append(stage)
            has_work = self._pending_inputs[stage.id] or self._running_counts[stage.id]
            if has_work or buffer in incomplete_buffers:
                incomplete_buffers.update(stage.output_buffers.values())
        return runnable_stages

    def _submit_bundles(self) -> None:
        slot_count = self._executor.get_slot_count()
        for stage in reversed(self._unblock_stages()):
            inputs = self._pending_inputs[stage.id]
            while inputs and self._running_counts.total() < _BUNDLES_PER_SLOT * slot_count:
                bundle_count = self._submitted_counts[stage.id] + len(inputs)
                chunk_count = max(1, _CHUNKS_PER_SLOT * slot_count // bundle_count)
                partitioning = Partitioning(self._partition_count, chunk_count)
                side_chunks = {buffer: self._side_chunks[buffer] for buffer in stage.side_inputs}
                self._executor.submit(Bundle(stage, partitioning, inputs.popleft(), side_chunks))
                self._running_counts[stage.id] += 1
                self._submitted_counts[stage.id] += 1
