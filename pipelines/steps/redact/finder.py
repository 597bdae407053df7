"""Finds the identifiers in strings with rules, the user's patterns and deny list, and models."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, groupby

import re2

from sievework.config.redaction import DENIED, Redact
from sievework.pipelines.steps.filters.blocklist import compile_word_pattern
from sievework.pipelines.steps.redact.characters import SEPARATOR
from sievework.pipelines.steps.redact.escapes import list_excerpts
from sievework.pipelines.steps.redact.folding import fold_characters
from sievework.pipelines.steps.redact.rules.scanner import Scanner
from sievework.pipelines.steps.redact.spans import Span, merge_spans

SpansByIndex = dict[int, list[Span]]
"""For each string that has identifiers, by its index: sorted spans that do not overlap."""

_CHUNK_CHARACTERS = 200_000
_get_scanner = cache(Scanner)


class Finder:
    """Runs every detector that `settings` enables, and merges their spans."""

    def __init__(self, settings: Redact) -> None:
        self._types = frozenset(settings.enabled_types)
        self._models, self._llm = settings.models, settings.llm
        self._scanner = _get_scanner(tuple(settings.enabled_types))
        self._allowed_values = {fold_characters(value).casefold() for value in settings.allow}
        self._custom_patterns = {
            type_name: re2.compile(pattern) for type_name, pattern in settings.patterns.items()
        }
        if any(settings.deny):
            self._custom_patterns[DENIED] = compile_word_pattern(
                tuple(map(fold_characters, settings.deny))
            )

    @property
    def has_models(self) -> bool:
        """Whether the parameter `use_models` has any effect."""
        return bool(self._models or self._llm)

    def find_spans(self, strings: Sequence[str], use_models: bool = True) -> SpansByIndex:
        """Return the identifiers in `strings`. `use_models` includes the second pass."""
        spans_by_index: SpansByIndex = {}
        starts = list(accumulate(map(len, strings), initial=0))
        for _, group in groupby(
            range(len(strings)), lambda index: starts[index] // _CHUNK_CHARACTERS
        ):
            indices = list(group)
            chunk = strings[indices[0] : indices[-1] + 1]
            for chunk_index, spans in self._find_in_chunk(chunk, use_models).items():
                spans_by_index[indices[chunk_index]] = spans
        return spans_by_index

    def _find_in_chunk(
        self, strings: Sequence[str], use_models: bool, decodes_escapes: bool = True
    ) -> SpansByIndex:
        """Join `strings` into one text, so that each detector runs once for all of them."""
        text = fold_characters(SEPARATOR.join(["", *strings, ""]))
        starts = list(accumulate((len(string) + 1 for string in strings), initial=1))
        spans = list(self._match_custom_patterns(text, strings, starts))
        spans += self._scanner.find_spans(text)
        if use_models and self._models:
            from sievework.pipelines.steps.redact.entities.detection import find_entities

            spans += find_entities(text, spans, self._models)
        if use_models and self._llm:
            from sievework.pipelines.steps.redact import second_pass

            for index, span in second_pass.find_spans(self._llm, sorted(self._types), strings):
                spans.append(span.shift_by(starts[index]))
        if decodes_escapes:
            spans += self._find_escaped_identifiers(text, use_models)
        return self._group_by_string(self._exclude_allowed_values(text, spans), strings, starts)

    def _match_custom_patterns(
        self, text: str, strings: Sequence[str], starts: list[int]
    ) -> Iterator[Span]:
        """Match `redact.patterns` and the deny list against each string and its folded form."""
        for type_name, pattern in self._custom_patterns.items():
            detector = "deny" if type_name == DENIED else "pattern"
            group = min(1, pattern.groups)
            for string, offset in zip(strings, starts, strict=False):
                for variant in {string, text[offset : offset + len(string)]}:
                    for match in pattern.finditer(variant):
                        start, end = match.span(group if match.start(group) >= 0 else 0)
                        yield Span(offset + start, offset + end, type_name, detector)

    def _find_escaped_identifiers(self, text: str, use_models: bool) -> Iterator[Span]:
        """Search the decoded excerpts of `text`. Models run only where an escape is a letter."""
        all_excerpts = list(list_excerpts(text))
        for has_letters in {excerpt.has_letters for excerpt in all_excerpts}:
            excerpts = [excerpt for excerpt in all_excerpts if excerpt.has_letters == has_letters]
            texts = [excerpt.text for excerpt in excerpts]
            spans_by_index = self._find_in_chunk(
                texts, use_models and has_letters, decodes_escapes=False
            )
            for index, spans in spans_by_index.items():
                yield from filter(None, map(excerpts[index].to_original_span, spans))

    def _exclude_allowed_values(self, text: str, spans: list[Span]) -> Iterator[Span]:
        """Yield the `spans` that are not within a span whose value is in `redact.allow`."""
        allowed_spans = merge_spans(
            [
                span
                for span in spans
                if text[span.start : span.end].casefold() in self._allowed_values
            ]
        )
        allowed_starts = [span.start for span in allowed_spans]
        for span in spans:
            index = bisect_right(allowed_starts, span.start) - 1
            if index < 0 or span.end > allowed_spans[index].end:
                yield span

    def _group_by_string(
        self, spans: Iterator[Span], strings: Sequence[str], starts: list[int]
    ) -> SpansByIndex:
        """Convert `spans` in the joined text to spans in `strings`, keeping the enabled types."""
        spans_by_index = defaultdict(list)
        for span in spans:
            index = bisect_right(starts, span.start) - 1
            start = span.start - starts[index]
            end = min(span.end - starts[index], len(strings[index]))
            if span.type in self._types and start < end:
                spans_by_index[index].append(span._replace(start=start, end=end))
        return {index: merge_spans(string_spans) for index, string_spans in spans_by_index.items()}
