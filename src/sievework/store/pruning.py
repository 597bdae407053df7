"""Removes from a schema the columns and object keys that only erased records had."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import pyarrow as pa
from msgspec import json

from sievework.config import Config
from sievework.store import arrays, columns
from sievework.store.features import attach_features, read_features
from sievework.store.json_values import JSON
from sievework.store.layouts import parse_layout

KeyPath = tuple[str, ...]  # object keys, without list indices


def list_used_paths(rows: pa.Table, layouts: arrays.Column) -> set[KeyPath]:
    """Return the paths at which one of `rows` has a value, or had a null according to `layouts`."""
    paths = {path for name in rows.column_names for path in _find_paths(rows[name], (name,))}
    for layout in cast("list[str]", layouts.drop_null().unique().to_pylist()):
        for _, path, *_ in parse_layout(layout):
            keys = tuple(key for key in path if isinstance(key, str))
            paths |= {keys[:end] for end in range(1, len(keys) + 1)}
    return paths


def _find_paths(column: arrays.Column, path: KeyPath) -> Iterator[KeyPath]:
    """Yield the paths with a non-null value in `column`, whose own path is `path`."""
    if column.null_count == len(column):
        return
    yield path
    if pa.types.is_struct(column.type):
        children = cast("pa.StructArray", column).flatten()  # a ChunkedArray has the same method
        for name, child in zip(column.type.names, children, strict=True):
            yield from _find_paths(child, (*path, name))
    elif pa.types.is_list(column.type):
        yield from _find_paths(
            cast("pa.ListArray[Any]", arrays.combine_chunks(column)).flatten(), path
        )


def select_removable_paths(paths: Iterable[KeyPath], configs: Iterable[Config]) -> set[KeyPath]:
    """Return `paths` without the store's own columns and the fields that `configs` refer to."""
    required_names = {"id", "text"}
    for config in configs:
        required_names |= {*_list_strings(config.model_dump(mode="json", exclude_defaults=True))}
    return {
        path
        for path in paths
        if not path[0].startswith("_")
        and not any(f"{name}.".startswith(f"{'.'.join(path)}.") for name in required_names)
    }


def _list_strings(value: Any) -> Iterator[str]:
    """Yield every string in the JSON `value`, including object keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _list_strings(child)


def remove_paths(table: pa.Table, paths: set[KeyPath]) -> pa.Table:
    """Return `table` without `paths`, at which it must have no values."""
    fields, features = [], read_features(table.schema)
    for field in table.schema:
        data_type = _prune_type(field.type, (field.name,), paths)
        if data_type != field.type:
            features.pop(field.name, None)
            field = _prune_metadata(field.with_type(data_type), paths)
        if (field.name,) not in paths:
            fields.append(field)
    schema = attach_features(pa.schema(fields), features)
    if schema.equals(table.schema):
        return table
    return pa.table(columns.conform_table(table, schema).columns, schema=schema)


def _prune_type(data_type: pa.DataType, path: KeyPath, paths: set[KeyPath]) -> pa.DataType:
    """Return `data_type`, the type at `path`, without the struct fields in `paths`."""
    if pa.types.is_list(data_type):
        return pa.list_(_prune_type(data_type.value_type, path, paths))
    if not pa.types.is_struct(data_type):
        return data_type
    children = {
        field.name: _prune_type(field.type, (*path, field.name), paths)
        for field in data_type
        if (*path, field.name) not in paths
    }
    return pa.struct(children) if children else JSON  # Parquet has no empty struct


def _prune_metadata(field: pa.Field[Any], paths: set[KeyPath]) -> pa.Field[Any]:
    """Return `field` without `paths` in the path lists that `columns` stores in its metadata."""
    removed_paths = {
        "".join(f".{key}" for key in path[1:]) for path in paths if path[0] == field.name
    }
    metadata = {
        key: json.encode([path for path in json.decode(value) if path not in removed_paths])
        for key, value in (field.metadata or {}).items()
        if key.startswith(b"sievework.")
    }
    return field.with_metadata(metadata) if metadata else field
