"""After `forget`, no file of the store contains data that only the erased record had."""

import pytest
from support import Workspace, edit_words, make_text

import sievework

pytestmark = pytest.mark.slow

SECRET_TEXT, OTHER_TEXT = make_text("secret"), make_text("other")
NEAR_COPY = edit_words(SECRET_TEXT, 60)
RECORD = {
    "id": "subject-17",
    "text": SECRET_TEXT,
    "source": "clinic-north",
    "rare_column": 1,
    "null_column": None,
    "meta": {"rare_key": 2**60, "page": 1},
    "items": [{"rare_item": "a"}],
}
OTHER_RECORDS = [
    {"id": "near", "text": NEAR_COPY, "meta": {"page": 2}},
    {"id": "other", "text": OTHER_TEXT, "meta": {"page": 3}, "items": []},
]
ERASED_STRINGS = [
    "subject-17",
    "clinic-north",
    "letter-of-bob",
    "rare_",
    "null_column",
    NEAR_COPY[:60],
]


def find_erased_strings(workspace):
    return [name for name in ERASED_STRINGS if workspace.find_files_with(name)]


@pytest.fixture(params=["dedup", "standard"])
def erased_workspace(request, tmp_path):
    workspace = Workspace(tmp_path, request.param)
    workspace.write_records("letter-of-bob.jsonl", [RECORD])
    workspace.run()
    (workspace.inputs / "letter-of-bob.jsonl").rename(workspace.inputs / "letter-of-bob.1.jsonl")
    workspace.ingest(OTHER_RECORDS)
    assert find_erased_strings(workspace) == ERASED_STRINGS
    sievework.forget("subject-17", workspace.store, yes=True)
    return workspace


def test_names_keys_and_near_copies_are_removed_from_every_file(erased_workspace):
    assert not find_erased_strings(erased_workspace)
    (record,) = erased_workspace.export_records()
    assert record.items() >= OTHER_RECORDS[1].items()
    assert list(sievework.log(erased_workspace.store)[0].sources) == ["(erased)"]
    erased_workspace.verify()
    assert not erased_workspace.run().committed


@pytest.mark.parametrize("operation", ["full", "rollback", "held back", "incremental"])
def test_rereading_erased_record_stores_none_of_its_data(erased_workspace, operation):
    if operation == "held back":
        with pytest.raises(sievework.HeldBackError):
            erased_workspace.ingest([RECORD, *[{"text": None}] * 30])
    elif operation == "incremental":
        erased_workspace.ingest(["new"])
    elif operation == "rollback":
        sievework.rollback(1, erased_workspace.store)
        erased_workspace.run()
    else:
        erased_workspace.run(mode="full")
    assert not find_erased_strings(erased_workspace)
    erased_workspace.verify()


def test_full_run_does_not_require_file_of_erased_record(erased_workspace):
    (erased_workspace.inputs / "letter-of-bob.1.jsonl").unlink()
    assert erased_workspace.run(mode="full").kept == 1


def test_names_shared_with_another_record_are_kept(workspace):
    workspace.write_records("shared.jsonl", [RECORD, RECORD | {"id": "other", "text": OTHER_TEXT}])
    workspace.run()
    other_record = workspace.export_records()[1]
    sievework.forget("subject-17", workspace.store, yes=True)
    assert workspace.export_records() == [other_record]
    assert workspace.explain(record=1).file.endswith("shared.jsonl")
    assert list(sievework.log(workspace.store)[0].sources) == ["clinic-north"]


def test_erased_passage_is_restored_in_next_record_that_has_it(workspace):
    passage = make_text("passage")
    texts = [f"{make_text(seed, 300)}\n\n{passage}" for seed in range(3)]
    workspace.ingest(texts, set={"dedup.passages": True})
    original_texts = workspace.read_column()
    sievework.forget(store=workspace.store, records=1, yes=True)
    workspace.settings = {"dedup": {"passages": True}}
    for _ in range(2):
        assert workspace.run().committed
        assert workspace.read_column() == [texts[1], original_texts[2]]
        workspace.verify()
        assert not workspace.run().committed
        sievework.rollback(1, workspace.store)
