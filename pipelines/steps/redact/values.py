"""Redacts the decoded leaves of columns, and collects the findings of each row."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config
from sievework.config.redaction import MEDICAL_TYPES
from sievework.errors import UsageError
from sievework.pipelines.steps.redact import field_names, integers, short_values
from sievework.pipelines.steps.redact.copies import KnownValues, find_copies
from sievework.pipelines.steps.redact.finder import Finder, SpansByIndex
from sievework.pipelines.steps.redact.replacing import Replacer
from sievework.pipelines.steps.redact.spans import Span, merge_spans
from sievework.pipelines.text.leaves import Location, Path, Traversal
from sievework.pipelines.text.record_model import RecordModel, Role
from sievework.store import arrays

FIELD_DETECTOR = "field"
"""The detector of a value that is an identifier because of the name of its field."""

_PLACEHOLDER = re.compile(rf"\[(?:{'|'.join(MEDICAL_TYPES)})(?:_[0-9A-F]{{10}})?\]")
# Unlike chat turns, these may hold URL parameters or a key, so they are not searched as prose.
_SHORT_FIELDS = frozenset({"query", "context", "question", "problem", "answer", "solution"})
_SCALAR_TYPE_PREDICATES = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_temporal,
)


class Finding(NamedTuple):
    """A value that was redacted."""

    field: str  # its path, with dots between the keys
    span: Span
    value: str
    is_in_text: bool = False  # the field is `text`, or a turn that is rendered into it


class ValueRedactor:
    """Redacts the columns of one batch. With `decodes_json`, it descends into JSON in strings."""

    def __init__(self, config: Config, decodes_json: bool = True) -> None:
        assert config.redact
        self.finder = Finder(config.redact)
        self.replacer = Replacer(config.redact, config.secret)
        self.findings: dict[int, list[Finding]] = defaultdict(list)  # by row index
        self._configured_field_types = config.redact.fields
        self._enabled_types = frozenset(config.redact.enabled_types)
        self._record_model = RecordModel.from_config(config)
        self._decodes_json = decodes_json

    def redact_column(
        self,
        name: str,
        column: pa.Array[Any] | pa.ChunkedArray[Any],
        known_values: KnownValues | None = None,
    ) -> pa.Array[Any]:
        """Return `column` without identifiers or copies of `known_values`, and add to `findings`.

        An array in which nothing changes is returned as the same object.
        """
        return self._build_traversal(known_values or {}).map_column(name, column)

    def collect_values(self, predicate: Callable[[int, Finding], bool]) -> KnownValues:
        """Return the values in `findings` for which `predicate(row_index, finding)` is true."""
        return {
            row: {
                finding.value: finding.span.type for finding in findings if predicate(row, finding)
            }
            for row, findings in self.findings.items()
        }

    def _build_traversal(self, known_values: KnownValues) -> Traversal:
        return Traversal(
            partial(self._redact_leaves, known_values=known_values),
            lambda _path, _value: self._decodes_json,
            rename_keys=self._redact_keys,
            is_field_name=self._is_identifier_field,
        )

    def _find_field_type(self, path: Sequence[str | None]) -> str | None:
        """Return the innermost enabled identifier type that the keys of `path` imply."""
        keys = tuple(filter(None, path))
        types = field_names.list_path_types(keys, self._configured_field_types) if keys else []
        return next((type_name for type_name in types if type_name in self._enabled_types), None)

    def _is_identifier_field(self, parent_path: Path, key: str) -> bool:
        """Return whether `key` implies an identifier type other than that of `parent_path`."""
        field_type = self._find_field_type((*parent_path, key))
        return field_type not in (None, self._find_field_type(parent_path))

    def _redact_keys(self, location: Location, keys: list[str]) -> list[str]:
        distinct_keys = list(dict.fromkeys(keys))
        spans_by_index = short_values.find_in_keys(self.finder, distinct_keys)
        if not spans_by_index:
            return keys
        spans_by_key = {distinct_keys[index]: spans for index, spans in spans_by_index.items()}
        for row, key in zip(location.rows.tolist(), keys, strict=True):
            self._add_findings(row, location, key, spans_by_key.get(key, ()))
        return [
            self.replacer.apply(key, spans_by_key[key]) if key in spans_by_key else key
            for key in keys
        ]

    def _redact_leaves(
        self, location: Location, values: pa.Array[Any], known_values: KnownValues
    ) -> pa.Array[Any]:
        """Redact `values`, which share the path in `location`, according to their Arrow type."""
        field_type = self._find_field_type(location.keys)
        if values.type == pa.string():
            return self._redact_strings(location, values, field_type, known_values)
        if pa.types.is_boolean(values.type):
            return values
        is_binary = pa.types.is_binary(values.type)
        if is_binary and not field_type:
            return self._redact_binary(location, values, known_values)
        if not (is_binary or any(is_type(values.type) for is_type in _SCALAR_TYPE_PREDICATES)):
            raise UsageError(
                f"Redaction cannot search the field `{'.'.join(location.keys)}`, whose type is "
                f"{values.type}. Convert it to a string, binary, number, time, list, struct or "
                "map type."
            )
        if location.is_in_string and (field_type or pa.types.is_integer(values.type)):
            # JSON within a string has no schema, so a placeholder can replace a number.
            texts = pa.array(
                [None if value is None else str(value) for value in values.to_pylist()]
            )
            redacted_values = self._redact_strings(location, texts, field_type, known_values)
            return values if redacted_values is texts else redacted_values
        return self._redact_scalars(location, values, field_type)

    def _redact_binary(
        self, location: Location, values: pa.Array[Any], known_values: KnownValues
    ) -> pa.Array[Any]:
        """Redact the `values` that are valid UTF-8. Others, such as images, stay unchanged."""
        texts = pa.array(map(_decode_utf8, values.to_pylist()), pa.string())
        redacted_values = self._build_traversal(known_values).map_array(location, texts)
        if redacted_values is texts:
            return values
        return arrays.combine_chunks(pc.coalesce(redacted_values.cast(values.type), values))

    def _redact_scalars(
        self, location: Location, values: pa.Array[Any], field_type: str | None
    ) -> pa.Array[Any]:
        """Replace the identifiers in `values`, whose type cannot hold a placeholder, with null."""
        if field_type:
            valid_indices = np.flatnonzero(arrays.to_mask(values.is_valid())).tolist()
            span_by_index = dict.fromkeys(valid_indices, Span(0, 0, field_type, FIELD_DETECTOR))
        else:
            span_by_index = integers.find_identifiers(
                values, location.keys[-1], self._enabled_types
            )
        if not span_by_index:
            return values
        scalars, field = values.to_pylist(), ".".join(location.keys)
        for index, span in span_by_index.items():
            value = str(scalars[index]).removesuffix(".0")
            self.findings[int(location.rows[index])].append(Finding(field, span, value))
        return arrays.keep_values_where(
            values, ~np.isin(np.arange(len(values)), list(span_by_index))
        )

    def _redact_strings(
        self,
        location: Location,
        values: pa.Array[Any],
        field_type: str | None,
        known_values: KnownValues,
    ) -> pa.Array[Any]:
        column_name = location.keys[0]
        is_in_text = column_name == "text" or isinstance(
            self._record_model.classify_path(location.path), Role
        )
        is_prose = (
            is_in_text and column_name.casefold() not in _SHORT_FIELDS and not location.is_in_string
        )
        # `text_indices` maps each value to its item of `texts`, or to -1 for a null.
        if is_prose:
            texts, text_indices = pc.fill_null(values, "").to_pylist(), np.arange(len(values))
        else:  # such values repeat, so each distinct one is searched once
            encoded_values = values.dictionary_encode()
            texts = pc.fill_null(encoded_values.dictionary, "").to_pylist()
            text_indices = pc.fill_null(encoded_values.indices, -1).to_numpy()
        spans_by_index = self._find_spans(location, texts, field_type, is_prose)
        is_candidate = np.isin(text_indices, list(spans_by_index))
        is_candidate |= np.isin(location.rows, list(known_values))
        changed_indices, redacted_texts = [], []
        for index in np.flatnonzero(is_candidate & (text_indices >= 0)).tolist():
            row, text = int(location.rows[index]), texts[text_indices[index]]
            spans = [
                *spans_by_index.get(text_indices[index], ()),
                *find_copies(text, known_values.get(row, {})),
            ]
            if spans := [span for span in merge_spans(spans) if not _is_placeholder(span, text)]:
                self._add_findings(row, location, text, spans, is_in_text)
                changed_indices.append(index)
                redacted_texts.append(self.replacer.apply(text, spans))
        return arrays.combine_chunks(arrays.replace_values(values, changed_indices, redacted_texts))

    def _find_spans(
        self, location: Location, texts: list[str], field_type: str | None, is_prose: bool
    ) -> SpansByIndex:
        """Search `texts` with the method that suits their field."""
        if field_type:
            return {
                index: [Span(0, len(text), field_type, FIELD_DETECTOR)]
                for index, text in enumerate(texts)
                if text
            }
        if is_prose:
            return self.finder.find_spans(texts)
        if location.keys == ("id",):
            return short_values.find_in_ids(self.finder, texts)
        return short_values.find_in_field(self.finder, location.keys[-1], texts)

    def _add_findings(
        self,
        row: int,
        location: Location,
        text: str,
        spans: Iterable[Span],
        is_in_text: bool = False,
    ) -> None:
        field = ".".join(location.keys)
        for span in spans:
            self.findings[row].append(Finding(field, span, text[span.start : span.end], is_in_text))


def _decode_utf8(data: bytes | None) -> str | None:
    """Return `data` as text, or None if it is not valid UTF-8."""
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return None


def _is_placeholder(span: Span, text: str) -> bool:
    """Return whether `span` is within a placeholder, such as `[NAME]`, in `text`.

    The value of a `{key, value}` entry is visited twice, and an input may be redacted already.
    """
    match = _PLACEHOLDER.search(text, max(0, span.start - 1), span.end + 1)
    return bool(match and match.start() <= span.start and span.end <= match.end())
