import gzip
import struct
from compression import zstd

import brotli
import pytest

import sievework

PAGE = "<p>café</p>".encode()


def make_record(
    record_type, block, content_type="application/http; msgtype=response", url="http://a.test/"
):
    header = (
        f"WARC/1.0\r\nWARC-Type: {record_type}\r\nWARC-Record-ID: <urn:uuid:{len(block)}>\r\n"
        f"WARC-Target-URI: <{url}>\r\nContent-Type: {content_type}\r\n"
        f"Content-Length: {len(block)}\r\n\r\n"
    )
    return header.encode() + block + b"\r\n\r\n"


def make_response(body, *headers, line_end="\r\n"):
    return make_record(
        "response", line_end.join(["HTTP/1.1 200 OK", *headers, "", ""]).encode() + body
    )


def encode_chunked_body(data):
    return b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data)


def preview_archive(workspace, content, name="a.warc", **settings):
    return list(
        sievework.preview(workspace.write_file(name, content), preset="dedup", set=settings)
    )


ARCHIVE = (
    make_record("request", b"GET / HTTP/1.1\r\n\r\n")
    + make_record(
        "response",
        b"HTTP/1.1 404 Gone\r\nContent-Type: text/html; charset=latin-1\r\n\r\n<p>caf\xe9</p>",
    )
    + make_record("conversion", "文本".encode(), "text/plain")
)
COMPRESSIONS = [("a.warc", bytes), ("a.warc.gz", gzip.compress)]


@pytest.mark.parametrize(("name", "compress"), COMPRESSIONS)
def test_responses_and_conversions_become_records(workspace, name, compress):
    response, conversion = preview_archive(workspace, compress(ARCHIVE), name)
    assert (response.text, conversion.text) == ("café", "文本")
    assert (response.columns["http_status"], response.columns["url"]) == (404, "http://a.test/")


@pytest.mark.parametrize(("name", "compress"), COMPRESSIONS)
def test_truncated_archive_is_refused(workspace, name, compress):
    with pytest.raises(sievework.UsageError, match="truncated"):
        preview_archive(workspace, compress(ARCHIVE)[:-12], name)


CHUNKED, GZIP = "Transfer-Encoding: chunked", "Content-Encoding: gzip"


@pytest.mark.parametrize(
    "response",
    [
        make_response(encode_chunked_body(gzip.compress(PAGE)), CHUNKED, GZIP),
        make_response(brotli.compress(PAGE), "Content-Encoding: br"),
        make_response(PAGE, CHUNKED, GZIP),
        make_response(PAGE, "Content-Encoding: br"),
        make_response(gzip.compress(PAGE), CHUNKED, GZIP),
        make_response(PAGE, "Content-Type: text/html", line_end="\n"),
        make_response("<p>café</p>".encode("gbk"), 'Content-Type: text/html; charset="gbk"'),
    ],
    ids=["encoded", "brotli", "stale", "stale-brotli", "stale-chunks", "bare-lf", "quoted-charset"],
)
def test_response_body_is_decoded_by_its_actual_encoding(workspace, response):
    assert [record.text for record in preview_archive(workspace, response)] == ["café"]


def test_corrupted_response_is_quarantined_and_next_is_read(workspace):
    corrupted_response = make_response(gzip.compress(PAGE)[:10] + bytes(range(40)), GZIP)
    records = preview_archive(workspace, corrupted_response + make_response(PAGE))
    assert [record.reason for record in records] == ["bad_response", None]


def test_large_media_and_crawler_logs_are_skipped(workspace):
    video = make_response(bytes(1 << 20), "Content-Type: video/mp4")
    log = make_record(
        "resource", b"Saving", "text/plain", "metadata://gnu.org/software/wget/warc/wget.log"
    )
    records = preview_archive(
        workspace, video + make_response(PAGE) + log, **{"input.max_record_bytes": "1KB"}
    )
    assert [record.text for record in records] == ["café"]


@pytest.mark.parametrize("compress_dictionary", [bytes, zstd.compress])
def test_zstd_archive_is_read_with_embedded_dictionary(workspace, compress_dictionary):
    records = [make_response(b"<p>page %d</p>" % index) for index in range(200)]
    dictionary = zstd.train_dict(records, 2000)
    dictionary_bytes = compress_dictionary(dictionary.dict_content)
    frames = [zstd.compress(record, zstd_dict=dictionary) for record in records]
    archive = (
        struct.pack("<II", 0x184D2A5D, len(dictionary_bytes)) + dictionary_bytes + b"".join(frames)
    )
    assert preview_archive(workspace, archive, "a.warc.zst")[-1].text == "page 199"
