"""Layouts: the operations that convert a stored row back to the JSON record that was read.

A column cannot distinguish an absent key from a null, or 20 from 20.0, and some fields are stored
under another name. A layout has one JSON array on each line: an operation, a path, and an optional
argument. It contains keys, and never a value of the record.
"""

import contextlib
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any

from msgspec.json import decode, encode

from sievework.store.json_values import decode_json, is_integral_float
from sievework.store.tables import RECORD

LAYOUT = "layout"
Path = Sequence[str | int]


class Operation(StrEnum):
    SET = "set"  # the path had the argument as its value: null, {} or ""
    INTEGER = "integer"  # the path had an integer, which the column stores as a float
    FLOAT = "float"  # the path had a float, which the column stores as an integer
    MOVE = "move"  # the path's value is in the column that the argument names
    PARSE = "parse"  # like MOVE, but the column has the value's JSON text


def format_entry(operation: Operation, path: Path, *argument: Any) -> str:
    """Return the layout line for `operation` on `path`."""
    return f"{encode([operation, path, *argument]).decode()}\n"


@lru_cache(1 << 14)
def parse_layout(layout: str) -> list[list[Any]]:
    """Return the entries of `layout`. The result is cached, so callers must not modify it."""
    return [decode(line) for line in layout.split("\n")[:-1]]


def list_keys(layout: str) -> set[str]:
    """Return the object keys in the paths of `layout`."""
    return {key for _, path, *_ in parse_layout(layout) for key in path if isinstance(key, str)}


def list_moved_fields(layout: str) -> set[str]:
    """Return the top-level fields whose restored type may differ from their column's type."""
    fields = set()
    for operation, path, *argument in parse_layout(layout):
        if operation in (Operation.MOVE, Operation.PARSE):
            fields |= {path[0], *argument}
        elif operation == Operation.SET:  # it may be in no column, if it was always null
            fields.add(path[0])
    return fields


def filter_entries(layout: str, is_key_allowed: Callable[[str], bool]) -> str:
    """Return `layout` without the entries whose path has a key that `is_key_allowed` rejects."""
    return "".join(
        format_entry(operation, path, *argument)
        for operation, path, *argument in parse_layout(layout)
        if all(is_key_allowed(key) for key in path if isinstance(key, str))
    )


def restore_record(row: dict[str, Any], layout: str) -> dict[str, Any]:
    """Apply `layout` to `row`, which must omit absent keys and is modified.

    `id`, `text` and `_record` are added unless the restored record has a key of that name.
    """
    store_fields = {name: row.pop(name, None) for name in ("id", "text", RECORD)}
    for operation, path, *argument in reversed(parse_layout(layout)):
        # A step may have removed or replaced the value that an entry describes.
        with contextlib.suppress(LookupError, TypeError, ValueError):
            _apply_entry(row, store_fields, operation, path, *argument)
    return store_fields | row


def _apply_entry(
    row: dict[str, Any],
    store_fields: dict[str, Any],
    operation: str,
    path: Path,
    argument: Any = None,
) -> None:
    """Apply one layout entry to `row`, in place."""
    if operation in (Operation.MOVE, Operation.PARSE):
        argument = row.pop(argument) if argument in row else store_fields[argument]
    parent: Any = row
    for key in path[:-1]:
        # An object whose values are all null may be stored as a null, in an object or in a list.
        if (parent.get(key) if isinstance(parent, dict) else parent[key]) is None:
            parent[key] = {}
        parent = parent[key]
    key = path[-1]
    value = parent.get(key) if isinstance(parent, dict) else parent[key]
    match operation:
        case Operation.MOVE:
            parent[key] = argument
        case Operation.PARSE:
            parent[key] = argument  # remains if redaction made the text invalid JSON
            parent[key] = decode_json(argument)
        case Operation.SET if value is None:
            parent[key] = {} if argument == {} else argument
        case Operation.INTEGER if type(value) is float and is_integral_float(value):
            parent[key] = int(value)
        case Operation.FLOAT if type(value) is int:
            parent[key] = float(value)
