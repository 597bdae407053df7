import pytest
from support import Workspace, edit_words, make_text

import sievework

TEXT_A, TEXT_B = make_text("a", 300), make_text("b", 300)


def make_row(key, updated_at, text=None, **fields):
    return {"id": key, "updated_at": updated_at, "text": text, **fields}


def test_small_edit_replaces_previous_version_of_same_key(keyed_workspace):
    keyed_workspace.ingest([make_row("a", 1, TEXT_A), make_row("copy", 1, edit_words(TEXT_A, 50))])
    result = keyed_workspace.ingest([make_row("a", 2, edit_words(TEXT_A, 9))])
    assert keyed_workspace.read_column() == [edit_words(TEXT_A, 9)]
    assert (result.kept, result.retracted) == (1, 1)
    assert keyed_workspace.explain("a").verdict == "kept"
    assert keyed_workspace.explain("copy").duplicate_of_record == 3


def test_stale_version_neither_replaces_nor_undoes_delete(keyed_workspace):
    keyed_workspace.ingest([make_row("a", 5, TEXT_A), make_row("b", 5, op="DELETE")])
    assert keyed_workspace.ingest([make_row("a", 4, "old"), make_row("b", 4, TEXT_B)]).reasons == {
        "stale": 2
    }
    assert keyed_workspace.read_column() == [TEXT_A]


def test_delete_restores_duplicate_of_deleted_record(keyed_workspace):
    keyed_workspace.ingest(
        [
            make_row("a", 1, TEXT_A),
            make_row("b", 1, TEXT_A, lang="en"),
            make_row("c", 1, edit_words(TEXT_A, 4)),
        ]
    )
    result = keyed_workspace.ingest([{"id": "a", "updated_at": 2, "op": "d"}])
    assert (result.reasons, result.restored, result.retracted) == ({"delete": 1}, 1, 1)
    assert (keyed_workspace.read_column("id"), keyed_workspace.read_column("lang")) == (
        ["b"],
        ["en"],
    )
    assert keyed_workspace.explain("c").duplicate_of == "b"
    assert keyed_workspace.explain("a").reason == "delete"


def test_records_are_not_replaced_without_input_key(workspace):
    workspace.ingest([make_row("a", 1, TEXT_A)])
    workspace.ingest([make_row("a", 2, TEXT_B, op="delete")])
    assert workspace.read_column() == [TEXT_A, TEXT_B]


def test_quarantined_version_keeps_previous_version(keyed_workspace):
    keyed_workspace.ingest([make_row("a", 1, TEXT_A)])
    result = keyed_workspace.ingest(
        [make_row("a", 2), make_row("a", "soon", TEXT_B), {"updated_at": 3, "op": "delete"}]
    )
    assert result.reasons == {"bad_updated_at": 1, "no_key": 1, "no_text": 1}
    assert keyed_workspace.read_column() == [TEXT_A]


def test_versions_are_ordered_by_any_timestamp_format(keyed_workspace):
    timestamps = [
        "2024-03-05T10:00:01Z",
        "2024-03-05 18:00:01+08:00",
        "2024/03/05 10:00:01",
        "5 March 2024 10:00:01",
        "2024年3月5日 10:00:01",
        "Tue, 05 Mar 2024 10:00:01 GMT",
        1709632801,
        "1709632800.5",
        1709632800001,
        1709632800000000001,
    ]
    expected = []
    for index, timestamp in enumerate(timestamps):
        rows = [
            make_row(f"a{index}", timestamp, f"new a{index}"),
            make_row(f"a{index}", "2024-03-05T10:00:00", "old"),
            make_row(f"b{index}", "2024-03-05T10:00:02", f"new b{index}"),
            make_row(f"b{index}", timestamp, "old"),
        ]
        keyed_workspace.write_records(f"{index}.jsonl", rows)
        expected += [f"new a{index}", f"new b{index}"]
    keyed_workspace.run()
    assert keyed_workspace.read_column() == expected


def test_ambiguous_date_stops_run_until_day_first_is_set(tmp_path):
    workspace = Workspace(
        tmp_path, input={"key": "id", "updated_at": "updated_at"}, tuning={"batch_bytes": 30}
    )
    workspace.write_records(
        "a.jsonl",
        [
            make_row("a", "13/01/2024", "old"),
            make_row("b", 1, "b"),
            make_row("a", "01/02/2024", "new"),
        ],
    )
    with pytest.raises(sievework.UsageError, match=r"line 3: .*input\.day_first"):
        workspace.run()
    workspace.run({"input.day_first": True})
    assert workspace.read_column() == ["b", "new"]
