"""Finds the closest term to phrases that the dictionary lacks."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from sievework.pipelines.inference.conversion import ensure_onnx_model
from sievework.pipelines.inference.embedder import load_embedder, normalize_vectors
from sievework.pipelines.inference.vector_records import make_vector_records
from sievework.pipelines.steps.domains.terms.release import Term
from sievework.pipelines.text.agreement import has_antonyms
from sievework.pipelines.text.characters import TOKEN_PATTERN

_MIN_COSINE = 0.7  # minimum cosine similarity of a candidate term
_SEPARATOR = re.compile(
    r"(?i)[^\w '’-]|[和及与伴]|诊断为|考虑|既往|患有|否认|未见|[无有]|病?史"
    r"|\b(?:and|or|but|with|without|has|had"
    r"|no|not|denies|denied|for|history of|evidence of|suffered|reports|an?|the)\b"
)
_MAX_PHRASE_TOKENS = 8


def split_phrases(text: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and text of each short phrase between punctuation and linking words."""
    start = 0
    for separator in [*_SEPARATOR.finditer(text), None]:
        part = text[start : separator.start() if separator else None]
        if (
            len((phrase := part.strip()).encode()) > 4
            and len(TOKEN_PATTERN.findall(part)) <= _MAX_PHRASE_TOKENS
        ):
            yield start + part.index(phrase), phrase
        start = separator.end() if separator else 0


class TermSearch:
    def __init__(self, model: str, terms: Sequence[Term]) -> None:
        self._model, self._terms = load_embedder(model), [term for term in terms if term.active]
        texts = [term.text for term in self._terms]
        path = (
            ensure_onnx_model(model) / f"terms-{xxhash.xxh3_64_hexdigest(repr(texts).encode())}.npy"
        )
        if not path.exists():
            temporary_path = path.with_suffix(f".{os.getpid()}.npy")
            np.save(
                temporary_path, make_vector_records(self._model, [text.lower() for text in texts])
            )
            temporary_path.replace(path)
        self._rows = np.load(path)
        self._vectors = normalize_vectors(self._rows["vector"].astype(np.float32))

    def find_closest_terms(self, texts: Sequence[str]) -> list[tuple[Term, float] | None]:
        """Return the closest compatible term and its cosine similarity for each of `texts`."""
        import faiss

        if not texts:
            return []
        rows: Any = make_vector_records(self._model, [text.lower() for text in texts])
        query_vectors = normalize_vectors(rows["vector"].astype(np.float32))
        cosines, neighbors = faiss.knn(query_vectors, self._vectors, 5, faiss.METRIC_INNER_PRODUCT)
        return [
            next(
                (
                    (self._terms[index], round(float(cosine), 3))
                    for index, cosine in zip(indices, neighbor_cosines, strict=True)
                    if cosine >= _MIN_COSINE
                    and self._rows["facts"][index] == protected_values_hash  # type 1 is not type 2
                    and not has_antonyms(text.casefold(), self._terms[index].text.casefold())
                ),
                None,
            )
            for text, protected_values_hash, indices, neighbor_cosines in zip(
                texts, rows["facts"], neighbors, cosines, strict=True
            )
        ]
