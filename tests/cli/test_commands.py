import io
import json
import re
import subprocess
import sys

import pytest
import yaml
from support import edit_words, make_text

from sievework.cli.main import main
from sievework.config import gather_settings, resolve_config


@pytest.fixture
def cli_runner(workspace, capsys):
    def run_cli(*arguments, exit_code=0):
        extra_arguments = ["--engine", "inline"] * (arguments[0] == "run")
        extra_arguments += ["--store", workspace.store] * (arguments[0] not in ("preview", "init"))
        assert main(list(map(str, [*arguments, *extra_arguments]))) == exit_code
        output = capsys.readouterr()
        return output.err if exit_code > 1 else output.out

    workspace.write_records(
        "a.jsonl",
        [
            {"id": "a", "text": make_text(1, 300)},
            {"id": "b", "text": edit_words(make_text(1, 300), 9)},
        ],
    )
    return run_cli


def test_run_json_has_documented_fields(workspace, cli_runner):
    result = json.loads(cli_runner("run", workspace.inputs, "--mode", "full", "--json"))
    expected = {
        "checkpoint": "1",
        "mode": "full",
        "read": 2,
        "kept": 1,
        "dropped": 1,
        "quarantined": 0,
        "reasons": {"near_duplicate": 1},
    }
    assert result.items() >= expected.items()


def test_explain_json_has_documented_fields(workspace, cli_runner):
    workspace.run()
    explanation = json.loads(cli_runner("explain", "b", "--json"))
    expected = {
        "verdict": "dropped",
        "reason": "near_duplicate",
        "duplicate_of": "a",
        "checkpoint": "1",
    }
    assert explanation.items() >= expected.items()
    assert 0.9 < explanation["similarity"] < 1


def test_run_reports_that_there_is_no_new_input(workspace, cli_runner):
    cli_runner("run", workspace.inputs)
    assert "Nothing new" in cli_runner("run", workspace.inputs)


def test_flags_override_config_file_and_all_but_mode_persist(workspace, cli_runner, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("mode: full\npreset: dedup\ndedup: {near: {threshold: 0.7, shingle: 3}}")
    cli_runner("run", workspace.inputs, "--config", config, "--set", "dedup.near.threshold=0.6")
    plan = json.loads(cli_runner("run", workspace.inputs, "--dry-run", "--json"))["plan"]
    assert (plan["mode"], plan["config"]["preset"]) == ("incremental", "dedup")
    assert plan["config"]["dedup"]["near"] == {"threshold": 0.6, "shingle": 3}


def test_config_file_can_request_rollback(workspace, cli_runner, tmp_path):
    workspace.run()
    config = tmp_path / "config.yaml"
    config.write_text("mode: rollback\ncheckpoint: 1")
    assert "Checkpoint 2 restores checkpoint 1" in cli_runner("run", "--config", config)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "dedup.near.treshold=0.9"], "Did you mean dedup.near.threshold?"),
        (["--set", "threshold=0.9"], "Did you mean dedup.near.threshold?"),
        (["--set", "dedup.near.threshold=85"], "dedup.near.threshold: Input should be less"),
        (["--set", "redact.patterns.x=(?<=a)b"], "not valid RE2"),
        (["--preset", "medicine"], "'medical'"),
        (["--config", "nowhere.yaml"], "nowhere.yaml"),
        (["--mode", "rollback"], "needs --checkpoint"),
        (["nowhere"], "nowhere does not exist"),
    ],
)
def test_usage_error_prints_message_and_exits_with_code_2(
    workspace, cli_runner, arguments, message
):
    assert message in cli_runner("run", workspace.inputs, *arguments, exit_code=2)
    assert not workspace.store.exists()


def test_forget_requires_confirmation(workspace, cli_runner, monkeypatch):
    cli_runner("run", workspace.inputs)
    monkeypatch.setattr(sys, "stdin", io.StringIO("\nyes\n"))
    assert "Nothing was erased" in cli_runner("forget", "a", exit_code=2)
    assert "(id b)" in cli_runner("forget", "a")
    assert "erased 1" in cli_runner("log")


def test_terminal_escapes_in_records_are_not_printed(workspace, cli_runner):
    workspace.write_records(
        "b.jsonl", [{"id": "\x1b[2J", "source": "[bold]\x1b]0;x", "text": "\x1b[31m"}]
    )
    output = cli_runner("run", workspace.inputs, "--preset", "dedup") + cli_runner(
        "explain", "--record", 3
    )
    output += cli_runner("preview", workspace.inputs)
    assert "\x1b" not in output and "[bold]" in output


def test_preview_shows_original_and_cleaned_text(workspace, cli_runner):
    path = workspace.write_records(
        "b.jsonl", [{"id": "x", "text": "cafÃ©, a@example.com"}, {"id": "y", "text": " "}]
    )
    assert re.search(
        r"before cafÃ©, a@example.com\n  after  café, \[EMAIL\]", cli_runner("preview", path)
    )
    lines = [json.loads(line) for line in cli_runner("preview", path, "--json").splitlines()]
    assert [
        (record["id"], record["text"], record["verdict"], record["reason"]) for record in lines
    ] == [
        ("x", "café, [EMAIL]", "kept", None),
        ("y", "", "dropped", "empty"),
    ]


@pytest.mark.parametrize("preset", ["dedup", "pretrain", "medical"])
def test_init_writes_preset_with_valid_commented_settings(cli_runner, tmp_path, preset):
    path = tmp_path / "sievework.yaml"
    cli_runner("init", path, "--preset", preset)
    assert resolve_config(gather_settings(path)) == resolve_config({"preset": preset})
    active_settings = yaml.safe_load(path.read_text())
    commented_lines = re.findall(r"^# ([\w.]+: .*)", path.read_text(), re.M)
    assert len(commented_lines) > 60
    incomplete_sections = tuple(
        line.rpartition(".")[0] for line in commented_lines if "# required" in line
    )
    for line in commented_lines:
        if not line.startswith(incomplete_sections):
            resolve_config(gather_settings(active_settings, yaml.safe_load(line)))


def test_init_does_not_overwrite_existing_file(cli_runner, tmp_path):
    path = tmp_path / "sievework.yaml"
    path.write_text("preset: dedup")
    assert "exists" in cli_runner("init", path, exit_code=2)
    assert path.read_text() == "preset: dedup"


def test_cli_import_loads_no_heavy_library():
    code = (
        "import sys, sievework.cli.main; assert not {'pyarrow', 'pydantic', 'numpy'} & "
        "sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
