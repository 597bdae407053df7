import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sievework
from sievework.store import view


def test_foreign_file_in_data_is_reported_and_never_deleted(workspace):
    workspace.ingest(["one"])
    workspace.ingest(["two"])
    (workspace.store / "data/mine.parquet").write_text("mine")
    sievework.log(workspace.store)
    with pytest.raises(sievework.UsageError, match=r"data/mine\.parquet"):
        workspace.ingest(["three"])
    sievework.rollback(1, workspace.store)
    sievework.forget(store=workspace.store, records=1, yes=True)
    assert "mine.parquet" in sievework.verify(workspace.store).problems[0]
    assert (workspace.store / "data/mine.parquet").read_text() == "mine"


@pytest.mark.parametrize("in_place", [True, False])
def test_overwritten_file_in_data_is_reported(workspace, in_place):
    workspace.ingest(["one"])
    (path,) = workspace.store.glob("data/*")
    path.chmod(0o644) if in_place else path.unlink()
    pq.write_table(pa.table({"text": ["other"] * 40}), path)
    with pytest.raises(sievework.SieveworkError, match=f"{path.name} was overwritten"):
        workspace.ingest(["two"])
    assert workspace.run(mode="full").records == 2


def test_old_view_is_deleted_after_grace_period(workspace):
    workspace.ingest(["one"])
    old_view = (workspace.store / "data").resolve()
    workspace.ingest([{"text": "two", "new_column": 1}])
    assert pq.read_table(old_view)["text"].to_pylist() == ["one"]
    expired_time = old_view.stat().st_mtime - view.GRACE_SECONDS - 1
    os.utime(old_view, (expired_time, expired_time))
    sievework.log(workspace.store)
    assert not old_view.exists()
