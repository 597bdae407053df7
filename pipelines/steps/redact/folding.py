"""Maps the variants of a character to one form, so that patterns need to match only that form."""

from functools import cache

import numpy as np
from numpy.typing import NDArray


@cache
def build_folding_table() -> NDArray[np.uint32]:
    """Return the folded code point of each code point up to U+10000."""
    from opencc import OpenCC

    table = np.arange(0x10001, dtype=np.uint32)
    table[0xFF01:0xFF5F] -= 0xFF01 - ord("!")
    table[ord("，")] = ord("，")  # not folded: unlike `,`, it never occurs within a number
    table[[0xA0, 0x202F, 0x3000, *range(0x2000, 0x200B)]] = ord(" ")
    table[[0x2010, 0x2011, 0x2012, 0x2013, 0x2212]] = ord("-")
    for zero_code_point in (0x0660, 0x06F0, 0x0966):  # Arabic and Devanagari digits
        table[zero_code_point : zero_code_point + 10] = np.arange(10) + ord("0")
    han_code_points = range(0x4E00, 0xA000)
    table[han_code_points] = list(
        map(ord, OpenCC("t2s").convert(" ".join(map(chr, han_code_points))).split())
    )
    return table


def fold_characters(text: str) -> str:
    """Convert full-width forms in `text` to ASCII, and Traditional Chinese to Simplified.

    Each character maps to one character, so offsets in the result are valid in `text`.
    """
    if text.isascii():
        return text
    code_points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    folded_code_points = np.where(
        code_points < 0x10000, build_folding_table().take(code_points, mode="clip"), code_points
    )
    return folded_code_points.tobytes().decode("utf-32-le")
