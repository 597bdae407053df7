"""Runs bundles one at a time in the calling process."""

from collections import deque
from typing import cast

from sievework.pipelines.runner.beam_harness import run_bundle, shut_down_harnesses
from sievework.pipelines.runner.graph import Bundle, BundleResult


class InlineExecutor:
    def __init__(self, repeat_count: int) -> None:
        """Each bundle runs `repeat_count` extra times, which simulates retries."""
        self._repeat_count = repeat_count
        self._queue: deque[Bundle] = deque()

    def get_slot_count(self) -> int:
        return 1

    def submit(self, bundle: Bundle) -> None:
        self._queue.append(bundle)

    def wait_for_bundle(self) -> tuple[Bundle, list[object], BundleResult]:
        bundle = self._queue.popleft()
        chunks = cast("list[bytes]", bundle.chunks)
        side_chunks = cast("dict[str, list[bytes]]", bundle.side_chunks)
        for _ in range(1 + self._repeat_count):
            outputs: list[object] = []
            result = run_bundle(
                bundle.stage, bundle.partitioning, chunks, side_chunks, outputs.append
            )
        return bundle, outputs, result

    def fetch(self, chunk: object) -> bytes:
        return cast("bytes", chunk)

    def cancel(self) -> None:
        self._queue.clear()
        shut_down_harnesses()
