import gzip
import json
import os
import subprocess
import sys

import pytest
from support import make_text

import sievework
from sievework.pipelines.stages import staging


@pytest.mark.slow
def test_run_without_new_input_commits_nothing_and_imports_neither_ray_nor_beam(workspace):
    workspace.ingest(["one"])
    os.utime(next(workspace.inputs.iterdir()), (1, 1))
    code = (
        "import sievework, sys; print(sievework.run(*sys.argv[1:]).model_dump_json()); "
        "assert not {'ray', 'apache_beam'} & sys.modules.keys()"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, workspace.inputs, workspace.store]
    )
    assert json.loads(output).items() >= {"checkpoint": "1", "read": 0, "kept": 0}.items()


def test_overwritten_appended_and_deleted_files_lose_no_records(workspace):
    workspace.write_records("today.jsonl", ["one"])
    workspace.write_records("old.jsonl", ["two"])
    workspace.run()
    (workspace.inputs / "old.jsonl").unlink()
    workspace.write_records("today.jsonl", ["six"])
    assert workspace.run().read == 1
    workspace.write_records("today.jsonl", ["ten"], "a")
    assert workspace.run().read == 1
    assert workspace.read_column() == ["two", "one", "six", "ten"]
    assert workspace.read_ledger()[-1]["line"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("batch_bytes", [7, 40, 1 << 20])
@pytest.mark.parametrize(
    ("name", "initial_content", "appended_content"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": "b"}\n', b'{"text": "c"}\n'),
        ("a.jsonl", b'{"text": "a"}\n{"text": "b"}', b'\n{"text": "c"}'),
        (
            "a.jsonl.gz",
            gzip.compress(b'{"text": "a"}\n{"text": "b"}\n'),
            gzip.compress(b'{"text": "c"}\n'),
        ),
        ("a.csv", b"text\na\nb\n", b"c\n"),
    ],
    ids=["plain", "unended", "gzip", "csv"],
)
def test_only_appended_bytes_are_read(
    workspace, name, initial_content, appended_content, batch_bytes
):
    workspace.write_file(name, initial_content)
    workspace.run({"tuning.batch_bytes": batch_bytes})
    workspace.write_file(name, initial_content + appended_content)
    assert workspace.run().read == 1
    assert workspace.read_column() == ["a", "b", "c"]
    assert workspace.read_ledger()[-1]["line"] == workspace.read_ledger()[-2]["line"] + 1
    assert not workspace.run().committed


def test_half_written_row_is_reread_when_complete(workspace):
    workspace.write_file("a.csv", "text\nfirst\nsec")
    workspace.run()
    workspace.write_file("a.csv", "text\nfirst\nsecond\n")
    workspace.run()
    assert workspace.read_column() == ["first", "second"]


def test_late_row_is_read_and_watermark_keeps_latest_timestamp(keyed_workspace):
    keyed_workspace.ingest([{"id": "a", "updated_at": "2024-05-02T00:00:00Z", "text": "one"}])
    assert (
        keyed_workspace.ingest([{"id": "b", "updated_at": "2020-01-01", "text": "two"}]).kept == 1
    )
    assert (
        sievework.log(keyed_workspace.store)[-1].updated_at.isoformat()
        == "2024-05-02T00:00:00+00:00"
    )


def test_file_modified_during_run_is_not_marked_as_read(workspace, monkeypatch):
    workspace.write_records("a.jsonl", ["one"])
    save_manifest = staging.save_manifest
    monkeypatch.setattr(
        staging,
        "save_manifest",
        lambda *args: (save_manifest(*args), workspace.write_records("a.jsonl", ["two"], "a")),
    )
    with pytest.raises(sievework.UsageError, match=r"a\.jsonl changed while it was read"):
        workspace.run()
    monkeypatch.undo()
    assert workspace.run().kept == 2


def test_store_inside_input_directory_is_not_read(workspace):
    workspace.store = workspace.inputs / "store"
    workspace.write_records("a.jsonl", ["one"])
    workspace.run()
    assert workspace.run(mode="full").read == 1


def test_dry_run_writes_nothing(workspace):
    path = workspace.write_records("a.jsonl", ["one"])
    assert [file["url"] for file in workspace.run(dry_run=True).plan["files"]] == [str(path)]
    assert not workspace.store.exists()


@pytest.mark.slow
def test_incremental_run_writes_only_new_objects(workspace):
    workspace.ingest([make_text(index) for index in range(500)])
    old_paths = set(workspace.store.glob("objects/*/*"))
    workspace.ingest(["one more"])
    all_paths = set(workspace.store.glob("objects/*/*"))
    assert old_paths < all_paths
    assert sum(path.stat().st_size for path in all_paths - old_paths) < 20_000
