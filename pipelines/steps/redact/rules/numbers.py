"""Rules for payment, government and health identifiers."""

import re
from functools import partial

from stdnum import iban, luhn

from sievework.pipelines.steps.redact.characters import HAN, extract_digits
from sievework.pipelines.steps.redact.rules.quantities import has_unit, is_quantity
from sievework.pipelines.steps.redact.rules.rule import (
    DEFAULT_GAP,
    Match,
    Rule,
    build_cue_rule,
    build_shape_rule,
    get_text_after,
    get_text_before,
)
from sievework.pipelines.steps.redact.spans import Bounds

_CODE = (
    r"(?![A-Z]?[a-z]++ )[A-Za-z0-9]{1,34}+(?:[-/.][A-Za-z0-9]{1,16}+){0,5}+(?: \d{2,8}+[Xx]?"
    r"(?![-/.:,]\d)){0,5}(?: ?[(（][\dA][)）])?"
)
_SPACED_CODE = rf"(?:[A-Z]{{1,4}} (?=\d))?{_CODE}"
_QUANTITY = re.compile(
    r"(?:(?:1[89]|20)\d\d[-/ ]?){1,3}\d{0,2}|\d+\.\d{1,3}|0\.\d+|\d+(?:[a-z]{1,3}|-[a-z-]+)|0x\w+"
    r"|\d\d?[-/]\d\d?[-/]\d+"
)
# Each issuer's prefixes, with the lengths that it uses. integers.py has a narrower pattern.
_CARD_NUMBER = re.compile(
    r"(?:4\d|5[0-8]|2[2-7]|35|6\d)\d{14}|3[47]\d{13}|3[0689]\d{12}|62\d{15,17}|4\d{12}"
)
_GROUPED_CARD_LENGTH = len("0000 0000 0000 0000")
_MIN_IBAN_LENGTH = 15
_UUID = re.compile(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_TAIWAN_LETTERS = "ABCDEFGHJKLMNPQRSTUVXYWZIO"


def _is_code(match: Match, min_digits: int = 4) -> bool:
    """Return whether the value has `min_digits` digits, and is not a date, a quantity or a UUID.

    Three digits suffice in an upper-case value of six or more characters.
    """
    value = match["v"]
    digit_count = len(extract_digits(value))
    has_enough_digits = digit_count >= min_digits or (
        digit_count >= 3 and len(value) >= 6 and value.isupper()
    )
    is_year_or_amount = _QUANTITY.fullmatch(value) and not (value.isdigit() and digit_count > 4)
    return (
        has_enough_digits
        and not is_year_or_amount
        and not has_unit(match)
        and not _is_in_uuid(match)
    )


def _is_long_code(match: Match) -> bool:
    return _is_code(match, min_digits=6)


def _is_uncued_code(match: Match) -> bool:
    """Return whether the value is a code, based only on its format."""
    value = match["v"]
    min_digits = 7 if value[0].isdigit() else 6
    return (
        len(extract_digits(value)) >= min_digits
        and not value.startswith(("NCT", "ISRCTN", "PMC"))  # trials and papers, not people
        and not value.endswith("000")
        and _is_code(match)
        and not is_quantity(match)
    )


def _validate_card(match: Match) -> bool | Bounds:
    """Return the bounds of a card number with a known prefix and a valid check digit, or False."""
    value = match["v"]
    if (
        _is_in_uuid(match)
        or re.search(r"[a-z]_-?$", get_text_before(match, 3))
        or is_quantity(match)
    ):
        return False
    candidates = [value]
    if value[_GROUPED_CARD_LENGTH:].startswith(" "):  # the last group may be an expiry date
        candidates.append(value[:_GROUPED_CARD_LENGTH])
    for candidate in candidates:
        number = extract_digits(candidate)
        if _CARD_NUMBER.fullmatch(number) and luhn.is_valid(number):
            return match.start(), match.start() + len(candidate)
    return False


def _is_in_uuid(match: Match) -> bool:
    uuids = _UUID.finditer(match.string, max(0, match.start() - 36), match.end() + 36)
    return any(uuid.start() <= match.start() < uuid.end() for uuid in uuids)


def _is_ssn(match: Match) -> bool:
    return not re.match(r"-\d", get_text_after(match, 2)) and not is_quantity(match)


def _validate_iban(match: Match) -> bool | Bounds:
    """Return the bounds of the longest valid IBAN, since `match` may include following words."""
    value = match["v"]
    while len(value) >= _MIN_IBAN_LENGTH:
        if iban.is_valid(value, check_country=False):
            return match.start(), match.start() + len(value)
        value = value.rpartition(" ")[0]
    return False


def _is_taiwanese_id(match: Match) -> bool:
    """Return whether the value has the check digit of a Taiwanese national id."""
    number = f"{_TAIWAN_LETTERS.index(match['v'][0]) + 10}{match['v'][1:]}"
    weights = (1, 9, 8, 7, 6, 5, 4, 3, 2, 1, 1)
    return sum(int(digit) * weight for digit, weight in zip(number, weights, strict=True)) % 10 == 0


_PROVINCES = "京津沪渝冀豫云辽黑湘皖鲁新苏浙赣鄂桂甘晋蒙陕吉闽贵粤青藏川宁琼"
_GAP_WITH_WORDS = rf"(?: [a-z]{{1,10}}+){{0,3}}?{DEFAULT_GAP}"
_BANK_GAP = rf"[:(]?[{HAN}]{{0,16}}?(?:银行|[支分工建农中招]行|信用社)[{HAN}]{{0,4}}[:)， ]{{0,2}}"

RULES = [
    # The check digit is ignored, since a mistyped number still identifies. The birth date suffices.
    build_shape_rule(
        "ID_NUMBER",
        "resident_cn",
        r"[1-8]\d{5}[ -]?(?:19|20)\d\d ?(?:0[1-9]|1[0-2])[0-3]\d[ -]?\d{3}[\dXx]",
    ),
    build_shape_rule("ID_NUMBER", "resident_tw", r"[A-Z][1289]\d{8}", _is_taiwanese_id),
    build_shape_rule("ID_NUMBER", "resident_hk", r"[A-Z]{1,2}\d{6} ?\([\dA]\)"),
    build_shape_rule("SSN", "ssn", r"\d{3}-\d\d-\d{4}", _is_ssn),
    build_shape_rule(
        "CARD",
        "luhn",
        r"[2-6]\d{12,18}|[2-6]\d{3}(?:[ -]\d{4}){3}(?:[ -]\d{3})?|3\d{3}[ -]\d{6}[ -]\d{4,5}",
        _validate_card,
    ),
    build_shape_rule(
        "IBAN",
        "iban",
        r"[A-Za-z]{2}\d\d(?: ?[A-Za-z0-9]{4}){2,7}(?: ?[A-Za-z0-9]{1,3})?",
        _validate_iban,
    ),
    Rule(
        "PLATE",
        "plate_cn",
        rf"(?:{'|'.join(_PROVINCES)})[a-z](?:·| |-)?[a-z0-9]{{4}}",
        (
            rf"(?P<v>[{_PROVINCES}][A-Z][· "
            rf"-]?[A-HJ-NP-Z0-9]{{4}}[A-HJ-NP-Z0-9挂学警港澳][A-HJ-NP-Z0-9]?)(?![0-9A-Za-z])"
        ),
        lambda match: len(extract_digits(match["v"])) >= 3,
    ),
    build_cue_rule(
        "SSN", "ssn|ss#|social security", "社会安全号", _CODE, _is_long_code, _GAP_WITH_WORDS
    ),
    build_cue_rule(
        "CARD",
        "cards?|cc|visa|mastercard|amex|pan",
        "卡号|银行卡|信用卡|借记卡|储蓄卡",
        r"\d(?:[ -]?\d){11,18}(?!\d)",
        lambda match: "==" not in match[0],
        gap=_GAP_WITH_WORDS,
    ),
    build_cue_rule(
        "CARD",
        "cvv2?|cvc2?|(?:card|account) ending(?: in| with)?",
        "尾号|安全码",
        r"\d{3,4}(?!\d|[,.]\d)",
    ),
    build_cue_rule(
        "IBAN",
        "iban",
        "",
        r"[A-Za-z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b",
        gap=_GAP_WITH_WORDS,
    ),
    build_cue_rule(
        "MRN",
        "mrn|mr#|emr|medical records?|med\\.? rec(?:ord)?|(?:patient|pt|hospital|chart|admission"
        "|encounter"
        "|accession|inpatient|outpatient|visit|record|nhs|health)\\.?"
        " (?:id|identifier|number|no|#)",
        "病历号|病案号|住院号|门诊号|就诊号|就诊卡|病历编号|患者编号|病人编号|患者ID|登记号|入院号|检查号|影像号|病理号|标本号",
        _SPACED_CODE,
        _is_code,
    ),
    build_cue_rule(
        "INSURANCE",
        "insurance(?: plan| policy| card)?|ins|policy|health plan|medicare|medicaid|hicn|mbi|hmo"
        "|ppo"
        "|(?:member|subscriber|beneficiary|plan|group|claim) (?:id|number|no|#)",
        "医保卡|医保|社保卡|社保|保单|保险单|保险号|健保卡|医疗保险",
        _SPACED_CODE,
        partial(_is_code, min_digits=5),
    ),
    build_cue_rule(
        "ACCOUNT",
        (
            "account|acct|acc|a/c|routing|aba|sort code|(?:customer|client|loan"
            "|member(?:ship)?) (?:id|number|no|#)"
        ),
        "账号|帐号|账户|帐户|户口号|户号|客户号|会员号",
        _CODE,
        partial(_is_code, min_digits=5),
    ),
    build_cue_rule(
        "ACCOUNT", "", "账号|帐号|账户|帐户|卡号", r"\d(?: ?\d){9,24}(?![\d.])", _is_code, _BANK_GAP
    ),
    build_cue_rule("PASSPORT", "passport", "护照|通行证|台胞证", _SPACED_CODE, _is_long_code),
    build_cue_rule(
        "ID_NUMBER",
        "(?:national|resident|citizen|tax|taxpayer|state|personal|employee|student) (?:id"
        "|identification|number)"
        "|id (?:card|number|no)|identity (?:card|number)|hkid|nric|ein|itin|tin|nino"
        "|national insurance"
        "|driv(?:er'?s?|ing) licen[sc]e|licen[sc]e (?:number|no|#)|dl#|npi|dea",
        "身份证字号|身份证|身分证字号|身分证|证件|公民身份|居留证|驾驶证|驾照|军官证|统一证号|工号|学号",
        _SPACED_CODE,
        _is_long_code,
    ),
    build_cue_rule(
        "PLATE",
        (
            "(?:licen[sc]e|number|registration) plate|plate(?: (?:number|no|#))?|(?:vehicle"
            "|car) reg(?:istration)?|vin"
        ),
        "车牌|牌照|车架",
        r"[A-Z0-9]{1,17}+(?:[ -][A-Z0-9]{1,5}\b){0,2}(?![a-z])",
        lambda match: len(match["v"]) >= 5 and bool(extract_digits(match["v"])),
    ),
    build_cue_rule(
        "DEVICE",
        "serial|s/n|sn|imei|udi|(?:device|implant|pacemaker) (?:id|identifier|number|no|#)",
        "序列号|设备编号|设备号",
        _CODE,
        _is_code,
    ),
    build_shape_rule("DEVICE", "mac", r"[0-9A-Fa-f]{2}(?:[:-][0-9A-Fa-f]{2}){5}"),
    # Any other number that identifies a person.
    build_cue_rule(
        "CODE",
        "id|identifier|ref|reference|case|certificate|licen[sc]e|registration|specimen|confirmation"
        "|accession|application|docket|file|claim|order|invoice|ticket|badge|subject|no",
        "编号|单号|流水号|证号|案号|合同号",
        _CODE,
        partial(_is_code, min_digits=5),
    ),
    # A court's or an office's serial number, with its year.
    build_shape_rule(
        "CODE", "case", r"\d{3,6}/\d\d", lambda match: len(match["v"]) > 6 and _is_code(match)
    ),
    Rule(
        "CODE", "case", r"\((?:19|20)\d\d\)", rf"\((?:19|20)\d\d\)[{HAN}\d]{{2,16}}\d号", lookback=6
    ),
    build_shape_rule(
        "CODE",
        "code",
        (
            r"[A-Z]{1,5}-?\d{6,20}[A-Z]{0,3}|[A-Z]{1,5}-\d{2,6}(?:-\d{2,8}){1,3}|\d{8,20}"
            r"|\d{2,6}(?:[ -]\d{2,6}){2,4}"
        ),
        _is_uncued_code,
    ),
]
