"""No stored hash of an input file confirms a guess of a redacted value or file name."""

import gzip
import hashlib
import json
import os
import shutil
import uuid
from contextlib import nullcontext

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from fsspec.implementations.memory import MemoryFileSystem
from support import Workspace, make_text

import sievework
from sievework.pipelines.runner import engines
from sievework.store.store import Store

pytestmark = pytest.mark.slow

PHONE, OTHER_PHONE = "13912345678", "13800138000"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path, "standard")


class TaggedFileSystem(MemoryFileSystem):
    """Reports each object's MD5 as its ETag, like S3. All objects have the same creation time."""

    protocol = "tagged"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("tagged://"))

    def info(self, path, **options):
        info = super().info(path, **options)
        if info["type"] == "file":
            info |= {"created": 1, "ETag": hashlib.md5(self.cat_file(path)).hexdigest()}
        return info

    def find(self, path, detail):
        return {name: self.info(name) for name in self.store if name.startswith(path)}


def make_lines(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def make_parquet(phone):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"text": [f"Call {phone}"]}), sink, compression="none")
    return sink.getvalue().to_pybytes()


# Each factory returns a file name and the file's content for each consecutive run.
INPUT_FACTORIES = {
    "json": lambda phone: ("a.jsonl", [make_lines("first", f"Call {phone}", make_text(1, 20))]),
    "appended": lambda phone: (
        "a.jsonl",
        [make_lines(f"Call {phone}"), make_lines(f"Call {phone}", "more")],
    ),
    "completed": lambda phone: (
        "a.csv",
        [f"text\nCall {phone}\nb\nsec".encode(), f"text\nCall {phone}\nb\nsecond\n".encode()],
    ),
    "entity": lambda phone: ("a.jsonl", [make_lines(f"<p>Call &#49;{phone[1:]}</p>")]),
    "column": lambda phone: ("a.csv", [f"text,{phone}\na,b\n".encode()]),
    "gzip": lambda phone: ("a.jsonl.gz", [gzip.compress(make_lines(f"Call {phone}"), 0, mtime=0)]),
    "parquet": lambda phone: ("a.parquet", [make_parquet(phone)]),
    "name": lambda phone: (f"{phone}.txt", [b"a letter"]),
}


@pytest.mark.parametrize("batch_bytes", [16, 1 << 20])
@pytest.mark.parametrize("delivery", INPUT_FACTORIES)
def test_stored_hashes_are_independent_of_redacted_value(
    tmp_path, monkeypatch, delivery, batch_bytes
):
    fsspec.register_implementation("tagged", TaggedFileSystem, clobber=True)
    # With several workers, a file that has no byte ranges is read in stripes.
    monkeypatch.setattr(engines, "start_engine", lambda name: nullcontext(engines.Engine(name, 3)))
    directory, results = f"tagged://{uuid.uuid4()}", []
    settings = {"tuning.batch_bytes": batch_bytes}
    for phone in (PHONE, OTHER_PHONE):
        name, contents = INPUT_FACTORIES[delivery](phone)
        store, held_back_store = tmp_path / phone, tmp_path / f"held-{phone}"
        filesystem = TaggedFileSystem()
        for content in contents:
            filesystem.pipe_file(f"{directory}/{name}", content)
            assert sievework.run(directory, store, set=settings, engine="inline").read
        assert not sievework.run(directory, store, engine="inline").committed
        with pytest.raises(sievework.HeldBackError):
            guard_settings = {"guard.metrics": {"duplicate_rate": {"min": 0.9}}}
            sievework.run(
                directory, held_back_store, set=settings | guard_settings, engine="inline"
            )
        filesystem.rm_file(f"{directory}/{name}")
        task_manifests = {
            path.parent.name: json.loads(path.read_bytes())["passed"]
            for path in held_back_store.rglob("receipt.json")
        }
        results.append((Store(store).head.inputs, task_manifests))
    assert results[0] == results[1] and all(results[0])


def test_no_unkeyed_hash_is_stored_with_secret_key(workspace, monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", "secret")
    path = workspace.write_records(f"{PHONE}.jsonl", [f"Call {PHONE}"])
    workspace.run()
    for data in (path.read_bytes(), str(path).encode()):
        assert not workspace.find_files_with(xxhash.xxh3_128_hexdigest(data))
    os.utime(path, (1, 1))
    assert not workspace.run().committed


def test_changed_secret_key_loses_no_input(workspace, monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", "first")
    workspace.write_records("a.jsonl", [f"Call {PHONE}"])
    workspace.write_records("b.jsonl", ["one"])
    workspace.run()
    monkeypatch.setenv("SIEVEWORK_KEY", "second")
    assert not workspace.run().committed
    workspace.write_records("b.jsonl", ["two"], "a")
    workspace.run()
    assert workspace.read_column() == ["Call [PHONE]", "one", "two"]


@pytest.mark.parametrize("name", ["a.jsonl", f"{PHONE}.jsonl"])
def test_small_file_with_redacted_value_is_tracked_across_changes(
    workspace, optional_secret_key, name
):
    path = workspace.write_records(name, [f"Call {PHONE}"])
    workspace.run()
    assert not workspace.run().committed
    workspace.write_records(name, ["appended"], "a")
    assert workspace.run().read == 1
    path = path.rename(workspace.inputs / "renamed.jsonl")
    assert not workspace.run().committed
    assert workspace.run(mode="full").read == 2
    workspace.write_records(path.name, [f"Call {OTHER_PHONE}", "appended"])
    assert workspace.run().read == 2
    workspace.write_records(path.name, ["Call the station", "appended", "longer"])
    workspace.run()
    assert workspace.read_column() == ["Call [PHONE]", "appended", "Call the station", "longer"]


def test_large_file_with_redacted_value_is_not_reread_after_move(workspace):
    path = workspace.write_records("a.jsonl", [f"Call {PHONE}", make_text(1, 1000)])
    workspace.run()
    shutil.copy(path, workspace.inputs / "b.jsonl")
    path.unlink()
    assert not workspace.run().committed


def test_rotated_change_log_with_redacted_value_reverts_nothing(workspace):
    workspace.settings = {"input": {"key": "id"}}
    log_path = workspace.write_records("log.jsonl", [{"id": "a", "text": f"Call {PHONE}"}])
    workspace.run()
    workspace.write_file("log.1.jsonl.gz", gzip.compress(log_path.read_bytes()))
    workspace.write_records("log.jsonl", [{"id": "a", "text": "new"}])
    assert workspace.run().read == 1
    assert not workspace.run().committed


def test_unhashed_file_is_reread_when_its_mtime_changes(workspace):
    workspace.write_file("a.parquet", make_parquet(PHONE))
    workspace.run()
    workspace.write_file("b.parquet", make_parquet(OTHER_PHONE))
    assert workspace.run().read == 1
    assert sievework.rollback(1, workspace.store).undone == [str(workspace.inputs / "b.parquet")]
    os.utime(workspace.inputs / "a.parquet", (1, 1))
    assert workspace.run().read == 2
