import duckdb
import pyarrow.parquet as pq
import pytest
from support import edit_words, make_text

import sievework

TEXT_A, TEXT_B, TEXT_C = (make_text(seed) for seed in "abc")


def test_rollback_restores_data_index_and_watermark_and_is_reversible(workspace):
    workspace.ingest([TEXT_A])
    first_table = workspace.read_table()
    workspace.ingest([{"text": TEXT_B, "new_column": 1}, edit_words(TEXT_A, 3)])
    second_table = workspace.read_table()
    result = sievework.rollback("1", workspace.store)
    assert (result.checkpoint, result.undone) == ("3", [str(workspace.inputs / "part0001.jsonl")])
    assert workspace.read_table() == first_table
    assert workspace.run().reasons == {"near_duplicate": 1}
    assert workspace.read_table().drop_columns("_record") == second_table.drop_columns("_record")
    assert workspace.read_column("_record") == [1, 4]  # record numbers are never reused
    workspace.run(mode="rollback", checkpoint=2)
    assert workspace.read_table() == second_table
    assert duckdb.sql(f"select count(*) from '{workspace.store}/data/*.parquet'").fetchall() == [
        (2,)
    ]
    workspace.verify()


@pytest.mark.slow
def test_rollback_restores_config(workspace):
    workspace.ingest([TEXT_A])
    workspace.run({"dedup.near.threshold": 0.99}, mode="full")
    sievework.rollback(1, workspace.store)
    assert workspace.ingest([edit_words(TEXT_A, 30)]).kept == 0


@pytest.mark.slow
def test_skip_undone_ignores_files_until_they_change(workspace):
    workspace.write_records("grows.jsonl", [TEXT_A])
    workspace.run()
    workspace.write_records("grows.jsonl", ["bad"], "a")
    workspace.write_records("bad.jsonl", ["worse"])
    workspace.run()
    sievework.rollback(1, workspace.store, skip_undone=True)
    assert not workspace.run().committed
    workspace.write_records("grows.jsonl", [TEXT_B], "a")
    workspace.write_records("bad.jsonl", [TEXT_C])
    workspace.run()
    assert workspace.read_column() == [TEXT_A, TEXT_C, TEXT_B]


@pytest.mark.slow
def test_unknown_or_expired_checkpoint_error_lists_valid_ones(workspace):
    for text in (TEXT_A, TEXT_B, TEXT_C):
        workspace.ingest([text])
    sievework.gc(workspace.store, keep_last=2)
    for checkpoint, message in (
        ("9", "does not exist"),
        ("latest", "does not exist"),
        ("1", "has expired"),
    ):
        with pytest.raises(sievework.UsageError, match=f"{message}. Valid checkpoints: 2, 3"):
            sievework.rollback(checkpoint, workspace.store)


def test_full_run_preserves_earlier_checkpoints(workspace, tmp_path):
    workspace.ingest([TEXT_A, edit_words(TEXT_A, 30)])
    workspace.run({"dedup.near": False}, mode="full")
    assert len(workspace.read_table()) == 2
    sievework.export(tmp_path / "out", workspace.store, checkpoint="1")
    assert pq.read_table(next((tmp_path / "out").glob("*.parquet")))["text"].to_pylist() == [TEXT_A]
