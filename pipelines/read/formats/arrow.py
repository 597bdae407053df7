"""Arrow's IPC file and stream formats, and the record batches of any columnar format."""

import io
from collections.abc import Iterable, Iterator
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from sievework.errors import UsageError
from sievework.pipelines.read.arrow_types import normalize_column
from sievework.pipelines.read.source import ReadContext, RowChunk
from sievework.pipelines.read.streams import peek_head
from sievework.store.features import read_features

MAX_CHUNK_BYTES = 8 << 20
_MAX_CHUNK_ROWS = 50_000
_ARROW_FILE_MAGIC = b"ARROW1\0\0"


def read_arrow(context: ReadContext) -> Iterator[RowChunk]:
    head, stream = peek_head(context.stream)
    if head.startswith(_ARROW_FILE_MAGIC):  # the file format is this magic, a stream and a footer
        stream.read(len(_ARROW_FILE_MAGIC))
    reader = pa.ipc.open_stream(cast("io.IOBase", stream))
    context.progress.features = read_features(reader.schema)
    return read_record_batches(context, reader)


def read_record_batches(
    context: ReadContext, batches: Iterable[pa.RecordBatch]
) -> Iterator[RowChunk]:
    """Slice `batches` into chunks, and yield those that belong to the split."""
    chunk_bytes = min(MAX_CHUNK_BYTES, context.stripe_unit_bytes)
    for batch in batches:
        chunk_rows = max(1, min(len(batch) * chunk_bytes // max(1, batch.nbytes), _MAX_CHUNK_ROWS))
        for start in range(0, len(batch), chunk_rows):
            rows, first_line = batch.slice(start, chunk_rows), context.line_count + 1
            if context.claim_records(rows.nbytes, context.line_count + len(rows)):
                yield make_chunk(context, rows, first_line)


def make_chunk(context: ReadContext, batch: pa.RecordBatch, first_line: int) -> RowChunk:
    """Validate `batch`, normalise its types, and number its rows from `first_line`."""
    url, names = context.file.url, batch.schema.names
    if len(set(names)) < len(names):
        raise UsageError(f"{url} has two columns with the same name. Rename one of them.")
    batch.validate(full=True)  # the kernels rely on valid UTF-8
    table = pa.table({name: normalize_column(batch[name], name, url) for name in names})
    for column in table.columns:
        if column.type in (pa.string(), pa.binary()):
            context.check_record_size(pc.max(pc.binary_length(column)).as_py() or 0)
    return RowChunk(table, range(first_line, first_line + len(table)), table.nbytes)
