"""Aligns the byte range of a split to whole lines."""

import codecs
import io
from typing import IO, NamedTuple, cast

import pyarrow as pa

from sievework.config.models import Input
from sievework.pipelines.read.source import make_record_size_error
from sievework.pipelines.read.splits import Split
from sievework.pipelines.read.streams import hash_bytes, read_range
from sievework.store.model import Block

_INITIAL_LOOKAHEAD_BYTES = 64 << 10


class AlignedRange(NamedTuple):
    stream: IO[bytes]  # the lines that start in the range
    block: Block | None  # it ends with a whole line, so one split knows all its redacted values
    block_start: int


def read_aligned_range(split: Split, settings: Input) -> AlignedRange:
    """Read the lines that start in the byte range of `split`."""
    file = split.file
    lookbehind_bytes = min(1, split.start)  # to detect a line that starts at `split.start`
    lookahead_bytes = _INITIAL_LOOKAHEAD_BYTES
    offset = split.start - lookbehind_bytes
    data = read_range(file.url, offset, min(file.size, split.end + lookahead_bytes))
    last_index = split.end - 1 - offset
    lines_start = data.find(b"\n", 0, last_index) + 1 if lookbehind_bytes else 0
    has_lines = lines_start > 0 or not lookbehind_bytes
    is_first_range = split.start == split.pending_input.consumed_bytes
    if not (has_lines or is_first_range):
        return AlignedRange(io.BytesIO(), None, split.end)

    while (
        newline_index := data.find(b"\n", last_index)
    ) < 0 and split.end + lookahead_bytes < file.size:
        if lookahead_bytes > settings.max_record_bytes:
            raise make_record_size_error(file.url, settings)
        read_end = min(file.size, split.end + 4 * lookahead_bytes)
        data += read_range(file.url, split.end + lookahead_bytes, read_end)
        lookahead_bytes *= 4
    end = newline_index + 1 or len(data)
    block_start = lookbehind_bytes if is_first_range else lines_start
    block = Block(end=offset + end, hash=hash_bytes(memoryview(data)[block_start:end]))
    if not has_lines:
        lines_start = end
    elif not lines_start and data.startswith(codecs.BOM_UTF8):
        lines_start = len(codecs.BOM_UTF8)
    stream = pa.BufferReader(memoryview(data)[lines_start:end])  # `io.BytesIO` would copy
    return AlignedRange(cast("IO[bytes]", stream), block, offset + block_start)
