"""The range of characters that a detector reports."""

from typing import NamedTuple

Bounds = tuple[int, int]  # start and exclusive end


class Span(NamedTuple):
    """An identifier in a string. The ledger stores these fields under the same names."""

    start: int
    end: int  # exclusive
    type: str  # such as `EMAIL`
    detector: str  # such as `rule:luhn`, `model` or `field`

    def shift_by(self, offset: int) -> Span:
        return Span(self.start + offset, self.end + offset, self.type, self.detector)


def merge_spans(spans: list[Span]) -> list[Span]:
    """Sort `spans`, and merge those that overlap so that no part of either stays in the text.

    A merged span has the type and the detector of its longest member.
    """
    merged_spans: list[Span] = []
    max_length = 0
    for span in sorted(spans, key=lambda span: span.start):
        length = span.end - span.start
        if not merged_spans or span.start >= merged_spans[-1].end:
            merged_spans.append(span)
            max_length = length
            continue
        previous_span = merged_spans[-1]
        longest_span = span if length > max_length else previous_span
        merged_spans[-1] = longest_span._replace(
            start=previous_span.start, end=max(previous_span.end, span.end)
        )
        max_length = max(max_length, length)
    return merged_spans
