"""Applies prompt rules to records, and measures them on labelled examples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sievework.config import Config
from sievework.config.prompts import CLEANED_TEXT_FIELD, Prompts, Rule
from sievework.errors import UsageError
from sievework.pipelines.batch import Batch
from sievework.pipelines.inference.llm.client import ask_model
from sievework.pipelines.read.listing import list_inputs
from sievework.pipelines.read.reader import read_file_rows
from sievework.pipelines.text.prose import render_text
from sievework.store import arrays
from sievework.store.json_values import format_value
from sievework.store.model import Model

_TYPES = {"integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_()}


def _request_answers(
    settings: Prompts, rule: Rule, texts: Sequence[str]
) -> list[dict[str, Any] | None]:
    """Return the answer for each text, or None if it is invalid or violates `least_kept`."""

    def is_complete(answer: dict[str, Any], text: str) -> bool:
        has_exact_integers = all(
            abs(value) < 2**53 for value in answer.values() if isinstance(value, int)
        )
        return has_exact_integers and len(
            answer.get(CLEANED_TEXT_FIELD, text)
        ) >= rule.least_kept * len(text)

    pairs = zip(ask_model(settings, rule, texts), texts, strict=True)
    return [answer if answer and is_complete(answer, text) else None for answer, text in pairs]


def _build_column(values: list[Any], schema: dict[str, Any]) -> pa.Array:
    data_type = _TYPES.get(str(schema.get("type")))
    return (
        pa.array(values).cast(data_type)
        if data_type
        else pa.array(map(format_value, values), pa.string())
    )


def _apply_rule(batch: Batch, settings: Prompts, rule: Rule) -> Batch:
    texts = batch.text.to_pylist()
    is_eligible = batch.undecided & np.array(
        [0 < len(text or "") <= settings.max_characters for text in texts], bool
    )
    answers = np.full(len(batch), None, object)
    answers[is_eligible] = _request_answers(
        settings, rule, [texts[row] for row in np.flatnonzero(is_eligible)]
    )
    batch = batch.tag(~is_eligible, "prompt_skipped").tag(
        is_eligible & ~answers.astype(bool), "prompt_failed"
    )
    for name, schema in rule.output.items():
        values = [answer and answer[name] for answer in answers]
        if name == CLEANED_TEXT_FIELD:
            is_changed = np.array(
                [
                    new_text not in (None, old_text)
                    for new_text, old_text in zip(values, texts, strict=True)
                ],
                bool,
            )
            # A single rewritten text cannot replace the turns of a chat.
            if (turns := render_text(batch.rows, batch.model)) is not None:
                batch = batch.tag(is_changed & arrays.to_mask(turns.is_valid()), "prompt_skipped")
                is_changed &= arrays.to_mask(turns.is_null())
            rows = np.flatnonzero(is_changed)
            text = arrays.replace_values(batch.rows["text"], rows, [values[row] for row in rows])
            batch = batch.with_rows(text=text).record_change(f"prompt:{rule.name}", is_changed)
            continue
        batch = batch.with_new_columns(**{name: _build_column(values, schema)})
        if bounds := rule.drop_if.get(name):
            is_dropped = np.array(
                [value is not None and bounds.contains(value) for value in values], bool
            )
            batch = batch.reject(is_dropped, f"prompt:{rule.name}", value=batch.rows[name])
    return batch


def apply_rules(batch: Batch, config: Config) -> Batch:
    settings, original_texts = config.prompts, batch.text
    assert settings
    for rule in settings.rules:
        batch = _apply_rule(batch, settings, rule)
    if not config.redact:
        return batch
    from sievework.pipelines.steps.redact.step import Redaction

    added_names = [
        name for rule in settings.rules for name in rule.output if name != CLEANED_TEXT_FIELD
    ]
    return Redaction(config).redact_step_output(batch, original_texts, added_names)


class RuleTestResult(Model):
    rule: str
    examples: int
    coverage: float  # the share of examples with a valid answer
    accuracy: float  # the share with every labelled field correct
    fields: dict[str, float]  # the accuracy of each field
    wrong: list[int]  # line numbers


def evaluate_rule(labels_path: str, config: Config, tolerance: float) -> RuleTestResult:
    """Measure the rule in `config` on the examples in the file `labels_path`."""
    assert config.prompts
    (rule,), files = config.prompts.rules, list_inputs([labels_path], config.input).files
    lines, texts, labels = [], [], []
    for line, row in (item for file in files for item in read_file_rows(file, config)):
        expected_output = row.get("expected") or row.get("output") or row
        expected_values = {
            name: expected_output[name]
            for name in rule.output
            if isinstance(expected_output, dict) and name in expected_output
        }
        text = row.get("text", row.get("input"))
        if not expected_values or not isinstance(text, str):
            raise UsageError(
                f"{labels_path}, line {line} needs `text`, and one of {', '.join(rule.output)}."
            )
        lines.append(line)
        texts.append(text)
        labels.append(expected_values)
    if not lines:
        raise UsageError(f"{labels_path} has no examples.")

    def matches_label(answer: Any, label: Any) -> bool:
        if type(answer) in (int, float) and type(label) in (int, float):
            return bool(abs(answer - label) <= tolerance)
        return str(format_value(answer)).split() == str(format_value(label)).split()

    answers = _request_answers(config.prompts, rule, texts)
    results = [
        {
            name: answer is not None and matches_label(answer[name], label)
            for name, label in expected_values.items()
        }
        for answer, expected_values in zip(answers, labels, strict=True)
    ]
    incorrect_lines = [
        line for line, result in zip(lines, results, strict=True) if not all(result.values())
    ]
    results_by_field = {
        name: [result[name] for result in results if name in result] for name in rule.output
    }
    return RuleTestResult(
        rule=rule.name,
        examples=len(lines),
        coverage=(len(lines) - answers.count(None)) / len(lines),
        accuracy=(len(lines) - len(incorrect_lines)) / len(lines),
        fields={name: float(np.mean(flags)) for name, flags in results_by_field.items() if flags},
        wrong=incorrect_lines,
    )
