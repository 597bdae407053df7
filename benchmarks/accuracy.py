"""Scores deduplication by exact Jaccard similarity, on the first copy of the corpus."""

import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from msgspec.json import Decoder
from numpy.typing import NDArray
from scipy.sparse import csr_array

from benchmarks.harness import BenchmarkContext, print_result, time_dedup_run

THRESHOLD = 0.8
MARGIN = 0.1  # A verdict is wrong only if the true similarity is this far from THRESHOLD.
SAMPLE_SIZE = 2000
SHINGLE_SIZE = 5
_CHUNK_COUNT = 10  # limits the size of the dense similarity matrix
_UNSPACED_RANGES = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN_PATTERN = re.compile(rf"[{_UNSPACED_RANGES}]|[^\W{_UNSPACED_RANGES}]+")


def run_suite(context: BenchmarkContext) -> None:
    paths = context.preload_files("*/c00-*")
    store, daft_directory = context.reset_path("accuracy"), context.reset_path("daft")
    time_dedup_run(paths, store, "--set", f"dedup.near.threshold={THRESHOLD}")
    context.time_peer("daft", daft_directory, *paths)
    records = [record for path in paths for record in Decoder().decode_lines(path.read_bytes())]
    matrix = _build_shingle_matrix([record["text"] for record in records])
    for tool_name, output_directory in (("Sievework", store / "data"), ("Daft", daft_directory)):
        kept_ids = _read_ids(output_directory)
        is_kept = np.array([record["id"] in kept_ids for record in records])
        kept_rows, dropped_rows = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
        false_positives = (
            _sample_max_similarities(matrix, dropped_rows, kept_rows) < THRESHOLD - MARGIN
        )
        false_negatives = (
            _sample_max_similarities(matrix, kept_rows, kept_rows) >= THRESHOLD + MARGIN
        )
        print_result(
            tool_name,
            f"dropped wrongly {false_positives.mean():.2%}, missed {false_negatives.mean():.2%}",
        )


def _hash_shingles(text: str) -> NDArray[np.int64]:
    """Return the distinct hashes of the shingles of `text`."""
    tokens = _TOKEN_PATTERN.findall(text.casefold()) or [text]
    offsets = range(min(SHINGLE_SIZE, len(tokens)))
    shingles = zip(*(tokens[offset:] for offset in offsets), strict=False)
    return np.unique(np.fromiter(map(hash, shingles), np.int64))


def _build_shingle_matrix(texts: list[str]) -> csr_array:
    """Return a 0/1 matrix with a row for each text and a column for each distinct shingle."""
    shingle_sets = [_hash_shingles(text) for text in texts]
    _, column_indices = np.unique(np.concatenate(shingle_sets), return_inverse=True)
    row_offsets = np.cumsum([0, *map(len, shingle_sets)])
    return csr_array((np.ones(len(column_indices), np.float32), column_indices, row_offsets))


def _read_ids(directory: Path) -> set[str | None]:
    return {
        record_id
        for path in directory.glob("*.parquet")
        for record_id in pq.read_table(path)["id"].to_pylist()
    }


def _sample_max_similarities(
    matrix: csr_array, query_rows: NDArray[np.intp], kept_rows: NDArray[np.intp]
) -> NDArray[np.float32]:
    """For a sample of `query_rows`, return the highest similarity to any other of `kept_rows`."""
    shingle_counts = matrix.sum(axis=1)
    transposed_kept_matrix = matrix[kept_rows].T.tocsr()
    sampled_rows = np.random.default_rng(0).permutation(query_rows)[:SAMPLE_SIZE]
    max_similarities = []
    for rows in np.array_split(sampled_rows, _CHUNK_COUNT):
        intersection_sizes = (matrix[rows] @ transposed_kept_matrix).toarray()
        intersection_sizes[rows[:, None] == kept_rows] = 0
        union_sizes = shingle_counts[rows, None] + shingle_counts[kept_rows] - intersection_sizes
        max_similarities.append((intersection_sizes / union_sizes).max(axis=1))
    return np.concatenate(max_similarities)
