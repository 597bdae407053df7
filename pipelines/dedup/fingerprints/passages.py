"""Finds the paragraphs and blocks of each text, and hashes them without spaces and quote marks.

A *block* is a sequence of consecutive sentences that reaches `dedup.passages.block_words`. Code is
part of no passage. Sizes are in half words: a spaced word counts 2, and a CJK character counts 1.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from sievework.config.duplicates import Passages
from sievework.pipelines.text.tokens import mix_bits_inline
from sievework.store import arrays
from sievework.util.kernels import compile_kernel

u64 = np.uint64
Bytes = NDArray[np.uint8]

# A passage ends at the first character of the next one, so that together they cover a text.
# `key` and `check` are 96 bits of its hash.
PASSAGE_DTYPE = np.dtype(
    [("key", "u8"), ("start", "i4"), ("end", "i4"), ("check", "u4"), ("is_paragraph", "u4")]
)
_IS_CODE, _STARTS_PARAGRAPH, _FOLLOWS_BLANK_LINE = 1, 2, 4  # the flags of a line
_CODE_INDENT = 4
_MIN_WRAP_LENGTH, _MAX_WRAP_LENGTH = 40, 120  # bytes in a hard-wrapped line
_MAX_SENTENCE_SIZE = 2 * 64
_MEAN_CHUNK_WORDS = 8  # in the chunks that a longer sentence is split into
_TAB, _NEWLINE, _SPACE, _BLOCKQUOTE_MARKER = b"\t\n >"
_SENTENCE_ENDS = tuple(b"!.:?")
_CJK_FULL_STOP, _CJK_EXCLAMATION_MARK, _CJK_QUESTION_MARK = map(str.encode, "。！？")
_THREE_BYTE_LEAD = 0xE0  # the lowest first byte of a UTF-8 character of three bytes or more


class _Line(NamedTuple):
    start: int  # the offset of its content
    flags: int


class _Sentence(NamedTuple):
    start: int
    end: int
    key: u64
    checksum: u64
    size: int


class _Passage(NamedTuple):
    start: int
    end: int
    key: u64
    checksum: u64
    is_paragraph: bool


@njit(inline="always")
def _skip_whitespace(text: Bytes, offset: int, is_line_start: bool) -> int:
    """Return the first offset from `offset` that is not whitespace or a blockquote marker."""
    while offset < len(text) and (
        text[offset] <= _SPACE or (is_line_start and text[offset] == _BLOCKQUOTE_MARKER)
    ):
        is_line_start |= text[offset] == _NEWLINE
        offset += 1
    return offset


@njit(inline="always")
def _has_prefix(text: Bytes, offset: int, prefix: bytes) -> bool:
    """Return whether `text[offset:]` starts with `prefix`."""
    is_match = offset + len(prefix) <= len(text)
    for index in range(len(prefix)):
        is_match = is_match and text[offset + index] == prefix[index]
    return is_match


@njit(inline="always")
def _is_mid_sentence(text: Bytes, last_offset: int) -> bool:
    """Return whether the character that ends at `last_offset` is a letter, a digit or a comma."""
    byte = text[last_offset]
    is_alphanumeric = ord("a") <= byte | 0x20 <= ord("z") or ord("0") <= byte <= ord("9")
    is_han = last_offset >= 2 and 0xE4 <= text[last_offset - 2] <= 0xE9
    return bool(is_alphanumeric or is_han or byte == ord(","))


@compile_kernel
def _classify_lines(text: Bytes) -> list[_Line]:
    """Return each non-blank line of `text`, followed by a sentinel line flagged _IS_CODE."""
    lines = [_Line(0, 0)][:0]  # an empty list whose item type Numba can infer
    start, end = _skip_whitespace(text, 0, True), 0
    is_in_fence = follows_wrap = False
    while start < len(text):
        newline_count = indent = 0
        for byte in text[end:start]:
            newline_count += byte == _NEWLINE
            indent = indent + 1 if byte == _SPACE else _CODE_INDENT if byte == _TAB else 0
        end = last_visible_offset = start
        is_code = indent >= _CODE_INDENT or text[start] == ord("|")
        while end < len(text) and text[end] != _NEWLINE:
            last_visible_offset = end if text[end] > _SPACE else last_visible_offset
            is_code |= text[end] == ord("=") and _has_prefix(text, max(end - 1, 0), b" = ")
            is_code |= (
                text[end] == ord("m")
                and _has_prefix(text, max(end - 1, 0), b"import ")
                and (end == start + 1 or _has_prefix(text, start, b"from "))
            )
            end += 1
        is_fence = _has_prefix(text, start, b"```") or _has_prefix(text, start, b"~~~")
        ends_like_code = text[last_visible_offset] in (ord("{"), ord("}"), ord(";"), ord("\\"))
        is_code |= is_in_fence or is_fence or ends_like_code
        is_in_fence ^= is_fence
        if indent >= _CODE_INDENT and newline_count == 1 and len(lines):
            lines[-1] = _Line(lines[-1].start, _IS_CODE)  # it introduces an indented block
        follows_blank_line = newline_count > 1
        starts_paragraph = follows_blank_line or not (
            follows_wrap or ord("a") <= text[start] <= ord("z")
        )
        is_code |= not starts_paragraph and len(lines) > 0 and lines[-1].flags & _IS_CODE > 0
        has_wrap_length = _MIN_WRAP_LENGTH <= last_visible_offset - start <= _MAX_WRAP_LENGTH
        follows_wrap = has_wrap_length and _is_mid_sentence(text, last_visible_offset)
        flags = (
            _IS_CODE * is_code
            + _STARTS_PARAGRAPH * starts_paragraph
            + _FOLLOWS_BLANK_LINE * follows_blank_line
        )
        lines.append(_Line(start, flags))
        start = _skip_whitespace(text, end, True)
    lines.append(_Line(len(text), _IS_CODE))
    return lines


@compile_kernel
def _hash_range(text: Bytes, start: int, end: int) -> _Sentence:
    """Return the two hashes and the size of `text[start:end]`, ignoring whitespace."""
    offset, key, checksum, size = start, u64(1), u64(2), 0
    while offset < end:
        size += 2 * (text[offset] < _THREE_BYTE_LEAD)
        while offset < end and text[offset] > _SPACE:
            key = (key ^ u64(text[offset])) * u64(0x9E3779B97F4A7C15)
            rotated_checksum = checksum << u64(23) | checksum >> u64(41)
            checksum = (rotated_checksum + u64(text[offset])) * u64(0xD6E8FEB86659FD93)
            size += text[offset] >= _THREE_BYTE_LEAD
            offset += 1
        offset = _skip_whitespace(text, offset, False)
    return _Sentence(start, end, mix_bits_inline(key), mix_bits_inline(checksum), size)


@compile_kernel
def _split_sentences(text: Bytes, start: int, end: int, sentences: list[_Sentence]) -> None:
    """Append the sentences of `text[start:end]` to `sentences`."""
    offset = start
    while offset < end:
        byte, offset = text[offset], offset + 1
        is_end = byte in _SENTENCE_ENDS and (offset == end or text[offset] <= _SPACE)
        if byte == 0x82 or byte == 0x81 or byte == 0x9F:  # the last bytes of the three CJK marks
            is_end = offset >= 3 and (
                _has_prefix(text, offset - 3, _CJK_FULL_STOP)
                or _has_prefix(text, offset - 3, _CJK_EXCLAMATION_MARK)
                or _has_prefix(text, offset - 3, _CJK_QUESTION_MARK)
            )
        if not is_end and offset < end:
            continue
        offset = _skip_whitespace(text, offset, False)
        sentence = _hash_range(text, start, offset)
        # An overlong sentence is split by content-defined chunking, on the hash of each word.
        word_start = start
        while sentence.size > _MAX_SENTENCE_SIZE and word_start < offset:
            word_end = word_start
            while word_end < offset and text[word_end] > _SPACE:
                word_end += 1
            word_end = _skip_whitespace(text, word_end, False)
            if (
                word_end >= offset
                or _hash_range(text, word_start, word_end).key % u64(_MEAN_CHUNK_WORDS) == 0
            ):
                sentences.append(_hash_range(text, start, min(word_end, offset)))
                start = min(word_end, offset)
            word_start = word_end
        if start < offset:
            sentences.append(sentence)
        start = offset


@compile_kernel
def _find_blocks(sentences: list[_Sentence], min_size: int, passages: list[_Passage]) -> None:
    """Append the shortest blocks of `min_size` that start, and that end, at each of `sentences`."""
    window_end = window_size = 0
    for first_index in range(len(sentences)):
        while window_end < len(sentences) and window_size < min_size:
            window_size, window_end = window_size + sentences[window_end].size, window_end + 1
        if window_size < min_size:
            break
        start, first_size = sentences[first_index].start, sentences[first_index].size
        key, checksum, size, end = u64(3), u64(4), 0, first_index
        while end < len(sentences) and (end < window_end or size - first_size < min_size):
            sentence = sentences[end]
            key = mix_bits_inline(key + sentence.key)
            checksum = mix_bits_inline(checksum + sentence.checksum)
            size, end = size + sentence.size, end + 1
            if end == window_end or (end > window_end and size - first_size < min_size):
                passages.append(_Passage(start, sentence.end, key, checksum, False))
        window_size -= first_size


@compile_kernel
def _find_all_passages(
    data: Bytes, text_offsets: NDArray[np.int32], min_paragraph_size: int, min_block_size: int
) -> tuple[NDArray[u64], NDArray[np.int64]]:
    """Return the passages of all texts in `data`, and the index of each text's first passage.

    The passages have the memory layout of PASSAGE_DTYPE.
    """
    passages = [_Passage(0, 0, u64(0), u64(0), False)][:0]
    sentences = [_Sentence(0, 0, u64(0), u64(0), 0)][:0]
    passage_offsets = np.zeros(len(text_offsets), np.int64)
    for row in range(len(text_offsets) - 1):
        text = data[text_offsets[row] : text_offsets[row + 1]]
        lines = _classify_lines(text)
        paragraph_start = section_start = lines[0].start
        for index in range(1, len(lines)):
            start, flags = lines[index]
            if lines[index - 1].flags & _IS_CODE:
                paragraph_start = section_start = start
                continue
            if flags & (_IS_CODE | _STARTS_PARAGRAPH):
                _, _, key, checksum, size = _hash_range(text, paragraph_start, start)
                if size >= min_paragraph_size:
                    passages.append(_Passage(paragraph_start, start, key, checksum, True))
                paragraph_start = start
            if min_block_size and flags & (_IS_CODE | _FOLLOWS_BLANK_LINE):
                _split_sentences(text, section_start, start, sentences)
                section_start = start
                if flags & _IS_CODE:
                    _find_blocks(sentences, min_block_size, passages)
                    sentences.clear()
        for index in range(passage_offsets[row], len(passages)):
            start, end, key, checksum, is_paragraph = passages[index]
            if start == lines[0].start:  # include the text's leading whitespace
                passages[index] = _Passage(0, end, key, checksum, is_paragraph)
        passage_offsets[row + 1] = len(passages)
    packed_passages = np.empty((len(passages), 3), u64)
    for index, (start, end, key, checksum, is_paragraph) in enumerate(passages):
        packed_passages[index, 0] = key
        packed_passages[index, 1] = u64(start) | u64(end) << u64(32)
        packed_passages[index, 2] = checksum >> u64(32) | u64(is_paragraph) << u64(32)
    return packed_passages, passage_offsets


def find_passages(texts: pa.Array[Any], settings: Passages) -> pa.Array[Any]:
    """Return, for each of `texts`, its passages as the bytes of a PASSAGE_DTYPE array."""
    packed_passages, passage_offsets = _find_all_passages(
        *arrays.get_utf8_buffers(texts), 2 * settings.min_words, 2 * settings.block_words
    )
    byte_offsets = passage_offsets * PASSAGE_DTYPE.itemsize
    buffers = [None, pa.py_buffer(byte_offsets), pa.py_buffer(packed_passages.tobytes())]
    return pa.Array.from_buffers(pa.large_binary(), len(texts), buffers)


def unpack_passages(column: pa.ChunkedArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.void]]:
    """Decode a result of `find_passages` into rows and passages, sorted by row and start."""
    data, offsets = arrays.get_utf8_buffers(arrays.combine_chunks(column).cast(pa.binary()))
    passages = data[offsets[0] : offsets[-1]].view(PASSAGE_DTYPE)
    rows = np.arange(len(column)).repeat(np.diff(offsets) // PASSAGE_DTYPE.itemsize)
    return rows, passages[np.argsort(rows << 32 | passages["start"], kind="stable")]
