"""Infers Arrow types for parsed JSON values, column by column."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sievework.store import columns
from sievework.store.json_values import JSON, TOP_LEVEL, Nesting, make_json_array

MAX_DEPTH = 32
_SCALAR_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


class SparseColumn(NamedTuple):
    """The values of one key, from the objects that have the key."""

    indices: Sequence[int]  # the ascending indices of those objects
    values: list[Any]


def split_by_key(objects: Sequence[dict[str, Any]]) -> dict[str, SparseColumn]:
    """Transpose `objects` into columns, in time linear in their total number of keys."""
    keys = dict.fromkeys(chain.from_iterable(objects))
    if sum(map(len, objects)) == len(keys) * len(objects):
        all_indices = range(len(objects))
        return {key: SparseColumn(all_indices, list(map(itemgetter(key), objects))) for key in keys}
    indices, values = defaultdict(list), defaultdict(list)
    for index, fields in enumerate(objects):
        for key, value in fields.items():
            indices[key].append(index)
            values[key].append(value)
    return {key: SparseColumn(indices[key], values[key]) for key in keys}


def is_nested_deeper(values: Sequence[Any], level_count: int) -> bool:
    """Return whether `values` has a value inside `level_count` nested lists or objects."""
    for _ in range(level_count):
        lists = [value for value in values if type(value) is list]
        objects = [value.values() for value in values if type(value) is dict]
        values = list(chain(*lists, *objects))
        if not values:
            return False
    return True


class TooDeepError(Exception):
    """A value is nested more than MAX_DEPTH levels deep."""


def is_too_deep(values: Sequence[Any], depth: int = 0) -> bool:
    """Return whether `values`, which are at nesting level `depth`, exceed MAX_DEPTH."""
    return is_nested_deeper(values, MAX_DEPTH + 1 - depth)


def scatter_values(array: pa.Array[Any], indices: Sequence[int], length: int) -> pa.Array:
    """Return an array of `length`, with the values of `array` at `indices` and nulls elsewhere."""
    if len(indices) == length:
        return array
    source_indices = np.full(length, -1, np.int32)
    source_indices[indices] = np.arange(len(indices))
    return array.take(pa.array(source_indices, pa.int32(), mask=source_indices < 0))


def to_array(values: list[Any], nesting: Nesting = TOP_LEVEL, depth: int = 1) -> pa.Array:
    """Return `values` as an array of their common type, or as JSON if they have none.

    `depth` is their nesting level. Raise TooDeepError if they exceed MAX_DEPTH.
    """
    types = set(map(type, values)) - {NoneType}
    if dict in types and nesting.allows_optional_keys and {} in values:
        # Parquet has no empty struct. The record's layout restores it.
        return to_array([None if value == {} else value for value in values], nesting, depth)
    if not types:
        return pa.nulls(len(values))
    if depth > MAX_DEPTH:
        raise TooDeepError
    if types == {int, float} and nesting.allows_mixed_numbers:
        types = {float}
    value_type = types.pop() if len(types) == 1 else None
    if value_type in _SCALAR_TYPES:
        try:
            return pa.array(values, _SCALAR_TYPES[value_type])
        except OverflowError, pa.ArrowInvalid:  # the type cannot represent a number exactly
            pass
    elif value_type is list:
        return _to_list_array(values, nesting, depth)
    elif value_type is dict and (structs := _to_struct_array(values, nesting, depth)) is not None:
        return structs
    if is_too_deep(values, depth):
        raise TooDeepError
    return make_json_array(values, nesting)


def _to_list_array(values: list[list[Any] | None], nesting: Nesting, depth: int) -> pa.Array:
    offsets = pa.array(accumulate((len(items or ()) for items in values), initial=0), pa.int32())
    items = list(chain.from_iterable(filter(None, values)))
    is_null = pa.array([value is None for value in values])
    return pa.ListArray.from_arrays(
        offsets, to_array(items, nesting.enter_list(), depth + 1), mask=is_null
    )


def _to_struct_array(values: list[Any], nesting: Nesting, depth: int) -> pa.Array | None:
    """Return the objects in `values` as structs, or None if their keys vary too much."""
    requires_equal_keys = not nesting.allows_optional_keys
    if requires_equal_keys and ({} in values or len(set(map(tuple, filter(None, values)))) > 1):
        return None
    objects = list(filter(None, values))
    fields = split_by_key(objects)
    if len(fields) > columns.MAX_STRUCT_FIELDS:
        return None
    child_nesting = nesting.enter_object()
    children = [
        scatter_values(
            to_array(field.values, child_nesting, depth + 1), field.indices, len(objects)
        )
        for field in fields.values()
    ]
    structs = pa.StructArray.from_arrays(children, list(fields))
    if len(objects) == len(values):
        return structs
    return scatter_values(
        structs, [index for index, value in enumerate(values) if value], len(values)
    )


def make_array(values: list[Any], data_type: pa.DataType) -> pa.Array:
    """Return `values` as an array of `data_type`. Unlike in `pa.array`, it may contain JSON."""
    if JSON.extension_name in str(data_type):
        return columns.widen_array(to_array(values), data_type)
    return pa.array(values, data_type)
