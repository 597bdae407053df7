"""Which settings a run has, and how a change to them or to their files is handled."""

import pytest
import yaml
from support import make_text

import sievework
from sievework.cli.main import main

EMAIL_TEMPLATE = "Write to lena@harbor.example.org about {}."
STEP_SOURCE = """
import helper

def mark(batch):
    return batch.rewrite("mark", lambda text: text + helper.SUFFIX)
"""


@pytest.fixture
def config_path(workspace):
    workspace.preset = None
    path = workspace.directory / "settings" / "run.yaml"
    path.parent.mkdir()
    return path


@pytest.mark.slow
def test_key_removed_from_config_file_reverts_to_default(workspace, config_path):
    config_path.write_text("redact.keep: [EMAIL]")
    workspace.ingest([EMAIL_TEMPLATE.format("tides")], config=config_path)
    config_path.write_text("")
    result = workspace.ingest([EMAIL_TEMPLATE.format("ferries")], config=config_path)
    assert workspace.read_column() == [
        EMAIL_TEMPLATE.format("tides"),
        "Write to [EMAIL] about ferries.",
    ]
    assert result.setting_changes == ['redact.keep was ["EMAIL"] and is now []']


def test_stored_settings_apply_without_config_file(workspace, config_path):
    config_path.write_text("redact.keep: [EMAIL]")
    workspace.ingest(["first"], config=config_path)
    result = workspace.ingest([EMAIL_TEMPLATE.format("ferries")])
    assert (workspace.read_column()[-1], result.setting_changes) == (
        EMAIL_TEMPLATE.format("ferries"),
        [],
    )


@pytest.mark.parametrize(
    ("old_settings", "new_settings", "message"),
    [
        ({}, {"redact.keep": ["EMAIL"]}, "EMAIL"),
        ({}, {"preset": "dedup"}, "redact was on and is now off"),
        ({}, {"redact.allow": ["a@b.org"]}, "redact.allow"),
        ({"redact.patterns": {"X": "a+"}}, {"redact.patterns": {"X": "a"}}, "redact.patterns"),
        ({"redact.deny": ["ann", "bob"]}, {"redact.deny": ["ann"]}, "deny list"),
        ({"redact.deny": ["ann"]}, {"redact.deny": ["bob", "cy"]}, "deny list"),
        ({"redact.deny": ["ann"]}, {}, "deny list"),
        ({"redact.strategies": {"SSN": "record"}}, {}, "redact.strategy"),
    ],
)
@pytest.mark.slow
def test_weaker_redaction_is_held_back_until_accepted(
    workspace, config_path, old_settings, new_settings, message
):
    config_path.write_text(yaml.safe_dump(old_settings))
    workspace.ingest(["first"], config=config_path)
    config_path.write_text(yaml.safe_dump(new_settings))
    with pytest.raises(sievework.HeldBackError, match=message):
        workspace.ingest(["second"], config=config_path)
    assert workspace.run(config=config_path, accept=True).kept == 1
    assert workspace.ingest(["third"], config=config_path).kept == 1


def test_changed_settings_are_stored_without_new_input(workspace):
    workspace.ingest(["first"])
    assert workspace.run(preset="standard").committed
    workspace.ingest([EMAIL_TEMPLATE.format("tides")], preset=None)
    assert workspace.read_column()[-1] == "Write to [EMAIL] about tides."


@pytest.mark.slow
def test_longer_deny_list_is_not_held_back(workspace):
    workspace.ingest(["first"], preset="standard", set={"redact.deny": ["ann"]})
    assert workspace.ingest(
        ["second"], preset="standard", set={"redact.deny": ["ann", "bob"]}
    ).committed


@pytest.mark.slow
def test_relative_paths_resolve_against_config_file_in_later_runs(
    workspace, config_path, monkeypatch
):
    config_path.write_text(
        "{steps: [house:mark], redact.deny_file: deny.txt, filter.blocklist.words: words.txt}"
    )
    file_contents = {
        "deny.txt": "Osprey",
        "words.txt": "spam",
        "house.py": STEP_SOURCE,
        "helper.py": "SUFFIX='!'",
    }
    for name, content in file_contents.items():
        config_path.with_name(name).write_text(content)
    (workspace.directory / "deny.txt").write_text("Project")
    monkeypatch.chdir(workspace.directory)
    workspace.ingest(["Project Osprey", "spam"], config="settings/run.yaml")
    monkeypatch.chdir(workspace.inputs)
    assert workspace.ingest(["Osprey again", "more spam"]).setting_changes == []
    assert workspace.read_column() == ["Project [DENIED]!", "[DENIED] again!"]


def test_printed_config_reproduces_run_settings(workspace, config_path, capsys):
    words_path = config_path.with_name("words.txt")
    words_path.write_text("spam")
    overrides = {"filter.blocklist.words": str(words_path), "filter.language": False}
    workspace.ingest([make_text(1)], preset="pretrain", set=overrides, accept=True)
    assert main(["config", "--store", str(workspace.store)]) == 0
    config_path.write_text(capsys.readouterr().out)
    assert yaml.safe_load(config_path.read_text())["dedup"]["near"]["threshold"] == 0.85
    assert workspace.run(config=config_path).setting_changes == []
    words_path.write_text("spam\neggs")
    assert len(workspace.run(config=config_path).setting_changes) == 1


def stage_held_back_run(workspace, config_path, texts):
    with pytest.raises(sievework.HeldBackError):
        workspace.ingest([*texts, *[{"text": None}] * 30], config=config_path)


def test_edited_step_source_invalidates_staged_batches(workspace, config_path):
    config_path.write_text("steps: [house:mark]")
    config_path.with_name("house.py").write_text(STEP_SOURCE)
    config_path.with_name("helper.py").write_text("SUFFIX = '!'")
    stage_held_back_run(workspace, config_path, ["text"])
    config_path.with_name("helper.py").write_text("SUFFIX = '?'")
    assert workspace.run(config=config_path, accept=True).reused_tasks == 0
    assert workspace.read_column() == ["text?"]


@pytest.mark.slow
def test_edited_contamination_set_invalidates_staged_batches(workspace, config_path):
    config_path.write_text("filter.contamination.sets: items.txt")
    config_path.with_name("items.txt").write_text(make_text(1, 20))
    stage_held_back_run(workspace, config_path, [make_text(1, 20), make_text(2, 20)])
    config_path.with_name("items.txt").write_text(make_text(2, 20))
    workspace.run(config=config_path, accept=True)
    assert workspace.read_column() == [make_text(1, 20)]
