"""Optional steps that standardise dates, numbers, units, abbreviations and legal citations."""

import re
from datetime import date
from functools import partial

from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.normalize.base import NormalizeStep

_MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
MONTH = "|".join([*_MONTHS, "Sept", *(name[:3] for name in _MONTHS)])
_DAY = r"(?P<d>\d{1,2})(?:st|nd|rd|th)?"
_DATES = [
    re.compile(rf"(?<![0-9A-Za-z_/.-]){pattern}(?![0-9A-Za-z_/-]|\.\d)")
    for pattern in (
        rf"(?P<m>{MONTH})\.? {_DAY},? (?P<y>\d{{4}})",
        rf"{_DAY}(?: of |[ -])(?P<m>{MONTH})\.?,?[ -](?P<y>\d{{4}})",
        r"(?P<y>\d{4})(?P<s>[/.])(?P<m>\d{1,2})(?P=s)(?P<d>\d{1,2})",
        r"(?P<y>\d{4}) ?年 ?(?P<m>\d{1,2}) ?月 ?(?P<d>\d{1,2}) ?[日号](?!\d)",
        r"(?P<a>\d{1,2})(?P<s>[/.-])(?P<b>\d{1,2})(?P=s)(?P<y>\d{4})",
    )
]
_UNITS = {
    spelling: unit
    for unit, spellings in {
        "mg": "mg MG mgs milligram milligrams 毫克",
        "mcg": "mcg MCG ug µg μg microgram micrograms 微克",
        "kg": "kg KG Kg kgs kilogram kilograms 千克 公斤",
        "mL": "mL ml ML cc milliliters millilitres 毫升",
        "mmHg": "mmHg mmhg MMHG 毫米汞柱",
        "mmol/L": "mmol/L mmol/l",
        "IU": "IU iu",
    }.items()
    for spelling in spellings.split()
}
_UNIT = "|".join(sorted(_UNITS, key=len, reverse=True))
_MEASURE = re.compile(rf"(?<![0-9A-Za-z_.])(?<!\d,)(\d++(?:[.,]\d++)*+) ?({_UNIT})(?![0-9A-Za-z_])")
_CITATION = re.compile(
    r"\b(\d{1,2}) ?(?:(U\.? ?S\.? ?C(?:ode|\.)?)|C\.? ?F\.? ?R\.?) ?(?:(§§)|§|[Ss]ec(?:tion"
    r"|\.)?)? ?(?=\d)"
)


def _format_iso_date(match: re.Match[str], day_first: bool | None) -> str:
    parts = match.groupdict()
    if "a" in parts:
        first_number, second_number = int(parts["a"]), int(parts["b"])
        if (
            day_first is None
            and first_number != second_number
            and max(first_number, second_number) <= 12
        ):
            return match[0]
        day, month = (
            (first_number, second_number)
            if first_number > 12 or (day_first and second_number <= 12)
            else (second_number, first_number)
        )
    else:
        day, name = int(parts["d"]), parts["m"]
        month = (
            int(name)
            if name.isdigit()
            else [month_name[:3] for month_name in _MONTHS].index(name[:3]) + 1
        )
    try:
        return date(int(parts["y"]), month, day).isoformat() if parts["y"][0] in "12" else match[0]
    except ValueError:
        return match[0]


class DatesStep(NormalizeStep):
    key = "normalise.dates"

    def apply(self, batch: Batch) -> Batch:
        day_first = None
        if self.settings.locale:
            from babel.dates import get_date_format

            date_pattern = get_date_format("short", self.settings.locale).pattern
            day_first = (
                None
                if date_pattern.startswith("y")
                else date_pattern.index("d") < date_pattern.index("M")
            )

        def rewrite_text(text: str) -> str:
            for pattern in _DATES:
                text = pattern.sub(partial(_format_iso_date, day_first=day_first), text)
            return text

        return batch.rewrite("dates", rewrite_text, r"[12]\d\d\d")


class NumbersStep(NormalizeStep):
    key = "normalise.numbers"

    def apply(self, batch: Batch) -> Batch:
        from babel.numbers import get_decimal_symbol, get_group_symbol

        decimal_symbol, group_symbol = (
            get_decimal_symbol(self.settings.locale),
            get_group_symbol(self.settings.locale),
        )
        group_symbols = " \u00a0\u202f" if group_symbol.isspace() else group_symbol
        # Not part of a version, an address or a list of numbers.
        number_pattern = re.compile(
            rf"(?<![0-9A-Za-z_])(?<!\d[.,])([1-9]\d{{0,2}}(?:[{group_symbols}]\d{{3}})++|\d++)(?:[{decimal_symbol}](\d++))?(?![.,]?\d)"
        )

        def format_number(match: re.Match[str]) -> str:
            return re.sub(r"\D", "", match[1]) + (f".{match[2]}" if match[2] else "")

        return batch.rewrite(
            "numbers",
            partial(number_pattern.sub, format_number),
            rf"\d[{group_symbols}{decimal_symbol}]\d",
        )


class UnitsStep(NormalizeStep):
    key = "normalise.units"

    def apply(self, batch: Batch) -> Batch:
        def format_match(match: re.Match[str]) -> str:
            return f"{match[1]} {_UNITS[match[2]]}"

        return batch.rewrite(
            "units", partial(_MEASURE.sub, format_match), r"\d ?(?i:[mkuµμci]|毫|微|千|公)"
        )


class AbbreviationsStep(NormalizeStep):
    key = "normalise.abbreviations"

    def apply(self, batch: Batch) -> Batch:
        alternatives = "|".join(
            map(re.escape, sorted(self.settings.abbreviations, key=len, reverse=True))
        )
        pattern = re.compile(rf"(?<![0-9A-Za-z_])(?:{alternatives})(?![0-9A-Za-z_])")
        rewrite_text = partial(pattern.sub, lambda match: self.settings.abbreviations[match[0]])
        return batch.rewrite("abbreviations", rewrite_text, alternatives)


class LegalCitationsStep(NormalizeStep):
    key = "normalise.citations"

    def apply(self, batch: Batch) -> Batch:
        def format_match(match: re.Match[str]) -> str:
            return f"{match[1]} {'U.S.C.' if match[2] else 'C.F.R.'} {match[3] or '§'} "

        return batch.rewrite("citations", partial(_CITATION.sub, format_match), r"S\.? ?C|F\.? ?R")
