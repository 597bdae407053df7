"""Named-entity models behind one interface: transformers, and spaCy."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from sievework.pipelines.inference.models import load_encoder, translate_load_errors
from sievework.pipelines.steps.redact.characters import LETTER
from sievework.pipelines.steps.redact.labels import map_labels
from sievework.pipelines.steps.redact.spans import Span
from sievework.store.file_stamps import cache_by_model

if TYPE_CHECKING:
    from spacy.tokens import Doc

PROPER_NOUN = "PROPER"  # the type of a proper noun that the model did not classify further
_WINDOW_TOKENS = 192
_MIN_SCORE = 0.02  # minimum score of a reported word; callers apply higher thresholds
_LATIN_WORD = re.compile(f"[{LETTER}]*")


class Entity(NamedTuple):
    """A word, or a phrase, with the probability that it is part of an identifier."""

    start: int
    end: int
    type: str
    score: float = 1.0

    def to_span(self) -> Span:
        return Span(self.start, self.end, self.type, "model")


class Tagger(Protocol):
    def find_entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        """Return the sorted entities of each of `texts`."""

    def is_common_word(self, word: str) -> bool:
        """Return whether the model knows the lower-case `word` as a common word."""


class TransformerTagger:
    """A token classification model of the transformers library."""

    def __init__(self, name: str) -> None:
        self._model = load_encoder(name, "TokenClassification")
        self._vocabulary = self._model.tokenizer.get_vocab()
        # Only a cased WordPiece vocabulary distinguishes `rose` from `Rose`, and lacks `john`.
        self._is_cased = "The" in self._vocabulary and "##s" in self._vocabulary
        labels = self._model.config.id2label
        type_by_label = map_labels(labels.values(), name)
        self._types = sorted(set(type_by_label.values()))
        self._label_type_matrix = np.array(
            [
                [type_by_label.get(labels[index]) == type_name for type_name in self._types]
                for index in range(len(labels))
            ]
        )

    def is_common_word(self, word: str) -> bool:
        return self._is_cased and word in self._vocabulary

    def find_entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        # Windows overlap, so each word keeps its highest score.
        entities_by_start: list[dict[int, Entity]] = [{} for _ in texts]
        for index, encoding, logits in self._model.predict_windows(texts, _WINDOW_TOKENS):
            type_scores = (
                logits.softmax(-1).numpy()[: len(encoding.offsets)] @ self._label_type_matrix
            )
            scores = type_scores.sum(1)
            for token_index in np.flatnonzero(scores > _MIN_SCORE).tolist():
                if bounds := _find_word_bounds(texts[index], *encoding.offsets[token_index]):
                    type_name = self._types[type_scores[token_index].argmax()]
                    entity = Entity(*bounds, type_name, float(scores[token_index]))
                    if entity.score >= entities_by_start[index].get(entity.start, entity).score:
                        entities_by_start[index][entity.start] = entity
        return [sorted(entities.values()) for entities in entities_by_start]


def _find_word_bounds(text: str, start: int, end: int) -> tuple[int, int] | None:
    """Return the bounds of the word that starts with the token from `start` to `end`.

    Return None for a later token of a Latin word, since the first token classifies the word.
    """
    start = end - len(text[start:end].lstrip())
    if start == end or (start and _LATIN_WORD.fullmatch(text, start - 1, start + 1)):
        return None
    remainder = _LATIN_WORD.match(text, end - 1)
    return start, max(end, remainder.end() if remainder else end)


class SpacyTagger:
    """A spaCy pipeline. It has no scores, so each entity has the score 1."""

    def __init__(self, name: str) -> None:
        install_hint = (
            f"Install it with `python -m spacy download {name}`, or conda-forge's "
            f"spacy-model-{name}, or set redact.models to another model."
        )
        with translate_load_errors(name, install_hint):
            import spacy

            self._model = spacy.load(
                name, exclude=["parser", "lemmatizer", "attribute_ruler", "senter"]
            )
        # Only Chinese, which has no capitals, needs part-of-speech tags.
        if self._model.lang != "zh":
            self._model.select_pipes(enable=["ner", "transformer"])
        self._type_by_label = map_labels(self._model.pipe_labels.get("ner", ()), name)
        self._type_by_label.pop("DATE", None)  # mostly durations and weekdays; the rules find dates
        if self._model.lang == "zh":  # the model gives these labels to many personal names
            self._type_by_label |= dict.fromkeys(("LOC", "FAC"), PROPER_NOUN)
        self._lock = threading.Lock()

    def is_common_word(self, word: str) -> bool:
        return word in self._model.Defaults.stop_words

    def find_entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        with self._lock:
            documents = self._model.pipe(texts, batch_size=64)
            return [sorted(self._list_entities(document)) for document in documents]

    def _list_entities(self, document: Doc) -> Iterator[Entity]:
        """Yield the entities of `document`, and the proper nouns (tag `NR`) outside them."""
        for entity in document.ents:
            if type_name := self._type_by_label.get(entity.label_):
                yield Entity(entity.start_char, entity.end_char, type_name)
        for word in document:
            if word.tag_ == "NR" and word.ent_type_ not in (
                *self._type_by_label,
                "NORP",
                "LANGUAGE",
            ):
                yield Entity(word.idx, word.idx + len(word), PROPER_NOUN)


@cache_by_model
def load_tagger(name: str) -> Tagger:
    """Load the spaCy pipeline or the transformers model `name`, which may be a directory."""
    is_spacy = os.path.exists(f"{name}/config.cfg") or ("/" not in name and not os.path.isdir(name))
    return SpacyTagger(name) if is_spacy else TransformerTagger(name)
