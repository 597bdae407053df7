import random

import pytest
from support import edit_words, make_text

import sievework

TEXT_A, TEXT_B = make_text("a", 300), make_text("b", 300)


def test_short_texts_have_distinct_signatures(workspace):
    workspace.ingest(["yes", "no", "yes", "好", "!!!", "???"])
    assert workspace.read_column() == ["yes", "no", "好", "!!!", "???"]


@pytest.mark.parametrize("near", [True, False])
@pytest.mark.parametrize("key", [None, "id"])
def test_first_of_three_copies_in_separate_files_is_kept(workspace, near, key):
    for name in "xyz":
        workspace.write_records(f"{name}.jsonl", [{"id": name, "text": TEXT_A}])
    result = workspace.run({"dedup.near": near, "input.key": key, "tuning.batch_bytes": 1000})
    assert (workspace.read_column("id"), result.reasons) == (["x"], {"exact_duplicate": 2})


def test_edit_chain_keeps_first_and_late_versions(workspace):
    versions = [edit_words(TEXT_A, *range(0, 6 * edit_count, 6)) for edit_count in range(50)]
    workspace.ingest(versions)
    kept_numbers = set(workspace.read_column("_record"))
    assert 1 in kept_numbers and max(kept_numbers) > 44 and len(kept_numbers) < 30
    assert all(
        row["duplicate_of"] in kept_numbers for row in workspace.read_ledger() if row["reason"]
    )


@pytest.mark.slow
def test_texts_sharing_a_long_header_are_kept(workspace):
    assert (
        workspace.ingest([f"{TEXT_A} {make_text(seed, 80)}" for seed in range(1000)]).kept == 1000
    )


@pytest.mark.slow
def test_long_unrelated_texts_are_kept(workspace):
    assert workspace.ingest([make_text(seed, 300_000) for seed in range(3)]).kept == 3


def test_chinese_is_compared_by_character(workspace):
    text = "".join(map(chr, random.Random(1).choices(range(0x4E00, 0x9000), k=600)))
    workspace.ingest([text, text[:300] + "改" + text[301:], "今天天气很好。", "他昨晚没有回家。"])
    assert workspace.read_reasons() == [None, "near_duplicate", None, None]


def test_incremental_run_matches_stored_and_new_records(workspace):
    workspace.ingest([TEXT_A])
    result = workspace.ingest(
        [*(edit_words(TEXT_A, position) for position in range(5)), TEXT_B, TEXT_B]
    )
    assert workspace.read_column() == [TEXT_A, TEXT_B]
    assert result.reasons == {"exact_duplicate": 1, "near_duplicate": 5}


def test_data_is_readable_after_empty_and_all_duplicate_runs(workspace):
    assert workspace.ingest([]).read == 0
    assert workspace.read_table().column_names == ["id", "text", "_record"]
    workspace.ingest([TEXT_A])
    assert workspace.ingest([TEXT_A, TEXT_A]).kept == 0
    assert workspace.read_column() == [TEXT_A]


def test_records_differing_in_must_match_column_are_kept(workspace):
    rows = [
        {"patient": patient, "text": text}
        for patient in (1, 2)
        for text in (TEXT_A, edit_words(TEXT_A, 3))
    ]
    workspace.ingest(rows, set={"dedup.must_match": ["patient"]})
    assert workspace.read_reasons() == [None, "near_duplicate", None, "near_duplicate"]


def test_unknown_must_match_column_is_refused(workspace):
    with pytest.raises(sievework.UsageError, match=r"`patinet`.*patient"):
        workspace.ingest([{"patient": 1, "text": TEXT_A}], set={"dedup.must_match": ["patinet"]})
