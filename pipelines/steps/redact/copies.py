"""Finds further occurrences of the values that were redacted in other fields of the same row."""

from collections.abc import Iterator, Mapping

from sievework.pipelines.steps.redact.folding import fold_characters
from sievework.pipelines.steps.redact.spans import Span

KnownValues = Mapping[int, Mapping[str, str]]
"""For each row index: the values whose copies are redacted, and the identifier type of each."""

_MIN_VALUE_BYTES = 5


def is_distinctive(value: str) -> bool:
    """Return whether `value` is too long to occur in another field by chance."""
    return len(value.encode()) >= _MIN_VALUE_BYTES


def find_copies(text: str, types_by_value: Mapping[str, str]) -> Iterator[Span]:
    """Yield each occurrence in `text` of a key of `types_by_value`, except within a word."""
    folded_text = fold_characters(text) if types_by_value else ""
    for value, type_name in types_by_value.items():
        folded_value, start = fold_characters(value), -1
        while (start := folded_text.find(folded_value, start + 1)) >= 0:
            end = start + len(value)
            if not (_is_within_word(folded_text, start) or _is_within_word(folded_text, end)):
                yield Span(start, end, type_name, "copy")


def _is_within_word(text: str, offset: int) -> bool:
    """Return whether `offset` is between two ASCII letters or between two digits."""
    pair = text[max(0, offset - 1) : offset + 1]
    return len(pair) == 2 and pair.isascii() and (pair.isalpha() or pair.isdigit())
