from unittest import mock

import pytest
from support import Workspace, make_text

import sievework
from sievework.store import ids, ledger
from sievework.store.store import Store
from sievework.store.tables import ID_HASH, read_parquet

EMAIL = "mara.quill@example.org"


@pytest.fixture(autouse=True)
def secret_key(monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", "secret")


@pytest.fixture
def workspace(tmp_path):
    """Three file groups, each large enough to have an id index."""
    workspace = Workspace(tmp_path, "standard")
    for run_index, special_id in enumerate([EMAIL, "页面#0123456789abcdef", "短"]):
        names = [special_id, *(f"{run_index}-{index}" for index in range(600))]
        workspace.ingest([{"id": name, "text": make_text(name, 8)} for name in names])
    return workspace


@pytest.mark.slow
def test_id_lookup_reads_only_one_ledger_file(workspace):
    stored_id = workspace.read_column("id")[0]
    assert EMAIL not in stored_id
    number_by_id = {EMAIL: 1, stored_id: 1, "页面#0123456789abcdef": 602, "短": 1203, "2-599": 1803}
    for name, number in number_by_id.items():
        with mock.patch.object(ledger, "read_parquet", wraps=read_parquet) as read_spy:
            assert workspace.explain(name).record == number
        assert len({call.args[1] for call in read_spy.call_args_list}) == 1


@pytest.mark.slow
def test_erased_id_is_removed_from_index(workspace):
    sievework.forget("1-7", workspace.store, yes=True)
    store = Store(workspace.store)
    index_files = [file_group.ids for file_group in store.head.file_groups]
    id_hashes = [
        id_hash
        for file in index_files
        for id_hash in read_parquet(store.storage, file)[ID_HASH].to_pylist()
    ]
    assert len(id_hashes) == 1802
    assert ids.hash_ids([b"1-7"])[0] not in id_hashes
    assert workspace.explain("1-8").record == 611
    workspace.verify()
