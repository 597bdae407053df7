"""Prepares Latin text for the models, and finds by pattern the names and facilities they miss."""

import re
from collections.abc import Iterator

from sievework.pipelines.steps.normalize.spellings import MONTH
from sievework.pipelines.steps.redact.characters import HAN, LETTER, UPPER
from sievework.pipelines.steps.redact.entities.english_entities import (
    INSTITUTION_SUFFIX,
    INSTITUTION_WORDS,
    REGION_AFTER,
    CommonWordPredicate,
    skip_pattern,
)
from sievework.pipelines.steps.redact.entities.medical_terms import is_drug, is_medical_term
from sievework.pipelines.steps.redact.rules.addresses import CAPITALIZED_WORD
from sievework.pipelines.steps.redact.spans import Bounds, Span

_LATIN_RUN = re.compile(rf"[{LETTER}][^{HAN}\0]*")
_UPPER_CASE_RUN = re.compile(r"\b[A-Z]{2,}(?:[^\w\n\0]{1,3}[A-Z]+\b){1,}")

_HANDLE = re.compile(r"(?<![\w@./\\-])@(?!\w+(?:[(.]\w|\())([A-Za-z_]\w{2,29})\b", re.ASCII)
_USER_NAME = re.compile(
    r"(?i)\b(?:user ?name|login|handle)(?: is |[\"*]*: ?[\"* ]*)([a-z]+[._\d][\w.]*\w)"
)
_SURNAME_FIRST = re.compile(
    r"\b([A-Z][A-Z'-]{2,24})(?:, ?|\^)([A-Z][A-Z'-]{2,24})\b(?:[ ^][A-Z]\b)?"
)
_PERSON_NOUN = re.compile(
    r"(?i)\b(?:wife|husband|spouse|partner|(?:grand)?(?:son|daughter|mother|father)|mom|dad|sister"
    r"|brother|niece|nephew|aunt|uncle|cousin|friend|neighbou?r|caregiver|dr|mrs?|ms|rn|nurse"
    r"|(?:spoke|talked) (?:to|with)|(?:message|voicemail|vm) (?:left )?for|name(?:d| is|'s))[.,]? "
    rf"(?=([{LETTER}'-]{{3,}})(?: ([{LETTER}'-]{{3,}}))?)"
)
_INFLECTED_WORD = re.compile(
    r"(?i).{3,}(?:ed|ing|ly|ies|tion|sis|itis|emia|logy|logist)|\w+'(?:t|ll|ve|re)"
)
_NAME_WITH_INITIAL = re.compile(
    rf"(?<![\w-])(?<![.?!\0] )(?<!\0)([{UPPER}][a-z]{{2,15}}) [A-Z]\.(?=[,)?]| [a-z(])"
)
# A person known by initials, within a sentence. `E. coli` has a species after it.
_INITIALS = re.compile(
    r"(?<=[a-z,] )(?!U\.[SKN]\.|[AP]\.M\.|[MO]\.D\.|[IP]\.[VOM]\.|D\.C\.|R\.N\.)(?:[A-Z]\.){1,3}"
    r"(?=,|['’]s| (?:and|was|had|has|is|who|did|would|to|in|on|[a-z]+ed)\b)"
)
# Nouns that a letter follows which is not an initial, as in `Vitamin D.`
_LETTERED_NOUN = re.compile(
    "(?i)Vitamin|Hepatitis|Type|Group|Class|Stage|Grade|Factor|Protein|Phase|Part|Plan|Table"
    "|Figure|Appendix|Influenza|Hemophilia|Troponin"
)

_NAME_PART = rf"(?:(?:St|Mt|Ft|Med|Gen|Univ)\.|{CAPITALIZED_WORD})"
_PROPER_PHRASE = re.compile(
    rf"(?<![\w'’-])(?!(?:The|A|An|At|In|On|From|What|Is)\b){_NAME_PART}"
    rf"(?: (?:(?:and|&|of) )?{_NAME_PART}){{0,5}}(?P<suffix> {INSTITUTION_SUFFIX}\b)?"
)
_FACILITY_NAME = re.compile(
    r". (?:Hospital|Hosp|Clinic|Infirmary|Hospice|(?:Med\w*\.?|Health|Cancer|Senior) (?:Center"
    r"|Centre|Ctr)|Nursing Home|Inc|Ltd|LLC)\b"
)
_INSTITUTION_WORD = re.compile(rf"\b(?:{INSTITUTION_WORDS})\b(?<!Court)|^(?:St|Mt)\b")
_PREPOSITION = re.compile(r"(?i)(?:\b(?:at|from|to|in|of|with|by|visited|our)|@) (?:the |our )?$")
_FACILITY_CUE = re.compile(
    r"(?i)(?:\bat|@|\b(?:admitted|transferred|referred|presented) to|\b(?:seen|treated) in"
    r"|\bvisited|\bdischarged from) (?:the |our )?$"
)
_NON_FACILITY_WORD = re.compile(
    rf"(?:{MONTH}|Dr|Mrs?|Ms|I|\w*ICU|CCU|ER|ED|OR|PACU|Emergency|Intensive|\w+ology|Week|Day|Stage"
    r"|Level|Baseline|Articles?|Court|American|European)\b"
)
_TOWN_AFTER = re.compile(
    rf"(?:,| in|,? of) (?!(?:{MONTH}|Dr|Mr|Mrs|Ms|MRN|ID|DOB|SSN|I)\b){CAPITALIZED_WORD}"
    rf"(?: {CAPITALIZED_WORD}){{0,2}}(?![:#\w])"
)


def list_passages(text: str, start: int, end: int) -> list[Bounds]:
    """Return the parts of `text[start:end]` to pass to an English model: all but the Chinese."""
    runs = list(_LATIN_RUN.finditer(text, start, end))
    if len(runs) == 1 and runs[0].end() == end and text[start : runs[0].start()].isascii():
        return [(start, end)]
    return [run.span() for run in runs if re.search(f"[{UPPER}][a-z]|[a-z] [a-z]", run[0])]


def restore_case(text: str, is_common_word: CommonWordPredicate) -> str:
    """Convert upper-case runs in `text` to lower case, with a capital for uncommon words.

    Cased models rely on capitals to detect names.
    """

    def recase_word(word: re.Match[str]) -> str:
        return word[0].lower() if is_common_word(word[0]) else word[0].title()

    def recase_run(run: re.Match[str]) -> str:
        return re.sub("[A-Z]{2,}", recase_word, run[0])

    return _UPPER_CASE_RUN.sub(recase_run, text)


def find_spans_by_pattern(text: str, is_common_word: CommonWordPredicate) -> Iterator[Span]:
    """Yield the handles, names, initials and facilities in `text` that match a pattern."""

    def is_unknown_word(word: str | None) -> bool:
        return bool(
            word and not (is_common_word(word) or is_drug(word) or _INFLECTED_WORD.fullmatch(word))
        )

    for match in (*_HANDLE.finditer(text), *_USER_NAME.finditer(text)):
        yield Span(*match.span(1), "NAME", "rule:handle")
    for match in _SURNAME_FIRST.finditer(text):
        # Abbreviations are listed with commas too, but are short.
        if any(len(word) > 5 and is_unknown_word(word) for word in match.groups()):
            yield Span(*match.span(), "NAME", "rule:surname_first")
    for match in _PERSON_NOUN.finditer(text):
        first_name = match[1].removesuffix("'s")
        if (
            len(first_name) > 2
            and is_unknown_word(first_name)
            and not is_common_word(first_name.removesuffix("s"))
        ):
            has_surname = is_unknown_word(match[2]) and match[2].islower() == first_name.islower()
            yield Span(match.start(1), match.end(2 if has_surname else 1), "NAME", "rule:cue")
    for match in _NAME_WITH_INITIAL.finditer(text):
        if not _LETTERED_NOUN.fullmatch(match[1]):
            yield Span(*match.span(), "NAME", "rule:initial")
    for match in _INITIALS.finditer(text):
        if not _LETTERED_NOUN.search(text, max(0, match.start() - 12), match.start()):
            yield Span(*match.span(), "NAME", "rule:initial")
    yield from _find_facilities(text)


def _find_facilities(text: str) -> Iterator[Span]:
    """Yield the facilities in `text`, whose names may be common words: `City Hospital`."""
    for match in _PROPER_PHRASE.finditer(text):
        name, prefix = match[0], text[max(0, match.start() - 24) : match.start()]
        has_institution_word = match["suffix"] or (" " in name and _INSTITUTION_WORD.search(name))
        has_location_cue = _FACILITY_CUE.search(prefix) or (
            has_institution_word and _PREPOSITION.search(prefix)
        )
        if _NON_FACILITY_WORD.match(name) or is_medical_term(text, *match.span()):
            continue
        if has_location_cue or _FACILITY_NAME.search(name):
            end = skip_pattern(REGION_AFTER, text, skip_pattern(_TOWN_AFTER, text, match.end()))
            yield Span(match.start(), end, "INSTITUTION", "rule:facility")
