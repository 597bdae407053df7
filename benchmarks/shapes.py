"""Measures inputs of different formats, shapes and sizes, and compares JSON Lines with Daft."""

import gzip
import os
import random
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import batched, chain, pairwise
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from msgspec.json import Encoder, decode

from benchmarks.corpus import ROWS_PER_FILE
from benchmarks.harness import (
    SIEVEWORK_COMMAND,
    BenchmarkContext,
    ProcessResult,
    print_result,
    sum_file_sizes,
    time_process,
    time_sievework,
)
from sievework.actors.index.postings import Entries, Postings

INPUT_BYTES = 1_000_000_000
_STORE_NAME = "shape-store"


def run_suite(context: BenchmarkContext) -> None:
    _measure_formats(context)
    _measure_content_shapes(context)
    _measure_scaling(context)
    _measure_roaring_index()


def _read_texts(
    context: BenchmarkContext, max_bytes: int, pattern: str = "*/*.jsonl"
) -> Iterator[str]:
    """Yield the texts in the first `max_bytes` of the corpus files that match `pattern`."""
    byte_count = 0
    for path in sorted(context.corpus_directory.glob(pattern), key=lambda path: path.name):
        for line in path.read_bytes().splitlines():
            byte_count += len(line)
            if byte_count > max_bytes:
                return
            yield decode(line)["text"]


def _generate_lines(context: BenchmarkContext, line_count: int) -> Iterator[str]:
    """Yield lines that each join the prefixes of two real lines, so that nearly all differ."""
    generator = random.Random(1)
    prefixes = [
        line[:50]
        for text in _read_texts(context, INPUT_BYTES // 4)
        for line in text.splitlines()
        if len(line) > 50
    ]
    for _ in range(line_count):
        yield f"{generator.choice(prefixes)} {generator.choice(prefixes)}"


def _generate_books(context: BenchmarkContext) -> Iterator[str]:
    for chapters in batched(_read_texts(context, INPUT_BYTES), 300, strict=False):
        yield "\n\n".join(chapters)


def _generate_duplicates(context: BenchmarkContext) -> Iterator[str]:
    """Yield each text ten times, alternating between exact and near copies."""
    for copy_index in range(10):
        for text in _read_texts(context, INPUT_BYTES // 10):
            yield f"{text} {copy_index}" if copy_index % 2 else text


def _generate_templated_texts(context: BenchmarkContext) -> Iterator[str]:
    """Yield texts that are similar enough to share LSH buckets, but mostly not duplicates."""
    word_lists = map(str.split, _read_texts(context, INPUT_BYTES))
    template = next(words for words in word_lists if len(words) > 250)[:250]
    for line in _generate_lines(context, 400_000):
        yield " ".join([*template[:120], line, *template[120:], line[::-1]])


def _write_input(context: BenchmarkContext, texts: Iterable[str], rows_per_file: int) -> Path:
    """Replace the input directory with JSON Lines files of `texts`, and return its path."""
    directory = context.create_empty_directory("shape")
    records = ({"id": str(index), "text": text} for index, text in enumerate(texts))
    for file_index, file_records in enumerate(batched(records, rows_per_file, strict=False)):
        path = directory / f"{file_index * rows_per_file:09}.jsonl"
        path.write_bytes(Encoder().encode_lines(file_records))
    return directory


def _time_run(context: BenchmarkContext, directory: Path, *command_prefix: str) -> ProcessResult:
    store = context.reset_path(_STORE_NAME)
    # `--accept` is needed because one input consists almost entirely of near duplicates.
    flags = ("--store", store, "--preset", "dedup", "--json", "--accept")
    return time_process(*command_prefix, *SIEVEWORK_COMMAND, "run", directory, *flags)


def _measure_input(
    context: BenchmarkContext, label: str, directory: Path, *, compare_with_daft: bool = True
) -> ProcessResult:
    """Time a run on `directory`, and print and return the result."""
    paths, result = sorted(directory.iterdir()), _time_run(context, directory)
    summary = f"{result.seconds:.1f} s, {result.peak_bytes / 1e9:.1f} GB of memory"
    if compare_with_daft:
        daft_result = context.time_peer("daft", context.reset_path("daft"), *paths)
        summary += f", {daft_result.seconds / result.seconds:.2f}x Daft"
    gigabytes, record_count = sum_file_sizes(paths) / 1e9, result.parse_json()["read"]
    print_result(f"{label}, {gigabytes:.2f} GB, {record_count:,} records", summary)
    return result


def _convert_file(source_path: Path, target_path: Path) -> None:
    """Convert the JSON Lines file `source_path` to the format of `target_path`'s suffix."""
    match target_path.suffix:
        case ".gz":
            target_path.write_bytes(gzip.compress(source_path.read_bytes(), compresslevel=1))
        case ".parquet":
            pyarrow.parquet.write_table(pyarrow.json.read_json(source_path), target_path)
        case ".csv":
            pyarrow.csv.write_csv(pyarrow.json.read_json(source_path), target_path)


def _measure_formats(context: BenchmarkContext) -> None:
    max_bytes = INPUT_BYTES * 13 // 10
    json_directory = _write_input(context, _read_texts(context, max_bytes), ROWS_PER_FILE)
    all_cores_seconds = _measure_input(context, "JSON Lines", json_directory).seconds
    first_core = str(min(os.sched_getaffinity(0)))
    single_core_seconds = _time_run(context, json_directory, "taskset", "-c", first_core).seconds
    print_result("  all cores against one", f"{single_core_seconds / all_cores_seconds:.2f}x")
    for extension in ("jsonl.gz", "parquet", "csv"):
        directory = context.create_empty_directory("shape-format")
        for path in json_directory.iterdir():
            _convert_file(path, directory / f"{path.stem}.{extension}")
        _measure_input(context, f"  as {extension}", directory, compare_with_daft=False)
    for label, rows_per_file in (("one file", 10**7), ("files of 17 records", 17)):
        directory = _write_input(context, _read_texts(context, max_bytes), rows_per_file)
        _measure_input(context, f"  as {label}", directory, compare_with_daft=False)


def _measure_content_shapes(context: BenchmarkContext) -> None:
    for label, texts, rows_per_file in (
        ("books", _generate_books(context), 50),
        ("Chinese", _read_texts(context, INPUT_BYTES, "*/*-zh-*.jsonl"), ROWS_PER_FILE),
        ("90% duplicates", _generate_duplicates(context), ROWS_PER_FILE),
        ("one template", _generate_templated_texts(context), 20_000),
    ):
        _measure_input(context, label, _write_input(context, texts, rows_per_file))


def _measure_scaling(context: BenchmarkContext) -> None:
    """Print how time and memory grow from 1 million to 10 million one-line records."""
    results = []
    for line_count in (1_000_000, 10_000_000):
        directory = _write_input(context, _generate_lines(context, line_count), 250_000)
        results.append(_measure_input(context, "one-line records", directory))
    small_run, large_run = results
    time_ratio = large_run.seconds / small_run.seconds
    print_result("  ten times the records", f"{time_ratio:.1f}x the time")
    added_bytes = large_run.peak_bytes - small_run.peak_bytes
    added_count = large_run.parse_json()["kept"] - small_run.parse_json()["kept"]
    print_result("  memory per additional record", f"{added_bytes / added_count:.0f} bytes")
    log_result = time_sievework("log", "--store", context.work_directory / _STORE_NAME)
    print_result("log", f"{log_result.seconds:.2f} s")


def _measure_roaring_index(record_count: int = 10_000_000) -> None:
    record_numbers = np.arange(record_count).repeat(3)
    tags = np.random.default_rng(1).integers(10_000, size=len(record_numbers)).astype(np.uint64)
    index = Postings.from_entries(Entries.from_arrays(tags, record_numbers).sort_by_key())
    bitmaps = index.dense_postings
    memory_bytes = sys.getsizeof(bitmaps) + sum(map(sys.getsizeof, chain(*bitmaps.items())))
    print_result(
        f"{record_count:,} records, each with 3 of 10,000 tags",
        f"{memory_bytes / 1e6:.0f} MB in memory",
    )
    start_time = time.perf_counter()
    intersections = [
        index.get_bitmap(left) & index.get_bitmap(right) for left, right in pairwise(bitmaps)
    ]
    mean_seconds = (time.perf_counter() - start_time) / len(intersections)
    print_result("  an intersection", f"{mean_seconds * 1e6:.0f} µs")
