import random
import shutil
from contextlib import suppress
from itertools import product

import pyarrow.parquet as pq
import pytest
from support import make_text

import sievework
from sievework.errors import DamagedStoreError, SieveworkError
from sievework.pipelines.dedup import matching


def corrupt_file(path, transform):
    data = transform(path.read_bytes())
    path.chmod(0o644)
    path.write_bytes(data)


def flip_middle_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.fixture
def workspace_with_data(workspace):
    workspace.ingest([make_text(1), make_text(1), {"text": None}])
    workspace.ingest([make_text(2)])
    return workspace


@pytest.mark.slow
def test_verify_detects_change_to_any_file(workspace_with_data):
    paths = [
        *workspace_with_data.store.glob("objects/*/*"),
        *workspace_with_data.store.glob("log/*.json"),
    ]
    assert {path.parent.name for path in paths} >= {"kept", "dropped", "quarantine", "state", "log"}
    for path in paths:
        original_content = path.read_bytes()
        for transform in (flip_middle_bit, lambda data: data[:-1]):
            corrupt_file(path, transform)
            try:
                problems = sievework.verify(workspace_with_data.store).problems
            except DamagedStoreError as error:
                problems = [str(error)]
            assert path.name in " ".join(problems)
            path.write_bytes(original_content)
    workspace_with_data.verify()


def test_verify_detects_index_that_does_not_match_data(workspace, monkeypatch):
    build_entries = matching._SortedKeys.build_entries
    monkeypatch.setattr(
        matching._SortedKeys,
        "build_entries",
        lambda *args: build_entries(*args).take(slice(1, None)),
    )
    workspace.ingest([make_text(1), make_text(2)])
    assert "the exact index lacks" in " ".join(sievework.verify(workspace.store).problems)


@pytest.mark.slow
def test_truncated_segment_is_refused_and_full_run_recovers(workspace_with_data):
    path = next(workspace_with_data.store.glob("objects/state/*"))
    corrupt_file(path, lambda data: data[:100])
    with pytest.raises(DamagedStoreError, match=f"{path.name} has 100 bytes"):
        workspace_with_data.ingest([make_text(1)])
    assert workspace_with_data.run(mode="full").kept == 2


def test_rollback_refuses_corrupted_target(workspace_with_data):
    corrupt_file(next(workspace_with_data.store.glob("objects/dropped/*")), flip_middle_bit)
    with pytest.raises(DamagedStoreError):
        sievework.rollback(1, workspace_with_data.store)
    assert len(sievework.log(workspace_with_data.store)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("symlinks", [True, False])
def test_copied_store_works_and_deleted_view_is_restored(workspace_with_data, tmp_path, symlinks):
    workspace_with_data.store = shutil.copytree(
        workspace_with_data.store, tmp_path / "copy", symlinks=symlinks
    )
    workspace_with_data.ingest([make_text(3)])
    shutil.rmtree(workspace_with_data.store / "views")
    sievework.log(workspace_with_data.store)
    assert len(workspace_with_data.read_table()) == 3


@pytest.mark.slow
def test_corrupted_file_gives_correct_result_or_sievework_error(workspace_with_data, tmp_path):
    def generate_queries(store, output_directory):
        yield lambda: [(entry.checkpoint, entry.records) for entry in sievework.log(store)]
        yield lambda: sievework.explain(store=store, record=2).duplicate_of_record
        yield lambda: sievework.diff(1, 2, store).added
        yield (
            lambda: (
                sievework.export(output_directory, store)
                and pq.read_table(sorted(output_directory.rglob("*.parquet")))
            )
        )
        yield lambda: sievework.rollback(1, store, dry_run=True).records
        yield lambda: sievework.run(workspace_with_data.inputs, store, engine="inline").committed

    expected = [
        run_query() for run_query in generate_queries(workspace_with_data.store, tmp_path / "out")
    ]
    generator = random.Random(0)
    transforms = [
        lambda data: b"",
        lambda data: data[: generator.randrange(len(data) or 1)],
        lambda data: generator.randbytes(len(data)),
        lambda data: b"9" * 5000,
        lambda data: b"99",
        lambda data: b"[" * 5000,
        lambda data: b'{"checksum": null}',
    ]
    paths = [
        path
        for path in workspace_with_data.store.rglob("*")
        if path.is_file() and "views" not in path.parts
    ]
    for number, (path, transform) in enumerate(product(sorted(paths), transforms)):
        original_content = path.read_bytes()
        corrupt_file(path, transform)
        for run_query, expected_result in zip(
            generate_queries(workspace_with_data.store, tmp_path / str(number)),
            expected,
            strict=True,
        ):
            with suppress(SieveworkError):
                assert run_query() == expected_result, path
        path.write_bytes(original_content)
