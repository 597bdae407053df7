"""Merges the schemas of rows from different files and runs without loss, and edits columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.json import decode, encode

from sievework.errors import UsageError
from sievework.store import arrays
from sievework.store.json_values import (
    JSON,
    MAX_EXACT_INTEGER,
    TOP_LEVEL,
    Nesting,
    decode_column,
    format_value,
    make_json_array,
)
from sievework.store.tables import CLUSTER, RECORD, WEIGHT

MAX_COLUMNS = 2000
MAX_STRUCT_FIELDS = 256  # an object with more keys is a dictionary, and is stored as JSON
MAX_NESTED_COLUMNS = 2000  # Parquet columns within structs; each costs memory for every row
# The field metadata that lists "wide" paths: those with an integer that a float64 cannot
# represent, or with a timestamp outside the range of nanosecond timestamps.
_WIDE_PATHS_KEY = b"sievework.wide"
_NANOSECOND_YEARS = range(1678, 2262)
BASE_SCHEMA = pa.schema({"id": pa.string(), "text": pa.string(), RECORD: pa.int64()})
WEIGHT_SCHEMA = pa.schema({CLUSTER: pa.int64(), WEIGHT: pa.float32()})


def infer_schema(table: pa.Table) -> pa.Schema:
    """Return the schema of `table`, with the wide paths that `merge_schemas` needs as metadata."""
    return pa.schema(
        _make_field(
            name,
            column.type,
            {path for chunk in column.chunks for path in _find_wide_paths(chunk, "")},
        )
        for name, column in zip(table.column_names, table.columns, strict=True)
    )


def merge_schemas(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Return the narrowest schema that represents the values of all `schemas`.

    A field whose types are incompatible becomes JSON.
    """
    fields: dict[str, pa.Field[Any]] = {}
    for schema in schemas:
        for field in schema:
            merged_field = fields.setdefault(field.name, field)
            if not merged_field.equals(field, check_metadata=True):
                wide_paths = _get_wide_paths(merged_field) | _get_wide_paths(field)
                data_type = _merge_types(merged_field.type, field.type, TOP_LEVEL, "", wide_paths)
                fields[field.name] = _make_field(field.name, data_type, wide_paths)
        check_column_count(len(fields))
    return limit_nesting(pa.schema(sorted(fields.values(), key=lambda field: field.name == RECORD)))


def limit_nesting(schema: pa.Schema) -> pa.Schema:
    """Change the widest nested fields to JSON, until `schema` is within MAX_NESTED_COLUMNS."""
    nested_counts = [count_columns(field.type) - 1 for field in schema]
    while sum(nested_counts) > MAX_NESTED_COLUMNS:
        index = nested_counts.index(max(nested_counts))
        schema = schema.set(index, pa.field(schema[index].name, JSON))
        nested_counts[index] = 0
    return schema


def count_columns(data_type: pa.DataType) -> int:
    """Return the number of Parquet columns that store a value of `data_type`."""
    child_types = (data_type.field(index).type for index in range(data_type.num_fields))
    return sum(map(count_columns, child_types)) or 1


def check_column_count(column_count: int) -> None:
    """Raise UsageError if `column_count` exceeds MAX_COLUMNS."""
    if column_count > MAX_COLUMNS:
        raise UsageError(
            f"The records have more than {MAX_COLUMNS:,} different fields. "
            "Put fields whose names vary inside one object."
        )


def make_empty_table(schema: pa.Schema) -> pa.Table:
    """Return a table without rows. `Schema.empty_table` fails on JSON in a list or a struct."""
    return pa.table([arrays.make_nulls(0, data_type) for data_type in schema.types], schema=schema)


def conform_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Convert `table` to `schema`, a result of `merge_schemas`. A missing column becomes nulls."""
    existing_names = set(table.column_names)
    get_nulls = cache(partial(arrays.make_nulls, len(table)))
    columns: list[arrays.Column] = [
        pa.chunked_array([widen_array(chunk, data_type) for chunk in table[name].chunks], data_type)
        if name in existing_names
        else get_nulls(data_type)
        for name, data_type in zip(schema.names, schema.types, strict=True)
    ]
    return pa.table(columns, names=schema.names)


def widen_array(
    array: pa.Array[Any], data_type: pa.DataType, nesting: Nesting = TOP_LEVEL
) -> pa.Array:
    """Convert `array` to `data_type`, which must result from merging its type with others."""
    if array.type == data_type:
        return array
    if pa.types.is_null(array.type):
        return arrays.make_nulls(len(array), data_type)
    if data_type == JSON:
        values = decode_column(to_text(array) if pa.types.is_temporal(array.type) else array)
        return make_json_array(values, nesting)
    if pa.types.is_struct(data_type):
        old_children = dict(arrays.list_struct_fields(array))
        nulls, child_nesting = pa.nulls(len(array)), nesting.enter_object()
        children = [
            widen_array(old_children.get(field.name, nulls), field.type, child_nesting)
            for field in data_type
        ]
        return pa.StructArray.from_arrays(children, data_type.names, mask=array.is_null())
    if pa.types.is_list(data_type):
        offsets, items = arrays.split_lists(array)
        items = widen_array(items, data_type.value_type, nesting.enter_list())
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=array.is_null())
    return array.cast(data_type)


def concat_tables(tables: list[pa.Table]) -> pa.Table:
    """Concatenate `tables`, and merge their schemas if they differ."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    schema = merge_schemas(map(infer_schema, tables))
    return pa.concat_tables(conform_table(table, schema) for table in tables)


def set_columns(table: pa.Table, /, **columns: Any) -> pa.Table:
    """Return `table` with `columns` replaced or appended. Each is anything `pa.table` accepts."""
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **columns})


def replace_values_where(
    table: pa.Table, row_mask: arrays.Mask, values: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the columns of `table` that `values` names, with its values in the `row_mask` rows.

    A value is a scalar, or a column as long as `table`. If no row is selected, return no columns.
    """
    if not row_mask.any():
        return {}
    updated_columns = {}
    for name, value in values.items():
        data_type = table[name].type
        if value is None or isinstance(value, str | int | float):
            replacement = pa.scalar(value, data_type)
        else:
            replacement = pc.cast(value, data_type, safe=False)
        updated_columns[name] = pc.if_else(row_mask, replacement, table[name])
    return updated_columns


def to_text(column: arrays.ColumnLike) -> pa.Array:
    """Convert `column` to strings: a time to ISO 8601, and any other non-string value to JSON."""
    array = arrays.combine_chunks(column)
    if (
        array.type in (pa.string(), pa.null())
        or pa.types.is_integer(array.type)
        or pa.types.is_temporal(array.type)
    ):
        return array.cast(pa.string())
    return pa.array(map(format_value, decode_column(array)), pa.string())


def _make_field(name: str, data_type: pa.DataType, wide_paths: set[str]) -> pa.Field[Any]:
    metadata = {_WIDE_PATHS_KEY: encode(sorted(wide_paths))} if wide_paths else None
    return pa.field(name, data_type, metadata=metadata)


def _get_wide_paths(field: pa.Field[Any]) -> set[str]:
    return set(decode((field.metadata or {}).get(_WIDE_PATHS_KEY, b"[]")))


def _find_wide_paths(array: pa.Array[Any], path: str) -> Iterator[str]:
    """Yield the wide paths at or below `path`, the path of `array` within its column."""
    if pa.types.is_struct(array.type):
        for name, child in arrays.list_struct_fields(array):
            yield from _find_wide_paths(child, f"{path}.{name}")
    elif pa.types.is_list(array.type):
        _, items = arrays.split_lists(array)
        yield from _find_wide_paths(items, path)
    elif pa.types.is_integer(array.type):
        if any(abs(bound) > MAX_EXACT_INTEGER for bound in _compute_bounds(array)):
            yield path
    elif pa.types.is_timestamp(array.type) and array.type.unit != "ns":
        years = _compute_bounds(pc.year(cast("pa.TimestampArray[Any, Any]", array)))
        if any(year not in _NANOSECOND_YEARS for year in years):
            yield path


def _compute_bounds(integers: pa.Array[Any]) -> list[int]:
    """Return the minimum and maximum of `integers`, or an empty list if all are null."""
    bounds = cast("dict[str, int | None]", pc.min_max(integers).as_py())
    return [bound for bound in bounds.values() if bound is not None]


def _merge_types(
    left: pa.DataType, right: pa.DataType, nesting: Nesting, path: str, wide_paths: set[str]
) -> pa.DataType:
    """Return the narrowest type for the values at `path` that represents `left` and `right`."""
    if left == right or pa.types.is_null(right):
        return left
    if pa.types.is_null(left):
        return right
    if pa.types.is_list(left) and pa.types.is_list(right):
        item_nesting = nesting.enter_list()
        return pa.list_(
            _merge_types(left.value_type, right.value_type, item_nesting, path, wide_paths)
        )
    if pa.types.is_struct(left) and pa.types.is_struct(right):
        return _merge_struct_types(left, right, nesting, path, wide_paths)
    return _merge_scalar_types(left, right, nesting, is_wide=path in wide_paths)


def _merge_struct_types(
    left: pa.StructType, right: pa.StructType, nesting: Nesting, path: str, wide_paths: set[str]
) -> pa.DataType:
    if not nesting.allows_optional_keys and left.names != right.names:
        return JSON
    field_types = {field.name: field.type for field in left}
    child_nesting = nesting.enter_object()
    for field in right:
        left_type = field_types.get(field.name, pa.null())
        field_types[field.name] = _merge_types(
            left_type, field.type, child_nesting, f"{path}.{field.name}", wide_paths
        )
    return pa.struct(field_types) if len(field_types) <= MAX_STRUCT_FIELDS else JSON


def _merge_scalar_types(
    left: pa.DataType, right: pa.DataType, nesting: Nesting, is_wide: bool
) -> pa.DataType:
    def match_both_types(predicate: Callable[[pa.DataType], bool]) -> bool:
        return predicate(left) and predicate(right)

    if match_both_types(pa.types.is_integer):
        return JSON if is_wide and pa.uint64() in (left, right) else pa.int64()
    if match_both_types(pa.types.is_floating):
        return pa.float64()
    if match_both_types(_is_number_type):
        return pa.float64() if nesting.allows_mixed_numbers and not is_wide else JSON
    if pa.types.is_timestamp(left) and pa.types.is_timestamp(right) and left.tz == right.tz:
        if "ns" not in (left.unit, right.unit):
            return pa.timestamp("us", left.tz)
        return JSON if is_wide else pa.timestamp("ns", left.tz)
    return JSON


def _is_number_type(data_type: pa.DataType) -> bool:
    return pa.types.is_integer(data_type) or pa.types.is_floating(data_type)
