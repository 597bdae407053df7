"""Detects whether a tab-separated file is quoted. Many are not, and a text may start with `"`."""

import csv
from collections.abc import Iterator
from itertools import islice

_MAX_RECORD_LINES = 50


class _RecordLines:
    """Feeds one record's lines to `csv.reader`, and keeps those that it consumed."""

    def __init__(self, first_line: str, following_lines: Iterator[str]) -> None:
        self.consumed_lines = [first_line]
        self.is_exhausted = False
        self._following_lines = following_lines

    def __iter__(self) -> Iterator[str]:
        yield self.consumed_lines[0]
        for line in islice(self._following_lines, _MAX_RECORD_LINES - 1):
            self.consumed_lines.append(line)
            yield line
        self.is_exhausted = True


def is_quoted(lines: Iterator[str], column_count: int) -> bool:
    """Read `lines`, which follow the header, until one shows whether cells are quoted."""
    is_likely_unquoted = False
    for line in lines:
        if '"' not in line:
            continue
        record = _RecordLines(line, lines)
        try:
            cells = next(csv.reader(record, delimiter="\t", strict=True))
        except csv.Error:  # if the lines are exhausted, the cause is an unclosed quote
            return record.is_exhausted and not _are_full_rows(record.consumed_lines, column_count)
        if len(record.consumed_lines) > 1:
            if not _are_full_rows(record.consumed_lines, column_count):
                return True
            is_likely_unquoted = True
            continue
        raw_cells = line.rstrip("\r\n").split("\t")
        if len(cells) < len(raw_cells):  # a tab lies between quotes, which may be literal ones
            return len(raw_cells) != column_count
        if any(
            cell != raw_cell and '"' in cell
            for cell, raw_cell in zip(cells, raw_cells, strict=True)
        ):
            return True
        is_likely_unquoted |= any('"' in cell for cell in cells)  # a quoting writer escapes it
    return not is_likely_unquoted


def _are_full_rows(lines: list[str], column_count: int) -> bool:
    """Return whether each of `lines` has `column_count` cells, which is rare inside quotes."""
    is_indented = any(line.startswith("\t") for line in lines[1:])
    tab_counts = {line.count("\t") for line in lines if line.strip()}
    return tab_counts == {column_count - 1} and column_count > 1 and not is_indented
