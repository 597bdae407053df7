"""Joins the row chunks of one or more files into a table, in line order."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from sievework.pipelines.read.listing import InputFile
from sievework.pipelines.read.source import CHUNK_BYTES, MAX_PYTHON_ROWS, BadRecord, Row, RowChunk
from sievework.pipelines.read.values import LAYOUT_COLUMN, to_table
from sievework.store import arrays, columns, ledger
from sievework.store.json_arrays import TooDeepError, is_too_deep


class TableBuilder:
    def __init__(self) -> None:
        self.byte_count = 0
        self.row_count = 0  # including bad records
        self._file_index_by_url: dict[str, int] = {}
        self._tables: list[pa.Table] = []
        self._file_indices: list[int] = []  # of each parsed row
        self._line_numbers: list[int] = []  # of each parsed row
        self._bad_records: list[tuple[int, BadRecord]] = []  # each with its file index
        # Python rows are converted to Arrow while they are still in the CPU cache.
        self._pending_rows: list[Row] = []
        self._pending_bytes = 0
        self._is_json = True
        self._column_count_by_field: dict[str, int] = {}  # Parquet leaf columns

    @property
    def cell_count(self) -> int:
        """Rows times leaf columns, since Arrow allocates a slot for each null too."""
        return self.row_count * sum(self._column_count_by_field.values())

    def add_chunk(self, file: InputFile, chunk: RowChunk) -> None:
        file_index = self._file_index_by_url.setdefault(file.url, len(self._file_index_by_url))
        if self._is_json != (file.format == "json"):
            self._flush_pending_rows()
            self._is_json = not self._is_json
        self.byte_count += chunk.byte_count
        self.row_count += len(chunk.lines) + len(chunk.bad_records)
        if isinstance(chunk.rows, pa.Table):
            self._flush_pending_rows()
            self._add_table(chunk.rows)
        else:
            self._pending_rows += chunk.rows
            self._pending_bytes += chunk.byte_count
        self._file_indices += [file_index] * len(chunk.lines)
        self._line_numbers += chunk.lines
        self._bad_records += [(file_index, record) for record in chunk.bad_records]
        if self._pending_bytes >= CHUNK_BYTES // 2 or len(self._pending_rows) >= MAX_PYTHON_ROWS:
            self._flush_pending_rows()

    def build_tables(self) -> tuple[pa.Table, pa.Table]:
        """Return the rows, with an all-null row for each bad record, and their metadata."""
        self._flush_pending_rows()
        bad_records = [record for _, record in self._bad_records]
        bad_file_indices = [file_index for file_index, _ in self._bad_records]
        file_indices = np.array(self._file_indices + bad_file_indices, np.int64)
        lines = np.array(self._line_numbers + [record.line for record in bad_records], np.int64)
        bad_rows = range(len(self._line_numbers), len(lines))
        null_strings = pa.nulls(len(lines), pa.string())
        null_bytes = pa.nulls(len(lines), pa.binary())
        metadata_columns: dict[str, Any] = {
            "file": pa.array(list(self._file_index_by_url), pa.string()).take(file_indices),
            "line": lines,
            "verdict": arrays.replace_values(
                null_strings, bad_rows, [ledger.QUARANTINED] * len(bad_rows)
            ),
            "reason": arrays.replace_values(
                null_strings, bad_rows, [bad_record.reason for bad_record in bad_records]
            ),
            "detail": arrays.replace_values(
                null_strings, bad_rows, [bad_record.detail for bad_record in bad_records]
            ),
            "raw": arrays.replace_values(
                null_bytes, bad_rows, [bad_record.raw for bad_record in bad_records]
            ),
        }
        metadata = pa.table(metadata_columns)
        if not bad_records:
            return columns.concat_tables(self._tables), metadata
        table = columns.concat_tables(
            [*self._tables, pa.table({LAYOUT_COLUMN: pa.nulls(len(bad_rows))})]
        )
        sorted_indices = np.lexsort((lines, file_indices))
        return table.take(sorted_indices), metadata.take(sorted_indices)

    def _add_table(self, table: pa.Table) -> None:
        if not self._is_json and LAYOUT_COLUMN in table.column_names:
            table = columns.set_columns(table, **{LAYOUT_COLUMN: pa.nulls(len(table), pa.string())})
        column_counts = self._column_count_by_field
        for field in table.schema:
            column_counts[field.name] = max(
                columns.count_columns(field.type), column_counts.get(field.name, 0)
            )
        self._tables.append(table)

    def _flush_pending_rows(self) -> None:
        if not self._pending_rows:
            return
        try:
            self._add_table(to_table(self._pending_rows))
        except TooDeepError:
            self._quarantine_deep_rows()
            self._add_table(to_table(self._pending_rows))
        self._pending_rows, self._pending_bytes = [], 0

    def _quarantine_deep_rows(self) -> None:
        """Move the pending rows that are nested too deeply to the bad records."""
        first_row = len(self._line_numbers) - len(self._pending_rows)
        for index in reversed(range(len(self._pending_rows))):
            if is_too_deep([self._pending_rows[index]]):
                raw_record = json.dumps(self._pending_rows.pop(index), ensure_ascii=False).encode()
                record = BadRecord.from_deep_nesting(
                    self._line_numbers.pop(first_row + index), raw_record
                )
                self._bad_records.append((self._file_indices.pop(first_row + index), record))
