"""After a kill or a full disk, the store is at the old checkpoint or at the new one."""

import builtins
import errno
import io
import itertools
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil
import pytest
from support import Workspace, edit_words, make_text

import sievework
from sievework.errors import SieveworkError
from sievework.pipelines.stages import prepare, records
from sievework.scheduler import run
from sievework.store.storage import Storage


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "rollback", "forget", "gc"])
def test_store_is_consistent_after_driver_kill_at_every_step(keyed_workspace, tmp_path, command):
    original_workspace = keyed_workspace
    original_workspace.ingest(
        [{"id": name, "updated_at": 1, "text": make_text(name != "c")} for name in "abc"]
    )
    original_workspace.ingest([{"id": "c", "updated_at": 2, "text": make_text("secret")}])
    original_workspace.write_records(
        "z.jsonl",
        [{"id": "a", "updated_at": 2, "op": "delete"}, {"id": "d", "updated_at": 2, "text": "new"}],
    )
    arguments, repeat_command = {
        "run": (
            [original_workspace.inputs, "--engine", "inline"],
            lambda workspace: workspace.run(),
        ),
        "rollback": (["1"], lambda workspace: sievework.rollback(1, workspace.store)),
        "forget": (
            ["--record", "4", "--yes"],
            lambda workspace: sievework.forget((), workspace.store, records=4, yes=True),
        ),
        "gc": (["--keep-last", "1"], lambda workspace: sievework.gc(workspace.store, keep_last=1)),
    }[command]
    attempts_directory = tmp_path / "attempts"
    script = Path(__file__).with_name("kill_at_each_step.py")
    subprocess.run(
        [sys.executable, script, original_workspace.store, attempts_directory, command, *arguments],
        check=True,
        timeout=300,
    )

    old_table = original_workspace.read_table()
    new_table = original_workspace.with_store(attempts_directory / "baseline").read_table()
    stores = list(attempts_directory.glob("[0-9]*"))
    assert len(stores) >= 8
    for workspace in map(original_workspace.with_store, stores):
        assert workspace.read_table() in (old_table, new_table)
        workspace.verify()
        repeat_command(workspace)
        assert workspace.read_table() == new_table
        assert command != "forget" or not workspace.find_files_with(make_text("secret"))


class FullDiskFile(io.FileIO):
    """A file whose `write` stores half of `data` and then raises ENOSPC."""

    def write(self, data):
        super().write(memoryview(data)[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextmanager
def fill_disk_after(file_count, store):
    """Fail each write to `store` after the first `file_count` files. Yield the failed paths."""
    open_file, file_indexes, failed_paths = io.open, itertools.count(), []

    def open_on_full_disk(path, mode="r", *args, **options):
        is_store_write = mode in ("wb", "xb") and str(path).startswith(str(store))
        if is_store_write and next(file_indexes) >= file_count:
            failed_paths.append(Path(path).relative_to(store))
            return FullDiskFile(path, mode)
        return open_file(path, mode, *args, **options)

    with (
        mock.patch.object(io, "open", open_on_full_disk),
        mock.patch.object(builtins, "open", open_on_full_disk),
    ):
        yield failed_paths


@pytest.mark.slow
def test_store_is_consistent_after_full_disk_at_every_write(tmp_path):
    original_workspace = Workspace(tmp_path, tuning={"batch_bytes": 2000})
    original_workspace.ingest([make_text(1), make_text(2)])
    original_workspace.write_records(
        "z.jsonl", [make_text(1), make_text(3), {"text": None}, make_text(4)]
    )
    baseline_workspace = original_workspace.copy_store(tmp_path / "baseline")
    baseline_workspace.run()

    first_failed_paths = []
    for file_count in itertools.count():
        workspace = original_workspace.copy_store(tmp_path / f"store-{file_count}")
        with fill_disk_after(file_count, workspace.store) as failed_paths:
            try:
                workspace.run()
                expected_workspace = baseline_workspace
            except SieveworkError as error:
                assert "No space left on device" in str(error)
                expected_workspace = original_workspace
        assert workspace.read_table() == expected_workspace.read_table()
        if not failed_paths:
            break
        first_failed_paths.append(failed_paths[0])
        workspace.verify()
        workspace.run()
        assert workspace.read_table() == baseline_workspace.read_table()

    assert {path.parts[0] for path in first_failed_paths} >= {"work", "objects", "log"}
    assert any(".notes" in path.suffixes for path in first_failed_paths)  # a staged batch


def test_rerun_reuses_finished_tasks_unless_staged_files_are_corrupted(workspace, monkeypatch):
    for name in "abc":
        workspace.write_records(f"{name}.jsonl", [make_text(name)])
    workspace.settings = {"tuning": {"batch_bytes": 2000}}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Storage, "put_object", mock.Mock(side_effect=KeyboardInterrupt))
        workspace.run()
    staged_path = next(workspace.store.glob("work/*/*/0.notes"))
    staged_path.unlink()
    staged_path.write_bytes(b"")
    assert workspace.run().reused_tasks == 2
    assert workspace.read_column() == [make_text(name) for name in "abc"]
    assert not list(workspace.store.glob("work/*"))


@pytest.mark.parametrize("target", ["reader", "decider", "shard"])
def test_ray_run_survives_killed_process(tmp_path, ray_cluster, monkeypatch, target):
    marker_path = tmp_path / "killed"

    def inject_fault(role):
        if role == target and not marker_path.exists():
            marker_path.touch()
            siblings = psutil.Process().parent().children()
            shard_ids = [
                process.pid for process in siblings if "Shard" in "".join(process.cmdline())
            ]
            os.kill(shard_ids[0] if target == "shard" else os.getpid(), signal.SIGKILL)

    class Preparation(prepare.Preparation):
        def prepare_task(self, number, task):
            task_manifest = super().prepare_task(number, task)
            inject_fault("reader")
            return task_manifest

    class RunRecords(records.RunRecords):
        def read_dedup_metadata(self):
            from sievework.pipelines.dedup import metadata

            metadata.EPOCH_SIZE = 20
            for number, table in enumerate(super().read_dedup_metadata()):
                if number == 3:
                    inject_fault("decider")
                    inject_fault("shard")
                yield table

    baseline_workspace, workspace = (
        Workspace(tmp_path / name, tuning={"batch_bytes": 20_000}) for name in "ab"
    )
    rows = [edit_words(make_text(number % 90), number % 7) for number in range(200)]
    baseline_workspace.ingest(rows[:30])
    workspace.ingest(rows[:30])
    baseline_workspace.ingest(rows)
    monkeypatch.setattr(run, "Preparation", Preparation)
    monkeypatch.setattr(run, "RunRecords", RunRecords)
    workspace.ingest(rows, engine="ray")
    assert marker_path.exists()
    assert (workspace.read_table(), workspace.read_reasons()) == (
        baseline_workspace.read_table(),
        baseline_workspace.read_reasons(),
    )
    workspace.verify()
