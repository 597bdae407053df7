"""Locates redacted values in bytes, and hashes bytes without them."""

import json
import string
from collections.abc import Iterable

import xxhash

from sievework.store.model import Masks, Ranges

# The mask of a number keeps letters, so that replacing the number with text changes the hash.
_LETTERS_ONLY = bytes(
    byte if byte > 127 or chr(byte) in string.ascii_letters else 0 for byte in range(256)
)


def find_occurrences(data: bytes, value: str) -> list[tuple[int, int]]:
    """Return the ranges of `data` that hold `value`, literally or with JSON's escapes."""
    escaped_value = json.dumps(value)[1:-1]
    encoded_variants = {value, escaped_value, escaped_value.replace("/", r"\/")}
    encoded_variants.add(json.dumps(value, ensure_ascii=False)[1:-1])
    ranges = []
    for variant in map(str.encode, filter(None, encoded_variants)):
        start = data.find(variant)
        while start >= 0:
            ranges.append((start, start + len(variant)))
            start = data.find(variant, start + len(variant))
    return ranges


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """Sort `ranges`, and merge those that overlap or are adjacent."""
    merged_ranges: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged_ranges and start <= merged_ranges[-1][1]:
            merged_ranges[-1] = merged_ranges[-1][0], max(end, merged_ranges[-1][1])
        else:
            merged_ranges.append((start, end))
    return tuple(merged_ranges)


def is_numeric(data: bytes) -> bool:
    """Return whether `data` has no ASCII letter and no non-ASCII byte."""
    return not any(data.translate(_LETTERS_ONLY))


class MaskedHash:
    """The XXH3 of a file's bytes from `offset` on, with the ranges in `masks` zeroed."""

    def __init__(self, offset: int, masks: Masks) -> None:
        self._hasher, self._offset, self._masks = xxhash.xxh3_128(), offset, masks

    def update(self, data: bytes | bytearray) -> None:
        offset, self._offset = self._offset, self._offset + len(data)
        masks = [
            (start, end, is_number)
            for start, end, is_number in self._masks
            if start < self._offset and end > offset
        ]
        if masks:
            data = bytearray(data)
            for start, end, is_number in masks:
                span = slice(max(0, start - offset), end - offset)
                value = data[span]
                data[span] = value.translate(_LETTERS_ONLY) if is_number else bytes(len(value))
        self._hasher.update(data)

    def hexdigest(self) -> str:
        return self._hasher.hexdigest()
