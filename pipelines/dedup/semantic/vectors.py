"""Provides the embeddings of a run's texts: staged by the workers, or else computed on demand."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.actors.index.postings import Records
from sievework.config.duplicates import Semantic
from sievework.pipelines.dedup.fingerprints.matrices import Epoch
from sievework.pipelines.dedup.fingerprints.passages import unpack_passages
from sievework.pipelines.dedup.verdicts import Outcome, Rows, Verdicts
from sievework.pipelines.inference.embedder import load_embedder
from sievework.pipelines.inference.vector_records import make_record_dtype, make_vector_records
from sievework.store import arrays

type Embeddings = NDArray[np.void]
type Offsets = NDArray[np.signedinteger]


class TextUnits(NamedTuple):
    """The documents or paragraphs that get one embedding each, as parallel arrays."""

    rows: NDArray[np.intp]  # in their epoch
    records: Records
    starts: Offsets  # in bytes, within the record's text
    ends: Offsets
    hashes: NDArray[np.uint64]  # of the unit's text

    @classmethod
    def from_epoch(cls, epoch: Epoch, settings: Semantic) -> TextUnits:
        """Return the units of `epoch`, at the level that `settings` selects."""
        if settings.level == "document":
            rows = np.flatnonzero(epoch.lengths)
            digests = arrays.to_matrix(epoch.metadata["digest"], np.uint64)[rows, 0]
            # The context and the prompt must be equal, and would hide a difference in the answer.
            starts = arrays.to_numpy(epoch.metadata["answer_start"])[rows].astype(np.int64)
            hashes = digests + starts.astype(np.uint64)
            return cls(rows, epoch.records[rows], starts, epoch.lengths[rows], hashes)
        rows, passages = unpack_passages(epoch.metadata["passages"])
        units = cls(rows, epoch.records[rows], passages["start"], passages["end"], passages["key"])
        return units.take(passages["is_paragraph"] > 0)

    def take(self, indices: Rows) -> TextUnits:
        return TextUnits._make(array[indices] for array in self)

    def compute_live_mask(self, verdicts: Verdicts, settings: Semantic) -> arrays.Mask:
        """Return a mask of the units that `verdicts` neither drop nor, for paragraphs, cut."""
        is_kept: arrays.Mask = verdicts.outcomes[self.rows] == Outcome.KEPT
        if settings.level == "document":
            return is_kept
        cuts = verdicts.cuts
        cut_starts = np.append(_pack_positions(cuts.records, cuts.starts), np.iinfo(np.int64).max)
        cut_ends = _pack_positions(cuts.records, cuts.ends)
        next_cuts = cut_ends.searchsorted(_pack_positions(self.records, self.starts), "right")
        return is_kept & (cut_starts[next_cuts] >= _pack_positions(self.records, self.ends))


def _pack_positions(records: Records, offsets: Offsets) -> NDArray[np.int64]:
    """Return integers that sort by record, and then by offset."""
    return records << 32 | offsets


@dataclass
class VectorLoader:
    """Loads the texts and the embeddings of units."""

    settings: Semantic
    load_record_texts: Callable[[Records], list[str]]  # takes ascending records, of any run
    # Returns tables with the sorted column `hash`, and the embedding's bytes in `value`.
    load_staged_tables: Callable[[Records], Iterable[pa.Table]] = lambda _: ()
    # The embeddings of dropped units, by text hash, so that their copies are not embedded again.
    cache: dict[int, np.void] = field(default_factory=dict)

    def load_text_ranges(self, records: Records, starts: Offsets, ends: Offsets) -> list[str]:
        """Return the stripped text of each of `records`, from byte `starts` to byte `ends`."""
        distinct_records, indices = np.unique(records, return_inverse=True)
        texts = [text.encode() for text in self.load_record_texts(distinct_records)]
        spans = zip(indices.tolist(), starts.tolist(), ends.tolist(), strict=True)
        return [texts[index][start:end].decode().strip() for index, start, end in spans]

    def load_unit_texts(self, units: TextUnits) -> list[str]:
        return self.load_text_ranges(units.records, units.starts, units.ends)

    def embed_texts(self, texts: Sequence[str]) -> Embeddings:
        embeddings: Embeddings = make_vector_records(load_embedder(self.settings.model), texts)
        return embeddings

    def load_embeddings(self, units: TextUnits) -> Embeddings:
        """Return the cached, staged or new embedding of each of `units`, which is not empty."""
        hashes = units.hashes.tolist()
        embeddings = {key: self.cache[key] for key in hashes if key in self.cache}
        for table in self.load_staged_tables(np.unique(units.records)):
            staged_hashes, values = arrays.to_numpy(table["hash"]), arrays.to_matrix(table["value"])
            rows = np.minimum(staged_hashes.searchsorted(units.hashes), len(staged_hashes) - 1)
            rows = rows[staged_hashes[rows] == units.hashes]
            dtype = make_record_dtype(values.shape[1] - make_record_dtype(0).itemsize)
            embeddings |= zip(
                staged_hashes[rows].tolist(), values[rows].view(dtype)[:, 0], strict=True
            )
        if missing_indices_by_hash := {
            key: index for index, key in enumerate(hashes) if key not in embeddings
        }:
            texts = self.load_unit_texts(
                units.take(np.array(list(missing_indices_by_hash.values())))
            )
            embeddings |= zip(missing_indices_by_hash, self.embed_texts(texts), strict=True)
        return np.array([embeddings[key] for key in hashes])
