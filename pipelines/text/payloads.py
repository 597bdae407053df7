"""Hashes the parts of records that must be equal in duplicates: tool calls, media and labels."""

from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from sievework.pipelines.text.characters import mix_bits
from sievework.pipelines.text.leaves import ITEM, Location, Path, Traversal
from sievework.pipelines.text.prose import Leaf, Prose, list_prose_columns
from sievework.pipelines.text.record_model import PROSE_TYPES, SPEAKER_ROLES, Part, fold_name
from sievework.store import arrays, columns
from sievework.store.json_values import MAX_EXACT_INTEGER

Hashes = NDArray[np.uint64]
_TURN_FIELDS = ("messages", "conversations", "conversation")


class _Seed(IntEnum):
    """Gives values of different types different hashes."""

    TEXT = 1
    NUMBER = 2
    BOOLEAN = 3
    EMPTY_LIST = 4


def hash_payloads(rows: pa.Table, prose: Prose, compares_unknown: arrays.Mask) -> Hashes:
    """Return a hash for each row, which is 0 if it has no payload.

    It is a sum over leaves, so neither key order nor a column's type affects it. A null is the
    same as an absent key, 1 as 1.0, and a string that holds JSON as its parsed value. In the rows
    set in `compares_unknown`, unclassified fields are also hashed.
    """
    hasher = _PayloadHasher(prose, len(rows))
    hasher.add_prose_fields()
    hasher.add_other_fields(rows, compares_unknown)
    return hasher.payload_sums + hasher.unknown_sums * compares_unknown


class _PayloadHasher:
    """Sums leaf hashes per row, separately for payload fields and for unclassified fields."""

    def __init__(self, prose: Prose, row_count: int) -> None:
        self.payload_sums, self.unknown_sums = np.zeros((2, row_count), np.uint64)
        self._prose = prose

    def add_prose_fields(self) -> None:
        """Add the payload inside prose fields, such as tool calls and non-standard roles."""
        prose = self._prose
        for leaf in prose.leaves[Part.PAYLOAD]:
            self._add_leaf(self.payload_sums, leaf)
        for leaf in prose.leaves[Part.TURN_METADATA]:
            self._add_leaf(self.payload_sums, leaf.filter(~prose.is_within_turn(leaf.location)))
        for part, standard_labels in (
            (Part.SPEAKER, SPEAKER_ROLES),
            (Part.CONTENT_TYPE, PROSE_TYPES),
        ):
            for leaf in prose.leaves[part]:
                is_standard = arrays.is_in(leaf.to_lower_case(), list(standard_labels))
                self._add_leaf(self.payload_sums, leaf.filter(~is_standard))
        for location in prose.empty_lists:
            self._visit_empty_lists(location)

        def visit_data(location: Location, values: pa.Array[Any]) -> pa.Array[Any]:
            self._add_leaf(self.payload_sums, Leaf(location, values))
            return values

        for leaf in prose.data:
            Traversal(visit_data, visit_empty_lists=self._add_empty_lists).map_array(*leaf)

    def add_other_fields(self, rows: pa.Table, compares_unknown: arrays.Mask) -> None:
        """Add the payload in the columns of `rows` that hold no prose."""
        model = self._prose.model
        parts = {Part.PAYLOAD, Part.UNKNOWN} if compares_unknown.any() else {Part.PAYLOAD}
        prose_columns = set(list_prose_columns(rows, model))
        traversal = Traversal(self._visit_leaf, visit_empty_lists=self._visit_empty_lists)
        for name in rows.column_names:
            is_compared = model.classify_path((name,)) in parts or model.has_override_below(name)
            if is_compared and name not in prose_columns:
                traversal.map_column(name, rows[name])

    def _get_sums(self, path: Path) -> Hashes | None:
        """Return the sums that the leaf at `path` is added to, or None if it is not compared."""
        sums = {Part.PAYLOAD: self.payload_sums, Part.UNKNOWN: self.unknown_sums}
        part = self._prose.model.classify_path(path)
        return sums.get(part) if isinstance(part, Part) else None

    def _visit_leaf(self, location: Location, values: pa.Array[Any]) -> pa.Array[Any]:
        if (sums := self._get_sums(location.path)) is not None:
            self._add_leaf(sums, Leaf(location, values))
        return values

    def _visit_empty_lists(self, location: Location) -> None:
        # An empty `images` or `tool_calls` is equivalent to an absent field.
        is_nested = len(location.keys) > 1 and location.keys[-1] != "tool_calls"
        if is_nested and (sums := self._get_sums(location.path)) is not None:
            self._add_empty_lists(location, sums)

    def _add_empty_lists(self, location: Location, sums: Hashes | None = None) -> None:
        hashes = np.full(len(location.rows), _Seed.EMPTY_LIST, np.uint64)
        _accumulate_hashes(self.payload_sums if sums is None else sums, location, hashes)

    def _add_leaf(self, sums: Hashes, leaf: Leaf) -> None:
        location, values = leaf.filter(arrays.to_mask(leaf.values.is_valid()))
        if len(values):
            _accumulate_hashes(sums, location, _hash_values(values))


def _accumulate_hashes(sums: Hashes, location: Location, hashes: Hashes) -> None:
    """Combine `hashes` with their path and list indices, and add them to their rows of `sums`."""
    hashes = mix_bits(hashes) + _hash_path(location.path)
    for indices in location.list_indices:
        hashes = mix_bits(hashes) + indices.astype(np.uint64)
    np.add.at(sums, location.rows, mix_bits(hashes))


def _hash_path(path: Path) -> np.uint64:
    """Hash `path`, treating all names for a list of turns as `messages`."""
    field = fold_name(str(path[0]))
    steps = ["messages" if field in _TURN_FIELDS else field]
    steps += ["\1" if step is ITEM else step for step in path[1:]]
    return np.uint64(xxhash.xxh3_64_intdigest("\0".join(steps).encode()))


def _hash_values(values: pa.Array[Any]) -> Hashes:
    """Hash each of `values`. Equal numbers have the same hash, whatever their Arrow type."""
    if pa.types.is_boolean(values.type):
        return mix_bits(
            np.uint64(_Seed.BOOLEAN) + (arrays.to_mask(values).astype(np.uint64) << np.uint64(8))
        )
    if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
        numbers = values.to_numpy()
        hashes = mix_bits(
            (numbers.astype(np.float64) + 0.0).view(np.uint64) + np.uint64(_Seed.NUMBER)
        )
        if pa.types.is_integer(values.type):
            is_inexact_as_float = (numbers > MAX_EXACT_INTEGER) | (numbers < -MAX_EXACT_INTEGER)
            hashes[is_inexact_as_float] = _hash_texts(
                values.filter(is_inexact_as_float).cast(pa.string())
            )
        return hashes
    return _hash_texts(columns.to_text(values))


def _hash_texts(texts: pa.Array[Any]) -> Hashes:
    dictionary_array = texts.dictionary_encode()
    values: list[Any] = dictionary_array.dictionary.cast(pa.binary()).to_pylist()
    hashes = np.array([xxhash.xxh3_64_intdigest(value, _Seed.TEXT) for value in values], np.uint64)
    return np.asarray(hashes[dictionary_array.indices.to_numpy()])
