"""The examples in the docs run, and the config reference matches the config models."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import REPOSITORY_ROOT, write_jsonl

import sievework
from sievework.config import gather_settings
from sievework.config.describe import render_reference
from sievework.pipelines.steps.run_config import RunConfig, resolve_run_config

PAGES = [*sorted(REPOSITORY_ROOT.glob("*.md")), *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}


def find_code_blocks(language):
    return [
        code
        for page in PAGES
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


def test_config_reference_matches_config_models():
    assert (
        (REPOSITORY_ROOT / "docs/configuration.md")
        .read_text()
        .endswith(render_reference(RunConfig()))
    ), "run `make docs`"


@pytest.mark.parametrize("code", find_code_blocks("yaml"), ids=lambda code: code[:10])
def test_yaml_example_is_valid_and_differs_from_defaults(code):
    assert resolve_run_config(gather_settings(yaml.safe_load(code))) != resolve_run_config({})


@pytest.mark.slow
@pytest.mark.parametrize("code", find_code_blocks("python"), ids=lambda code: code[:16])
def test_python_example_runs(code, tmp_path, monkeypatch, capsys):
    shutil.copytree(REPOSITORY_ROOT / "examples/demo", tmp_path / "incoming")
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert "river" in capsys.readouterr().out


def test_custom_step_example_runs(monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT / "examples/own-step")
    records = sievework.preview("input.jsonl", config="config.yaml")
    assert [(record.text, record.reason) for record in records] == [
        ("The order has shipped.", None),
        ("[draft] Do not send.", "draft"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("page_name", ["chats.md", "walkthrough.md"])
def test_walkthrough_prints_documented_output(tmp_path, page_name):
    shutil.copytree(REPOSITORY_ROOT / "examples/chats", tmp_path, dirs_exist_ok=True)
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples")
    page = (REPOSITORY_ROOT / "docs" / page_name).read_text()
    commands, expected = (
        "".join(re.findall(rf"```{language}\n(.*?)```", page, re.S)) for language in ("sh", "text")
    )
    script = re.sub(r"(sievework run .*)", r"\1 --engine inline", commands)
    output = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=ENVIRONMENT, text=True
    )
    assert [line for line in expected.splitlines() if line not in output] == []


@pytest.mark.slow
def test_contributing_guide_adds_filter_with_one_file_and_one_line(tmp_path):
    package_directory = tmp_path / "sievework"
    ignore_patterns = shutil.ignore_patterns("__pycache__")
    shutil.copytree(REPOSITORY_ROOT / "src/sievework", package_directory, ignore=ignore_patterns)
    guide = (REPOSITORY_ROOT / "CONTRIBUTING.md").read_text()
    module_source, import_line = re.findall(r"```py\n(.*?)```", guide, re.S)
    (package_directory / "pipelines/steps/filters/shouting.py").write_text(module_source)
    registry_path = package_directory / "pipelines/steps/filters/__init__.py"
    registry_path.write_text(
        registry_path.read_text().replace("\nFILTERS", f"{import_line}\nFILTERS")
    )
    path = write_jsonl(tmp_path / "a.jsonl", [{"id": 1, "text": "STOP"}, {"id": 2, "text": "Stop"}])
    options = ["--preset", "dedup", "--set", "filter.shouting.max_share=0.3", "--json"]
    output = subprocess.check_output(
        ["sievework", "preview", path, *options], env=ENVIRONMENT | {"PYTHONPATH": str(tmp_path)}
    )
    assert [json.loads(line)["reason"] for line in output.splitlines()] == ["shouting", None]


def test_relative_links_resolve():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


@pytest.mark.slow
def test_demo_runs_on_embedded_ray():
    output = subprocess.check_output(
        ["sh", REPOSITORY_ROOT / "examples/demo/run.sh"], env=ENVIRONMENT, text=True
    )
    for line in (
        "near_duplicate",
        "Checkpoint 3 restores checkpoint 1",
        "Nothing new",
        "The store is sound",
    ):
        assert line in output
