"""The fast path for CSV, through Arrow. Unsupported blocks fall back to the `csv` module."""

import codecs

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from sievework.store import arrays

_QUOTE, _RETURN, _NEWLINE = b'"\r\n'


def find_record_ends(
    block: bytes, separator: str, is_quoted: bool
) -> tuple[NDArray[np.intp], NDArray[np.intp]] | None:
    """Return the end offset and the cumulative line count of each complete record in `block`.

    `block` starts with a record, and its last byte is only lookahead. Return None if a quote is
    not at a cell boundary.
    """
    data = np.frombuffer(block, np.uint8)
    body = data[:-1]
    offsets = np.flatnonzero((body == _QUOTE) | (body == _NEWLINE) | (body == _RETURN))
    characters = body[offsets]
    quote_offsets = offsets[(characters == _QUOTE) & is_quoted]
    opening_offsets, closing_offsets = quote_offsets[::2], quote_offsets[1::2]
    adjacent_offsets = np.concatenate(
        [opening_offsets[opening_offsets > 0] - 1, closing_offsets + 1]
    )
    if not np.isin(data[adjacent_offsets], [ord(separator), _QUOTE, _RETURN, _NEWLINE]).all():
        return None
    is_lone_return = (characters == _RETURN) & (data[offsets + 1] != _NEWLINE)
    line_breaks = offsets[(characters == _NEWLINE) | is_lone_return]
    unquoted_indices = np.flatnonzero(quote_offsets.searchsorted(line_breaks) % 2 == 0)
    return line_breaks[unquoted_indices] + 1, unquoted_indices + 1


def parse_block(
    block: bytes, record_count: int, names: list[str], separator: str, is_quoted: bool
) -> pa.Table | None:
    """Parse the `record_count` records in `block`. Return None unless each is a full data row."""
    if block.startswith(codecs.BOM_UTF8):  # Arrow would drop it
        return None
    try:
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=separator, quote_char=is_quoted and '"', newlines_in_values=True
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != record_count or arrays.is_in(table[0], [names[0], "```"]).any():
        return None
    has_content = np.zeros(record_count, bool)
    for column in table.columns:
        has_content |= arrays.to_mask(pc.match_substring_regex(column, r"[^\pZ\pC]"))
        if has_content.all():
            return table
    return None
