"""Redacts the fields that `input.without_text` renders into the text of a row.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sievework.pipelines.privacy.format_1.redaction import TextRedactor, merge_spans
from sievework.pipelines.privacy.format_1.rules.field_names import get_field_type
from sievework.pipelines.privacy.format_1.rules.rule import Span
from sievework.store import arrays, columns, ids
from sievework.store.json_values import JSON

_CUES_BY_FIELD = {
    "name": "name: ",
    "patient": "patient: ",
    "customer": "customer: ",
    "患者": "患者:",
}
_ENCODED_SPACE_PATTERN = re.compile(r"%20|[_+]")


def redact_fields(rows: pa.Table, redactor: TextRedactor) -> pa.Table:
    """Return `rows` with redacted values and column names."""
    redacted_columns = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        array = arrays.combine_chunks(column)
        if any(map(redactor.find_spans, _list_nested_names(array.type))):
            array = columns.to_text(array)  # its keys are data
        new_name = _add_suffix(name, _redact_string(name, redactor), redactor.secret)
        redacted_columns[new_name] = _redact_array(array, (new_name,), redactor)
    id_pairs = zip(rows["id"].to_pylist(), redacted_columns["id"].to_pylist(), strict=True)
    new_ids = [
        raw_id and new_id and _add_suffix(raw_id, new_id, redactor.secret)
        for raw_id, new_id in id_pairs
    ]
    return pa.table(redacted_columns | {"id": pa.array(new_ids, pa.string())})


def _add_suffix(raw_value: str, redacted_value: str, secret: bytes) -> str:
    return (
        raw_value
        if redacted_value == raw_value
        else redacted_value + ids.compute_suffix(raw_value, secret)
    )


def _list_nested_names(data_type: pa.DataType) -> Iterator[str]:
    for field in map(data_type.field, range(data_type.num_fields)):
        yield field.name
        yield from _list_nested_names(field.type)


def _redact_array(
    array: pa.Array[Any], path: tuple[str, ...], redactor: TextRedactor
) -> pa.Array[Any]:
    if isinstance(array, pa.StructArray):
        names = [field.name for field in array.type]
        children = [
            _redact_array(child, (*path, name), redactor)
            for name, child in zip(names, array.flatten(), strict=True)
        ]
        return pa.StructArray.from_arrays(children, names, mask=array.is_null())
    if pa.types.is_list(array.type):
        offsets, items = arrays.split_lists(array)
        items = _redact_array(items, path, redactor)
        return pa.ListArray.from_arrays(offsets.tolist(), items, mask=array.is_null())
    if array.type == JSON:  # format 1 stored values of mixed types as text
        array = columns.to_text(array)
    return _redact_leaf(array, path, redactor)


def _redact_leaf(
    array: pa.Array[Any], path: tuple[str, ...], redactor: TextRedactor
) -> pa.Array[Any]:
    type_name = redactor.settings.fields.get(".".join(path)) or get_field_type(path[-1])
    if type_name not in redactor.types:
        type_name = None
    if array.type != pa.string():
        is_identifier = type_name and not pa.types.is_boolean(array.type)
        return pa.nulls(len(array), array.type) if is_identifier else array

    def redact_value(value: str) -> str:
        if type_name:
            return redactor.replace_spans(value, [Span(0, len(value), type_name)])
        return _redact_string(value, redactor, _CUES_BY_FIELD.get(path[-1].lower(), ""))

    return pa.array([value and redact_value(value) for value in array.to_pylist()], pa.string())


def _redact_string(value: str, redactor: TextRedactor, cue: str = "") -> str:
    """Redact `value` as if it followed `cue`. It may encode spaces, as a URL or file name does."""
    spans = redactor.find_spans(cue + value)
    if "@" not in value and " " not in value:
        decoded_value = _ENCODED_SPACE_PATTERN.sub(lambda match: " " * len(match[0]), value)
        spans = merge_spans([*spans, *redactor.find_spans(cue + decoded_value)])
    shifted_spans = [
        Span(max(0, start - len(cue)), end - len(cue), name) for start, end, name in spans
    ]
    return redactor.replace_spans(value, shifted_spans)
