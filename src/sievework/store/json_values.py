"""Converts between Python values and Arrow columns, some parts of which may be stored as JSON."""

import base64
import json
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple, cast

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from sievework.store import arrays

JSON = pa.json_()
MAX_EXACT_INTEGER = 2**53  # a float64 represents every integer up to this magnitude
_encoder = msgspec.json.Encoder(enc_hook=str)
_decoder = msgspec.json.Decoder()


class Nesting(NamedTuple):
    """The position of a value within its column, which determines how strictly it is typed.

    Optional keys and mixed numbers are common near the top of a record, and readers expect structs
    and doubles there. The record's layout (see `layouts`) stores what those types lose.
    """

    object_depth: int = 0
    is_in_list: bool = False

    @property
    def allows_optional_keys(self) -> bool:
        return self.object_depth == 0

    @property
    def allows_mixed_numbers(self) -> bool:
        return self.object_depth <= 1 and not self.is_in_list

    def enter_object(self) -> Nesting:
        return Nesting(self.object_depth + 1, self.is_in_list)

    def enter_list(self) -> Nesting:
        return Nesting(self.object_depth, is_in_list=True)


TOP_LEVEL = Nesting()


def encode_json(value: Any) -> bytes:
    """Serialise `value` as compact JSON, with `Infinity` and `NaN` for non-finite numbers."""
    data = _encoder.encode(value)
    if b"null" not in data:
        return data
    # msgspec writes an infinite number as null, which would lose it.
    builtin_value = msgspec.to_builtins(value, enc_hook=str)
    return json.dumps(builtin_value, ensure_ascii=False, separators=(",", ":")).encode()


def decode_json(text: str) -> Any:
    try:
        return _decoder.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)  # unlike msgspec, it accepts Infinity and NaN


def make_json_array(values: Iterable[Any], nesting: Nesting = TOP_LEVEL) -> pa.Array:
    """Return `values` as an array of the JSON extension type. None becomes null."""
    if nesting.allows_optional_keys or nesting.allows_mixed_numbers:
        values = (_canonicalise_value(value, nesting) for value in values)
    encoded_values = [None if value is None else encode_json(value) for value in values]
    return pa.ExtensionArray.from_storage(JSON, pa.array(encoded_values, pa.string()))


def _canonicalise_value(value: Any, nesting: Nesting) -> Any:
    """Drop what a typed column would lose, so that the JSON is independent of batch boundaries."""
    if type(value) is float and nesting.allows_mixed_numbers:
        return int(value) if is_integral_float(value) else value
    if not nesting.allows_optional_keys:
        return value
    if type(value) is list:
        return [_canonicalise_value(item, nesting.enter_list()) for item in value]
    if type(value) is dict:
        if not value:
            return None
        child_nesting = nesting.enter_object()
        non_null_keys = (key for key in sorted(value) if value[key] is not None)
        return {key: _canonicalise_value(value[key], child_nesting) for key in non_null_keys}
    return value


def is_integral_float(value: float) -> bool:
    """Return whether an integer represents `value` exactly. This is false for -0.0."""
    return value.is_integer() and abs(value) <= MAX_EXACT_INTEGER and str(value) != "-0.0"


def decode_column(column: arrays.Column, omit_absent_keys: bool = False) -> list[Any]:
    """Convert `column` to Python values, with JSON parsed and NaN as None.

    With `omit_absent_keys`, objects that allow optional keys lack those whose value is null.
    """
    array = arrays.combine_chunks(column)
    if array.null_count == len(array):
        return [None] * len(array)
    if array.null_count and pa.types.is_nested(array.type):
        is_valid = arrays.to_mask(array.is_valid())
        valid_values = iter(decode_column(array.filter(is_valid), omit_absent_keys))
        return [next(valid_values) if has_value else None for has_value in is_valid.tolist()]
    if array.type == JSON:
        texts = cast("pa.JsonArray[pa.StringArray]", array).storage.to_pylist()
        return [text and decode_json(text) for text in texts]
    if pa.types.is_floating(array.type):
        is_nan = pc.is_nan(cast("pa.DoubleArray", array))
        return list(pc.if_else(is_nan, None, array).to_pylist())
    if pa.types.is_list(array.type):
        offsets, item_array = arrays.split_lists(array)
        items = decode_column(item_array, omit_absent_keys)
        return [items[start:end] for start, end in pairwise(offsets.tolist())]
    if pa.types.is_struct(array.type) and array.type.num_fields:
        children = [decode_column(child) for _, child in arrays.list_struct_fields(array)]
        return _make_objects(array.type.names, children, omit_absent_keys)
    return list(array.to_pylist())


def decode_rows(table: pa.Table, omit_absent_keys: bool = False) -> list[dict[str, Any]]:
    """Convert each row of `table` to a dictionary. See `decode_column` for `omit_absent_keys`."""
    if omit_absent_keys:
        non_null_indices = [
            index for index, column in enumerate(table.columns) if column.null_count < len(table)
        ]
        table = table.select(non_null_indices)
    if not table.num_columns:
        return [{} for _ in range(len(table))]
    values = [decode_column(column, omit_absent_keys) for column in table.columns]
    return _make_objects(table.column_names, values, omit_absent_keys)


def _make_objects(keys: list[str], children: list[list[Any]], omit_nulls: bool) -> list[Any]:
    """Transpose `children`, which has a list of values for each of `keys`, into dictionaries."""
    rows = (zip(keys, values, strict=True) for values in zip(*children, strict=True))
    if omit_nulls:
        return [{key: value for key, value in pairs if value is not None} for pairs in rows]
    return list(map(dict, rows))


def format_value(value: Any) -> str | None:
    """Return a string unchanged, and another `value` as JSON that is independent of its column."""
    simplified_value = _simplify_value(value)
    if simplified_value is None or isinstance(simplified_value, str):
        return simplified_value
    return json.dumps(simplified_value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def _simplify_value(value: Any) -> Any:
    """Reduce `value` to JSON types, without null fields and with integral floats as integers."""
    if isinstance(value, dict):
        return {
            key: _simplify_value(item) for key, item in value.items() if item is not None
        } or None
    if isinstance(value, list | tuple):
        return [_simplify_value(item) for item in value]
    if isinstance(value, float) and is_integral_float(value):
        return int(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if value is None or isinstance(value, str | int | float) else str(value)
