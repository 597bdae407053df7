"""Applies the per-record steps in this process, without deduplication or a store."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sievework.config import Config
from sievework.pipelines.batch import Batch
from sievework.pipelines.read.listing import list_inputs, make_empty_input_error
from sievework.pipelines.read.reader import TaskReader
from sievework.pipelines.read.splits import PendingInput, plan_tasks
from sievework.pipelines.stages.fingerprinting import add_fingerprints, add_missing_ids
from sievework.pipelines.steps.registry import clean_batch, get_input_requirements, validate_steps
from sievework.store import ledger
from sievework.store.json_values import decode_rows

_METADATA_COLUMNS = [
    "verdict",
    "reason",
    "detail",
    "value",
    "changes",
    "tags",
    "redactions",
    "file",
    "line",
]


class PreviewRecord(NamedTuple):
    id: str
    text: str | None  # as it would be stored
    verdict: str
    reason: str | None
    detail: str | None
    value: float | None
    changes: list[str]
    tags: dict[str, float | None]
    redactions: list[dict[str, Any]]
    file: str
    line: int
    columns: dict[str, Any]  # the other fields, as they would be stored
    original: str | None  # the text as it was read; `preview --json` omits it


def preview_records(
    inputs: Iterable[str | os.PathLike[str]], config: Config
) -> Iterator[PreviewRecord]:
    """Yield each record of `inputs` after applying the steps that `config` enables."""
    files, skip_reasons = list_inputs(inputs, config.input)
    if not files:
        raise make_empty_input_error(skip_reasons)
    validate_steps(config, load_models=False)
    requirements = get_input_requirements(config)
    tasks = plan_tasks(map(PendingInput, files), config, 1, requirements, allow_byte_ranges=False)
    for task in tasks:
        for original_batch in TaskReader(task, config, requirements).read_batches():
            yield from _preview_batch(original_batch, config)


def _preview_batch(original_batch: Batch, config: Config) -> Iterator[PreviewRecord]:
    batch = clean_batch(original_batch, config)
    if batch.rows["id"].null_count:
        batch = add_missing_ids(add_fingerprints(batch, config))
    entries = batch.metadata.select(_METADATA_COLUMNS).to_pylist()
    original_texts = original_batch.text.to_pylist()
    for row, entry, text in zip(decode_rows(batch.rows), entries, original_texts, strict=True):
        entry |= ledger.decode_annotations(entry) | {"verdict": entry["verdict"] or ledger.KEPT}
        yield PreviewRecord(row.pop("id"), row.pop("text"), **entry, columns=row, original=text)
