"""Turns a run's verdicts into write tasks, which are independent of each other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pyroaring import BitMap64

from sievework.actors.shard import FencingToken
from sievework.pipelines.dedup.verdicts import Outcome, Verdicts
from sievework.pipelines.dedup.weights import Weights
from sievework.pipelines.stages.collapse import Collapse, find_collapses
from sievework.pipelines.stages.context import RunContext
from sievework.pipelines.stages.corpus import StoredCorpus
from sievework.pipelines.stages.deduplicate import DedupResult
from sievework.pipelines.stages.staging import StagedBatchRef
from sievework.pipelines.steps.registry import create_corpus_steps
from sievework.pipelines.write.file_groups import Changes
from sievework.store.model import FileGroup


class CreateFileGroup(NamedTuple):
    batch_ref: StagedBatchRef
    changes: Changes


class RewriteFileGroups(NamedTuple):
    file_groups: tuple[FileGroup, ...]  # adjacent; they are merged into one
    changes: Changes


class SaveState(NamedTuple):
    fencing_tokens: list[FencingToken]
    outdated_records: BitMap64  # stored records that the run replaces or deletes
    # `file_group_count` and `collapses` are returned to the driver in `SavedState`.
    file_group_count: int  # the number of file groups that the other tasks write
    collapses: dict[str, Collapse]  # by source


WriteTask = CreateFileGroup | RewriteFileGroups | SaveState


class _CorpusChanges:
    """The run's verdicts, with the weights and overlays that follow from them, for all records."""

    def __init__(self, context: RunContext, result: DedupResult) -> None:
        records = context.records
        self._verdicts = result.new_verdicts
        if len(result.revised_verdicts.records):
            self._verdicts = Verdicts.concat([result.revised_verdicts, result.new_verdicts])
        self._overlays = [records.restored_texts] if records.fragments else []
        self._weights = None
        if context.config.dedup.keep == "all":
            self._weights = Weights(records.storage, records.file_groups, self._verdicts)
        corpus = StoredCorpus(records, self._verdicts, context.schema)
        for step in create_corpus_steps(context.config):
            self._overlays.append(step.compute_overlay(corpus))

    def select_range(self, first_record: int, last_record: int) -> Changes:
        """Return the changes to the records numbered `first_record` to `last_record`, inclusive."""
        return Changes(
            self._verdicts.slice_records(first_record, last_record),
            self._weights.get_weights(first_record, last_record) if self._weights else None,
            tuple(overlay.select_range(first_record, last_record) for overlay in self._overlays),
        )

    def has_changed_weights(self, first_record: int, last_record: int) -> bool:
        return self._weights is not None and self._weights.has_changed_weights(
            first_record, last_record
        )


def plan_write_tasks(context: RunContext, result: DedupResult) -> Sequence[WriteTask]:
    """Return a task that saves the dedup state, and one for each new or changed file group."""
    corpus_changes = _CorpusChanges(context, result)
    file_group_tasks: list[WriteTask] = [
        CreateFileGroup(batch_ref, corpus_changes.select_range(first_record, last_record))
        for batch_ref, first_record, last_record in context.records.batch_ranges
    ]
    file_group_tasks += _plan_rewrites(context, corpus_changes)
    revised_verdicts = result.revised_verdicts
    outdated_records = revised_verdicts.records[
        np.isin(revised_verdicts.outcomes, (Outcome.REPLACED, Outcome.DELETED))
    ]
    keeps_duplicates = context.config.dedup.keep == "all"
    save_task = SaveState(
        fencing_tokens=result.fencing_tokens,
        outdated_records=BitMap64(outdated_records.tolist()),
        file_group_count=len(file_group_tasks),
        collapses={} if keeps_duplicates else find_collapses(context.records, result.new_verdicts),
    )
    # In reverse, because the batches that were staged last are still in the page cache.
    return [save_task, *reversed(file_group_tasks)]


def _plan_rewrites(
    context: RunContext, corpus_changes: _CorpusChanges
) -> Iterator[RewriteFileGroups]:
    for file_groups in context.merge_sets:
        first_record, last_record = file_groups[0].first, file_groups[-1].last
        changes = corpus_changes.select_range(first_record, last_record)
        if (
            len(changes.verdicts.records)
            or any(overlay.rows for overlay in changes.overlays)
            or len(file_groups) > 1
            or (context.has_schema_changed and file_groups[0].kept)
            or corpus_changes.has_changed_weights(first_record, last_record)
        ):
            yield RewriteFileGroups(file_groups, changes)
