"""The Numba kernel that decides one epoch: each record, in order, is matched or kept.

A *row* indexes the fingerprint arrays, which hold the epoch's records and then the candidates from
the shards. A *bucket* lists the kept rows that share one index key.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sievework.pipelines.dedup.fingerprints.minhash import PERMUTATION_COUNT
from sievework.pipelines.dedup.fingerprints.symbols import has_symbol_conflict
from sievework.pipelines.dedup.verdicts import Outcome
from sievework.pipelines.kernels import simd
from sievework.util.kernels import compile_kernel

Integers = NDArray[np.int64]

# A bucket holds only its lowest-numbered records. Otherwise one template would take quadratic time.
BUCKET_CAPACITY = 32
NO_ROW = NO_BUCKET = -1
NO_SIMHASH = -1  # as `max_distance`, disables the SimHash comparison
DIGEST_COLUMN, FIRST_BAND_COLUMN = 0, 1  # of `row_buckets`
_DIGEST_WORDS = 4
_SIMHASH_BITS = 64
_CONFIRMATION_TOLERANCE = 3  # the bits per confirmation word that may differ beyond `max_distance`
# Scores rank matches by method, and then by similarity. 0 is no match, and a MinHash match scores
# its count of equal sketch bytes.
_SIMHASH_SCORE = 1000  # plus the count of equal bits
_EXACT_SCORE = 2000


def estimate_similarity(equal_byte_counts: Integers) -> NDArray[np.float64]:
    """Estimate Jaccard similarity from the count of equal bytes in two sketches.

    The estimate is corrected for unrelated bytes, which are equal once in 256 times.
    """
    expected_collision_count = PERMUTATION_COUNT / 256
    return np.minimum(
        (equal_byte_counts - expected_collision_count)
        / (PERMUTATION_COUNT - expected_collision_count),
        1,
    )


def compute_min_equal_bytes(threshold: float) -> int:
    """Return the lowest count of equal sketch bytes whose similarity reaches `threshold`."""
    return int(np.argmax(estimate_similarity(np.arange(PERMUTATION_COUNT + 1)) >= threshold))


def decode_scores(scores: Integers) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return the `Outcome` and the similarity of each match in `scores`."""
    conditions = [scores == _EXACT_SCORE, scores >= _SIMHASH_SCORE]
    outcomes = np.select(conditions, [Outcome.EXACT, Outcome.SIMHASH], Outcome.NEAR)
    simhash_similarities = (scores - _SIMHASH_SCORE) / _SIMHASH_BITS
    similarities = np.select(conditions, [1, simhash_similarities], estimate_similarity(scores))
    return outcomes.astype(np.int8), similarities.astype(np.float32)


@compile_kernel
def _count_set_bits(word: np.uint64) -> int:
    bit_count = 0
    while word:
        word, bit_count = word & (word - np.uint64(1)), bit_count + 1
    return bit_count


@njit(inline="always")
def _score_pair(
    sketches: NDArray[np.uint8],
    simhashes: NDArray[np.uint64],
    row: int,
    other_row: int,
    min_equal_bytes: int,
    max_distance: int,
) -> int:
    """Return the SimHash or MinHash score of `row` and `other_row`, or 0 if they do not match.

    When both methods are enabled, MinHash must confirm a SimHash match: a pair with fewer than
    `min_equal_bytes` equal sketch bytes scores 0, even if its SimHashes are within `max_distance`.
    """
    equal_count, width = 0, sketches.shape[1]
    for offset in range(0, width, simd.VECTOR_BYTES):
        equal_count += simd.count_equal_bytes(
            sketches, row * width + offset, other_row * width + offset
        )
    if equal_count < min_equal_bytes:
        return 0
    distance = (
        _count_set_bits(simhashes[row, 0] ^ simhashes[other_row, 0]) if max_distance >= 0 else 0
    )
    if distance <= max_distance:
        word_count, confirmation_distance = simhashes.shape[1], 0
        for word in range(1, word_count):
            differing_bits = simhashes[row, word] ^ simhashes[other_row, word]
            confirmation_distance += _count_set_bits(differing_bits)
        if confirmation_distance <= (max_distance + _CONFIRMATION_TOLERANCE) * (word_count - 1):
            return _SIMHASH_SCORE + _SIMHASH_BITS - distance
    return equal_count


@njit(inline="always")
def _insert_into_bucket(
    members: Integers, start: int, stop: int, records: Integers, row: int
) -> None:
    """Insert `row` into `members[start:stop]`, in record order.

    A full bucket evicts the row with the highest record number.
    """
    for index in range(start, stop):
        member = members[index]
        if member < 0 or records[row] < records[member]:
            members[index], row = row, member
            if member < 0:
                return


@compile_kernel
def match_records(
    records: Integers,
    digests: NDArray[np.uint64],
    sketches: NDArray[np.uint8],
    simhashes: NDArray[np.uint64],
    signatures: NDArray[np.uint32],
    row_buckets: NDArray[np.int32],
    bucket_offsets: Integers,
    stored_buckets: Integers,
    stored_rows: Integers,
    excluded_mask: NDArray[np.bool_],
    min_equal_bytes: int,
    max_distance: int,
) -> tuple[Integers, Integers, Integers]:
    """Match each record of the epoch with the highest-scoring kept record in its buckets.

    `records`, `digests`, `sketches`, `simhashes` and `signatures` are fields of `Fingerprints`.
    `row_buckets`, `bucket_offsets`, `stored_buckets` and `stored_rows` are fields of
    `matching.Candidates`. A row in `excluded_mask` is never added to a bucket. Return three arrays
    with an item per record of the epoch: the row of its canonical record or NO_ROW, the score, and
    the column of `row_buckets` in which the match was found.
    """
    members = np.full(bucket_offsets[-1], NO_ROW, np.int64)
    for index, bucket in enumerate(stored_buckets):
        start, stop = bucket_offsets[bucket], bucket_offsets[bucket + 1]
        _insert_into_bucket(members, start, stop, records, stored_rows[index])
    canonical_rows = np.full(len(row_buckets), NO_ROW, np.int64)
    scores = np.zeros(len(row_buckets), np.int64)
    matched_columns = np.zeros(len(row_buckets), np.int64)
    last_compared_rows = np.full(len(records), NO_ROW, np.int64)  # a pair may share several bands
    for row in range(len(row_buckets)):
        best_row, best_score = NO_ROW, 0
        for column, bucket in enumerate(row_buckets[row]):
            if bucket < 0 or best_score == _EXACT_SCORE:
                continue
            for member in members[bucket_offsets[bucket] : bucket_offsets[bucket + 1]]:
                if member < 0:
                    break
                score = 0
                if column == DIGEST_COLUMN:
                    equal_word_count = 0
                    for word in range(_DIGEST_WORDS):
                        equal_word_count += digests[row, word] == digests[member, word]
                    score = _EXACT_SCORE if equal_word_count == _DIGEST_WORDS else 0
                elif last_compared_rows[member] != row:
                    last_compared_rows[member] = row
                    score = _score_pair(
                        sketches, simhashes, row, member, min_equal_bytes, max_distance
                    )
                    if score and has_symbol_conflict(signatures[row], signatures[member]):
                        score = 0
                is_preferred_on_tie = (
                    score == best_score
                    and best_row != NO_ROW
                    and records[member] < records[best_row]
                )
                if score > best_score or is_preferred_on_tie:
                    best_row, best_score, matched_columns[row] = member, score, column
        canonical_rows[row], scores[row] = best_row, best_score
        if best_row == NO_ROW and not excluded_mask[row]:
            for bucket in row_buckets[row]:
                if bucket >= 0:
                    start, stop = bucket_offsets[bucket], bucket_offsets[bucket + 1]
                    _insert_into_bucket(members, start, stop, records, row)
    return canonical_rows, scores, matched_columns
