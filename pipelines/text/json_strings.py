"""Parses JSON inside a string value, and serialises it again with the original formatting."""

import contextlib
import json
import re
from typing import Any

import msgspec

from sievework.store.json_arrays import is_nested_deeper

_NON_ASCII_PATTERN = re.compile(r"[^\x00-\x7f]+")


class _LiteralFloat(float):
    """A number whose JSON literal, such as 1.10, differs from Python's `repr`."""

    literal: str


def _parse_float(literal: str) -> float:
    if repr(value := float(literal)) != literal:
        value = _LiteralFloat(literal)
        value.literal = literal
    return value


def _make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("The JSON object has a duplicate key, so decoding would lose a value.")
    return fields


_decoder = json.JSONDecoder(
    object_pairs_hook=_make_object, parse_float=_parse_float, parse_constant=_parse_float
)
_encoder = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(number.literal))


def parse_json(text: str, max_depth: int) -> Any:
    """Return the value of the JSON `text`, or None if a traversal could not visit all its leaves.

    That is so for invalid JSON, a duplicate key, a lone surrogate, or nesting beyond `max_depth`.
    """
    try:
        value = _decoder.decode(text)
        if "\\u" in text:
            _encoder.encode(value)  # Arrow cannot hold half of a surrogate pair
    except ValueError, RecursionError:
        return None
    may_exceed_depth = text.count("[") + text.count("{") >= max_depth
    return None if may_exceed_depth and is_nested_deeper([value], max_depth) else value


def encode_with_original_format(value: Any, original: str) -> str:
    """Serialise `value` with the escaping, spacing and indentation of `original`."""
    body, text = original.strip(), _encoder.encode(value).decode()
    if '":' not in body or '": ' in body:
        second_line = body.partition("\n")[2]
        indent = len(second_line) - len(second_line.lstrip(" \t"))
        with contextlib.suppress(msgspec.DecodeError):  # it has NaN or Infinity
            text = msgspec.json.format(text, indent=indent)
    if body.isascii() and "\\u" in body:
        text = _NON_ASCII_PATTERN.sub(lambda match: json.dumps(match[0])[1:-1], text)
    return original.replace(body, text, 1)
