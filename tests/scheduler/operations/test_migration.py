"""A store of format 1 with structured records, as version 0.1.0 wrote it."""

import json
import sys
import tarfile
import tempfile
from unittest import mock

import fsspec
import pytest
from support import edit_words, make_chat, make_text, make_tool_call

import sievework
from sievework.scheduler.transaction import Transaction
from sievework.store.store import Store

pytestmark = pytest.mark.slow

PARTS = [{"type": "text", "text": "Which bird? "}, {"type": "image_url", "image_url": {"url": "a"}}]
KEPT_RECORDS = {
    "plain": {"text": make_text(1), "wide": 2**60 + 1},
    "labelled": {"text": "The soup was cold.", "label": 0},
    "chat": make_chat("Why?", make_text(2)),
    "parts": make_chat(PARTS, "A heron."),
    "call": make_tool_call("set_volume", {"level": 2}),
    "other-call": make_tool_call("set_heating", {"celsius": 17.5}, prompt="Warm it up."),
    "dolly": {"instruction": "Who?", "context": "Ann did.", "response": "Ann."},
}
REVIEWED_RECORDS = {"reviewed": make_chat("Off topic?", " Yes. ")}
ERASED_RECORDS = {
    "erased-html": {"text": "<p>Dose<p>10<sup>6</sup> units</p>"},
    "erased-parts": make_chat([{"type": "text", "text": "Private matter."}], " Noted. "),
    "erased-list": {"text": ["Private.", "Mail\nbob@example.org"]},
    "erased-json": {"text": '{"note": "Private", "address": {"street": "Elm"}}'},
}


def make_rows(records, prefix=""):
    return [{"id": prefix + name, **record} for name, record in records.items()]


def write_archive(path):
    """Write `format-1-records.tar.gz` to `path`. This must run on version 0.1.0."""
    with tempfile.TemporaryDirectory() as store:
        for number, records in enumerate([KEPT_RECORDS | ERASED_RECORDS, REVIEWED_RECORDS]):
            with fsspec.open(f"memory://incoming/{number}.jsonl", "w") as stream:
                stream.writelines(f"{json.dumps(row)}\n" for row in make_rows(records))
            sievework.run("memory://incoming", store, engine="inline")
        sievework.decide(
            len(KEPT_RECORDS | ERASED_RECORDS) + 1, "drop", store, name="tester", reason="off topic"
        )
        sievework.forget(list(ERASED_RECORDS), store, yes=True)
        with tarfile.open(path, "x:gz") as archive:
            archive.add(store, "store")


@pytest.fixture
def format_1_workspace(workspace):
    workspace.extract_store("format-1-records.tar.gz")
    workspace.preset = "standard"
    return workspace


def test_first_run_migrates_without_input_and_changes_no_row(format_1_workspace):
    format_1_workspace.verify()
    original_table = format_1_workspace.read_table()
    assert format_1_workspace.run().migrated
    assert (
        format_1_workspace.read_table(),
        Store(format_1_workspace.store).head.snapshot.format,
    ) == (
        original_table,
        2,
    )
    assert format_1_workspace.read_column("id") == list(KEPT_RECORDS)
    assert not format_1_workspace.run().committed
    format_1_workspace.verify()


def test_failed_migration_keeps_old_format_and_is_retried(format_1_workspace):
    with (
        mock.patch.object(Transaction, "commit", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        format_1_workspace.run()
    assert Store(format_1_workspace.store).last_entry.format == 1
    format_1_workspace.verify()
    assert format_1_workspace.run().migrated


def test_migrated_records_are_matched_by_copies_but_not_by_distinct_records(format_1_workspace):
    copies = KEPT_RECORDS | {"edit": make_chat("Why?", edit_words(make_text(2), 0))}
    distinct_records = {
        "label": {"text": "The soup was cold.", "label": 1, "wide": 0.5},
        "call": make_tool_call("set_volume", {"level": 3}),
    }
    format_1_workspace.ingest(make_rows(copies, "copy-") + make_rows(distinct_records, "new-"))
    assert format_1_workspace.read_column("id") == [*KEPT_RECORDS, "new-label", "new-call"]
    assert format_1_workspace.export_records()[0]["wide"] == 2**60 + 1
    format_1_workspace.verify()


@pytest.mark.parametrize("mode", ["incremental", "full"])
def test_erasures_and_review_decisions_hold(format_1_workspace, mode):
    format_1_workspace.ingest(make_rows(ERASED_RECORDS | REVIEWED_RECORDS), mode=mode, accept=True)
    assert format_1_workspace.read_reasons()[-5:-1] == ["erased"] * 4
    assert "reviewed" not in format_1_workspace.read_column("id")
    assert not format_1_workspace.find_files_with("Private")


def test_old_format_checkpoint_can_be_restored_and_extended(format_1_workspace):
    format_1_workspace.run()
    sievework.rollback(2, format_1_workspace.store)
    format_1_workspace.verify()
    assert format_1_workspace.ingest(make_rows(KEPT_RECORDS, "copy-")).kept == 0
    assert format_1_workspace.read_column("id") == [*KEPT_RECORDS, *REVIEWED_RECORDS]


def test_migrated_record_can_be_reviewed_and_erased(format_1_workspace):
    format_1_workspace.run()
    assert format_1_workspace.explain("reviewed").review.reason == "off topic"
    sievework.decide(
        format_1_workspace.explain("reviewed").record,
        "keep",
        format_1_workspace.store,
        name="a",
        reason="b",
    )
    assert "reviewed" in format_1_workspace.read_column("id")
    sievework.forget(["reviewed", "parts"], format_1_workspace.store, yes=True)
    format_1_workspace.ingest(
        make_rows(REVIEWED_RECORDS | {"parts": KEPT_RECORDS["parts"]}, "again-")
    )
    assert not format_1_workspace.find_files_with("Off topic", "off topic")
    assert not format_1_workspace.find_files_with("heron")
    format_1_workspace.verify()


if __name__ == "__main__":
    write_archive(sys.argv[1])
