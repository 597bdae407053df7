"""Detects differences that embeddings miss: antonyms, and a swapped subject and object."""

import re
from bisect import bisect_left
from collections import Counter

from sievework.pipelines.text.characters import TOKEN_PATTERN

_MIN_LENGTH_RATIO = 0.6  # of the shorter text to the longer, in tokens


def _compile_word_pattern(english_pattern: str, chinese_pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{english_pattern})\b|{chinese_pattern}", re.ASCII)


_ANTONYM_PATTERNS = [
    (
        _compile_word_pattern(english, chinese),
        _compile_word_pattern(english_antonyms, chinese_antonyms),
    )
    for english, english_antonyms, chinese, chinese_antonyms in (
        (
            r"(?:increas|ris|rais|improv)(?:e|es|ed|ing)|rose|up|high(?:er)?|more|above|gain\w*"
            r"|grew|profits?|hyper\w+",
            r"(?:decreas|declin|reduc)(?:e|es|ed|ing)|f[ae]ll\w*|drop\w*|down|low(?:er)?\w*|less"
            r"|below|los[st]\w*|worse\w*|hypo\w+",
            "[涨漲升增高盈]",
            "[跌降减減低亏虧]",
        ),
        ("buys?|buying|bought", "sells?|selling|sold", "[买買]", "[卖賣]"),
        ("before", "after", "前", "[后後]"),
        ("left", "right", "左", "右"),
        ("he|his|him|m[ae]n|males?|boys?", "she|her|wom[ae]n|females?|girls?", "[男他]", "[女她]"),
        (r"approv\w+|accept\w*", r"reject\w*|refus\w+", "批准|同意|接受", "拒[绝絕]|[驳駁]回"),
        ("benign", "malignant", "良性", "[恶惡]性"),
    )
]


def has_consistent_wording(left: str, right: str) -> bool:
    """Return whether two texts have similar lengths, no antonyms and no swapped words."""
    left, right = left.casefold(), right.casefold()
    left_tokens, right_tokens = TOKEN_PATTERN.findall(left), TOKEN_PATTERN.findall(right)
    min_length, max_length = sorted((len(left_tokens), len(right_tokens)))
    return (
        min_length >= _MIN_LENGTH_RATIO * max_length
        and not has_antonyms(left, right)
        and not _has_swapped_words(left_tokens, right_tokens)
    )


def has_antonyms(left: str, right: str) -> bool:
    """Return whether one of `left` and `right` has more of a word, and fewer of its antonym."""

    def compute_count_difference(pattern: re.Pattern[str]) -> int:
        return len(pattern.findall(left)) - len(pattern.findall(right))

    return any(
        compute_count_difference(word_pattern) * compute_count_difference(antonym_pattern) < 0
        for word_pattern, antonym_pattern in _ANTONYM_PATTERNS
    )


def _has_swapped_words(left_tokens: list[str], right_tokens: list[str]) -> bool:
    """Return whether three tokens that occur once in each list are in reverse order.

    Swapping two words around a third reverses three. Moving a clause reverses only two.
    """
    left_counts, right_counts = Counter(left_tokens), Counter(right_tokens)
    right_indices = {
        token: index
        for index, token in enumerate(right_tokens)
        if left_counts[token] == right_counts[token] == 1
    }
    # Patience sorting: the longest increasing subsequence of the negated indices.
    tails: list[int] = []
    for value in (-right_indices[token] for token in left_tokens if token in right_indices):
        length = bisect_left(tails, value)
        tails[length : length + 1] = [value]
    return len(tails) >= 3
