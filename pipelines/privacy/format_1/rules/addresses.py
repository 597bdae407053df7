"""Street addresses. A rule matches a distinctive part, and extends it over adjacent parts.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import re

from sievework.pipelines.privacy.format_1.rules.rule import (
    HAN,
    LETTER,
    UPPER,
    Bounds,
    Match,
    Rule,
    build_cue_rule,
    get_text_before,
)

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
_WORD = rf"[{UPPER}][{LETTER}'’-]{{0,30}}+"
_NUMBER = r"\d{1,6}+[A-Za-z]?(?:[-/]\d{1,4})?\b"
_PARTICLES = "de|del|della|des|du|da|do|dos|das|di|la|le|los|van|von|der|den|am|an|upon|nad|i|e"
_PART = rf"(?:{_WORD}|#?{_NUMBER}|\({_WORD}\))"
_ABBREVIATION = re.compile(r"\b(?:St|Ave?|Avda|Rd|Blvd|Apt|Ste|ul|str|u|út|\d{1,4}|[A-Z])$")
_NEXT_PART = re.compile(
    rf"(\.?)(?:,? ?\n[ ,]{{0,3}}+|,? {{1,2}}+|,)(?:(?:{_PARTICLES}"
    rf"|[a-z]{{2,3}}(?=\n ?\d))\s{{1,2}}){{0,2}}{_PART}"
    rf"(?![:@%]|[/.,]\d|-\d| (?:[ap]\.?m|mg|years?|days?)\b)"
)
_PREVIOUS_PARTS = re.compile(
    rf"(?<![\w.,:/$-])(?:{_NUMBER} ){{1,2}}(?:{_WORD}\.? ){{0,4}}(?:{_NUMBER},?\s{{1,3}})?$"
    rf"|(?:{_WORD} ){{1,2}}$"
)
_STOP_WORD = re.compile(
    r"\b(?:I|I'\w+|The|This|That|He|She|It|We|They|You|My|His|Her|Our|Please|And|But|If|In|On|For|What|Can"
    r"|Is|Call|Phone|Tel|Fax|Email|MRN|DOB|SSN|ID)$"
)
_MAX_TRAILING_PARTS = 12


def _extend_bounds(text: str, start: int, end: int) -> Bounds:
    """Extend `start` over the house number, and `end` over the unit, town and postcode."""
    preceding_match = _PREVIOUS_PARTS.search(text, max(0, start - 80), start)
    if preceding_match and (preceding_match[0][0].isdigit() or not text[start].isdigit()):
        start = (
            start if _STOP_WORD.search(preceding_match[0].split()[0]) else preceding_match.start()
        )
    for _ in range(_MAX_TRAILING_PARTS):
        part_match = _NEXT_PART.match(text, end)
        ends_sentence = (
            part_match and part_match[1] and not _ABBREVIATION.search(text, max(0, end - 12), end)
        )
        if not part_match or ends_sentence or _STOP_WORD.search(part_match[0]):
            break
        end = part_match.end()
    return start, end


def _extend_match(match: Match) -> Bounds:
    return _extend_bounds(match.string, *match.span("v"))


def _extend_unless_year(match: Match) -> bool | Bounds:
    """Extend `match`, or reject it if its number is a year, as in `the 1987 Wall Street crash`."""
    is_year = re.match(r"(?:1[89]|20)\d\d ", match["v"]) and re.search(
        r"(?i)\b(?:in|the|a|by|\d\d?,) $", get_text_before(match, 6)
    )
    return not is_year and _extend_match(match)


def _extend_numbered_street(match: Match) -> bool | Bounds:
    start, end = _extend_match(match)
    value = match.string[start:end]
    return bool(re.search(r"\d", value) and re.search(f"[{UPPER}][a-z]|[A-Z]{{4}}", value)) and (
        start,
        end,
    )


def _extend_unit(match: Match) -> bool | Bounds:
    start, end = _extend_match(match)
    return (match["v"].startswith("Ap") or start < match.start() or end > match.end()) and (
        start,
        end,
    )


_HAN = f"(?:(?![的在于是为和与及到从至了住往寄址位居])[{HAN}])"
_REGION = rf"(?:{_HAN}{{2,7}}?(?:省|自治区|特别行政区|市|自治州|盟|区|县|旗|镇|乡|街道))"
_BUILDING_NUMBER = (
    "[0-9A-Za-z一二三四五六七八九十百零之-]{1,8}+ ?(?:号楼|号院|号|弄|巷|栋|幢|座|单元|楼|层|室|组"
    "|段|户)"
)
_ROAD = "(?:路|街|大道|道|巷|弄|胡同|村|小区|花园|大厦|公寓|新村|里|苑|广场)"
_BUILDING_PARTS = (
    rf"(?: ?(?:[{HAN}]{{2,8}}?(?:小区|花园|大厦|公寓|中心|广场"
    rf"|苑))? ?{_BUILDING_NUMBER}){{0,6}}(?:\d{{3,4}}(?![\d年月]))?"
)
_CHINESE_ADDRESS = (
    rf"{_REGION}{{0,5}}(?:和平|{_HAN}){{1,10}}?{_ROAD}(?:[东西南北中]段?)? ?"
    rf"{_BUILDING_NUMBER}{_BUILDING_PARTS}"
)

RULES = [
    Rule(
        "ADDRESS",
        "street",
        rf"\d[^\n]{{1,50}} (?:{_STREET_TYPES})[^a-z]",
        rf"(?<![\w.,/$-])(?P<v>{_NUMBER},? (?:(?:{_WORD}\.?|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}"
        rf"(?:{_STREET_TYPES}|{_STREET_TYPES.upper()})\b)(?!(?<=Dr)\.? [A-Z][a-z]++(?!,| \d))",
        _extend_unless_year,
        lookback=70,
    ),
    Rule(
        "ADDRESS",
        "street",
        rf"[^a-z](?:{_STREET_PREFIXES})\.? ",
        (
            rf"\b(?P<v>(?:{_STREET_PREFIXES}|rue|avenue)\.? (?:(?:{_PARTICLES}) ){{0,2}}(?:{_WORD}"
            rf"|(?<=[Rr]ue )[{LETTER}]++|(?<= d[eu] )[{LETTER}]++))"
        ),
        _extend_numbered_street,
        lookback=12,
    ),
    Rule(
        "ADDRESS",
        "street",
        rf"(?:{_STREET_SUFFIXES})\.? \d",
        rf"(?P<v>[{UPPER}][{LETTER}-]{{2,30}}(?:{_STREET_SUFFIXES})\.? {_NUMBER})",
        _extend_match,
    ),
    Rule(
        "ADDRESS",
        "corner",
        "(?:corner|intersection) of ",
        (
            rf"\b(?P<v>(?:corner|intersection) of (?:(?:{_PART}|[a-z]{{1,4}})\.? ){{1,7}}?(?:and"
            rf"|&) {_PART})"
        ),
        lambda match: (
            not match["v"].split()[2].islower() and (match.start(), _extend_match(match)[1])
        ),
        lookback=18,
    ),
    Rule(
        "ADDRESS",
        "unit",
        r"[^a-z](?:apt|apartment|suite)\.? #?\d",
        rf"\b(?P<v>(?:Apt|Apartment|Suite)\.? #?{_NUMBER})",
        _extend_unit,
        lookback=16,
    ),
    Rule(
        "ADDRESS",
        "box",
        r"box \d|[adf]po a[aep] \d",
        (
            r"\b(?P<v>(?i:p\.? ?o\.? box|postbox|(?:psc|unit) \d{1,5},? box|(?:us(?:ns|nv|s"
            r"|cgc) \w{1,20}\s)?[adf]po a[aep]) \d{1,6})"
        ),
        _extend_match,
    ),
    build_cue_rule(
        "ADDRESS",
        "address(?:es)?|(?:lives?|living|lived|resides?|residing|located|is) (?:at|on)|(?:meet"
        "|find) (?:me|us) at"
        "|(?:ship|shipped|deliver|delivered|mail|mailed|send|sent|move|moved|return)(?: it)? to",
        "",
        (
            rf"{_NUMBER}(?: {_NUMBER})? {_WORD}|{_WORD}(?: {_WORD}){{0,2}} \d{{1,4}}\b"
            rf"(?=,? ?\n| Apt| Suite|, {_WORD})"
        ),
        lambda match: (
            not re.match(
                r"\d\d? (?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec|[AP]M|[A-Z]{2,3}$)",
                match["v"],
            )
            and _extend_match(match)
        ),
        gap=r"(?: is| was| to| of)?:?\s{1,3}",
    ),
    build_cue_rule(
        "ADDRESS",
        "zip(?: code)?|post(?:al)? code",
        "邮编|邮政编码|邮递区号",
        r"\d{3,6}(?:-\d{3,4}| \d\d| ?[A-Z]{2})?\b|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z][A-Z\d]\b",
    ),
    Rule(
        "ADDRESS",
        "street_zh",
        (
            rf"{_ROAD}(?:东|西|南|北|中|段| )*(?:[0-9a-z-]|一|二|三|四|五|六|七|八|九|十|百"
            rf"|零){{1,8}} ?(?:号|弄|巷|栋|幢|座|单元|楼|室|组|段)"
        ),
        f"(?P<v>{_CHINESE_ADDRESS})",
        lambda match: (
            not re.search(
                "(?:铁路|公路|线路|电路|国道|省道|轨道|频道|报道|公里|这里|那里).{1,4}$", match["v"]
            )
        ),
        lookback=56,
    ),
    build_cue_rule(
        "ADDRESS",
        "",
        "地址|住址|家住|现住|居住于|居住在|居住地|住在|户籍地|寄到|寄至",
        rf"(?=[{HAN}]{{0,30}}?(?:{_ROAD}|[区县镇乡]))[{HAN}][{HAN}0-9A-Za-z#-]{{1,50}}(?:{_ROAD}|[区县镇乡号室楼层栋组]|单元|\d)",
        lambda match: ":" in match[0] or bool(re.search("[省市县]", match["v"])),
        gap="[于在为是]?:? ?",
    ),
]
