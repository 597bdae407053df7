"""Byte loops for Numba kernels. None checks bounds.

Their main loops have a fixed length, no early exit and unsigned indices, so LLVM vectorises them.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from sievework.util.kernels import compile_helper

u8 = np.uint8
u32 = np.uint32
u64 = np.uint64

CHUNK_BYTES = 32
_LOWER_CASE_BIT = 0x20


@compile_helper
def load_word(source: NDArray[u8], offset: int) -> u64:
    """Return the 8 bytes of `source` from `offset` as a little-endian integer."""
    word = u64(0)
    for index in range(8):
        word |= u64(source[u64(offset + index)]) << u64(8 * index)
    return word


@compile_helper
def store_word(target: NDArray[u8], offset: int, word: u64) -> None:
    """Write `word` to the 8 bytes of `target` from `offset`, in little-endian order."""
    for index in range(8):
        target[u64(offset + index)] = u8(u64(word) >> u64(8 * index))


@compile_helper
def compute_nonzero_mask(source: NDArray[u8], offset: int) -> u64:
    """Return 64 bits, of which bit `i` is set if `source[offset + i]` is not zero."""
    mask = u64(0)
    for index in range(64):
        mask |= u64(source[u64(offset + index)] != 0) << u64(index)
    return mask


@compile_helper
def _find_first_bit(mask: u32) -> int:
    """Return the index of the lowest set bit of `mask`, or `CHUNK_BYTES` if it is 0."""
    return int(np.int64(trailing_zeros(u64(mask) | u64(1 << CHUNK_BYTES))))


@compile_helper
def copy_json_text(
    source: NDArray[u8], source_offset: int, target: NDArray[u8], target_offset: int
) -> int:
    """Copy one chunk from `source` to `target`.

    Return the number of bytes before its first quote, backslash or control character.
    """
    special_mask = u32(0)
    for index in range(CHUNK_BYTES):
        byte = target[u64(target_offset + index)] = source[u64(source_offset + index)]
        is_special = (byte == ord('"')) | (byte == ord("\\")) | (byte < ord(" "))
        special_mask = u32(special_mask | u32(is_special) << u32(index))
    return _find_first_bit(special_mask)


@compile_helper
def fold_ascii(
    source: NDArray[u8], source_offset: int, target: NDArray[u8], target_offset: int
) -> int:
    """Copy one chunk from `source` to `target`, in lower case and with 0 for non-word bytes.

    Return the number of leading ASCII bytes. Only those are valid in `target`.
    """
    combined_bits = u8(0)
    for index in range(CHUNK_BYTES):
        byte = source[u64(source_offset + index)]
        lower_case_byte = u8(byte | _LOWER_CASE_BIT)
        is_letter = u8(lower_case_byte - ord("a")) < 26
        is_unchanged = (u8(byte - ord("0")) < 10) | (byte == ord("_"))
        non_letter_byte = byte if is_unchanged else u8(0)
        target[u64(target_offset + index)] = lower_case_byte if is_letter else non_letter_byte
        combined_bits = u8(combined_bits | byte)
    if combined_bits <= 0x7F:
        return CHUNK_BYTES
    ascii_count = 0
    while source[u64(source_offset + ascii_count)] <= 0x7F:
        ascii_count += 1
    return ascii_count
