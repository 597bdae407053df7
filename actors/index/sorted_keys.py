"""Numba kernels that look up a sorted batch of keys in one pass.

`np.searchsorted` would start each search at the full range, and rbloom has no batch lookup.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sievework.util.kernels import compile_kernel

u64 = np.uint64
_KEYS_PER_WORD = 8  # gives a false positive rate of 3%
_LINEAR_SCAN_LENGTH = 8


class BlockedBloomFilter:
    """A Bloom filter that sets four bits of one 64-bit word per key.

    The word index grows with the key, so a sorted batch reads the words sequentially.
    """

    def __init__(self, min_key: int, max_key: int, capacity: int) -> None:
        word_count = capacity // _KEYS_PER_WORD + 1
        self.capacity = capacity
        self._words = np.zeros(word_count + 1, u64)
        self._min_key = u64(min_key)
        self._scale = word_count / (max_key - min_key + 1)

    def add_keys(self, keys: NDArray[u64]) -> None:
        _add_keys(self._words, self._min_key, self._scale, _to_read_only(keys))

    def filter_keys(self, keys: NDArray[u64]) -> NDArray[u64]:
        """Return those of `keys` that may have been added."""
        return _filter_keys(self._words, self._min_key, self._scale, _to_read_only(keys))


def find_key_rows(stored_keys: NDArray[u64], query_keys: NDArray[u64]) -> NDArray[np.int64]:
    """Return the rows of `stored_keys` that equal one of the distinct `query_keys`.

    Both arrays must be sorted.
    """
    return _find_key_rows(_to_read_only(stored_keys), _to_read_only(query_keys))


def _to_read_only(keys: NDArray[u64]) -> NDArray[u64]:
    """Return a contiguous read-only view, so that Numba compiles only one signature."""
    view = np.ascontiguousarray(keys).view()
    view.flags.writeable = False
    return view


@njit(inline="always")
def _locate_bits(key: u64, min_key: u64, scale: float, last_index: int) -> tuple[u64, u64]:
    """Return the index of the word for `key`, and a mask of its four bits in that word."""
    bit, shift_mask = u64(1), u64(63)
    bits = bit << (key & shift_mask) | bit << (key >> u64(6) & shift_mask)
    bits |= bit << (key >> u64(12) & shift_mask) | bit << (key >> u64(18) & shift_mask)
    return u64(min((key - min_key) * scale, last_index)), bits


@compile_kernel
def _add_keys(words: NDArray[u64], min_key: u64, scale: float, keys: NDArray[u64]) -> None:
    for key in keys:
        word_index, bits = _locate_bits(key, min_key, scale, len(words) - 1)
        words[word_index] |= bits


@compile_kernel
def _filter_keys(
    words: NDArray[u64], min_key: u64, scale: float, keys: NDArray[u64]
) -> NDArray[u64]:
    candidates, candidate_count = np.empty(len(keys), u64), u64(0)
    for key in keys:
        word_index, bits = _locate_bits(key, min_key, scale, len(words) - 1)
        candidates[candidate_count] = key
        candidate_count += u64(words[word_index] & bits == bits)
    return candidates[:candidate_count]


@compile_kernel
def _find_key_rows(stored_keys: NDArray[u64], query_keys: NDArray[u64]) -> NDArray[np.int64]:
    """Advance one cursor through `stored_keys`: interpolate, gallop, bisect, and then scan."""
    rows, row = [0][:0], 0  # an empty list whose item type Numba can infer
    row_count = len(stored_keys)
    density = row_count / (stored_keys[-1] - stored_keys[0] + 1.0)
    for key in query_keys:
        if row < row_count and stored_keys[row] < key:  # keys are hashes, so they are uniform
            estimate = int(min(row + (key - stored_keys[row]) * density, row_count - 1))
            step = _LINEAR_SCAN_LENGTH
            while stored_keys[estimate] >= key:
                estimate, step = max(row, estimate - step), 2 * step
            row = estimate
        step = _LINEAR_SCAN_LENGTH
        while row + step < row_count and stored_keys[row + step] < key:
            row, step = row + step, 2 * step
        while step > _LINEAR_SCAN_LENGTH:
            step //= 2
            row += step * (row + step < row_count and stored_keys[row + step] < key)
        window = stored_keys[row : row + _LINEAR_SCAN_LENGTH + 1]
        for index in range(len(window)):  # without branches, which would be mispredicted
            row += window[index] < key
        while row < row_count and stored_keys[row] == key:
            rows.append(row)
            row += 1
    return np.array(rows)
