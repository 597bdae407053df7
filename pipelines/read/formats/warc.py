"""The pages in web archives. Images, scripts and crawler logs are skipped."""

import email.parser
import http.client
import io
import re
from collections.abc import Iterator
from email.message import Message
from types import SimpleNamespace
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

import urllib3

from sievework.pipelines.read.errors import make_truncation_error
from sievework.pipelines.read.formats.html import decode_page, parse_page
from sievework.pipelines.read.source import BadRecord, ReadContext, Row, RowChunk

if TYPE_CHECKING:
    from fastwarc.warc import WarcRecord

_HTML_TYPES = ("text/html", "application/xhtml+xml")
# wget stores its log under metadata://, and crawlers store their lookups under dns:.
_NON_PAGE_SCHEMES = ("metadata:", "dns:", "urn:pageinfo:")
_MAX_HEADER_BYTES = 1 << 18
_HTTP_HEAD = re.compile(
    rb"\s*HTTP/\S+ +(?P<status>\d{3})[^\n]*\n(?P<headers>(?:[^\r\n][^\n]*\n)*+)(?:\r?\n|\Z)"
)
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]+ *(?:;[^\n]*)?\r?\n")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class _HttpHead(NamedTuple):
    headers: Message
    status: int | None = None
    byte_count: int = 0


def read_warc(context: ReadContext) -> Iterator[RowChunk]:
    from fastwarc.warc import ArchiveIterator, WarcRecordType

    page_types = (WarcRecordType.response, WarcRecordType.resource, WarcRecordType.conversion)
    archive = ArchiveIterator(context.stream, parse_http=False, stream_detect=False)
    for record_number, record in enumerate(archive, 1):
        content_length, content = record.content_length, record.reader.read(_MAX_HEADER_BYTES)
        url = (record.headers.get("WARC-Target-URI") or "").strip("<>")
        is_page = (
            context.claim_records(content_length, record_number)
            and record.record_type in page_types
        )
        is_page &= not url.startswith(_NON_PAGE_SCHEMES)
        head = _parse_http_head(record, content) if is_page else None
        if not is_page or (head and not _has_text_content(head.headers)):
            _skip_content(context, record, content_length - len(content))
            continue
        context.check_record_size(content_length)
        content += record.reader.read()
        if len(content) < content_length:
            raise make_truncation_error(context.file.url)
        body = _decode_body(context, head.headers, content[head.byte_count :]) if head else None
        row: Row | BadRecord
        if head is None or body is None:
            row = BadRecord(
                record_number, "bad_response", "Its HTTP response cannot be decoded.", content
            )
        else:
            row = _parse_body(context, record, head.headers, body)
            row |= {"url": url, "date": record.headers.get("WARC-Date"), "http_status": head.status}
        yield RowChunk.from_record(row, record_number, content_length)


def _skip_content(context: ReadContext, record: WarcRecord, remaining_bytes: int) -> None:
    """Read `record` to its end, and raise if it has fewer than `remaining_bytes` left."""
    while data := record.reader.read(context.chunk_bytes):
        remaining_bytes -= len(data)
    if remaining_bytes > 0:
        raise make_truncation_error(context.file.url)


def _parse_http_head(record: WarcRecord, content: bytes) -> _HttpHead | None:
    """Parse the status and headers in `content`. Return None if an HTTP `record` lacks them."""
    if not record.is_http:
        headers = Message()
        headers["Content-Type"] = record.headers.get("Content-Type") or "application/octet-stream"
        return _HttpHead(headers)
    if not (match := _HTTP_HEAD.match(content)):
        return None
    # The parser would take a malformed line as the end of the headers.
    lines = re.findall(rb"(?m)^[\w-]+:.*\n", match["headers"])
    headers = email.parser.HeaderParser().parsestr(b"".join(lines).decode("latin-1"))
    headers.set_default_type("text/html")
    return _HttpHead(headers, int(match["status"]), match.end())


def _has_text_content(headers: Message) -> bool:
    return headers.get_content_type().startswith((*_HTML_TYPES, "text/plain"))


def _decode_body(context: ReadContext, headers: Message, body: bytes) -> bytes | None:
    """Undo the transfer and content encodings of `body`. Return None if it is undecodable binary.

    Many crawlers store the decoded body, but keep the headers that declare it encoded.
    """
    try:
        transfer_encodings = re.findall(r"[\w-]+", headers.get("Transfer-Encoding", "").lower())
        if "chunked" in transfer_encodings and _CHUNK_SIZE.match(body):
            body = _join_http_chunks(body)
        encodings = [*headers.get_all("Content-Encoding", []), *transfer_encodings]
        if encoding := ", ".join(name for name in encodings if name not in ("chunked", "identity")):
            response = urllib3.HTTPResponse(
                io.BytesIO(body), {"Content-Encoding": encoding}, preload_content=False
            )
            body = context.read_document(cast("IO[bytes]", response)) or body
    except http.client.HTTPException, urllib3.exceptions.DecodeError:
        return None if _CONTROL_BYTE.search(body, 0, 1024) else body
    return body


def _join_http_chunks(body: bytes) -> bytes:
    stream = io.BytesIO(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body)
    connection: Any = SimpleNamespace(makefile=lambda _mode: stream)
    response = http.client.HTTPResponse(connection)
    response.begin()
    try:
        return response.read()
    except http.client.IncompleteRead as error:  # crawlers truncate long pages
        if not error.partial:
            raise
        return error.partial


def _parse_body(context: ReadContext, record: WarcRecord, headers: Message, body: bytes) -> Row:
    record_id = (record.headers.get("WARC-Record-ID") or "").strip("<>")
    charset = headers.get_content_charset()
    if headers.get_content_type().startswith(_HTML_TYPES):
        return parse_page(context, record_id, body, charset, is_crawled=True)
    return context.make_document_row(record_id, decode_page(body, charset or "utf-8"))
