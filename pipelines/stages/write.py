"""Executes write tasks. Nothing that they write is visible before the run commits."""

from collections.abc import Iterable
from typing import NamedTuple

from pyroaring import BitMap64

from sievework.actors.index.segment import put_tombstones, read_tombstones
from sievework.actors.shard import ShardSpec
from sievework.pipelines.stages.collapse import Collapse
from sievework.pipelines.stages.context import RunContext
from sievework.pipelines.stages.deduplicate import write_shard_segments
from sievework.pipelines.stages.write_plan import (
    CreateFileGroup,
    RewriteFileGroups,
    SaveState,
    WriteTask,
)
from sievework.pipelines.write.file_groups import FileGroupWriter, WriteResult, apply_write_results
from sievework.store.model import File, FileGroup, Segment


class SavedState(NamedTuple):
    """The result of a `SaveState` task."""

    segments: tuple[Segment, ...]  # all segments of the new checkpoint
    tombstones: File | None
    file_group_count: int
    collapses: dict[str, Collapse]  # by source


def execute_write_task(
    task: WriteTask, context: RunContext, writer: FileGroupWriter
) -> WriteResult | SavedState:
    match task:
        case CreateFileGroup():
            return writer.write_batch(context.records.load_batch(task.batch_ref), task.changes)
        case RewriteFileGroups():
            return writer.rewrite_file_groups(task.file_groups, task.changes)
        case SaveState():
            return _save_state(task, context)


def list_final_file_groups(context: RunContext, results: Iterable[WriteResult]) -> list[FileGroup]:
    """Return the file groups of the new checkpoint, in record order."""
    # A merged file group starts at the same record as the first file group in its merge set.
    return apply_write_results((merge_set[0] for merge_set in context.merge_sets), results)


def _save_state(task: SaveState, context: RunContext) -> SavedState:
    shard_spec = context.shards.spec
    new_segments = write_shard_segments(context.records, context.shards, task.fencing_tokens)
    retained_segments = [
        segment
        for segment in shard_spec.segments
        if segment.generation not in shard_spec.compacted_generations
    ]
    # Segments are immutable, so tombstones mask the outdated records in `retained_segments`.
    tombstones = _write_tombstones(shard_spec, task.outdated_records) if retained_segments else None
    return SavedState(
        (*retained_segments, *new_segments), tombstones, task.file_group_count, task.collapses
    )


def _write_tombstones(shard_spec: ShardSpec, outdated_records: BitMap64) -> File | None:
    """Return a file with the tombstones of `shard_spec` and `outdated_records`, if any exist."""
    if not outdated_records:
        return shard_spec.tombstones
    tombstones = outdated_records | read_tombstones(shard_spec.storage, shard_spec.tombstones)
    return put_tombstones(shard_spec.storage, shard_spec.run_id, tombstones)
