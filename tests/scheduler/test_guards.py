import pytest
from support import make_text

import sievework

pytestmark = pytest.mark.slow


def make_rows(source, valid_count, invalid_count, seed=""):
    texts = [make_text(f"{source}{seed}{index}", 10) for index in range(valid_count)] + [
        None
    ] * invalid_count
    return [{"source": source, "text": text} for text in texts]


def test_source_with_many_quarantined_rows_is_held_back_until_accepted(workspace):
    workspace.ingest(make_rows("web", 500, 0) + make_rows("mail", 50, 0))
    with pytest.raises(sievework.HeldBackError, match=r"(?s)mail: 30 of 50 .*no_text.*--accept"):
        workspace.ingest(make_rows("web", 500, 0, 2) + make_rows("mail", 20, 30, 2))
    assert len(sievework.log(workspace.store)) == 1
    result = workspace.run(accept=True)
    assert (result.quarantined, result.reused_tasks) == (30, 1)
    assert sievework.gc(workspace.store, grace_hours=0).files == 0


def test_usual_quarantine_rate_of_source_passes(workspace):
    workspace.ingest(make_rows("scans", 60, 40), accept=True)
    assert workspace.ingest(make_rows("scans", 55, 45, 2)).committed


def test_run_of_only_exact_duplicates_passes(workspace):
    workspace.ingest(make_rows("web", 100, 0))
    assert workspace.ingest(make_rows("web", 100, 0)).dropped == 100


def test_full_run_missing_earlier_content_is_held_back(workspace):
    workspace.write_records("today.jsonl", ["monday"])
    workspace.run()
    workspace.write_records("today.jsonl", ["tuesday"])
    workspace.run()
    with pytest.raises(sievework.HeldBackError, match=r"checkpoint 1 read from .*today\.jsonl"):
        workspace.run(mode="full")
    workspace.run(mode="full", accept=True)
    assert workspace.read_column() == ["tuesday"]


def test_full_run_accepts_renamed_input(workspace):
    path = workspace.write_records("a.jsonl", ["one"])
    workspace.run()
    path.rename(workspace.inputs / "archive.jsonl")
    assert workspace.run(mode="full").kept == 1


def test_incompatible_fingerprint_setting_is_refused(workspace):
    workspace.ingest(["one"])
    with pytest.raises(sievework.UsageError, match=r"dedup\.near\.shingle was 5 .*--mode full"):
        workspace.ingest(["two"], set={"dedup.near.shingle": 3})


def test_directory_with_foreign_files_is_refused_as_store(workspace):
    (workspace.store / "data").mkdir(parents=True)
    (workspace.store / "data" / "thesis.txt").write_text("mine")
    with pytest.raises(sievework.UsageError, match="not a store"):
        workspace.ingest(["one"])


def make_templated_rows(source, seed, row_count=40):
    template = make_text(f"template {seed}", 400)
    return [{"source": source, "text": f"{template} answer{index}"} for index in range(row_count)]


def test_source_of_near_duplicates_is_held_back_with_example_pairs(workspace):
    message = r"(?s)forms: 39 of 40 .*line 102 matches .*line 101 .*'answer1' in place of 'answer0'"
    with pytest.raises(sievework.HeldBackError, match=message):
        workspace.ingest(make_rows("web", 100, 0) + make_templated_rows("forms", 1))
    assert workspace.run(accept=True).dropped == 39


def test_usual_near_duplicate_rate_of_source_passes(workspace):
    workspace.ingest(make_templated_rows("forms", 1), accept=True)
    assert workspace.ingest(make_templated_rows("forms", 2)).dropped == 39
    with pytest.raises(sievework.HeldBackError, match="letters"):
        workspace.ingest(make_templated_rows("letters", 3))


def test_recrawls_pass_and_do_not_raise_near_duplicate_baseline(workspace):
    for crawl in range(12):
        pages = [
            {"source": "web", "text": f"{make_text(page, 300)} day{crawl}"} for page in range(25)
        ]
        assert workspace.ingest(pages).records == 25
    with pytest.raises(sievework.HeldBackError, match="web"):
        workspace.ingest(make_templated_rows("web", 1))
    sorted(workspace.inputs.iterdir())[-1].unlink()
    assert workspace.run(mode="full").records == 25
