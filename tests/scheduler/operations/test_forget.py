import shutil

import pytest
from support import Workspace, edit_words, make_text

import sievework
from sievework.actors.index.segment import read_segment
from sievework.store.store import Store

SECRET_TEXT, OTHER_TEXT = make_text("secret"), make_text("other")
NEAR_COPY = edit_words(SECRET_TEXT, 60)


@pytest.fixture(scope="module")
def erasure(tmp_path_factory):
    """A workspace in which `subject-17` was erased, and the result of `forget`."""
    workspace = Workspace(tmp_path_factory.mktemp("erasure"))
    workspace.ingest(
        [{"id": "subject-17", "text": SECRET_TEXT}, {"id": "other", "text": OTHER_TEXT}]
    )
    workspace.ingest([{"id": "copy", "text": SECRET_TEXT}, {"id": "near", "text": NEAR_COPY}])
    return workspace, sievework.forget("subject-17", workspace.store, yes=True)


@pytest.fixture
def erased_workspace(erasure, tmp_path):
    workspace = erasure[0].copy_store(tmp_path / "store")
    workspace.inputs = shutil.copytree(workspace.inputs, tmp_path / "in")
    return workspace


def test_forget_reports_copies_and_near_copies(erasure):
    _, result = erasure
    assert [record.id for record in result.erased] == ["subject-17", "copy"]
    assert [record.id for record in result.near_copies] == ["near"]


def test_text_and_id_are_removed_from_every_file(erased_workspace):
    assert not erased_workspace.find_files_with(SECRET_TEXT, "subject-17")
    erased_workspace.verify()


def test_fingerprints_are_removed_from_every_segment(erased_workspace):
    store = Store(erased_workspace.store)
    indexed_numbers = {
        number
        for checkpoint in store.list_checkpoints()
        for segment in checkpoint.segments
        for postings in read_segment(store.storage, segment.file).values()
        for number in postings.entries.records
    }
    assert indexed_numbers == {2}


def test_erasure_is_logged(erased_workspace):
    entry = sievework.log(erased_workspace.store)[-1]
    assert (entry.mode, entry.erased, entry.records) == ("forget", 2, 1)


@pytest.mark.parametrize(
    "operation",
    [
        lambda workspace: sievework.rollback(1, workspace.store),
        lambda workspace: workspace.run(mode="full"),
        lambda workspace: workspace.ingest([SECRET_TEXT, NEAR_COPY]),
    ],
    ids=["rollback", "full", "repeated"],
)
def test_no_operation_restores_erased_record_or_its_near_copy(erased_workspace, operation):
    operation(erased_workspace)
    assert erased_workspace.read_column() == [OTHER_TEXT]
    assert not erased_workspace.find_files_with(SECRET_TEXT, "subject-17")


def test_explain_gives_erasure_reasons(erased_workspace):
    assert erased_workspace.explain("near").reason == "near_copy_of_erased"
    assert erased_workspace.explain(record=1).reason == "erased"


def test_forget_without_yes_changes_nothing(workspace):
    workspace.ingest([SECRET_TEXT])
    assert sievework.forget(store=workspace.store, records=1).checkpoint is None
    assert workspace.read_column() == [SECRET_TEXT]


@pytest.mark.parametrize(
    ("record_id", "message"), [("1", r"(?s)--record 1.*--record 2"), ("1x", "No checkpoint has")]
)
def test_ambiguous_or_unknown_id_is_refused(workspace, record_id, message):
    workspace.ingest([{"id": 1, "text": SECRET_TEXT}, {"id": "1", "text": OTHER_TEXT}])
    with pytest.raises(sievework.UsageError, match=message):
        sievework.forget(record_id, workspace.store, yes=True)
    assert workspace.read_column() == [SECRET_TEXT, OTHER_TEXT]


@pytest.mark.slow
def test_all_versions_of_key_are_erased_including_rolled_back_ones(keyed_workspace):
    keyed_workspace.ingest([{"id": "a", "updated_at": 1, "text": SECRET_TEXT}])
    keyed_workspace.ingest([{"id": "a", "updated_at": 2, "text": OTHER_TEXT}])
    sievework.rollback(1, keyed_workspace.store)
    sievework.forget("a", keyed_workspace.store, yes=True)
    assert not keyed_workspace.find_files_with(SECRET_TEXT, OTHER_TEXT)


def test_staged_files_of_held_back_run_are_erased(workspace):
    workspace.ingest([{"id": "a", "text": SECRET_TEXT}])
    with pytest.raises(sievework.HeldBackError):
        workspace.ingest([SECRET_TEXT, *[{"text": None}] * 30])
    sievework.forget("a", workspace.store, yes=True)
    assert not workspace.find_files_with(SECRET_TEXT)


def test_quarantined_line_can_be_erased_by_record_number(workspace):
    workspace.write_file("a.jsonl", f'{{"text": "{SECRET_TEXT}\n{{"text": "fine"}}\n')
    workspace.run()
    assert workspace.find_files_with(SECRET_TEXT)
    sievework.forget(store=workspace.store, records=1, yes=True)
    workspace.run(mode="full")
    assert not workspace.find_files_with(SECRET_TEXT)
