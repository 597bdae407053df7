"""Runs the built-in rules over a text.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

import hyperscan
import numpy as np

from sievework.pipelines.privacy.format_1.rules import (
    addresses,
    contacts,
    credentials,
    dates,
    names,
    numbers,
)
from sievework.pipelines.privacy.format_1.rules.rule import Rule, Span

# If two rules match the same text, the earlier one determines the type.
_RULES = [
    *credentials.RULES,
    *(rule for rule in numbers.RULES if rule.name == "cue" and rule.type != "CODE"),
    *(rule for rule in numbers.RULES if rule.name != "cue" and rule.type != "CODE"),
    *contacts.RULES,
    *dates.RULES,
    *addresses.RULES,
    *names.RULES,
    *(rule for rule in numbers.RULES if rule.type == "CODE"),
]
_LOOKAHEAD = 110  # characters after a trigger that suffice to detect the start of a match


class Scanner:
    def __init__(self, types: Collection[str]) -> None:
        self._rules = [rule for rule in _RULES if rule.type in types]
        self._triggers = hyperscan.Database()
        if self._rules:
            expressions = [rule.trigger.encode() for rule in self._rules]
            ids = list(range(len(expressions)))
            self._triggers.compile(expressions, ids, flags=hyperscan.HS_FLAG_CASELESS)

    def find_spans(self, text: str) -> Iterator[Span]:
        """Yield the matches in `text`, which is folded and has END at both ends."""
        if not self._rules:
            return
        data = text.encode()
        byte_offsets: dict[int, list[int]] = defaultdict(list)
        self._triggers.scan(data, lambda index, _, end, *__: byte_offsets[index].append(end))
        continuation_bytes = np.flatnonzero(np.frombuffer(data, np.int8) < -64)
        for index, ends in sorted(byte_offsets.items()):
            trigger_ends = np.subtract(ends, continuation_bytes.searchsorted(ends)).tolist()
            yield from _match_rule(self._rules[index], text, trigger_ends)


def _match_rule(rule: Rule, text: str, trigger_ends: list[int]) -> Iterator[Span]:
    pattern, prefilter = re.compile(rule.pattern, re.ASCII), re.compile(rule.prefilter, re.ASCII)
    group = pattern.groupindex.get("v", 0)
    offset = 0
    for trigger_end in trigger_ends:
        if not prefilter.match(text, trigger_end - 1):  # a trigger has one character after its cue
            continue
        offset = max(offset, trigger_end - rule.lookback)
        while offset < trigger_end:
            window_match = pattern.search(text, offset, trigger_end + _LOOKAHEAD)
            if not window_match or window_match.start() >= trigger_end:
                break
            match = pattern.match(text, window_match.start())  # the window may truncate the match
            if match and (result := rule.validate(match) if rule.validate else True):
                start, offset = match.span(group) if result is True else result
                yield Span(start, offset, rule.type)
            offset = max(offset, window_match.start() + 1)
