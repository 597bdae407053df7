"""Two commands on one store. The second runs just before the first one commits."""

import pytest
from support import make_text, write_jsonl

import sievework
from sievework.errors import ConflictError, OutcomeUnknownError, StorageError
from sievework.scheduler.transaction import Transaction
from sievework.store.storage import Storage

pytestmark = pytest.mark.slow


@pytest.fixture
def pre_commit_hook(monkeypatch):
    def install_hook(concurrent_command):
        def commit_after_command(*args, **fields):
            monkeypatch.undo()
            concurrent_command()
            return Transaction.commit(*args, **fields)

        monkeypatch.setattr(Transaction, "commit", commit_after_command)

    return install_hook


def test_second_of_two_concurrent_runs_raises_conflict(workspace, tmp_path, pre_commit_hook):
    workspace.ingest([make_text(1)])
    other_path = write_jsonl(tmp_path / "other.jsonl", [make_text(2)])
    pre_commit_hook(lambda: sievework.run(other_path, workspace.store, engine="inline"))
    with pytest.raises(ConflictError, match="Another run"):
        workspace.ingest([make_text(3), make_text(2)])
    assert not workspace.find_files_with(make_text(3))
    assert workspace.run().reasons == {"exact_duplicate": 1}
    workspace.verify()


def test_run_commits_after_gc_that_kept_its_files(workspace, pre_commit_hook):
    workspace.ingest([make_text(1)])
    workspace.ingest([make_text(2)])
    pre_commit_hook(lambda: sievework.gc(workspace.store, keep_last=1))
    assert workspace.ingest([make_text(3)]).checkpoint == "3"
    assert [row.expired for row in sievework.log(workspace.store)] == [True, False, False]
    workspace.verify()


def test_run_does_not_commit_after_gc_deleted_its_files(workspace, pre_commit_hook):
    workspace.ingest([make_text(1)])
    pre_commit_hook(lambda: sievework.gc(workspace.store, grace_hours=0))
    with pytest.raises(ConflictError):
        workspace.ingest([make_text(2)])
    workspace.verify()


def test_rollback_does_not_commit_after_its_target_expired(workspace, pre_commit_hook):
    workspace.ingest([make_text(1)])
    workspace.run(mode="full")
    pre_commit_hook(lambda: sievework.gc(workspace.store, keep_last=1))
    with pytest.raises(ConflictError):
        sievework.rollback(1, workspace.store)
    workspace.verify()


def test_gc_deletes_nothing_after_concurrent_rollback(workspace, pre_commit_hook):
    workspace.ingest([make_text(1)])
    workspace.run(mode="full")
    pre_commit_hook(lambda: sievework.rollback(1, workspace.store))
    with pytest.raises(ConflictError):
        sievework.gc(workspace.store, keep_last=1)
    workspace.verify()


@pytest.mark.parametrize("is_written", [True, False])
def test_failed_commit_is_resolved_by_reading_log_entry_back(workspace, monkeypatch, is_written):
    original_write = Storage.write

    def write_and_disconnect(storage, path, data, **options):
        if is_written or not options.get("exclusive"):
            original_write(storage, path, data, **options)
        if options.get("exclusive"):
            raise StorageError("The connection dropped.")

    monkeypatch.setattr(Storage, "write", write_and_disconnect)
    if is_written:
        assert workspace.ingest([make_text(1)]).checkpoint == "1"
    else:
        with pytest.raises(OutcomeUnknownError):
            workspace.ingest([make_text(1)])
        assert list(workspace.store.glob("objects/kept/*"))  # the log entry may still be written
