"""Rules for birth dates and, for HIPAA's Safe Harbor, other dates, ages from 90 and URLs."""

import re

from sievework.pipelines.steps.normalize.spellings import MONTH
from sievework.pipelines.steps.redact.rules.quantities import is_operand
from sievework.pipelines.steps.redact.rules.rule import (
    DEFAULT_GAP,
    Match,
    Rule,
    build_cue_rule,
    get_text_after,
    get_text_before,
)

# In lower case, these four are also a verb or an abbreviation.
_LOWER_MONTH = (
    rf"(?!may|(?:mar|dec|sep)\b)(?:{MONTH.lower()})|may(?= \d\d?(?:[a-z]{{2}}|,? \d{{4}}))"
)
_MONTH = rf"(?:{MONTH}|{MONTH.upper()}|{_LOWER_MONTH})\b\.?"
_DAY, _YEAR = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?", r"(?:(?:19|20)\d\d|['’]\d\d)"
_NAMED_MONTH_DATE = (
    rf"{_MONTH} (?:the )?{_DAY}\b(?:,? ?(?:of )?{_YEAR})?"
    rf"|(?:\d\d?(?:, | and | to |-)){{0,3}}{_DAY}(?: of | "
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
_ANY_DATE = rf"{_NUMERIC_DATE}|{_NAMED_MONTH_DATE}|{_DAY_ZH}|{_MONTH_ONLY}|(?:19|20)\d{{6}}"
_AGE_FROM_90 = r"(?:9\d|1[01]\d)"
_MONTH_AND_DAY = r"(?:1[0-2]|0?[1-9])/(?:[12]\d|3[01]|0?[1-9])"
_DATE_CUE = re.compile(r"(?i)\b(?:on|since|from|until|dated?|due|admitted|discharged|seen):? $")
_FRACTION = re.compile(r"1/[2348]|2/[23]|3/[48]")
_SCORE_WORD = re.compile(
    r"(?i)\b(?:pain|strength|power|motor|grade|murmur|score[ds]?|scale|rate[ds]?|rating|reflexes"
    r"|pulses|severity|stars?|ratio|cores|nodes|bottles|cultures)\b"
)
_UNIT_AFTER = re.compile(
    r"(?i) ?(?:of|tabs?|tablets?|dose|strength|cups?|tsp|tbsp|inch|[cm]m|m[gl]|miles?|hours?|times"
    r"|nodes|cores|patients|cases|murmur|systolic|diastolic|pain)\b| ?[%=*+]"
)


def _is_month_and_day(match: Match) -> bool:
    """Return whether a value such as `3/14` is a date, and not a score, a ratio or a fraction."""
    prefix, value = get_text_before(match, 60), match["v"]
    if _UNIT_AFTER.match(get_text_after(match, 12)) or is_operand(match):
        return False
    if _DATE_CUE.search(prefix):
        return True
    numerator, denominator = map(int, value.split("/"))
    sentence = prefix.rpartition(". ")[2] + get_text_after(match, 30).partition(". ")[0]
    is_score = numerator <= denominator <= 12 and _SCORE_WORD.search(sentence)
    return not (is_score or _FRACTION.fullmatch(value))


def _is_day_of_month(match: Match) -> bool:
    """Return whether the number after the name of a month is a day, and not a dose or a decimal."""
    return not re.match(r" ?(?:mg|ml|%|[,.]\d)", get_text_after(match, 3))


_BIRTH_CUE = "d\\.?o\\.?b|date of birth|birth date|birth day|born"
RULES = [
    build_cue_rule(
        "BIRTH_DATE",
        _BIRTH_CUE,
        "出生日期|出生年月日?|出生时间|生日|出生于|生于",
        rf"(?:{_ANY_DATE})(?!\d)",
        # After these characters, the cue refers to an event and not to a birth.
        lambda match: get_text_before(match, 1) not in ("发", "产", "诞"),
        gap=rf"(?: on| in)?\)?{DEFAULT_GAP}",
    ),
    Rule(
        "BIRTH_DATE",
        "cue",
        "(?:月|日|[0-9]) ?(?:出)?生",
        (
            rf"(?P<v>{_DAY_ZH}|{_YEAR_ZH}{_MONTH_ZH}|{_NUMERIC_DATE})"
            r" ?(?:出生|生(?![\u4e00-\u9fff])|生于|生人)"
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
        rf"[^a-z](?:{MONTH})[^a-z]",
        rf"(?<![0-9A-Za-z])(?P<v>{_NAMED_MONTH_DATE})(?![0-9A-Za-z])",
        _is_day_of_month,
        lookback=32,
    ),
    Rule("DATE", "date", "月", rf"(?<!\d)(?P<v>{_DAY_ZH})", lookback=12),
    Rule(
        "DATE",
        "month",
        rf"月|/(?:19|20)\d\d|[^a-z](?:{MONTH})[^a-z]",
        rf"(?<![0-9A-Za-z/])(?P<v>{_MONTH_ONLY})(?!\d)",
        lookback=14,
    ),
    build_cue_rule(
        "DATE",
        "last|this|next|in|since|until|from|during|early|late|mid",
        "",
        rf"(?:{MONTH})\b",
        gap="[ -]",
    ),
    Rule(
        "DATE",
        "month_day",
        r"\d/\d",
        rf"(?<![\w/.$-])(?P<v>{_MONTH_AND_DAY})(?![\w/]|[.,]\d)",
        _is_month_and_day,
        lookback=6,
    ),
    build_cue_rule("DATE", "on|since|dated|until", "", r"[1-3]\d/[01]?\d(?![\d/]| of)", gap=" "),
    Rule(
        "AGE",
        "age",
        rf"\D{_AGE_FROM_90}(?:[ -]?y|岁| 岁|周岁|高龄)",
        (
            rf"(?<![\d.])(?P<v>{_AGE_FROM_90})(?i:[ -]?(?:y(?:ea)?rs?\.?[ -](?:old|of age)|y[/.]?o)"
            r"| ?周?岁|高龄)"
        ),
        lookback=10,
    ),
    Rule(
        "AGE",
        "age",
        r"\D9\d ?[fm][^a-z]",
        r"(?<![\w.$])(?P<v>9\d) ?[FM]\b",
        lambda match: (
            not re.search(r"(?i)\b(?:t|tmax|temp\w*|fever|high|low)\b", get_text_before(match, 16))
        ),
        lookback=6,
    ),
    build_cue_rule(
        "AGE",
        "(?:s?he|who|patient|pt|(?:grand)?(?:mother|father|ma|pa)|mom|dad|brother|sister|wife"
        "|husband|aunt|uncle) (?:is|was)|i am|i'm",
        "",
        rf"{_AGE_FROM_90}(?![\d%/]|\.\d| ?(?:kg|lbs?|pounds|cm|percent|days|weeks|months))",
        gap=" (?:now |almost |nearly )?",
    ),
    Rule(
        "AGE",
        "age",
        "岁",
        "(?P<v>九十[一二三四五六七八九多]?|一百[零一二三四五六七八九十]{0,3})周?岁",
        lookback=8,
    ),
    build_cue_rule(
        "AGE", "aged?|turned", "年龄", rf"{_AGE_FROM_90}(?![\d%]| ?(?:days|weeks|months|deg))"
    ),
    Rule(
        "URL",
        "url",
        r"https?://|www\.",
        r"(?i)(?:https?://|\bwww\.)(?:(?![\"'<>])[!-~]){1,2000}(?<![.,;:!?)\]])",
        lookback=10,
    ),
]
