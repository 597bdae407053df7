"""JSON Lines, JSON arrays, and JSON objects that span several lines."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec
import numpy as np

from sievework.config.models import Input
from sievework.errors import UsageError
from sievework.pipelines.read.encodings import is_valid_utf8
from sievework.pipelines.read.errors import make_truncation_error
from sievework.pipelines.read.fields import has_field
from sievework.pipelines.read.source import BadRecord, ReadContext, Row, RowChunk
from sievework.pipelines.read.streams import peek_head, transcode_to_utf8

_BAD_JSON = "bad_json"
_MIN_FLAT_JSON_BYTES = 1 << 15  # below this size, kernel load time exceeds the speedup
_decoder = msgspec.json.Decoder()
_MULTILINE_START = re.compile(rb"\s*(\[|\{\s*[\r\n]|\{[^\r\n]*[\[{,][ \t]*\r?\n(\s+[\"{\[]|\"))")
_LIST_OF_OBJECTS = re.compile(rb'": ?\[\{"')
_PREAMBLE = re.compile(rb"(?:\s*+(?:```\w*|//.*)\r?\n)++")  # code fences and comments
_IGNORED_LINE = re.compile(rb"\s*(```\w*|//.*)?\s*")
_STRING_OR_DELIMITER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[\]{}",])', re.S)


def read_json(context: ReadContext) -> Iterator[RowChunk]:
    head, stream = peek_head(transcode_to_utf8(context.stream, context.settings))
    if is_json_lines(head, context.settings):
        newline = b"\n" if b"\n" in head or b"\r" not in head else b"\r"
        return read_json_lines(context, stream, newline)
    content = _strip_preamble(head)
    stream.read(len(head) - len(content))
    return _read_multiline_json(context, stream, is_array=content.lstrip().startswith(b"["))


def is_json_lines(head: bytes, settings: Input) -> bool:
    """Return whether a file that starts with `head` has one record on each line."""
    content = _strip_preamble(head.removeprefix(codecs.BOM_UTF8))
    return not _MULTILINE_START.match(content) or _starts_with_conversation(content, settings)


def read_json_lines(
    context: ReadContext, stream: IO[bytes], newline: bytes = b"\n"
) -> Iterator[RowChunk]:
    """Parse `stream` in blocks of whole lines, each of which ends with `newline`."""
    partial_line: list[bytes] = []
    first_line = 1
    while True:
        data = stream.read(context.chunk_bytes)
        block_end = data.rfind(newline) + 1
        context.check_record_size(sum(map(len, partial_line)) + max(0, data.find(newline)))
        if data and not block_end:
            partial_line.append(data)
            continue
        block = b"".join([*partial_line, memoryview(data)[:block_end]])
        partial_line = [data[block_end:]]
        if not block:
            return
        if len(block) > context.settings.max_record_bytes:
            context.check_record_size(max(map(len, block.split(newline))))
        is_unterminated = not data  # the file's last line has no newline
        newline_count = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(newline))
        line_count = int(newline_count) + is_unterminated
        if context.claim_records(len(block), first_line + line_count - 1) and not block.isspace():
            block = block if newline == b"\n" else block.replace(newline, b"\n")
            chunk = _parse_block(block, first_line, line_count)
            if chunk.bad_records and is_unterminated:
                raise make_truncation_error(context.file.url)
            yield chunk
        first_line += line_count


def _strip_preamble(head: bytes) -> bytes:
    preamble = _PREAMBLE.match(head)
    return head[preamble.end() :] if preamble else head


def _starts_with_conversation(content: bytes, settings: Input) -> bool:
    """Return whether the first line of `content` is a list of turns, not an array of records."""
    try:
        value = _decoder.decode(content.lstrip().partition(b"\n")[0])
    except ValueError, RecursionError:
        return False
    return _is_conversation(value) and not has_field(value[0], settings.text)


def _is_conversation(value: Any) -> bool:
    turns = value if type(value) is list else []
    return bool(turns) and all(
        type(turn) is dict and ("role" in turn or {"from", "value"} <= turn.keys())
        for turn in turns
    )


def _parse_block(block: bytes, first_line: int, line_count: int) -> RowChunk:
    """Parse `block` with the fastest parser that accepts it."""
    lines = range(first_line, first_line + line_count)
    # `flat_json` would only copy a list of turns, for msgspec to parse it again.
    is_large = len(block) >= _MIN_FLAT_JSON_BYTES
    if is_large and not _LIST_OF_OBJECTS.search(block, 0, block.find(b"\n")):
        from sievework.pipelines.read.formats import flat_json

        if table := flat_json.parse_block(block, line_count):
            return RowChunk(table, lines, len(block))
    try:
        rows = _decoder.decode_lines(block)
        if len(rows) == line_count and set(map(type, rows)) == {dict}:
            return RowChunk(rows, lines, len(block))
    except ValueError, RecursionError:
        pass
    return _parse_each_line(block, first_line)


def _parse_each_line(block: bytes, first_line: int) -> RowChunk:
    rows, lines, bad_records = [], [], []
    for line_number, raw_record in enumerate(block.split(b"\n"), first_line):
        if _IGNORED_LINE.fullmatch(raw_record):
            continue
        record = _parse_record(raw_record, line_number)
        if isinstance(record, BadRecord):
            bad_records.append(record)
        else:
            rows.append(record)
            lines.append(line_number)
    return RowChunk(rows, lines, len(block), bad_records)


def _parse_record(raw_record: bytes, line_number: int) -> Row | BadRecord:
    try:
        try:
            value = _decoder.decode(raw_record)
        except ValueError:
            # Python's parser also accepts what Python writes: NaN, and lone surrogates.
            value = json.loads(
                raw_record.decode("utf-8-sig"), strict=False, parse_constant=_parse_constant
            )
            if not is_valid_utf8(json.dumps(value, ensure_ascii=False)):
                return BadRecord(
                    line_number, "bad_escape", "It has half of a UTF-16 surrogate pair.", raw_record
                )
    except UnicodeError:
        return BadRecord.from_invalid_utf8(line_number, raw_record)
    except RecursionError:
        return BadRecord.from_deep_nesting(line_number, raw_record)
    except ValueError as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "A number is too long"
        return BadRecord(line_number, _BAD_JSON, f"It is not valid JSON: {cause}.", raw_record)
    if isinstance(value, dict):
        return value
    if _is_conversation(value):
        return {"messages": value}
    return BadRecord(
        line_number, _BAD_JSON, "It is JSON, but not an object with fields.", raw_record
    )


def _parse_constant(name: str) -> float | None:
    """Parse NaN as null, since pandas writes missing values that way."""
    return None if name == "NaN" else float(name)


def _read_multiline_json(
    context: ReadContext, stream: IO[bytes], is_array: bool
) -> Iterator[RowChunk]:
    """Parse the items of an array, or else concatenated values, and number them as lines."""
    for record_number, raw_record in enumerate(_split_values(context, stream, is_array), 1):
        if not context.claim_records(len(raw_record), record_number):
            continue
        record = _parse_record(raw_record, record_number)
        if isinstance(record, BadRecord) and not is_array:
            raise UsageError(
                f"Cannot read value {record_number} of {context.file.url}. {record.detail}"
            )
        yield RowChunk.from_record(record, record_number, len(raw_record))


def _split_values(context: ReadContext, stream: IO[bytes], is_array: bool) -> Iterator[bytes]:
    """Yield the bytes of each record, so that memory use depends on the record, not the file."""
    record_depth = 1 if is_array else 0
    buffer, depth, start, offset = b"", 0, 0, 0
    while data := stream.read(max(context.chunk_bytes, len(buffer) - start)):
        buffer, offset, start = buffer[start:] + data, offset - start, 0
        for token in _STRING_OR_DELIMITER.finditer(buffer, offset):
            delimiter = token[1]
            if delimiter == b'"':  # a string that continues in the next read
                break
            offset = token.end()
            if delimiter is None:
                continue
            depth += (delimiter in b"[{") - (delimiter in b"]}")
            is_separator = (
                (is_array and depth == 1 and delimiter == b"[")
                or (depth == record_depth and delimiter == b",")
                or depth < record_depth
            )
            if is_separator or depth == record_depth == 0:
                value = buffer[start : offset - 1 if is_separator else offset].strip()
                context.check_record_size(len(value))
                if value:
                    yield value
                start = offset
        context.check_record_size(len(buffer) - start)
    if depth or not _IGNORED_LINE.fullmatch(buffer[start:]):
        raise make_truncation_error(context.file.url)
