"""Converts between Arrow columns and NumPy arrays, and selects or replaces rows."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

Mask = NDArray[np.bool_]
type Column = pa.Array[Any] | pa.ChunkedArray[Any]
# A parameter type for columns. The stubs type many `pyarrow.compute` results as possibly scalar.
type ColumnLike = Column | pa.Scalar[Any]
type Integers = Sequence[int] | NDArray[np.integer[Any]]

_OFFSET_BYTES = 4


def make_nulls(length: int, data_type: pa.DataType) -> pa.Array:
    """Call `pa.nulls`, whose stubs do not accept a type that is only known at run time."""
    return pa.nulls(length, data_type)  # type: ignore[call-overload, no-any-return]


def combine_chunks(column: ColumnLike) -> pa.Array:
    """Return `column` as one array. It is copied only if it has several chunks."""
    if isinstance(column, pa.ChunkedArray):
        if not column.num_chunks:  # `combine_chunks` fails if the type contains JSON
            return make_nulls(0, column.type)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return cast("pa.Array", column)


def split_lists(column: Column) -> tuple[NDArray[np.int32], pa.Array]:
    """Return the offsets of a list or map column, starting at 0, and the items that they index."""
    lists = cast("pa.ListArray[Any]", combine_chunks(column))
    offsets = lists.offsets.to_numpy() if len(lists) else np.zeros(1, np.int32)
    return offsets - offsets[0], lists.values[offsets[0] : offsets[-1]]


def flatten_struct_lists(column: Column) -> tuple[pa.StructArray, NDArray[np.int64]]:
    """Return the items of a column of lists of structs, and the row index of each item."""
    lists = cast("pa.ListArray[Any]", combine_chunks(column))
    return cast("pa.StructArray", lists.flatten()), to_numpy(lists.value_parent_indices())


def list_struct_fields(column: Column) -> list[tuple[str, pa.Array]]:
    """Return the name and values of each field of a struct column. Nulls propagate."""
    structs = cast("pa.StructArray", combine_chunks(column))
    return list(zip(structs.type.names, structs.flatten(), strict=True))


def _fill_nulls(column: ColumnLike, value: int) -> pa.Array:
    column = cast("Column", column)
    # `fill_null` copies the column even if it has no nulls.
    return combine_chunks(column.fill_null(value) if column.null_count else column)


def to_mask(column: ColumnLike) -> Mask:
    """Convert a boolean column to NumPy. A null becomes False."""
    return np.asarray(_fill_nulls(column, False).to_numpy(zero_copy_only=False))


def to_numpy(column: ColumnLike) -> NDArray[Any]:
    """Convert a numeric column to NumPy. A null becomes 0."""
    return np.asarray(_fill_nulls(column, 0).to_numpy())


def is_in(column: ColumnLike, values: Iterable[Any]) -> Mask:
    """Return the mask of the rows of `column` whose value is in `values`. A null never matches."""
    value_set = pa.array(values, column.type)
    return to_mask(pc.is_in(cast("Column", column), value_set, skip_nulls=True))


def get_utf8_buffers(strings: ColumnLike) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Return read-only views of the bytes of `strings`, and of its `len(strings) + 1` offsets."""
    array = combine_chunks(strings)
    _, offset_buffer, data_buffer = array.buffers()
    offset_bytes = offset_buffer if len(array) else bytes(_OFFSET_BYTES * (array.offset + 1))
    assert offset_bytes is not None
    offsets = np.frombuffer(offset_bytes, np.int32, len(array) + 1, _OFFSET_BYTES * array.offset)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    # Numba would compile a second signature for writable arrays.
    data.flags.writeable = offsets.flags.writeable = False
    return data, offsets


def to_matrix(column: Column, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """View a fixed-size binary column as a matrix of `dtype`, with one row for each value."""
    array, byte_width = combine_chunks(column), column.type.byte_width
    buffer = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    data = buffer[array.offset * byte_width :][: len(array) * byte_width]
    return np.asarray(data.reshape(len(array), byte_width).view(dtype))


def from_matrix(matrix: NDArray[Any]) -> pa.Array:
    """Return a fixed-size binary array with one value for each row of `matrix`."""
    data_type = pa.binary(matrix.shape[1] * matrix.itemsize)
    buffer = pa.py_buffer(np.ascontiguousarray(matrix).tobytes())
    return pa.Array.from_buffers(data_type, len(matrix), [None, buffer])


def filter_rows(table: pa.Table, row_mask: Mask) -> pa.Table:
    """Return the rows of `table` that `row_mask` selects, without a copy if it selects all."""
    return table if row_mask.all() else table.filter(row_mask)


def replace_values(column: ColumnLike, indices: Integers, values: Iterable[Any]) -> Any:
    """Return `column` with `values` at the ascending `indices`, as an array or a chunked array."""
    column = cast("Column", column)
    if not len(indices):
        return column
    if isinstance(values, pa.Array | pa.ChunkedArray) and values.type == column.type:
        replacements = combine_chunks(values)
    else:
        replacements = pa.array(values, column.type)
    if len(indices) == len(column):
        return replacements
    source_indices = np.arange(len(column))
    source_indices[indices] = len(column) + np.arange(len(indices))
    return pa.concat_arrays([combine_chunks(column), replacements]).take(source_indices)


def keep_values_where(column: ColumnLike, row_mask: Mask) -> pa.Array:
    """Return `column` with nulls where `row_mask` is False.

    Unlike `pc.if_else`, it accepts every type.
    """
    array = combine_chunks(column)
    if row_mask.all():
        return array
    return array.take(pa.array(np.arange(len(row_mask)), pa.int64(), mask=~row_mask))
