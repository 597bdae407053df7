"""The content of a report, independent of its output format."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

Style = Literal["", "good", "bad", "quiet"]  # also the CSS class
type CellValue = Cell | str | float | None


class Cell(NamedTuple):
    text: str
    value: float | None = None  # the number that the CSV has in place of `text`
    bar: float | None = None  # the length of a bar, from 0 to 1
    heat: float = 0  # the intensity of the background in a heat map, from 0 to 1
    style: Style = ""

    @classmethod
    def from_value(cls, value: CellValue) -> Cell:
        if isinstance(value, Cell):
            return value
        if isinstance(value, int):
            return cls(f"{value:,}", value)
        return cls(f"{value:.3f}", value) if isinstance(value, float) else cls(value or "")


class Table(NamedTuple):
    name: str  # the HTML anchor, and the stem of the CSV file
    title: str
    description: str
    headers: list[str]
    rows: list[list[Cell]]
    widths: list[float]  # the relative width of each column
    empty_message: str  # replaces a table that has no rows

    @classmethod
    def from_rows(
        cls,
        name: str,
        title: str,
        description: str,
        widths: Mapping[str, float],
        rows: Iterable[Iterable[CellValue]],
        empty_message: str = "None.",
    ) -> Table:
        """Create a table. `widths` maps each column's header to its relative width."""
        cells = [list(map(Cell.from_value, row)) for row in rows]
        return cls(
            name, title, description, list(widths), cells, list(widths.values()), empty_message
        )

    def is_numeric(self, column_index: int) -> bool:
        """Return whether the column has a number and no bar, and is therefore right-aligned."""
        cells = [row[column_index] for row in self.rows]
        has_number = any(cell.value is not None for cell in cells)
        return has_number and all(cell.bar is None for cell in cells)


class Document(NamedTuple):
    title: str
    metadata: dict[str, str]
    totals: dict[str, str]  # the formatted numbers above the tables, by label
    tables: list[Table]


def make_bar_cell(value: float, maximum: float, text: str | None = None) -> Cell:
    """Return a cell with a bar of length `value / maximum`. `text` defaults to `value`."""
    return Cell(f"{value:,}" if text is None else text, value, value / maximum if maximum else 0)


def make_percent_cell(fraction: float | None) -> Cell:
    return Cell("-", style="quiet") if fraction is None else Cell(f"{fraction:.1%}", fraction)
