"""Encodes embeddings for the shards: in full as int8, or whitened and hashed to a 64-bit code."""

import numpy as np
from numpy.typing import NDArray

from sievework.actors.client import IndexClient
from sievework.actors.index.ann import CODE_BITS
from sievework.actors.index.indexes import CODE, ENCODER, VECTOR, VECTOR_OFFSETS
from sievework.actors.index.postings import Entries, Values
from sievework.actors.shard import Query
from sievework.errors import UsageError
from sievework.pipelines.dedup.semantic.vectors import Embeddings, VectorLoader
from sievework.pipelines.inference.embedder import normalize_vectors
from sievework.pipelines.inference.vector_records import (
    compute_quantization_scale,
    make_record_dtype,
)

# The start of each index value. `facts` is last, because it is also an embedding's first field.
HEADER_DTYPE = np.dtype([("start", "i4"), ("end", "i4"), ("threshold", "f8"), ("facts", "u8")])
_EMBEDDING_OFFSET = HEADER_DTYPE.itemsize - HEADER_DTYPE["facts"].itemsize
_QUARTER_WORDS = 16  # 64-bit words in the sign bits of all four quarters

# The stored embedding of this sentence identifies the model.
_TEST_SENTENCE = "A river runs through the town. 河水流过小镇。"
_MIN_MODEL_COSINE = 0.97

_HASH_DIMENSIONS = 32  # the bits of the protected values hash that are appended to a vector
_HASH_SCORE = 0.25  # their contribution to the normalised inner product, if they are equal
_SCORE_MARGIN = 0.05
# Whitening increases angles, and a 64-bit code estimates them with high variance.
_ANGLE_FACTOR, _BIT_MARGIN = 1.3, 5
_MIN_FIT_SIZE = 1000  # vectors; a fit on fewer is poor, and would leak single records
_RETAINED_VARIANCE = 0.95


def fit_whitening(vectors: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return an affine map whose 64 output signs are the code of a vector like `vectors`.

    The last row of the matrix is the offset.
    """
    width = vectors.shape[1]
    mean, axes = np.zeros(width), np.eye(width)
    if len(vectors) >= _MIN_FIT_SIZE:
        mean = vectors.mean(axis=0)
        _, deviations, directions = np.linalg.svd(vectors - mean, full_matrices=False)
        variances = np.cumsum(deviations**2)
        axis_count = variances.searchsorted(_RETAINED_VARIANCE * variances[-1]) + 1
        axes = directions[:axis_count].T / np.maximum(deviations[:axis_count], 1e-6)
    planes = axes @ np.random.default_rng(0).standard_normal((axes.shape[1], CODE_BITS))
    return np.vstack([planes, -mean @ planes]).astype(np.float32)


class VectorCodec:
    """Converts embeddings to the queries and the values of the vector index, and back.

    The protected values hash is part of the search vector. Otherwise a template's other pages
    would displace the one page that has the same numbers from the nearest neighbours.
    """

    def __init__(
        self, index_client: IndexClient, vectors: VectorLoader, sample: Embeddings
    ) -> None:
        """Load the stored encoder state, or create it. A new whitening is fitted to `sample`."""
        self._is_compact = vectors.settings.compact
        self.index_name = CODE if self._is_compact else VECTOR
        self.encoder_entries: dict[str, Entries] = {}  # to be stored, if the state is new
        test_vector = normalize_vectors(
            vectors.embed_texts([_TEST_SENTENCE])["vector"][0].astype(np.float32)
        )
        self._width = width = len(test_vector)
        key = np.zeros(1, np.uint64)
        stored_values = index_client.find_entries(**{ENCODER: Query(key)})[ENCODER].values
        if len(stored_values):
            encoder_state = np.array(stored_values[0]).view(np.float32)
        else:
            encoder_state = self._fit_encoder_state(test_vector, sample)
            values = encoder_state.view(np.uint8)[None]
            self.encoder_entries[ENCODER] = Entries(key, np.zeros(1, np.int64), values)
        expected_size = width + CODE_BITS * (width + 1) * self._is_compact
        if (
            len(encoder_state) != expected_size
            or encoder_state[:width] @ test_vector < _MIN_MODEL_COSINE
        ):
            raise UsageError(
                f"dedup.semantic.model={vectors.settings.model} is not the one that this store was "
                "built with, so their vectors cannot be compared. Restore that model, or run with "
                "--mode full."
            )
        self._whitening = encoder_state[width:].reshape(-1, CODE_BITS)

    def get_min_score(self, threshold: float) -> float:
        """Return the lowest search score at which a pair may reach the cosine `threshold`."""
        if self._is_compact:
            differing_bits = CODE_BITS * _ANGLE_FACTOR * np.arccos(threshold) / np.pi
            return float(CODE_BITS - _BIT_MARGIN - differing_bits)
        return compute_quantization_scale(self._width) ** 2 * (
            threshold + _HASH_SCORE - _SCORE_MARGIN
        )

    def encode_queries(self, embeddings: Embeddings) -> Values:
        """Return the search vector or code of each of `embeddings`."""
        hash_bytes = np.ascontiguousarray(embeddings["facts"])[:, None].view(np.uint8)
        if self._is_compact:
            planes, offset = self._whitening[:-1], self._whitening[-1]
            projections = normalize_vectors(embeddings["vector"].astype(float)) @ planes + offset
            return np.packbits(projections > 0, axis=1) ^ hash_bytes
        magnitude = round(compute_quantization_scale(self._width) / 2 / _HASH_DIMENSIONS**0.5)
        hash_bits = np.unpackbits(hash_bytes, axis=1)[:, :_HASH_DIMENSIONS]
        hash_components = np.where(hash_bits, magnitude, -magnitude).astype(np.int8)
        return np.hstack([embeddings["vector"], hash_components]).view(np.uint8)

    def encode_values(self, headers: NDArray[np.void], embeddings: Embeddings) -> Values:
        """Return the index value for each item of `headers` and `embeddings`.

        A value holds the header, the sign bits of each quarter of the text (omitted in a compact
        index), and the search vector.
        """
        quarter_sign_bits = embeddings["quarters"].reshape(len(embeddings), _QUARTER_WORDS)
        if self._is_compact:
            quarter_sign_bits = quarter_sign_bits[:, :0]
        parts = (headers[:, None], quarter_sign_bits, self.encode_queries(embeddings))
        return np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in parts])

    def decode_values(self, values: Values) -> tuple[NDArray[np.void], Embeddings | None]:
        """Return the headers in `values`, and the embeddings unless the index is compact."""
        headers = np.ascontiguousarray(values[:, : HEADER_DTYPE.itemsize]).view(HEADER_DTYPE)[:, 0]
        if self._is_compact:
            return headers, None
        embedding_bytes = values[:, _EMBEDDING_OFFSET : VECTOR_OFFSETS[VECTOR] + self._width]
        return headers, np.ascontiguousarray(embedding_bytes).view(make_record_dtype(self._width))[
            :, 0
        ]

    def _fit_encoder_state(
        self, test_vector: NDArray[np.float32], sample: Embeddings
    ) -> NDArray[np.float32]:
        """Return `test_vector`, followed by the flattened whitening if the index is compact."""
        whitening = (
            fit_whitening(normalize_vectors(sample["vector"].astype(float)))
            if self._is_compact
            else ()
        )
        return np.append(test_vector, whitening).astype(np.float32)
