"""Computes SimHashes over shingles, and their keys in the Hamming distance index."""

from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from sievework.pipelines.text.characters import CharacterArrays, get_character_table, mix_bits
from sievework.pipelines.text.shingles import hash_text_shingles
from sievework.pipelines.text.tokens import mix_bits_inline
from sievework.util.kernels import compile_kernel

u64 = np.uint64
# The first word is the SimHash. Among a million pairs from one template, some are within three bits
# by chance, so three more words must confirm a match.
WORD_COUNT = 4


@compile_kernel
def _hash_segments(
    data: NDArray[np.uint8],
    byte_offsets: NDArray[np.int32],
    table: CharacterArrays,
    shingle_size: int,
    output: NDArray[u64],
) -> None:
    """Write the SimHash words of each segment in `data` to its row of `output`."""
    capacity = np.diff(byte_offsets).max() // 2 + 2
    tokens, shingles = np.empty(capacity, u64), np.empty(capacity, u64)
    for segment in range(len(output)):
        text = data[byte_offsets[segment] : byte_offsets[segment + 1]]
        shingle_count = hash_text_shingles(text, table, shingle_size, tokens, shingles)
        # Each shingle counts once, or a repeated line would determine every bit.
        distinct_shingles = np.unique(shingles[:shingle_count])
        for word in range(WORD_COUNT):
            hashes = mix_bits_inline(distinct_shingles + u64(word))
            majority_bits = u64(0)
            for bit in range(64):
                set_count = u64(0)
                for shingle_hash in hashes:
                    set_count += (shingle_hash >> u64(bit)) & u64(1)
                majority_bits |= u64(2 * set_count > len(hashes)) << u64(bit)
            output[segment, word] = majority_bits


def compute_simhashes(
    data: NDArray[np.uint8],
    byte_offsets: NDArray[np.int32],
    record_offsets: NDArray[np.int64],
    needs_sketch: NDArray[np.bool_],
    shingle_size: int,
) -> NDArray[u64]:
    """Return each record's SimHash words. `SegmentBuffers` describes the array parameters.

    The hashes of a record's segments are combined by XOR, so that their distances add up.
    """
    record_count, segment_count = len(record_offsets) - 1, len(byte_offsets) - 1
    hashes = np.empty((segment_count, WORD_COUNT), u64)
    if segment_count:
        _hash_segments(data, byte_offsets, tuple(get_character_table()), shingle_size, hashes)
    rows = np.arange(record_count).repeat(np.diff(record_offsets))
    # Each hash is rotated by its segment's position, or equal segments would XOR to zero.
    shifts = ((np.arange(len(rows)) - record_offsets[rows]) % 64).astype(u64)[:, None]
    rotated_hashes = hashes << shifts | hashes >> (u64(64) - shifts) % u64(64)
    record_hashes = np.zeros((record_count, WORD_COUNT), u64)
    np.bitwise_xor.at(record_hashes, rows[needs_sketch], rotated_hashes[needs_sketch])
    return record_hashes


def compute_hamming_keys(hashes: NDArray[u64], distance: int) -> NDArray[u64]:
    """Return a row of index keys for each of `hashes`.

    Two hashes within `distance` bits share a key: a hash is divided into `distance + 2` blocks, of
    which at least two must be equal, and each pair of blocks is a key.
    """
    block_count = distance + 2
    bounds = (64 * index // block_count for index in range(block_count + 1))
    block_masks = [(1 << end) - (1 << start) for start, end in pairwise(bounds)]
    pair_masks = np.array([left | right for left, right in combinations(block_masks, 2)], u64)
    return mix_bits((hashes[:, None] & pair_masks) + mix_bits(pair_masks))
