"""Measures redaction against labelled spans."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from sievework.config import Config
from sievework.errors import UsageError
from sievework.pipelines.read.listing import list_inputs, make_empty_input_error
from sievework.pipelines.read.reader import TaskReader
from sievework.pipelines.read.splits import PendingInput, plan_tasks
from sievework.pipelines.steps.redact.characters import HAN
from sievework.pipelines.steps.redact.finder import Finder
from sievework.pipelines.steps.redact.spans import Span
from sievework.store.model import Model

_TOKEN = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")
_IGNORED_TITLES = frozenset({"dr", "mr", "mrs", "ms", "prof"})  # labels often include them


class Score(Model):
    labelled: int  # number of labels
    found: int  # number of findings
    precision: float | None  # fraction of findings that overlap a label
    recall: float | None  # fraction of labels whose tokens are all removed
    f1: float | None
    over_removal: float  # fraction of unlabelled tokens that are removed


class Evaluation(Model):
    records: int
    overall: Score
    types: dict[str, Score]


@dataclass
class _Counts:
    """The counts of one identifier type."""

    label_count: int = 0
    recalled_label_count: int = 0
    finding_count: int = 0
    correct_finding_count: int = 0
    over_removed_token_count: int = 0


def evaluate_redaction(path: str, config: Config) -> Evaluation:
    """Score the detectors of `config` on the records at `path`, which have `text` and `spans`."""
    if not config.redact:
        raise UsageError(
            f"Redaction is off in the preset {config.preset}, so there is nothing to evaluate. "
            "Select another preset with --preset."
        )
    finder = Finder(config.redact)
    record_count = unlabelled_token_count = 0
    counts_by_type: dict[str, _Counts] = defaultdict(_Counts)
    for texts, labels in _read_labelled_batches(path, config):
        spans_by_index = finder.find_spans(texts)
        for index, text in enumerate(texts):
            findings = spans_by_index.get(index, [])
            unlabelled_token_count += _update_counts(counts_by_type, text, labels[index], findings)
        record_count += len(texts)
    return Evaluation(
        records=record_count,
        overall=_compute_score(_sum_counts(counts_by_type.values()), unlabelled_token_count),
        types={
            type_name: _compute_score(counts_by_type[type_name], unlabelled_token_count)
            for type_name in sorted(counts_by_type)
        },
    )


def _read_labelled_batches(
    path: str, config: Config
) -> Iterator[tuple[list[str], list[list[Span]]]]:
    """Yield the texts of each batch at `path`, and the labels of each text."""
    files, skipped_files = list_inputs([path], config.input)
    if not files:
        raise make_empty_input_error(skipped_files)
    for task in plan_tasks(
        map(PendingInput, files), config, worker_count=1, allow_byte_ranges=False
    ):
        for batch in TaskReader(task, config).read_batches():
            if "spans" not in batch.rows.column_names:
                raise UsageError(
                    f"{path} has no field `spans`. Add it to each record, as a list of objects "
                    "with `start`, `end` and `type`."
                )
            texts, lines = batch.text.to_pylist(), batch.metadata["line"].to_pylist()
            rows = zip(texts, batch.rows["spans"].to_pylist(), lines, strict=True)
            labels = [
                _parse_labels(text, spans, f"{path}, line {line}") for text, spans, line in rows
            ]
            yield texts, labels


def _parse_labels(text: str | None, spans: Any, location: str) -> list[Span]:
    """Convert the JSON value `spans` to spans in `text`, or raise an error naming `location`."""
    try:
        labels = [
            Span(int(span["start"]), int(span["end"]), span["type"].upper(), detector="")
            for span in spans or ()
        ]
        if text is not None and all(0 <= label.start < label.end <= len(text) for label in labels):
            return labels
    except KeyError, TypeError, ValueError, AttributeError:
        pass
    raise UsageError(
        f"{location}: the record needs a text, and each item of `spans` needs a `type`, and a "
        "`start` and an `end` that are character offsets within the text, counted from 0."
    )


def _update_counts(
    counts_by_type: dict[str, _Counts], text: str, labels: list[Span], findings: list[Span]
) -> int:
    """Add one record to `counts_by_type`, and return the number of its unlabelled tokens."""
    tokens = [
        token.span() for token in _TOKEN.finditer(text) if token[0].lower() not in _IGNORED_TITLES
    ]
    starts, ends = np.array(tokens, int).reshape(-1, 2).T

    def select_tokens(span: Span) -> slice:
        return slice(ends.searchsorted(span.start, "right"), starts.searchsorted(span.end))

    is_removed, token_types = np.zeros(len(tokens), bool), np.full(len(tokens), "", object)
    for label in labels:
        token_types[select_tokens(label)] = label.type
    for finding in findings:
        is_removed[select_tokens(finding)] = True
        overlapped_types = token_types[select_tokens(finding)]
        # A finding counts under the type of its label, since the user's type names may differ.
        counts = counts_by_type[next(filter(None, overlapped_types), finding.type)]
        counts.finding_count += 1
        counts.correct_finding_count += any(overlapped_types)
        counts.over_removed_token_count += int((overlapped_types == "").sum())
    for label in labels:
        counts = counts_by_type[label.type]
        counts.label_count += 1
        counts.recalled_label_count += int(is_removed[select_tokens(label)].all())
    return int((token_types == "").sum())


def _sum_counts(counts: Iterable[_Counts]) -> _Counts:
    return _Counts(*map(sum, zip(*map(astuple, counts), strict=True)))


def _compute_score(counts: _Counts, unlabelled_token_count: int) -> Score:
    precision = recall = f1 = None
    if counts.finding_count:
        precision = counts.correct_finding_count / counts.finding_count
    if counts.label_count:
        recall = counts.recalled_label_count / counts.label_count
        f1 = 2 * precision * recall / (precision + recall) if precision else 0
    return Score(
        labelled=counts.label_count,
        found=counts.finding_count,
        precision=precision,
        recall=recall,
        f1=f1,
        over_removal=counts.over_removed_token_count / max(1, unlabelled_token_count),
    )
