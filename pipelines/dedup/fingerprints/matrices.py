"""The input of a decision: an epoch's metadata, and its fingerprints as NumPy matrices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.store import arrays


class Fingerprints(NamedTuple):
    """Matrices with one row per record. The matrix of a disabled method has no columns.

    The hash of the exact-match fields is mixed into `digests` and `bands`, so records that differ
    in those fields share no index key.
    """

    records: NDArray[np.int64]
    digests: NDArray[np.uint64]  # SHA-256, as four words
    sketches: NDArray[np.uint8]  # MinHash, with one byte per permutation
    simhashes: NDArray[np.uint64]
    signatures: NDArray[np.uint32]  # see `symbols`
    bands: NDArray[np.uint64]  # the keys in the BAND index

    @classmethod
    def from_metadata(cls, records: NDArray[np.int64], metadata: pa.Table) -> Fingerprints:
        """Read the fingerprints of `records` from the columns of their `metadata`."""

        def read_matrix(name: str, dtype: type[np.unsignedinteger] = np.uint64) -> NDArray[Any]:
            if name not in metadata.column_names:
                return np.empty((len(metadata), 0), dtype)
            return arrays.to_matrix(metadata[name], dtype)

        protected_values_hash = read_matrix("facts").sum(axis=1)
        match_hash = (arrays.to_numpy(metadata["match"]) ^ protected_values_hash)[:, None]
        return cls(
            records=records,
            digests=read_matrix("digest") ^ match_hash,
            sketches=read_matrix("sketch", np.uint8),
            simhashes=read_matrix("simhash"),
            signatures=read_matrix("symbols", np.uint32),
            bands=read_matrix("bands") ^ match_hash,
        )

    @classmethod
    def concat(cls, parts: Sequence[Fingerprints]) -> Fingerprints:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def to_index_values(self) -> NDArray[np.uint8]:
        """Return each record's value in the FINGERPRINT index."""
        return np.hstack([matrix.view(np.uint8) for matrix in self._list_stored_matrices()])

    def decode_index_values(
        self, records: NDArray[np.int64], values: NDArray[np.uint8]
    ) -> Fingerprints:
        """Decode the FINGERPRINT `values` of other `records`, using this object's matrix widths.

        Band keys are not stored in the values, so `bands` has no rows in the result.
        """
        matrices = self._list_stored_matrices()
        ends = np.cumsum([matrix.shape[1] * matrix.itemsize for matrix in matrices])
        blocks = np.hsplit(values.reshape(-1, ends[-1]), ends[:-1])
        digests, sketches, simhashes, signatures = (
            np.ascontiguousarray(block).view(matrix.dtype)
            for block, matrix in zip(blocks, matrices, strict=True)
        )
        return Fingerprints(records, digests, sketches, simhashes, signatures, self.bands[:0])

    def _list_stored_matrices(self) -> list[NDArray[Any]]:
        return [self.digests, self.sketches, self.simhashes, self.signatures]


class Epoch(NamedTuple):
    """Records that are decided together, in decision order, with one metadata row each."""

    records: NDArray[np.int64]
    metadata: pa.Table

    @property
    def lengths(self) -> NDArray[np.int32]:
        """The size of each record's text, in bytes."""
        return arrays.to_numpy(self.metadata["length"])
