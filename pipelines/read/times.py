"""Parses times into nanoseconds since the Unix epoch, so that all formats are comparable."""

import re
import warnings
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, overload

import numpy as np
from dateutil import parser
from dateutil.relativedelta import relativedelta
from numpy.typing import NDArray

NANOSECONDS_PER_SECOND = 10**9
AMBIGUOUS_DATE_MESSAGE = (
    "the date could be day/month or month/day. Say which with --set input.day_first=true or false."
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER_PATTERN = re.compile(r"-?\d{1,19}(\.\d*)?")
_CHINESE_DATE_SEPARATORS = str.maketrans({"年": "-", "月": "-", "日": " "})
_DEFAULT_DATETIME = datetime(1, 1, 1)  # dateutil's defaults for omitted date fields


class AmbiguousDateError(Exception):
    """A date is valid in both day/month and month/day order, and `day_first` is not set."""


@overload
def infer_unit_exponent(unix_time: Decimal) -> int: ...
@overload
def infer_unit_exponent(unix_time: NDArray[np.int64]) -> NDArray[np.int64]: ...
def infer_unit_exponent(unix_time: Any) -> Any:
    """Return the power of ten that converts `unix_time` to nanoseconds: 9, 6, 3 or 0.

    A time in seconds has at most 11 digits, in milliseconds 14, and in microseconds 17.
    """
    return 3 * sum(unix_time < 10**digit_count for digit_count in (11, 14, 17))


@overload
def is_unix_time(seconds: float) -> bool: ...
@overload
def is_unix_time(seconds: NDArray[np.floating]) -> NDArray[np.bool_]: ...
def is_unix_time(seconds: Any) -> Any:
    """Return whether `seconds` is between 1973 and 2255, and so fits 64-bit nanoseconds."""
    return (seconds >= 10**8) & (seconds < 9 * 10**9)


def has_zone(text: str) -> bool:
    """Return whether the ISO 8601 time `text` ends with a time zone."""
    return bool(re.search(r":\d\d(\.\d+)?(Z|[+-]\d\d:?(\d\d)?)$", text))


def parse_nanoseconds(text: str, day_first: bool | None) -> int | None:
    """Return `text` in nanoseconds, or None if it is invalid. The default time zone is UTC."""
    nanoseconds, _ = _parse_time(text.strip(), day_first)
    return nanoseconds


def parse_instant(text: str, day_first: bool | None) -> tuple[int | None, bool]:
    """Return `text` in nanoseconds, and whether it has a time zone.

    The time is None unless it passes `is_unix_time`, which excludes version counters.
    """
    nanoseconds, is_aware = _parse_time(text.strip(), day_first)
    is_valid = nanoseconds is not None and is_unix_time(nanoseconds / NANOSECONDS_PER_SECOND)
    return nanoseconds if is_valid else None, is_aware


def parse_period(text: str, day_first: bool | None) -> tuple[date, date] | None:
    """Return the first and last day of the date, month or year in `text`, or None if invalid."""
    text = text.strip()
    try:
        if re.fullmatch(r"\d{8}", text):
            text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
        if match := re.fullmatch(r"(\d{4})年?", text):
            year = int(match[1])
            return date(year, 1, 1), date(year, 12, 31)
        if re.fullmatch(r"\d{4}[-/年]\d\d?月?|[A-Za-z]{3,9}\.?,? \d{4}", text):
            month = text.translate(_CHINESE_DATE_SEPARATORS).rstrip("-")
            first_day = parser.parse(month, default=_DEFAULT_DATETIME).date()
            return first_day, first_day + relativedelta(day=31)
        if (nanoseconds := parse_nanoseconds(text, day_first)) is None:
            return None
        day = (_EPOCH + timedelta(seconds=nanoseconds // NANOSECONDS_PER_SECOND)).date()
    except ValueError, OverflowError:
        return None
    return day, day


def _parse_time(text: str, day_first: bool | None) -> tuple[int | None, bool]:
    """Return `text` in nanoseconds, and whether it has a time zone. Unix times count as UTC."""
    if _NUMBER_PATTERN.fullmatch(text):
        number = Decimal(text)
        return int(number * 10 ** infer_unit_exponent(abs(number))), True
    time: datetime | None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = _parse_free_form_time(text.translate(_CHINESE_DATE_SEPARATORS), day_first)
    if time is None:
        return None, False
    microseconds = (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    match = re.search(r":\d\d[.,]\d{6}(\d{1,3})", text)  # `datetime` stops at microseconds
    return microseconds * 1000 + (int(match[1].ljust(3, "0")) if match else 0), bool(time.tzinfo)


def _parse_free_form_time(text: str, day_first: bool | None) -> datetime | None:
    """Parse `text` with dateutil. Return None if it is invalid or has no year."""
    if re.match(r"\d{4}\D", text):  # a leading year is followed by the month
        day_first = False
    day_first_options = [False, True] if day_first is None else [day_first]
    try:
        with warnings.catch_warnings(action="error"):  # dateutil only warns of an unknown zone
            candidates = {
                parser.parse(text[:80], default=_DEFAULT_DATETIME, dayfirst=option)
                for option in day_first_options
            }
    except ValueError, OverflowError, Warning:
        return None
    if len(candidates) > 1:
        raise AmbiguousDateError
    (time,) = candidates
    return time if time.year > _DEFAULT_DATETIME.year else None
