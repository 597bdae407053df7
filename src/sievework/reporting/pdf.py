"""Renders a report as PDF. Lengths are in points."""

import io
import re
from html import escape

from reportlab import platypus
from reportlab.graphics.shapes import Drawing, Rect, String
from reportlab.lib.colors import HexColor, linearlyInterpolatedColor, white
from reportlab.lib.enums import TA_LEFT, TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import cidfonts, pdfmetrics
from reportlab.pdfgen.canvas import Canvas

from sievework.reporting.tables import Cell, Document, Style, Table

_PAGE_WIDTH, _ = A4
_MARGIN = 40
_FRAME_PADDING = 6
_CONTENT_WIDTH = _PAGE_WIDTH - 2 * _MARGIN - 2 * _FRAME_PADDING
_CELL_PADDING = 3
_BAR_OFFSET = 48  # the label is to the left of the bar
_MIN_SECTION_HEIGHT = 110
_MAX_CELL_CHARACTERS = 600
_ALL_CELLS = (0, 0), (-1, -1)
_ACCENT_COLOR = HexColor("#8fb8dc")
_LINE_COLOR = HexColor("#dde2e8")
_TEXT_COLORS = {"": "#1c2530", "good": "#17693b", "bad": "#b3261e", "quiet": "#66717e"}
_CJK_FONT = "STSong-Light"  # one of PDF's standard CJK fonts, which the viewer supplies
_NON_LATIN_TEXT = re.compile("[^\x20-\xff–—‘’“”•…€]+")


def render_pdf(document: Document) -> bytes:
    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont(_CJK_FONT))
    total_rows = [
        [_make_paragraph(value, 18, is_bold=True) for value in document.totals.values()],
        [_make_paragraph(label, style="quiet") for label in document.totals],
    ]
    flowables = [
        _make_paragraph(document.title, 18, is_bold=True, spaceAfter=6),
        *(
            _make_paragraph(f"{name}: {value}", style="quiet")
            for name, value in document.metadata.items()
        ),
        platypus.Table(
            total_rows, _CONTENT_WIDTH / 4, style=[("LEFTPADDING", *_ALL_CELLS, 0)], spaceBefore=12
        ),
        *(flowable for table in document.tables for flowable in _make_section(table)),
    ]

    def draw_footer(canvas: Canvas, _template: platypus.SimpleDocTemplate) -> None:
        canvas.setFont("Helvetica", 7)
        footer = f"{document.title}, page {canvas.getPageNumber()}"
        canvas.drawRightString(_PAGE_WIDTH - _MARGIN, 22, footer)

    stream = io.BytesIO()
    margins = {f"{side}Margin": _MARGIN for side in ("left", "right", "top", "bottom")}
    template = platypus.SimpleDocTemplate(
        stream, pagesize=A4, title=document.title, author="", **margins
    )
    template.build(flowables, onFirstPage=draw_footer, onLaterPages=draw_footer)
    return stream.getvalue()


def _make_section(table: Table) -> list[platypus.Flowable]:
    """Return the flowables for the title, the description and the rows of `table`."""
    heading = [
        _make_paragraph(table.title, 12, is_bold=True, spaceBefore=16, spaceAfter=2),
        _make_paragraph(table.description, style="quiet", spaceAfter=4),
    ]
    if not table.rows:
        return [platypus.KeepTogether([*heading, _make_paragraph(table.empty_message)])]
    return [platypus.CondPageBreak(_MIN_SECTION_HEIGHT), *heading, _make_grid(table)]


def _make_grid(table: Table) -> platypus.Table:
    widths = [_CONTENT_WIDTH * width / sum(table.widths) for width in table.widths]
    alignments = [TA_RIGHT if table.is_numeric(index) else TA_LEFT for index in range(len(widths))]
    header_row = [
        _make_paragraph(header, style="quiet", is_bold=True, alignment=alignment)
        for header, alignment in zip(table.headers, alignments, strict=True)
    ]
    body_rows = [
        [
            _make_cell(cell, widths[index] - 2 * _CELL_PADDING, alignments[index])
            for index, cell in enumerate(row)
        ]
        for row in table.rows
    ]
    style_commands: list[tuple[object, ...]] = [
        ("VALIGN", *_ALL_CELLS, "TOP"),
        ("LINEBELOW", *_ALL_CELLS, 0.4, _LINE_COLOR),
        ("LEFTPADDING", *_ALL_CELLS, _CELL_PADDING),
        ("RIGHTPADDING", *_ALL_CELLS, _CELL_PADDING),
    ]
    for row_index, row in enumerate(table.rows, 1):
        for column_index, cell in enumerate(row):
            if cell.heat:
                position = column_index, row_index
                color = linearlyInterpolatedColor(white, _ACCENT_COLOR, 0, 1, cell.heat)
                style_commands.append(("BACKGROUND", position, position, color))
    return platypus.Table([header_row, *body_rows], widths, style=style_commands, repeatRows=1)


def _make_cell(cell: Cell, width: float, alignment: int) -> platypus.Flowable:
    """Return `cell` as a paragraph, or as a labelled bar that fits `width`."""
    if cell.bar is None:
        text = cell.text[:_MAX_CELL_CHARACTERS]
        return _make_paragraph(text, style=cell.style, alignment=alignment)
    label = String(
        _BAR_OFFSET - 4, 2, cell.text, fontName="Helvetica", fontSize=8, textAnchor="end"
    )
    bar_width = (width - _BAR_OFFSET) * cell.bar
    bar = Rect(_BAR_OFFSET, 1, bar_width, 8, fillColor=_ACCENT_COLOR, strokeColor=None)
    return Drawing(width, 10, label, bar)


def _make_paragraph(
    text: str, font_size: float = 8, style: Style = "", is_bold: bool = False, **options: float
) -> platypus.Paragraph:
    """Return `text` as a paragraph. `options` are attributes of `ParagraphStyle`.

    A character that the fonts cannot encode becomes a space.
    """
    paragraph_style = ParagraphStyle(
        "",
        fontName="Helvetica-Bold" if is_bold else "Helvetica",
        fontSize=font_size,
        leading=font_size * 1.3,
        textColor=_TEXT_COLORS[style],
        **options,
    )
    printable_text = "".join(
        character if character.isprintable() and character <= "\uffff" else " "
        for character in text
    )
    markup = _NON_LATIN_TEXT.sub(rf'<font name="{_CJK_FONT}">\g<0></font>', escape(printable_text))
    return platypus.Paragraph(markup, paragraph_style)
