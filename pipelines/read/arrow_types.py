"""Converts Arrow columns to one canonical type for each logical type."""

from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.errors import UsageError
from sievework.store import arrays
from sievework.store.json_arrays import MAX_DEPTH, is_too_deep
from sievework.store.json_values import Nesting, decode_json, make_json_array

_BINARY_TYPE_PREDICATES = (
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)


class _UnsupportedTypeError(Exception):
    pass


def normalize_column(array: pa.Array[Any], name: str, url: str) -> pa.Array[Any]:
    """Return `array` in its canonical type. `name` and `url` are for the error message."""
    try:
        return _normalize_array(array, depth=0)
    except (_UnsupportedTypeError, pa.ArrowNotImplementedError) as error:
        raise UsageError(f"Cannot read the column `{name}` of {url}: {error}.") from None


def _normalize_array(array: pa.Array[Any], depth: int) -> pa.Array[Any]:
    data_type = array.type
    if depth > MAX_DEPTH:
        raise _UnsupportedTypeError(f"it is nested over {MAX_DEPTH} deep")
    if pa.types.is_union(data_type) or pa.types.is_interval(data_type):
        raise _UnsupportedTypeError(
            f"Parquet cannot store its type, {data_type}. Cast or remove it"
        )
    if data_type == pa.uuid():
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    if isinstance(array, pa.ExtensionArray):
        if isinstance(data_type, pa.JsonType):
            return _normalize_json(array.storage.cast(pa.string()), depth)
        return _normalize_array(array.storage, depth)
    if isinstance(array, pa.DictionaryArray):
        return _normalize_array(array.dictionary, depth).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        return _normalize_array(pc.run_end_decode(array), depth)
    if pa.types.is_large_string(data_type) or pa.types.is_string_view(data_type):
        return array.cast(pa.string())
    if any(predicate(data_type) for predicate in _BINARY_TYPE_PREDICATES):
        return array.cast(pa.binary())
    if isinstance(array, pa.StructArray):
        if not data_type.num_fields:  # Parquet has no empty struct
            return pa.nulls(len(array))
        children = [_normalize_array(child, depth + 1) for child in array.flatten()]
        return pa.StructArray.from_arrays(children, array.type.names, mask=array.is_null())
    return _normalize_lists(array, depth) if pa.types.is_nested(data_type) else array


def _normalize_lists(array: pa.Array[Any], depth: int) -> pa.Array[Any]:
    """Convert a map or any list layout to 32-bit offsets and normalised items."""
    is_map = pa.types.is_map(array.type)
    lists = cast(
        "pa.ListArray[Any]", array.view(pa.list_(array.type.field(0))) if is_map else array
    )
    lengths = arrays.to_numpy(pc.list_value_length(lists))
    offsets = pa.array(np.append(0, lengths.cumsum()), pa.int32())
    items = lists.flatten() if offsets[-1].as_py() else lists.values[:0]
    if is_map:  # the struct of a map's entries counts as its level
        keys, values = cast("pa.StructArray", _normalize_array(items, depth)).flatten()
        return pa.MapArray.from_arrays(offsets, keys, values, mask=array.is_null())
    return pa.ListArray.from_arrays(
        offsets, _normalize_array(items, depth + 1), mask=array.is_null()
    )


def _normalize_json(texts: pa.Array[Any], depth: int) -> pa.Array[Any]:
    try:
        values = [None if text is None else decode_json(text) for text in texts.to_pylist()]
    except ValueError, RecursionError:
        raise _UnsupportedTypeError("its type is JSON, but a value is not valid JSON") from None
    if is_too_deep(values, depth):
        raise _UnsupportedTypeError(f"it is nested over {MAX_DEPTH} deep")
    return make_json_array(values, Nesting(object_depth=2))  # this nesting keeps values unchanged
