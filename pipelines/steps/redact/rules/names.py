"""Rules for personal names that follow or precede a cue."""

import re

from sievework.pipelines.steps.redact.characters import HAN, LETTER, UPPER
from sievework.pipelines.steps.redact.chinese_words import (
    COMMON_SURNAME,
    GIVEN_NAME_CHARACTER,
    SURNAME,
    TITLES_AFTER,
    is_personal_name,
    is_word_aligned,
)
from sievework.pipelines.steps.redact.field_names import classify_name
from sievework.pipelines.steps.redact.rules.rule import (
    LABEL_END,
    Match,
    Rule,
    build_cue_rule,
    get_text_after,
    get_text_before,
)
from sievework.pipelines.steps.redact.spans import Bounds

_NAME_PART = rf"(?:[{UPPER}](?:[{LETTER}]|['’-](?=[{UPPER}])){{1,24}}+|[A-Z]\b\.?)"
_PARTICLE = "(?:(?:van|von|de|del|da|di|der|la|le|bin|al) ){0,2}"
_ENGLISH_NAME = rf"{_PARTICLE}{_NAME_PART}(?: {_PARTICLE}{_NAME_PART}){{0,3}}"
_NON_NAME_WORD = re.compile(
    r"\b(?:I|An?|The|This|That|He|She|It|We|They|You|Your|My|Is|Was|Has|In|On|At|And|But|If|No|Not|None|What|How"
    r"|Sirs?|Madam|All|Team|Customer|Doctor|Patient|Friends?|Colleagues?|Readers?|Visitors?|Users?|Members?|Parents?|Editor|President|Speaker|Chairman"
    r"|Mr|Mrs|Ms|Dr|MD|PhD|RN|DOB|MRN|SSN|ID|Age|Date|Phone|Tel|Email|Address|Sex|Male|Female|Unknown|Yes|Hello|Hi"
    r"|SAID|SAYS|IS|WAS|HAS|TO|OF|AND|IN|ON|FOR|Pepper|Inc|Corp|Ltd|Name|Final|String|Str|Optional|Text|Any|Null|NULL|Required|VARCHAR|TEXT|Who)\b(?!\.(?<=[AI]\.))"
)

_CODE_AFTER = re.compile(r"[(\[_\d]|\.[a-z]|<[A-Z]")
_OBJECT_NOUN_BEFORE = re.compile(
    r"(?i)\b(?:table|column|field|file|class|database|product|item|project|company|brand|font)[ _]$"
)
_PERSONAL_FIELD = re.compile(
    r"(?i)\b(?:age|dob|birth|born|phone|tel|e-?mail|address|mrn|ssn|sex|gender)"
)


def _is_table_header(match: Match) -> bool:
    """Return whether `match` is in a header row, where the next cell is a label and not a value."""
    if not re.search(r"[|\t]", match[0]):
        return False
    row, _, next_row = get_text_after(match, 300).partition("\n")
    return bool(re.match(r"[|: ]*--", next_row) or classify_name(match["v"])) or (
        "\t" in match[0] and row.count("\t") > 0 and next_row.count("\t") > 1
    )


def _trim_name(match: Match) -> bool | Bounds:
    """Return the bounds of the value up to its first non-name word, or False if it is no name."""
    value = match["v"]
    non_name_word = _NON_NAME_WORD.search(value) or re.search(
        r"(?<=[a-z]{2}\s[A-Z]\.) [A-Z][a-z]{1,3} [a-z]", value
    )
    if non_name_word:
        if non_name_word[0] == "Name" and value.count(" ") == 1:  # a label, such as `First Name`
            return False
        name = value[: non_name_word.start()].rstrip()
    elif _CODE_AFTER.match(get_text_after(match, 2)):
        return False
    elif " " in value and get_text_after(match, 1) == ":":
        name = value.rpartition(" ")[0]  # the last word is the label of the next field
    else:
        name = value
    if not name or _is_table_header(match):
        return False
    return match.start("v"), match.start("v") + len(name)


def _validate_full_name(match: Match) -> bool | Bounds:
    """Return the bounds of a name that has several words and is not in upper case, or False."""
    bounds = _trim_name(match)
    name = match.string[slice(*bounds)] if isinstance(bounds, tuple) else ""
    is_title = get_text_before(match, 4).lower() == "the " and match[0][0].isupper()
    return " " in name and not name.isupper() and not is_title and bounds


def _validate_labelled_name(match: Match) -> bool | Bounds:
    """Return the bounds of a full name after a label, or False.

    Lower-case `name` is also a configuration key and an XML element, so it needs a personal
    field nearby.
    """
    is_key = match[0].startswith("name") and not re.search(r"[a-z] $", get_text_before(match, 2))
    is_personal = _PERSONAL_FIELD.search(get_text_before(match, 120) + get_text_after(match, 120))
    if _OBJECT_NOUN_BEFORE.search(get_text_before(match, 16)) or (
        match[0][0].islower() and get_text_before(match, 1) == "_"
    ):
        return False
    return bool(not is_key or is_personal) and _validate_full_name(match)


def _is_chinese_name(match: Match) -> bool:
    return is_personal_name(match.string, *match.span("v"))


def _is_labelled_chinese_name(match: Match) -> bool:
    """Return whether the value is a name. After `姓名`, any value but a label is a name."""
    is_label = _CHINESE_LABEL.match(match["v"]) or _is_table_header(match)
    return not is_label and (match[0].startswith("姓名") or _is_chinese_name(match))


def _is_cued_chinese_name(match: Match) -> bool:
    """Return whether the value after a cue such as `我叫` (my name is) is a name.

    Such a name may also be an ordinary word, but not a part of one.
    """
    start, end = match.span("v")
    if get_text_before(match, 1) in tuple("学药病俗别又"):  # `药名` is the name of a drug
        return False
    return _is_chinese_name(match) or (
        match[0][0] != "姓" and is_word_aligned(match.string, start, end) and end - start > 2
    )


_CHINESE_LABEL = re.compile(
    "姓名|性别|年龄|电话|手机|身份|地址|出生|职[务位业称]|字符|必填|请|学号|单位|部门"
)
_CHINESE_NAME_END = (
    rf"(?![{HAN}])|(?=[的是在于因和与男女系现今诉说称]|{TITLES_AFTER}|身份|电话|手机|性别|年龄"
    r"|住院|负责)"
)

RULES = [
    Rule(
        "NAME",
        "title",
        (
            r"[^a-z](?:mrs?|ms|mx|miss|dr|prof|professor|doctor|nurse)(?:\. ?| )[^a-z ]"
            r"|[^a-z](?:mrs?|ms|mx|miss|dr|prof|professor|doctor|nurse)(?:\. ?| )(?-i:[A-Z])"
        ),
        (
            r"\b(?:Mrs?|Ms|Mx|Miss|Dr|Prof|Professor|Doctor|Nurse|MRS?(?=\.)|DR(?=\.))(?:\. ?"
            rf"| )(?P<v>{_ENGLISH_NAME})"
        ),
        _trim_name,
        lookback=16,
    ),
    build_cue_rule(
        "NAME",
        "(?:my|his|her|patient'?s?|customer'?s?|client'?s?|full|first|last|given|family|maiden"
        "|legal|holder) name|surname"
        "|card holder|account holder|next of kin|emergency contact",
        "",
        rf"{_ENGLISH_NAME}(?:, {_NAME_PART}(?= {{2}}|\n|\0))?",
        _trim_name,
        gap=rf"(?:{LABEL_END}|(?: is:?| was|'s)[ \t\"']{{0,4}})",
    ),
    build_cue_rule(
        "NAME",
        (
            "name|patient|pt|attending|physician|surgeon|customer|client|beneficiary|insured"
            "|contact|attn|signed(?: off)?(?: by)?"
        ),
        "",
        rf"(?:{_NAME_PART}, )?{_ENGLISH_NAME}",
        _validate_labelled_name,
        gap=rf"(?![\"']? ?=){LABEL_END}",
        prefilter=r"[*_]{0,2} ?[:>|<\t]",
    ),
    build_cue_rule(
        "NAME",
        "dear|sincerely,|regards,|(?:patient|man|woman|male|female|boy|girl) named",
        "",
        _ENGLISH_NAME,
        _trim_name,
        gap=r"\s{1,2}",
    ),
    build_cue_rule(
        "NAME",
        "patient",
        "",
        rf"{_ENGLISH_NAME}(?=,| \(| (?:was|is|has|had|presented|reports)\b)",
        _validate_full_name,
        gap=",? ",
    ),
    build_cue_rule(
        "NAME",
        "",
        "姓名|名字|联系人|联络人|收件人|收货人|持卡人|户名|投保人|被保险人|借款人|申请人|签名|患者|病人|家属|医生|医师|护士|客户",
        rf"[{HAN}]{{2,4}}?(?:·[{HAN}]{{1,8}}){{0,2}}(?:{_CHINESE_NAME_END})",
        _is_labelled_chinese_name,
        gap=LABEL_END,
    ),
    build_cue_rule(
        "NAME",
        "",
        "姓名|我叫|名叫|名字叫|名字是",
        rf"{SURNAME}(?:{GIVEN_NAME_CHARACTER}{{1,2}}?(?:{_CHINESE_NAME_END})|{GIVEN_NAME_CHARACTER}{{1,2}})",
        _is_cued_chinese_name,
        gap="[为是 ]?",
    ),
    build_cue_rule(
        "NAME",
        "",
        "患者|患儿|病人|伤者|死者|客户|联系人|持卡人|被告人?|原告|当事人|嫌疑人|医生|医师|家属",
        rf"{COMMON_SURNAME}(?:某某?|{GIVEN_NAME_CHARACTER}{{1,2}}?(?:{_CHINESE_NAME_END}))",
        _is_chinese_name,
        gap="[为是 ]?",
    ),
    Rule(
        "NAME",
        "title_zh",
        "先生|女士|小姐|医生|医师|大夫",
        rf"(?P<v>{COMMON_SURNAME}{GIVEN_NAME_CHARACTER}{{0,2}}?)(?:主治|副?主任)?(?:先生|女士|小姐|医生|医师|大夫)",
        _is_chinese_name,
        lookback=10,
    ),
]
