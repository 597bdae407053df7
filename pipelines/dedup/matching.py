"""Matches an epoch's records with all kept records, by digest, SimHash and MinHash."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sievework.actors.client import IndexClient
from sievework.actors.index.indexes import BAND, EXACT, FINGERPRINT
from sievework.actors.index.postings import Entries, Keys, Records, argsort_keys
from sievework.actors.shard import Query
from sievework.config.duplicates import Dedup
from sievework.errors import DamagedStoreError
from sievework.pipelines.dedup import match_kernel
from sievework.pipelines.dedup.fingerprints.matrices import Fingerprints
from sievework.pipelines.dedup.verdicts import NO_RECORD, Outcome, Verdicts
from sievework.pipelines.text.characters import mix_bits
from sievework.store.arrays import Mask


def hash_record_numbers(records: Records) -> Keys:
    """Return the index key of each of `records`: a hash, so that they spread over the shards."""
    return mix_bits(records.astype(np.uint64))


def find_entries_by_record(index_client: IndexClient, index_name: str, records: Records) -> Entries:
    """Return the entries for `records` in an index whose keys are hashed record numbers."""
    return index_client.find_entries(**{index_name: Query(np.sort(hash_record_numbers(records)))})[
        index_name
    ]


def mark_group_starts(sorted_keys: Keys) -> Mask:
    """Return a mask of the first occurrence of each key in `sorted_keys`."""
    return np.append(True, sorted_keys[1:] != sorted_keys[:-1])[: len(sorted_keys)]


class Candidates(NamedTuple):
    """The records that an epoch is compared with, and the buckets that they share."""

    # The fingerprints of the epoch's records, and then of the kept records from the shards.
    fingerprints: Fingerprints
    # For each record of the epoch, the bucket of its digest and then those of its bands. A key
    # that no other record has gets NO_BUCKET.
    row_buckets: NDArray[np.int32]
    bucket_offsets: NDArray[np.int64]  # bucket b has the slots from offset b to offset b + 1
    stored_buckets: NDArray[np.int64]  # the bucket of each entry from the shards
    stored_rows: NDArray[np.int64]  # the row in `fingerprints` of each such entry


class _Buckets(NamedTuple):
    """The buckets of one index. The first two fields are as in `Candidates`."""

    row_buckets: NDArray[np.int32]
    stored_buckets: NDArray[np.int64]
    sizes: NDArray[np.int64]


class _SortedKeys:
    """An epoch's keys in one index, sorted."""

    def __init__(self, keys: Keys) -> None:
        """`keys` has one row per record."""
        self._record_count, self._keys_per_record = keys.shape
        self._order, self._sorted_keys = argsort_keys(keys.ravel())
        self._is_group_start = mark_group_starts(self._sorted_keys)
        self.query = Query(self._sorted_keys[self._is_group_start], match_kernel.BUCKET_CAPACITY)

    def assign_buckets(self, stored_entries: Entries, first_bucket: int) -> _Buckets:
        """Number, from `first_bucket`, each key that repeats or that is in `stored_entries`."""
        is_stored_start = mark_group_starts(stored_entries.keys)
        stored_indices = self._sorted_keys.searchsorted(stored_entries.keys[is_stored_start])
        is_shared = ~self._is_group_start
        is_shared[:-1] |= is_shared[1:]
        is_shared[stored_indices] = True
        shared_indices = np.flatnonzero(is_shared)
        buckets = np.cumsum(self._is_group_start[shared_indices]) - 1
        stored_key_buckets = buckets[shared_indices.searchsorted(stored_indices)]
        stored_buckets = stored_key_buckets[np.cumsum(is_stored_start) - 1]
        row_buckets = np.full(len(self._order), match_kernel.NO_BUCKET, np.int32)
        row_buckets[self._order[shared_indices]] = buckets + first_bucket
        return _Buckets(
            row_buckets=row_buckets.reshape(self._record_count, self._keys_per_record),
            stored_buckets=stored_buckets + first_bucket,
            sizes=np.bincount(np.concatenate([buckets, stored_buckets])),
        )

    def build_entries(self, records: Records, row_mask: Mask) -> Entries:
        """Return the sorted index entries of the `records` in `row_mask`."""
        key_records = np.where(row_mask, records, NO_RECORD).repeat(self._keys_per_record)
        key_records = key_records[self._order]
        return Entries.from_arrays(self._sorted_keys, key_records).take(key_records != NO_RECORD)


class Matcher:
    """Finds the exact and the near duplicates in one epoch."""

    def __init__(self, fingerprints: Fingerprints, settings: Dedup) -> None:
        self._fingerprints, self._settings = fingerprints, settings
        self._exact_keys = _SortedKeys(fingerprints.digests[:, :1])
        self._band_keys = _SortedKeys(fingerprints.bands)

    def fetch_candidates(self, index_client: IndexClient) -> Candidates:
        """Fetch the kept records that share a key with the epoch, and assign the buckets."""
        stored_entries = index_client.find_entries(
            **{EXACT: self._exact_keys.query, BAND: self._band_keys.query}
        )
        stored_records, stored_rows = np.unique(
            np.concatenate([stored_entries[EXACT].records, stored_entries[BAND].records]),
            return_inverse=True,
        )
        stored_fingerprints = self._fetch_fingerprints(index_client, stored_records)
        # The kernel reads no band keys, so they are not copied.
        epoch_fingerprints = self._fingerprints._replace(bands=stored_fingerprints.bands)
        exact_buckets = self._exact_keys.assign_buckets(stored_entries[EXACT], first_bucket=0)
        band_buckets = self._band_keys.assign_buckets(
            stored_entries[BAND], first_bucket=len(exact_buckets.sizes)
        )
        sizes = np.concatenate([[0], exact_buckets.sizes, band_buckets.sizes])
        return Candidates(
            fingerprints=Fingerprints.concat([epoch_fingerprints, stored_fingerprints]),
            row_buckets=np.hstack([exact_buckets.row_buckets, band_buckets.row_buckets]),
            bucket_offsets=np.cumsum(np.minimum(sizes, match_kernel.BUCKET_CAPACITY)),
            stored_buckets=np.concatenate(
                [exact_buckets.stored_buckets, band_buckets.stored_buckets]
            ),
            stored_rows=stored_rows + len(self._fingerprints.records),
        )

    def match_candidates(
        self, candidates: Candidates, excluded_mask: Mask
    ) -> tuple[Verdicts, Mask]:
        """Return the epoch's verdicts, and a mask of its records that are already in the indexes.

        Rows set in `excluded_mask` were dropped by a later method and cannot be a `duplicate_of`
        target.
        """
        near_settings, simhash_settings = self._settings.near, self._settings.simhash
        canonical_rows, scores, matched_columns = match_kernel.match_records(
            records=candidates.fingerprints.records,
            digests=candidates.fingerprints.digests,
            sketches=candidates.fingerprints.sketches,
            simhashes=candidates.fingerprints.simhashes,
            signatures=candidates.fingerprints.signatures,
            row_buckets=candidates.row_buckets,
            bucket_offsets=candidates.bucket_offsets,
            stored_buckets=candidates.stored_buckets,
            stored_rows=candidates.stored_rows,
            excluded_mask=excluded_mask,
            min_equal_bytes=match_kernel.compute_min_equal_bytes(near_settings.threshold)
            if near_settings
            else 0,
            max_distance=simhash_settings.distance if simhash_settings else match_kernel.NO_SIMHASH,
        )
        records = self._fingerprints.records
        canonical_records = candidates.fingerprints.records[canonical_rows]
        is_matched = canonical_rows != match_kernel.NO_ROW
        # A kept record is decided again when one of its cuts loses its canonical record. It then
        # matches itself.
        is_indexed = is_matched & (canonical_records == records)
        outcomes, similarities = match_kernel.decode_scores(scores)
        keys = self._get_matched_keys(matched_columns)
        verdicts = Verdicts(records, outcomes, canonical_records, similarities, keys)
        verdicts.set_outcome(~is_matched | is_indexed, Outcome.KEPT)
        return verdicts, is_indexed

    def build_index_entries(self, row_mask: Mask) -> dict[str, Entries]:
        """Return the sorted entries that add the records in `row_mask` to each index."""
        records = self._fingerprints.records
        keys = hash_record_numbers(records)
        sorted_rows = np.flatnonzero(row_mask)[keys[row_mask].argsort()]
        return {
            EXACT: self._exact_keys.build_entries(records, row_mask),
            BAND: self._band_keys.build_entries(records, row_mask),
            FINGERPRINT: Entries(keys, records, self._fingerprints.to_index_values()).take(
                sorted_rows
            ),
        }

    def _fetch_fingerprints(self, index_client: IndexClient, records: Records) -> Fingerprints:
        """Return the stored fingerprints of the ascending `records`."""
        entries = find_entries_by_record(index_client, FINGERPRINT, records)
        if len(entries.records) != len(records):
            raise DamagedStoreError(
                f"The dedup state has {len(entries.records)} fingerprints for {len(records)} "
                "indexed records. Rebuild it with --mode full."
            )
        values = entries.values[entries.records.argsort()]
        return self._fingerprints.decode_index_values(records, values)

    def _get_matched_keys(self, matched_columns: NDArray[np.int64]) -> Keys:
        """Return each record's digest or band key, as its item of `matched_columns` selects."""
        keys = self._fingerprints.digests[:, 0].copy()
        band_rows = np.flatnonzero(matched_columns != match_kernel.DIGEST_COLUMN)
        bands = matched_columns[band_rows] - match_kernel.FIRST_BAND_COLUMN
        keys[band_rows] = self._fingerprints.bands[band_rows, bands]
        return keys
