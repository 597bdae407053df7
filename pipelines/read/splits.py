"""Splits large files and groups small ones into tasks of similar size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from sievework.config import Config
from sievework.pipelines.read.encodings import detect_encoding
from sievework.pipelines.read.formats.json import is_json_lines
from sievework.pipelines.read.listing import DOCUMENT_FORMATS, InputFile
from sievework.pipelines.read.requirements import NO_REQUIREMENTS, InputRequirements
from sievework.pipelines.read.streams import DETECTION_BYTES, read_range
from sievework.store.model import Block, Masks

_MAX_STRIPES = 8  # each stripe decompresses the whole file
_TYPICAL_COMPRESSION_RATIO = 4
_FILE_OVERHEAD_BYTES = 16 << 10  # opening a file takes as long as reading this many bytes
_MIN_TASK_BYTES = 1 << 20
_MIN_SMALL_TASK_BYTES = 1 << 15


@dataclass(frozen=True)
class PendingInput:
    """A file to read, and how much of it earlier runs have consumed."""

    file: InputFile
    consumed_bytes: int = 0
    consumed_lines: int = 0
    masks: Masks = ()  # of consumed lines that are hashed again with the new ones


@dataclass(frozen=True)
class Split:
    """The lines that start in a byte range of a file, or else one stripe of the whole file."""

    pending_input: PendingInput
    file_index: int  # among the run's inputs
    start: int
    end: int
    is_ranged: bool = False
    stripe_index: int = 0  # see `ReadContext`
    stripe_count: int = 1

    @property
    def file(self) -> InputFile:
        return self.pending_input.file

    @property
    def size(self) -> int:
        return (self.end - self.start) // self.stripe_count

    @property
    def cost(self) -> int:
        """The estimated work of reading the split, in uncompressed bytes."""
        is_compressed = self.file.compression or self.file.format == "parquet"
        compression_ratio = _TYPICAL_COMPRESSION_RATIO if is_compressed else 1
        return self.size * compression_ratio + _FILE_OVERHEAD_BYTES


Task = tuple[Split, ...]


class SplitSummary(NamedTuple):
    """The data about a completed split from which the watermark is updated."""

    block: Block | None  # of the split's unconsumed bytes; None in all but the first stripe
    line_count: int  # in a ranged split, those that start in it; else those of the file
    head: str  # see `ConsumedInput.head`
    start: int = 0  # of `block`, in a ranged split
    masks: Masks | None = ()  # of its redacted values; None if they could not be located
    is_unguessable: bool = False  # it has so many redacted values that it needs no masks
    has_only_erased: bool = False


def plan_tasks(
    pending_inputs: Iterable[PendingInput],
    config: Config,
    worker_count: int,
    requirements: InputRequirements = NO_REQUIREMENTS,
    *,
    allow_byte_ranges: bool = True,
) -> list[Task]:
    """Divide `pending_inputs` into tasks, in input order.

    If `allow_byte_ranges` is false, the line numbers of every split are absolute.
    """
    pending_inputs = list(pending_inputs)
    total_cost = sum(
        Split(pending_input, 0, pending_input.consumed_bytes, pending_input.file.size).cost
        for pending_input in pending_inputs
    )
    min_cost = _MIN_SMALL_TASK_BYTES if requirements.needs_small_tasks else _MIN_TASK_BYTES
    target_cost = min(config.tuning.batch_bytes, max(total_cost // (2 * worker_count), min_cost))
    allow_byte_ranges = allow_byte_ranges and not requirements.needs_line_numbers
    tasks: list[list[Split]] = []
    remaining_cost = 0
    for file_index, pending_input in enumerate(pending_inputs):
        for split in _split_file(
            pending_input, file_index, config, target_cost, worker_count, allow_byte_ranges
        ):
            if split.is_ranged or split.stripe_count > 1:
                tasks.append([split])
                remaining_cost = 0
                continue
            if split.cost > remaining_cost:
                tasks.append([])
                remaining_cost = target_cost
            tasks[-1].append(split)
            remaining_cost -= split.cost
    return list(map(tuple, tasks))


def _split_file(
    pending_input: PendingInput,
    file_index: int,
    config: Config,
    target_cost: int,
    worker_count: int,
    allow_byte_ranges: bool,
) -> Iterator[Split]:
    file, offset = pending_input.file, pending_input.consumed_bytes
    whole_file = Split(pending_input, file_index, 0, file.size)
    if whole_file.cost <= target_cost or file.format in DOCUMENT_FORMATS:
        yield whole_file
    elif allow_byte_ranges and _supports_byte_ranges(file, config):
        byte_count = file.size - offset
        range_count = -(-byte_count // target_cost)
        bounds = (offset + byte_count * index // range_count for index in range(range_count + 1))
        for start, end in pairwise(bounds):
            yield Split(pending_input, file_index, start, end, is_ranged=True)
    else:
        stripe_count = min(
            worker_count, _MAX_STRIPES, whole_file.cost // config.tuning.batch_bytes + 1
        )
        for index in range(stripe_count):
            yield Split(
                pending_input,
                file_index,
                0,
                file.size,
                stripe_index=index,
                stripe_count=stripe_count,
            )


def _supports_byte_ranges(file: InputFile, config: Config) -> bool:
    """Return whether `file` is uncompressed JSON Lines in UTF-8."""
    if file.format != "json" or file.compression:
        return False
    head = read_range(file.url, 0, min(file.size, DETECTION_BYTES))
    is_utf8 = detect_encoding(head, config.input.encoding).startswith("utf-8")
    return is_utf8 and b"\n" in head and is_json_lines(head, config.input)
