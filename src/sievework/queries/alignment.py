"""Aligns two texts word by word."""

import re
from typing import NamedTuple

from sievework.store.model import Model

_MAX_TOKENS = 40_000  # alignment takes quadratic time, so the remainder becomes one token
# A number, a word, a run of white space, or one character of any other type or unspaced script.
_TOKEN_PATTERN = re.compile(r"\d+(?:[.,:/-]\d+)*|[^\W\u0e00-\u17ff\u3000-\ud7ff]+|\s+|.")


class AlignedSpan(Model):
    """Corresponding parts of a record and of its canonical record. They may be equal."""

    record: str
    kept: str


class MatchingBlock(NamedTuple):
    """A sequence of `length` tokens that two token lists share."""

    left_start: int
    right_start: int
    length: int


def split_tokens(text: str) -> list[str]:
    tokens = _TOKEN_PATTERN.findall(text)
    if len(tokens) > _MAX_TOKENS:
        return [*tokens[:_MAX_TOKENS], "".join(tokens[_MAX_TOKENS:])]
    return tokens


def find_matching_blocks(left_tokens: list[str], right_tokens: list[str]) -> list[MatchingBlock]:
    """Return the blocks common to both token lists, except white space between two changes."""
    from rapidfuzz.distance import Indel  # imported lazily: most explanations need no alignment

    *blocks, _sentinel = Indel.editops(left_tokens, right_tokens).as_matching_blocks()
    return [
        MatchingBlock(block.a, block.b, block.size)
        for block in blocks
        if block.size > 1
        or not left_tokens[block.a].isspace()
        or block.a in (0, len(left_tokens) - 1)
    ]


def align_texts(text: str, canonical_text: str) -> list[AlignedSpan]:
    """Split `text` and `canonical_text` into spans that are either equal or different."""
    left_tokens, right_tokens = split_tokens(text), split_tokens(canonical_text)
    end_block = MatchingBlock(len(left_tokens), len(right_tokens), 0)
    pairs, left_end, right_end = [], 0, 0
    for left_start, right_start, length in [
        *find_matching_blocks(left_tokens, right_tokens),
        end_block,
    ]:
        pairs.append(
            (
                "".join(left_tokens[left_end:left_start]),
                "".join(right_tokens[right_end:right_start]),
            )
        )
        left_end, right_end = left_start + length, right_start + length
        shared_text = "".join(left_tokens[left_start:left_end])
        pairs.append((shared_text, shared_text))
    return [
        AlignedSpan(record=record_part, kept=canonical_part)
        for record_part, canonical_part in pairs
        if record_part or canonical_part
    ]
