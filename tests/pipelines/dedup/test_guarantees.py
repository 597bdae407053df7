"""Every record gets a verdict, and verdicts do not depend on batching, retries or the engine."""

import tempfile
from unittest import mock

import pytest
from brute_force import (
    DEDUP_SETTINGS,
    MAX_ESTIMATE_ERROR,
    Model,
    assert_counts_match,
    assert_store_matches,
    compute_jaccard,
    texts,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Workspace, edit_words, make_text

from sievework.pipelines.dedup import metadata
from sievework.pipelines.runner import InlineRunner
from sievework.pipelines.runner.inline_executor import InlineExecutor

input_rows = st.fixed_dictionaries({"text": st.one_of(texts, texts, texts, st.none())})
input_files = st.lists(st.lists(input_rows, min_size=1, max_size=12), min_size=1, max_size=4)
tunings = st.fixed_dictionaries(
    {"shards": st.integers(1, 7), "batch_bytes": st.sampled_from([100, 2000, 1 << 20])}
)


@pytest.mark.slow
@settings(max_examples=30)
@given(input_files, tunings, st.integers(1, 9), st.integers(0, 1), st.booleans())
def test_verdicts_match_brute_force_model(files, tuning, epoch_size, retry_count, is_incremental):
    model = Model()
    records_by_file = [model.ingest_rows(rows).values() for rows in files]
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(metadata, "EPOCH_SIZE", epoch_size),
        mock.patch.object(InlineRunner, "create_executor", lambda *_: InlineExecutor(retry_count)),
    ):
        workspace = Workspace(directory, tuning=tuning, dedup=DEDUP_SETTINGS)
        pending_records = []
        for index, rows in enumerate(files):
            workspace.write_records(f"{index}.jsonl", rows)
            pending_records += records_by_file[index]
            if is_incremental or index == len(files) - 1:
                assert_counts_match(workspace.run(), pending_records)
                pending_records = []

        assert_store_matches(workspace, model.head)
        ledger_rows = workspace.read_ledger()
        expected_lines = [line for rows in files for line in range(1, len(rows) + 1)]
        assert [row["line"] for row in ledger_rows] == expected_lines
        for row in ledger_rows:
            if row["duplicate_of"]:
                pair = (model.head[row[name]].text for name in ("_record", "duplicate_of"))
                expected = pytest.approx(compute_jaccard(*pair), abs=MAX_ESTIMATE_ERROR)
                assert row["similarity"] == expected


@pytest.mark.slow
def test_full_lsh_buckets_give_same_verdicts_for_any_batching(tmp_path):
    header = make_text("header", 400)
    pages = [f"{header} {make_text(page, 28 + page % 30)}" for page in range(600)]
    outcomes = []
    for run_count, epoch_size in ((1, 10_000), (1, 1), (6, 10_000)):
        workspace = Workspace(
            tmp_path / f"{run_count}-{epoch_size}",
            tuning={"batch_bytes": 100_000, "shards": run_count},
        )
        with mock.patch.object(metadata, "EPOCH_SIZE", epoch_size):
            for run_index in range(run_count):
                workspace.ingest(
                    pages[run_index * 600 // run_count : (run_index + 1) * 600 // run_count]
                )
        outcomes.append([row["duplicate_of"] for row in workspace.read_ledger()])
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert outcomes[0].count(None) > 64


def test_ray_engine_matches_inline_engine(tmp_path, ray_cluster):
    inline_workspace, ray_workspace = (
        Workspace(tmp_path / "a"),
        Workspace(tmp_path / "b", tuning={"batch_bytes": 20_000, "shards": 2}),
    )
    for run_index in range(2):
        input_rows = [
            edit_words(make_text(index % 70), index % 9, run_index) for index in range(200)
        ]
        inline_workspace.ingest(input_rows)
        ray_workspace.ingest(input_rows, engine="ray")
    assert ray_workspace.read_table() == inline_workspace.read_table()
    assert ray_workspace.read_reasons() == inline_workspace.read_reasons()
    ray_workspace.verify()
