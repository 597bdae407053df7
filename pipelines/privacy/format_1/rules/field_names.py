"""Fields whose name says that their entire value is an identifier.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import re
from functools import lru_cache

from sievework.pipelines.privacy.format_1.folding import fold_characters

_PERSON = (
    "(?:patient|pt|customer|client|member|employee|doctor|physician|contact|holder|owner|user)"
)
_NUMBER = "(?:id|no|num|number)"
_PATTERNS_BY_TYPE = {
    "NAME": (
        rf"(?:{_PERSON}|full|first|last|middle|given|family|maiden|real|sur)name|.{{0,4}}姓名"
        r"|联系人"
    ),
    "PHONE": (
        rf"(?:{_PERSON}|home|work)?(?:(?:tele|cell|mobile)?phone|tel|mobile|fax){_NUMBER}?"
        rf"|.{{0,4}}(?:电话|手机)号?码?"
    ),
    "SSN": rf"{_PERSON}?ssn|socialsecurity{_NUMBER}?",
    "CARD": r"(?:credit|debit|bank)?card(?:no|num|number)|creditcard|cvv|cvc|.{0,3}卡号",
    "IBAN": "iban",
    "ACCOUNT": r"(?:bank)?(?:account|acct)(?:no|num|number)|bankaccount|.{0,2}[账帐]号",
    "ID_NUMBER": (
        rf"(?:national|tax)id{_NUMBER}?|idcard{_NUMBER}?|idnumber|drivers?licen[sc]e{_NUMBER}?"
        r"|身[份分]证字?号?码?|证件号码?"
    ),
    "PASSPORT": rf"passport{_NUMBER}?|护照号?码?",
    "PLATE": rf"licen[sc]eplate{_NUMBER}?|车牌号?码?",
    "MRN": rf"{_PERSON}?mrn|(?:medicalrecord|patient|admission){_NUMBER}|(?:病历|病案|住院|门诊)号",
    "INSURANCE": r"(?:insurance|policy)(?:no|num|number)|insuranceid|(?:医保|社保|保单)号",
    "BIRTH_DATE": rf"{_PERSON}?(?:dob|dateofbirth|birthdate|birthday)|出生日期|生日",
    "ADDRESS": (
        rf"(?:{_PERSON}|home|street|mailing|billing|shipping|postal)?address(?:line)?\d?|street"
        rf"|zipcode|post(?:al)?code|.{{0,2}}[地住]址"
    ),
    "SECRET": "password|passwd|secret|secretkey|apikey|accesstoken|密码",
    "DATE": (
        r"(?:admission|admit|discharge|visit|service|surgery|death)date|dateof\w+|(?:入院|出院"
        r"|就诊|手术)(?:日期|时间)"
    ),
    "PLACE": "city|town|county|zip",
    "INSTITUTION": "(?:hospital|clinic|facility|employer)(?:name)?|医院|工作单位",
}


@lru_cache(4096)
def get_field_type(field_name: str) -> str | None:
    name = re.sub(r"[\s_-]", "", fold_characters(field_name).lower())
    matches = (
        type_name for type_name, pattern in _PATTERNS_BY_TYPE.items() if re.fullmatch(pattern, name)
    )
    return next(matches, None)
