"""Parquet files."""

import io
from collections.abc import Iterator
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from sievework.pipelines.read.formats.arrow import MAX_CHUNK_BYTES, make_chunk, read_record_batches
from sievework.pipelines.read.source import ReadContext, RowChunk
from sievework.store.features import read_features

_MAX_CHUNK_ROWS = 1024  # dictionary encoding makes a row group look smaller than it is
_MAX_UNITS_PER_ROW_GROUP = 8  # a larger row group is shared between stripes


def read_parquet(context: ReadContext) -> Iterator[RowChunk]:
    stream = io.BytesIO(context.stream.read()) if context.file.compression else context.stream
    file = _open_parquet(stream)
    context.progress.features = read_features(file.schema_arrow)
    for index in range(file.num_row_groups):
        row_group, line_number = file.metadata.row_group(index), context.line_count + 1
        byte_count = max(1, row_group.total_byte_size)
        chunk_rows = min(_MAX_CHUNK_ROWS, row_group.num_rows * MAX_CHUNK_BYTES // byte_count)
        batches = file.iter_batches(max(1, chunk_rows), [index], use_threads=False)
        if byte_count > _MAX_UNITS_PER_ROW_GROUP * context.stripe_unit_bytes:
            yield from read_record_batches(context, batches)
        elif context.claim_records(byte_count, context.line_count + row_group.num_rows):
            for batch in batches:
                yield make_chunk(context, batch, line_number)
                line_number += len(batch)


def _open_parquet(stream: IO[bytes]) -> pq.ParquetFile:
    """Open `stream`, with Spark's INT96 times in microseconds unless they need nanoseconds.

    Dates such as 9999-12-31 overflow nanoseconds.
    """
    open_file = partial(pq.ParquetFile, stream, buffer_size=1 << 20, pre_buffer=False)
    file = open_file()
    leaf_columns = map(file.schema.column, range(file.metadata.num_columns))
    int96_paths = [column.path for column in leaf_columns if column.physical_type == "INT96"]
    if not int96_paths:
        return file
    microsecond_file = open_file(coerce_int96_timestamp_unit="us")
    batches = (reader.iter_batches(columns=int96_paths) for reader in (file, microsecond_file))
    has_nanoseconds = False
    for nanosecond_batch, microsecond_batch in zip(*batches, strict=True):
        try:
            truncated_batch = microsecond_batch.cast(nanosecond_batch.schema)
        except pa.ArrowInvalid:  # a time is out of range
            return microsecond_file
        has_nanoseconds |= not truncated_batch.equals(nanosecond_batch)
    return file if has_nanoseconds else microsecond_file
