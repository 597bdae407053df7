"""Compares the symbols of near duplicates, so that `3x + 7` does not match `3x - 7`.

Operators, brackets, signs and emoji count. Quotes, sentence punctuation, spacing and Markdown's
marks do not. A text's signature has a hash of its words, a hash of its symbols, and a sample of
its symbols, each with a hash of the two words on either side.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from sievework.pipelines.kernels import bytewise
from sievework.pipelines.text.characters import NON_ASCII_LETTER
from sievework.pipelines.text.tokens import PADDING, TextScan, mix_bits_inline
from sievework.util.kernels import compile_helper, compile_kernel

SIGNATURE_WIDTH = 16  # 32-bit words
# Offsets in a signature. A mark at the start of a line may be Markdown's, or may have been wrapped
# there, so there is a symbol hash for each reading. Two texts agree if either hash is equal.
WORD_HASH, SYMBOL_HASH, UNWRAPPED_HASH, SAMPLE_START = range(4)
EMPTY_SAMPLE = 0xFFFFFFFF
_SYMBOL_BITS = 10  # of a sampled entry; the other bits hash its context
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NEWLINE, _SPACE, _ZERO, _LOWER_A, _LEFT_BRACKET, _RIGHT_BRACKET = b"\n 0a[]"
_PERIOD, _COMMA, _COLON, _SEMICOLON, _QUESTION_MARK = b".,:;?"
_APOSTROPHE, _DOUBLE_QUOTE, _BACKTICK = b"'\"`"
u8 = np.uint8
u32 = np.uint32
u64 = np.uint64
Bytes = NDArray[u8]
Signature = NDArray[u32]
Tokens = NDArray[u64]  # mixed token hashes

# The flags in `_CLASSES`.
_DIGIT, _LETTER, _WHITESPACE, _HORIZONTAL_RULE, _OPEN_BRACKET, _CLOSE_BRACKET, _NON_ASCII = (
    1 << bit for bit in range(7)
)
_WORD = _DIGIT | _LETTER
_CLASSES = np.zeros(256, np.uint8)
for _characters, _flag in (
    (b"0123456789", _DIGIT),
    (bytes([*range(65, 91), *range(97, 123), ord("_")]), _LETTER),
    (bytes(range(33)), _WHITESPACE),
    (b"=-*~|:+#_ \t\r", _HORIZONTAL_RULE),  # the bytes of a horizontal rule or a table's divider
    (b"([{", _OPEN_BRACKET),
    (b")]}", _CLOSE_BRACKET),
    (bytes([NON_ASCII_LETTER]), _NON_ASCII),
):
    _CLASSES[list(_characters)] |= _flag
_IS_AMBIGUOUS, _IS_LINE_MARKER = np.zeros((2, 256), np.bool_)
_IS_AMBIGUOUS[list(b"-*+>#~\\!.:'")] = True  # prose or Markdown also uses these
_IS_LINE_MARKER[list(b"-*+>#~=|:")] = True  # at the start of a line, these may be Markdown
_IGNORED, _SIGNIFICANT, _EMPHASIS = range(3)  # the categories of a run, which is one byte repeated


@compile_kernel
def _flag_candidates(folded_bytes: Bytes, source: Bytes, flags: Bytes) -> None:
    """Set `flags` at the start of each run that may be a symbol.

    The loop has no branch, so that it vectorises.
    """
    previous_bytes, current_bytes, next_bytes = (
        source[PADDING - 1 :],
        source[PADDING:],
        source[PADDING + 1 :],
    )
    for index in range(len(flags)):
        previous_byte, byte, next_byte = (
            previous_bytes[index],
            current_bytes[index],
            next_bytes[index],
        )
        is_always_ignored = (byte == _DOUBLE_QUOTE) | (byte == _COMMA) | (byte == _SEMICOLON)
        is_always_ignored |= (byte == _QUESTION_MARK) | (byte == _BACKTICK)
        is_before_letter = u8((next_byte | 32) - u8(_LOWER_A)) < 26
        is_full_stop = (byte == _PERIOD) & (u8(next_byte - u8(_ZERO)) > 9)
        is_in_slice = (
            (u8(next_byte - u8(_ZERO)) <= 9)
            | (previous_byte == _LEFT_BRACKET)
            | (next_byte == _RIGHT_BRACKET)
        )
        is_punctuation = is_full_stop | ((byte == _COLON) & ~is_in_slice)
        is_punctuation |= (byte == _APOSTROPHE) & is_before_letter
        is_symbol = (folded_bytes[index] == 0) & (byte > _SPACE) & (byte != NON_ASCII_LETTER)
        flags[index] = is_symbol & ~is_always_ignored & ~is_punctuation & (byte != previous_byte)


@compile_helper
def _is_line_start(source: Bytes, index: int) -> bool:
    """Return whether only `>` markers and under four spaces precede `index` in its line."""
    indentation = 0
    while source[index - 1] == _SPACE or source[index - 1] == ord(">"):
        indentation = indentation + 1 if source[index - 1] == _SPACE else 0
        index -= 1
        if indentation >= 4:
            return False
    return bool(source[index - 1] == _NEWLINE)


@compile_helper
def _find_rule_end(source: Bytes, index: int) -> int:
    """Return the end of the line if it is a horizontal rule from `index` on, or else `index`."""
    end = index
    while _CLASSES[source[end]] & _HORIZONTAL_RULE:
        end += 1
    return end if source[end] == _NEWLINE and end - index >= 3 else index


@compile_helper
def _find_line_end(source: Bytes, index: int) -> int:
    while source[index] != _NEWLINE:
        index += 1
    return index


@compile_helper
def _is_operand(source: Bytes, index: int, step: int) -> bool:
    """Return whether a number, a bracket or a one-letter name is next from `index`.

    `step` is 1 to search forwards, or -1 to search backwards.
    """
    start = index
    while _CLASSES[source[index]] & _WHITESPACE and abs(index - start) < PADDING - 2:
        index += step
    byte, next_byte = source[index], source[index + step]
    if _CLASSES[byte] & (_DIGIT | (_OPEN_BRACKET if step > 0 else _CLOSE_BRACKET)):
        return True
    is_english_word = (byte | 32 == ord("a") or byte | 32 == ord("i")) and index != start
    is_single_letter = not _CLASSES[next_byte] & (_WORD | _NON_ASCII) and next_byte != ord("'")
    return bool(_CLASSES[byte] & _LETTER and is_single_letter and not is_english_word)


@compile_helper
def _classify_run(source: Bytes, start: int, end: int, is_line_start: bool) -> int:
    """Return _SIGNIFICANT, _IGNORED or _EMPHASIS for the ambiguous run `source[start:end]`."""
    byte, previous_class, next_class = (
        source[start],
        _CLASSES[source[start - 1]],
        _CLASSES[source[end]],
    )
    is_bullet = is_line_start and end == start + 1 and source[end] == _SPACE
    if byte == ord("-"):
        is_sign = not previous_class & (_WORD | _NON_ASCII) and next_class & _WORD
        is_arrow = (
            source[end] == ord(">") or source[end] == ord("=") or source[start - 1] == ord("<")
        )
        has_operand = _is_operand(source, start - 1, -1) or _is_operand(source, end, 1)
        is_significant = not is_bullet and (is_sign or is_arrow or has_operand)
    elif byte == ord("*"):
        is_spaced = previous_class & next_class & _WHITESPACE
        is_unspaced = previous_class & (_WORD | _CLOSE_BRACKET) and next_class & (
            _WORD | _OPEN_BRACKET
        )
        if not (is_bullet or is_spaced or is_unspaced):
            return _EMPHASIS
        is_significant = not is_bullet
    elif byte == ord("+"):
        is_significant = not is_bullet or source[end + 1] == _SPACE  # an indented line of a patch
    elif byte == ord(">"):
        is_significant = not is_line_start
    elif byte == ord("#"):
        is_significant = previous_class & _WORD != 0
    elif byte == ord("~"):
        is_significant = end == start + 1
    elif byte == ord("\\"):
        is_significant = next_class & _WORD != 0  # before punctuation, it is Markdown's escape
    elif byte == ord("!"):
        is_factorial = previous_class & _WORD and _is_operand(source, start - 1, -1)
        is_negation = not previous_class & (_WORD | _NON_ASCII) and next_class & (
            _WORD | _OPEN_BRACKET
        )
        is_significant = source[end] == ord("=") or is_factorial or is_negation
    elif byte == ord("."):
        is_significant = not previous_class & (_LETTER | _NON_ASCII)
    elif byte == ord(":"):
        is_significant = (
            previous_class & _DIGIT or source[start - 1] == ord("[") or source[end] == ord("]")
        )
    else:  # an apostrophe, which is a prime in f'(x) and in y' = x
        is_name = previous_class & _LETTER and _CLASSES[source[start - 2]] & (
            _WHITESPACE | _OPEN_BRACKET
        )
        is_significant = is_name and (
            source[end] == ord("(") or source[end + 1] == ord("=") or source[end] == ord("=")
        )
    return _SIGNIFICANT if is_significant else _IGNORED


@compile_helper
def _add_to_sample(signature: Signature, entry: u32) -> None:
    """Insert `entry` into the sample of `signature`, which keeps the smallest distinct entries."""
    if entry >= signature[SIGNATURE_WIDTH - 1]:
        return
    for index in range(SAMPLE_START, SIGNATURE_WIDTH):
        if entry == signature[index]:
            return
        if entry < signature[index]:
            signature[index], entry = entry, signature[index]


@compile_helper
def _add_gap_to_sample(
    tokens: Tokens, token_count: int, gap_index: int, gap_hash: u64, signature: Signature
) -> None:
    """Add `gap_hash` and a hash of its adjacent `tokens` to the sample in `signature`.

    `gap_hash` is the hash of the symbols that precede token `gap_index`.
    """
    context = u64(0)
    for index in range(gap_index - 2, gap_index + 2):
        token = tokens[u64(index)] if u64(index) < u64(token_count) else u64(0)
        context = (context << u64(11) | context >> u64(53)) + token
    bits = u64(_SYMBOL_BITS)
    _add_to_sample(signature, u32(context >> u64(32) >> bits << bits | gap_hash >> u64(64) - bits))


@compile_helper
def _extend_hash(state: u64, value: int) -> u64:
    state = (state + u64(value)) * _MULTIPLIER
    return state ^ state >> u64(32)


@compile_kernel
def hash_words(tokens: Tokens, token_count: int) -> u64:
    """Return an order-dependent hash of the first `token_count` of `tokens`."""
    hash_sum = u64(0)
    for index in range(token_count):
        value = tokens[index] + u64(index) * _MULTIPLIER
        hash_sum += value + (value & u64(0xFFFFFFFF)) * (value >> u64(32))
    return u64(mix_bits_inline(hash_sum))


@compile_kernel
def hash_symbols(scan: TextScan, tokens: Tokens, signature: Signature) -> tuple[u64, u64]:
    """Return the two symbol hashes of the text in `scan`, and sample its symbols in `signature`."""
    size = scan.folded_size
    flags = np.empty(size + 64, u8)
    _flag_candidates(scan.folded, scan.source, flags[:size])
    flags[size:] = 0
    return _hash_candidates(
        scan.source, flags, scan.token_bounds, tokens, scan.token_count, signature
    )


@compile_helper
def _hash_candidates(
    source: Bytes,
    flags: Bytes,
    token_bounds: NDArray[u32],
    tokens: Tokens,
    token_count: int,
    signature: Signature,
) -> tuple[u64, u64]:
    """Classify each byte run of `source` that is set in `flags`, and return two symbol hashes.

    Each _SIGNIFICANT run is hashed with `gap_index`, the index of the token that follows it. The
    first hash reads a marker at the start of a line as Markdown, and the second as a symbol.
    """
    symbol_hash = unwrapped_hash = gap_hash = emphasis_parity = unwrapped_parity = u64(0)
    gap_index = rule_end = table_row_end = 0
    for block_start in range(0, len(flags) - 64, 64):
        bits = bytewise.compute_nonzero_mask(flags, block_start)
        while bits:
            start = block_start + int(np.int64(trailing_zeros(bits))) + PADDING
            bits &= bits - u64(1)
            # An unsigned index avoids Numba's check for a negative index.
            byte, end = source[u64(start)], start + 1
            while source[u64(end)] == byte:
                end += 1
            if gap_index < token_count and token_bounds[u64(2 * gap_index)] < start - PADDING:
                if gap_hash:
                    _add_gap_to_sample(tokens, token_count, gap_index, gap_hash, signature)
                gap_hash = u64(0)
                while (
                    gap_index < token_count and token_bounds[u64(2 * gap_index)] < start - PADDING
                ):
                    gap_index += 1
            run_code = (end - start) << 8 | int(byte)
            category = (
                _classify_run(source, start, end, False) if _IS_AMBIGUOUS[byte] else _SIGNIFICANT
            )
            # Paired emphasis markers XOR to zero. The unpaired asterisk of `*args` does not.
            unwrapped_parity ^= u64(run_code * (category == _EMPHASIS))
            if category == _SIGNIFICANT:
                unwrapped_hash = _extend_hash(unwrapped_hash, gap_index << 32 | run_code)
            if _IS_LINE_MARKER[byte] and _is_line_start(source, start):
                rule_end = _find_rule_end(source, start)
                table_row_end = _find_line_end(source, start) if byte == ord("|") else 0
                category = (
                    _classify_run(source, start, end, True) if _IS_AMBIGUOUS[byte] else _SIGNIFICANT
                )
            if start < rule_end or (byte == ord("|") and start < table_row_end):
                continue
            emphasis_parity ^= u64(run_code * (category == _EMPHASIS))
            if category == _SIGNIFICANT:
                symbol_hash, gap_hash = (
                    _extend_hash(symbol_hash, gap_index << 32 | run_code),
                    _extend_hash(gap_hash, run_code),
                )
    if gap_hash:
        _add_gap_to_sample(tokens, token_count, gap_index, gap_hash, signature)
    return mix_bits_inline(symbol_hash + emphasis_parity), mix_bits_inline(
        unwrapped_hash + unwrapped_parity
    )


@compile_helper
def has_symbol_conflict(left: Signature, right: Signature) -> bool:
    """Return whether two signatures show different symbols between the same words."""
    if left[WORD_HASH] == right[WORD_HASH]:
        has_unwrapped_mismatch = left[UNWRAPPED_HASH] != right[UNWRAPPED_HASH]
        return bool(left[SYMBOL_HASH] != right[SYMBOL_HASH] and has_unwrapped_mismatch)
    for entry in left[SAMPLE_START:]:
        context = entry >> _SYMBOL_BITS
        has_shared_context = has_equal_entry = False
        for right_entry in right[SAMPLE_START:]:
            if right_entry >> _SYMBOL_BITS == context and entry != EMPTY_SAMPLE:
                has_shared_context = True
                for left_entry in left[SAMPLE_START:]:  # a context may recur with other symbols
                    has_equal_entry |= left_entry == right_entry
        if has_shared_context and not has_equal_entry:
            return True
    return False
