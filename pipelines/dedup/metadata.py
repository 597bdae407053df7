"""Computes the metadata columns that decisions read, and divides the records into epochs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.config import Config
from sievework.config.duplicates import Dedup
from sievework.pipelines.dedup.fingerprints.matrices import Epoch
from sievework.pipelines.dedup.fingerprints.passages import PASSAGE_DTYPE, find_passages
from sievework.pipelines.dedup.fingerprints.records import fingerprint_records
from sievework.pipelines.text.prose import Prose
from sievework.pipelines.text.record_model import RecordModel
from sievework.store import arrays

EPOCH_SIZE = 50_000  # records
_SEMANTIC_EPOCH_SIZE = 8192  # vectors; all pairs within an epoch are compared
_PASSAGES_PER_RECORD = 20  # the number of passages with the cost of one record
_BYTES_PER_VECTOR = 32_000  # the text size with the cost of one vector
_MAX_RANK_PARTITIONS = 16
DECISION_COLUMNS = (
    *("verdict", "reason", "key", "seconds", "nanoseconds", "match", "source", "digest", "sketch"),
    *("simhash", "symbols", "bands", "facts", "passages", "length", "answer_start", "rank"),
)


def select_decision_columns(metadata: pa.Table) -> pa.Table:
    """Return the columns of `metadata` that decisions read."""
    return metadata.select([name for name in DECISION_COLUMNS if name in metadata.column_names])


def compute_dedup_columns(
    rows: pa.Table,
    text: pa.Array[Any] | pa.ChunkedArray[Any],
    config: Config,
    is_rendered: arrays.Mask | None = None,
    prose: Prose | None = None,
) -> dict[str, Any]:
    """Return the fingerprint columns of `rows`, as Arrow or NumPy arrays by name.

    The column `match` is a hash of the exact-match fields of a record. `is_rendered` marks
    further rows whose `text` was rendered from their prose fields. Passing the `prose` of `rows`
    saves a traversal.
    """
    settings, model = config.dedup, RecordModel.from_config(config)
    texts: pa.Array[Any] = arrays.combine_chunks(text)
    prose = prose if prose and prose.model == model else Prose(rows, model)
    fingerprints = fingerprint_records(rows, texts, settings, prose, is_rendered)
    dedup_columns: dict[str, Any] = fingerprints.columns | {"match": fingerprints.match}
    if settings.passages or settings.semantic:
        dedup_columns["length"] = pc.binary_length(texts)
        dedup_columns["answer_start"] = fingerprints.answer_starts
    if settings.passages:
        if (
            fingerprints.is_rendered.any()
        ):  # a passage cut from a chat's text would stay in its turns
            texts = pc.if_else(pa.array(fingerprints.is_rendered, pa.bool_()), "", texts)
        dedup_columns["passages"] = find_passages(texts, settings.passages)
    return dedup_columns


def compute_ranks(
    text: pa.Array[Any], sources: pa.Array[Any] | pa.ChunkedArray[Any], settings: Dedup
) -> NDArray[np.float64]:
    """Return each record's rank for `dedup.keep=best`, where lower is better.

    The position of its source in `dedup.priority` takes precedence over its quality score.
    """
    from sievework.pipelines.steps.quality_score import compute_quality_scores

    priorities = pc.index_in(sources, pa.array(settings.priority, pa.string()))
    return np.asarray(
        2.0 * priorities.fill_null(len(settings.priority)).to_numpy() - compute_quality_scores(text)
    )


def split_into_epochs(chunks: Iterable[Epoch], settings: Dedup) -> Iterator[Epoch]:
    """Regroup `chunks` of any size into epochs of about equal cost, in the same record order."""
    pending_chunks: list[Epoch] = []
    pending_cost = 0.0
    for records, metadata in chunks:
        cumulative_costs = pending_cost + np.cumsum(_estimate_costs(metadata, settings))
        epoch_ends = np.flatnonzero(np.diff(cumulative_costs // 1, prepend=0)) + 1
        start = 0
        for end in epoch_ends.tolist():
            yield _concat_chunks([*pending_chunks, Epoch(records[start:end], metadata[start:end])])
            pending_chunks, start = [], end
        if start < len(records):
            pending_chunks.append(Epoch(records[start:], metadata[start:]))
        if len(cumulative_costs):
            pending_cost = cumulative_costs[-1] % 1
    if pending_chunks:
        yield _concat_chunks(pending_chunks)


def sort_by_rank(load_chunks: Callable[[], Iterable[Epoch]]) -> Iterator[Epoch]:
    """Yield the records of `load_chunks()` in order of rank, and then of record number.

    The chunks are read once per partition, so that only one partition's metadata is in memory.
    """
    ranked_chunks = [
        (chunk.records, arrays.to_numpy(chunk.metadata["rank"])) for chunk in load_chunks()
    ]
    if not ranked_chunks:
        return
    records, ranks = map(np.concatenate, zip(*ranked_chunks, strict=True))
    ranked_records = records[np.argsort(ranks, kind="stable")]
    partition_count = min(_MAX_RANK_PARTITIONS, len(ranked_records) // EPOCH_SIZE + 1)
    for partition in np.array_split(ranked_records, partition_count):
        partition_records = np.sort(partition)
        selection = _concat_chunks(
            [_select_records(chunk, partition_records) for chunk in load_chunks()]
        )
        yield Epoch(partition, selection.metadata.take(partition_records.searchsorted(partition)))


def _estimate_costs(metadata: pa.Table, settings: Dedup) -> NDArray[np.float64]:
    """Return the fraction of an epoch that each record takes up."""
    passage_counts: NDArray[np.float64] = np.zeros(len(metadata))
    if settings.passages:
        byte_counts = arrays.to_numpy(pc.binary_length(metadata["passages"]))
        passage_counts = byte_counts / PASSAGE_DTYPE.itemsize
    if settings.semantic:
        vector_counts = 1 + passage_counts * (settings.semantic.level == "paragraph")
        text_costs = arrays.to_numpy(metadata["length"]) / _BYTES_PER_VECTOR
        return np.asarray(vector_counts + text_costs) / min(EPOCH_SIZE, _SEMANTIC_EPOCH_SIZE)
    return (1 + passage_counts / _PASSAGES_PER_RECORD) / EPOCH_SIZE


def _select_records(chunk: Epoch, records: NDArray[np.int64]) -> Epoch:
    is_selected = np.isin(chunk.records, records, kind="table")
    return Epoch(chunk.records[is_selected], chunk.metadata.filter(is_selected))


def _concat_chunks(chunks: list[Epoch]) -> Epoch:
    records, tables = zip(*chunks, strict=True)
    return Epoch(np.concatenate(records), pa.concat_tables(tables))
