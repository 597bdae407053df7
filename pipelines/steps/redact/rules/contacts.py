"""Rules for e-mail addresses, phone numbers, IP addresses and chat accounts."""

import ipaddress
import re

import phonenumbers

from sievework.pipelines.steps.redact.characters import LETTER, extract_digits
from sievework.pipelines.steps.redact.rules.quantities import is_operand, is_quantity
from sievework.pipelines.steps.redact.rules.rule import (
    Match,
    Rule,
    build_cue_rule,
    build_shape_rule,
    get_text_after,
    get_text_before,
)
from sievework.pipelines.steps.redact.spans import Bounds

_NATIONAL_REGIONS = ("CN", "TW", "GB", "AU", "FR", "JP", "IN", "CH", "NL", "DE")
_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,5})?"
_FILE_EXTENSIONS = (".png", ".jpg", ".gif", ".svg", ".webp", ".js", ".css", ".service", ".txt")
_NON_PHONE_PATTERN = re.compile(
    r"(?:19|20)\d\d[-./]\d\d?[-./]\d\d?.*|\d\d?[-./]\d\d?[-./](?:19|20)\d\d.*|\d+\.\d+"
    r"|(?:(?:1[89]|20)\d\d[ -]*)+|\d{1,3}(?:\.\d{1,3}){3}|\d{1,3}(?: 000)+"
)
_VERSION = re.compile(
    r"(?i)(?:\b(?:v|ver|versions?|release|build|rev|section|sec|clause|chapter|table|figure|ec|oid"
    r"|firmware|kernel)|版本号?|[§第=>~]=?)[\s.:\"'为是]{0,4}$"
)
_COMMON_DOMAIN = re.compile(r"(?i)\.(?:com|org|net|edu|gov|info|biz|[a-z]{2})$")
_NETWORK_CUE = re.compile(r"(?i)\bip|host|server|addr|dns|ping|from|://|地址")


def _is_valid_phone_number(number: str, *regions: str | None) -> bool:
    """Return whether `number` is valid in one of `regions`. None checks only its length."""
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


def _is_standalone_number(match: Match) -> bool:
    """Return whether `match` is neither a quantity nor part of a time, an ISBN or a UUID."""
    is_part = re.search(r"(?:\d|[0-9a-z]{2})-$|\d\d:$", get_text_before(match, 3))
    return not (is_part or re.match(r"-\d", get_text_after(match, 2)) or is_quantity(match))


def _is_chinese_mobile(match: Match) -> bool:
    return not is_quantity(match) and _is_valid_phone_number(match["v"], "CN")


def _is_chat_id(match: Match) -> bool:
    """Return whether the value is a QQ number or a WeChat id, and not an ordinary word."""
    digit_count = len(extract_digits(match["v"]))
    if digit_count >= 6:
        return True
    is_wechat = match[0][0] not in "qQ"
    return is_wechat and (digit_count > 0 or ":" in match[0] or match[0].startswith("微信号"))


def _validate_email(match: Match) -> bool | Bounds:
    """Accept an e-mail address, and reject other uses of `@`, such as `pkg@1.2` and `a@b.T()`."""
    value, prefix = match["v"], get_text_before(match, 60)
    if re.search(r"://[^\s/@]*:$|(?:azure|abfss?|wasbs?|ssh)://$", prefix) or re.search(
        r"'@|@openssh\.com$", value
    ):
        return False  # a URL's password and host, a prefixed string, or an algorithm's name
    if prefix.endswith("\\") and value[0] in "nrt":  # the letter belongs to an escape
        return value[1] != "@" and (match.start() + 1, match.end())
    is_expression = re.match(r"[(\[_]", get_text_after(match, 1)) or re.search(
        r"@(?:self|np|torch)\.", value
    )
    is_matrix_product = re.search(r"(?:[=+*]|return) $", prefix) and not _COMMON_DOMAIN.search(
        value
    )
    is_package = (
        value.endswith(_FILE_EXTENSIONS)
        or value.startswith("git@")
        or re.search(r"@v?\d+\.\d", value)
    )
    return not (
        (is_expression and not _COMMON_DOMAIN.search(value)) or is_matrix_product or is_package
    )


def _is_isolated_number(match: Match) -> bool:
    """Return whether `match` is standalone and has no number beside it, as a table would."""
    has_adjacent_number = re.search(r"\d +$", get_text_before(match, 4)) or re.match(
        r" +\d", get_text_after(match, 4)
    )
    return _is_standalone_number(match) and not has_adjacent_number


def _validate_international_number(match: Match) -> bool | Bounds:
    """Return the bounds of the longest valid number, since `match` may include the next one."""
    value = match["v"]
    # Reject a `+` that is part of a sum or an exponent.
    if is_operand(match) or re.search(r"[\d)]$|\d[eE]$", get_text_before(match, 2)):
        return False
    while len(extract_digits(value)) >= 8 and not _NON_PHONE_PATTERN.fullmatch(value[1:]):
        if _is_valid_phone_number(value, None):
            return match.start(), match.start() + len(value)
        value = value.rpartition(" ")[0]
    return False


def _is_national_number(match: Match) -> bool:
    value = match["v"]
    is_plausible = 9 <= len(extract_digits(value)) <= 12 and not _NON_PHONE_PATTERN.fullmatch(value)
    return (
        is_plausible
        and _is_isolated_number(match)
        and _is_valid_phone_number(value, *_NATIONAL_REGIONS)
    )


def _is_cued_phone_number(match: Match) -> bool:
    """Return whether the value has a phone number's length, and is not an amount or a date."""
    value = match["v"]
    is_amount = re.match(r"\.\d|,\d{1,3}(?!\d)", get_text_after(match, 5)) or is_operand(match)
    is_amount = is_amount or value.endswith("00000")
    return (
        7 <= len(extract_digits(value)) <= 20
        and not is_amount
        and not _NON_PHONE_PATTERN.fullmatch(value)
    )


def _is_ip_address(match: Match) -> bool:
    """Return whether the value is the address of a host, and not a version, a mask or an OID."""
    value, prefix = match["v"], get_text_before(match, 24)
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return False
    if address.is_loopback or address.is_unspecified or value.startswith(("255.", "0.")):
        return False
    is_network = value.endswith(".0") and re.match(r"/\d", get_text_after(match, 2))
    if is_network or address.is_link_local or address.is_multicast:
        return False
    if address.version == 6:
        return len(extract_digits(value)) >= 3
    if _NETWORK_CUE.search(prefix[-16:]) and not re.search("[=<>~]=$", prefix):
        return True
    if address.packed[0] <= 2 and address.packed[1] < 40:  # the first arcs of an OID
        return False
    # Four small numbers are more likely a version or a section number, except in 10.0.0.0/8.
    max_version_component = 9 if address.packed[0] == 10 else 31
    return not _VERSION.search(prefix) and max(address.packed) > max_version_component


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
        _validate_email,
        lookback=84,
    ),
    Rule(
        "EMAIL",
        "email",
        _AT,
        rf"(?i){_LOCAL_PART}{_AT}(?:[\w-]{{1,63}}+{_DOT}){{1,5}}[a-z]{{2,24}}",
        lookback=88,
    ),
    build_shape_rule(
        "PHONE",
        "mobile_cn",
        r"(?:(?:\+|00)?86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}",
        _is_chinese_mobile,
    ),
    build_shape_rule("PHONE", "mobile_tw", r"09\d\d[ -]?\d{3}[ -]?\d{3}", _is_isolated_number),
    build_shape_rule(
        "PHONE",
        "north_american",
        r"(?:(?:\+|00)?1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}[.-]\d{3}[.-]|\d{3} \d{3}-)\d{4}"
        + _EXTENSION,
        _is_standalone_number,
    ),
    build_shape_rule(
        "PHONE",
        "north_american",
        r"[2-9]\d\d \d{3} \d{4}",
        lambda match: _is_isolated_number(match) and _is_valid_phone_number(match["v"], "US"),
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
            r"|no))?[\u4e00-\u9fff]{0,4}[\s.:#=\"'*>|]{0,7}"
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
        r"(?<!QQ\()[A-Za-z0-9][\w-]{4,19}+(?!\w)",
        _is_chat_id,
    ),
]
