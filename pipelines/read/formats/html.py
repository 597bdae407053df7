"""HTML pages, as files and within web archives."""

import contextlib
from collections.abc import Iterator

from sievework.pipelines.read.source import ReadContext, Row, RowChunk
from sievework.pipelines.text.scripts import format_script

_HEADING_SELECTOR = "h1,h2,h3,h4,h5,h6"


def read_html(context: ReadContext) -> Iterator[RowChunk]:
    data = context.read_document(context.stream)
    context.claim_records(len(data), 1)
    row = parse_page(context, context.file.name, data, None, is_crawled=False)
    yield RowChunk.from_record(row, 1, len(data))


def decode_page(data: bytes, charset: str | None) -> str:
    """Decode `data` as UTF-8 if it is valid, else with `charset` or a detected encoding.

    Text in another encoding is almost never valid UTF-8, while `charset` is often wrong.
    """
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding, map_encoding_to_html5

    if not data.isascii():
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    declared_encoding = charset and map_encoding_to_html5(charset, fallback_utf8=False)
    encoding = declared_encoding or detect_encoding(data, from_html_meta=True) or "utf-8"
    return str(bytes_to_str(data, encoding))


def parse_page(
    context: ReadContext, record_id: str, data: bytes, charset: str | None, is_crawled: bool
) -> Row:
    """Extract the text of the page `data`, without menus and footers if `is_crawled`."""
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.html import HTMLTree

    tree, heading_count = HTMLTree.parse(decode_page(data, charset)), 0
    if tree.body:
        heading_count = len(tree.body.query_selector_all(_HEADING_SELECTOR))
        for element in reversed(list(tree.body.query_selector_all("sup,sub"))):  # innermost first
            preceding_text = (element.prev and element.prev.text) or ""
            element.text = format_script(str(element.tag), element.text or "", preceding_text)
    main_text = extract_plain_text(tree, main_content=True) if is_crawled else ""
    row = context.make_document_row(record_id, main_text or extract_plain_text(tree))
    return row | {"title": tree.title or None, "headings": heading_count}
