"""The MinHash kernel, which converts UTF-8 bytes to sketches, LSH band keys and signatures."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sievework.config.duplicates import Near
from sievework.pipelines.dedup.fingerprints import symbols
from sievework.pipelines.kernels import simd
from sievework.pipelines.text.characters import CharacterArrays, get_character_table
from sievework.pipelines.text.shingles import ensure_token, hash_shingles
from sievework.pipelines.text.tokens import mix_bits_inline, scan_text
from sievework.util.kernels import compile_kernel

u8 = np.uint8
u32 = np.uint32
u64 = np.uint64

PERMUTATION_COUNT = 256
BAND_COUNT = 16
_PERMUTATIONS_PER_HALF = PERMUTATION_COUNT // 2
_MIN_RECALL = 0.99  # of the pairs whose similarity equals the threshold
_BAND_MULTIPLIER = u64(0x9E3779B97F4A7C15)


class Permutations(NamedTuple):
    """Permutation `i` maps a 32-bit hash `x` to `multipliers[i] * x + increments[i]`."""

    multipliers: NDArray[u32]
    increments: NDArray[u32]


class SegmentBuffers(NamedTuple):
    """The texts of the segments of some records, in the form that the kernels read."""

    data: NDArray[u8]
    byte_offsets: NDArray[np.int32]  # of each segment in `data`, followed by the end
    record_offsets: NDArray[np.int64]  # each record's first segment, followed by the count
    needs_sketch: NDArray[np.bool_]  # for each segment: it is compared by similarity


class Sketches(NamedTuple):
    values: NDArray[u8]  # for each record, one byte per permutation
    bands: NDArray[u64]
    signatures: NDArray[u32]  # see `symbols`
    segment_hashes: NDArray[u64]  # of each segment's words and symbols
    needs_nfc: NDArray[np.bool_]  # for each segment: NFC may change it


@cache
def get_permutations() -> Permutations:
    """Return the permutations of datasketch's `affine32` scheme, for its default seed."""
    generator = np.random.RandomState(1)
    multipliers = generator.randint(0, 1 << 31, PERMUTATION_COUNT, dtype=u32) * u32(2) + u32(1)
    return Permutations(multipliers, generator.randint(0, 1 << 32, PERMUTATION_COUNT, dtype=u32))


def compute_band_size(threshold: float) -> int:
    """Return the largest band size at which LSH has _MIN_RECALL for pairs at `threshold`."""
    sizes = range(1, PERMUTATION_COUNT // BAND_COUNT + 1)
    return max(size for size in sizes if 1 - (1 - threshold**size) ** BAND_COUNT >= _MIN_RECALL)


@njit(inline="always")
def _finalize_murmur3(value: u32) -> u32:
    """Apply MurmurHash3's finaliser, as datasketch does before it permutes."""
    value = u32(u32(value ^ (value >> u32(16))) * u32(0x85EBCA6B))
    value = u32(u32(value ^ (value >> u32(13))) * u32(0xC2B2AE35))
    return u32(value ^ (value >> u32(16)))


@compile_kernel
def compute_minhash(
    hashes: NDArray[u32], multipliers: NDArray[u32], increments: NDArray[u32], minima: NDArray[u32]
) -> None:
    """Write datasketch's MinHash of `hashes` to `minima`. `hashes` is overwritten."""
    for index in range(len(hashes)):
        hashes[index] = _finalize_murmur3(hashes[index])
    for start in range(0, len(minima), simd.LANE_COUNT):
        simd.compute_permuted_minima(minima, start, multipliers, increments, hashes)


@compile_kernel
def _add_segment_minima(
    shingles: NDArray[u64],
    coefficients: Permutations,
    half_hashes: NDArray[u32],
    minima: NDArray[u32],
    record_minima: NDArray[u32],
) -> None:
    """Hash the minima of one segment's `shingles` into `record_minima`.

    Two records then agree in a permutation only if each pair of their segments does. The estimate
    is thus the product of the segments' similarities, whatever the length of each segment.
    `half_hashes` and `minima` are scratch space.
    """
    multipliers, increments = coefficients
    # Each half of the permutations reads its own 32 bits of a shingle's hash. With a single 32-bit
    # hash, collisions would merge short texts: thousands of pairs among ten million.
    for half in range(2):
        for index in range(len(shingles)):
            half_hashes[index] = u32(shingles[index] >> u64(32 * half))
        start, end = half * _PERMUTATIONS_PER_HALF, (half + 1) * _PERMUTATIONS_PER_HALF
        compute_minhash(
            half_hashes, multipliers[start:end], increments[start:end], minima[start:end]
        )
    for index in range(PERMUTATION_COUNT):
        record_minima[index] = u32(record_minima[index] * u32(0x85EBCA6B)) + minima[index]


@compile_kernel
def _write_sketch(
    minima: NDArray[u32], band_size: int, values: NDArray[u8], bands: NDArray[u64]
) -> None:
    """Reduce one record's `minima` to a byte each in `values`, and to the keys in `bands`."""
    for index in range(PERMUTATION_COUNT):
        # Use the high byte: the low byte depends only on the low byte of the shingle's hash.
        values[index] = u32(minima[index] * u32(0x9E3779B1)) >> u32(24)
    for band in range(BAND_COUNT):
        key = u64(band + 1)
        for index in range(band_size):
            key = key * _BAND_MULTIPLIER + u64(minima[index * BAND_COUNT + band])
        bands[band] = mix_bits_inline(key)


@compile_kernel
def _sketch_records(
    segments: SegmentBuffers,
    table: CharacterArrays,
    coefficients: Permutations,
    shingle_size: int,
    band_size: int,
    output: Sketches,
) -> None:
    """Fill `output`. With a `band_size` of 0, its `values` and `bands` are not computed."""
    data, byte_offsets, record_offsets, needs_sketch = segments
    values, bands, signatures, segment_hashes, needs_nfc = output
    max_length = 0
    for segment in range(len(needs_sketch)):
        max_length = max(max_length, byte_offsets[segment + 1] - byte_offsets[segment])
    capacity = max_length // 2 + 2
    tokens, shingles = np.empty(capacity, u64), np.empty(capacity, u64)
    half_hashes = np.empty(capacity, u32)
    minima, record_minima = np.empty(PERMUTATION_COUNT, u32), np.empty(PERMUTATION_COUNT, u32)
    unused_signature = np.zeros(symbols.SIGNATURE_WIDTH, u32)
    for row in range(len(signatures)):
        signature = signatures[row]
        signature[: symbols.SAMPLE_START] = 0
        signature[symbols.SAMPLE_START :] = symbols.EMPTY_SAMPLE
        record_minima[:] = 0
        for segment in range(record_offsets[row], record_offsets[row + 1]):
            text = data[byte_offsets[segment] : byte_offsets[segment + 1]]
            is_sketched = needs_sketch[segment]
            scan = scan_text(text, table, tokens)
            needs_nfc[segment] = scan.needs_nfc
            token_count = ensure_token(text, tokens, scan.token_count)
            # A shingle size of 0 only mixes `tokens`, as `hash_words` and `hash_symbols` require.
            shingle_count = hash_shingles(
                tokens, token_count, shingle_size if is_sketched else 0, shingles
            )
            word_hash = symbols.hash_words(tokens, token_count)
            sample_signature = signature if is_sketched else unused_signature
            symbol_hash, unwrapped_hash = symbols.hash_symbols(scan, tokens, sample_signature)
            segment_hashes[segment] = word_hash + symbol_hash
            for index, value in enumerate((word_hash, symbol_hash, unwrapped_hash)):
                signature[index] = u32(mix_bits_inline(u64(signature[index]) + value))
            if is_sketched and band_size:
                _add_segment_minima(
                    shingles[:shingle_count],
                    coefficients,
                    half_hashes[:shingle_count],
                    minima,
                    record_minima,
                )
        if band_size:
            _write_sketch(record_minima, band_size, values[row], bands[row])


def compute_sketches(segments: SegmentBuffers, settings: Near, with_minhash: bool) -> Sketches:
    """Return the sketches of the records in `segments`.

    Without `with_minhash`, the result's `values` and `bands` have no rows.
    """
    record_count, segment_count = len(segments.record_offsets) - 1, len(segments.needs_sketch)
    sketch_count = record_count if with_minhash else 0
    output = Sketches(
        values=np.empty((sketch_count, PERMUTATION_COUNT), u8),
        bands=np.empty((sketch_count, BAND_COUNT), u64),
        signatures=np.empty((record_count, symbols.SIGNATURE_WIDTH), u32),
        segment_hashes=np.empty(segment_count, u64),
        needs_nfc=np.empty(segment_count, bool),
    )
    band_size = compute_band_size(settings.threshold) * with_minhash
    table = tuple(get_character_table())
    _sketch_records(segments, table, get_permutations(), settings.shingle, band_size, output)
    return output
