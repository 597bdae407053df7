"""Lookup tables of the Unicode properties that the tokeniser needs, and NFC normalisation."""

import re
import unicodedata
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# Character classes. They are plain integers, because Numba kernels combine them as bits.
SEPARATOR, WORD_CHARACTER, UNSPACED_CHARACTER = 0, 1, 2
MAY_COMPOSE = 4  # a flag: a text without such a character is in NFC
NON_ASCII_LETTER = 0x7F  # in `symbol_forms`, replaces each byte of a non-ASCII word character
# No letter is above this limit. The last table entry applies to all higher code points.
CODE_POINT_LIMIT = 0x34000

# Scripts that are written without spaces. Each of their characters is a token.
UNSPACED_RANGES = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x3007),  # ideographic marks
    (0x3040, 0x312F),  # kana, Bopomofo
    (0x31A0, 0x31FF),
    (0x3400, 0x9FFF),  # Han
    (0xA000, 0xA48F),  # Yi
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),  # half-width kana
    (0x20000, CODE_POINT_LIMIT - 1),
)
_UNSPACED_CLASS = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES)
# The tokeniser as a regular expression, for code outside the kernels.
TOKEN_PATTERN = re.compile(rf"[{_UNSPACED_CLASS}]|[^\W{_UNSPACED_CLASS}]+")
# A character that does not match is in NFC, and never composes with the preceding one.
NEEDS_NFC_PATTERN = "[^\x00-\u02ff\u2010-\u2029\u3001-\u3029\u4e00-\u9fff\uff01-\uff5e]"
_UNNORMALIZED_LINE_PATTERN = re.compile(f"({NEEDS_NFC_PATTERN}.*)")
_compose_characters = partial(unicodedata.normalize, "NFC")
# Large blocks without case, marks or symbols, whose table entries need no Unicode lookup.
_UNIFORM_RANGES = (
    (0x3400, 0x9FFF),
    (0xAC00, 0xF8FF),
    (0x20000, 0x2F7FF),
    (0x30000, CODE_POINT_LIMIT - 1),
)


class CharacterTable(NamedTuple):
    """Arrays that are indexed by code point. Kernels receive them as a plain tuple."""

    classes: NDArray[np.uint8]  # the character class, and the MAY_COMPOSE flag
    folded_codes: NDArray[np.uint64]  # UTF-8 of the case-folded form, with 0 at a token boundary
    folded_sizes: NDArray[np.uint8]  # of that form, in bytes
    symbol_forms: NDArray[np.uint64]  # equally many bytes, as the symbol scan reads the character


type CharacterArrays = tuple[Any, ...]  # the table as a plain tuple, which Numba dispatches faster


def normalize_nfc(text: str) -> str:
    """Return `text` in NFC.

    Only the words that may change are normalised: `unicodedata` is slow on a long text that has
    one accent to compose.
    """
    parts = _UNNORMALIZED_LINE_PATTERN.split(text)
    for index in range(1, len(parts), 2):
        preceding_text = parts[index - 1]
        words = (preceding_text[-1:] + parts[index]).split(" ")  # nothing composes with a space
        parts[index - 1 : index + 1] = (
            preceding_text[:-1],
            " ".join(map(_compose_characters, words)),
        )
    return "".join(parts)


def mix_bits(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply SplitMix64's finaliser, which is a bijection, to each of `values`."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


@cache
def get_character_table() -> CharacterTable:
    """Return the character table, which is built on first use."""
    code_points = np.arange(CODE_POINT_LIMIT, dtype=np.uint32)
    classes = np.strings.isalnum(code_points.view("U1")).astype(np.uint8)
    classes[ord("_")] = WORD_CHARACTER
    codes, sizes = _encode_utf8(code_points)
    symbol_forms = np.where(code_points < 0x80, codes, np.uint64(ord(" ")))
    is_symbol = np.zeros(CODE_POINT_LIMIT, bool)
    flags = np.zeros(CODE_POINT_LIMIT, np.uint8)
    flags[0x1161:0x11C3] = MAY_COMPOSE  # Hangul vowels and final consonants
    needs_lookup = np.ones(CODE_POINT_LIMIT, bool)
    for first, last in _UNIFORM_RANGES:
        needs_lookup[first : last + 1] = False
    for character in map(chr, np.flatnonzero(needs_lookup).tolist()):
        category = unicodedata.category(character)
        if category == "Cn":
            continue
        code_point = ord(character)
        if category[0] in "PS" and code_point >= 0x80:
            ascii_form = _find_ascii_form(character, category)
            symbol_forms[code_point] = ord(ascii_form) if ascii_form else codes[code_point]
            is_symbol[code_point] = not ascii_form
        if category[0] == "M":
            flags[code_point] = MAY_COMPOSE
            if not 0xFE00 <= code_point <= 0xFE0F:  # variation selectors follow emoji, not letters
                classes[code_point] = WORD_CHARACTER
        elif not unicodedata.is_normalized("NFC", character):
            flags[code_point] = MAY_COMPOSE
        if (folded_form := character.casefold()) != character:
            codes[code_point] = int.from_bytes(folded_form.encode(), "little")
            sizes[code_point] = len(folded_form.encode())
    for first, last in UNSPACED_RANGES:
        classes[first : last + 1] *= UNSPACED_CHARACTER
    # A character that is a token gets a zero byte on either side.
    codes[classes == UNSPACED_CHARACTER] <<= np.uint64(8)
    sizes[classes == UNSPACED_CHARACTER] += 2
    codes[classes == SEPARATOR] = 0
    sizes[(classes == SEPARATOR) & ~is_symbol] = 1
    is_non_ascii_letter = (classes != SEPARATOR) & (code_points >= 0x80)
    symbol_forms[is_non_ascii_letter] = int.from_bytes(bytes([NON_ASCII_LETTER] * 8))
    return CharacterTable(classes | flags, codes, sizes, symbol_forms)


def _encode_utf8(code_points: NDArray[np.uint32]) -> tuple[NDArray[np.uint64], NDArray[np.uint8]]:
    """Return the UTF-8 of each of `code_points` as a little-endian word, and its size in bytes."""
    text = code_points.tobytes().decode("utf-32-le", "surrogatepass")
    data = np.frombuffer(text.encode(errors="surrogatepass") + bytes(8), np.uint8)
    sizes = np.searchsorted([0, 0x80, 0x800, 0x10000], code_points, "right").astype(np.uint8)
    codes = sliding_window_view(data, 8)[np.cumsum(sizes) - sizes].view(np.uint64)[:, 0]
    codes &= (np.uint64(1) << 8 * sizes.astype(np.uint64)) - np.uint64(1)
    return codes, sizes


def _find_ascii_form(character: str, category: str) -> str | None:
    """Return the ASCII character that `character` is compared as, or None if it is a symbol."""
    if character in "‐‑‒–−":
        return "-"
    if character in "‘’ʼ":
        return "'"
    nfkc_form = unicodedata.normalize("NFKC", character)
    if len(nfkc_form) == 1 and nfkc_form.isascii():
        return nfkc_form
    is_decoration = "\u2500" <= character <= "\u257f" or character in "´\ufffd"
    return None if character in "′″‰§" or (category[0] == "S" and not is_decoration) else '"'
