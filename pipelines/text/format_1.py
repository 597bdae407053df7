"""Reproduces the `text` that store format 1 rendered from a chat record's fields."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sievework.pipelines.text.prose import SEPARATOR
from sievework.pipelines.text.record_model import DEFAULT_MODEL
from sievework.store import arrays
from sievework.store.json_values import decode_rows, format_value

_PROSE_FIELDS = (
    *("system", "history", "messages", "conversations", "conversation"),
    *("instruction", "prompt", "input", "output", "response", "completion", "chosen", "rejected"),
)
_PROSE_KEYS = ("content", "parts", "text", "value")


def list_passages(row: dict[str, Any], json_depth: int | None = None) -> list[str]:
    """Return the passages of `row`, in the order in which format 1 joined them.

    Format 1 stored a field of varying type as JSON text. A value that is nested in `json_depth`
    objects is treated as such text, and is not traversed.
    """

    def iterate_passages(value: Any, depth: int) -> Iterator[str]:
        if isinstance(value, dict) and depth != json_depth:
            for key in _PROSE_KEYS:
                yield from iterate_passages(value.get(key), depth + 1)
        elif isinstance(value, list) and depth != json_depth:
            for item in value:
                yield from iterate_passages(item, depth)
        elif text := format_value(value):
            yield text

    return [passage for name in _PROSE_FIELDS for passage in iterate_passages(row.get(name), 0)]


def find_rendered_rows(rows: pa.Table, is_format_1: arrays.Mask) -> arrays.Mask:
    """Return a mask of the stored rows whose `text` format 1 rendered from their other fields."""
    is_rendered = is_format_1 & DEFAULT_MODEL.find_chat_rows(rows)
    if len(indices := np.flatnonzero(is_rendered)):
        names = [name for name in rows.column_names if name in ("text", *_PROSE_FIELDS)]
        is_rendered[indices] = [
            row["text"] == SEPARATOR.join(list_passages(row))
            for row in decode_rows(rows.select(names).take(indices))
        ]
    return is_rendered
