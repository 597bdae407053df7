import bz2
import gzip
import json
import lzma

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import make_text

import sievework
from sievework.config.models import Config, Input
from sievework.pipelines.read.listing import list_inputs
from sievework.pipelines.read.reader import TaskReader
from sievework.pipelines.read.splits import PendingInput, plan_tasks

VALID_LINE = b'{"text": "good"}\n'
VALID_LINES = "".join(json.dumps({"text": make_text(index)}) + "\n" for index in range(50)).encode()


MALFORMED_LINES = [
    (b'{"text": "cut', "bad_json"),
    (b"[1, 2]", "bad_json"),
    (b'{"text": "a\xffb"}', "bad_encoding"),
    (rb'{"text": "\ud83d"}', "bad_escape"),
    (b'{"text": null}', "no_text"),
    (b'{"text": "a", "x": ' + b"[" * 40 + b"]" * 40 + b"}", "too_deep"),
    (b'{"text": "a", "x": ' + b"[" * 5000 + b"]" * 5000 + b"}", "too_deep"),
]


@pytest.mark.parametrize("batch_bytes", [20, 1 << 20])
def test_malformed_line_is_quarantined_with_location_and_other_lines_are_read(
    workspace, batch_bytes
):
    paths = [
        workspace.write_file(
            f"{index}.jsonl",
            b'{"text": "before %d"}\n\n%b\n{"text": "after %d", "n": NaN}\n' % (index, line, index),
        )
        for index, (line, _) in enumerate(MALFORMED_LINES)
    ]
    result = workspace.run({"tuning.batch_bytes": batch_bytes}, accept=True)
    assert result.quarantined == len(paths)
    assert workspace.read_column() == [
        f"{position} {index}" for index in range(len(paths)) for position in ("before", "after")
    ]
    rows = pq.read_table(workspace.store / "objects/quarantine").sort_by("file").to_pylist()
    for row, path, (line, reason) in zip(rows, paths, MALFORMED_LINES, strict=True):
        assert (row["file"], row["line"], row["reason"]) == (str(path), 3, reason)
        assert row["raw"] == line or reason == "no_text"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl.gz", gzip.compress(VALID_LINES)[:-200], "truncated"),
        ("a.jsonl.zst", pa.compress(VALID_LINES, "zstd", asbytes=True)[:-200], "truncated"),
        ("a.jsonl.gz", VALID_LINES, "not valid gzip"),
        ("a.jsonl", VALID_LINES[:-20], "still being written"),
        ("a.json", b'[{"text": "a"}, {"text": "b"}', "truncated"),
        ("a.jsonl", b'{"title": "a", "content": "b"}\n', "no field `text`.*title, content"),
        ("a.jsonl", b"\x89PNG\n\x1a\n", "Save the file as UTF-8|no readable record"),
        ("a.csv", b"title,body\na,b\n", "no field `text`.*title, body"),
        ("a.csv", b'id,text\n1,"open\n2,b\n', "line 2.*quote"),
        ("a.parquet", b"PAR1 half", "Cannot read"),
        ("a.warc", b"not an archive\n" * 9, "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_is_named_and_nothing_is_committed(workspace, name, content, message):
    workspace.write_file("0.jsonl", VALID_LINE)
    workspace.write_file(name, content)
    with pytest.raises(sievework.UsageError, match=message) as raised:
        workspace.run()
    assert name in str(raised.value) and "while running" not in str(raised.value)
    assert not list(workspace.store.glob("log/*.json"))


def test_usage_error_on_ray_has_no_wrapper_text(workspace, ray_cluster):
    workspace.write_file("a.jsonl", b'{"body": "a"}\n')
    with pytest.raises(sievework.UsageError, match=r"^\S+a\.jsonl has no field.*NAME\.$"):
        workspace.run(engine="ray")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.txt"])
def test_record_above_max_record_bytes_is_refused(workspace, name):
    templates = {
        "a.jsonl": '{{"text": "{}"}}\n',
        "a.json": '[{{"text": "{}"}}]',
        "a.csv": "text\n{}\n",
        "a.txt": "{}",
    }
    workspace.write_file(name, templates[name].format("x" * 5000))
    with pytest.raises(sievework.UsageError, match=r"input\.max_record_bytes"):
        workspace.run({"input.max_record_bytes": "2KB"})


@pytest.mark.slow
@pytest.mark.parametrize("repeated_byte", [b"\n", b"x"])
def test_decompression_bomb_is_refused(workspace, repeated_byte):
    workspace.write_file(
        "a.jsonl.zst",
        pa.compress(VALID_LINE, "zstd", asbytes=True)
        + pa.compress(repeated_byte * (1 << 24), "zstd", asbytes=True) * 600,
    )
    with pytest.raises(sievework.UsageError, match=r"bomb|max_record_bytes"):
        workspace.run()


def test_csv_row_with_too_many_cells_is_quarantined(workspace):
    workspace.write_file("a.csv", "id,text,code\n1,a,007\n2,b, with a comma,1\n3,c\n")
    assert workspace.run().reasons == {"bad_row": 1}
    assert workspace.read_rows("text", "code") == [("a", "007"), ("c", None)]


def test_records_with_missing_repeated_or_large_ids_are_kept(workspace):
    ids = [1, "1", None, 2**63, 10**30]
    workspace.write_records(
        "a.jsonl",
        [*({"id": id, "text": make_text(index)} for index, id in enumerate(ids)), make_text("x")],
    )
    workspace.write_records("b.jsonl", [{"id": 1, "text": make_text("y")}])
    workspace.run()
    stored_ids = workspace.read_column("id")
    assert [stored_ids[index] for index in (0, 1, 3, 4, 6)] == [
        "1",
        "1",
        str(2**63),
        str(10**30),
        "1",
    ]
    assert len({stored_ids[2], stored_ids[5], None}) == 3


@pytest.mark.slow
def test_late_new_and_mixed_type_fields_merge_into_one_schema(workspace):
    workspace.ingest(
        [
            *({"text": str(index), "late": None, "varies": index} for index in range(10_000)),
            {"text": "x", "late": "y"},
        ],
        set={"tuning.batch_bytes": 100_000},
    )
    workspace.ingest([{"text": "z", "varies": {"a": 1}, "new": [1.5]}])
    rows = duckdb.sql(
        f"select late, varies, new from '{workspace.store}/data/*.parquet'"
    ).fetchall()
    assert rows[-3:] == [(None, "9999", None), ("y", None, None), (None, '{"a":1}', [1.5])]


def test_large_file_without_text_field_is_refused_with_field_list(workspace):
    workspace.write_records(
        "a.jsonl", [{"title": "a", "body": make_text(index)} for index in range(200)]
    )
    with pytest.raises(sievework.UsageError, match="fields are: title, body"):
        workspace.run()


def test_late_rows_in_another_encoding_stop_the_run(workspace):
    rows = [*(make_text(index) for index in range(200)), "The café opened.", "The dose was 5 µg."]
    workspace.write_file("a.csv", "\n".join(["text", *rows]).encode("cp1252"))
    with pytest.raises(sievework.UsageError, match=r"a\.csv .*input\.encoding"):
        workspace.run()
    workspace.run({"input.encoding": "cp1252"})
    assert workspace.read_column() == rows


@pytest.mark.parametrize("suffix", ["xz", "bz2"])
def test_garbage_between_compressed_streams_is_refused(workspace, suffix):
    stream = {"xz": lzma, "bz2": bz2}[suffix].compress(VALID_LINE)
    workspace.write_file(f"a.jsonl.{suffix}", stream + b"garbage garbage" + stream)
    with pytest.raises(sievework.UsageError, match=f"not valid {suffix}"):
        workspace.run()


@pytest.mark.slow
def test_sparse_fields_keep_batches_small(workspace):
    rows = [{"text": str(index), f"field{index % 1900}": "x"} for index in range(30_000)]
    files, _ = list_inputs([workspace.write_records("a.jsonl", rows)], Input())
    (task,) = plan_tasks(
        map(PendingInput, files), Config(), worker_count=1, allow_byte_ranges=False
    )
    assert max(batch.rows.nbytes for batch in TaskReader(task, Config()).read_batches()) < 64 << 20


@pytest.mark.slow
def test_thousands_of_nested_keys_are_stored_as_json(workspace):
    rows = [
        {"text": str(index), f"group{index % 50}": {f"key{index // 50}": 1}}
        for index in range(10_000)
    ]
    workspace.ingest(rows)
    assert pq.read_metadata(next(workspace.store.glob("data/*"))).num_columns < 2100
    assert all(
        row.items() <= record.items()
        for row, record in zip(rows, workspace.export_records(), strict=True)
    )
