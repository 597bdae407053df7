"""The hand-written parsers, on corrupted input."""

import csv
import gzip
import io
import json
import random
from unittest import mock

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sievework
from sievework.config.models import Input
from sievework.pipelines.read.formats import flat_json, regular_csv
from sievework.pipelines.read.formats.csv import read_csv
from sievework.pipelines.read.listing import InputFile
from sievework.pipelines.read.source import ReadContext
from sievework.pipelines.read.values import to_table

strings = st.text(
    st.sampled_from('ab "\\/\n\t\x00é好😀,}]{') | st.characters(codec="utf-8"), max_size=50
)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | strings,
    lambda child_strategy: (
        st.lists(child_strategy, max_size=2) | st.dictionaries(strings, child_strategy, max_size=2)
    ),
    max_leaves=4,
)
rows = st.fixed_dictionaries(
    {"text": strings},
    optional={"名": strings | st.none(), "n": st.integers(), "x": values, "": strings},
)


def corrupt_bytes(data, generator):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        offset = generator.randrange(len(data) + 1)
        replacements = [
            b"",
            b"\xff",
            b"\\u",
            b"\\ud83d",
            b"null",
            b'"text":1,',
            *(bytes([byte]) for byte in b'"\\,:{}[] \r\n\t0;'),
        ]
        data[offset : offset + generator.randint(0, 3)] = generator.choice(replacements)
    return bytes(data)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.lists(rows, min_size=1, max_size=4),
    st.booleans(),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(),
)
def test_json_kernel_matches_general_parser_or_returns_none(rows, ensure_ascii, line_end, seed):
    content = "".join(
        json.dumps(row, ensure_ascii=ensure_ascii) + line_end for row in rows
    ).encode()
    if len({isinstance(row["x"], str) for row in rows if row.get("x") is not None}) < 2:
        assert flat_json.parse_block(content, len(rows))
    generator = random.Random(seed)
    for block in [content, *(corrupt_bytes(content[:-1], generator) + b"\n" for _ in range(60))]:
        if table := flat_json.parse_block(block, block.count(b"\n")):
            assert table == to_table(
                [msgspec.json.decode(line) for line in block.split(b"\n")[:-1]]
            )


def parse_csv(data, batch_bytes, stripe_count=1):
    """Return (rows by line, bad records, line count) and the number of rows that Arrow parsed."""
    file, rows, bad_records, arrow_row_count = (
        InputFile("a.csv", "a.csv", len(data), "", "csv", None),
        [],
        [],
        0,
    )
    for stripe in range(stripe_count):
        read_context = ReadContext(
            file, io.BytesIO(data), Input(), batch_bytes, stripe, stripe_count
        )
        try:
            chunks = list(read_csv(read_context))
        except sievework.UsageError as error:
            return str(error), 0
        for chunk_rows, lines, _, chunk_errors, _ in chunks:
            rows += zip(
                lines,
                chunk_rows if isinstance(chunk_rows, list) else chunk_rows.to_pylist(),
                strict=True,
            )
            bad_records, arrow_row_count = (
                [*bad_records, *chunk_errors],
                arrow_row_count + len(chunk_rows) * (not isinstance(chunk_rows, list)),
            )
    return (
        sorted(rows, key=lambda pair: pair[0]),
        sorted(bad_records),
        read_context.line_count,
    ), arrow_row_count


@pytest.mark.slow
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("names", [["text"], ["text", "b"]])
def test_arrow_csv_reader_matches_general_parser(separator, line_end, names):
    generator, arrow_row_count = random.Random(separator + line_end), 0
    parts = [*"ab好", "text", "```", *' ,;\t"\r\n\0\ufeff\u3000\x1c', "NA", "\\"]
    for _ in range(25):
        stream = io.StringIO(newline="")
        writer = csv.writer(stream, delimiter=separator, lineterminator=line_end)
        writer.writerows([names, *[["x"] * len(names)] * 50])
        header_size = stream.tell()
        for _ in range(30):
            cells = ("".join(generator.choices(parts, k=generator.randrange(6))) for _ in names)
            writer.writerow(cells)
        content = stream.getvalue().encode()
        for data in (
            content,
            content[:header_size] + corrupt_bytes(content[header_size:], generator),
        ):
            with mock.patch.object(regular_csv, "find_record_ends", return_value=None):
                expected, _ = parse_csv(data, 1 << 20)
            actual, row_count = parse_csv(
                data, generator.choice([3, 20, 99]), generator.randint(1, 3)
            )
            assert actual == expected
            arrow_row_count += row_count
    assert arrow_row_count > 50


RECORDS = [
    {"id": str(index), "text": f'Line {index}, "quoted" 好\nand more', "tags": [index]}
    for index in range(6)
]
CSV = "id,text\n" + "".join(
    f'{index},"Line {index}, ""quoted"" 好\nand more"\n' for index in range(6)
)
WARC = (
    "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Type: text/plain\r\n"
    "Content-Length: 5\r\n\r\nHello\r\n\r\n"
)
FILES = {
    "a.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS).encode(),
    "a.json": json.dumps(RECORDS, indent=1).encode(),
    "a.csv": CSV.encode(),
    "b.csv": CSV.encode("utf-16"),
    "a.csv.gz": gzip.compress(CSV.encode(), mtime=0),
    "a.wet": WARC.encode() * 3,
    "a.html": b"<html><head><title>T</title></head><body><p>Some text</p></body></html>",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_corrupted_file_yields_records_or_error_with_file_name(tmp_path, name):
    generator, path = random.Random(name), tmp_path / name
    kept_count = 0
    for _ in range(40):
        content = corrupt_bytes(FILES[name], generator)
        path.write_bytes(content)
        try:
            records = list(sievework.preview(path, preset="dedup"))
        except sievework.UsageError as error:
            assert name in str(error)
            continue
        kept_texts = {record.text for record in records if record.verdict == "kept"}
        kept_count += len(kept_texts)
        assert all(isinstance(text, str) for text in kept_texts)
        if name == "a.jsonl":
            intact_lines = set(content.split(b"\n")) & set(FILES[name].splitlines())
            assert {json.loads(line)["text"] for line in intact_lines} <= kept_texts
    assert kept_count or name == "a.csv.gz"  # gzip's checksum detects almost all corruption
