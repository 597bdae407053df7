"""Defines a detection rule and its two common forms.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

END = "\0"  # delimits the scanned text; no pattern may match it
Match = re.Match[str]
Bounds = tuple[int, int]
Validator = Callable[[Match], bool | Bounds]  # accepts, rejects or returns corrected bounds

_LATIN = [chr(code) for code in (*range(0xC0, 0x250), *range(0x370, 0x500), *range(0x1E00, 0x1F00))]
UPPER = "A-Z" + "".join(filter(str.isupper, _LATIN))
LETTER = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0370-\u04ff\u1e00-\u1eff"
HAN = "\u3400-\u9fff"
_LEFT_BOUNDARY, _RIGHT_BOUNDARY = r"(?<![0-9A-Za-z])(?<![0-9]\.)", r"(?![0-9A-Za-z]|\.[0-9])"
DEFAULT_GAP = (
    r"(?i:[ \t_\"'*]{0,3}+(?:number|num|nr|no|id|is|was|of|code|reads|[#:=.(（-]|号码|号|编号|为"
    r"|是)){0,6}"
    r"[\s\"'*]{0,4}+"
)


class Span(NamedTuple):
    start: int
    end: int
    type: str


class Rule(NamedTuple):
    """Hyperscan finds `trigger`, and `pattern` is then searched near each hit, in folded text."""

    type: str
    name: str
    trigger: str  # matched on bytes, ignoring case; ends within or just after the match
    pattern: str  # its group `v`, or else the entire match, is the identifier
    validate: Validator | None = None
    lookback: int = 48  # maximum characters from a match's start to the end of its first trigger
    prefilter: str = ""  # a cheap pattern that must match directly after the cue


def build_shape_rule(
    type_name: str, name: str, value_pattern: str, validate: Validator | None = None
) -> Rule:
    """Return a rule for identifiers that match `value_pattern` in any context."""
    trigger = f"[^0-9a-z](?:{value_pattern})[^0-9a-z]"
    return Rule(
        type_name,
        name,
        trigger,
        f"{_LEFT_BOUNDARY}(?P<v>{value_pattern}){_RIGHT_BOUNDARY}",
        validate,
    )


def build_cue_rule(
    type_name: str,
    english_cue: str,
    chinese_cue: str,
    value_pattern: str,
    validate: Validator | None = None,
    gap: str = DEFAULT_GAP,
    prefilter: str = "",
) -> Rule:
    """Return a rule for identifiers that match `value_pattern` after a cue and `gap`."""
    english_cue = english_cue.replace(" ", "[ _-]?")
    english_trigger = english_cue and f"[^a-z](?:{english_cue})[^a-z]"
    english_pattern = english_cue and f"(?<![A-Za-z0-9])(?i:{english_cue})(?![a-z])"
    trigger = "|".join(filter(None, [english_trigger, chinese_cue]))
    cue = "|".join(filter(None, [english_pattern, chinese_cue]))
    pattern = f"(?:{cue}){gap}(?P<v>{value_pattern})"
    return Rule(type_name, "cue", trigger, pattern, validate, lookback=32, prefilter=prefilter)


def extract_digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def get_text_before(match: Match, length: int) -> str:
    return match.string[max(0, match.start() - length) : match.start()].rpartition(END)[2]


def get_text_after(match: Match, length: int) -> str:
    return match.string[match.end() : match.end() + length].partition(END)[0]
