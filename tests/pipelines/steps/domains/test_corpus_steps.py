"""Citations, arbitration, and the examples."""

import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Workspace

import sievework

ARBITRATION_CONFIG = {
    "input": {"updated_at": "updated_at"},
    "arbitration": {
        "key": "key",
        "quality": {"a": 0.9, "b": 0.6, "c": 0.5},
        "measurements": ["value"],
    },
}


@pytest.mark.slow
def test_citation_cycle_across_runs_is_flagged_and_rolled_back(tmp_path):
    workspace = Workspace(tmp_path, citations=True)
    workspace.ingest(
        [
            {"id": "a", "date": "2020-01-01", "text": r"\cite{b, unknown} \citet[p. 2]{b}"},
            {"id": "c", "date": "2020", "references": "a; b", "text": "% \\cite{c}"},
        ]
    )
    workspace.ingest([{"id": "b", "date": "11 Jan 2020", "references": ["a"], "text": "B"}])
    assert (workspace.read_column("_citation_cycle"), workspace.read_column("_cites_future")) == (
        [True, False, True],
        [True, False, False],
    )
    assert workspace.read_column("_citations")[0] == [
        {"key": "b", "count": 2, "weight": pytest.approx(2 * math.exp(-0.2)), "is_later": True},
        {"key": "unknown", "count": 1, "weight": None, "is_later": False},
    ]
    assert workspace.explain("a").tags.keys() == {"citation_cycle", "cites_future"}
    sievework.rollback(1, workspace.store)
    assert workspace.read_column("_citation_cycle") == [False, False]


@pytest.fixture
def merged_workspace(tmp_path):
    """Four versions of one key. Their weights are 0.9 / e = 0.33, 0.05, 0.6 and 0.5."""
    workspace = Workspace(tmp_path, **ARBITRATION_CONFIG)
    workspace.ingest(
        [
            {
                "key": 1,
                "source": "a",
                "updated_at": 700,
                "value": 10,
                "state": "old",
                "text": "From a.",
            },
            {
                "key": 1,
                "source": "c",
                "updated_at": 0,
                "value": 99,
                "ward": "north",
                "text": "From c.",
            },
        ]
    )
    assert workspace.read_rows("value", "ward") == [(10, "north")]
    workspace.ingest(
        [
            {"key": 1, "source": source, "updated_at": 1000, "value": value, "state": source}
            for source, value in (("b", 20), ("c", 31))
        ]
    )
    return workspace


def test_arbitration_merges_versions_by_weight(merged_workspace):
    # The last two versions have 74% of the weight.
    assert merged_workspace.read_rows("value", "state", "ward", "text") == [
        (pytest.approx(25), "b", "north", "From a.")
    ]
    (provenance,) = merged_workspace.read_column("_provenance")
    records_by_field = {entry["field"]: entry["records"] for entry in provenance}
    assert records_by_field == {
        "key": [3, 4],
        "value": [3, 4],
        "state": [3],
        "ward": [2],
        "text": [1],
    }
    assert merged_workspace.read_reasons() == ["outweighed", "outweighed", None, "outweighed"]
    assert merged_workspace.explain("1").record == 3
    merged_workspace.verify()


def test_erasure_removes_all_merged_versions(merged_workspace):
    sievework.forget("1", merged_workspace.store, yes=True)
    assert not merged_workspace.read_column()
    assert not merged_workspace.find_files_with("north")


versions = st.fixed_dictionaries(
    {
        "key": st.sampled_from("xyz"),
        "source": st.sampled_from("abc"),
        "updated_at": st.integers(0, 900),
        "value": st.integers(0, 3),
    },
    optional={
        "state": st.sampled_from(["", "up", "down"]),
        "text": st.sampled_from(["One.", "Two."]),
    },
)
papers = st.fixed_dictionaries(
    {
        "id": st.sampled_from("abcde"),
        "date": st.sampled_from(["2020", "2021-03", "2021-03-09", None]),
        "references": st.lists(st.sampled_from("abcde"), max_size=3),
        "text": st.integers(0, 30).map(str),
    }
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "config, rows",
    [(ARBITRATION_CONFIG, versions), ({"citations": True}, papers)],
    ids=["merge", "cite"],
)
@settings(max_examples=8)
@given(st.data())
def test_incremental_runs_equal_full_run(config, rows, data):
    rows_by_run = data.draw(
        st.lists(st.lists(rows, min_size=1, max_size=5), min_size=2, max_size=4)
    )
    with tempfile.TemporaryDirectory() as directory:
        full_workspace, incremental_workspace = (
            Workspace(f"{directory}/{name}", **config) for name in "ab"
        )
        full_workspace.ingest([row for run_rows in rows_by_run for row in run_rows])
        for run_rows in rows_by_run:
            incremental_workspace.ingest(run_rows)

        def read_outputs(workspace):
            rows = workspace.read_table().to_pylist()
            for row in rows:
                row.get("_provenance", []).sort(key=lambda entry: entry["field"])
            return rows, [
                (row["reason"], row["duplicate_of"], row["tags"]) for row in workspace.read_ledger()
            ]

        assert read_outputs(incremental_workspace) == read_outputs(full_workspace)


@pytest.mark.parametrize(
    "name, kept_count, tags",
    [
        ("terminology", 3, {"inactive_concept": 1, "term_review": 1}),
        ("market-data", 39, {"anomalous_period": 2, "price_move": 1, "volume_spike": 1}),
        ("citations", 3, {"citation_cycle": 2, "cites_future": 1}),
        ("arbitration", 1, {}),
    ],
)
def test_domain_example_runs_on_ray(name, kept_count, tags, tmp_path, monkeypatch, ray_cluster):
    monkeypatch.chdir(Path(__file__).parents[4] / "examples" / name)
    result = sievework.run("input", tmp_path / "store", config="config.yaml")
    assert (result.kept, result.tags) == (kept_count, tags)
