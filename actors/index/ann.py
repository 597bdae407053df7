"""Nearest-neighbour search over the vectors of one `Postings`, with FAISS."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import faiss

# A set with more vectors is indexed with inverted lists and 4-bit product quantisation.
MAX_EXACT_SEARCH_SIZE = 25_000
NEIGHBOUR_COUNT = 8  # per query
CODE_BITS = 64
_PROBED_LIST_COUNT = 24
_TRAINING_VECTORS_PER_LIST = 48
_TRAINING_ITERATIONS = 8
_ADD_BATCH_SIZE = 1 << 15
_RESCORE_RATIO = 0.75  # an approximate score of this fraction of `min_score` is computed exactly

type _Matches = tuple[NDArray[np.intp], NDArray[np.int64]]
type _SearchResult = tuple[NDArray[np.number], NDArray[np.int64]]  # scores and rows, per query


class NeighbourIndex:
    """Searches int8 vectors by inner product, or 64-bit codes by Hamming distance."""

    def __init__(
        self, vectors: NDArray[np.uint8], serialized_index: NDArray[np.uint8] | None = None
    ) -> None:
        self._vectors, self._serialized_index = vectors, serialized_index
        self._is_binary = 8 * vectors.shape[1] == CODE_BITS

    @property
    def _needs_training(self) -> bool:
        return not self._is_binary and len(self._vectors) > MAX_EXACT_SEARCH_SIZE

    def serialize_index(self) -> NDArray[np.uint8]:
        """Return the trained FAISS index as bytes, or an empty array if none is needed."""
        import faiss

        return faiss.serialize_index(self._index) if self._needs_training else np.empty(0, np.uint8)

    def find_neighbours(self, queries: NDArray[np.uint8], min_score: float) -> _Matches:
        """Return the query row and the vector row of each pair that scores at least `min_score`.

        A score is an inner product or, for codes, a count of equal bits.
        """
        if self._is_binary:
            distances, rows = self._index.search(np.ascontiguousarray(queries), NEIGHBOUR_COUNT)
            scores = CODE_BITS - distances
        elif self._needs_training:
            scores, rows = self._search_approximately(queries, min_score)
        else:
            scores, rows = self._find_exact_neighbours(queries)
        query_rows, ranks = np.nonzero((scores >= min_score) & (rows >= 0))
        return query_rows, rows[query_rows, ranks]

    def _find_exact_neighbours(self, queries: NDArray[np.uint8]) -> _SearchResult:
        import faiss

        # A flat index would keep its floats in memory, at four times the size of the vectors.
        scores, rows = faiss.knn(
            _convert_to_floats(queries),
            _convert_to_floats(self._vectors),
            NEIGHBOUR_COUNT,
            faiss.METRIC_INNER_PRODUCT,
        )
        return scores, rows

    def _search_approximately(self, queries: NDArray[np.uint8], min_score: float) -> _SearchResult:
        """Search the quantised index, and rescore the candidates near `min_score`."""
        estimates, rows = self._index.search(_convert_to_floats(queries), NEIGHBOUR_COUNT)
        query_rows, ranks = np.nonzero((estimates >= _RESCORE_RATIO * min_score) & (rows >= 0))
        scores = np.zeros(rows.shape)
        scores[query_rows, ranks] = np.einsum(
            "ij,ij->i",
            queries[query_rows].view(np.int8),
            self._vectors[rows[query_rows, ranks]].view(np.int8),
            dtype=np.int32,
        )
        return scores, rows

    @cached_property
    def _index(self) -> faiss.Index | faiss.IndexBinary:
        import faiss

        if self._is_binary:
            index = faiss.IndexBinaryFlat(CODE_BITS)
            index.add(np.ascontiguousarray(self._vectors))
            return index
        if self._serialized_index is not None and len(self._serialized_index):
            return faiss.deserialize_index(np.asarray(self._serialized_index))
        return _train_index(self._vectors)


def _train_index(vectors: NDArray[np.uint8]) -> faiss.Index:
    """Train an IVF-PQ index on a sample of `vectors`, and add all of them to it."""
    import faiss

    vector_count, width = vectors.shape
    list_count = int(math.sqrt(vector_count) * 1.5)
    description = f"IVF{list_count},PQ{width // 4}x4fs"
    index = faiss.index_factory(width, description, faiss.METRIC_INNER_PRODUCT)
    index.cp.niter = index.pq.cp.niter = _TRAINING_ITERATIONS
    index.cp.min_points_per_centroid = 1
    index.nprobe = _PROBED_LIST_COUNT
    sample_stride = max(1, vector_count // (_TRAINING_VECTORS_PER_LIST * list_count))
    index.train(_convert_to_floats(vectors[::sample_stride]))
    for start in range(0, vector_count, _ADD_BATCH_SIZE):
        index.add(_convert_to_floats(vectors[start : start + _ADD_BATCH_SIZE]))
    return index


def _convert_to_floats(vectors: NDArray[np.uint8]) -> NDArray[np.float32]:
    return vectors.view(np.int8).astype(np.float32)
