"""Rules for street addresses. Each matches a distinctive part, then expands to adjacent parts."""

import re

from sievework.pipelines.steps.redact.characters import HAN, LETTER, UPPER
from sievework.pipelines.steps.redact.chinese_words import PROPER_NOUN_TAGS, segment_words
from sievework.pipelines.steps.redact.rules.rule import (
    LABEL_END,
    Match,
    Rule,
    build_cue_rule,
    get_text_before,
)
from sievework.pipelines.steps.redact.spans import Bounds

_STREET_TYPES = (
    "Street|St|Avenue|Ave|Av|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Court|Ct|Place|Pl|Terrace|Way"
    "|Parkway|Pkwy|Highway|Hwy|Circle|Square|Crescent|Plaza|Trail|Close|Alley|Loop|Gardens|Row"
)
# Words that start a street's name, and endings that are joined to it, in other languages.
_STREET_PREFIXES = (
    "Rue|Rua|Via|Viale|Piazza|Corso|Calle|Avenida|Avda|Avenue|Av|Paseo|Plaza|Praça|Chemin"
    "|Boulevard|Strada|Jalan|ul|ulica"
)
_STREET_SUFFIXES = (
    "strasse|straße|str|gasse|weg|platz|allee|straat|laan|plein|gatan|vägen|gade|vej|veien|vegen"
    "|katu|tie|utca| út| u"
)
CAPITALIZED_WORD = rf"[{UPPER}](?:[{LETTER}-]|['’](?=[{LETTER}])){{0,30}}+"
_NUMBER = r"\d{1,6}+[A-Za-z]?(?:[-/]\d{1,4})?\b"
_PARTICLES = "de|del|della|des|du|da|do|dos|das|di|la|le|los|van|von|der|den|am|an|upon|nad|i|e"
_PART = rf"(?:{CAPITALIZED_WORD}|#?{_NUMBER}|\({CAPITALIZED_WORD}\))"
_ABBREVIATION = re.compile(r"\b(?:St|Ave?|Avda|Rd|Blvd|Apt|Ste|ul|str|u|út|\d{1,4}|[A-Z])$")
_NEXT_PART = re.compile(
    rf"(\.?)(?:,? ?\n[ ,]{{0,3}}+|,? {{1,2}}+|,)(?:(?:{_PARTICLES}"
    rf"|[a-z]{{2,3}}(?=\n ?\d))\s{{1,2}}){{0,2}}{_PART}"
    rf"(?![:@%]|[/.,]\d|-\d| (?:[ap]\.?m|mg|years?|days?)\b)"
)
_PREVIOUS_PARTS = re.compile(
    rf"(?<![\w.,:/$-])(?:{_NUMBER} ){{1,2}}(?:{CAPITALIZED_WORD}\.? ){{0,4}}"
    rf"(?:{_NUMBER},?\s{{1,3}})?$|(?:{CAPITALIZED_WORD} ){{1,2}}$"
)
_NON_ADDRESS_WORD = re.compile(
    r"\b(?:I|I'\w+|The|This|That|He|She|It|We|They|You|My|His|Her|Our|Please|And|But|If|In|On|For|What|Can"
    r"|Is|Call|Phone|Tel|Fax|Email|MRN|DOB|SSN|ID)$"
)
_STREET_WORD = re.compile(
    rf"\b(?:{_STREET_TYPES}|{_STREET_PREFIXES})\b|[a-z](?:{_STREET_SUFFIXES})\b"
)
_DATE_OR_TIME = re.compile(
    r"\d\d? (?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec|[AP]M|[A-Z]{2,3}$)"
)
_MAX_FOLLOWING_PARTS = 12


def expand_address(text: str, start: int, end: int) -> Bounds:
    """Expand `text[start:end]` to the preceding house number and the unit, town and postcode."""
    previous_parts = _PREVIOUS_PARTS.search(text, max(0, start - 80), start)
    if previous_parts:
        first_word = previous_parts[0].split()[0]
        can_precede = first_word[0].isdigit() or not text[start].isdigit()
        if can_precede and not _NON_ADDRESS_WORD.search(first_word):
            start = previous_parts.start()
    for _ in range(_MAX_FOLLOWING_PARTS):
        part = _NEXT_PART.match(text, end)
        ends_sentence = part and part[1] and not _ABBREVIATION.search(text, max(0, end - 12), end)
        if not part or ends_sentence or _NON_ADDRESS_WORD.search(part[0]):
            break
        end = part.end()
    return start, end


def has_street_word(text: str, start: int, end: int) -> bool:
    return bool(_STREET_WORD.search(text, start, end))


def _expand_match(match: Match) -> Bounds:
    return expand_address(match.string, *match.span("v"))


def _validate_numbered_street(match: Match) -> bool | Bounds:
    """Return the expanded bounds, or False after a year, as in `the 1987 Wall Street crash`."""
    is_year = re.match(r"(?:1[89]|20)\d\d ", match["v"]) and re.search(
        r"(?i)\b(?:in|the|a|by|\d\d?,) $", get_text_before(match, 6)
    )
    return not is_year and _expand_match(match)


def _validate_prefixed_street(match: Match) -> bool | Bounds:
    """Return the expanded bounds if they contain a number and a capitalised word, or False."""
    start, end = _expand_match(match)
    address = match.string[start:end]
    is_address = re.search(r"\d", address) and re.search(f"[{UPPER}][a-z]|[A-Z]{{4}}", address)
    return (start, end) if is_address else False


def _validate_unit(match: Match) -> bool | Bounds:
    """Return the expanded bounds, or False for a `Suite` without any other address part."""
    start, end = _expand_match(match)
    is_expanded = start < match.start() or end > match.end()
    return (start, end) if is_expanded or match["v"].startswith("Ap") else False


def _validate_intersection(match: Match) -> bool | Bounds:
    """Return the expanded bounds if they contain a word such as `Street`, or False."""
    bounds = _expand_match(match)
    return has_street_word(match.string, *bounds) and bounds


def _validate_cued_address(match: Match) -> bool | Bounds:
    """Return the expanded bounds, or False for a date, a time, or a memory or IP address."""
    if _DATE_OR_TIME.match(match["v"]) or get_text_before(match, 7).endswith(("memory ", "IP ")):
        return False
    return _expand_match(match)


_NAME_CHARACTER = f"(?:(?![的在于是为和与及到从至了住往寄址位居])[{HAN}])"
_REGION = rf"(?:{_NAME_CHARACTER}{{2,7}}?(?:省|自治区|特别行政区|市|自治州|盟|区|县|旗|镇|乡|街道))"
_DOOR_NUMBER = (
    "[0-9A-Za-z一二三四五六七八九十百零之-]{1,8}+ ?(?:号楼|号院|号|弄|巷|栋|幢|座|单元|楼|层|室|组"
    "|段|户)"
)
_ROAD = "(?:路|街|大道|道|巷|弄|胡同|村|小区|花园|大厦|公寓|新村|里|苑|广场)"
_BUILDING_PARTS = (
    rf"(?: ?(?:[{HAN}]{{2,8}}?(?:小区|花园|大厦|公寓|中心|广场"
    rf"|苑|园))? ?{_DOOR_NUMBER}){{0,6}}(?:\d{{3,4}}(?![\d年月]))?"
)
_CHINESE_ADDRESS = (
    rf"{_REGION}{{0,5}}(?:和平|{_NAME_CHARACTER}){{1,10}}?{_ROAD}(?:[东西南北中]段?)?"
    rf" ?{_DOOR_NUMBER}{_BUILDING_PARTS}"
)


def _is_chinese_street(match: Match) -> bool:
    """Return whether the value names a street. `道` and `里` also end words such as `知道`."""
    if re.search(
        "(?:铁路|公路|线路|电路|国道|省道|轨道|隧道|频道|阴道|尿道|公里).{1,4}$", match["v"]
    ):
        return False
    words = segment_words(match.string, *match.span(), guess_unknown=True)
    is_named = any(word.tag.startswith(PROPER_NOUN_TAGS) for word in words)
    if not (is_named or re.search(r"[路街道巷]\d+号|[市区县]", match["v"])):
        return False
    street = re.compile(f".*{_ROAD}(?=[东西南北中段 ]*{_DOOR_NUMBER})").match(
        match.string, *match.span()
    )
    word = segment_words(match.string, street.end() - 1, street.end())[0] if street else None
    return not word or word.length == 1 or word.tag[0] not in "vrdsf"


RULES = [
    Rule(
        "ADDRESS",
        "street",
        rf"\d[^\n]{{1,50}} (?:{_STREET_TYPES})[^a-z]",
        rf"(?<![\w.,/$-])(?P<v>{_NUMBER},? "
        rf"(?:(?:{CAPITALIZED_WORD}\.?|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}"
        rf"(?:{_STREET_TYPES}|{_STREET_TYPES.upper()})\b)(?!(?<=Dr)\.? [A-Z][a-z]++(?!,| \d))",
        _validate_numbered_street,
        lookback=70,
    ),
    Rule(
        "ADDRESS",
        "street",
        rf"[^a-z](?:{_STREET_PREFIXES})\.? ",
        (
            rf"\b(?P<v>(?:{_STREET_PREFIXES}|rue|avenue)\.? (?:(?:{_PARTICLES}) ){{0,2}}"
            rf"(?:{CAPITALIZED_WORD}|(?<=[Rr]ue )[{LETTER}]++|(?<= d[eu] )[{LETTER}]++))"
        ),
        _validate_prefixed_street,
        lookback=12,
    ),
    Rule(
        "ADDRESS",
        "street",
        rf"(?:{_STREET_SUFFIXES})\.? \d",
        rf"(?P<v>[{UPPER}][{LETTER}-]{{2,30}}(?:{_STREET_SUFFIXES})\.? {_NUMBER})",
        _expand_match,
    ),
    Rule(
        "ADDRESS",
        "corner",
        "(?:corner|intersection) of ",
        rf"\b(?:corner|intersection) of (?P<v>(?:{_PART}\.? ){{1,7}}?(?:and|&) {_PART})",
        _validate_intersection,
        lookback=18,
    ),
    Rule(
        "ADDRESS",
        "unit",
        r"[^a-z](?:apt|apartment|suite)\.? #?\d",
        rf"\b(?P<v>(?:Apt|Apartment|Suite)\.? #?{_NUMBER})",
        _validate_unit,
        lookback=16,
    ),
    # In lower case, only a cue shows where a street's name starts.
    build_cue_rule(
        "ADDRESS",
        "address|(?:lives?|living|lived|resides?|residing)(?: alone)? (?:at|on)",
        "",
        rf"{_NUMBER} (?:[A-Za-z0-9.]{{1,20}} ){{1,4}}?(?i:{_STREET_TYPES})\b",
        _expand_match,
        gap=rf"(?:(?: is)?:? |{LABEL_END})",
    ),
    Rule(
        "ADDRESS",
        "box",
        r"box \d|[adf]po a[aep] \d",
        (
            r"\b(?P<v>(?i:p\.? ?o\.? box|postbox|(?:psc|unit) \d{1,5},? box|(?:us(?:ns|nv|s"
            r"|cgc) \w{1,20}\s)?[adf]po a[aep]) \d{1,6})"
        ),
        _expand_match,
    ),
    build_cue_rule(
        "ADDRESS",
        "address(?:es)?|(?:lives?|living|lived|resides?|residing|located|is) (?:at|on)|(?:meet"
        "|find) (?:me|us) at"
        "|(?:ship|shipped|deliver|delivered|mail|mailed|send|sent|move|moved|return)(?: it)? to",
        "",
        (
            rf"{_NUMBER}(?: {_NUMBER})? {CAPITALIZED_WORD}"
            rf"|{CAPITALIZED_WORD}(?: {CAPITALIZED_WORD}){{0,2}} \d{{1,4}}\b"
            rf"(?=,? ?\n| Apt| Suite|, {CAPITALIZED_WORD})"
        ),
        _validate_cued_address,
        gap=rf"(?:(?: is| was| to| of)?:?\s{{1,3}}|{LABEL_END})",
    ),
    build_cue_rule(
        "ADDRESS",
        "zip(?: code)?|post(?:al)? code",
        "邮编|邮政编码|邮递区号",
        r"\d{3,6}(?:-\d{3,4}| \d\d| ?[A-Z]{2})?\b|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z][A-Z\d]\b",
    ),
    build_cue_rule(
        "PLACE",
        "coordinate|gps|location|lat(?:itude)?|lon(?:gitude)?",
        "坐标|经度|纬度|经纬度",
        r"-?\d{1,3}\.\d{3,}(?:°? ?[NS]?, ?-?\d{1,3}\.\d{3,})?",
    ),
    Rule(
        "ADDRESS",
        "street_zh",
        (
            rf"{_ROAD}(?:东|西|南|北|中|段| )*(?:[0-9a-z-]|一|二|三|四|五|六|七|八|九|十|百"
            rf"|零){{1,8}} ?(?:号|弄|巷|栋|幢|座|单元|楼|室|组|段)"
        ),
        f"(?P<v>{_CHINESE_ADDRESS})",
        _is_chinese_street,
        lookback=56,
    ),
    build_cue_rule(
        "ADDRESS",
        "",
        "地址|住址|家住|现住|居住于|居住在|居住地|住在|户籍地|寄到|寄至",
        rf"(?=[{HAN}]{{0,30}}?(?:{_ROAD}|[区县镇乡]))[{HAN}][{HAN}0-9A-Za-z#-]{{1,50}}(?:{_ROAD}|[区县镇乡号室楼层栋组]|单元|\d)",
        lambda match: ":" in match[0] or bool(re.search("[省市县]", match["v"])),
        gap=f"(?:{LABEL_END}|[于在为是]?:? ?)",
    ),
]
