"""The definition of a rule, its two builders, and helpers for its validators."""

import re
from collections.abc import Callable
from typing import NamedTuple

from sievework.pipelines.steps.redact.characters import SEPARATOR
from sievework.pipelines.steps.redact.spans import Bounds

Match = re.Match[str]
Validator = Callable[[Match], bool | Bounds]
"""Returns False to reject a match, True to accept it, or the corrected bounds of its identifier."""

_LEFT_BOUNDARY = r"(?<![0-9A-Za-z])(?<![0-9]\.)"
_RIGHT_BOUNDARY = r"(?![0-9A-Za-z]|\.[0-9])"
# The text between a label and its value in a form, JSON, Markdown, XML or a table row.
LABEL_END = (
    r"(?:[*_\"'`]{0,2} ?(?::|=(?= ?[\"'])|>|\t|\|)|</\w{1,20}>\s{0,8}<(?!th)[^<>\0]{1,80}>)"
    r"[*_ \t\"'`]{0,24}+"
)
# The text between a cue and its value, such as ` number is `.
DEFAULT_GAP = (
    r"(?i:[ \t_\"'*`]{0,3}+(?:numbers?|num|nr|nos?|id|is|was|are|of|code|reads|[#:=.(（>|-]|号码|号"
    r"|编号|为|是|</\w{1,20}>\s{0,8}<(?!th)[^<>\0]{1,80}>)){0,6}"
    r"[\s\"'*`]{0,4}+"
)


class Rule(NamedTuple):
    """A detector of one type of identifier.

    Hyperscan finds the triggers of all rules in one pass, and `pattern` is searched only near
    those. Its repeats are bounded, so the time is linear. Both are matched against folded text,
    and their `\\b`, `\\d` and `\\w` are ASCII, so there is a boundary next to a Chinese character.
    """

    type: str
    name: str  # stored in the ledger as the detector `rule:NAME`
    trigger: str  # matched on bytes, ignoring case; must end within or just after the match
    pattern: str  # its group `v`, or else the entire match, is the identifier
    validate: Validator | None = None
    lookback: int = 48  # maximum characters from a match's start to the end of its first trigger
    prefilter: str = ""  # a cheap pattern that must match directly after the cue
    next_item_pattern: str = ""  # matches a further value in a list after one cue, in group `v`


def build_shape_rule(
    type_name: str, name: str, format_pattern: str, validate: Validator | None = None
) -> Rule:
    """Return a rule for identifiers that match `format_pattern`, and need no cue."""
    trigger = f"[^0-9a-z](?:{format_pattern})[^0-9a-z]"
    pattern = f"{_LEFT_BOUNDARY}(?P<v>{format_pattern}){_RIGHT_BOUNDARY}"
    return Rule(type_name, name, trigger, pattern, validate)


def build_cue_rule(
    type_name: str,
    english_cue: str,
    chinese_cue: str,
    value_pattern: str,
    validate: Validator | None = None,
    gap: str = DEFAULT_GAP,
    prefilter: str = "",
) -> Rule:
    """Return a rule that matches a cue, such as `SSN`, then `gap`, then `value_pattern`.

    The cue is the evidence, so a value with a typo is found too. Either cue may be empty.
    """
    triggers, cues = [], []
    if english_cue:
        plural = "" if type_name in ("NAME", "SECRET") else "s?"  # `names` and `pins` are not cues
        words = f"(?:{english_cue.replace(' ', '[ _-]?')}){plural}"
        triggers.append(f"[^a-z]{words}[^a-z]")
        cues.append(f"(?<![A-Za-z0-9])(?i:{words})(?![a-z])")
    if chinese_cue:
        triggers.append(chinese_cue)
        cues.append(chinese_cue)
    value_group = f"(?P<v>{value_pattern})"
    return Rule(
        type_name,
        "cue",
        "|".join(triggers),
        f"(?:{'|'.join(cues)}){gap}{value_group}",
        validate,
        lookback=32,
        prefilter=prefilter,
        next_item_pattern=rf"(?:,? (?:and|or) |[,;/] ?|[，、和或及])(?=[A-Z]*\d){value_group}",
    )


def get_text_before(match: Match, length: int) -> str:
    """Return up to `length` characters before `match`, from the same string."""
    return match.string[max(0, match.start() - length) : match.start()].rpartition(SEPARATOR)[2]


def get_text_after(match: Match, length: int) -> str:
    """Return up to `length` characters after `match`, from the same string."""
    return match.string[match.end() : match.end() + length].partition(SEPARATOR)[0]
