import bz2
import gzip
import json
import lzma
from compression.zstd import ZstdCompressor

import lz4.frame
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Workspace, make_text

import sievework

ROWS = [{"id": "1", "text": 'He said "你好, 世界";\nthen left.'}, {"id": "2", "text": "第二 ]}"}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = 'id,text\n1,"He said ""你好, 世界"";\nthen left."\n2,第二 ]}\n'


def compress_zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def compress_with_long_window(data):
    """Compress `data` with a 2 GiB window, as `zstd --long=31` does for piped input."""
    compressor = ZstdCompressor()
    frame = bytearray(compressor.compress(data) + compressor.flush())
    frame[5] = (31 - 10) << 3  # the window descriptor
    return bytes(frame)


def serialize_table(writer, table=None, **options):
    sink = pa.BufferOutputStream()
    writer(pa.Table.from_pylist(ROWS) if table is None else table, sink, **options)
    return sink.getvalue().to_pybytes()


def write_arrow_stream(table, sink):
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def preview_records(path, **settings):
    return list(sievework.preview(path, preset="dedup", set=settings))


CONTENT_BY_FILE_NAME = {
    "a.jsonl": LINES,
    "A.JSONL": LINES.rstrip(),
    "bom.jsonl": LINES.encode("utf-8-sig"),
    "crlf.ndjson": LINES.replace("\n", "\r\n"),
    "cr.jsonl": LINES.replace("\n", "\r"),
    "utf16.jsonl": LINES.encode("utf-16"),
    "blank.jsonl": "\n  \n" + LINES.replace("\n", "\n\n"),
    "case.jsonl": LINES.replace('"text"', '"Text"', 1).replace('"id"', '"ID"'),
    "array.json": json.dumps(ROWS),
    "pasted.json": f"```json\n// two rows\n{json.dumps(ROWS)}\n```\n",
    "indented.jsonl": json.dumps(ROWS, indent=2),
    "objects.json": "".join(json.dumps(row, indent=2) for row in ROWS),
    "members.json.gz": b"".join(gzip.compress(line.encode()) for line in LINES.splitlines(True)),
    "frames.jsonl.zst": b"".join(compress_zstd(line.encode()) for line in LINES.splitlines(True)),
    "a.jsonl.bz2": bz2.compress(LINES.encode()),
    "a.jsonl.xz": lzma.compress(LINES.encode()),
    "padded.jsonl.xz": b"".join(
        lzma.compress(line.encode()) + bytes(8) for line in LINES.splitlines(True)
    ),
    "long.jsonl.zst": compress_with_long_window(LINES.encode()),
    "a.jsonl.lz4": lz4.frame.compress(LINES.encode()),
    "a.csv": CSV,
    "excel.csv": (
        "sep=;\nExport of May\n\nID ;Text;\n"
        + CSV[8:].replace("1,", "1;").replace("2,", "\n2;")
        + ";;\n"
    ).encode("utf-8-sig"),
    "tabs.tsv": CSV.replace("id,", "id\t")
    .replace("1,", "1\t")
    .replace("2,", "2\t")
    .encode("utf-16"),
    "spaces.csv.gz": gzip.compress(
        CSV.replace("id,", "id, ").replace("1,", "1, ").replace("2,", "2, ").encode()
    ),
    "a.parquet": serialize_table(pq.write_table, row_group_size=1),
    "large.parquet": serialize_table(
        pq.write_table,
        pa.Table.from_pylist(ROWS).cast(pa.schema({"id": pa.int8(), "text": pa.large_string()})),
    ),
    "a.feather": serialize_table(pyarrow.feather.write_feather),
    "stream.arrow": serialize_table(write_arrow_stream),
}


@pytest.mark.parametrize("batch_bytes", [16, 1 << 20])
@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
def test_each_format_and_encoding_yields_the_same_rows(workspace, name, batch_bytes):
    records = preview_records(
        workspace.write_file(name, CONTENT_BY_FILE_NAME[name]),
        **{"tuning.batch_bytes": batch_bytes},
    )
    assert [{"id": record.id, "text": record.text, **record.columns} for record in records] == ROWS


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.txt"])
@pytest.mark.parametrize("encoding", ["gbk", "big5"])
def test_non_utf8_file_is_refused_until_encoding_is_set(workspace, name, encoding):
    text = "你好世界，今天很好。"
    content = {"a.jsonl": f'{{"text": "{text}"}}\n', "a.csv": f"text\n{text}\n", "a.txt": text}[
        name
    ]
    path = workspace.write_file(name, content.encode(encoding))
    with pytest.raises(sievework.UsageError, match=r"not valid UTF-8.*input\.encoding"):
        preview_records(path)
    workspace.write_file(f"unicode-{name}", content)
    assert [
        record.text for record in preview_records(workspace.inputs, **{"input.encoding": encoding})
    ] == [text] * 2


@pytest.mark.slow
@given(
    st.lists(st.dictionaries(st.just("text"), st.text('a"\\,[]{}\n好'), min_size=1), max_size=5),
    st.integers(1, 40),
)
def test_json_array_is_split_between_records_for_any_batch_size(
    tmp_path_factory, rows, batch_bytes
):
    path = tmp_path_factory.mktemp("array") / "a.json"
    path.write_text(json.dumps([{**row, "more": [{"a": []}]} for row in rows], ensure_ascii=False))
    assert [
        {"text": record.text}
        for record in preview_records(path, **{"tuning.batch_bytes": batch_bytes})
    ] == rows


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.csv", "a.parquet"])
def test_large_file_is_split_among_workers_in_order(tmp_path, monkeypatch, name):
    from sievework.pipelines.runner import engines

    texts = [make_text(index, 1 + index % 40) for index in range(300)]
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    content = {
        "a.jsonl": lines,
        "a.jsonl.gz": gzip.compress(lines),
        "a.csv": "\n".join(["text", *texts]),
        "a.parquet": serialize_table(pq.write_table, pa.table({"text": texts}), row_group_size=70),
    }
    monkeypatch.setattr(engines.Engine, "worker_count", 3)
    workspace = Workspace(tmp_path, tuning={"batch_bytes": 1500})
    workspace.write_file(name, content[name])
    workspace.run()
    assert workspace.read_column() == texts
    assert [row["line"] - (name == "a.csv") for row in workspace.read_ledger()] == list(
        range(1, 301)
    )
    assert len(list(workspace.store.glob("data/*"))) > 3
    assert not workspace.run().committed


def test_directory_of_documents_is_read_and_unsupported_files_are_skipped(workspace):
    workspace.write_file("notes/a.txt", "plain".encode("utf-16"))
    workspace.write_file("README.md", "# Title\n")
    workspace.write_file(
        "b.html",
        '<meta charset="gbk"><script>x()</script><h1>标题</h1><p>a &amp; b</p>'.encode("gbk"),
    )
    workspace.write_file("c.pdf", "%PDF")
    workspace.write_file(".a.txt.part", "half")
    result = workspace.run()
    assert dict(zip(workspace.read_column("id"), workspace.read_column(), strict=True)) == {
        "README.md": "# Title\n",
        "b.html": "标题\n\na & b",
        "notes/a.txt": "plain",
    }
    assert sorted(url.rpartition("/")[2] for url in result.skipped) == [".a.txt.part", "c.pdf"]


def test_readme_beside_data_files_is_skipped(workspace):
    workspace.write_file("a.jsonl", LINES)
    workspace.write_file("README.md", "About")
    result = workspace.run()
    assert (result.read, list(result.skipped.values())) == (2, ["it describes the dataset"])


def test_symbolic_links_are_followed_without_looping(workspace, tmp_path):
    (tmp_path / "target").mkdir()
    (tmp_path / "target/a.jsonl").write_text(LINES)
    (workspace.inputs / "link").symlink_to(tmp_path / "target")
    (workspace.inputs / "loop").symlink_to(workspace.inputs)
    assert workspace.run().read == 2


def test_nested_fields_are_mapped_and_reserved_names_are_prefixed(workspace):
    workspace.write_records(
        "a.jsonl",
        [{"doc": {"body": "x", "lang": "en"}, "meta": {"n": 7}, "text": "title", "_record": 5}],
    )
    workspace.run({"input.text": "doc.body", "input.id": "meta.n"})
    assert workspace.read_table().to_pylist() == [
        {
            "id": "7",
            "text": "x",
            "input_text": "title",
            "doc": {"lang": "en"},
            "meta": {"n": 7},
            "input_record": 5,
            "_record": 1,
        }
    ]


def test_chat_records_keep_structure_and_are_compared_by_turns(workspace):
    turns = [
        {"role": "user", "content": "cafÃ© ?\u200b"},
        {"role": "assistant", "content": "<b>x</b>"},
    ]
    workspace.write_records(
        "a.jsonl", [{"messages": turns}, {"instruction": "Add.", "input": "", "output": "2\r\n3"}]
    )
    workspace.write_records(
        "b.jsonl",
        [
            {
                "conversations": [
                    {"from": "human", "value": "café ?"},
                    {"from": "gpt", "value": "<b>x</b>"},
                ]
            }
        ],
    )
    assert workspace.run(preset="standard").reasons == {"exact_duplicate": 1}
    assert workspace.read_column() == ["café ?\n\n<b>x</b>", "Add.\n\n2\n3"]
    assert workspace.read_column("messages")[0] == [{"role": "user", "content": "café ?"}, turns[1]]
    assert workspace.read_column("output")[1] == "2\n3"


@pytest.mark.parametrize(
    "content",
    [
        '[{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]\n',
        '[\n[{"from": "human", "value": "Hi."}, {"from": "gpt", "value": "Hello."}]\n]',
        '{"chosen": "Hi.", "rejected": "Hello."}',
        '{"Question": "Hi.", "Answer": "Hello."}',
        '{"chosen_messages": [{"content": "Hi."}], "rejected_messages": [{"content": "Hello."}]}',
    ],
)
def test_each_chat_and_preference_layout_is_read(workspace, content):
    assert [
        record.text for record in preview_records(workspace.write_file("a.jsonl", content))
    ] == ["Hi.\n\nHello."]


def test_html_without_charset_keeps_utf8_letters_and_exponents(workspace):
    page = (
        f"<html lang=nl><p>{'Elke reiziger mag de veerboot nemen. ' * 9}<p>materiële 10<sup>6</sup>"
    )
    assert preview_records(workspace.write_file("a.html", page))[0].text.endswith("materiële 10^6")


@pytest.mark.parametrize("name", ["a.tsv", "a.tsv.gz"])
@pytest.mark.parametrize(
    "texts",
    [
        ['"We sail at noon, he said.', "The tide turned.", 'We are late."', "The crew slept."],
        ['"No diving" was on the sign.', "The crew slept."],
        ['"Never closed.', *["More."] * 80],
        ['"Quite so."', 'A 5" disk.'],
    ],
)
def test_unquoted_tsv_with_late_quote_keeps_every_row(workspace, name, texts):
    texts = [*(f"Sentence {index}." for index in range(60)), *texts]
    content = "".join(f"{index}\t{text}\n" for index, text in enumerate(["text", *texts])).encode()
    path = workspace.write_file(name, gzip.compress(content) if name.endswith(".gz") else content)
    assert [record.text for record in preview_records(path)] == texts


def test_quoted_header_may_contain_line_break(workspace):
    (record,) = preview_records(workspace.write_file("a.csv", '"first\nname",text\nLena,Hello\n'))
    assert (record.text, record.columns, record.line) == ("Hello", {"first\nname": "Lena"}, 3)


def test_quoted_tsv_cell_may_contain_tabs(workspace):
    path = workspace.write_file("a.tsv", 'id\ttext\n1\t"def f():\n\treturn 1"\n2\t"a\nb"\n')
    assert [record.text for record in preview_records(path)] == ["def f():\n\treturn 1", "a\nb"]
