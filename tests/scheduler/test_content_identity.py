"""An input file is identified by its content, and not by its path."""

import gzip
import shutil

import pytest
from support import Workspace, make_text

import sievework

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("batch_bytes", [30, 1 << 20])
@pytest.mark.parametrize("rotation", ["rename", "copy", "compress"])
@pytest.mark.parametrize("is_appended_first", [False, True])
def test_log_rotation_reverts_no_change(tmp_path, rotation, is_appended_first, batch_bytes):
    workspace = Workspace(
        tmp_path, input={"key": "id", "op": "op"}, tuning={"batch_bytes": batch_bytes}
    )
    log_path = workspace.write_records(
        "log.jsonl", [{"id": "a", "text": "old"}, {"id": "b", "text": "deleted"}]
    )
    workspace.run()
    workspace.write_records(
        "extra.jsonl", [{"id": "a", "text": "new"}, {"id": "b", "op": "delete"}]
    )
    workspace.run()
    if is_appended_first:
        workspace.write_records("log.jsonl", [{"id": "c", "text": "tail"}], "a")
    if rotation == "compress":
        workspace.write_file("log.1.jsonl.gz", gzip.compress(log_path.read_bytes()))
    else:
        (shutil.move if rotation == "rename" else shutil.copy)(
            log_path, workspace.inputs / "log.1.jsonl"
        )
    workspace.write_records("log.jsonl", [{"id": "d", "text": "fresh"}])
    assert workspace.run().read == 1 + is_appended_first
    assert workspace.read_column() == ["new", *["tail"] * is_appended_first, "fresh"]
    assert not workspace.run().committed


@pytest.mark.parametrize("path_form", ["parent", "link", "renamed"])
def test_undone_file_stays_skipped_under_another_path(workspace, path_form):
    workspace.ingest(["first"])
    workspace.ingest(["undone"])
    sievework.rollback(1, workspace.store, skip_undone=True)
    if path_form == "parent":
        workspace.inputs = workspace.inputs / ".." / "in"
    elif path_form == "link":
        (workspace.directory / "link").symlink_to(workspace.inputs)
        workspace.inputs = workspace.directory / "link"
    else:
        workspace.inputs = workspace.inputs.rename(workspace.directory / "renamed")
    assert not workspace.run().committed
    assert workspace.ingest(["third"]).read == 1
    assert workspace.read_column() == ["first", "third"]


def test_rollback_does_not_list_renamed_file_as_undone(workspace):
    path = workspace.write_records("a.jsonl", ["first"])
    workspace.run()
    path.rename(workspace.inputs / "b.jsonl")
    new_path = workspace.write_records("c.jsonl", ["second"])
    assert "read by checkpoint 1" in workspace.run().skipped[str(workspace.inputs / "b.jsonl")]
    assert sievework.rollback(1, workspace.store).undone == [str(new_path)]


def test_two_paths_of_one_file_are_read_once(workspace):
    (workspace.inputs / "b.jsonl").symlink_to(workspace.write_records("a.jsonl", ["one"]))
    assert workspace.run().read == 1


def test_files_with_common_prefix_are_both_read(workspace):
    workspace.ingest([make_text(1, 2000), "first"])
    assert workspace.ingest([make_text(1, 2000), "other"]).read == 2


@pytest.mark.parametrize("key", [None, "id"])
def test_completed_csv_row_replaces_its_fragment(workspace, key):
    content = f"id,text\n1,first\n2,{make_text(2)}\n3,third\n"
    workspace.write_file("a.csv", content[: content.index("\n3,") - 3])
    workspace.run({"input.key": key})
    workspace.write_file("a.csv", content)
    result = workspace.run()
    assert (workspace.read_column(), result.read, result.retracted) == (
        ["first", make_text(2), "third"],
        2,
        1,
    )
    workspace.verify()


def test_duplicate_of_fragment_is_restored_when_fragment_is_retracted(workspace):
    workspace.write_file("a.csv", "text\nsec")
    workspace.run()
    workspace.ingest(["sec"])
    workspace.write_file("a.csv", "text\nsecond\n")
    workspace.run()
    assert workspace.read_column() == ["sec", "second"]
    workspace.verify()


def test_directory_with_only_unsupported_files_is_an_error(workspace):
    workspace.ingest(["one"])
    next(workspace.inputs.iterdir()).rename(workspace.inputs / ".hidden")
    assert not workspace.run().committed
    workspace.write_file("export.xlsx", b"PK")
    with pytest.raises(sievework.UsageError, match=r"export\.xlsx was skipped"):
        workspace.run()


def test_copy_beside_original_is_read_as_new_input(workspace):
    workspace.ingest(["one"])
    assert workspace.ingest(["one"]).reasons == {"exact_duplicate": 1}
    workspace.write_records("part0001.jsonl", ["two"], "a")
    assert workspace.run().read == 1


def test_file_reverted_to_earlier_content_is_read_again(workspace):
    for status in ("open", "closed", "open"):
        workspace.write_records("today.jsonl", [{"id": "a", "text": status}])
        workspace.run({"input.key": "id"})
    assert workspace.read_column() == ["open"]


def test_fragment_is_replaced_when_file_is_completed_and_compressed(workspace):
    path = workspace.write_file("a.csv", "text\nfirst\nsec")
    workspace.run()
    path.unlink()
    workspace.write_file("a.csv.gz", gzip.compress(b"text\nfirst\nsecond\n"))
    workspace.run()
    assert workspace.read_column() == ["first", "second"]
