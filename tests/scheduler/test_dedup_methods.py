"""With each optional dedup method, the store's guarantees hold for any history."""

import tempfile
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import run_state_machine_as_test
from store_machine import StoreMachine, make_marker
from support import Workspace
from tiny_encoder import make_paraphrase, make_sentence

from sievework.pipelines.dedup import metadata

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("encoder")]

SEMANTIC_SETTINGS = {"model": "tiny"}
SETTINGS_BY_METHOD = {
    "simhash": {"simhash": True, "near": False},
    "cascade": {"simhash": True},
    "passages": {"passages": {"block_words": 20}},
    "semantic": {"semantic": SEMANTIC_SETTINGS},
    "compact": {"semantic": SEMANTIC_SETTINGS | {"compact": True}},
    "paragraphs": {"passages": True, "semantic": SEMANTIC_SETTINGS | {"level": "paragraph"}},
    "combined": {"simhash": True, "passages": True, "semantic": SEMANTIC_SETTINGS},
    "keep-best": {"keep": "best"},
    "keep-all": {"keep": "all", "passages": True},
}
# These reasons do not depend on the dedup method, so the model predicts them.
VERSION_REASONS = ("stale", "replaced", "delete", "erased")

paragraphs = st.builds(
    lambda seed, transform: transform(make_sentence(seed)),
    st.integers(0, 4),
    st.sampled_from([str, str, make_paraphrase, lambda text: text + "."]),
)
documents = st.lists(paragraphs, min_size=1, max_size=3).map("\n\n".join)


def normalize_paragraphs(text):
    """Return the set of paragraphs of `text`, with the transforms of `paragraphs` undone."""
    return {paragraph.replace("q", "").rstrip(".") for paragraph in text.split("\n\n")}


def make_machine_class(method):
    class MethodMachine(StoreMachine):
        dedup, texts = SETTINGS_BY_METHOD[method], documents

        def assert_counts_match(self, result, records):
            assert (result.read, result.quarantined) == (len(records), 0)

        def assert_verdicts_match(self):
            """Versions match the model, cuts reference kept records, and no content is lost."""
            rows = {row["_record"]: row for row in self.workspace.read_ledger()}
            assert rows.keys() == self.model.head.keys()
            for number, record in self.model.head.items():
                if {record.reason, rows[number]["reason"]} & set(VERSION_REASONS):
                    assert rows[number]["reason"] == record.reason

            stored_texts = self.workspace.read_column()
            stored_paragraphs = set().union(*map(normalize_paragraphs, stored_texts))
            has_erasures = bool(self.model.erased_texts)  # an erasure also removes near copies
            for number, row in rows.items():
                if has_erasures or row["reason"] in VERSION_REASONS:
                    continue
                assert normalize_paragraphs(self.model.head[number].text) <= stored_paragraphs
                for cut in row["cuts"] or ():
                    assert rows[cut["of"]]["reason"] is None or cut["of"] == number

            assert method == "keep-all" or len(set(stored_texts)) == len(stored_texts)
            if method in ("passages", "combined", "paragraphs"):
                parts = [part for text in stored_texts for part in text.split("\n\n")]
                assert len(set(parts)) == len(parts)

    return MethodMachine


@pytest.mark.parametrize("method", sorted(SETTINGS_BY_METHOD.keys() - {"keep-best"}))
@settings(max_examples=4)
@given(st.lists(st.lists(documents, min_size=1, max_size=6), min_size=2, max_size=3))
def test_incremental_runs_with_single_record_epochs_equal_full_run(method, texts_by_run):
    with tempfile.TemporaryDirectory() as directory:
        full_workspace, incremental_workspace = (
            Workspace(f"{directory}/{name}", dedup=SETTINGS_BY_METHOD[method]) for name in "ab"
        )
        full_workspace.ingest([text for texts in texts_by_run for text in texts])
        with mock.patch.object(metadata, "EPOCH_SIZE", 1):
            for texts in texts_by_run:
                incremental_workspace.ingest(texts, set={"tuning.shards": 3})
        for name in ("reason", "duplicate_of", "cuts", "weight"):
            assert [row[name] for row in incremental_workspace.read_ledger()] == [
                row[name] for row in full_workspace.read_ledger()
            ]
        assert incremental_workspace.read_table().drop(["id"]) == full_workspace.read_table().drop(
            ["id"]
        )


@pytest.mark.parametrize("method", SETTINGS_BY_METHOD)
def test_invariants_hold_after_any_operations(method):
    run_state_machine_as_test(
        make_machine_class(method), settings=settings(max_examples=3, stateful_step_count=8)
    )


@pytest.mark.parametrize("method", SETTINGS_BY_METHOD)
def test_erasure_removes_record_from_every_file(method, request):
    """Uses a fixed operation sequence, because the generated sequences may have no erasure."""
    machine = make_machine_class(method)()
    request.addfinalizer(machine.teardown)
    texts = [f"{make_sentence(seed)}\n\n{make_sentence(0)}" for seed in (1, 2, 1)]
    machine.create_store(
        [{"id": key, "updated_at": 0, "text": text} for key, text in zip("abc", texts, strict=True)]
    )
    assert machine.workspace.find_files_with(make_marker(1))
    assert machine.workspace.find_files_with(texts[0])
    machine.erase_record(1)
    machine.check_erasures()
    machine.check_verdicts()
