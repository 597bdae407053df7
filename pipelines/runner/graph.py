"""The types that the bundle scheduler, the executors and the workers share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

IMPULSE_BUFFER = "impulse"
COLLECTED_BUFFER = "collected"


class Grouping(NamedTuple):
    """Describes the input of a GroupByKey."""

    coder_id: str
    windowing_id: str


@dataclass(frozen=True)
class Stage:
    """Fused transforms that read one buffer and write others."""

    id: str
    name: str
    descriptor: bytes  # a serialised ProcessBundleDescriptor
    input_buffer: str
    side_inputs: Mapping[str, str]  # buffer -> coder id
    output_buffers: Mapping[str, str]  # id of the writing transform -> buffer
    resources: Mapping[str, float] = field(default_factory=dict)  # options of a Ray task
    grouping: Grouping | None = None


def is_grouped(buffer: str) -> bool:
    """Return whether `buffer` is the input of a GroupByKey."""
    return buffer.startswith("group:")


@dataclass(frozen=True)
class Partitioning:
    """How a bundle divides its output into chunks."""

    partition_count: int  # hash partitions of a GroupByKey
    chunk_count: int  # the maximum number of chunks of an ungrouped output


class BundleResult(NamedTuple):
    """What a bundle reports after its last chunk."""

    destinations: list[tuple[str, int]]  # the buffer and partition of each chunk
    residuals: list[bytes]  # work that a splittable DoFn deferred
    metrics: list[bytes]
    warnings: list[tuple[str, type[Warning]]]


class Bundle(NamedTuple):
    """A stage with its input. The chunks are handles that only the executor can resolve."""

    stage: Stage
    partitioning: Partitioning
    chunks: list[object]
    side_chunks: Mapping[str, list[object]]


class Executor(Protocol):
    """Runs bundles."""

    def get_slot_count(self) -> int:
        """Return how many bundles can currently run in parallel."""

    def submit(self, bundle: Bundle) -> None: ...

    def wait_for_bundle(self) -> tuple[Bundle, list[object], BundleResult]:
        """Return the next bundle that finishes, the handles of its chunks, and its result."""

    def fetch(self, chunk: object) -> bytes:
        """Return the content of the handle `chunk`."""

    def cancel(self) -> None:
        """Stop all running bundles."""
