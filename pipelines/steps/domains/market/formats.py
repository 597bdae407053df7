"""Repairs report fields. Each function returns None for an invalid or ambiguous value."""

import re
import unicodedata
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache, partial

_CURRENCIES = {
    "€": "EUR",
    "£": "GBP",
    "US$": "USD",
    "HK$": "HKD",
    "RMB": "CNY",
    "人民币": "CNY",
    "美元": "USD",
}
# Pence and cents, which differ from the main unit only in case.
_MINOR_UNITS = ("GBp", "ZAc", "ILa", "USd")
_NUMBERS = {
    decimal_symbol: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{group_symbol} ']\d{{3}})+|\d+|(?=[{decimal_symbol}]\d))"
        rf"(?:[{decimal_symbol}]\d+)?(?:[eE][+-]?\d\d?)?"
    )
    for decimal_symbol, group_symbol in (".,", ",.")
}


def _repair_code(format_name: str, text: str) -> str | None:
    from stdnum import isin, lei

    code, validator_module = (
        re.sub(r"[\s.-]", "", text).upper(),
        isin if format_name == "isin" else lei,
    )
    return (
        code
        if validator_module.is_valid(code) and len(code) == (12 if format_name == "isin" else 20)
        else None
    )


@cache
def _repair_currency(text: str) -> str | None:
    from babel.numbers import is_currency

    code = _CURRENCIES.get(text.upper(), text.upper())
    return code if is_currency(code) and text not in _MINOR_UNITS else None


def parse_number(text: str, decimal_symbol: str | None) -> Decimal | None:
    """Parse `text`. If `decimal_symbol` is None, `1.234` is a fraction and `1,234` is ambiguous."""
    text = re.sub(r"^\((.*)\)$", r"-\1", text.replace("−", "-"))
    candidates = {
        symbol: Decimal(re.sub(rf"[^\d{symbol}eE+-]", "", text).replace(symbol, "."))
        for symbol, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
    if len(set(candidates.values())) > 1:
        return candidates.get(decimal_symbol or ("." if "," not in text else ""))
    return next(iter(candidates.values()), None)


def _repair_decimal(digit_count: int, decimal_symbol: str | None, text: str) -> str | None:
    value = parse_number(text, decimal_symbol) if len(text) < 100 else None
    if value is None:
        return None
    return f"{value.quantize(Decimal(1).scaleb(-digit_count), ROUND_HALF_UP, Context(400)):f}"


def create_repair_function(
    format_name: str, decimal_symbol: str | None
) -> Callable[[str], str | None]:
    repair_value: Callable[[str], str | None] = (
        _repair_currency if format_name == "currency" else partial(_repair_code, format_name)
    )
    if format_name.startswith("decimal"):
        repair_value = partial(
            _repair_decimal, int(format_name.removeprefix("decimal").strip("()")), decimal_symbol
        )
    return lambda text: repair_value(unicodedata.normalize("NFKC", text).strip())
