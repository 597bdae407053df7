"""Finds the documents or paragraphs in an epoch that paraphrase a kept one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sievework.actors.client import IndexClient
from sievework.actors.index.ann import CODE_BITS, NEIGHBOUR_COUNT
from sievework.actors.index.postings import Entries
from sievework.pipelines.dedup.fingerprints.matrices import Epoch
from sievework.pipelines.dedup.matching import hash_record_numbers
from sievework.pipelines.dedup.semantic.indexing import HEADER_DTYPE, VectorCodec
from sievework.pipelines.dedup.semantic.vectors import Embeddings, TextUnits, VectorLoader
from sievework.pipelines.dedup.verdicts import NO_CUTS, Cuts, Outcome, Verdicts
from sievework.pipelines.inference.vector_records import QUARTER_BITS
from sievework.pipelines.text.agreement import has_consistent_wording
from sievework.store import arrays
from sievework.store.arrays import Mask

type Indices = NDArray[np.intp]

_MIN_QUARTER_COSINE = 0.7
_BLOCK_SIZE = 512  # rows of the epoch's similarity matrix that are computed together
_FLOAT32_TOLERANCE = 1e-4
_CODE_CANDIDATE_COUNT = 2  # per unit; each must be embedded again


class _Match(NamedTuple):
    similarity: float
    canonical_record: int


class _Neighbours(NamedTuple):
    """Pairs of a unit and a stored entry that is close to it, as parallel arrays."""

    unit_indices: Indices
    entries: Entries
    headers: NDArray[np.void]
    embeddings: Embeddings | None  # None if the index is compact
    thresholds: NDArray[np.float64]  # the higher of the two thresholds of each pair


class ParaphraseMatcher:
    """Matches the units of one epoch with the stored units, and with earlier ones in the epoch.

    Two units match if their protected values are equal, their embeddings are close overall and in
    each quarter, and their texts pass the checks in `text.agreement`. The arrays of this class
    have one item per unit.
    """

    def __init__(self, index_client: IndexClient, epoch: Epoch, vectors: VectorLoader) -> None:
        self._index_client, self._epoch, self._vectors = index_client, epoch, vectors
        self._settings = settings = vectors.settings
        self._units = units = TextUnits.from_epoch(epoch, settings)
        sources = epoch.metadata["source"].take(units.rows).to_pylist()
        self._headers = np.zeros(len(units.rows), HEADER_DTYPE)
        self._headers["start"], self._headers["end"] = units.starts, units.ends
        self._headers["threshold"] = [
            settings.thresholds.get(source, settings.threshold) for source in sources
        ]
        self._is_live, self._is_embedded, self._is_indexed = np.zeros((3, len(units.rows)), bool)
        self._stored_matches: dict[int, _Match] = {}
        self._texts: dict[int, str] = {}
        # The first call of `_embed_units` sets these, since the model determines their layout.
        self._codec: VectorCodec
        self._raw_embeddings: Embeddings
        self._embeddings: Embeddings  # with the record's `match` hash mixed into `facts`

    def refine_verdicts(self, verdicts: Verdicts, excluded_mask: Mask) -> Verdicts:
        """Return `verdicts` with each paraphrased document dropped, or each such paragraph cut."""
        self._is_live = self._units.compute_live_mask(verdicts, self._settings)
        if (new_indices := np.flatnonzero(self._is_live & ~self._is_embedded)).size:
            self._embed_units(new_indices)
            self._match_with_stored_units(new_indices)
        matches = self._match_in_order(np.flatnonzero(self._is_live & ~self._is_indexed))
        matched_units = self._units.take(np.fromiter(matches, int))
        similarities = np.array([match.similarity for match in matches.values()], np.float32)
        canonical_records = np.array([match.canonical_record for match in matches.values()], int)
        if self._settings.level == "paragraph":
            cuts = Cuts(
                matched_units.records,
                matched_units.starts,
                matched_units.ends,
                canonical_records,
                similarities,
            )
            return verdicts.add_cuts(cuts, self._epoch.lengths)
        verdicts.set_outcome(matched_units.rows, Outcome.SEMANTIC, canonical_records, similarities)
        is_needed = ~np.isin(verdicts.cuts.records, matched_units.records)
        return verdicts._replace(cuts=verdicts.cuts.take(is_needed) if is_needed.size else NO_CUTS)

    def build_index_entries(self, verdicts: Verdicts) -> dict[str, Entries]:
        """Return the entries of the newly kept units, and cache the other units' embeddings."""
        if not self._is_embedded.any():
            return {}
        is_kept = self._is_live & (verdicts.outcomes[self._units.rows] == Outcome.KEPT)
        for index in np.flatnonzero(self._is_embedded & ~is_kept):
            self._vectors.cache[int(self._units.hashes[index])] = self._raw_embeddings[index].copy()
        is_new = is_kept & ~self._is_indexed
        records = self._units.records[is_new]
        values = self._codec.encode_values(self._headers[is_new], self._embeddings[is_new])
        entries = Entries(hash_record_numbers(records), records, values).sort_by_key()
        return {self._codec.index_name: entries, **self._codec.encoder_entries}

    def _embed_units(self, indices: Indices) -> None:
        embeddings = self._vectors.load_embeddings(self._units.take(indices))
        if not self._is_embedded.any():
            shape = (2, len(self._is_embedded))
            self._raw_embeddings, self._embeddings = np.zeros(shape, embeddings.dtype)
            self._codec = VectorCodec(self._index_client, self._vectors, embeddings)
        self._raw_embeddings[indices] = embeddings
        embeddings["facts"] ^= arrays.to_numpy(self._epoch.metadata["match"])[
            self._units.rows[indices]
        ]
        self._embeddings[indices] = embeddings
        self._headers["facts"][indices] = embeddings["facts"]
        self._is_embedded[indices] = True

    def _load_texts(self, indices: Indices) -> None:
        """Add the texts of the units at `indices` to `_texts`."""
        missing_indices = sorted(set(indices.tolist()) - self._texts.keys())
        texts = self._vectors.load_unit_texts(self._units.take(np.array(missing_indices, int)))
        self._texts |= zip(missing_indices, texts, strict=True)

    def _match_with_stored_units(self, indices: Indices) -> None:
        """Search the shards for the units at `indices`, and record each one's best match."""
        if not (neighbours := self._fetch_neighbours(indices)):
            return
        unit_indices, headers = neighbours.unit_indices, neighbours.headers
        is_same_record = neighbours.entries.records == self._units.records[unit_indices]
        is_same_unit = is_same_record & (headers["start"] == self._units.starts[unit_indices])
        self._is_indexed[unit_indices[is_same_unit]] = True
        is_candidate = ~is_same_record & (headers["facts"] == self._headers["facts"][unit_indices])
        if neighbours.embeddings is None:
            is_candidate = self._select_closest_codes(neighbours, is_candidate)
        else:
            cosines = _compute_cosines(neighbours.embeddings, self._embeddings[unit_indices])
            is_candidate &= cosines >= neighbours.thresholds
        self._stored_matches |= self._verify_neighbours(neighbours, np.flatnonzero(is_candidate))

    def _fetch_neighbours(self, indices: Indices) -> _Neighbours | None:
        codec, thresholds = self._codec, self._headers["threshold"]
        queries = codec.encode_queries(self._embeddings[indices])
        min_score = codec.get_min_score(thresholds[indices].min())
        entries = self._index_client.find_nearest(codec.index_name, queries, min_score)
        if not len(entries.keys):
            return None
        unit_indices = indices[entries.keys.astype(int)]
        headers, embeddings = codec.decode_values(entries.values)
        pair_thresholds = np.maximum(headers["threshold"], thresholds[unit_indices])
        return _Neighbours(unit_indices, entries, headers, embeddings, pair_thresholds)

    def _select_closest_codes(self, neighbours: _Neighbours, is_candidate: Mask) -> Mask:
        """Narrow `is_candidate` to each unit's closest pairs by Hamming distance."""
        unit_indices, entries = neighbours.unit_indices, neighbours.entries
        stored_codes = entries.values[:, -CODE_BITS // 8 :]
        codes = self._codec.encode_queries(self._embeddings[unit_indices])
        distances = np.bitwise_count(stored_codes ^ codes).sum(1)
        order = np.lexsort((entries.records, distances, unit_indices, ~is_candidate))
        order = order[: is_candidate.sum()]
        ranks = np.arange(len(order)) - unit_indices[order].searchsorted(unit_indices[order])
        is_selected = np.zeros_like(is_candidate)
        is_selected[order[ranks < _CODE_CANDIDATE_COUNT]] = True
        return is_selected

    def _verify_neighbours(self, neighbours: _Neighbours, pairs: Indices) -> dict[int, _Match]:
        """Compare the texts and the embeddings of `pairs`. Return the best match by unit index."""
        unit_indices, records = neighbours.unit_indices, neighbours.entries.records
        headers = neighbours.headers[pairs]
        stored_texts = self._vectors.load_text_ranges(
            records[pairs], headers["start"], headers["end"]
        )
        self._load_texts(unit_indices[pairs])
        consistent_texts = {
            pair: text
            for pair, text in zip(pairs, stored_texts, strict=True)
            if has_consistent_wording(self._texts[unit_indices[pair]], text)
        }
        if not consistent_texts:
            return {}
        pairs = np.array(list(consistent_texts))
        if neighbours.embeddings is None:
            stored_embeddings = self._vectors.embed_texts(list(consistent_texts.values()))
        else:
            stored_embeddings = neighbours.embeddings[pairs]
        cosines, is_close = _compare_embeddings(
            stored_embeddings, self._embeddings[unit_indices[pairs]], neighbours.thresholds[pairs]
        )
        matches_by_unit = defaultdict(list)
        for pair, cosine in zip(pairs[is_close], cosines[is_close], strict=True):
            matches_by_unit[int(unit_indices[pair])].append(_Match(cosine, records[pair]))
        return {index: _select_best_match(matches) for index, matches in matches_by_unit.items()}

    def _match_in_order(self, indices: Indices) -> dict[int, _Match]:
        """Return the best match of each unit at `indices` that has one, by unit index.

        The candidates are its best stored match, and the earlier units that are still live.
        """
        best_matches: dict[int, _Match] = {}
        if not len(indices):
            return best_matches
        embeddings, thresholds = self._embeddings[indices], self._headers["threshold"][indices]
        vectors = embeddings["vector"].astype(np.float32)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
        for start in range(0, len(indices), _BLOCK_SIZE):
            end = start + _BLOCK_SIZE
            estimates = vectors[start:end] @ vectors[:end].T
            is_similar = estimates >= thresholds[start:end, None] - _FLOAT32_TOLERANCE
            is_candidate = np.tril(is_similar, start - 1)  # only earlier units
            is_candidate &= embeddings["facts"][start:end, None] == embeddings["facts"][:end]
            is_candidate &= self._is_live[indices[:end]]
            self._load_texts(indices[:end][is_candidate.any(axis=0)])
            self._load_texts(indices[start:end][is_candidate.any(axis=1)])
            for row, index in enumerate(indices[start:end].tolist()):
                matches = [self._stored_matches[index]] if index in self._stored_matches else []
                if (columns := np.flatnonzero(is_candidate[row])).size:
                    matches += self._verify_epoch_candidates(
                        index, indices[columns], estimates[row, columns]
                    )
                if matches:
                    best_matches[index] = _select_best_match(matches)
                    self._is_live[index] = False
        return best_matches

    def _verify_epoch_candidates(
        self, index: int, candidates: Indices, estimates: NDArray[np.float32]
    ) -> list[_Match]:
        """Return the matches of unit `index` among the live `candidates` with top `estimates`."""
        records, thresholds = self._units.records, self._headers["threshold"]
        is_eligible = self._is_live[candidates] & (records[candidates] != records[index])
        order = np.argsort(-estimates[is_eligible], kind="stable")[:NEIGHBOUR_COUNT]
        candidates = candidates[is_eligible][order]
        cosines, is_close = _compare_embeddings(
            self._embeddings[candidates],
            self._embeddings[index],
            np.maximum(thresholds[candidates], thresholds[index]),
        )
        return [
            _Match(cosine, records[candidate])
            for cosine, candidate in zip(cosines[is_close], candidates[is_close], strict=True)
            if has_consistent_wording(self._texts[index], self._texts[candidate])
        ]


def _select_best_match(matches: Iterable[_Match]) -> _Match:
    """Return the most similar of `matches`. Ties are broken by lowest record number."""
    return min(matches, key=lambda match: (-match.similarity, match.canonical_record))


def _compute_cosines(left: Embeddings, right: Embeddings) -> NDArray[np.float64]:
    """Return the cosine similarity of each pair of embeddings in `left` and `right`.

    Sums of int8 products are exact, so the result does not depend on the BLAS library.
    """
    left_vectors, right_vectors = left["vector"].astype(float), right["vector"].astype(float)
    squared_norms = (left_vectors * left_vectors).sum(-1) * (right_vectors * right_vectors).sum(-1)
    products = (left_vectors * right_vectors).sum(-1)
    return np.asarray(products / np.sqrt(np.maximum(squared_norms, 1)))


def _compare_embeddings(
    left: Embeddings, right: Embeddings, thresholds: NDArray[np.float64]
) -> tuple[NDArray[np.float64], Mask]:
    """Return the cosine similarities of `left` and `right`, and a mask of the matching pairs.

    A pair matches if its cosine reaches `thresholds`, and the sign bits of each quarter of the two
    texts give an estimated cosine of at least _MIN_QUARTER_COSINE.
    """
    cosines = _compute_cosines(left, right)
    max_distances = np.bitwise_count(left["quarters"] ^ right["quarters"]).sum(-1).max(-1)
    has_close_quarters = max_distances <= QUARTER_BITS * np.arccos(_MIN_QUARTER_COSINE) / np.pi
    return cosines, (cosines >= thresholds) & has_close_quarters
