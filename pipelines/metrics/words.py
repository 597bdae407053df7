"""Metrics that count tokens."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sievework.pipelines.text.shingles import hash_shingles
from sievework.store.arrays import Mask

_KEYWORD_COUNT = 50


def count_repeated_shingles(tokens: NDArray[np.uint64], is_unspaced: bool) -> tuple[int, int]:
    """Return how many shingles of `tokens` repeat an earlier one, and the number of shingles."""
    shingle_size = 10 if is_unspaced else 5
    if len(tokens) < shingle_size:
        return 0, 0
    buffer = np.empty(len(tokens), np.uint64)
    shingle_count = hash_shingles(tokens.copy(), len(tokens), shingle_size, buffer)
    shingles = np.sort(buffer[:shingle_count])
    return int((shingles[1:] == shingles[:-1]).sum()), len(shingles)


class TermFrequencies:
    """A sparse matrix with the relative frequency of each distinct token in each text."""

    def __init__(self, token_arrays: Sequence[NDArray[np.uint64]]) -> None:
        histograms = [np.unique_counts(tokens) for tokens in token_arrays]
        term_counts = [len(terms) for terms, _ in histograms]
        self._text_indices = np.arange(len(token_arrays)).repeat(term_counts)
        self._frequencies = np.concatenate([counts / counts.sum() for _, counts in histograms])
        all_terms = np.concatenate([terms for terms, _ in histograms])
        _, self._term_indices = np.unique(all_terms, return_inverse=True)

    def compute_coherence(self, is_kept: Mask, is_input: Mask) -> float | None:
        """Return the cosine between the TF-IDF centroids of the kept texts and the input texts.

        Each centroid is truncated to its top keywords. Return None if either centroid is zero.
        """
        term_count = self._term_indices.max(initial=0) + 1
        input_terms = self._term_indices[is_input[self._text_indices]]
        document_counts = np.bincount(input_terms, minlength=term_count)
        inverse_frequencies = np.log((1 + is_input.sum()) / np.maximum(document_counts, 1))
        centroids = []
        for entry_mask in (is_kept[self._text_indices], is_input[self._text_indices]):
            terms, frequencies = self._term_indices[entry_mask], self._frequencies[entry_mask]
            centroid = np.bincount(terms, frequencies, term_count) * inverse_frequencies
            nonzero_terms = np.flatnonzero(centroid)
            ranked_terms = nonzero_terms[np.argsort(-centroid[nonzero_terms], kind="stable")]
            centroid[ranked_terms[_KEYWORD_COUNT:]] = 0
            centroids.append(centroid)
        norm_product = np.linalg.norm(centroids, axis=1).prod()
        return float(centroids[0] @ centroids[1] / norm_product) if norm_product else None
