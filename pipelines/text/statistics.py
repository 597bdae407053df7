"""Counts the words, lines and repetitions in each text, in one pass for all quality rules."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from sievework.pipelines.text.characters import (
    CODE_POINT_LIMIT,
    SEPARATOR,
    UNSPACED_CHARACTER,
    WORD_CHARACTER,
    CharacterArrays,
    get_character_table,
)
from sievework.pipelines.text.shingles import hash_shingles
from sievework.pipelines.text.tokens import decode_multibyte, tokenize_text
from sievework.store import arrays
from sievework.util.kernels import compile_kernel

u64 = np.uint64
Counts = NDArray[np.int64]
_NEWLINE, _SPACE, _HASH, _PERIOD, _ZERO, _NINE, _ELLIPSIS = map(ord, "\n #.09…")
_IDEOGRAPHIC_SPACE = 0x3000  # from here on, punctuation ends a word as a space does
_BULLETS = tuple(map(ord, "•●○▪■◦‣·*-–"))
_SENTENCE_ENDS = tuple(map(ord, ".!?。！？；…؟।"))
_MAX_HEADING_LEVEL = 6
_TOP_NGRAM_WORDS = 2
_TOP_NGRAM_COUNT_THRESHOLD = 4  # the most frequent n-gram counts only if it occurs more often
_REPEATED_NGRAM_WORDS = 10


class TextStatistics(NamedTuple):
    """Parallel arrays, with one count per text."""

    character_count: Counts
    unspaced_character_count: Counts  # characters that are one token each
    # Sequences with a letter or digit, between spaces or unspaced characters.
    spaced_word_count: Counts
    word_character_count: Counts
    alphabetic_word_count: Counts
    symbol_count: Counts  # number signs and ellipses
    line_count: Counts  # excluding blank lines
    bullet_line_count: Counts
    ellipsis_line_count: Counts
    heading_line_count: Counts
    punctuated_character_count: Counts  # characters in lines that contain the end of a sentence
    repeated_line_character_count: Counts  # characters in lines that repeat an earlier line
    token_count: Counts
    top_ngram_token_count: Counts  # tokens in the occurrences of the most frequent n-gram
    repeated_ngram_token_count: Counts  # tokens in n-grams that repeat an earlier one

    @property
    def word_count(self) -> NDArray[np.float64]:
        """The word count, with two unspaced characters as one word."""
        return self.spaced_word_count + self.unspaced_character_count / 2


class _Column(IntEnum):
    """The columns of the kernels' output, in the field order of `TextStatistics`."""

    CHARACTERS = 0
    UNSPACED_CHARACTERS = 1
    SPACED_WORDS = 2
    WORD_CHARACTERS = 3
    ALPHABETIC_WORDS = 4
    SYMBOLS = 5
    LINES = 6
    BULLET_LINES = 7
    ELLIPSIS_LINES = 8
    HEADING_LINES = 9
    PUNCTUATED_CHARACTERS = 10
    REPEATED_LINE_CHARACTERS = 11
    TOKENS = 12
    TOP_NGRAM_TOKENS = 13
    REPEATED_NGRAM_TOKENS = 14


@njit(inline="always")
def _increment_count(keys: NDArray[u64], counts: NDArray[np.int32], capacity: int, key: u64) -> int:
    """Count `key` in a hash table whose `capacity` is a power of two. Return its new count."""
    slot = np.int64((key * u64(0x9E3779B97F4A7C15)) >> u64(32)) & (capacity - 1)
    while counts[slot] and keys[slot] != key:
        slot = (slot + 1) & (capacity - 1)
    keys[slot] = key
    counts[slot] += 1
    return int(counts[slot])


@compile_kernel
def _measure_characters(
    text: NDArray[np.uint8],
    classes: NDArray[np.uint8],
    keys: NDArray[u64],
    counts: NDArray[np.int32],
    capacity: int,
    totals: Counts,
) -> None:
    """Add the character, word and line counts of `text` to `totals`.

    `keys` and `counts` are scratch space for a hash table of `capacity` slots.
    """
    offset = word_length = 0
    line_length = first_code_point = last_code_point = period_count = 0
    has_letter = has_sentence_end = is_heading = False
    line_hash = u64(0)
    counts[:capacity] = 0
    while offset <= len(text):
        code_point = int(np.int64(text[offset])) if offset < len(text) else _NEWLINE
        offset += 1
        if code_point >= 0x80:
            decoded_code_point, offset = decode_multibyte(text, offset, u64(code_point))
            code_point = int(np.int64(decoded_code_point))
        totals[_Column.CHARACTERS] += offset <= len(text)
        character_class = classes[min(code_point, CODE_POINT_LIMIT - 1)] & (
            WORD_CHARACTER | UNSPACED_CHARACTER
        )
        if character_class == WORD_CHARACTER:
            word_length += 1
            has_letter |= not _ZERO <= code_point <= _NINE
        elif word_length and (
            character_class == UNSPACED_CHARACTER
            or code_point <= _SPACE
            or code_point >= _IDEOGRAPHIC_SPACE
        ):
            totals[_Column.SPACED_WORDS] += 1
            totals[_Column.WORD_CHARACTERS] += word_length
            totals[_Column.ALPHABETIC_WORDS] += has_letter
            word_length, has_letter = 0, False
        totals[_Column.UNSPACED_CHARACTERS] += character_class == UNSPACED_CHARACTER
        if code_point == _NEWLINE:
            if first_code_point:
                totals[_Column.LINES] += 1
                totals[_Column.BULLET_LINES] += first_code_point in _BULLETS
                totals[_Column.ELLIPSIS_LINES] += last_code_point == _ELLIPSIS or period_count >= 3
                totals[_Column.HEADING_LINES] += is_heading
                totals[_Column.PUNCTUATED_CHARACTERS] += line_length * has_sentence_end
                is_repeated_line = _increment_count(keys, counts, capacity, line_hash) > 1
                totals[_Column.REPEATED_LINE_CHARACTERS] += line_length * is_repeated_line
            line_length = first_code_point = period_count = 0
            has_sentence_end, is_heading, line_hash = False, False, u64(0)
            continue
        line_length += 1
        if code_point == _SPACE:
            is_heading |= (
                first_code_point == last_code_point == _HASH
                and line_length <= _MAX_HEADING_LEVEL + 1
            )
        elif code_point > _SPACE:
            period_count = period_count + 1 if code_point == _PERIOD else 0
            is_repeat = code_point == last_code_point
            totals[_Column.SYMBOLS] += period_count == 3 or (
                code_point == _ELLIPSIS and not is_repeat
            )
            totals[_Column.SYMBOLS] += (
                code_point == _HASH and line_length > _MAX_HEADING_LEVEL and not is_repeat
            )
            has_sentence_end |= character_class == SEPARATOR and code_point in _SENTENCE_ENDS
            first_code_point, last_code_point = first_code_point or code_point, code_point
            line_hash = line_hash * u64(1_000_003) + u64(code_point)


@compile_kernel
def _measure_ngrams(
    tokens: NDArray[u64],
    token_count: int,
    tokens_per_word: int,
    keys: NDArray[u64],
    counts: NDArray[np.int32],
    capacity: int,
    totals: Counts,
) -> None:
    """Write the token and n-gram counts of one text to `totals`. `tokens` is overwritten."""
    totals[_Column.TOKENS] = token_count
    shingles = np.empty(token_count + 1, u64)

    counts[:capacity] = 0
    ngram_size, max_count = _TOP_NGRAM_WORDS * tokens_per_word, 0
    for index in range(hash_shingles(tokens, token_count, ngram_size, shingles)):
        max_count = max(max_count, _increment_count(keys, counts, capacity, shingles[index]))
    if max_count > _TOP_NGRAM_COUNT_THRESHOLD:
        totals[_Column.TOP_NGRAM_TOKENS] = min(token_count, ngram_size * max_count)

    counts[:capacity] = 0
    ngram_size, counted_end = _REPEATED_NGRAM_WORDS * tokens_per_word, 0
    for index in range(hash_shingles(tokens, token_count, ngram_size, shingles)):
        if _increment_count(keys, counts, capacity, shingles[index]) > 1:
            totals[_Column.REPEATED_NGRAM_TOKENS] += index + ngram_size - max(index, counted_end)
            counted_end = index + ngram_size


@compile_kernel
def _measure_rows(
    data: NDArray[np.uint8], offsets: NDArray[np.int32], table: CharacterArrays, totals: Counts
) -> None:
    """Fill one row of the zeroed `totals` for each text in `data`."""
    classes, _, _, _ = table
    for row in range(len(totals)):
        text = data[offsets[row] : offsets[row + 1]]
        capacity = 8
        while capacity < len(text) * 0.6 + 4:  # a line or a token takes two bytes or more
            capacity *= 2
        keys, counts = np.empty(capacity, u64), np.empty(capacity, np.int32)
        _measure_characters(text, classes, keys, counts, capacity, totals[row])
        tokens = np.empty(len(text) // 2 + 2, u64)
        token_count = tokenize_text(text, table, tokens)
        tokens_per_word = 1 + (2 * totals[row][_Column.UNSPACED_CHARACTERS] > token_count)
        _measure_ngrams(tokens, token_count, tokens_per_word, keys, counts, capacity, totals[row])


_last_result: tuple[object, TextStatistics] | None = None


def compute_text_statistics(texts: pa.Array[Any] | pa.ChunkedArray[Any]) -> TextStatistics:
    """Return the statistics of each of `texts`.

    The last result is cached, because consecutive filters measure the same array.
    """
    global _last_result
    if _last_result:
        last_texts, statistics = _last_result
        if last_texts is texts:
            return statistics
    totals = np.zeros((len(texts), len(_Column)), np.int64)
    _measure_rows(*arrays.get_utf8_buffers(texts), tuple(get_character_table()), totals)
    statistics = TextStatistics(*totals.T)
    _last_result = texts, statistics
    return statistics
