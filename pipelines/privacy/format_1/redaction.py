"""Finds and replaces the identifiers in a text, without models.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import re2

from sievework.config.redaction import DENIED, Redact, Strategy
from sievework.pipelines.privacy.format_1.folding import fold_characters
from sievework.pipelines.privacy.format_1.rules.rule import END, Span
from sievework.pipelines.privacy.format_1.scanner import Scanner

_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)(?<!\b[Nn]o)[.!?]++[\"')”]? ++|[。！？]++[”」]?|\n++"
)
_get_scanner = cache(Scanner)


class TextRedactor:
    def __init__(self, settings: Redact, secret: bytes) -> None:
        self.settings, self.secret = settings, secret
        self.types = frozenset(settings.enabled_types)
        self._scanner = _get_scanner(self.types)
        self._allowed_values = {fold_characters(value).casefold() for value in settings.allow}
        self._patterns = {name: re2.compile(pattern) for name, pattern in settings.patterns.items()}
        if any(settings.deny):
            self._patterns[DENIED] = _compile_deny_list(settings.deny)

    def redact_text(self, text: str) -> str:
        return self.replace_spans(text, self.find_spans(text))

    def find_spans(self, text: str) -> list[Span]:
        """Return the identifiers in `text` as ascending, disjoint spans."""
        folded_text = fold_characters(text)
        spans = list(self._match_custom_patterns(text, folded_text))
        for start, end, type_name in self._scanner.find_spans(f"{END}{folded_text}{END}"):
            spans.append(Span(start - len(END), min(end - len(END), len(text)), type_name))
        allowed_spans = merge_spans(
            span
            for span in spans
            if folded_text[span.start : span.end].casefold() in self._allowed_values
        )
        return merge_spans(
            span
            for span in _exclude_contained(spans, allowed_spans)
            if span.type in self.types and span.start < span.end
        )

    def replace_spans(self, text: str, spans: Sequence[Span]) -> str:
        """Return `text` with each of `spans` replaced by a label, or its sentence removed."""
        edits = [
            (start, end, self._make_label(type_name, text[start:end]))
            for start, end, type_name in spans
        ]
        sentence_spans = [span for span in spans if self._get_strategy(span.type) == "sentence"]
        if sentence_spans:
            sentence_ends = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
            for span in sentence_spans:
                first_index, last_index = (
                    bisect_right(sentence_ends, span.start) - 1,
                    bisect_right(sentence_ends, span.end - 1),
                )
                edits.append((sentence_ends[first_index], sentence_ends[last_index], ""))
        parts, offset = [], 0
        for start, end, label in sorted(edits, key=lambda edit: (edit[0], -edit[1], edit[2])):
            if start >= offset:
                parts += [text[offset:start], label]
            offset = max(offset, end)
        result = "".join([*parts, text[offset:]])
        return result.rstrip(" ") if sentence_spans else result

    def _match_custom_patterns(self, text: str, folded_text: str) -> Iterator[Span]:
        for type_name, pattern in self._patterns.items():
            group = min(1, pattern.groups)
            for variant in {text, folded_text}:
                for match in pattern.finditer(variant):
                    start, end = match.span(group if match.start(group) >= 0 else 0)
                    yield Span(start, end, type_name)

    def _get_strategy(self, type_name: str) -> Strategy:
        return self.settings.strategies.get(type_name, self.settings.strategy)

    def _make_label(self, type_name: str, value: str) -> str:
        if self._get_strategy(type_name) != "pseudonym":
            return f"[{type_name}]"
        canonical_value = fold_characters(value).casefold()
        if type_name not in ("EMAIL", "IP_ADDRESS", "URL"):
            canonical_value = re.sub(r"[\W_]", "", canonical_value)
        data = f"{type_name}:{canonical_value}".encode()
        pseudonym = hashlib.blake2b(data, digest_size=5, key=self.secret).hexdigest().upper()
        return f"[{type_name}_{pseudonym}]"


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Merge overlapping `spans`. The longest of them determines the type."""
    merged_spans: list[Span] = []
    max_length = 0
    for span in sorted(spans, key=lambda span: span.start):
        length = span.end - span.start
        if not merged_spans or span.start >= merged_spans[-1].end:
            merged_spans.append(span)
            max_length = length
            continue
        previous = merged_spans.pop()
        type_name = span.type if length > max_length else previous.type
        merged_spans.append(Span(previous.start, max(previous.end, span.end), type_name))
        max_length = max(max_length, length)
    return merged_spans


def _exclude_contained(spans: list[Span], containers: list[Span]) -> Iterator[Span]:
    """Yield the `spans` that are not contained in any of the sorted, disjoint `containers`."""
    starts = [container.start for container in containers]
    for span in spans:
        index = bisect_right(starts, span.start)
        if not index or span.end > containers[index - 1].end:
            yield span


@cache
def _compile_deny_list(values: tuple[str, ...]) -> Any:
    """Return an RE2 pattern that matches any of `values`, ignoring case."""

    def get_boundary(character: str) -> str:
        return r"\b" if character.isascii() and character.isalnum() else ""

    options = re2.Options()
    options.max_mem, options.longest_match, options.case_sensitive = 1 << 30, True, False
    alternatives = (
        get_boundary(value[0]) + re2.escape(value) + get_boundary(value[-1])
        for value in sorted(map(fold_characters, values))
        if value
    )
    return re2.compile("|".join(alternatives), options)
