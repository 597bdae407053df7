"""Extracts the ordered passages of chat and instruction records, and renders them as one text."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntFlag
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.pipelines.text.leaves import ITEM, Indices, Location, Path, Traversal, Visitor
from sievework.pipelines.text.record_model import (
    PROSE_KEYS,
    PROSE_TYPES,
    QUESTION_FIELDS,
    SPEAKER_KEYS,
    SPEAKER_ROLES,
    Part,
    RecordModel,
    Role,
    find_rows_with,
    fold_name,
)
from sievework.store import arrays, columns
from sievework.store.tables import TEXT_PARTS

SEPARATOR = "\n\n"
_MEDIA_TYPES = ("image", "image_url", "input_image", "audio", "input_audio", "video", "video_url")
_NO_LABEL, _OTHER_LABEL = -1, -2


class Slot(IntFlag):
    """Distinguishes passages that have the same role."""

    REASONING = 1
    CHOSEN = 2
    REJECTED = 4


class Leaf(NamedTuple):
    """The values of one path and type, with their positions."""

    location: Location
    values: pa.Array[Any]  # without nulls

    def filter(self, mask: arrays.Mask) -> Leaf:
        return self if mask.all() else Leaf(self.location.take(mask), self.values.filter(mask))

    def to_lower_case(self) -> pa.Array[Any]:
        """Return the values as lower-case strings."""
        texts: pa.Array[Any] = columns.to_text(self.values)
        return arrays.combine_chunks(pc.utf8_lower(texts))


class Passages(NamedTuple):
    """Parallel arrays, sorted by row and then in reading order."""

    texts: pa.Array[Any]
    rows: Indices
    roles: NDArray[np.int8]
    slots: NDArray[np.int8]

    def filter(self, mask: arrays.Mask) -> Passages:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def take(self, indices: Indices) -> Passages:
        return Passages(
            self.texts.take(indices), self.rows[indices], self.roles[indices], self.slots[indices]
        )

    def get_offsets(self, row_count: int) -> Indices:
        """Return the index of each row's first passage, followed by the passage count."""
        return self.rows.searchsorted(np.arange(row_count + 1))


def get_byte_lengths(texts: pa.Array[Any]) -> NDArray[np.int32]:
    """Return the size of each of `texts` in bytes, or 0 for a null."""
    return arrays.to_numpy(pc.binary_length(texts))


def _is_structure(model: RecordModel, path: Path, value: Any) -> bool:
    """Return whether `value`, parsed from a string at `path`, is to be traversed.

    In a prose field, only a list of turns or of content parts is traversed. Any other JSON value in
    a prose field is treated as text.
    """
    if not isinstance(model.classify_path(path), Role):
        return True
    if not (type(value) is list and value and all(type(item) is dict for item in value)):
        return False
    if all(item.get("type") in (*PROSE_TYPES, *_MEDIA_TYPES) for item in value):
        return True
    return len(path) == 1 and all(not item.keys().isdisjoint(SPEAKER_KEYS) for item in value)


def make_traversal(model: RecordModel, visit: Visitor) -> Traversal:
    """Return a traversal that treats JSON in prose as text, unless it is a list of turns."""
    return Traversal(visit, accepts_json=partial(_is_structure, model))


def list_prose_columns(rows: pa.Table, model: RecordModel) -> list[str]:
    """Return the sorted names of the columns of `rows` that may hold prose."""
    fields = set(model.list_prose_fields())
    return sorted(name for name in rows.column_names if fold_name(name) in fields)


@dataclass
class Prose:
    """The leaves of the prose fields of `rows`, classified as passages or as other parts."""

    rows: pa.Table
    model: RecordModel

    def __post_init__(self) -> None:
        self.is_chat = self.model.find_chat_rows(self.rows)
        self.leaves: dict[Role | Part, list[Leaf]] = {part: [] for part in (*Role, *Part)}
        self.empty_lists: list[Location] = []
        traversal = replace(
            make_traversal(self.model, self._collect_leaf),
            visit_empty_lists=self.empty_lists.append,
        )
        for name in list_prose_columns(self.rows, self.model):
            traversal.map_column(name, self.rows[name])
        self._speakers = _LabelIndex(self.leaves[Part.SPEAKER], list(SPEAKER_ROLES))
        self._content_types = _LabelIndex(self.leaves[Part.CONTENT_TYPE], PROSE_TYPES)
        self.data: list[Leaf] = []  # at a prose path, but compared for equality
        self.passages, self._is_from_text_parts = self._build_passages()

    def _collect_leaf(self, location: Location, values: pa.Array[Any]) -> pa.Array[Any]:
        is_used, decoded_values = arrays.to_mask(values.is_valid()), values
        if pa.types.is_binary(values.type):
            with contextlib.suppress(pa.ArrowInvalid):  # the bytes are not valid UTF-8
                decoded_values = values.cast(pa.string())
        if self.model.is_chat_only(location.path):
            is_used &= self.is_chat[location.rows]
        self.leaves[self.model.classify_path(location.path)].append(
            Leaf(location, decoded_values).filter(is_used)
        )
        return values

    def is_within_turn(self, location: Location) -> arrays.Mask:
        """Return a mask of the values at `location` that are inside an object with a speaker."""
        return np.asarray(self._speakers.find_labels(location) != _NO_LABEL)

    @cached_property
    def text(self) -> pa.Array[Any]:
        """Each chat record's passages, joined by blank lines. It is null for other rows."""
        passages, row_count = self.passages, len(self.rows)
        has_content = np.zeros(row_count, bool)
        for leaf in (
            *self.leaves[Part.SPEAKER],
            *(leaf for role in Role for leaf in self.leaves[role]),
        ):
            has_content[leaf.location.rows] = True
        has_text_parts = find_rows_with(self.rows, [TEXT_PARTS])
        visible_passages = passages.filter(
            ~has_text_parts[passages.rows] | self._is_from_text_parts
        )
        lists = pa.ListArray.from_arrays(
            pa.array(visible_passages.get_offsets(row_count).astype(np.int32), pa.int32()),
            visible_passages.texts,
            mask=pa.array(~(self.is_chat & has_content), pa.bool_()),
        )
        return arrays.combine_chunks(pc.binary_join(lists, SEPARATOR))

    def _build_passages(self) -> tuple[Passages, arrays.Mask]:
        """Return the passages in reading order, and a mask of those from the TEXT_PARTS column."""
        leaves = [self._assign_roles(leaf, role) for role in Role for leaf in self.leaves[role]]
        if not leaves:
            roles, slots = np.empty((2, 0), np.int8)
            passages = Passages(pa.array([], pa.string()), np.empty(0, np.int64), roles, slots)
            return passages, np.empty(0, bool)
        texts = [leaf.values for leaf, _ in leaves]
        locations = [leaf.location for leaf, _ in leaves]
        counts = [len(location.rows) for location in locations]
        passages = Passages(
            pa.concat_arrays(texts) if len(texts) > 1 else texts[0],
            np.concatenate([location.rows for location in locations]),
            np.concatenate([roles for _, roles in leaves]),
            np.repeat([_get_slot(location) for location in locations], counts).astype(np.int8),
        )
        order = np.lexsort(self._make_sort_keys(locations)[::-1])
        is_text_part = np.repeat([location.path[0] == TEXT_PARTS for location in locations], counts)
        is_sorted = (order[1:] > order[:-1]).all()
        return passages if is_sorted else passages.take(order), is_text_part[order]

    def _assign_roles(self, leaf: Leaf, default_role: Role) -> tuple[Leaf, NDArray[np.int8]]:
        """Return the non-empty passages of `leaf` and their roles. Add its non-prose to `data`."""
        location = leaf.location
        speakers = self._speakers.find_labels(location)
        # _OTHER_LABEL and _NO_LABEL are negative, so they select the last two roles.
        roles = np.array([*SPEAKER_ROLES.values(), Role.PROMPT, default_role], np.int8)[speakers]
        is_prose = self._content_types.find_labels(location, siblings_only=True) != _OTHER_LABEL
        is_prose &= not pa.types.is_binary(leaf.values.type)
        if fold_name(location.keys[0]) == "answer" and default_role is Role.PROMPT:
            is_prose &= (find_rows_with(self.rows, QUESTION_FIELDS) & self.is_chat)[location.rows]
        self.data.append(leaf.filter(~is_prose | (roles == Role.DATA)))
        prose = leaf.filter(is_prose)
        prose = prose._replace(values=columns.to_text(prose.values))
        is_non_empty = get_byte_lengths(prose.values) > 0
        return prose.filter(is_non_empty), roles[is_prose][is_non_empty]

    def _make_sort_keys(self, locations: Sequence[Location]) -> Indices:
        """Return a column of keys for each passage: its row, and each step of its path."""
        fields = self.model.list_prose_fields()
        other_keys = sorted({key for location in locations for key in location.keys[1:]})
        ranks = {key: rank for rank, key in enumerate(dict.fromkeys([*PROSE_KEYS, *other_keys]))}
        depth = 1 + max(len(location.path) for location in locations)
        blocks = []
        for location in locations:
            keys = np.zeros((depth, len(location.rows)), np.int64)
            indices = iter(location.list_indices)
            keys[0], keys[1] = location.rows, fields.index(fold_name(location.keys[0]))
            for level, step in enumerate(location.path[1:], 2):
                keys[level] = next(indices) if step is ITEM else ranks[step]
            blocks.append(keys)
        return np.hstack(blocks)


def _get_slot(location: Location) -> int:
    """Return the `Slot` flags that the keys of `location` imply."""
    keys = [fold_name(key) for key in location.keys]
    preference_slot = {"chosen": Slot.CHOSEN, "rejected": Slot.REJECTED}.get(
        keys[0].partition("_")[0], 0
    )
    return preference_slot | Slot.REASONING * any(
        key.startswith(("reasoning", "thinking")) for key in keys
    )


class _LabelIndex:
    """Finds the label, such as a role, of the object that holds a leaf."""

    def __init__(self, leaves: Sequence[Leaf], known_labels: Sequence[str]) -> None:
        self._entries = []
        for leaf in leaves:
            codes = pc.index_in(leaf.to_lower_case(), pa.array(known_labels))
            self._entries.append((leaf.location, codes.fill_null(_OTHER_LABEL).to_numpy()))

    def find_labels(self, location: Location, siblings_only: bool = False) -> Indices:
        """Return each value's label as an index into `known_labels`, _OTHER_LABEL or _NO_LABEL.

        With `siblings_only`, the label must be in the object that holds the value.
        """
        label_codes = np.full(len(location.rows), _NO_LABEL)
        for label_location, codes in self._entries:
            parent_path = label_location.path[:-1]
            if location.path[: len(parent_path)] != parent_path or not len(codes):
                continue
            if siblings_only and len(location.path) != len(label_location.path):
                continue
            depth = len(label_location.list_indices)
            label_keys, keys = (
                _hash_position(label_location, depth),
                _hash_position(location, depth),
            )
            if np.array_equal(label_keys, keys):
                label_codes = np.where(label_codes >= 0, label_codes, codes)
                continue
            order = label_keys.argsort()
            matches = order.take(label_keys[order].searchsorted(keys), mode="clip")
            label_codes = np.where(
                (label_keys[matches] == keys) & (label_codes < 0), codes[matches], label_codes
            )
        return label_codes


def _hash_position(location: Location, depth: int) -> NDArray[np.uint64]:
    """Hash each value's row and its first `depth` list indices."""
    keys = location.rows.astype(np.uint64)
    for indices in location.list_indices[:depth]:
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + indices.astype(np.uint64)
    return keys


def render_text(rows: pa.Table, model: RecordModel) -> pa.Array[Any] | None:
    """Return the rendered text of each chat record, or None if `rows` has no chat columns."""
    return Prose(rows, model).text if model.is_chat(rows.column_names) else None
