"""Distinguishes quantities from identifiers by the unit, the operator or the code around them."""

import re

from sievework.pipelines.steps.redact.characters import HAN
from sievework.pipelines.steps.redact.rules.rule import Match, get_text_after, get_text_before

_UNIT = re.compile(
    r",\d{3}(?![\d-])|\s?(?:%|[万亿]|[美欧日港]?元|块钱|字节|毫秒|[人名个次股秒米吨](?![人们])"
    r"|(?i:[kmgt]i?b|bytes?|bits?|[mnµ]?s|sec|seconds|[kc]?m|[mk]?g|[km]?hz|mln|[mb]illion|dollars"
    r"|dlrs|euros?|yuan|usd|rmb|patients|people|units|times|users|rows|tokens|cycles|ways)\b)"
)
_CURRENCY = re.compile(r"(?:[$¥￥€£]|\b(?:USD|RMB|CNY|EUR) ?)$")
# An operator next to another operand. Two phone numbers may have a slash or a dash between them.
_OPERATOR_BEFORE = re.compile(r"(?:[\d)] ?[*×÷^%]|[\w)] [+*×÷%]|\\times|\\cdot|[<>=!]=|[≈≤≥]) ?-?$")
_OPERATOR_AFTER = re.compile(r" ?(?:[*×÷^%=≈+]|\\times|\\cdot|[<>=!]=|//) ?[-(]?\d|\*[a-z(]")
_CODE_BEFORE = re.compile(r"(?:[\w)\]] ?= ?|\breturn |\\\w+\{|[A-Za-z_]\(|\w\[|\d[:.])-?$")
_QUANTITY_NAME = re.compile(
    r"(?i)(?:\b(?:answer|result|sum|total|product|value|size|count|prime|seed|offset|limit|output)s?"
    r"|收入|金额|总额|利润|资产|余额|结果|答案|合计|等于|市值|人口)"
    r"(?: is| of| was| be|为|是|约|达|[:= ])*$"
)
_NUMBER_BEFORE = re.compile(r"(?<![\d.:/-])(\d{6,})[,，、;\s]{1,8}$")
_NUMBER_AFTER = re.compile(r"[,，、;\s]{1,8}(\d{6,})(?![\d.:/-])")
_PHONE_DIGITS = re.compile(r"1[3-9]\d{9}|0\d{9,11}|\d{17,18}")
_HAN_CHARACTER = re.compile(f"[{HAN}]")


def has_unit(match: Match) -> bool:
    return bool(_UNIT.match(get_text_after(match, 12)))


def is_operand(match: Match) -> bool:
    """Return whether `match` has a unit or a currency, or is part of a calculation."""
    prefix = get_text_before(match, 12)
    has_operator = _OPERATOR_BEFORE.search(prefix) or _OPERATOR_AFTER.match(
        get_text_after(match, 12)
    )
    return has_unit(match) or bool(has_operator or _CURRENCY.search(prefix))


def is_quantity(match: Match) -> bool:
    """Return whether `match`, a number without a cue, is a quantity and not an identifier.

    Digits without separators are more ambiguous, so their value and context are checked too.
    """
    if is_operand(match):
        return True
    if not (value := match["v"]).isdigit():
        return False
    prefix, suffix, number = get_text_before(match, 40), get_text_after(match, 40), int(value)
    is_round_number = min(number.bit_count(), (number + 1).bit_count()) <= 2 or value.endswith(
        "0" * 7
    )
    is_in_code = _CODE_BEFORE.search(prefix) and not _HAN_CHARACTER.search(prefix[-6:])
    is_float = re.match(r"\.[,)\]]", suffix)
    if is_round_number or is_in_code or is_float or _QUANTITY_NAME.search(prefix):
        return True
    # In a series, such as a program's output, the neighbours are numbers of other formats.
    neighbours = [_NUMBER_BEFORE.search(prefix), _NUMBER_AFTER.match(suffix)]
    return not _HAN_CHARACTER.search(prefix + suffix) and any(
        neighbour
        and abs(len(neighbour[1]) - len(value)) <= 2
        and not _has_same_format(neighbour[1], value)
        for neighbour in neighbours
    )


def _has_same_format(number: str, value: str) -> bool:
    """Return whether the neighbouring `number` can be an identifier of the same type as `value`."""
    return bool(_PHONE_DIGITS.fullmatch(number)) if len(value) < 13 else len(number) == len(value)
