"""Converts parsed JSON to Arrow, with layouts for the details that Arrow's types lose."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import pyarrow as pa

from sievework.store import columns
from sievework.store.json_arrays import SparseColumn, scatter_values, split_by_key, to_array
from sievework.store.json_values import TOP_LEVEL, Nesting, is_integral_float
from sievework.store.layouts import Operation, Path, format_entry

LAYOUT_COLUMN = "\0layout"  # in a reader's table; null in rows that were not read from JSON


def to_table(rows: list[dict[str, Any]]) -> pa.Table:
    return make_table(split_by_key(rows), len(rows))


def make_table(fields: Mapping[str, SparseColumn | pa.Array], row_count: int) -> pa.Table:
    """Return `fields` as a table with a layout column. An Arrow array's nulls mean absent keys."""
    columns.check_column_count(len(fields))
    arrays = {
        name: to_array(field.values) if isinstance(field, SparseColumn) else field
        for name, field in fields.items()
    }
    schema = columns.limit_nesting(pa.schema((name, array.type) for name, array in arrays.items()))
    for (name, field), data_type in zip(fields.items(), schema.types, strict=True):
        if isinstance(field, SparseColumn):
            arrays[name] = scatter_values(
                columns.widen_array(arrays[name], data_type), field.indices, row_count
            )
    layouts = [""] * row_count
    for name in sorted(fields):
        if isinstance(field := fields[name], SparseColumn):
            for index, entries in _generate_column_entries(name, field):
                layouts[index] += entries
    return pa.table(arrays | {LAYOUT_COLUMN: pa.array(layouts, pa.string())})


def _generate_column_entries(name: str, column: SparseColumn) -> Iterator[tuple[int, str]]:
    """Yield row indices, each with its layout entries for the top-level field `name`."""
    types = set(map(type, column.values))
    if types == {int}:
        entry = format_entry(Operation.INTEGER, [name])
        yield from ((index, entry) for index in column.indices)
    elif not (types <= {str, bool} or (types == {list} and _has_lossless_items(column.values))):
        for index, value in zip(*column, strict=True):
            if type(value) is not str:
                yield index, "".join(_generate_value_entries(value, [name], TOP_LEVEL))


def _has_lossless_items(lists: list[list[Any]]) -> bool:
    """Return True if a quick test shows that the items of `lists` need no layout entries."""
    items = list(chain.from_iterable(lists))
    types = set(map(type, items))
    if types == {dict}:
        return all(items) and None not in chain.from_iterable(map(dict.values, items))
    return types.isdisjoint({dict, list})


def _generate_value_entries(value: Any, path: Path, nesting: Nesting) -> Iterator[str]:
    """Yield the layout entries that restore `value`, which is at `path`, from its Arrow form."""
    if value is None or (value == {} and nesting.allows_optional_keys):
        yield format_entry(Operation.SET, path, value)
    elif type(value) is int and nesting.allows_mixed_numbers:
        yield format_entry(Operation.INTEGER, path)
    elif type(value) is float and nesting.allows_mixed_numbers and is_integral_float(value):
        yield format_entry(Operation.FLOAT, path)
    elif type(value) is list and nesting.allows_optional_keys:
        for index, item in enumerate(value):
            if type(item) is list or (type(item) is dict and (not item or None in item.values())):
                yield from _generate_value_entries(item, [*path, index], nesting.enter_list())
    elif type(value) is dict and nesting.allows_optional_keys:
        for key, item in value.items():
            if item is None or type(item) in (int, float):
                yield from _generate_value_entries(item, [*path, key], nesting.enter_object())
