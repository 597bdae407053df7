"""Birth dates, and for Safe Harbor: other dates, ages from 90, and web addresses.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import re

from sievework.pipelines.privacy.format_1.rules.rule import (
    DEFAULT_GAP,
    END,
    Match,
    Rule,
    build_cue_rule,
    get_text_after,
    get_text_before,
)

_MONTH_NAME = (
    "January|February|March|April|May|June|July|August|September|October|November|December"
    "|Sept|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
)
_MONTH = rf"(?:{_MONTH_NAME}|{_MONTH_NAME.upper()})\b\.?"
_DAY, _YEAR = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?", r"(?:(?:19|20)\d\d|['’]\d\d)"
_NAMED_DATE = (
    rf"{_MONTH} (?:the )?{_DAY}\b(?:,? ?(?:of )?{_YEAR})?|{_DAY}(?: of | "
    rf"|-)?{_MONTH}(?:,?[ -]?{_YEAR}|-\d\d)?"
)
_NUMERIC_DATE = (
    r"(?:19|20)\d\d[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.](?:19|20)\d\d|[0-3]?\d/[0-3]?\d/\d\d"
    r"|[01]\d-[0-3]\d-\d\d"
)
_NUMERAL = "[0-9〇零一二三四五六七八九十]"
_YEAR_ZH, _MONTH_ZH = rf"{_NUMERAL}{{2,4}} ?年 ?", rf"{_NUMERAL}{{1,2}} ?月"
_DAY_ZH = rf"(?:{_YEAR_ZH})?{_MONTH_ZH} ?{_NUMERAL}{{1,3}} ?[日号]"
_MONTH_ONLY = rf"{_MONTH},? (?:of )?{_YEAR}|{_YEAR_ZH}{_MONTH_ZH}|[01]?\d/(?:19|20)\d\d"
_ANY_DATE = rf"{_NUMERIC_DATE}|{_NAMED_DATE}|{_DAY_ZH}|{_MONTH_ONLY}|(?:19|20)\d{{6}}"
_MEDICAL_CONTEXT = re.compile(
    r"(?i)patient|\bpt\b|admit|discharg|diagnos|treat|surg|clinic|hospital|\bseen\b|visit|died|death"
    r"|therap|prescri|symptom|y/?o\b|year-old|患者|病|[入出住]院|就诊|手术|诊断|治疗|复查|去世|死亡"
)
_CONTEXT_LENGTH = 2000
_AGE_OVER_89 = r"(?:9\d|1[01]\d)"


def _has_medical_context(match: Match) -> bool:
    """Return whether medical terms surround `match`, as required for a month without a day."""
    return bool(
        _MEDICAL_CONTEXT.search(
            get_text_before(match, _CONTEXT_LENGTH) + END + get_text_after(match, _CONTEXT_LENGTH)
        )
    )


def _is_day(match: Match) -> bool:
    """Return false if the number at the end of `match` is a dose or a decimal."""
    return not re.match(r" ?(?:mg|ml|%|[,.]\d)", get_text_after(match, 3))


_BIRTH_CUE = "d\\.?o\\.?b|date of birth|birth date|birth day|born"
RULES = [
    build_cue_rule(
        "BIRTH_DATE",
        _BIRTH_CUE,
        "出生日期|出生年月日?|出生时间|生日|出生于|生于",
        rf"(?:{_ANY_DATE})(?!\d)",
        lambda match: (
            get_text_before(match, 1) not in ("发", "产", "诞")
        ),  # an event, and not a birth
        gap=rf"(?: on| in)?\)?{DEFAULT_GAP}",
    ),
    Rule(
        "BIRTH_DATE",
        "cue",
        "(?:月|日|[0-9]) ?(?:出)?生",
        (
            rf"(?P<v>{_DAY_ZH}|{_YEAR_ZH}{_MONTH_ZH}|{_NUMERIC_DATE}) ?"
            r"(?:出生|生(?![\u4e00-\u9fff])|生于|生人)"
        ),
        lookback=20,
    ),
    Rule(
        "DATE",
        "date",
        r"\d[-/.]\d\d?[-/.]\d\d",
        rf"(?<![\w/])(?<!\d[.-])(?P<v>{_NUMERIC_DATE})(?:T[\d:.]{{5,15}}Z?)?(?![\d/]|[.-]\d)",
        lookback=12,
    ),
    Rule(
        "DATE",
        "date",
        rf"[^a-z](?:{_MONTH_NAME})[^a-z]",
        rf"(?<![0-9A-Za-z])(?P<v>{_NAMED_DATE})(?![0-9A-Za-z])",
        _is_day,
        lookback=20,
    ),
    Rule("DATE", "date", "月", rf"(?<!\d)(?P<v>{_DAY_ZH})", lookback=12),
    Rule(
        "DATE",
        "month",
        rf"月|/(?:19|20)\d\d|[^a-z](?:{_MONTH_NAME})[^a-z]",
        rf"(?<![0-9A-Za-z/])(?P<v>{_MONTH_ONLY})(?!\d)",
        _has_medical_context,
        lookback=14,
    ),
    build_cue_rule(
        "DATE",
        "last|this|next|in|since|until|early|late|mid",
        "",
        rf"(?:{_MONTH_NAME})\b",
        _has_medical_context,
        gap="[ -]",
    ),
    build_cue_rule(
        "DATE",
        "on|since|dated|admitted|discharged|seen",
        "",
        r"(?:1[0-2]|0?[1-9])/[0-3]?\d(?![\d/]| (?:of|tab|dose|str))",
        gap=" ",
    ),
    Rule(
        "AGE",
        "age",
        rf"\D{_AGE_OVER_89}(?:[ -]?y|岁| 岁|周岁|高龄)",
        (
            rf"(?<![\d.])(?P<v>{_AGE_OVER_89})(?i:[ -]?(?:y(?:ea)?rs?\.?[ -](?:old|of age)|y[/.]?o)"
            r"| ?周?岁|高龄)"
        ),
        lookback=10,
    ),
    build_cue_rule(
        "AGE", "aged?|turned", "年龄", rf"{_AGE_OVER_89}(?![\d%]| ?(?:days|weeks|months|deg))"
    ),
    Rule(
        "URL",
        "url",
        r"https?://|www\.",
        r"(?i)(?:https?://|\bwww\.)(?:(?![\"'<>])[!-~]){1,2000}(?<![.,;:!?)\]])",
        lookback=10,
    ),
]
