"""E-mail addresses, phone numbers and network addresses.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import ipaddress
import re

import phonenumbers

from sievework.pipelines.privacy.format_1.rules.rule import (
    LETTER,
    Match,
    Rule,
    build_cue_rule,
    build_shape_rule,
    extract_digits,
    get_text_after,
    get_text_before,
)

_NATIONAL_REGIONS = ("CN", "TW", "GB", "AU", "FR", "JP", "IN", "CH", "NL", "DE")
_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,5})?"
_FILE_SUFFIXES = (".png", ".jpg", ".gif", ".svg", ".webp", ".js", ".css", ".service")
_NON_PHONE_NUMBER = re.compile(
    r"(?:19|20)\d\d[-./]\d\d?[-./]\d\d?.*|\d\d?[-./]\d\d?[-./](?:19|20)\d\d.*|\d+\.\d+"
    r"|(?:(?:1[89]|20)\d\d[ -]*)+|\d{1,3}(?:\.\d{1,3}){3}|\d{1,3}(?: 000)+"
)
_VERSION_CONTEXT = re.compile(
    r"(?i)(?:\b(?:v|ver|versions?|release|build|rev|section|sec|clause|chapter|table|figure|ec|oid"
    r"|firmware|kernel)|版本号?|[§第=>~]=?)[\s.:\"'为是]{0,4}$"
)
_NETWORK_CONTEXT = re.compile(r"(?i)\bip|host|server|addr|dns|ping|from|://|地址")


def _is_valid_phone_number(number: str, *regions: str | None) -> bool:
    for region in regions:
        try:
            parsed_number = phonenumbers.parse(number, region)
        except phonenumbers.NumberParseException:
            continue
        if (phonenumbers.is_valid_number if region else phonenumbers.is_possible_number)(
            parsed_number
        ):
            return True
    return False


def _is_standalone(match: Match) -> bool:
    """Return whether `match` is outside a longer code, such as an ISBN or a UUID."""
    return not re.search(r"(?:\d|[0-9a-f]{2})-$", get_text_before(match, 3)) and not re.match(
        r"-\d", get_text_after(match, 2)
    )


def _is_outside_table(match: Match) -> bool:
    adjacent_number = re.search(r"\d +$", get_text_before(match, 4)) or re.match(
        r" +\d", get_text_after(match, 4)
    )
    return _is_standalone(match) and not adjacent_number


def _validate_international_number(match: Match) -> bool | tuple[int, int]:
    """Return the bounds of the number in `match`, without the digits of a following number."""
    value = match["v"]
    while len(extract_digits(value)) >= 8 and not _NON_PHONE_NUMBER.fullmatch(value[1:]):
        if _is_valid_phone_number(value, None):
            return match.start(), match.start() + len(value)
        value = value.rpartition(" ")[0]
    return False


def _is_national_number(match: Match) -> bool:
    value = match["v"]
    is_plausible = 9 <= len(extract_digits(value)) <= 12 and not _NON_PHONE_NUMBER.fullmatch(value)
    return (
        is_plausible
        and _is_outside_table(match)
        and _is_valid_phone_number(value, *_NATIONAL_REGIONS)
    )


def _is_cued_phone_number(match: Match) -> bool:
    value = match["v"]
    amount_suffix = re.match(
        r"[,.]\d|\s?(?:%|元|万|dollars|dlrs|units|times|users|bytes|[km]?m\b)",
        get_text_after(match, 9),
    )
    return (
        7 <= len(extract_digits(value)) <= 20
        and not amount_suffix
        and not _NON_PHONE_NUMBER.fullmatch(value)
    )


def _is_ip_address(match: Match) -> bool:
    value, preceding_text = match["v"], get_text_before(match, 24)
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return False
    if address.is_loopback or address.is_unspecified or value.startswith(("255.", "0.")):
        return False
    if address.version == 6:
        return len(extract_digits(value)) >= 3
    if _NETWORK_CONTEXT.search(preceding_text[-16:]):
        return True
    return not _VERSION_CONTEXT.search(preceding_text) and max(address.packed) > 31 - 22 * (
        address.packed[0] == 10
    )


_DOMAIN = r"(?:[A-Za-z0-9-]{1,63}+\.){1,6}[A-Za-z]{2,24}+"
_LOCAL_PART = rf"[{LETTER}0-9_][{LETTER}0-9_.+'-]{{0,79}}+"
_AT, _DOT = r" ?[\[({]at[\])}] ?", r"(?: ?[\[({]dot[\])}] ?|\.)"
_PHONE = r"(?:\+ ?)?[(（]?\d(?:[ .()（）-]{0,3}\d){6,19}" + _EXTENSION

RULES = [
    Rule(
        "EMAIL",
        "email",
        r"[^\s@](?:@|%40)[a-z0-9]",
        rf"(?<![{LETTER}0-9])(?P<v>{_LOCAL_PART}(?:@|%40){_DOMAIN})",
        lambda match: not match["v"].endswith(_FILE_SUFFIXES) and not match["v"].startswith("git@"),
        lookback=84,
    ),
    Rule(
        "EMAIL",
        "email",
        _AT,
        rf"(?i){_LOCAL_PART}{_AT}(?:[\w-]{{1,63}}+{_DOT}){{1,5}}[a-z]{{2,24}}",
        lookback=88,
    ),
    build_shape_rule("PHONE", "mobile_cn", r"(?:(?:\+|00)?86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}"),
    build_shape_rule("PHONE", "mobile_tw", r"09\d\d[ -]?\d{3}[ -]?\d{3}", _is_outside_table),
    build_shape_rule(
        "PHONE",
        "north_american",
        r"(?:(?:\+|00)?1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}[.-]\d{3}[.-]|\d{3} \d{3}-)\d{4}"
        + _EXTENSION,
        _is_standalone,
    ),
    build_shape_rule(
        "PHONE",
        "north_american",
        r"[2-9]\d\d \d{3} \d{4}",
        lambda match: _is_outside_table(match) and _is_valid_phone_number(match["v"], "US"),
    ),
    build_shape_rule(
        "PHONE",
        "international",
        r"\+[1-9](?:[ .()-]{0,2}\d){7,15}" + _EXTENSION,
        _validate_international_number,
    ),
    build_shape_rule(
        "PHONE",
        "national",
        r"(?:\(0[1-9]\d{0,3}\)[ -]?|0[1-9]\d{0,3}[ .-])\d{2,8}(?:[ .-]\d{2,6}){0,3}",
        _is_national_number,
    ),
    build_cue_rule(
        "PHONE",
        "(?:tele|cell)?phones?|tel|ph|mobile|mob|cell|fax|pager|hotline|whatsapp|sms|dial|desk|office"
        "|call(?:ed|ing|back)?|(?:text|ring) me|contact|reach(?:ed|able)?|messages? (?:to|at|on)",
        "电话|手机|传真|座机|热线|联系方式|联络方式|致电|拨打|回电|请拨",
        _PHONE,
        _is_cued_phone_number,
        gap=(
            r"(?:[ _]{1,2}[a-z]{1,10}+){0,4}(?i:[ _](?:number"
            r"|no))?[\u4e00-\u9fff]{0,4}[\s.:#=\"']{0,5}"
        ),
        prefilter=r"\D{0,80}+\d",
    ),
    build_shape_rule("IP_ADDRESS", "ipv4", r"\d{1,3}(?:\.\d{1,3}){3}", _is_ip_address),
    build_shape_rule(
        "IP_ADDRESS", "ipv6", r"[0-9a-fA-F]{3,4}(?:::?[0-9a-fA-F]{1,4}){2,7}", _is_ip_address
    ),
    build_cue_rule(
        "ACCOUNT",
        "wechat|qq",
        "微信",
        r"[A-Za-z0-9][\w-]{4,19}+",
        lambda match: len(extract_digits(match["v"])) >= 3 or ":" in match[0],
    ),
]
