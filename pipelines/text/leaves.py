"""Traverses nested records: visits the decoded leaves as arrays, and rebuilds what changed.

It descends into structs, lists, maps, JSON columns, and strings that hold JSON.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.pipelines.text import json_strings
from sievework.store import arrays
from sievework.store.json_arrays import split_by_key
from sievework.store.json_values import JSON, decode_json, encode_json

ITEM = None  # in a path, the step from a list to one of its items
Path = tuple[str | None, ...]
Indices = NDArray[np.int64]
_MAX_PATH_LENGTH = 100  # deeper JSON within strings is visited as text
_LABEL_KEYS = frozenset({"key", "name", "field", "label", "type", "system"})
_OPENS_JSON, _IS_WHITESPACE = np.zeros((2, 256), bool)
_OPENS_JSON[list(b"[{")], _IS_WHITESPACE[list(b" \t\r\n")] = True, True


class Location(NamedTuple):
    """The position in the records of each value of an array. All values have the same path."""

    path: Path  # starts with the column's name
    rows: Indices
    list_indices: tuple[Indices, ...] = ()  # for each ITEM of the path
    is_in_string: bool = False  # inside a string value that holds JSON

    @property
    def keys(self) -> tuple[str, ...]:
        """The path without its list steps."""
        return tuple(step for step in self.path if step is not ITEM)

    def take(self, selection: Indices | arrays.Mask | Sequence[int]) -> Location:
        indices = tuple(level[selection] for level in self.list_indices)
        return self._replace(rows=self.rows[selection], list_indices=indices)

    def enter_key(self, key: str) -> Location:
        """Return the location of the field `key` of each value."""
        return self._replace(path=(*self.path, key))

    def enter_lists(self, lengths: Indices) -> Location:
        """Return the location of the items of each value, which are lists of these `lengths`."""
        parent_location = self.take(np.arange(len(lengths)).repeat(lengths))
        indices = (*parent_location.list_indices, _enumerate_within_groups(lengths))
        return parent_location._replace(path=(*self.path, ITEM), list_indices=indices)


type Visitor = Callable[[Location, pa.Array[Any]], pa.Array[Any]]
_Mapper = Callable[[Location, list[Any]], dict[int, Any]]


def _enumerate_within_groups(lengths: Indices) -> Indices:
    """Return `range(length)` for each of `lengths`, concatenated."""
    return np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)


def _ignore_lists(_: Location) -> None:
    pass


@dataclass(frozen=True)
class Traversal:
    """Applies callbacks to the leaves of a column, with one call for each path and type."""

    visit: Visitor
    """Returns its array argument, or new values. Inside JSON, those may have another type."""
    accepts_json: Callable[[Path, Any], bool] = lambda _path, _value: True
    """Receives the parsed value of a string that holds JSON. Returns whether to descend."""
    rename_keys: Callable[[Location, list[str]], list[str]] | None = None
    """Receives the keys of JSON objects, and returns their replacements."""
    visit_empty_lists: Callable[[Location], None] = _ignore_lists
    is_field_name: Callable[[Path, str], bool] | None = None
    """For an entry such as `{key: ssn, value: ...}`, returns whether to visit `value` as `ssn`."""

    def map_column(self, name: str, column: pa.Array[Any] | pa.ChunkedArray[Any]) -> pa.Array[Any]:
        """Return the column `name` with each leaf replaced by the result of `visit`."""
        return self.map_array(
            Location((name,), np.arange(len(column))), arrays.combine_chunks(column)
        )

    def map_array(self, location: Location, array: pa.Array[Any]) -> pa.Array[Any]:
        """Map the leaves of `array`, which is at `location`. Return `array` if none changed."""
        if array.null_count == len(array):
            return array
        if isinstance(array, pa.StructArray):
            return self._map_structs(location, array)
        if pa.types.is_list(array.type) or pa.types.is_map(array.type):
            return self._map_lists(location, array)
        if array.type == JSON:
            assert isinstance(array, pa.ExtensionArray)
            texts = array.storage
            indices = np.flatnonzero(arrays.to_mask(texts.is_valid()))
            mapped_array, _ = self._map_json_texts(location, texts, indices, is_string=False)
            return (
                array
                if mapped_array is texts
                else pa.ExtensionArray.from_storage(JSON, mapped_array)
            )
        if array.type == pa.string() and len(location.path) < _MAX_PATH_LENGTH:
            return self._map_strings(location, array)
        return self.visit(location, array)

    def _map_structs(self, location: Location, array: pa.StructArray) -> pa.Array[Any]:
        names, children = array.type.names, array.flatten()
        mapped_children = [
            self.map_array(location.enter_key(name), child)
            for name, child in zip(names, self._map_entries(location, names, children), strict=True)
        ]
        if all(result is child for result, child in zip(mapped_children, children, strict=True)):
            return array
        return pa.StructArray.from_arrays(mapped_children, names, mask=array.is_null())

    def _map_entries(
        self, location: Location, names: list[str], children: list[pa.Array[Any]]
    ) -> list[pa.Array[Any]]:
        """Return a struct's `children`, after visiting `value` under the label in a sibling."""
        if not (self.is_field_name and "value" in names):
            return children
        values = children[names.index("value")]
        for name, labels in zip(names, children, strict=True):
            if name not in _LABEL_KEYS or labels.type != pa.string():
                continue
            for label in labels.unique().drop_null().to_pylist():
                if self.is_field_name(location.path, label):
                    indices = np.flatnonzero(arrays.is_in(labels, [label]))
                    entry_location = location.take(indices).enter_key(label)
                    mapped_array = self.map_array(entry_location, values.take(indices))
                    values = arrays.replace_values(values, indices, mapped_array)
        return [
            values if name == "value" else child
            for name, child in zip(names, children, strict=True)
        ]

    def _map_lists(self, location: Location, array: pa.Array[Any]) -> pa.Array[Any]:
        offsets, items = arrays.split_lists(array)
        lengths = np.diff(offsets).astype(np.int64)
        if (is_empty := (lengths == 0) & arrays.to_mask(array.is_valid())).any():
            self.visit_empty_lists(location.take(is_empty))
        mapped_items = self.map_array(location.enter_lists(lengths), items)
        if mapped_items is items:
            return array
        arrow_offsets, is_null = pa.array(offsets, pa.int32()), array.is_null()
        if pa.types.is_map(array.type):
            assert isinstance(mapped_items, pa.StructArray)
            keys, values = mapped_items.flatten()
            return pa.MapArray.from_arrays(arrow_offsets, keys, values, mask=is_null)
        return pa.ListArray.from_arrays(arrow_offsets, mapped_items, mask=is_null)

    def _map_strings(self, location: Location, strings: pa.Array[Any]) -> pa.Array[Any]:
        candidate_indices = _find_json_candidates(strings)
        if not len(candidate_indices):
            return self.visit(location, strings)
        mapped_strings, is_json = self._map_json_texts(
            location, strings, candidate_indices, is_string=True
        )
        if not is_json.any():
            return self.visit(location, mapped_strings)
        texts = strings.filter(~is_json)
        visited_texts = self.visit(location.take(~is_json), texts) if len(texts) else texts
        if visited_texts is texts:
            return mapped_strings
        return arrays.combine_chunks(
            arrays.replace_values(mapped_strings, np.flatnonzero(~is_json), visited_texts)
        )

    def _map_json_texts(
        self, location: Location, texts: pa.Array[Any], indices: Indices, is_string: bool
    ) -> tuple[pa.Array[Any], arrays.Mask]:
        """Descend into `texts` at `indices`. Also return a mask of the texts that were decoded."""
        # Each distinct text is parsed once: many records have the same tool definitions.
        dictionary_array = texts.take(indices).dictionary_encode()
        original_texts, codes = (
            dictionary_array.dictionary.to_pylist(),
            dictionary_array.indices.to_numpy(),
        )
        if is_string:
            documents = [self._parse_string(location.path, text) for text in original_texts]
        else:
            documents = list(map(decode_json, original_texts))
        location = location._replace(is_in_string=is_string or location.is_in_string)
        changes = self._broadcast_to_occurrences(location.take(indices), codes)._map_values(
            Location(location.path, np.arange(len(documents)), (), location.is_in_string), documents
        )
        is_decoded = np.zeros(len(texts), bool)
        is_decoded[indices] = np.array([value is not None for value in documents], bool)[codes]
        encode = json_strings.encode_with_original_format if is_string else _encode_compact_json
        encoded_texts = {
            code: encode(value, original_texts[code]) for code, value in changes.items()
        }
        is_changed = np.isin(codes, list(encoded_texts))
        new_texts = [encoded_texts[code] for code in codes[is_changed].tolist()]
        return arrays.replace_values(texts, indices[is_changed], new_texts), is_decoded

    def _parse_string(self, path: Path, text: str) -> Any:
        """Return the parsed `text` if it is JSON that `accepts_json` accepts, or else None."""
        value = json_strings.parse_json(text, _MAX_PATH_LENGTH)
        return value if value is not None and self.accepts_json(path, value) else None

    def _broadcast_to_occurrences(self, occurrences: Location, codes: Indices) -> Traversal:
        """Return a traversal of distinct documents that calls back for each occurrence of a value.

        `codes` holds the index of the document at each of `occurrences`.
        """
        order, counts = codes.argsort(kind="stable"), np.bincount(codes)
        starts = counts.cumsum() - counts

        def expand_location(location: Location) -> tuple[Location, Indices]:
            """Return the location of each occurrence, and the index of its value in `location`."""
            repeat_counts = counts[location.rows]
            source_indices = np.arange(len(repeat_counts)).repeat(repeat_counts)
            outer_location = occurrences.take(
                order[
                    starts[location.rows][source_indices] + _enumerate_within_groups(repeat_counts)
                ]
            )
            indices = (*outer_location.list_indices, *location.take(source_indices).list_indices)
            return location._replace(rows=outer_location.rows, list_indices=indices), source_indices

        def visit_occurrences(location: Location, values: pa.Array[Any]) -> pa.Array[Any]:
            expanded_location, source_indices = expand_location(location)
            repeated_values = (
                values if len(source_indices) == len(values) else values.take(source_indices)
            )
            visited_values = self.visit(expanded_location, repeated_values)
            if visited_values is repeated_values:
                return values
            return visited_values.take(source_indices.searchsorted(np.arange(len(values))))

        def rename_keys(location: Location, keys: list[str]) -> list[str]:
            assert self.rename_keys
            expanded_location, source_indices = expand_location(location)
            renamed_keys = self.rename_keys(
                expanded_location, [keys[index] for index in source_indices.tolist()]
            )
            return [
                renamed_keys[index]
                for index in source_indices.searchsorted(range(len(keys))).tolist()
            ]

        def visit_empty_lists(location: Location) -> None:
            expanded_location, _ = expand_location(location)
            self.visit_empty_lists(expanded_location)

        return replace(
            self,
            visit=visit_occurrences,
            rename_keys=self.rename_keys and rename_keys,
            visit_empty_lists=visit_empty_lists,
        )

    def _map_values(self, location: Location, values: list[Any]) -> dict[int, Any]:
        """Traverse decoded `values`, and return the changed ones by index.

        Dictionaries and lists are modified in place.
        """
        changes: dict[int, Any] = {}
        mappers: dict[type, _Mapper] = {dict: self._map_objects, list: self._map_sequences}
        for value_type, indices in _group_by_type(values).items():
            is_only_type = len(indices) == len(values)
            members = values if is_only_type else [values[index] for index in indices]
            map_group = mappers.get(value_type, self._map_scalars)
            group_changes = map_group(location if is_only_type else location.take(indices), members)
            changes |= {indices[index]: value for index, value in group_changes.items()}
        return changes

    def _map_objects(self, location: Location, objects: list[Any]) -> dict[int, Any]:
        changes = self._rename_keys(location, objects) if self.rename_keys else {}
        changes |= self._map_object_entries(location, objects) if self.is_field_name else {}
        for key, (indices, values) in split_by_key(objects).items():
            parent_location = location if len(indices) == len(objects) else location.take(indices)
            for index, value in self._map_values(parent_location.enter_key(key), values).items():
                parent = changes[indices[index]] = objects[indices[index]]
                parent[key] = value
        return changes

    def _map_object_entries(self, location: Location, objects: list[Any]) -> dict[int, Any]:
        """Visit the `value` of each labelled entry in `objects` under the name of its label."""
        assert self.is_field_name
        indices_by_label = defaultdict(list)
        for index, fields in enumerate(objects):
            for key in sorted(_LABEL_KEYS & fields.keys()) if "value" in fields else ():
                if isinstance(fields[key], str) and self.is_field_name(location.path, fields[key]):
                    indices_by_label[fields[key]].append(index)
        changes = {}
        for label, indices in indices_by_label.items():
            values = [objects[index]["value"] for index in indices]
            entry_location = location.take(indices).enter_key(label)
            for index, value in self._map_values(entry_location, values).items():
                parent = changes[indices[index]] = objects[indices[index]]
                parent["value"] = value
        return changes

    def _rename_keys(self, location: Location, objects: list[Any]) -> dict[int, Any]:
        """Apply `rename_keys` to `objects` in place. A key that collides gets a numeric suffix."""
        assert self.rename_keys
        parent_indices = np.arange(len(objects)).repeat(list(map(len, objects)))
        keys = list(chain.from_iterable(objects))
        renamed_keys = self.rename_keys(location.take(parent_indices), keys)
        new_keys = {key: name for key, name in zip(keys, renamed_keys, strict=True) if key != name}
        changes = {}
        for index, fields in enumerate(objects if new_keys else ()):
            if not new_keys.keys().isdisjoint(fields):
                pairs, changes[index] = list(fields.items()), fields
                fields.clear()
                for key, value in pairs:
                    name = new_keys.get(key, key)
                    fields[f"{name} {len(fields) + 1}" if name in fields else name] = value
        return changes

    def _map_sequences(self, location: Location, lists: list[Any]) -> dict[int, Any]:
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        if not lengths.all():
            self.visit_empty_lists(location.take(lengths == 0))
        item_location = location.enter_lists(lengths)
        parent_indices, changes = np.arange(len(lists)).repeat(lengths), {}
        for index, value in self._map_values(
            item_location, list(chain.from_iterable(lists))
        ).items():
            parent = changes[int(parent_indices[index])] = lists[parent_indices[index]]
            parent[item_location.list_indices[-1][index]] = value
        return changes

    def _map_scalars(self, location: Location, scalars: list[Any]) -> dict[int, Any]:
        try:
            array = pa.array(scalars)
        except OverflowError:  # an integer of over 64 bits is visited as its digits
            array = pa.array(map(str, scalars), pa.string())
        mapped_array = self.map_array(location, array)
        if mapped_array is array:
            return {}
        value_triples = zip(scalars, array.to_pylist(), mapped_array.to_pylist(), strict=True)
        return {
            index: new_value
            for index, (scalar, old_value, new_value) in enumerate(value_triples)
            if new_value != old_value and new_value != str(scalar)
        }


def _find_json_candidates(strings: pa.Array[Any]) -> Indices:
    """Return the indices of the `strings` that start like a JSON array or object.

    The first byte is tested first, because Arrow compiles its pattern at each call.
    """
    data, offsets = arrays.get_utf8_buffers(strings)
    indices = np.flatnonzero((offsets[1:] > offsets[:-1]) & arrays.to_mask(strings.is_valid()))
    first_bytes = data[offsets[indices]]
    is_candidate, is_padded = _OPENS_JSON[first_bytes], _IS_WHITESPACE[first_bytes]
    if is_padded.any():
        padded_strings = strings.take(indices[is_padded])
        is_candidate[is_padded] = arrays.to_mask(
            pc.match_substring_regex(padded_strings, r"^\s*[\[{]")
        )
    return indices[is_candidate]


def _group_by_type(values: list[Any]) -> dict[type, Sequence[int]]:
    """Return the indices of the `values` of each type, excluding None."""
    types = set(map(type, values))
    if len(types) == 1:
        return dict.fromkeys(types - {NoneType}, range(len(values)))
    groups: dict[type, list[int]] = defaultdict(list)
    for index, value in enumerate(values):
        groups[type(value)].append(index)
    return {
        value_type: indices for value_type, indices in groups.items() if value_type is not NoneType
    }


def _encode_compact_json(value: Any, _original: str) -> str | None:
    return None if value is None else encode_json(value).decode()
