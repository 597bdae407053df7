"""Sievework's steps as transforms for your own Beam pipeline. Each element is a `Batch`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa

from sievework.actors.client import IndexClient, LocalShards
from sievework.actors.shard import ShardSpec
from sievework.config import Config, gather_settings
from sievework.config.layers import load_secrets
from sievework.pipelines.batch import Batch
from sievework.pipelines.dedup.decision import Decision
from sievework.pipelines.dedup.metadata import select_decision_columns
from sievework.pipelines.dedup.semantic.vectors import VectorLoader
from sievework.pipelines.dedup.verdicts import Verdicts
from sievework.pipelines.read.listing import list_inputs, make_empty_input_error
from sievework.pipelines.read.reader import TaskReader
from sievework.pipelines.read.splits import PendingInput, Task, plan_tasks
from sievework.pipelines.stages.fingerprinting import add_fingerprints, add_missing_ids
from sievework.pipelines.steps.registry import clean_batch, get_input_requirements
from sievework.pipelines.steps.run_config import resolve_run_config
from sievework.pipelines.text.passage_removal import remove_passages
from sievework.store import columns, ledger
from sievework.store.json_values import decode_rows
from sievework.store.storage import open_storage
from sievework.store.tables import RECORD

_ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None
_FIRST_RECORD = 1


class _ConfiguredTransform(beam.PTransform):
    def __init__(self, config: _ConfigSource = None) -> None:
        """`config` is the path of a YAML file or a dictionary, as for `sievework.run`."""
        super().__init__()
        self.config = load_secrets(resolve_run_config(gather_settings(config)))


class ReadRecords(_ConfiguredTransform):
    """Reads files, directories or globs. An invalid record gets the verdict `quarantined`."""

    def __init__(self, *inputs: str | os.PathLike[str], config: _ConfigSource = None) -> None:
        super().__init__(config)
        files, skip_reasons = list_inputs(inputs, self.config.input)
        if not files:
            raise make_empty_input_error(skip_reasons)
        self._tasks = plan_tasks(
            map(PendingInput, files),
            self.config,
            os.cpu_count() or 1,
            get_input_requirements(self.config),
            allow_byte_ranges=False,
        )

    def expand(self, pipeline: beam.Pipeline) -> beam.PCollection:
        tasks = pipeline | beam.Create(self._tasks).with_output_types(Any)
        return tasks | "Read task" >> beam.FlatMap(_read_task, self.config)


class CleanRecords(_ConfiguredTransform):
    """Normalises, filters and redacts. A rejected row stays in its batch, with its reason."""

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | "Clean batch" >> beam.Map(clean_batch, self.config)


class Deduplicate(_ConfiguredTransform):
    """Marks duplicates within this pipeline, and numbers the records. It keeps no state."""

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if self.config.dedup.keep == "all" or self.config.arbitration:
            raise ValueError("dedup.keep=all and arbitration need a store. Use sievework.run.")
        keyed_batches = batches | "Add fingerprints" >> beam.Map(_fingerprint_batch, self.config)
        keyed_verdicts = (
            keyed_batches
            | "Select dedup metadata" >> beam.Map(_select_batch_metadata, self.config)
            | "Group all batches" >> beam.GroupByKey()
            | "Deduplicate records" >> beam.FlatMap(_deduplicate_batches, self.config)
        )
        batch_with_verdicts = (keyed_batches, keyed_verdicts) | beam.CoGroupByKey()
        return batch_with_verdicts | "Apply verdicts" >> beam.Map(_apply_verdicts)


class KeptRows(beam.PTransform):
    """Converts batches into one dictionary for each record that was not rejected."""

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.FlatMap(_decode_kept_rows)


class _BatchMetadata(NamedTuple):
    order: tuple[int, ...]  # see `Batch.order`
    table: pa.Table


def _read_task(task: Task, config: Config) -> Iterator[Batch]:
    return TaskReader(task, config, get_input_requirements(config)).read_batches()


def _fingerprint_batch(batch: Batch, config: Config) -> tuple[str, Batch]:
    """Return `batch` with fingerprints and ids, keyed by its order."""
    return str(batch.order), add_missing_ids(add_fingerprints(batch, config))


def _select_batch_metadata(
    keyed_batch: tuple[str, Batch], config: Config
) -> tuple[int, _BatchMetadata]:
    """Return the columns that deduplication needs, under one key for all batches."""
    _, batch = keyed_batch
    text_column = {"text": batch.text} if config.dedup.semantic else {}
    return 0, _BatchMetadata(
        batch.order, columns.set_columns(select_decision_columns(batch.metadata), **text_column)
    )


def _deduplicate_batches(
    group: tuple[int, Iterable[_BatchMetadata]], config: Config
) -> Iterator[tuple[str, Verdicts]]:
    """Yield the verdicts of each batch in `group`, keyed by the batch's order."""
    _, unsorted_batches = group
    batches = sorted(unsorted_batches, key=attrgetter("order"))
    for previous_batch, batch in pairwise(batches):
        if previous_batch.order == batch.order:
            raise ValueError(
                f"Two batches have the same `order`, {batch.order}. "
                "Pass all inputs to one ReadRecords."
            )
    tables = [batch.table for batch in batches]
    verdicts = _compute_verdicts(tables, config)
    bounds = pairwise(accumulate(map(len, tables), initial=_FIRST_RECORD))
    for batch, (start, end) in zip(batches, bounds, strict=True):
        yield str(batch.order), verdicts.slice_records(start, end - 1)


def _compute_verdicts(tables: list[pa.Table], config: Config) -> Verdicts:
    """Deduplicate the records of the metadata `tables` against an empty, in-memory shard."""
    index_client = IndexClient(LocalShards(ShardSpec(open_storage("memory://"), "standalone"), 1))
    vector_loader = None
    if semantic_settings := config.dedup.semantic:
        texts = columns.concat_tables(tables)["text"]
        vector_loader = VectorLoader(
            semantic_settings, lambda records: texts.take(records - _FIRST_RECORD).to_pylist()
        )
    record_count = sum(map(len, tables))
    decision = Decision(
        index_client,
        config,
        _FIRST_RECORD,
        record_count,
        lambda: tables,
        lambda _: (),
        vector_loader,
    )
    verdicts, _ = decision.decide_records()
    return verdicts


def _apply_verdicts(
    batch_with_verdicts: tuple[str, tuple[Iterable[Batch], Iterable[Verdicts]]],
) -> Batch:
    _, ((batch,), (verdicts,)) = batch_with_verdicts
    metadata = verdicts.apply_to_ledger(batch.metadata, verdicts.records, 0)
    record_column = {RECORD: verdicts.records}
    texts = remove_passages(batch.text, metadata["cuts"], ledger.is_in_dedup_state(metadata))
    rows = columns.set_columns(batch.rows, text=texts, **record_column)
    return Batch(rows, columns.set_columns(metadata, **record_column), batch.order, batch.model)


def _decode_kept_rows(batch: Batch) -> Iterable[dict[str, Any]]:
    return decode_rows(batch.select_kept_rows())
