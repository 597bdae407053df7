"""An erased record stays erased under any later settings, code or key, and others are kept."""

import json

import fsspec
import pytest
from support import Workspace, edit_words, make_chat, make_text

import sievework
from sievework.cli.main import main
from sievework.pipelines.steps.filters.empty import EmptyFilter
from sievework.store.store import Store

pytestmark = pytest.mark.slow

PHONES = ["13912345678", "13800138000", "13711112222"]
SECRET_TEXT, OTHER_TEXT = make_text("secret"), make_text("other")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path, "standard")


def forget_records(workspace, *ids, **options):
    return sievework.forget(ids, workspace.store, yes=True, **options)


@pytest.mark.parametrize(
    "record",
    [
        {"text": f"{SECRET_TEXT} Bluebird {PHONES[0]}"},
        {"text": f"<p>{SECRET_TEXT}</p><p>Bluebird, bob&#64;example.org</p>"},
        {"text": f"Bluebird {PHONES[0]} {SECRET_TEXT[:13]}"},
        make_chat(f"Bluebird {PHONES[0]}?", SECRET_TEXT),
    ],
    ids=["long", "encoded", "short", "chat"],
)
def test_erasure_holds_under_another_deny_file_key_and_preset(
    workspace, monkeypatch, record, optional_secret_key
):
    deny_file = workspace.directory / "deny.txt"
    deny_file.write_text("Bluebird\n")
    workspace.ingest([record, OTHER_TEXT], set={"redact.deny_file": str(deny_file)})
    forget_records(workspace, records=1)
    deny_file.write_text(f"{SECRET_TEXT[:6]}\n")
    monkeypatch.setenv("SIEVEWORK_KEY", "another")
    workspace.run({"redact.deny_file": str(deny_file)}, mode="full", accept=True)
    assert workspace.read_reasons() == ["erased", None]
    deny_file.unlink()
    workspace.run(mode="full", config={"preset": "dedup"}, preset=None, accept=True)
    assert workspace.read_reasons() == ["erased", None]
    assert not workspace.find_files_with(SECRET_TEXT[:13])


def test_erasure_holds_after_custom_step_is_removed(workspace, monkeypatch):
    module_path = workspace.directory / "suffix_step.py"
    module_path.write_text(
        "def add(batch):\n    return batch.rewrite('suffix', lambda text: text + ' end')\n"
    )
    monkeypatch.chdir(workspace.directory)
    workspace.ingest([SECRET_TEXT, OTHER_TEXT], set={"steps": ["suffix_step:add"]})
    forget_records(workspace, records=1)
    module_path.unlink()
    workspace.run({"steps": []}, mode="full")
    assert workspace.read_column() == [OTHER_TEXT]


def test_erasure_holds_when_text_field_changes(workspace):
    workspace.ingest(
        [{"text": text, "title": make_text(text, 5)} for text in (SECRET_TEXT, OTHER_TEXT)]
    )
    forget_records(workspace, records=1)
    workspace.run({"input.text": "title"}, mode="full")
    assert workspace.read_reasons() == ["erased", None]


def test_row_without_text_is_identified_by_its_fields(workspace):
    settings = {"input.without_text": "price"}
    workspace.write_file("today.csv", "price,item\n1,tea\n2,rice\n")
    workspace.run(settings)
    forget_records(workspace, records=1)
    workspace.write_file("today.csv", "price,item\n3,oil\n1,tea\n")
    workspace.run(settings)
    assert workspace.read_reasons()[2:] == [None, "erased"]


def test_erasure_covers_version_cleaned_differently_by_earlier_full_run(workspace):
    deny_file = workspace.directory / "deny.txt"
    deny_file.write_text("Bluebird\n")
    workspace.settings = {"redact": {"deny_file": str(deny_file)}}
    workspace.ingest([f"{SECRET_TEXT} Bluebird Redwing", OTHER_TEXT])
    deny_file.write_text("Redwing\n")
    workspace.run(mode="full", accept=True)
    forget_records(workspace, records=3)
    assert not workspace.find_files_with(SECRET_TEXT)


def test_erased_key_stays_erased(workspace, monkeypatch, optional_secret_key):
    workspace.settings = {"input": {"key": "id"}}
    workspace.ingest([{"id": "a", "text": SECRET_TEXT}, {"id": "copy", "text": SECRET_TEXT}])
    forget_records(workspace, "a")
    assert workspace.ingest([{"id": "a", "text": f"{SECRET_TEXT} more"}]).reasons == {"erased": 1}
    workspace.write_records(
        "unread.jsonl", [{"id": "a", "text": make_text(1)}, {"id": "copy", "text": OTHER_TEXT}]
    )
    monkeypatch.setenv("SIEVEWORK_KEY", "another")
    workspace.run(mode="full", accept=True)
    assert workspace.read_column() == [OTHER_TEXT]
    assert workspace.ingest([{"id": "a", "text": make_text(2)}]).reasons == {"erased": 1}
    workspace.run({"input.key": None}, mode="full")
    assert workspace.read_column() == [OTHER_TEXT]


def test_rejected_version_keeps_key_erased_under_new_secret(workspace, monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", "first")
    workspace.settings = {"input": {"key": "id"}}
    workspace.ingest([{"id": PHONES[0], "text": SECRET_TEXT}])
    forget_records(workspace, PHONES[0])
    workspace.ingest(
        [{"id": PHONES[0], "text": make_text(1)}, {"id": PHONES[1], "text": OTHER_TEXT}]
    )
    (workspace.inputs / "part0000.jsonl").unlink()
    workspace.write_records("unread.jsonl", [{"id": PHONES[0], "text": make_text(2)}])
    monkeypatch.setenv("SIEVEWORK_KEY", "second")
    workspace.run(mode="full", accept=True)
    assert workspace.read_column() == [OTHER_TEXT]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("erased_number", [1, 2])
def test_other_records_with_same_redacted_text_are_kept(
    workspace, optional_secret_key, has_ids, erased_number
):
    rows = [
        {"text": f"Call {phone}"} | ({"id": f"r{index}"} if has_ids else {})
        for index, phone in enumerate(PHONES)
    ]
    workspace.ingest(rows[:2], set={"tuning.batch_bytes": 30})
    result = forget_records(workspace, records=erased_number)
    assert [record.record for record in result.erased] == [erased_number]
    assert [record.record for record in result.same_text] == [3 - erased_number]
    workspace.verify()
    workspace.run()
    assert (workspace.read_column("_record"), workspace.read_column()) == (
        [3 - erased_number],
        ["Call [PHONE]"],
    )
    workspace.verify()
    assert workspace.ingest(rows[2:]).reasons == {"exact_duplicate": 1}
    workspace.run(mode="full")
    assert [reason == "erased" for reason in workspace.read_reasons()] == [
        number == erased_number for number in (1, 2, 3)
    ]


def test_same_text_flag_erases_records_with_same_redacted_text(workspace):
    workspace.ingest(
        [{"id": str(index), "text": f"Call {phone}"} for index, phone in enumerate(PHONES)]
    )
    assert main(["forget", "0", "--same-text", "--yes", "--store", str(workspace.store)]) == 0
    workspace.run(mode="full")
    assert workspace.read_reasons() == ["erased"] * 3


def test_secret_key_distinguishes_copy_from_text_with_other_identifier(workspace, monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", "secret")
    texts = [f"{SECRET_TEXT} Call {phone}" for phone in PHONES]
    workspace.ingest([texts[0], texts[0], texts[1]])
    assert [record.record for record in forget_records(workspace, records=1).erased] == [1, 2]
    assert workspace.ingest([texts[0], texts[2]]).reasons == {"erased": 1, "exact_duplicate": 1}
    assert workspace.read_column("_record") == [3]


def test_copies_of_long_redacted_record_are_erased_without_secret_key(workspace):
    text = f"{SECRET_TEXT} Call {PHONES[0]}"
    workspace.ingest([{"id": name, "text": text} for name in "ab"])
    assert len(forget_records(workspace, "a").erased) == 2
    assert workspace.ingest([{"id": "c", "text": text}]).reasons == {"erased": 1}


def test_documents_with_redacted_names_are_distinguished(workspace):
    for phone in PHONES[:2]:
        workspace.write_file(f"{phone}.txt", f"Call {phone}")
    workspace.run()
    assert len(forget_records(workspace, records=1).erased) == 1
    workspace.run(mode="full")
    assert workspace.read_reasons() == ["erased", None]


def test_tombstone_is_independent_of_redacted_value(tmp_path):
    tombstones = []
    for index, name in enumerate(["bob", "ann"]):
        workspace = Workspace(tmp_path / str(index), "standard")
        texts = [f"{SECRET_TEXT} {name}@example.org", f"{OTHER_TEXT} {name}&#64;example.org"]
        workspace.ingest([{"id": str(number), "text": text} for number, text in enumerate(texts)])
        forget_records(workspace, "0", "1")
        tombstones.append(Store(workspace.store).erasures.tombstones)
    assert tombstones[0] == tombstones[1] and len(tombstones[0]) == 2


@pytest.fixture
def format_1_workspace(workspace):
    workspace.extract_store("format-1.tar.gz")
    return workspace


def test_format_1_erasure_holds_by_position_when_steps_change(format_1_workspace, monkeypatch):
    chinese_text = "".join(map(chr, range(0x4E00, 0x4E00 + 300)))
    texts = {"a": make_text(1), "copy": make_text(1), "zh": chinese_text, "secret": make_text(2)}
    with fsspec.open("memory://incoming/0.jsonl", "w") as stream:
        for name, text in (texts | {"mail": "To a@b.org."}).items():
            stream.write(json.dumps({"id": name, "text": text}) + "\n")
    monkeypatch.setattr(
        EmptyFilter, "apply", lambda _, batch: batch.rewrite("x", lambda text: edit_words(text, 0))
    )
    options = {"mode": "full", "accept": True, "engine": "inline"}
    assert sievework.run(
        "memory://incoming/0.jsonl", format_1_workspace.store, **options
    ).reasons == {
        "erased": 1,
        "exact_duplicate": 1,
    }
    assert format_1_workspace.ingest([{"id": "secret", "text": make_text(2)}]).reasons == {
        "erased": 1
    }


def test_erasing_short_format_1_record_keeps_others_with_same_redacted_text(format_1_workspace):
    forget_records(format_1_workspace, "mail")
    result = format_1_workspace.ingest([{"id": "other", "text": "To c@d.org."}])
    assert result.kept == 1
