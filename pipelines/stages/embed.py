"""Computes vectors in parallel and stages them, so that deduplication only has to read them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sievework.pipelines.dedup.fingerprints.matrices import Epoch
from sievework.pipelines.dedup.semantic.vectors import TextUnits, VectorLoader
from sievework.pipelines.dedup.verdicts import Verdicts
from sievework.pipelines.inference.embedder import load_embedder
from sievework.pipelines.inference.vector_records import make_vector_records
from sievework.pipelines.stages import staging
from sievework.pipelines.stages.context import RunContext
from sievework.pipelines.stages.deduplicate import deduplicate_records
from sievework.pipelines.stages.records import RunRecords
from sievework.store import arrays


class EmbedTask(NamedTuple):
    staged_batch: staging.StagedBatch
    verdicts: Verdicts  # of the methods that need no vectors


def plan_embed_tasks(context: RunContext) -> list[EmbedTask]:
    """Deduplicate without vectors first, since only the text that remains needs a vector."""
    verdicts = deduplicate_records(context.records, context.shards, use_vectors=False).new_verdicts
    return [
        EmbedTask(batch_ref.staged_batch, verdicts.slice_records(first_record, last_record))
        for batch_ref, first_record, last_record in context.records.batch_ranges
    ]


def execute_embed_task(task: EmbedTask, records: RunRecords, use_gpu: bool) -> int:
    """Stage the vectors of one batch, unless they exist, and return the batch's row count."""
    settings, storage = records.config.dedup.semantic, records.storage
    assert settings
    metadata = staging.load_metadata(storage, task.staged_batch)
    units = TextUnits.from_epoch(Epoch(task.verdicts.records, metadata), settings)
    units = units.take(units.compute_live_mask(task.verdicts, settings))
    _, distinct_indices = np.unique(units.hashes, return_index=True)
    units = units.take(distinct_indices)
    if len(units.rows) and not staging.find_vectors(storage, task.staged_batch):
        texts = VectorLoader(settings, records.read_texts).load_unit_texts(units)
        vector_records = make_vector_records(load_embedder(settings.model, use_gpu), texts)
        values = arrays.from_matrix(vector_records[:, None].view(np.uint8))
        table = pa.table({"hash": units.hashes, "value": values})
        staging.save_vectors(storage, task.staged_batch, table)
    return task.staged_batch.row_count
