"""Runs bundles as Ray tasks. Ray handles placement, retries, data transfer and spilling."""

import queue
import threading
import time
from collections.abc import Iterator, Mapping

import ray

from sievework.pipelines.runner.beam_harness import run_bundle
from sievework.pipelines.runner.graph import Bundle, BundleResult, Partitioning, Stage


def _fetch_chunk(chunk: object) -> bytes:
    return chunk if isinstance(chunk, bytes) else bytes(ray.get(chunk))


class _LazyChunks:
    """Side input chunks, which are fetched only when a DoFn iterates over them."""

    def __init__(self, chunks: list[object]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        return map(_fetch_chunk, self._chunks)


def _run_bundle_task(
    stage: Stage, partitioning: Partitioning, side_refs: Mapping[str, list[object]], *chunks: bytes
) -> Iterator[bytes | BundleResult]:
    """Yield the output chunks of a bundle, and then its result."""
    # Beam pushes output and a Ray generator is pulled. The bounded queue between them blocks the
    # DoFn until Ray has stored its earlier chunks.
    outputs: queue.Queue[bytes | BundleResult | BaseException] = queue.Queue(maxsize=2)

    def produce_outputs() -> None:
        try:
            side_chunks = {buffer: _LazyChunks(refs) for buffer, refs in side_refs.items()}
            outputs.put(run_bundle(stage, partitioning, chunks, side_chunks, outputs.put))
        except BaseException as error:
            outputs.put(error)

    threading.Thread(target=produce_outputs, daemon=True).start()
    while isinstance(output := outputs.get(), bytes):
        yield output
    if isinstance(output, BaseException):
        raise output
    yield output


_remote_bundle_task = ray.remote(max_retries=5, max_calls=0)(_run_bundle_task)


class RayExecutor:
    def __init__(self) -> None:
        self._running_tasks: dict[ray.ObjectRef, tuple[Bundle, ray.ObjectRefGenerator]] = {}
        self._stage_refs: dict[str, ray.ObjectRef] = {}
        self._slot_count, self._slot_count_expiry = 1, 0.0

    def get_slot_count(self) -> int:
        """Return the cluster's CPU count, which is cached for a second, since it can grow."""
        if time.monotonic() > self._slot_count_expiry:
            self._slot_count = max(1, int(ray.cluster_resources().get("CPU", 0)))
            self._slot_count_expiry = time.monotonic() + 1
        return self._slot_count

    def submit(self, bundle: Bundle) -> None:
        stage = bundle.stage
        if stage.id not in self._stage_refs:
            self._stage_refs[stage.id] = ray.put(stage)
        task = _remote_bundle_task.options(name=stage.name, **stage.resources)
        outputs = task.remote(
            self._stage_refs[stage.id], bundle.partitioning, bundle.side_chunks, *bundle.chunks
        )
        self._running_tasks[outputs.completed()] = bundle, outputs

    def wait_for_bundle(self) -> tuple[Bundle, list[object], BundleResult]:
        (completion_ref,), _ = ray.wait(list(self._running_tasks), fetch_local=False)
        bundle, outputs = self._running_tasks.pop(completion_ref)
        try:
            *chunk_refs, result_ref = outputs  # after a failure, `result_ref` holds the error
            return bundle, chunk_refs, ray.get(result_ref)
        except ray.exceptions.RayTaskError as error:
            # Callers catch the DoFn's exception. Ray's wrapper has the worker's traceback.
            raise error.cause from error

    def fetch(self, chunk: object) -> bytes:
        return _fetch_chunk(chunk)

    def cancel(self) -> None:
        """Cancel the tasks and wait for them to end, so that the caller can delete their files."""
        for _, outputs in self._running_tasks.values():
            ray.cancel(outputs, force=True)
        if completion_refs := list(self._running_tasks):
            ray.wait(completion_refs, num_returns=len(completion_refs), timeout=10)
        self._running_tasks.clear()
