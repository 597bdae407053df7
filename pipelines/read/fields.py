"""Looks up the fields that the config names, by any letter case or by a dotted path."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config.models import Input
from sievework.errors import UsageError
from sievework.pipelines.text.record_model import RecordModel, fold_name
from sievework.store import arrays, columns
from sievework.store.json_values import JSON, TOP_LEVEL, Nesting, decode_column, make_json_array

type _Column = pa.Array[Any] | pa.ChunkedArray[Any]

_SENTENCE_OR_FULL_NAME = re.compile(
    r"\w \w+ \w+ \w|[.!?。，！？]$|[\u3400-\u9fff，]{7}|^\d+$"
    r"|[A-Z]\w+,? (?!Name|Id|ID|Date|Text|Type|Code|Number|Time)[A-Z]\w+"
)


class ValueMasks(NamedTuple):
    """The JSON type of each value of a column. A null is in none of the masks."""

    is_container: arrays.Mask  # a list or an object
    is_string: arrays.Mask
    is_other_scalar: arrays.Mask


def has_field(names: Iterable[str], field: str) -> bool:
    """Return whether `names` has `field`, or the first key of its path, in any letter case."""
    name_variants = {fold_name(field), fold_name(field.partition(".")[0])}
    return not name_variants.isdisjoint(map(fold_name, names))


def has_text_field(names: Iterable[str], settings: Input, model: RecordModel) -> bool:
    """Return whether `names` has the text field, chat fields, or a field that replaces them.

    The field `settings.op` counts, since a delete record has no text, as does `without_text`.
    """
    names = list(names)
    expected_fields = [settings.text, *filter(None, [settings.op, settings.without_text])]
    return any(has_field(names, field) for field in expected_fields) or model.is_chat(names)


def make_missing_text_error(url: str, names: Iterable[str], settings: Input) -> UsageError:
    printable_names = [name if _is_safe_to_print(name) else "…" for name in list(names)[:30]]
    return UsageError(
        f"{url} has no field `{settings.text}`. "
        f"Its fields are: {', '.join(printable_names) or 'none'}. "
        "If several make up a record, list them in dedup.fields.body. Otherwise name the one that "
        "holds the text, as in --set input.text=NAME."
    )


def make_header_error(url: str, names: Sequence[str], settings: Input) -> UsageError:
    """Return the error for a missing text column. It omits `names` if they may be record data."""
    if all(_is_safe_to_print(name) and not _SENTENCE_OR_FULL_NAME.search(name) for name in names):
        return make_missing_text_error(url, names, settings)
    return UsageError(
        f"{url} has no field `{settings.text}`. Its first row, of {len(names)} cells, looks like a "
        "record. Add a header row, or if it has one, name the column that holds the text, as in "
        "--set input.text=NAME."
    )


def _is_safe_to_print(name: str) -> bool:
    """Return False if `name` may be content, an email address or an identifying number."""
    return len(name) <= 30 and "@" not in name and sum(map(str.isdigit, name)) < 4


def merge_columns(primary_column: _Column, fallback_column: _Column) -> pa.Array[Any]:
    """Return `primary_column` with nulls filled from `fallback_column`. Types may differ."""
    concatenated_column = columns.concat_tables(
        [pa.table({"": primary_column}), pa.table({"": fallback_column})]
    ).column(0)
    offsets = len(primary_column) * arrays.to_mask(primary_column.is_null())
    return arrays.combine_chunks(concatenated_column).take(np.arange(len(primary_column)) + offsets)


def nullify_empty_strings(texts: pa.Array[Any]) -> pa.Array[Any]:
    is_empty = pc.equal(texts, pa.scalar(""))
    return arrays.combine_chunks(pc.if_else(is_empty, pa.scalar(None), texts))


def find_values(table: pa.Table, field: str | None) -> pa.Array[Any]:
    """Return the column `field`, or the values at that dotted path. Absent values are null."""
    if field is None:
        return pa.nulls(len(table))
    column = (
        arrays.combine_chunks(table[field]) if field in table.column_names else pa.nulls(len(table))
    )
    root, *path = field.split(".")
    if not path or root not in table.column_names:
        return column
    nested_values = _select_path(arrays.combine_chunks(table[root]), path)
    if column.null_count == len(column):
        return nested_values
    return merge_columns(column, nested_values)


def _select_path(array: pa.Array[Any], path: list[str]) -> pa.Array[Any]:
    if not path:
        return array
    key, *subpath = path
    if array.type == JSON:
        values = [value.get(key) if type(value) is dict else None for value in decode_column(array)]
        return _select_path(make_json_array(values, Nesting(object_depth=2)), subpath)
    if isinstance(array, pa.StructArray) and key in array.type.names:
        return _select_path(array.flatten()[array.type.names.index(key)], subpath)
    return pa.nulls(len(array))


def find_column(table: pa.Table, field: str | None) -> pa.Array[Any]:
    """Like `find_values`, but return a column of mixed types as text."""
    values = find_values(table, field)
    return columns.to_text(values) if values.type == JSON else values


def cast_to_text(column: _Column) -> pa.Array[Any]:
    """Return `column` as strings. Binary is decoded as UTF-8, or else written in Base64."""
    if pa.types.is_binary(column.type):
        with contextlib.suppress(pa.ArrowInvalid):
            return arrays.combine_chunks(column.cast(pa.string()))
    return columns.to_text(column)


def classify_values(array: pa.Array[Any]) -> ValueMasks:
    is_valid = arrays.to_mask(array.is_valid())
    if isinstance(array, pa.JsonArray):
        first_characters = pc.utf8_slice_codeunits(array.storage, 0, 1)
        is_container = arrays.is_in(first_characters, ["[", "{"])
        is_string = arrays.is_in(first_characters, ['"'])
    else:
        is_container = is_valid & pa.types.is_nested(array.type)
        is_string = is_valid & (array.type == pa.string())
    return ValueMasks(is_container, is_string, is_valid & ~is_container & ~is_string)


def drop_field(table: pa.Table, field: str) -> pa.Table:
    """Return `table` without the column `field`, and without the values at that dotted path."""
    root, *path = field.split(".")
    if field in table.column_names:
        table = table.drop_columns(field)
    if not path or root not in table.column_names:
        return table
    column = _drop_path(arrays.combine_chunks(table[root]), path, TOP_LEVEL)
    return (
        table.drop_columns(root) if column is None else columns.set_columns(table, **{root: column})
    )


def _drop_path(array: pa.Array[Any], path: list[str], nesting: Nesting) -> pa.Array[Any] | None:
    """Return `array` without the values at `path`, or None if nothing remains."""
    if not path:
        return None
    if array.type == JSON:
        values = (_drop_json_path(value, path) for value in decode_column(array))
        return make_json_array(values, nesting)
    if not isinstance(array, pa.StructArray):
        return array
    key, *subpath = path
    children = {
        name: _drop_path(child, subpath, nesting.enter_object()) if name == key else child
        for name, child in zip(array.type.names, array.flatten(), strict=True)
    }
    remaining_children = {name: child for name, child in children.items() if child is not None}
    if not remaining_children:
        return None
    return pa.StructArray.from_arrays(
        list(remaining_children.values()), list(remaining_children), mask=array.is_null()
    )


def _drop_json_path(value: Any, path: list[str]) -> Any:
    key, *subpath = path
    if type(value) is not dict or key not in value:
        return value
    if subpath:
        return value | {key: _drop_json_path(value[key], subpath)}
    return {name: item for name, item in value.items() if name != key}
