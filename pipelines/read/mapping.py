"""Maps input columns to the corpus schema, and records each change in the records' layouts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config.models import Input
from sievework.pipelines.read import fields
from sievework.pipelines.read.values import LAYOUT_COLUMN
from sievework.pipelines.text.prose import render_text
from sievework.pipelines.text.record_model import RecordModel, fold_name
from sievework.store import arrays, columns
from sievework.store.arrays import Mask
from sievework.store.json_arrays import to_array
from sievework.store.json_values import JSON, decode_column
from sievework.store.layouts import Operation, Path, format_entry
from sievework.store.tables import CHANGE, CLUSTER, RECORD, TEXT_PARTS, WEIGHT

_RESERVED_NAMES = ("id", "text", TEXT_PARTS, RECORD, CLUSTER, WEIGHT, CHANGE)


class SchemaMapper:
    """Moves values between columns. An export undoes the entries in `layouts` in reverse order."""

    def __init__(self, table: pa.Table, settings: Input, model: RecordModel) -> None:
        self._settings, self._model = settings, model
        # The layout of a row that was not JSON stays null, so it is exported as it is stored.
        self._layouts: pa.Array[Any] = fields.find_values(table, LAYOUT_COLUMN).cast(pa.string())
        self.table = fields.drop_field(table, LAYOUT_COLUMN)
        self._row_count = len(table)

    @property
    def layouts(self) -> pa.Array[Any]:
        return fields.nullify_empty_strings(self._layouts)

    def unify_field_names(self, field_names: Iterable[str], row_mask: Mask | None = None) -> None:
        """Move values from variants of `field_names`, as from `TEXT` or `Text ` to `text`.

        Only rows in `row_mask` that have no value under the exact name are changed.
        """
        field_by_folded_name = {fold_name(field): field for field in field_names}
        for name in self.table.column_names:
            field = field_by_folded_name.get(fold_name(name), name)
            if field == name:
                continue
            table, values = self.table, self.table[name]
            target = table[field] if field in table.column_names else pa.nulls(len(table))
            is_moved = arrays.to_mask(target.is_null()) & arrays.to_mask(values.is_valid())
            if row_mask is not None:
                is_moved &= row_mask
            if not is_moved.any():
                continue
            self._append_layout_entry(is_moved, Operation.MOVE, [name], field)
            merged_values = fields.merge_columns(target, arrays.keep_values_where(values, is_moved))
            remaining_values = arrays.keep_values_where(values, ~is_moved)
            if remaining_values.null_count < len(remaining_values):
                table = columns.set_columns(table, **{name: remaining_values})
            elif field in table.column_names:
                table = table.drop_columns(name)
            else:
                table = table.rename_columns({name: field})
            self.table = columns.set_columns(table, **{field: merged_values})

    def make_rows(self, ids: pa.Array[Any]) -> pa.Table:
        """Return the table with `id` and `text` first, and with no other reserved name."""
        table = fields.drop_field(self.table, self._settings.text)
        if self._settings.id == "id":
            table = self._extract_id(table)
        input_columns = self._rename_reserved_columns(table)
        text, text_parts = self._extract_text()  # recorded last, so that it is undone first
        text_columns = {"text": text} | ({TEXT_PARTS: text_parts} if text_parts else {})
        return pa.table({"id": ids, **text_columns, **input_columns})

    def _append_layout_entry(
        self, row_mask: Mask, operation: Operation, path: Path, argument: str
    ) -> None:
        if row_mask.any():
            entries = pc.if_else(row_mask, format_entry(operation, path, argument), "")
            self._layouts = pc.binary_join_element_wise(self._layouts, entries, "")

    def _rename_reserved_columns(self, table: pa.Table) -> dict[str, pa.ChunkedArray[Any]]:
        """Return the columns of `table`, with each reserved name changed to `input_NAME`."""
        stored_columns: dict[str, pa.ChunkedArray[Any]] = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            stored_name = name
            if name.casefold() in _RESERVED_NAMES:  # SQL engines ignore letter case
                if column.null_count == len(column):
                    continue
                stored_name = f"input_{name.lstrip('_')}"
                while stored_name in stored_columns or stored_name in table.column_names:
                    stored_name += "_"
                # An export's `text` and `id` are the fields that the settings name.
                if name != "text" and (name != "id" or self._settings.id == "id"):
                    has_value = arrays.to_mask(column.is_valid())
                    self._append_layout_entry(has_value, Operation.MOVE, [name], stored_name)
            stored_columns[stored_name] = column
        return stored_columns

    def _extract_id(self, table: pa.Table) -> pa.Table:
        """Return `table` without its scalar ids. Lists and objects stay, since text is lossy."""
        values = fields.find_values(table, "id")
        masks = fields.classify_values(values)
        self._append_layout_entry(masks.is_other_scalar, Operation.PARSE, ["id"], "id")
        is_empty = masks.is_string & arrays.is_in(fields.cast_to_text(values), [""])
        self._append_layout_entry(is_empty, Operation.SET, ["id"], "")
        if not masks.is_container.any():
            return fields.drop_field(table, "id")
        return columns.set_columns(table, id=_select_containers(values, masks.is_container))

    def _extract_text(self) -> tuple[pa.Array[Any], pa.Array[Any] | None]:
        """Return the texts, and the lists and objects that are to be rendered as text, if any."""
        field = self._settings.text
        values = fields.find_values(self.table, field)
        is_container, is_string, is_other_scalar = fields.classify_values(values)
        is_literal_name = np.zeros(self._row_count, bool)  # a dot in `field` is not a path there
        if field in self.table.column_names:
            is_literal_name = arrays.to_mask(self.table[field].is_valid())
        for row_mask, path in ((is_literal_name, [field]), (~is_literal_name, field.split("."))):
            if field != "text":
                self._append_layout_entry(row_mask & is_string, Operation.MOVE, path, "text")
            self._append_layout_entry(row_mask & is_other_scalar, Operation.PARSE, path, "text")
            self._append_layout_entry(row_mask & is_container, Operation.MOVE, path, TEXT_PARTS)
        if not is_container.any():
            return fields.cast_to_text(values), None
        text_parts = _select_containers(values, is_container)
        rendered_text = render_text(pa.table({TEXT_PARTS: text_parts}), self._model)
        assert rendered_text is not None
        has_rendered_text = arrays.to_mask(rendered_text.is_valid())
        return fields.cast_to_text(arrays.keep_values_where(values, ~has_rendered_text)), text_parts


def _select_containers(values: pa.Array[Any], is_container: Mask) -> pa.Array[Any]:
    containers = arrays.keep_values_where(values, is_container)
    # Without the strings of the other rows, the containers may have a single Arrow type.
    return to_array(decode_column(containers)) if containers.type == JSON else containers
