"""Renders a report as HTML, and its tables as CSV."""

import csv
import io
import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from sievework.reporting.tables import Document, Table

_FORMULA_START = re.compile(r"\A(?=\s*[=+\-@＝＋－＠]|[\t\r])")


def render_html(document: Document) -> bytes:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(document._asdict()).encode()


def render_csv(table: Table) -> bytes:
    """Return `table` as CSV, with a BOM from which spreadsheets detect the encoding.

    Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe.
    """
    stream = io.StringIO()
    rows = (
        [_FORMULA_START.sub("'", cell.text) if cell.value is None else cell.value for cell in row]
        for row in table.rows
    )
    csv.writer(stream).writerows([table.headers, *rows])
    return stream.getvalue().encode("utf-8-sig")
