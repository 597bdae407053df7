"""Classifies fields whose name implies that their entire value is an identifier."""

import re
from collections.abc import Mapping
from functools import lru_cache

from sievework.pipelines.steps.redact.folding import fold_characters

_PERSON = (
    "(?:patient|pt|customer|client|member|employee|doctor|physician|contact|holder|owner|user"
    "|person|spouse|guardian|beneficiary|recipient|applicant|borrower|payee|payer|insured)"
)
_NUMBER = "(?:id|no|nr|num|number)"
# Each pattern matches the last words of a name, so that any qualifier may precede it.
_SUFFIX_PATTERNS = {
    "NAME": rf"(?:{_PERSON}|full|first|last|middle|given|maiden|sur)name|.{{0,4}}姓名|联系人",
    "PHONE": (
        rf"(?:(?:tele|cell|mobile)?phone|tel|fax|msisdn){_NUMBER}?|mobile{_NUMBER}"
        r"|.{0,4}(?:电话|手机)号?码?"
    ),
    "SSN": rf"ssn|socialsecurity{_NUMBER}?",
    "CARD": r"(?:card|cc)(?:no|num|number)|(?:credit|debit)card|cvv|cvc|.{0,3}卡号",
    "IBAN": "iban",
    "ACCOUNT": r"(?:account|acct)(?:no|num|number)|bankaccount|.{0,2}[账帐]号",
    "ID_NUMBER": (
        rf"(?:national|tax)id{_NUMBER}?|idcard{_NUMBER}?|drivers?licen[sc]e{_NUMBER}?"
        r"|身[份分]证字?号?码?|证件号码?"
    ),
    "PASSPORT": rf"passport{_NUMBER}?|护照号?码?",
    "PLATE": rf"licen[sc]eplate{_NUMBER}?|车牌号?码?",
    "MRN": rf"mrn|(?:medicalrecord|patient|admission){_NUMBER}|(?:病历|病案|住院|门诊)号",
    "INSURANCE": r"(?:insurance|policy)(?:no|num|number)|insuranceid|(?:医保|社保|保单)号",
    "BIRTH_DATE": "dob|dateofbirth|birthdate|birthday|出生日期|生日",
    "ADDRESS": (
        rf"(?:{_PERSON}|home|street|mailing|billing|shipping|postal)address(?:line)?"
        r"|zipcode|post(?:al)?code|.{0,2}住址"
    ),
    "SECRET": "password|passwd|secretkey|clientsecret|apikey|accesstoken|密码",
    "DATE": (
        r"(?:admission|admit|discharge|visit|service|surgery|death)date|dateof\w+|(?:入院|出院"
        r"|就诊|手术)(?:日期|时间)"
    ),
}
# These must match the entire name, since a qualifier changes their meaning: `contract_address`.
_EXACT_PATTERNS = {
    "NAME": "(?:family|real)name",
    "PHONE": rf"(?:{_PERSON}|home|work)?mobile|(?:{_PERSON}|home|work)phone{_NUMBER}?",
    "SSN": f"{_PERSON}ssn",
    "MRN": f"{_PERSON}mrn",
    "BIRTH_DATE": f"{_PERSON}dob",
    "CARD": "(?:credit|debit|bank)card(?:no|num|number)",
    "ID_NUMBER": "idnumber",
    "ADDRESS": "address(?:line)?|street|.{0,2}地址",
    "SECRET": "secret",
    "PLACE": "city|town|county|zip",
    "INSTITUTION": "(?:hospital|clinic|facility|employer)(?:name)?|医院|工作单位",
}
# `has_phone` and `num_phones` describe a value, and do not hold it.
_PREDICATE_PREFIXES = frozenset(
    {"is", "has", "use", "show", "require", "n", "num", "count", "max", "min"}
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\dA-Za-z_]+")
_MAX_NAME_LENGTH = 200
_SCHEMA_KEYWORDS = frozenset(
    {"type", "description", "title", "format", "pattern", "required", "minLength", "maxLength"}
)


@lru_cache(4096)
def classify_name(name: str) -> str | None:
    """Return the identifier type that the field `name` implies, or None.

    Case, separators and digits in `name` are ignored.
    """
    words = [word.lower() for word in _WORD.findall(fold_characters(name[:_MAX_NAME_LENGTH]))]
    if not words or words[0] in _PREDICATE_PREFIXES:
        return None
    for start in range(len(words)):
        suffix = "".join(words[start:])
        for patterns in [_SUFFIX_PATTERNS] if start else [_SUFFIX_PATTERNS, _EXACT_PATTERNS]:
            for type_name, pattern in patterns.items():
                if re.fullmatch(f"(?:{pattern})(?:e?s|list)?", suffix):
                    return type_name
    return None


def list_path_types(keys: tuple[str, ...], configured_types: Mapping[str, str]) -> list[str]:
    """Return the identifier types that the path `keys` implies for its leaf, innermost first.

    `configured_types` is `redact.fields`, which takes precedence at each depth.
    """
    # In a tool's definition, `phone.type` describes a parameter, and holds no value.
    is_schema = keys[0] in ("tools", "functions") or keys[-1] in _SCHEMA_KEYWORDS
    is_schema |= "properties" in keys
    types = []
    for depth in range(len(keys), 0, -1):
        types.append(configured_types.get(".".join(keys[:depth])))
        if depth == len(keys) or not is_schema:
            types.append(classify_name(keys[depth - 1].rpartition(".")[2]))
            types.append(classify_name(".".join(keys[max(0, depth - 2) : depth])))  # patient.name
    return list(filter(None, types))
