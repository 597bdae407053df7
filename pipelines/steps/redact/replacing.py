"""Replaces spans with placeholders or pseudonyms, or removes their sentences."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sievework.config.redaction import Redact, Strategy
from sievework.pipelines.steps.redact.folding import fold_characters
from sievework.pipelines.steps.redact.spans import Span
from sievework.pipelines.text.hashing import compute_keyed_hash

_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)(?<!\b[Nn]o)[.!?]++[\"')”]? ++|[。！？]++[”」]?|\n++"
)
_TYPES_WITH_SIGNIFICANT_PUNCTUATION = ("EMAIL", "IP_ADDRESS", "URL")
_PSEUDONYM_BYTES = 5
_TRACE_BYTES = 8


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: str


@dataclass(frozen=True)
class Replacer:
    settings: Redact
    secret: bytes  # the key of pseudonyms and traces; may be empty

    def get_strategy(self, type_name: str) -> Strategy:
        return self.settings.strategies.get(type_name, self.settings.strategy)

    def compute_trace(self, type_name: str, value: str) -> int | None:
        """Return a keyed hash that links the occurrences of `value` in the ledger.

        Return None without a key, since a plain hash would disclose `value`.
        """
        if not self.secret:
            return None
        return int.from_bytes(self._hash_value(type_name, value, _TRACE_BYTES))

    def apply(self, text: str, spans: Sequence[Span]) -> str:
        """Return `text` with the strategy of each span's type applied to that span."""
        edits = [
            _Edit(start, end, self._make_placeholder(type_name, text[start:end]))
            for start, end, type_name, _detector in spans
        ]
        sentence_spans = [span for span in spans if self.get_strategy(span.type) == "sentence"]
        if not sentence_spans:
            return _apply_edits(text, edits)
        return _apply_edits(text, [*edits, *_list_sentence_removals(text, sentence_spans)]).rstrip(
            " "
        )

    def _make_placeholder(self, type_name: str, value: str) -> str:
        """Return `[TYPE]`, or `[TYPE_HASH]` if the strategy of `type_name` is `pseudonym`."""
        if self.get_strategy(type_name) != "pseudonym":
            return f"[{type_name}]"
        return f"[{type_name}_{self._hash_value(type_name, value, _PSEUDONYM_BYTES).hex().upper()}]"

    def _hash_value(self, type_name: str, value: str, byte_count: int) -> bytes:
        """Hash a normal form of `value`, so that its case and spacing do not affect the result."""
        normalized_value = fold_characters(value).casefold()
        if type_name not in _TYPES_WITH_SIGNIFICANT_PUNCTUATION:
            normalized_value = re.sub(r"[\W_]", "", normalized_value)
        return compute_keyed_hash(
            f"{type_name}:{normalized_value}".encode(), byte_count, self.secret
        )


def _list_sentence_removals(text: str, spans: list[Span]) -> Iterator[_Edit]:
    """Yield for each of `spans` an edit that removes the sentences that it overlaps."""
    boundaries = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
    for span in spans:
        start = boundaries[bisect_right(boundaries, span.start) - 1]
        end = boundaries[bisect_right(boundaries, span.end - 1)]
        yield _Edit(start, end, "")


def _apply_edits(text: str, edits: list[_Edit]) -> str:
    """Apply `edits` to `text`. An edit that starts within another only extends its range."""
    parts, offset = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end, edit.replacement)):
        if edit.start >= offset:
            parts += [text[offset : edit.start], edit.replacement]
        offset = max(offset, edit.end)
    return "".join([*parts, text[offset:]])
