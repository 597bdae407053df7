"""Without SIEVEWORK_KEY, a redacted id or key stops the run."""

import pytest
from support import Workspace, make_text

import sievework

PHONE = "13912345678"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path, "standard")


@pytest.mark.parametrize(
    ("settings", "row", "field"),
    [
        ({}, {"id": PHONE}, "id"),
        ({"input.id": "contact"}, {"contact": PHONE}, "contact"),
        ({"input.key": "user.phone"}, {"id": "a", "user": {"phone": int(PHONE)}}, "user.phone"),
        ({"dedup.must_match": ["user"]}, {"user": {"contact": PHONE}}, "user"),
        (
            {"arbitration.key": "contact", "input.updated_at": "updated_at"},
            {"id": "a", "contact": PHONE, "updated_at": 1},
            "contact",
        ),
    ],
)
def test_redacted_identifier_requires_secret_key(workspace, monkeypatch, settings, row, field):
    path = workspace.write_records("a.jsonl", [row | {"text": make_text(1)}])
    with pytest.raises(sievework.UsageError, match=f"`{field}`.*PHONE.*SIEVEWORK_KEY=") as raised:
        workspace.run(settings)
    assert PHONE not in str(raised.value)
    assert [path.name for path in workspace.store.rglob("*.*")] == ["sievework-store.json"]
    assert list(sievework.preview(path, set=settings))
    monkeypatch.setenv("SIEVEWORK_KEY", "secret")
    assert workspace.run(settings).kept == 1


def test_documents_with_redacted_names_get_distinct_ids(workspace):
    workspace.write_file(f"{PHONE}.txt", make_text(1))
    workspace.write_file("13800138000.txt", make_text(2))
    workspace.write_file("plain.txt", make_text(3))
    workspace.run()
    first_id, second_id, plain_id = workspace.read_column("id")
    assert first_id != second_id and plain_id == "plain.txt"


@pytest.mark.slow
def test_released_store_with_unkeyed_identifiers_accepts_input(workspace):
    workspace.extract_store("format-1.tar.gz")
    for number in (PHONE, "13800138000"):
        assert workspace.ingest([{"id": number, "text": make_text(number)}]).kept == 1
