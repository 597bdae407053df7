"""Maps variants of a character to the form that the rules match.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray


def fold_characters(text: str) -> str:
    """Map full-width forms to ASCII and Traditional Chinese to Simplified. Offsets are kept."""
    if text.isascii():
        return text
    code_points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    mapped_code_points = _build_folding_table().take(code_points, mode="clip")
    return (
        np.where(code_points < 0x10000, mapped_code_points, code_points)
        .tobytes()
        .decode("utf-32-le")
    )


@cache
def _build_folding_table() -> NDArray[np.uint32]:
    from opencc import OpenCC

    table = np.arange(0x10001, dtype=np.uint32)
    table[0xFF01:0xFF5F] -= 0xFF01 - ord("!")
    table[ord("，")] = ord("，")  # unlike a comma, it is never part of a number
    table[[0xA0, 0x202F, 0x3000, *range(0x2000, 0x200B)]] = ord(" ")
    table[[0x2010, 0x2011, 0x2012, 0x2013, 0x2212]] = ord("-")
    for zero_code_point in (0x0660, 0x06F0, 0x0966):  # Arabic and Devanagari digits
        table[zero_code_point : zero_code_point + 10] = np.arange(10) + ord("0")
    han_code_points = range(0x4E00, 0xA000)
    table[han_code_points] = list(
        map(ord, OpenCC("t2s").convert(" ".join(map(chr, han_code_points))).split())
    )
    return table
