"""Measures passage removal, the embedder and the vector index. Requires `make models`."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from msgspec.json import Decoder
from numpy.typing import NDArray

import sievework
from benchmarks.harness import BenchmarkContext, print_result, sum_file_sizes
from sievework.actors.client import IndexClient, LocalShards, save_segments
from sievework.actors.index.postings import Entries
from sievework.actors.shard import ShardSpec
from sievework.config.duplicates import Semantic
from sievework.pipelines.dedup.matching import hash_record_numbers
from sievework.pipelines.dedup.semantic.indexing import HEADER_DTYPE, VectorCodec
from sievework.pipelines.dedup.semantic.vectors import VectorLoader
from sievework.pipelines.inference.conversion import load_sentence_transformer
from sievework.pipelines.inference.embedder import load_embedder, normalize_vectors
from sievework.pipelines.inference.vector_records import (
    compute_quantization_scale,
    make_record_dtype,
)
from sievework.store.storage import open_storage

STORED_VECTOR_COUNT = 1_000_000
QUERY_COUNT = 8192
DEFAULT_SETTINGS = Semantic()
_WHITENING_SAMPLE_SIZE = 8192
_CHUNK_COUNT = 1500
_MIXTURE_WEIGHTS = (1, 0.8, -0.8)

type FloatMatrix = NDArray[np.floating]


def run_suite(context: BenchmarkContext) -> None:
    _measure_passages(context)
    sample_path = context.write_sample("*", megabytes=3)
    texts = [record["text"] for record in Decoder().decode_lines(sample_path.read_bytes())]
    _measure_embedding(texts)
    lines = sorted({line for text in texts for line in text.splitlines() if 40 < len(line) < 300})
    real_vectors = _embed_texts(lines[::3])
    for is_compact in (False, True):
        _measure_index(context, real_vectors, is_compact)


def _measure_passages(context: BenchmarkContext) -> None:
    paths = context.preload_files("*/c00-*")
    _time_passage_run(context, paths[:1], block_words=40)  # warm-up
    for label, block_words in (("paragraphs", 0), ("blocks too", 40)):
        speed = sum_file_sizes(paths) / 1e6 / _time_passage_run(context, paths, block_words)
        print_result(f"a whole run with passages, {label}", f"{speed:.0f} MB/s per core")


def _time_passage_run(context: BenchmarkContext, paths: list[Path], block_words: int) -> float:
    """Return the CPU seconds of an inline run that removes repeated passages."""
    settings = {"dedup.near": False, "dedup.passages.block_words": block_words}
    start_time = time.process_time()
    sievework.run(paths, context.reset_path("store"), preset="dedup", set=settings, engine="inline")
    return time.process_time() - start_time


def _embed_texts(texts: Sequence[str]) -> FloatMatrix:
    embeddings = load_embedder(DEFAULT_SETTINGS.model).embed_texts(texts)
    return np.array([embedding.vector for embedding in embeddings])


def _measure_embedding(texts: list[str]) -> None:
    """Compare the speed and the verdicts of Sievework's embedder with sentence-transformers."""
    model, reference_model = (
        load_embedder(DEFAULT_SETTINGS.model),
        load_sentence_transformer(DEFAULT_SETTINGS.model),
    )
    tokenizer = reference_model.tokenizer
    token_chunks = [
        chunk
        for token_ids in tokenizer(texts, add_special_tokens=False).input_ids
        for chunk in model.split_into_chunks(token_ids)
    ]
    chunks = tokenizer.batch_decode(token_chunks[:_CHUNK_COUNT], skip_special_tokens=True)
    # Each chunk is paired with its first 50% to 90%, so that many pairs lie near the threshold.
    prefixes = [chunk[: len(chunk) * (5 + index % 5) // 10] for index, chunk in enumerate(chunks)]
    reference_seconds, expected = _classify_pairs(reference_model.encode, chunks, prefixes)
    seconds, actual = _classify_pairs(_embed_texts, chunks, prefixes)
    print_result(
        f"embedding, {os.environ.get('OMP_NUM_THREADS', 'all')} threads",
        f"{2 * len(chunks) / seconds:.0f} chunks/s, "
        f"{reference_seconds / seconds:.1f}x sentence-transformers",
    )
    print_result(
        "verdicts that agree",
        f"{np.mean(expected == actual):.1%}, where {expected.mean():.0%} are duplicates",
    )


def _classify_pairs(
    embed_texts: Callable[[list[str]], FloatMatrix], left_texts: list[str], right_texts: list[str]
) -> tuple[float, NDArray[np.bool_]]:
    """Return the seconds that `embed_texts` took, and a mask of the pairs that are duplicates."""
    start_time = time.perf_counter()
    left_vectors, right_vectors = np.split(
        normalize_vectors(embed_texts(left_texts + right_texts)), 2
    )
    seconds = time.perf_counter() - start_time
    return seconds, (left_vectors * right_vectors).sum(axis=1) >= DEFAULT_SETTINGS.threshold


def _generate_vectors(real_vectors: FloatMatrix) -> tuple[FloatMatrix, FloatMatrix]:
    """Return the vectors to store, and queries that are noisy copies of some of them.

    Computing a million real embeddings would take an hour, so each vector is a mixture of three
    rows of `real_vectors`.
    """
    generator = np.random.default_rng(0)

    def mix_vectors(count: int) -> FloatMatrix:
        components = (
            real_vectors[generator.integers(len(real_vectors), size=count)] * weight
            for weight in _MIXTURE_WEIGHTS
        )
        return normalize_vectors(sum(components))

    stored_vectors = np.concatenate([mix_vectors(STORED_VECTOR_COUNT // 10) for _ in range(10)])
    noise_levels = generator.uniform(0.1, 0.5, (QUERY_COUNT, 1))
    original_vectors = stored_vectors[generator.integers(STORED_VECTOR_COUNT, size=QUERY_COUNT)]
    return stored_vectors, normalize_vectors(
        original_vectors + noise_levels * mix_vectors(QUERY_COUNT)
    )


def _quantize_vectors(vectors: FloatMatrix) -> NDArray[np.void]:
    """Convert `vectors` to the int8 records that the index stores."""
    dimension_count = vectors.shape[1]
    records = np.zeros(len(vectors), make_record_dtype(dimension_count))
    records["vector"] = np.clip(
        (vectors * compute_quantization_scale(dimension_count)).round(), -127, 127
    )
    return records


def _measure_index(context: BenchmarkContext, real_vectors: FloatMatrix, is_compact: bool) -> None:
    """Compare the speed and recall of the saved vector index with FAISS's exact search."""
    import faiss

    stored_vectors, queries = _generate_vectors(real_vectors)
    index_storage = open_storage(context.reset_path("index"))
    shards = LocalShards(ShardSpec(index_storage, "bench"), 1)
    writer = IndexClient(shards)
    codec = VectorCodec(
        writer,
        VectorLoader(Semantic(compact=is_compact), lambda _: []),
        _quantize_vectors(stored_vectors[:_WHITENING_SAMPLE_SIZE]),
    )
    record_numbers = np.arange(1, STORED_VECTOR_COUNT + 1)
    values = codec.encode_values(
        np.zeros(STORED_VECTOR_COUNT, HEADER_DTYPE), _quantize_vectors(stored_vectors)
    )
    entries = Entries(hash_record_numbers(record_numbers), record_numbers, values)
    writer.update_indexes({codec.index_name: entries.sort_by_key()})
    start_time = time.perf_counter()
    segments = tuple(save_segments(shards, writer.get_fencing_tokens()))
    save_seconds = time.perf_counter() - start_time

    reader = IndexClient(LocalShards(ShardSpec(index_storage, "bench", segments), 1))
    probes = codec.encode_queries(_quantize_vectors(queries))
    min_score = codec.get_min_score(DEFAULT_SETTINGS.threshold)
    start_time = time.perf_counter()
    candidates = reader.find_nearest(codec.index_name, probes, min_score)
    search_seconds = time.perf_counter() - start_time

    start_time = time.perf_counter()
    cosines, nearest_rows = faiss.knn(queries, stored_vectors, 1, faiss.METRIC_INNER_PRODUCT)
    exact_seconds = time.perf_counter() - start_time

    candidate_pairs = set(zip(candidates.keys.tolist(), candidates.records.tolist(), strict=True))
    expected_pairs = [
        (query_index, record_numbers[nearest_rows[query_index, 0]])
        for query_index in np.flatnonzero(cosines >= DEFAULT_SETTINGS.threshold)
    ]
    recall = np.mean([pair in candidate_pairs for pair in expected_pairs])
    bytes_per_vector = sum(segment.file.size for segment in segments) / STORED_VECTOR_COUNT
    print_result(
        f"{codec.index_name} index of {STORED_VECTOR_COUNT:,} vectors",
        f"recall {recall:.1%}, {exact_seconds / search_seconds:.0f}x exact search, "
        f"{bytes_per_vector:.0f} bytes each, {len(candidate_pairs) / QUERY_COUNT:.1f} candidates "
        f"per query, saved in {save_seconds:.0f} s",
    )
