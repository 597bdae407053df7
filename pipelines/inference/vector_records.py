"""Quantises embeddings into the fixed-size records that semantic matching compares."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from sievework.pipelines.inference.embedder import Embedder
from sievework.pipelines.text.protected import hash_protected_values

QUARTER_BITS = 256


def make_record_dtype(dimension_count: int) -> np.dtype[np.void]:
    """Return the type of a vector record.

    `facts` hashes the protected values and the unknown text, and must be equal for a match.
    `quarters` has sign bits for each quarter of the text, and `vector` is the int8 embedding.
    """
    return np.dtype(
        [
            ("facts", "u8"),
            ("quarters", "u8", (4, QUARTER_BITS // 64)),
            ("vector", "i1", dimension_count),
        ]
    )


def compute_quantization_scale(dimension_count: int) -> float:
    """Return the vector length at which six standard deviations of a component fit in int8."""
    return float(127 * max(1, dimension_count**0.5 / 6))


def make_vector_records(model: Embedder, texts: Sequence[str]) -> NDArray[np.void]:
    """Return a vector record for each of `texts`, which must not be empty."""
    unit_vectors, segment_vectors, unknown_texts = zip(*model.embed_texts(texts), strict=True)
    vectors = np.pad(unit_vectors, [(0, 0), (0, -len(unit_vectors[0]) % 8)])
    sign_bits = np.take(segment_vectors, range(QUARTER_BITS), axis=2, mode="wrap") > 0
    unknown_hashes = [xxhash.xxh3_64_intdigest(text.encode(), 1) for text in unknown_texts]
    records = np.empty(len(texts), make_record_dtype(vectors.shape[1]))
    records["facts"] = hash_protected_values(pa.array(texts, pa.string())) ^ np.array(
        unknown_hashes, np.uint64
    )
    records["quarters"] = np.ascontiguousarray(np.packbits(sign_bits, axis=2)).view(np.uint64)
    records["vector"] = np.clip(
        (vectors * compute_quantization_scale(vectors.shape[1])).round(), -127, 127
    )
    return records
