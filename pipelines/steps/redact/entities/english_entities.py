"""Refines a model's names, places and institutions in Latin script, and drops false positives."""

import re
from collections.abc import Callable, Iterable, Iterator

from sievework.pipelines.steps.normalize.spellings import MONTH
from sievework.pipelines.steps.redact.characters import LETTER, UPPER
from sievework.pipelines.steps.redact.entities.medical_terms import is_medical_term
from sievework.pipelines.steps.redact.entities.regions import US_STATES, is_large_region
from sievework.pipelines.steps.redact.rules import addresses
from sievework.pipelines.steps.redact.rules.addresses import CAPITALIZED_WORD
from sievework.pipelines.steps.redact.spans import Bounds, Span
from sievework.pipelines.steps.redact.taggers import Entity

CommonWordPredicate = Callable[[str], bool]  # whether a word is a common word, ignoring case
INSTITUTION_WORDS = (
    "Hospitals?|Hosp|Clinics?|Center|Centre|Ctr|Cntr|Medical|Med|Health|Healthcare|HealthCare"
    "|Institute|Infirmary|Hospice|Memorial|General|Gen|Presbyterian|Methodist|Regional|University"
    "|Care|System|Home|Rehab|Rehabilitation|Pharmacy|VA|Group|Practice|Surgery|School|College|Court"
    "|Prison|Bank|Inc|Corp|Ltd|LLC|LLP|PLC"
)
# In lower case too, these belong to the name before them.
INSTITUTION_SUFFIX = (
    r"(?:(?:medical|med|health|general|community|downtown|district|regional|public|military|state"
    r"|security|county|police|primary|high) ){0,3}(?:hospital|clinic|center|centre|facility|branch"
    r"|campus|office|court|prison|prosecutor|police|station|school|university|municipality|village"
    r"|district|county|province)"
)
# A finding made of these words alone names a category of institution, and not a particular one.
_GENERIC_WORDS_TEXT = (
    "a i the of and for s court courts government state commission committee council chamber "
    "section board agent registry registrar parliament ministry department service services "
    "authority office police tribunal convention article act code rule rules protocol law "
    "president party republic hospital clinic unit ward team emergency intensive care medicine "
    "surgery cardiology oncology neurology radiology pathology psychiatry pediatrics infectious "
    "disease pharmacy medicare medicaid insurance icu ccu nicu picu micu sicu er ed or pacu "
    "email mail e phone mobile fax address name date pt hx dx rx user assistant bot dr mr mrs "
    "ms id mrn dob ssn contact regards rt patient first second third fourth fifth grand panel "
    "delegate minister justice foreign civil legal affairs european human rights"
)
_GENERIC_WORDS = frozenset(_GENERIC_WORDS_TEXT.split())
_PROFESSIONAL_ASSOCIATION = re.compile(
    r"(?:American|European|World|International|National|U\.?S\.?) .*"
    r"(?:Association|Society|Academy|College|Organization|Task Force)"
)
_LOCATION_CUE = re.compile(
    r"(?i)(?:\bat|@|\bfrom|\b(?:admitted|transferred|referred) to) (?:the )?$"
)
_INSTITUTION_WORDS_AFTER = re.compile(
    rf"(?:(?:['’]s)?(?: (?:{INSTITUTION_WORDS})\b| {INSTITUTION_SUFFIX}\b))*"
)
REGION_AFTER = re.compile(
    rf"(?:,? (?:{US_STATES}|[A-Z]{{2}}(?<!ID)(?<!MR))\b(?!:)(?: \d{{5}}\b)?|,? \d{{5}}\b)?"
)
_COUNTRY_AFTER = re.compile(rf", ({CAPITALIZED_WORD})| \(({CAPITALIZED_WORD})\)")
_INSTITUTION_WORD = re.compile(rf"\b(?:{INSTITUTION_WORDS})\b")
_INSTITUTION_CUE = re.compile(r"(?i)\b(?:the|at|for|from|to|with|by|in|of|joined|left) [“\"]?$")
_ABBREVIATIONS = re.compile(r"[A-Z\d/-]{2,7}s?(?: ?& ?[A-Z\d]{1,7})*")
_MODIFIED_NOUN = re.compile(
    r" (?:\d{4} )?(?:guidelines?|score|trial|study|criteria|scan|test|level|result)"
)
_MAX_ADDED_PARTS = 3  # on each side of a name
_BASE_SCORE, _HIGH_SCORE, _VERY_HIGH_SCORE = 0.5, 0.8, 0.97
_SENTENCE_OPENER = re.compile(
    "Gave|Saw|Met|Told|Ask|Asked|Call|Called|Thanks|Dear|Hi|Hello|Patient|Pt"
)
_POSTCODE = re.compile(r" (?!(?:1[89]|20)\d\d\b)\d{4,6}\b(?![.,]\d| [a-z])")
_NEXT_PART = re.compile(rf"\.?[ -]([A-HJ-Z]\b\.?|I\.|[{UPPER}][{LETTER}]++)")
_PREVIOUS_PART = re.compile(rf"(?<![\w.])([A-Z]\.|[{UPPER}][{LETTER}]++)[ -]?$")


def refine_entities(
    text: str, entities: Iterable[Entity], is_common_word: CommonWordPredicate
) -> Iterator[Span]:
    """Yield `entities` with corrected bounds, except generic, unlikely and medical ones."""
    for entity in entities:
        start, end = _trim_common_words(text, entity, is_common_word)
        entity = entity._replace(start=start, end=end)
        words = re.findall(f"[{LETTER}]+", text[start:end].lower())
        is_generic = _GENERIC_WORDS.issuperset(words)
        if is_generic or not _has_sufficient_score(text, entity, words, is_common_word):
            continue
        if entity.type == "NAME":
            start, end = _expand_name(text, start, end, is_common_word)
            if not is_medical_term(text, start, end):
                yield Span(start, end, "NAME", "model")
        elif end - start > 1 and not is_medical_term(text, start, end):
            yield from _refine_place(text, entity.to_span())


def refine_recased_entities(
    text: str, recased_text: str, entities: Iterable[Entity], is_common_word: CommonWordPredicate
) -> Iterator[Span]:
    """Refine the `entities` of `recased_text` that are in upper case in `text`.

    Restored case makes every unknown word resemble a name, so a high score is required.
    """
    confident_entities = (
        entity
        for entity in entities
        if entity.score > _HIGH_SCORE
        and entity.type != "INSTITUTION"
        and text[entity.start : entity.end].isupper()
    )
    return refine_entities(recased_text, confident_entities, is_common_word)


def _trim_common_words(text: str, entity: Entity, is_common_word: CommonWordPredicate) -> Bounds:
    """Return the bounds of a capitalised name without common lower-case words at its ends."""
    words = list(re.compile(r"[^\s,]+").finditer(text, entity.start, entity.end))
    name_words = [word for word in words if not (word[0].islower() and is_common_word(word[0]))]
    if entity.type != "NAME" or not any(word[0].istitle() for word in name_words):
        return entity.start, entity.end
    name_words = [word for word in name_words if not any(map(str.isdigit, word[0]))] or name_words
    if len(name_words) > 1 and _SENTENCE_OPENER.fullmatch(name_words[0][0]):
        del name_words[0]
    return name_words[0].start(), name_words[-1].end()


def _has_sufficient_score(
    text: str, entity: Entity, words: list[str], is_common_word: CommonWordPredicate
) -> bool:
    """Return whether `entity` reaches its threshold, which is higher where models often err."""
    name = text[entity.start : entity.end]
    if entity.type == "INSTITUTION":
        has_cue = _INSTITUTION_CUE.search(text, max(0, entity.start - 12), entity.start)
        is_confident = entity.score > _VERY_HIGH_SCORE and not all(map(is_common_word, words))
        return bool(has_cue or _INSTITUTION_WORD.search(name)) or is_confident
    if name.isupper() and len(words) > 1 and max(map(len, words)) > 2:
        return not any(
            map(is_common_word, words)
        )  # otherwise it is scored again with restored case
    if name.islower() and all(map(is_common_word, words)):
        return entity.score > _VERY_HIGH_SCORE and len(words) == 2
    is_ambiguous = name.isupper() or name.islower() or all(map(is_common_word, words))
    return entity.score > (_HIGH_SCORE if is_ambiguous else _BASE_SCORE)


def _expand_name(text: str, start: int, end: int, is_common_word: CommonWordPredicate) -> Bounds:
    """Expand `text[start:end]` to adjacent initials and capitalised uncommon words."""

    def is_name_part(word: str) -> bool:
        is_non_name = is_common_word(word) or word.lower() in _GENERIC_WORDS or word.isupper()
        return len(word.rstrip(".")) == 1 or not (is_non_name or re.fullmatch(MONTH, word))

    for _ in range(_MAX_ADDED_PARTS):
        part = _NEXT_PART.match(text, end)
        ends_sentence = part and part[0][0] == "." and text[end - 2].isalpha()
        if part and is_name_part(part[1]) and not ends_sentence:
            end = part.end()
        part = _PREVIOUS_PART.search(text, max(0, start - 30), start)
        if part and is_name_part(part[1]):
            start = part.start()
    return start, end


def _refine_place(text: str, span: Span) -> Iterator[Span]:
    """Yield the place or institution `span` expanded to its region, and any address around it.

    Yield no place for an abbreviation, a large region or a professional association.
    """
    name, prefix = text[span.start : span.end], text[max(0, span.start - 24) : span.start]
    if postcode := _POSTCODE.match(text, span.end):
        yield span._replace(end=postcode.end(), type="ADDRESS")
    end = skip_pattern(_INSTITUTION_WORDS_AFTER, text, span.end)
    if end == span.end:
        # Clinical text is full of abbreviations, and a model labels most as organisations.
        is_abbreviation = span.type == "INSTITUTION" and _ABBREVIATIONS.fullmatch(name)
        is_organization = prefix.endswith("the ") and not _MODIFIED_NOUN.match(text, end)
        if is_abbreviation and not (is_organization or _LOCATION_CUE.search(prefix)):
            return
        if is_large_region(name) or _PROFESSIONAL_ASSOCIATION.match(name):
            return
    address_start, address_end = addresses.expand_address(text, span.start, end)
    address = text[address_start:address_end]
    is_street = span.type == "PLACE" or addresses.has_street_word(text, address_start, address_end)
    if is_street and re.search(r"\d", address) and not re.search(f"(?i){MONTH}", address):
        yield Span(address_start, address_end, "ADDRESS", span.detector)
    end = skip_pattern(REGION_AFTER, text, end)
    if (country := _COUNTRY_AFTER.match(text, end)) and is_large_region(country[1] or country[2]):
        end = country.end()
    yield span._replace(end=end)


def skip_pattern(pattern: re.Pattern[str], text: str, offset: int) -> int:
    """Return the end of the match of `pattern` at `offset`, or `offset` if there is none."""
    match = pattern.match(text, offset)
    return match.end() if match else offset
