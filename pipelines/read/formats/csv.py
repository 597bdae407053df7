"""CSV and TSV. Every cell stays text, so that `007` and `1.10` are not changed."""

import csv
import io
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import numpy as np

from sievework.errors import UsageError
from sievework.pipelines.read.encodings import is_valid_utf8
from sievework.pipelines.read.errors import make_encoding_error
from sievework.pipelines.read.fields import make_header_error
from sievework.pipelines.read.formats import regular_csv, tsv
from sievework.pipelines.read.source import BadRecord, ReadContext, Row, RowChunk
from sievework.pipelines.read.streams import peek_head, transcode_to_utf8

_SEPARATORS = ",\t;|"
_HEADER_SEARCH_LINES = 50
_LOSSLESS_UTF8 = "utf-8", "surrogateescape"


class _Header(NamedTuple):
    last_line: int
    separator: str
    is_padded: bool  # a space follows each separator
    names: list[str]
    is_quoted: bool = True


def read_csv(context: ReadContext) -> Iterator[RowChunk]:
    """Parse with Arrow up to the first irregular quote, and then with the `csv` module."""
    stream, lines, head_lines = _open_text(context)
    if not "".join(head_lines).strip():
        return
    csv.field_size_limit(1 << 30)
    header = _find_header(head_lines, context)
    if header.separator == "\t" and not head_lines[header.last_line - 1].rstrip().endswith('"'):
        data_lines = chain(head_lines[header.last_line :], lines)
        header = header._replace(is_quoted=tsv.is_quoted(data_lines, len(header.names)))
        stream.detach()
        context.stream.seek(0)
        stream, lines, head_lines = _open_text(context)
    unparsed_text, line_number = "".join(head_lines[header.last_line :]), header.last_line + 1
    if all(header.names) and not header.is_padded:
        unparsed_text, line_number = yield from _read_blocks(
            unparsed_text, stream, line_number, header, context
        )
    remaining_lines = chain(io.StringIO(unparsed_text + next(lines, ""), newline=""), lines)
    yield from _read_rows(remaining_lines, line_number, header, context, context.claim_records)


def _open_text(context: ReadContext) -> tuple[io.TextIOWrapper, Iterator[str], list[str]]:
    """Return the file as a text stream, an iterator of its remaining lines, and its first lines."""
    _, binary_stream = peek_head(transcode_to_utf8(context.stream, context.settings))
    stream = io.TextIOWrapper(binary_stream, *_LOSSLESS_UTF8, newline="")
    lines = iter(lambda: stream.readline(context.settings.max_record_bytes + 1), "")
    head_lines = list(islice(lines, _HEADER_SEARCH_LINES))
    context.check_record_size(max(map(len, head_lines), default=0))
    return stream, lines, head_lines


def _read_blocks(
    prefix: str, stream: TextIO, line_number: int, header: _Header, context: ReadContext
) -> Generator[RowChunk, None, tuple[str, int]]:
    """Parse `prefix` and `stream` in blocks, while quoting determines the record boundaries.

    Return the text that was read but not parsed, and its line number.
    """
    buffer, dialect = prefix.encode(*_LOSSLESS_UTF8), (header.separator, header.is_quoted)
    while text := stream.read(max(context.chunk_bytes, len(buffer))):
        buffer += text.encode(*_LOSSLESS_UTF8)
        if not (boundaries := regular_csv.find_record_ends(buffer, *dialect)):
            break
        record_ends, line_counts = boundaries
        context.check_record_size(np.diff(record_ends, prepend=0, append=len(buffer) - 1).max())
        if not len(record_ends):
            continue
        block, buffer = buffer[: record_ends[-1]], buffer[record_ends[-1] :]
        if context.claim_records(len(block), line_number + int(line_counts[-1]) - 1):
            if table := regular_csv.parse_block(block, len(record_ends), header.names, *dialect):
                yield RowChunk(
                    table, [line_number, *(line_number + line_counts[:-1]).tolist()], len(block)
                )
            else:
                lines = io.StringIO(block.decode(*_LOSSLESS_UTF8), newline="")
                yield from _read_rows(lines, line_number, header, context, lambda *_: True)
        line_number += int(line_counts[-1])
    return buffer.decode(*_LOSSLESS_UTF8), line_number


def _read_rows(
    lines: Iterable[str],
    line_number: int,
    header: _Header,
    context: ReadContext,
    claim_records: Callable[[int, int], bool],
) -> Iterator[RowChunk]:
    """Parse `lines`, which start at `line_number`, with the `csv` module."""
    record_lines: list[str] = []
    record_size = 0

    def track_lines() -> Iterator[str]:
        nonlocal record_size
        for text in lines:
            record_lines.append(text)
            record_size += len(text)
            context.check_record_size(record_size)
            yield text

    reader = csv.reader(
        track_lines(),
        delimiter=header.separator,
        skipinitialspace=header.is_padded,
        quoting=csv.QUOTE_MINIMAL if header.is_quoted else csv.QUOTE_NONE,
        strict=True,
    )
    try:
        for cells in reader:
            last_line = line_number + len(record_lines) - 1
            if claim_records(record_size, last_line) and _is_data_row(cells, header):
                record = _make_record(cells, header, line_number, "".join(record_lines))
                yield RowChunk.from_record(record, line_number, record_size)
            line_number, record_size = last_line + 1, 0
            record_lines.clear()
    except csv.Error as error:
        raise UsageError(
            f"{context.file.url}, line {line_number}: {error}. A quote is not closed or not "
            "doubled there, or the file is truncated."
        ) from None


def _find_header(head_lines: list[str], context: ReadContext) -> _Header:
    """Return the first header in `head_lines` that contains the text field, for any separator."""
    candidates = [
        max(
            (_parse_header(head_lines, index, separator) for separator in _SEPARATORS),
            key=lambda header: (context.has_text_field(header.names), len(header.names)),
        )
        for index in range(len(head_lines))
    ]
    header = next((header for header in candidates if context.has_text_field(header.names)), None)
    names = (header or max(candidates[:5], key=lambda header: len(header.names))).names
    if not is_valid_utf8("".join(names)):
        raise make_encoding_error(context.file.url)
    if header is None:
        raise make_header_error(context.file.url, names, context.settings)
    return header._replace(names=_make_names_unique(names))


def _parse_header(lines: list[str], index: int, separator: str) -> _Header:
    """Parse a header at `lines[index]`. It spans several lines if a quoted name has a newline."""
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    reader = csv.reader(lines[index:], strict=True, **dialect)
    try:
        cells, line_count = next(reader, []), reader.line_num
    except csv.Error:
        cells, line_count = next(csv.reader([lines[index]], **dialect), []), 1
    is_padded = f"{separator} " in lines[index]
    return _Header(index + line_count, separator, is_padded, [cell.strip() for cell in cells])


def _make_names_unique(names: list[str]) -> list[str]:
    """Append the column number to each name that repeats an earlier one."""
    return [
        f"{name}_{index + 1}" if name and name in names[:index] else name
        for index, name in enumerate(names)
    ]


def _is_data_row(cells: list[str], header: _Header) -> bool:
    """Return False for a blank row, a repeated header and a Markdown code fence."""
    has_content = any(cell.strip() for cell in cells)
    return has_content and cells != header.names and cells != ["```"]


def _make_record(
    cells: list[str], header: _Header, line_number: int, raw_text: str
) -> Row | BadRecord:
    names = header.names
    if not is_valid_utf8(raw_text):
        return BadRecord.from_invalid_utf8(line_number, raw_text.encode(*_LOSSLESS_UTF8))
    if len(names) == 1:  # the writer of a single column may have used another separator
        cells = [header.separator.join(cells)]
    if any(cell.strip() for cell in cells[len(names) :]):
        detail = f"It has {len(cells)} cells, and the header has {len(names)}."
        return BadRecord(line_number, "bad_row", detail, raw_text.encode())
    columns = enumerate(zip(names, cells, strict=False), 1)
    return {name or f"column_{number}": cell for number, (name, cell) in columns if name or cell}
