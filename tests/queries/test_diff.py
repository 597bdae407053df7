import duckdb
import pytest
from support import make_text

import sievework


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_applying_diff_to_old_checkpoint_gives_new_checkpoint(keyed_workspace, tmp_path, suffix):
    workspace = keyed_workspace
    workspace.ingest(
        [
            {"id": name, "updated_at": 1, "text": make_text(seed)}
            for name, seed in zip("abcd", [1, 1, 2, 3], strict=True)
        ]
    )
    replica = dict(workspace.read_rows("_record", "text"))
    workspace.ingest(
        [{"id": "a", "updated_at": 2, "op": "delete"}, {"id": "c", "updated_at": 2, "text": "new"}]
    )
    sievework.forget("d", workspace.store, yes=True)
    path = tmp_path / f"changes.{suffix}"
    result = sievework.diff(1, 3, workspace.store, output=path)
    assert (result.added, result.retracted, result.erased) == (2, 2, 1)
    changes = duckdb.sql(f"select _change, _record, text from '{path}'").fetchall()
    for change, number, text in changes:
        if change == "add":
            replica[number] = text
        else:
            replica.pop(number, None)
    assert replica == dict(workspace.read_rows("_record", "text"))
