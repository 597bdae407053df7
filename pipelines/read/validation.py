"""Rejects a whole file when quarantining its records would hide a configuration mistake."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from sievework.errors import UsageError
from sievework.pipelines.read import fields, streams
from sievework.pipelines.read.encodings import has_other_encoding
from sievework.pipelines.read.errors import describe_invalid_encoding, make_encoding_error
from sievework.pipelines.read.source import BAD_ENCODING, ReadContext, RowChunk
from sievework.pipelines.read.values import LAYOUT_COLUMN

_MIN_SAMPLE_BYTES = 1 << 16
_MAX_SAMPLE_BYTES = 1 << 24


def validate_file_start(chunks: Iterator[RowChunk], context: ReadContext) -> Iterator[RowChunk]:
    """Yield `chunks`, or raise `UsageError` if a sample has no valid record or text field."""
    field_names: dict[str, None] = {}  # an ordered set
    sample: list[RowChunk] = []
    byte_count = 0
    for chunk in chunks:
        sample.append(chunk)
        byte_count += chunk.byte_count
        names = chunk.rows.column_names if isinstance(chunk.rows, pa.Table) else chain(*chunk.rows)
        field_names |= dict.fromkeys(names)
        field_names.pop(LAYOUT_COLUMN, None)
        if byte_count >= _MAX_SAMPLE_BYTES:
            break
        if byte_count >= _MIN_SAMPLE_BYTES and context.has_text_field(field_names):
            break
    url, row_count = context.file.url, sum(len(chunk.lines) for chunk in sample)
    bad_records = [record for chunk in sample for record in chunk.bad_records]
    undecodable_lines = [record.line for record in bad_records if record.reason == BAD_ENCODING]
    if len(undecodable_lines) > row_count:
        raise UsageError(describe_invalid_encoding(f"{url}, line {undecodable_lines[0]},"))
    if bad_records and not row_count:
        record = bad_records[0]
        raise UsageError(f"{url} has no readable record. Line {record.line}: {record.detail}")
    if row_count and not context.has_text_field(field_names):
        raise fields.make_missing_text_error(url, field_names, context.settings)
    yield from sample
    yield from chunks


def validate_encoding(chunks: Iterator[RowChunk], context: ReadContext) -> Iterator[RowChunk]:
    """Yield `chunks`. At the first invalid UTF-8, raise if the file has another encoding."""
    file, is_checked = context.file, False
    for chunk in chunks:
        if not is_checked and any(record.reason == BAD_ENCODING for record in chunk.bad_records):
            is_checked = True
            if has_other_encoding(
                streams.decompress_stream(streams.open_input_file(file), file, context.settings)
            ):
                raise make_encoding_error(file.url)
        yield chunk
