"""The tokeniser, which converts UTF-8 bytes to a 64-bit hash of each case-folded token."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from sievework.pipelines.kernels import bytewise
from sievework.pipelines.kernels.bytewise import CHUNK_BYTES
from sievework.pipelines.text.characters import (
    CODE_POINT_LIMIT,
    MAY_COMPOSE,
    CharacterArrays,
    get_character_table,
    mix_bits,
)
from sievework.store import arrays
from sievework.util.kernels import compile_helper, compile_kernel

u8 = np.uint8
u64 = np.uint64
mix_bits_inline = njit(inline="always")(mix_bits)  # for kernels

PADDING = 16  # the number of newlines on either side of `TextScan.source`
_LOW_BYTE_MASKS = np.array([(1 << 8 * byte_count) - 1 for byte_count in range(9)], u64)


class TextScan(NamedTuple):
    """The result of `scan_text`."""

    token_count: int
    needs_nfc: bool  # NFC may change the text
    folded: NDArray[u8]  # the case-folded tokens, with zeros between them
    source: NDArray[u8]  # each character's symbol form, at its offset in `folded` plus PADDING
    token_bounds: NDArray[np.uint32]  # the start and the end of each token in `folded`
    folded_size: int


@compile_helper
def decode_multibyte(text: NDArray[u8], offset: int, lead_byte: u64) -> tuple[u64, int]:
    """Return the code point of a non-ASCII character, and the offset after it.

    `offset` is that of the byte after `lead_byte`. `text` must be valid UTF-8.
    """
    continuation_count = 1 if lead_byte < 0xE0 else 2 if lead_byte < 0xF0 else 3
    code_point = lead_byte & u64(0x3F >> continuation_count)
    for _ in range(continuation_count):
        code_point = code_point << u64(6) | u64(text[u64(offset)] & 0x3F)
        offset += 1
    return code_point, offset


@njit(inline="always")
def _fold_chunk(
    text: NDArray[u8],
    read_offset: int,
    folded_bytes: NDArray[u8],
    source: NDArray[u8],
    write_offset: int,
) -> int:
    """Process one chunk of `text` as ASCII, and return the number of its leading ASCII bytes."""
    for shift in range(0, CHUNK_BYTES, 8):
        bytewise.store_word(
            source, write_offset + shift, bytewise.load_word(text, read_offset + shift)
        )
    return int(bytewise.fold_ascii(text, read_offset, folded_bytes, write_offset))


@compile_kernel
def _fold_text(
    text: NDArray[u8], table: CharacterArrays, folded_bytes: NDArray[u8], source: NDArray[u8]
) -> tuple[int, bool]:
    """Fill `folded_bytes` and `source` (see `TextScan`). Return their size, and `needs_nfc`."""
    classes, codes, sizes, symbol_forms = table
    read_offset = write_offset = combined_flags = 0
    while read_offset < len(text):
        code_point = u64(text[u64(read_offset)])
        if code_point < 0x80 and read_offset + CHUNK_BYTES <= len(text):
            ascii_count = _fold_chunk(text, read_offset, folded_bytes, source, write_offset)
            while ascii_count == CHUNK_BYTES and read_offset + 2 * CHUNK_BYTES <= len(text):
                read_offset, write_offset = (
                    read_offset + CHUNK_BYTES,
                    write_offset + CHUNK_BYTES,
                )
                ascii_count = _fold_chunk(text, read_offset, folded_bytes, source, write_offset)
            read_offset, write_offset = read_offset + ascii_count, write_offset + ascii_count
            continue
        read_offset += 1
        if code_point >= 0x80:
            code_point, read_offset = decode_multibyte(text, read_offset, code_point)
            code_point = min(code_point, u64(CODE_POINT_LIMIT - 1))
        combined_flags |= classes[code_point]
        bytewise.store_word(folded_bytes, write_offset, codes[code_point])
        bytewise.store_word(source, write_offset, symbol_forms[code_point])
        write_offset += sizes[code_point]
    return write_offset, (combined_flags & MAY_COMPOSE) != 0


@njit(inline="always")
def _load_partial_word(folded_bytes: NDArray[u8], offset: int, end: int) -> u64:
    """Return the 8 bytes of `folded_bytes` from `offset`, zeroing the bytes from `end` on."""
    return u64(
        bytewise.load_word(folded_bytes, offset)
        & _LOW_BYTE_MASKS[u64(max(0, min(end - offset, 8)))]
    )


@compile_kernel
def tokenize_text(text: NDArray[u8], table: CharacterArrays, tokens: NDArray[u64]) -> int:
    """Write the hash of each token of `text` to `tokens`, and return their count."""
    return scan_text(text, table, tokens).token_count


@compile_kernel
def scan_text(text: NDArray[u8], table: CharacterArrays, tokens: NDArray[u64]) -> TextScan:
    """Write the hash of each token of `text` to `tokens`, and return the intermediate buffers."""
    buffer_size = 3 * len(text) + 128  # case folding can triple the size of a character
    folded_bytes, source = np.empty(buffer_size, u8), np.empty(buffer_size, u8)
    size, needs_nfc = _fold_text(text, table, folded_bytes, source[PADDING:])
    folded_bytes[size : size + 64] = 0
    source[:PADDING] = source[PADDING + size : 2 * PADDING + size] = ord("\n")

    # A token starts or ends wherever `folded_bytes` changes between zero and non-zero.
    bounds, bound_count, carry = np.empty(len(text) + 2, np.uint32), u64(0), u64(0)
    for block_start in range(0, size + 1, 64):
        bits = bytewise.compute_nonzero_mask(folded_bytes, block_start)
        transitions, carry = bits ^ (bits << u64(1) | carry), bits >> u64(63)
        while transitions:
            bounds[bound_count] = block_start + np.int64(trailing_zeros(transitions))
            transitions, bound_count = transitions & (transitions - u64(1)), bound_count + u64(1)

    for index in range(bound_count // u64(2)):
        start, end = np.int64(bounds[u64(2 * index)]), np.int64(bounds[u64(2 * index + 1)])
        first_word = _load_partial_word(folded_bytes, start, end)
        token_hash = first_word + mix_bits_inline(_load_partial_word(folded_bytes, start + 8, end))
        for offset in range(start + 16, end, 8):
            token_hash = mix_bits_inline(token_hash) + _load_partial_word(folded_bytes, offset, end)
        tokens[index] = token_hash
    return TextScan(
        int(np.int64(bound_count // u64(2))), needs_nfc, folded_bytes, source, bounds, size
    )


def compute_token_hashes(texts: pa.Array[Any] | pa.ChunkedArray[Any]) -> list[NDArray[u64]]:
    """Return an array of token hashes for each of `texts`."""
    data, offsets = arrays.get_utf8_buffers(texts)
    buffer = np.empty(np.diff(offsets).max(initial=0) // 2 + 2, u64)
    table = tuple(get_character_table())
    return [
        buffer[: tokenize_text(data[start:end], table, buffer)].copy()
        for start, end in pairwise(offsets.tolist())
    ]
