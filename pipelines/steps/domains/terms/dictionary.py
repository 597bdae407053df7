"""Finds the longest known phrases in texts, and whether each is in the scope of a negation.

Phrases are matched token by token in a trie, which is stored as a hash table of prefix hashes.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from sievework.pipelines.steps.domains.terms.release import Term
from sievework.pipelines.steps.redact.folding import build_folding_table
from sievework.pipelines.text.characters import (
    CODE_POINT_LIMIT,
    UNSPACED_CHARACTER,
    WORD_CHARACTER,
    get_character_table,
    mix_bits,
)
from sievework.pipelines.text.tokens import decode_multibyte
from sievework.store import arrays
from sievework.util.kernels import compile_kernel

# The trie's entries for phrases that are not terms. A term's entry is its index, from 0.
_PREFIX, _NEGATES_NEXT, _NEGATES_PREVIOUS, _ENDS_SCOPE, _PSEUDO_NEGATION = -1, -2, -3, -4, -5
_CUES = {
    _NEGATES_NEXT: "no,not,without,denies,denied,deny,never,negative for,no evidence of,"
    "no history of,no sign of,no signs of,free of,absence of,ruled out for,"
    "否认,无,没有,未见,未发现,未,排除,不伴",
    _NEGATES_PREVIOUS: "ruled out,was excluded,is excluded,is absent,was absent,was negative,"
    "is negative,not seen,not found,not present,已排除,阴性",
    _ENDS_SCOPE: "but,however,although,except,aside from,presents with,reports,has,had,"
    "但,但是,然而,有,出现",
    _PSEUDO_NEGATION: "no change,no increase,not only,not ruled out,cannot be ruled out,"
    "not be ruled out,not rule out,not excluded,"
    "不排除,不能排除,未排除,无法排除,无法,无力,无明显诱因,无诱因",
}
# A negation's scope, from the cue or from the last term of a list. A word has width 2, and a
# Chinese character 1.
_FORWARD_SCOPE, _BACKWARD_SCOPE = 12, 4
# The colon is absent, since `Denies: fever` is one statement.
_SENTENCE_ENDS = np.array(list(map(ord, ".;!?\n。；！？，")))
# The columns of the token matrix. _START and _END are byte offsets.
_HASH, _START, _END, _CHARACTER_OFFSET, _WIDTH, _SENTENCE, _TOKEN_COLUMN_COUNT = range(7)
_MATCH_COLUMN_COUNT = 6  # row, entry, start byte, end byte, character offset, is_negated
_SPACE, _PERIOD, _ZERO, _NINE, _CAPITAL_Z = map(ord, " .09Z")

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int32]
Hashes = NDArray[np.uint64]
Integers = NDArray[np.int64]
_mix_bits = njit(inline="always")(mix_bits)


@compile_kernel
def _tokenize_text(text: Bytes, classes: Bytes, codes: Hashes, tokens: Integers) -> int:
    """Fill the matrix `tokens` from the UTF-8 `text`, and return the token count."""
    token_count = offset = character_offset = sentence = 0
    code_point: Any
    is_in_word = False
    while offset < len(text):
        start, code_point = offset, np.int64(text[offset])
        offset += 1
        if code_point >= 0x80:
            decoded, offset = decode_multibyte(text, offset, np.uint64(code_point))
            code_point = min(int(np.int64(decoded)), CODE_POINT_LIMIT - 1)
        token_class = classes[code_point] & (WORD_CHARACTER | UNSPACED_CHARACTER)
        if token_class == WORD_CHARACTER and is_in_word:
            tokens[token_count - 1, _HASH] = tokens[token_count - 1, _HASH] * 31 + np.int64(
                codes[code_point]
            )
            tokens[token_count - 1, _END] = offset
        elif token_class:
            token = tokens[token_count]
            token[_HASH], token[_START], token[_END] = np.int64(codes[code_point]), start, offset
            token[_CHARACTER_OFFSET], token[_SENTENCE] = character_offset, sentence
            token[_WIDTH] = 1 + (token_class == WORD_CHARACTER)
            token_count += 1
        elif code_point != _SPACE and not (
            code_point == _PERIOD and offset < len(text) and _ZERO <= text[offset] <= _NINE
        ):
            for sentence_end in _SENTENCE_ENDS:
                sentence += code_point == sentence_end
        is_in_word, character_offset = token_class == WORD_CHARACTER, character_offset + 1
    return token_count


@njit(inline="always")
def _extend_key(key: np.uint64, token_hash: np.int64) -> Any:
    return _mix_bits(key + np.uint64(token_hash)) | np.uint64(1)  # 0 marks an empty slot


@njit(inline="always")
def _find_slot(keys: Hashes, key: np.uint64) -> int:
    slot = np.int64(key >> np.uint64(1)) & (len(keys) - 1)
    while keys[slot] and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return int(slot)


@compile_kernel
def _insert_phrases(
    data: Bytes, ends: Offsets, classes: Bytes, codes: Hashes, keys: Hashes
) -> Integers:
    """Insert each phrase and its prefixes into `keys`, and return each phrase's slot."""
    slots = np.full(len(ends) - 1, -1)
    tokens = np.empty((np.diff(ends).max() + 1, _TOKEN_COLUMN_COUNT), np.int64)
    for row in range(len(slots)):
        key = np.uint64(0)
        for index in range(_tokenize_text(data[ends[row] : ends[row + 1]], classes, codes, tokens)):
            key = _extend_key(key, tokens[index, _HASH])
            slots[row] = _find_slot(keys, key)
            keys[slots[row]] = key
    return slots


@compile_kernel
def _scan_texts(
    data: Bytes,
    ends: Offsets,
    classes: Bytes,
    codes: Hashes,
    keys: Hashes,
    entries: NDArray[np.int32],
    is_acronym: arrays.Mask,
) -> Integers:
    """Return a matrix with a column for each term that is found."""
    matches = [(0, 0, 0, 0, 0, 0)][:0]  # an empty list whose type Numba can infer
    tokens = np.empty((np.diff(ends).max() // 2 + 2, _TOKEN_COLUMN_COUNT), np.int64)
    for row in range(len(ends) - 1):
        text = data[ends[row] : ends[row + 1]]
        token_count = _tokenize_text(text, classes, codes, tokens)
        first_index, sentence, forward_scope, backward_scope = 0, -1, 0, 0
        while first_index < token_count:
            if tokens[first_index, _SENTENCE] != sentence:
                sentence, forward_scope, backward_scope = tokens[first_index, _SENTENCE], 0, 0
            key, entry, last_index = np.uint64(0), _PREFIX, first_index
            for index in range(first_index, token_count):
                key = _extend_key(key, tokens[index, _HASH])
                slot = _find_slot(keys, key)
                if not keys[slot] or tokens[index, _SENTENCE] != sentence:
                    break
                first_byte, last_byte = (
                    text[tokens[first_index, _START]],
                    text[tokens[index, _END] - 1],
                )
                if entries[slot] != _PREFIX and not (
                    is_acronym[slot] and max(first_byte, last_byte) > _CAPITAL_Z
                ):
                    entry, last_index = entries[slot], index
            if entry >= 0:
                start, end = (
                    ends[row] + tokens[first_index, _START],
                    ends[row] + tokens[last_index, _END],
                )
                offset = tokens[first_index, _CHARACTER_OFFSET]
                matches.append((row, entry, start, end, offset, int(forward_scope > 0)))
                forward_scope = _FORWARD_SCOPE * (forward_scope > 0)
                backward_scope = _BACKWARD_SCOPE
            elif entry == _NEGATES_PREVIOUS and backward_scope > 0:
                _, previous_entry, start, end, offset, _ = matches[-1]
                matches[-1] = (row, previous_entry, start, end, offset, 1)
            elif entry in (_NEGATES_NEXT, _ENDS_SCOPE):
                forward_scope, backward_scope = _FORWARD_SCOPE * (entry == _NEGATES_NEXT), 0
            else:
                forward_scope -= tokens[first_index, _WIDTH]
                backward_scope -= tokens[first_index, _WIDTH]
            first_index = last_index + 1
    matrix = np.empty((_MATCH_COLUMN_COUNT, len(matches)), np.int64)
    for index, match in enumerate(matches):
        for column in range(_MATCH_COLUMN_COUNT):
            matrix[column, index] = match[column]
    return matrix


class Matches(NamedTuple):
    rows: Integers
    entries: Integers
    phrases: pa.StringArray
    starts: Integers  # character offsets
    is_negated: arrays.Mask


class Dictionary:
    """`entries` has, for each distinct phrase, its active terms, or else its inactive ones."""

    def __init__(self, terms: Sequence[Term]) -> None:
        classes, codes, *_ = get_character_table()
        codes = mix_bits(codes)
        self._table = classes, np.append(codes[build_folding_table()[:-1]], codes[0x10000:])
        cues = [
            (phrase, entry) for entry, phrases in _CUES.items() for phrase in phrases.split(",")
        ]
        phrases = pa.array([*(term.text for term in terms), *(phrase for phrase, _ in cues)])
        data, ends = arrays.get_utf8_buffers(phrases)
        self._keys = np.zeros(1 << int(len(data) * 0.7).bit_length(), np.uint64)
        slots = _insert_phrases(data, ends, *self._table, self._keys).tolist()
        term_slots, cue_slots = slots[: len(terms)], slots[len(terms) :]
        terms_by_slot = defaultdict(list)
        for slot, term in zip(term_slots, terms, strict=True):
            terms_by_slot[slot].append(term)
        terms_by_slot.pop(-1, None)  # terms without a token
        groups = terms_by_slot.values()
        self.entries = [[term for term in group if term.active] or group for group in groups]
        self._slot_entries = np.full(len(self._keys), _PREFIX, np.int32)
        self._slot_entries[list(terms_by_slot)] = range(len(groups))
        self._slot_entries[cue_slots] = [entry for _, entry in cues]
        # An acronym matches only in capitals: `ALL` is a leukaemia, and `all` is not.
        self._is_acronym = np.zeros(len(self._keys), bool)
        self._is_acronym[list(terms_by_slot)] = [
            all(
                term.text.isascii() and term.text.isupper() and len(term.text) < 6 for term in group
            )
            for group in groups
        ]
        self._is_acronym[cue_slots] = False

    def find_matches(self, texts: pa.Array[Any]) -> Matches:
        data, ends = arrays.get_utf8_buffers(texts)
        matrix = np.empty((_MATCH_COLUMN_COUNT, 0), np.int64)
        if len(texts):
            matrix = _scan_texts(
                data, ends, *self._table, self._keys, self._slot_entries, self._is_acronym
            )
        rows, entries, start_bytes, end_bytes, starts, negations = matrix
        # A view of `data` in which every second value is a phrase, to avoid Python strings.
        bounds = np.append(np.column_stack([start_bytes, end_bytes]), len(data)).astype(np.int32)
        spans = pa.StringArray.from_buffers(2 * len(rows), pa.py_buffer(bounds), pa.py_buffer(data))
        phrases = spans.take(np.arange(0, 2 * len(rows), 2))
        return Matches(rows, entries, phrases, starts, negations > 0)

    def is_negated_after(self, preceding_text: str) -> bool:
        """Whether a term that follows `preceding_text` is negated."""
        matches = self.find_matches(pa.array([f"{preceding_text} {self.entries[0][0].text}"]))
        return bool(matches.is_negated[-1:].any())
