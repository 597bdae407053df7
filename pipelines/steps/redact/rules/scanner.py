"""Runs all rules over many strings at once."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import hyperscan
import numpy as np

from sievework.pipelines.steps.redact.characters import extract_digits
from sievework.pipelines.steps.redact.rules import (
    addresses,
    contacts,
    credentials,
    dates,
    names,
    numbers,
    tables,
)
from sievework.pipelines.steps.redact.rules.rule import Rule
from sievework.pipelines.steps.redact.spans import Span

# If two rules match the same text, the earlier rule determines the type.
RULES = [
    *credentials.RULES,
    *(rule for rule in numbers.RULES if rule.name == "cue" and rule.type != "CODE"),
    *(rule for rule in numbers.RULES if rule.name != "cue" and rule.type != "CODE"),
    *contacts.RULES,
    *dates.RULES,
    *addresses.RULES,
    *names.RULES,
    *(rule for rule in numbers.RULES if rule.type == "CODE"),
]
_LOOKAHEAD = 110  # characters after a trigger's end that suffice to detect the start of a match
_MIN_LIST_ITEM_DIGITS = 5


class Scanner:
    """Applies the rules of the identifier types in `types`, and searches tables."""

    def __init__(self, types: Sequence[str]) -> None:
        self._rules = [rule for rule in RULES if rule.type in types]
        self._trigger_database = hyperscan.Database()
        triggers = [*(rule.trigger for rule in self._rules), tables.HEADER_TRIGGER]
        self._trigger_database.compile(
            [trigger.encode() for trigger in triggers],
            list(range(len(triggers))),
            flags=hyperscan.HS_FLAG_CASELESS,
        )
        self._lock = threading.Lock()  # the database has one scratch space

    def find_spans(self, text: str) -> Iterator[Span]:
        """Yield the identifiers in `text`, which is folded and has SEPARATOR at both ends."""
        for trigger_index, trigger_ends in sorted(self._find_triggers(text).items()):
            if trigger_index < len(self._rules):
                yield from _apply_rule(self._rules[trigger_index], text, trigger_ends)
            else:
                yield from tables.find_cells(text, trigger_ends)

    def _find_triggers(self, text: str) -> dict[int, list[int]]:
        """Return the character offsets in `text` at which each trigger ends, by trigger index."""
        data = text.encode()
        byte_ends: dict[int, list[int]] = defaultdict(list)
        with self._lock:
            self._trigger_database.scan(
                data, lambda index, _, end, *__: byte_ends[index].append(end)
            )
        if len(data) == len(text):
            return byte_ends
        # UTF-8 continuation bytes are 0x80 to 0xBF, which as signed bytes are below -64.
        continuation_offsets = np.flatnonzero(np.frombuffer(data, np.int8) < -64)
        return {
            index: (ends - continuation_offsets.searchsorted(ends)).tolist()
            for index, ends in byte_ends.items()
        }


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _apply_rule(rule: Rule, text: str, trigger_ends: list[int]) -> Iterator[Span]:
    """Yield the valid matches of `rule` that start shortly before one of `trigger_ends`."""
    pattern, offset = _compile_pattern(rule.pattern), 0
    value_group = pattern.groupindex.get("v", 0)
    match_prefilter = _compile_pattern(rule.prefilter).match
    for trigger_end in trigger_ends:
        if not match_prefilter(text, trigger_end - 1):  # a trigger has one character after its cue
            continue
        offset, window_end = max(offset, trigger_end - rule.lookback), trigger_end + _LOOKAHEAD
        while offset < trigger_end and (candidate := pattern.search(text, offset, window_end)):
            if candidate.start() >= trigger_end:
                break
            match = pattern.match(text, candidate.start())  # the window may have truncated it
            if match and (result := rule.validate(match) if rule.validate else True):
                start, offset = match.span(value_group) if result is True else result
                span = Span(start, offset, rule.type, f"rule:{rule.name}")
                yield span
                for item in _find_next_items(rule, text, span) if rule.next_item_pattern else ():
                    offset = item.end
                    yield item
            offset = max(offset, candidate.start() + 1)


def _find_next_items(rule: Rule, text: str, first_item: Span) -> Iterator[Span]:
    """Yield the list items after `first_item` that have as many digits, as after `SSNs:`."""
    digit_count = len(extract_digits(text[first_item.start : first_item.end]))
    if digit_count < _MIN_LIST_ITEM_DIGITS:
        return
    pattern, end = _compile_pattern(rule.next_item_pattern), first_item.end
    while (item := pattern.match(text, end)) and len(extract_digits(item["v"])) == digit_count:
        end = item.end()
        yield first_item._replace(start=item.start("v"), end=end)
