"""Redacts a batch: its columns, its ids, and its metadata for the ledger."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config
from sievework.config.redaction import Strategy
from sievework.pipelines.batch import Batch, RedactedValue
from sievework.pipelines.steps.redact.copies import KnownValues, is_distinctive
from sievework.pipelines.steps.redact.short_values import find_in_keys, find_in_labels
from sievework.pipelines.steps.redact.values import FIELD_DETECTOR, Finding, ValueRedactor
from sievework.pipelines.text.prose import list_prose_columns
from sievework.store import arrays, columns, ids, layouts, ledger
from sievework.store.json_values import JSON, make_json_array
from sievework.store.layouts import LAYOUT

_DOCUMENT_STEM = re.compile(r"(?i)[^/]+(?=\.(?:txt|md|markdown|x?html?)(?:\.\w+)?$)")
_UNSUPPORTED_SCRIPTS = (
    r"[\p{Cyrillic}\p{Arabic}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Thai}\p{Devanagari}\p{Hebrew}]{2}"
)


def apply_redaction(batch: Batch, config: Config) -> Batch:
    """Return `batch` without the identifiers that `config.redact` selects."""
    return Redaction(config).redact_batch(batch)


class Redaction:
    """Redacts one batch. It collects findings by row index, so each batch needs a new instance."""

    def __init__(self, config: Config, decodes_json: bool = True) -> None:
        assert config.redact
        self._settings, self._secret = config.redact, config.secret
        self._redactor = ValueRedactor(config, decodes_json)
        self._finder, self._replacer = self._redactor.finder, self._redactor.replacer

    def redact_batch(self, batch: Batch) -> Batch:
        """Redact the rows and the metadata of `batch`, and add the findings to its metadata."""
        batch = replace(batch, rows=self._redact_rows(batch)).with_metadata(
            source=self._redact_sources(arrays.combine_chunks(batch.metadata["source"])),
            file=_map_distinct_values(batch.metadata["file"], self.redact_urls),
            layout=_map_distinct_values(batch.metadata[LAYOUT], self._redact_layouts),
            raw=pa.nulls(len(batch), pa.binary()),
        )
        return self._apply_findings(batch)

    def redact_step_output(
        self, batch: Batch, previous_texts: pa.Array[Any], new_columns: list[str]
    ) -> Batch:
        """Redact a later step's output: `new_columns`, and texts other than `previous_texts`."""
        rewritten_texts = pc.if_else(pc.not_equal(batch.text, previous_texts), batch.text, None)
        outputs = {"text": rewritten_texts} | {name: batch.rows[name] for name in new_columns}
        redacted_columns = {
            name: self._redactor.redact_column(name, column) for name, column in outputs.items()
        }
        texts = pc.coalesce(redacted_columns.pop("text"), batch.rows["text"])
        return self._apply_findings(batch.with_rows(text=texts, **redacted_columns))

    def is_clean(self, field_name: str, value: Any) -> bool:
        """Return whether the JSON value `value` would be unchanged in the field `field_name`."""
        column = make_json_array([value])
        return self._redactor.redact_column(field_name, column) is column

    def redact_urls(self, urls: list[str]) -> list[str]:
        """Redact the URLs of input files.

        A document is often named after its subject, which no rule detects. With `redact.models`,
        the stem of every document's file name is therefore replaced.
        """
        if self._settings.models:
            urls = [
                _DOCUMENT_STEM.sub(lambda stem: self._make_suffix(stem[0]) or "[FILE]", url)
                for url in urls
            ]
        return self.redact_labels(urls, use_models=False)

    def redact_labels(self, labels: list[str], use_models: bool = True) -> list[str]:
        """Redact `labels`, such as file names. A changed label gets a unique suffix."""
        spans_by_index = find_in_labels(self._finder, labels, use_models)
        return [
            self._replacer.apply(label, spans_by_index[index]) + self._make_suffix(label)
            if index in spans_by_index
            else label
            for index, label in enumerate(labels)
        ]

    def _redact_rows(self, batch: Batch) -> pa.Table:
        """Redact the other columns, then prose, then ids, since each uses the earlier findings.

        A value that was detected by its field's name is also removed from the prose of its row.
        """
        rows, names = batch.rows, batch.rows.column_names
        prose_names = dict.fromkeys(["text", *list_prose_columns(rows, batch.model)])
        other_names = [name for name in names if name != "id" and name not in prose_names]
        redacted_columns = {name: self._redact_column(name, rows[name], {}) for name in other_names}
        field_values = self._redactor.collect_values(
            lambda _row, finding: (
                finding.span.detector == FIELD_DETECTOR and is_distinctive(finding.value)
            )
        )
        for name in prose_names:
            redacted_columns[name] = self._redact_column(name, rows[name], field_values)
        redacted_columns["id"] = self._redact_ids(arrays.combine_chunks(rows["id"]))
        redacted_names = make_names_distinct(self.redact_labels(names, use_models=False))
        return pa.table([redacted_columns[name] for name in names], names=redacted_names)

    def _redact_column(
        self, name: str, column: pa.ChunkedArray[Any], known_values: KnownValues
    ) -> pa.Array[Any]:
        """Redact `column`, as JSON if the names of its nested fields contain identifiers."""
        if find_in_keys(self._finder, list(_list_nested_field_names(column.type))):
            json_column = columns.widen_array(arrays.combine_chunks(column), JSON)
            return self._redactor.redact_column(name, json_column, known_values)
        return self._redactor.redact_column(name, column, known_values)

    def _redact_ids(self, raw_ids: pa.Array[Any]) -> pa.Array[Any]:
        """Redact `raw_ids`, including copies of any value that was redacted in the same row.

        A changed id gets a suffix, so that the record can still be looked up by its raw id.
        """
        # An id that equals a redacted value is a copy, however short it is.
        known_values = self._redactor.collect_values(
            lambda row, finding: (
                is_distinctive(finding.value) or finding.value == raw_ids[row].as_py()
            )
        )
        redacted_ids = self._redactor.redact_column("id", raw_ids, known_values)
        changed_rows = np.flatnonzero(arrays.to_mask(pc.not_equal(raw_ids, redacted_ids)))
        suffixed_ids = [
            redacted_id + self._make_suffix(raw_id)
            for redacted_id, raw_id in zip(
                redacted_ids.take(changed_rows).to_pylist(),
                raw_ids.take(changed_rows).to_pylist(),
                strict=True,
            )
        ]
        return arrays.combine_chunks(
            arrays.replace_values(redacted_ids, changed_rows, suffixed_ids)
        )

    def _redact_sources(self, sources: pa.Array[Any]) -> pa.Array[Any]:
        """Redact `sources`. A source equal to an identifier field of its row gets that type."""
        redacted_sources = _map_distinct_values(sources, self.redact_labels)
        replacements = {}
        for row, findings in self._redactor.findings.items():
            for finding in findings:
                value = finding.value
                if finding.span.detector == FIELD_DETECTOR and value == sources[row].as_py():
                    placeholder = self._replacer.apply(
                        value, [finding.span._replace(end=len(value))]
                    )
                    replacements[row] = placeholder + self._make_suffix(value)
        rows = sorted(replacements)
        return arrays.combine_chunks(
            arrays.replace_values(redacted_sources, rows, [replacements[row] for row in rows])
        )

    def _redact_layouts(self, row_layouts: list[str]) -> list[str]:
        """Remove the entries of `row_layouts` whose keys contain identifiers."""
        keys = list(set().union(*map(layouts.list_keys, row_layouts)))
        unsafe_keys = {
            keys[index] for index in find_in_labels(self._finder, keys, use_models=False)
        }
        if not unsafe_keys:
            return row_layouts
        return [
            layouts.filter_entries(layout, lambda key: key not in unsafe_keys)
            for layout in row_layouts
        ]

    def _make_suffix(self, value: str) -> str:
        """Return a keyed hash of `value`, or "" without a key: a plain hash confirms a guess."""
        return ids.compute_suffix(value, self._secret) if self._secret else ""

    def _apply_findings(self, batch: Batch) -> Batch:
        batch = self._record_findings(batch)
        batch = self._drop_records(batch)
        return self._tag_unsupported_scripts(batch)

    def _record_findings(self, batch: Batch) -> Batch:
        """Append the findings to the metadata column `redactions` and to `redacted_values`."""
        findings, redactions = self._redactor.findings, batch.metadata["redactions"]
        rows = sorted(findings)
        existing_entries = redactions.take(pa.array(rows, pa.int64())).to_pylist()
        entries = [
            [*(row_entries or ()), *map(self._to_ledger_entry, findings[row])]
            for row, row_entries in zip(rows, existing_entries, strict=True)
        ]
        values = (
            RedactedValue(row, finding.field, finding.value, finding.is_in_text)
            for row in rows
            for finding in findings[row]
        )
        batch = replace(batch, redacted_values=(*batch.redacted_values, *values))
        return batch.with_metadata(redactions=arrays.replace_values(redactions, rows, entries))

    def _to_ledger_entry(self, finding: Finding) -> dict[str, str | int | None]:
        trace = self._replacer.compute_trace(finding.span.type, finding.value)
        return {"field": finding.field, **finding.span._asdict(), "trace": trace}

    def _drop_records(self, batch: Batch) -> Batch:
        """Drop the rows that the strategy `record` applies to, or that `sentence` left empty."""
        # This also overrides a filter's reason, under which the content would be stored.
        is_storable = ~arrays.is_in(batch.metadata["verdict"], [ledger.QUARANTINED])
        is_storable &= ~arrays.is_in(batch.metadata["reason"], [ledger.DELETE])
        is_sensitive = self._find_rows_with_strategy("record", len(batch)) & is_storable
        batch = batch.with_metadata_where(
            is_sensitive, verdict=ledger.DROPPED, reason=ledger.SENSITIVE
        )
        is_shortened = self._find_rows_with_strategy("sentence", len(batch))
        if not is_shortened.any():
            return batch
        texts: pa.Array[Any] = batch.text
        is_empty = arrays.is_in(pc.utf8_trim_whitespace(texts), [""])
        return batch.reject(is_shortened & is_empty, "empty")

    def _find_rows_with_strategy(self, strategy: Strategy, row_count: int) -> arrays.Mask:
        """Return a mask of the rows that have a finding to which `strategy` applies."""
        row_mask, get_strategy = np.zeros(row_count, bool), self._replacer.get_strategy
        if strategy in (self._settings.strategy, *self._settings.strategies.values()):
            for row, findings in self._redactor.findings.items():
                row_mask[row] = any(
                    get_strategy(finding.span.type) == strategy for finding in findings
                )
        return row_mask

    def _tag_unsupported_scripts(self, batch: Batch) -> Batch:
        """Tag the rows with text in a script that no model in `redact.models` supports."""
        if not (models := self._settings.models):
            return batch
        patterns = [_UNSUPPORTED_SCRIPTS]
        if not models.zh:
            patterns.append(r"\p{Han}")
        if not models.en:
            patterns.append(r"\p{Latin}")
        texts: pa.Array[Any] = batch.text
        is_unchecked = arrays.to_mask(pc.match_substring_regex(texts, "|".join(patterns)))
        return batch.tag(is_unchecked, "names_unchecked")


def make_names_distinct(names: list[str]) -> list[str]:
    """Append a number to each repeated item of `names`, since redaction can make two equal."""
    distinct_names: dict[str, None] = {}
    for name in names:
        distinct_name = f"{name} {len(distinct_names) + 1}" if name in distinct_names else name
        distinct_names[distinct_name] = None
    return list(distinct_names)


def _map_distinct_values(
    column: pa.Array[Any] | pa.ChunkedArray[Any], transform: Callable[[list[str]], list[str]]
) -> pa.Array[Any]:
    """Map the string column `column` by calling `transform` once, with its distinct values."""
    encoded_column = arrays.combine_chunks(column).dictionary_encode()
    return pa.array(transform(encoded_column.dictionary.to_pylist()), pa.string()).take(
        encoded_column.indices
    )


def _list_nested_field_names(data_type: pa.DataType) -> Iterator[str]:
    for index in range(data_type.num_fields):
        yield data_type.field(index).name
        yield from _list_nested_field_names(data_type.field(index).type)
