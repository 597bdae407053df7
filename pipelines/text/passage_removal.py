"""Removes repeated passages from texts."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sievework.store import arrays

_GAP_BYTES = b" \t\r\n>"


class _Passage(NamedTuple):
    content: bytes
    line_breaks: bytes  # after the content
    next_prefix: bytes  # the indentation or quote marks of the next line


def _split_passage(text: bytes) -> _Passage:
    """Split the trailing white space and quote marks of `text` from its content."""
    breaks_start = text.find(b"\n", len(text.rstrip(_GAP_BYTES)))
    if breaks_start < 0:
        content = text.rstrip(b" \t")
        return _Passage(content, b"", text[len(content) :])
    breaks_start -= text[:breaks_start].endswith(b"\r")
    breaks_end = text.rfind(b"\n") + 1
    return _Passage(text[:breaks_start], text[breaks_start:breaks_end], text[breaks_end:])


def _remove_ranges(text: str, cuts: Iterable[Mapping[str, int]]) -> str:
    """Return `text` without the byte ranges from each cut's `start` to its `end`.

    Of the gaps on either side of a cut, the one with more line breaks stays, so that separate
    paragraphs are not joined.
    """
    data, offset = text.encode(), 0
    output: list[bytes] = []
    line_breaks = prefix = b""
    for cut in cuts:
        if cut["start"] > offset:
            kept_passage = _split_passage(data[offset : cut["start"]])
            output += [line_breaks if output else b"", prefix, kept_passage.content]
            line_breaks, prefix = kept_passage.line_breaks, kept_passage.next_prefix
        removed_passage = _split_passage(data[cut["start"] : cut["end"]])
        if removed_passage.line_breaks:
            line_breaks = max(
                removed_passage.line_breaks, line_breaks, key=lambda gap: gap.count(b"\n")
            )
            prefix = removed_passage.next_prefix
        offset = cut["end"]
    if offset < len(data):
        output += [line_breaks if output else b"", prefix, data[offset:]]
    return b"".join(output).decode()


def remove_passages(
    texts: pa.Array[Any] | pa.ChunkedArray[Any],
    cuts: pa.Array[Any] | pa.ChunkedArray[Any],
    row_mask: arrays.Mask,
) -> pa.Array[Any] | pa.ChunkedArray[Any]:
    """Return `texts` without the ranges in the ledger column `cuts`, in the rows of `row_mask`."""
    rows = np.flatnonzero(row_mask & arrays.to_mask(cuts.is_valid()))
    pairs = zip(texts.take(rows).to_pylist(), cuts.take(rows).to_pylist(), strict=True)
    new_texts = [_remove_ranges(text, ranges) for text, ranges in pairs]
    column: pa.Array[Any] | pa.ChunkedArray[Any] = arrays.replace_values(texts, rows, new_texts)
    return column
