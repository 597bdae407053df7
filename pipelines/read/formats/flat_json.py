"""The fast path for JSON Lines. It parses into Arrow without creating Python strings.

For an unsupported or invalid block, the caller falls back to the general parser.

The kernels read `data` at `offset`, and append field names and values to `output` at `size`.
`value_offsets` holds the bounds of those values. `cells[field, row]` is the index of a value, and
`field_table[field]` holds the bounds of the field's name and the types of its values.
"""

from typing import cast

import msgspec
import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from sievework.pipelines.kernels import bytewise
from sievework.pipelines.read.values import make_table
from sievework.store.json_arrays import SparseColumn, TooDeepError
from sievework.util.kernels import compile_kernel

_Bytes = NDArray[np.uint8]

_MAX_FIELDS = 64
_NAME_START, _NAME_END, _TYPE_FLAGS = range(3)  # the columns of `field_table`
_STRING, _NON_STRING = 1, 2  # type flags
_ABSENT, _NULL = -1, -2  # in `cells`, instead of a value's index
_INVALID = -1  # instead of an offset or a code point
_QUOTE, _BACKSLASH, _NEWLINE, _RETURN, _SPACE = b'"\\\n\r '
_BRACKET_TO_BRACE = 0x20  # the bit by which `[]` differ from `{}`
_UNESCAPE_TABLE = np.zeros(256, np.uint8)
_UNESCAPE_TABLE[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_VALUES = np.full(256, -1 << 20, np.int64)
_HEX_VALUES[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@njit(inline="always")
def _parse_code_unit(data: _Bytes, offset: int) -> int:
    """Parse four hexadecimal digits at `offset`. The result is negative if they are invalid."""
    code_unit: int = (
        _HEX_VALUES[data[offset]] << 12
        | _HEX_VALUES[data[offset + 1]] << 8
        | _HEX_VALUES[data[offset + 2]] << 4
        | _HEX_VALUES[data[offset + 3]]
    )
    return code_unit


@compile_kernel
def _copy_string(data: _Bytes, offset: int, output: _Bytes, size: int) -> tuple[int, int]:
    """Unescape up to the closing quote. Return the new `offset` or `_INVALID`, and `size`."""
    while True:
        copied_count = bytewise.copy_json_text(data, offset, output, size)
        offset, size = offset + copied_count, size + copied_count
        if copied_count == bytewise.CHUNK_BYTES:
            continue
        if data[offset] != _BACKSLASH:
            return (offset + 1 if data[offset] == _QUOTE else _INVALID), size
        output[size] = _UNESCAPE_TABLE[data[offset + 1]]
        if output[size]:
            offset, size = offset + 2, size + 1
            continue
        is_unicode_escape = data[offset + 1] == ord("u")
        code_point = _parse_code_unit(data, offset + 2) if is_unicode_escape else _INVALID
        offset += 6
        is_high_surrogate = 0xD800 <= code_point < 0xDC00
        if is_high_surrogate and data[offset] == _BACKSLASH and data[offset + 1] == ord("u"):
            high_bits, low_bits = code_point - 0xD800, _parse_code_unit(data, offset + 2) - 0xDC00
            code_point = (
                0x10000 + (high_bits << 10) + low_bits if 0 <= low_bits < 0x400 else _INVALID
            )
            offset += 6
        if code_point < 0 or 0xD800 <= code_point < 0xE000:
            return _INVALID, size
        continuation_count = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
        output[size] = (0, 0xC0, 0xE0, 0xF0)[
            continuation_count
        ] | code_point >> 6 * continuation_count
        for index in range(1, continuation_count + 1):
            output[size + index] = 0x80 | code_point >> 6 * (continuation_count - index) & 0x3F
        size += continuation_count + 1


@compile_kernel
def _copy_non_string(data: _Bytes, offset: int, output: _Bytes, size: int) -> tuple[int, int]:
    """Copy a JSON value to `output` verbatim. Return the new `offset` or `_INVALID`, and `size`."""
    depth, is_in_string = 0, False
    while is_in_string or depth or not (data[offset] == ord(",") or data[offset] == ord("}")):
        byte = data[offset]
        if byte == _NEWLINE or (byte == _BACKSLASH and data[offset + 1] == _NEWLINE):
            return _INVALID, size
        if byte == _BACKSLASH:
            output[size], offset, size = byte, offset + 1, size + 1
        elif byte == _QUOTE:
            is_in_string = not is_in_string
        elif not is_in_string:
            brace = byte | _BRACKET_TO_BRACE
            depth += (brace == ord("{")) - (brace == ord("}"))
        output[size], offset, size = data[offset], offset + 1, size + 1
    return offset, size


@njit(inline="always")
def _skip_whitespace(data: _Bytes, offset: int) -> int:
    while data[offset] == _SPACE or data[offset] == _RETURN:
        offset += 1
    return offset


@compile_kernel
def _find_field(
    output: _Bytes,
    start: int,
    end: int,
    field_table: NDArray[np.int64],
    field_count: int,
    expected_field: int,
) -> int:
    """Return the index of the field named `output[start:end]`, or `field_count` if it is new."""
    for attempt in range(field_count):
        field = (expected_field + attempt) % field_count
        name_start = field_table[field, _NAME_START]
        is_equal = field_table[field, _NAME_END] - name_start == end - start
        for index in range(end - start if is_equal else 0):
            is_equal &= output[name_start + index] == output[start + index]
        if is_equal:
            return field
    return field_count


@compile_kernel
def _scan_rows(
    data: _Bytes,
    output: _Bytes,
    value_offsets: NDArray[np.int32],
    cells: NDArray[np.int32],
    field_table: NDArray[np.int64],
) -> tuple[int, int]:
    """Parse `data` into `output`, `value_offsets`, `cells` and `field_table`.

    Return the field count and the value count, or (0, 0) if `data` is unsupported or invalid.
    """
    offset = size = field_count = value_count = 0
    for row in range(cells.shape[1]):
        field = -1
        if data[offset] != ord("{"):
            return 0, 0
        while field < 0 or data[offset] == ord(","):
            offset = _skip_whitespace(data, offset + 1)
            if data[offset] != _QUOTE:
                return 0, 0
            offset, end = _copy_string(data, offset + 1, output, size)
            field = _find_field(output, size, end, field_table, field_count, field + 1)
            if offset < 0 or field == _MAX_FIELDS or data[offset] != ord(":"):
                return 0, 0
            if field == field_count:  # a new name is stored as a value that no cell refers to
                field_table[field, _NAME_START], field_table[field, _NAME_END] = size, end
                cells[field] = _ABSENT
                field_count += 1
                value_count += 1
                value_offsets[value_count] = size = end
            if cells[field, row] != _ABSENT:  # a repeated key
                return 0, 0
            offset = _skip_whitespace(data, offset + 1)
            is_string = data[offset] == _QUOTE
            if is_string:
                offset, end = _copy_string(data, offset + 1, output, size)
            else:
                offset, end = _copy_non_string(data, offset, output, size)
            if offset < 0:
                return 0, 0
            if (
                not is_string
                and end - size == 4
                and output[size] == ord("n")
                and output[size + 1] == ord("u")
                and output[size + 2] == output[size + 3] == ord("l")
            ):
                cells[field, row] = _NULL
            else:
                cells[field, row] = value_count
                field_table[field, _TYPE_FLAGS] |= _STRING if is_string else _NON_STRING
                value_count += 1
                value_offsets[value_count] = size = end
            offset = _skip_whitespace(data, offset)
        if data[offset] != ord("}"):
            return 0, 0
        offset = _skip_whitespace(data, offset + 1)
        if data[offset] != _NEWLINE:
            return 0, 0
        offset += 1
    return field_count, value_count


@compile_kernel
def _gather_values(
    output: _Bytes, value_offsets: NDArray[np.int32], cells: NDArray[np.int32]
) -> tuple[NDArray[np.int32], _Bytes]:
    """Return the offsets and bytes of one field's `cells`. Arrow's `take` reallocates often."""
    offsets = np.zeros(len(cells) + 1, np.int32)
    for row, cell in enumerate(cells):
        length = value_offsets[cell + 1] - value_offsets[cell] if cell >= 0 else 0
        offsets[row + 1] = offsets[row] + length
    data = np.empty(offsets[-1], np.uint8)
    for row, cell in enumerate(cells):
        target = data[offsets[row] : offsets[row + 1]]
        source = output[value_offsets[max(cell, 0)] :]
        for index in range(len(target)):
            target[index] = source[index]
    return offsets, data


def parse_block(block: bytes, line_count: int) -> pa.Table | None:
    """Parse the `line_count` whole lines in `block`. Return None if it is unsupported."""
    data = np.frombuffer(block + b"\n" * (2 * bytewise.CHUNK_BYTES), np.uint8)
    output, value_offsets = np.empty(len(data), np.uint8), np.empty(len(data) // 2, np.int32)
    cells = np.empty((_MAX_FIELDS, line_count), np.int32)
    field_table = np.zeros((_MAX_FIELDS, 3), np.int64)
    value_offsets[0] = 0
    field_count, value_count = _scan_rows(data, output, value_offsets, cells, field_table)
    if not field_count:
        return None
    values = pa.StringArray.from_buffers(
        value_count, pa.py_buffer(value_offsets), pa.py_buffer(output)
    )
    columns: dict[str, SparseColumn | pa.Array] = {}
    try:
        values.validate(full=True)
        for field, (start, end, type_flags) in enumerate(field_table[:field_count].tolist()):
            if type_flags == _STRING | _NON_STRING:
                return None
            name = output[start:end].tobytes().decode()
            columns[name] = _make_column(output, value_offsets, cells[field], type_flags == _STRING)
        return make_table(columns, line_count)
    except ValueError, RecursionError, TooDeepError:
        return None


def _make_column(
    output: _Bytes, value_offsets: NDArray[np.int32], cells: NDArray[np.int32], is_string: bool
) -> SparseColumn | pa.Array:
    """Return one field's values: as Arrow if they are strings with no explicit null."""
    offsets, data = _gather_values(output, value_offsets, cells)
    validity = np.packbits(cells >= 0, bitorder="little")
    column = pa.StringArray.from_buffers(
        len(cells), pa.py_buffer(offsets), pa.py_buffer(data), pa.py_buffer(validity)
    )
    if is_string and not (cells == _NULL).any():
        return column
    rows = np.flatnonzero(cells != _ABSENT)
    if is_string:
        return SparseColumn(rows.tolist(), column.take(rows).to_pylist())
    texts = cast("list[str]", column.fill_null("null").take(rows).to_pylist())
    return SparseColumn(rows.tolist(), list(map(msgspec.json.decode, texts)))
