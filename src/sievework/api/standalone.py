"""The API functions that open no store."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sievework.api.arguments import ConfigSource, Location, to_list
from sievework.config import Config, gather_settings
from sievework.config.layers import load_secrets
from sievework.errors import UsageError

if TYPE_CHECKING:
    from sievework.pipelines.stages.preview import PreviewRecord
    from sievework.pipelines.steps.llm.rules import RuleTestResult
    from sievework.pipelines.steps.redact.evaluation import Evaluation
    from sievework.submission import SubmitResult


def preview(
    inputs: Location | Iterable[Location],
    *,
    preset: str | None = None,
    config: ConfigSource = None,
    set: Mapping[str, Any] | None = None,
) -> Iterator[PreviewRecord]:
    """Yield each record after the per-record steps. Requires neither Ray nor a store."""
    from sievework.pipelines.stages.preview import preview_records

    return preview_records(to_list(inputs), _load_config(config, set, preset))


def init(path: Location = "sievework.yaml", *, preset: str = "standard") -> str:
    """Write a commented config file for `preset` to `path`, and return `path`."""
    from sievework.config.describe import render_template
    from sievework.pipelines.steps.run_config import resolve_run_config

    content = render_template(resolve_run_config({"preset": preset}))
    try:
        with open(path, "x", encoding="utf-8") as stream:
            stream.write(content)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another file.") from None
    return os.fspath(path)


def evaluate(
    labelled: Location,
    *,
    preset: str | None = None,
    config: ConfigSource = None,
    set: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Measure redaction on JSON Lines with `text` and `spans` of `start`, `end` and `type`."""
    from sievework.pipelines.steps.redact.evaluation import evaluate_redaction

    return evaluate_redaction(os.fspath(labelled), _load_config(config, set, preset))


def try_rule(
    rule: Location,
    labelled: Location,
    *,
    tolerance: float = 0,
    config: ConfigSource = None,
    set: Mapping[str, Any] | None = None,
) -> RuleTestResult:
    """Evaluate `rule` on the file `labelled`, whose rows have `text` and the expected fields."""
    from sievework.pipelines.steps.llm.rules import evaluate_rule

    settings = {**(set or {}), "prompts.rules": os.fspath(rule)}
    return evaluate_rule(os.fspath(labelled), _load_config(config, settings, None), tolerance)


def _load_config(
    config: ConfigSource, overrides: Mapping[str, Any] | None, preset: str | None
) -> Config:
    from sievework.pipelines.steps.run_config import resolve_run_config

    settings = gather_settings(config, overrides, preset=preset)
    config_settings = {
        key: value for key, value in settings.items() if key not in ("mode", "checkpoint")
    }
    return load_secrets(resolve_run_config(config_settings))


def submit(
    address: str,
    command: Sequence[str],
    *,
    config: ConfigSource = None,
    set: Mapping[str, Any] | None = None,
    wait: bool = True,
    on_log: Callable[[str], None] = print,
) -> SubmitResult:
    """Run a command, such as `["run", INPUT, "--store", STORE]`, as a job on a Ray cluster."""
    from sievework.submission import submit_job

    return submit_job(address, command, config, set, wait, on_log)
