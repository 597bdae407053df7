"""A redacted value reaches no file, log or error message."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import Workspace, clean_record, make_text, read_decoded_files

import sievework
from sievework.cli.main import main

pytestmark = pytest.mark.slow

EMAIL, PHONE, SSN = "zora.quill@example.com", "13912345678", "078-05-1120"


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path, preset="standard")


@pytest.fixture
def secret_key(monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", "a key for this test")


@pytest.mark.usefixtures("secret_key")
def test_identifiers_reach_no_file_or_output(workspace, tmp_path, capfd):
    text = f"{make_text(1)} Call {PHONE}."
    workspace.write_records(
        f"from {EMAIL}.jsonl",
        [
            {
                "id": EMAIL,
                "text": text,
                "source": EMAIL,
                "url": f"http://x.com/?to={EMAIL.replace('@', '%40')}",
            },
            {
                "id": "near",
                "text": f"{text} {SSN}",
                "meta": {"notes": [[EMAIL]], "phone": int(PHONE)},
            },
            {
                "id": "chat",
                "messages": [{"role": "user", "content": f"I am {EMAIL}"}],
                "seen": {EMAIL: 1},
            },
            {"id": "garbled", "text": f"{SSN} " + "\ufffd" * 9, PHONE: 1},
            {"id": "none", "text": None, "note": PHONE},
            {"id": "gone", "text": make_text(2)},
        ],
    )
    workspace.write_file("bad.jsonl", f'{{"text": "fine"}}\n{{"text": "{EMAIL}\n')
    workspace.write_file(f"{PHONE}.txt", "a letter")
    table = {"text": ["x"], "dob": [datetime.date(1961, 3, 4)], "blob": [SSN.encode()]}
    tags = pa.array([[("to", EMAIL)]], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table(table | {"tags": tags}), workspace.inputs / "a.parquet")
    store_arguments = ["--store", str(workspace.store)]
    run_arguments = ["run", str(workspace.inputs), "--engine", "inline", *store_arguments]
    held_back_store = tmp_path / "held"
    # A held-back run leaves its staged files in `held_back_store`.
    assert main([*run_arguments[:-1], str(held_back_store), "--set", "guard.min_rows=1"]) == 3
    commands = [
        [*run_arguments, "--json"],
        [*run_arguments, "--mode", "full"],
        ["preview", str(workspace.inputs), "--json"],
        ["explain", EMAIL, *store_arguments],
        ["explain", "near", "--json", *store_arguments],
        ["rollback", "1", *store_arguments],
        ["diff", "2", "3", "--output", str(tmp_path / "out" / "diff.jsonl"), *store_arguments],
        ["export", str(tmp_path / "out" / "export"), *store_arguments],
        ["forget", "gone", "--yes", *store_arguments],
        *([subcommand, "--json", *store_arguments] for subcommand in ("log", "verify", "gc")),
    ]
    assert [main(command) for command in commands] == [0] * len(commands)
    assert (
        main(["explain", SSN, *store_arguments])
        == main(["forget", SSN, "--yes", *store_arguments])
        == 2
    )
    directories = [workspace.store, held_back_store, tmp_path / "out"]
    contents = [
        ("output", "".join(capfd.readouterr()).encode()),
        *(entry for directory in directories for entry in read_decoded_files(directory)),
    ]
    for path, data in contents:
        for identifier in ("zora.quill", PHONE, SSN, "1961, 3, 4"):
            assert identifier.encode() not in data, path


@pytest.mark.usefixtures("secret_key")
def test_redacted_id_still_selects_its_record(workspace):
    workspace.ingest(
        [
            {"id": EMAIL, "text": make_text(1)},
            {"id": "other@example.com", "text": f"Mail {EMAIL} now"},
        ]
    )
    assert len(set(workspace.read_column("id"))) == 2
    assert workspace.explain("other@example.com").redactions == [
        {"field": "text", "type": "EMAIL", "start": 5, "end": 27, "detector": "rule:email"},
        {"field": "id", "type": "EMAIL", "start": 0, "end": 17, "detector": "rule:email"},
    ]
    sievework.forget(EMAIL, workspace.store, yes=True)
    assert workspace.read_column() == ["Mail [EMAIL] now"]


def test_field_with_identifier_name_is_replaced_entirely():
    row = {
        "text": "x",
        "Patient Name": "quill",
        "name": "Zora Quill",
        "tool": {"name": "search"},
        "owner": "zq",
    }
    record = clean_record(row, settings={"redact.fields": {"owner": "name"}})
    assert record.columns == {
        "Patient Name": "[NAME]",
        "name": "[NAME]",
        "tool": {"name": "search"},
        "owner": "[NAME]",
    }


def test_sentence_and_record_strategies_remove_enclosing_unit(workspace):
    texts = [
        f"One. Dr. Quill has {EMAIL} there. Three.",
        f"你好。电话{PHONE}，邮箱{EMAIL}。再见。",
        f"{make_text(1)} {SSN}",
        EMAIL,
    ]
    result = workspace.ingest(
        texts, set={"redact.strategies": {"email": "sentence", "SSN": "record"}}
    )
    assert workspace.read_column() == ["One. Three.", "你好。再见。"]
    assert result.reasons == {"empty": 1, "sensitive": 1}
    assert not workspace.find_files_with(make_text(1))


PSEUDONYM_SETTINGS = {"redact.strategy": "pseudonym"}


def test_pseudonyms_require_secret_key(workspace):
    with pytest.raises(sievework.UsageError, match="SIEVEWORK_KEY"):
        workspace.ingest([f"a {PHONE}"], set=PSEUDONYM_SETTINGS)


def test_pseudonyms_are_stable_across_runs_and_workers(workspace, monkeypatch, ray_cluster):
    monkeypatch.setenv("SIEVEWORK_KEY", "the first key")
    workspace.ingest([f"a {PHONE} b 13800138000"], set=PSEUDONYM_SETTINGS)
    workspace.ingest(["c 139-1234-5678"], engine="ray")
    (_, pseudonym, _, other_pseudonym), (_, later_pseudonym) = map(
        str.split, workspace.read_column()
    )
    assert pseudonym == later_pseudonym != other_pseudonym
    assert pseudonym.startswith("[PHONE_")
    assert not workspace.find_files_with("the first key")


def test_changed_secret_key_is_refused_with_pseudonyms(workspace, monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", "the first key")
    workspace.ingest([f"a {PHONE}"], set=PSEUDONYM_SETTINGS)
    monkeypatch.setenv("SIEVEWORK_KEY", "another")
    with pytest.raises(sievework.UsageError, match="not as it was"):
        workspace.ingest(["d"])


def test_custom_patterns_and_allow_deny_and_keep_lists_apply(workspace):
    settings = {
        "patterns": {"badge": r"badge (B\d+)"},
        "allow": ["Help@example.com"],
        "deny": ["Bluebird", "青鸟"],
        "keep": ["phone"],
    }
    result = workspace.ingest(
        [f"badge B12, help@example.com, BLUEBIRD 青鳥计划 {PHONE}"], set={"redact": settings}
    )
    assert workspace.read_column() == [
        f"badge [BADGE], help@example.com, [DENIED] [DENIED]计划 {PHONE}"
    ]
    assert "BADGE" in result.sought and "PHONE" not in result.sought


def test_inline_deny_list_is_not_stored_and_deny_file_is_reused(workspace, tmp_path):
    workspace.ingest(["A Bluebird"], set={"redact.deny": ["Bluebird"]})
    assert not workspace.find_files_with("Bluebird")
    with pytest.raises(sievework.UsageError, match="does not remember"):
        workspace.ingest(["Bluebird"])
    (tmp_path / "deny.txt").write_text("Bluebird\n")
    workspace.run({"redact.deny_file": str(tmp_path / "deny.txt")}, accept=True)
    workspace.ingest(["Bluebird again"])
    assert workspace.read_column()[1:] == ["[DENIED]", "[DENIED] again"]


def test_enabling_redaction_lists_unredacted_checkpoints_and_guards_rollback(workspace):
    workspace.ingest([f"Call {PHONE}"], preset="dedup")
    assert workspace.ingest(["new"]).unredacted == ["1", "2"]
    assert workspace.run(mode="full").unredacted == ["1", "2"]
    with pytest.raises(sievework.HeldBackError, match="does not redact ACCOUNT"):
        sievework.rollback(2, workspace.store)
    sievework.gc(workspace.store, keep_last=1)
    assert not workspace.find_files_with(PHONE)


@pytest.mark.parametrize(
    ("first_preset", "second_preset"), [("dedup", "standard"), ("standard", "dedup")]
)
def test_erasure_holds_under_another_preset(workspace, first_preset, second_preset):
    workspace.ingest(
        [
            {"id": "a", "text": f"{make_text(1)} {PHONE}"},
            {"id": "b", "text": f"{make_text(2)} {PHONE}"},
            {"id": "c", "text": f"{make_text(3)} {PHONE}"},
        ],
        preset=first_preset,
    )
    sievework.forget("a", workspace.store, yes=True)
    workspace.run(mode="full", preset=second_preset, accept=True)
    sievework.forget(store=workspace.store, records=5, yes=True)
    assert workspace.read_column("id") == ["c"]
    assert not workspace.find_files_with(make_text(1), make_text(2))


def test_unloadable_model_stops_run_before_any_write(workspace, tmp_path):
    with pytest.raises(sievework.UsageError, match="model"):
        workspace.ingest(["x"], preset="medical", set={"redact.models.en": str(tmp_path)})
    assert not workspace.store.exists()


def test_records_differing_in_dose_or_negation_are_kept(workspace):
    texts = [
        f"{make_text(1, 300)} {suffix}"
        for suffix in ("takes 5 mg", "takes 50 mg", "takes 5 mcg", "never takes 5 mg", "took 5mg")
    ]
    workspace.ingest(texts, preset="medical", set={"redact.models": False})
    assert workspace.read_reasons() == [None, None, None, None, "near_duplicate"]


def test_evaluate_matches_hand_computed_scores(workspace):
    rows = [
        {"text": "mail a@example.com now", "spans": [{"start": 5, "end": 18, "type": "mail"}]},
        {
            "text": "Zora wrote from b@example.com",
            "spans": [{"start": 0, "end": 4, "type": "mail"}],
        },
    ]
    result = sievework.evaluate(workspace.write_records("a.jsonl", rows))
    assert json.loads(result.overall.model_dump_json()) == pytest.approx(
        {
            "labelled": 2,
            "found": 2,
            "precision": 0.5,
            "recall": 0.5,
            "f1": 0.5,
            "over_removal": 3 / 7,
        }
    )
    assert (result.types["MAIL"].precision, result.types["EMAIL"].precision) == (1, 0)


def test_evaluate_refuses_span_outside_text(workspace):
    row = {"text": "a", "spans": [{"start": 0, "end": 9, "type": "x"}]}
    with pytest.raises(sievework.UsageError, match="line 1"):
        sievework.evaluate(workspace.write_records("a.jsonl", [row]))
