"""Finds identifiers without a cue: runs the models, and refines their entities by language."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sievework.config.redaction import Models
from sievework.pipelines.steps.filters.blocklist import compile_word_pattern
from sievework.pipelines.steps.normalize.spellings import MONTH
from sievework.pipelines.steps.redact.characters import (
    FIRST_HAN,
    HAN,
    LETTER,
    SEPARATOR,
    UPPER,
    extract_digits,
)
from sievework.pipelines.steps.redact.chinese_words import is_word_aligned
from sievework.pipelines.steps.redact.entities import (
    chinese_entities,
    english_entities,
    english_forms,
)
from sievework.pipelines.steps.redact.entities.medical_terms import is_medical_term
from sievework.pipelines.steps.redact.spans import Bounds, Span
from sievework.pipelines.steps.redact.taggers import PROPER_NOUN, Entity, load_tagger

_NAME_PART = re.compile(rf"[{LETTER}]{{3,}}|[{HAN}]{{2,}}")
_STRING = re.compile(f"[^{SEPARATOR}]+")
_LATIN_WORD, _HAN = re.compile(f"[{LETTER}]{{2}}"), re.compile(f"[{HAN}]")
_PROPER_NOUN_TYPES = ("NAME", "PLACE", "INSTITUTION", PROPER_NOUN)
_HANDLE = re.compile(r"(?<![\w.])@[A-Za-z_]\w+", re.ASCII)
_TRIMMED_PHRASE = re.compile(r"(?s)[^\W_](?:.*[^\W_])?")  # without punctuation at either end
_WORD_JOINER = re.compile(r" ?[-.'’&]? ?")
# A missed name costs more than a removed word, so these thresholds are below 0.5.
_MIN_PHRASE_SCORE, _MIN_WORD_SCORE = 0.4, 0.2
_MIN_CODE_DIGITS = 6
_CODE = re.compile(r"\+?[A-Z]*\d[A-Za-z\d]*(?:(?:[-./]| (?=\d))[A-Za-z\d]+)*|[A-Z]+(?:-[A-Z\d]+)+")
_DATE = re.compile(
    rf"(?i)(?:\d\w*\W+(?:of )?)?\b(?:{MONTH})\b(?:\W*\d{{1,4}}[a-z]*){{1,2}}|\d\w*\W+(?:{MONTH})\b"
    r"|\d+[-/.]\d+[-/.]\d+|(?:\d+年)?\d+月\d+[日号]?"
)
_VALUE_PATTERNS = {
    "DATE": _DATE,
    "BIRTH_DATE": _DATE,
    "AGE": re.compile(r"\b(?:9\d|1[01]\d)\b"),
    "EMAIL": re.compile(r"[!-?A-~]+@[!-~]+"),
    "URL": re.compile(r"[A-Za-z\d][\w:/-]*+\.[!-~]+", re.ASCII),
    "SECRET": re.compile(r"(?<![!-~])(?=[!-~]*[\d!@#$%&*])[!-~]{6,}+"),
    # From its first number, capital or region to its last part.
    "ADDRESS": re.compile(
        rf"(?s)(?!.*[{HAN}])(?=.*\d)(?=.*[{LETTER}])(?<!\w)[\d{UPPER}](?!IP).*"
        rf"|(?![居住在于到往寄至家现地址是为:])[{HAN}]{{2}}.*(?:[路街道巷弄区县镇乡村号室楼层栋苑园]|单元)[\d-]*"
    ),
}


def find_entities(text: str, rule_spans: list[Span], models: Models) -> list[Span]:
    """Return the spans that `models` find, and the further mentions of every name.

    `text` is folded and has SEPARATOR around each string. `rule_spans` supplies further names.
    """
    string_bounds = [match.span() for match in _STRING.finditer(text)]
    spans: list[Span] = []
    if models.en:
        spans += _find_english_entities(text, string_bounds, models.en)
    if models.zh:
        spans += _find_chinese_entities(text, string_bounds, models.zh)
    spans += chinese_entities.find_spans_by_pattern(text)
    return [*spans, *_find_mentions(text, string_bounds, [*rule_spans, *spans])]


def _find_english_entities(
    text: str, string_bounds: list[Bounds], model_names: Sequence[str]
) -> Iterator[Span]:
    """Run the models on the Latin passages of `text`, and again on those with restored case."""
    taggers = list(map(load_tagger, model_names))

    def is_common_word(word: str) -> bool:
        return any(tagger.is_common_word(word.lower()) for tagger in taggers)

    passages = [
        passage
        for bounds in string_bounds
        if _LATIN_WORD.search(text, *bounds)
        for passage in english_forms.list_passages(text, *bounds)
    ]
    proper_nouns, other_spans = _run_models(model_names, text, passages)
    yield from other_spans
    yield from english_entities.refine_entities(text, proper_nouns, is_common_word)

    recased_text = english_forms.restore_case(text, is_common_word)
    recased_passages = [
        (start, end) for start, end in passages if text[start:end] != recased_text[start:end]
    ]
    recased_nouns, _ = _run_models(model_names, recased_text, recased_passages)
    yield from english_entities.refine_recased_entities(
        text, recased_text, recased_nouns, is_common_word
    )
    yield from english_forms.find_spans_by_pattern(text, is_common_word)


def _find_chinese_entities(
    text: str, string_bounds: list[Bounds], model_names: Sequence[str]
) -> Iterator[Span]:
    """Run the models on the strings of `text` that contain Chinese."""
    passages = [
        passage
        for bounds in string_bounds
        if _HAN.search(text, *bounds)
        for passage in chinese_entities.list_passages(text, *bounds)
    ]
    proper_nouns, other_spans = _run_models(model_names, text, passages)
    yield from other_spans
    yield from chinese_entities.refine_entities(text, proper_nouns)


def _run_models(
    model_names: Sequence[str], text: str, passages: list[Bounds]
) -> tuple[list[Entity], list[Span]]:
    """Run each model on `passages`. Return the proper nouns, and the spans of the other types."""
    proper_nouns: list[Entity] = []
    other_spans: list[Span] = []
    for model_name in model_names if passages else ():
        results = load_tagger(model_name).find_entities(
            [text[start:end] for start, end in passages]
        )
        for (offset, end), words in zip(passages, results, strict=True):
            for phrase in _join_words(text[offset:end], words):
                entity = phrase._replace(start=offset + phrase.start, end=offset + phrase.end)
                if entity.type in _PROPER_NOUN_TYPES:
                    proper_nouns.append(entity)
                else:
                    other_spans += _narrow_to_type(text, entity)
    return proper_nouns, other_spans


def _join_words(text: str, words: list[Entity]) -> Iterator[Entity]:
    """Join adjacent `words` into phrases, each with the type and the score of its best word."""
    phrases: list[list[Entity]] = []
    # The rules find handles, and a model would join the following words to one.
    handle_offsets = {index for match in _HANDLE.finditer(text) for index in range(*match.span())}
    for word in words:
        if word.score < _MIN_WORD_SCORE or word.start in handle_offsets:
            continue
        if phrases and _is_same_phrase(text, phrases[-1][-1], word):
            phrases[-1].append(word)
        else:
            phrases.append([word])
    for phrase in phrases:
        best_word = max(phrase, key=lambda word: word.score)
        if best_word.score > _MIN_PHRASE_SCORE and (
            trimmed_match := _TRIMMED_PHRASE.search(text, phrase[0].start, phrase[-1].end)
        ):
            yield best_word._replace(start=trimmed_match.start(), end=trimmed_match.end())


def _is_same_phrase(text: str, previous_word: Entity, word: Entity) -> bool:
    """Return whether `word` continues the phrase that ends with `previous_word`."""
    gap = previous_word.end, word.start
    is_adjacent = word.start <= previous_word.end or bool(_WORD_JOINER.fullmatch(text, *gap))
    # A spaCy entity is an entire phrase, and Chinese has no space to mark where it ends.
    return is_adjacent and (word.type == previous_word.type or text[word.start] < FIRST_HAN)


def _narrow_to_type(text: str, entity: Entity) -> Iterator[Span]:
    """Yield the parts of `entity` that have the format of its type.

    A model often includes a value's label, and marks years, durations and ages under 90.
    """
    pattern = _VALUE_PATTERNS.get(entity.type, _CODE)
    for value in pattern.finditer(text, entity.start, entity.end):
        if pattern is not _CODE or len(extract_digits(value[0])) >= _MIN_CODE_DIGITS:
            yield Span(*value.span(), entity.type, "model")


def _find_mentions(text: str, string_bounds: list[Bounds], spans: Iterable[Span]) -> Iterator[Span]:
    """Yield each occurrence, within the same string, of a part of a name in `spans`."""
    string_starts = [start for start, _ in string_bounds]
    name_parts_by_string: dict[int, set[str]] = defaultdict(set)
    for span in spans:
        if span.type == "NAME":
            words = _NAME_PART.findall(text, span.start, span.end)
            name_parts_by_string[bisect_right(string_starts, span.start) - 1].update(
                word for word in words if not word.islower()
            )
    for index, name_parts in name_parts_by_string.items():
        if not name_parts:
            continue
        offset, string_end = string_bounds[index]
        # Bypass the cache, since `name_parts` differs for each string.
        pattern = compile_word_pattern.__wrapped__(tuple(name_parts), ignore_case=False)
        for match in pattern.finditer(text[offset:string_end]):
            start, end = offset + match.start(), offset + match.end()
            is_word = (
                text[start] < FIRST_HAN or end - start > 2 or is_word_aligned(text, start, end)
            )
            if is_word and not is_medical_term(text, start, end):
                yield Span(start, end, "NAME", "mention")
