"""Measures incremental runs, and the commands that do not start Ray."""

import time
from statistics import fmean

import pyarrow.parquet as pq

import sievework
from benchmarks.harness import (
    Argument,
    BenchmarkContext,
    print_result,
    sum_file_sizes,
    time_dedup_run,
    time_sievework,
)

RUN_COUNT = 201
_AVERAGED_RUN_COUNT = 16


def run_suite(context: BenchmarkContext) -> None:
    _measure_large_store(context)
    _measure_long_history(context)


def _measure_large_store(context: BenchmarkContext) -> None:
    daft_seconds, store = context.daft_seconds, context.reset_path("store")
    new_paths = context.preload_files("day2/c00-*")
    time_dedup_run(set(context.preload_files()) - set(new_paths), store)
    seconds = time_sievework("run", context.corpus_directory, "--store", store).seconds
    print_result(
        f"adding {sum_file_sizes(new_paths) / 1e6:.0f} MB",
        f"{seconds:.1f} s, {daft_seconds / seconds:.1f}x Daft reprocessing everything",
    )
    last_id = pq.read_table(max(store.glob("data/*")))["id"][-1].as_py()
    commands: dict[str, list[Argument]] = {
        "run, with no new input": ["run", context.corpus_directory],
        "explain": ["explain", last_id],
        "log": ["log"],
        "rollback": ["rollback", 1],
    }
    for label, arguments in commands.items():
        print_result(label, f"{time_sievework(*arguments, '--store', store).seconds:.2f} s")


def _measure_long_history(context: BenchmarkContext) -> None:
    """Compare early and late runs on a store that receives `RUN_COUNT` small deliveries."""
    lines = context.write_sample("*", megabytes=40).read_bytes().splitlines(keepends=True)
    store = context.reset_path("history")
    input_directory = context.create_empty_directory("history-input")
    process_seconds: dict[int, float] = {}
    inline_seconds: list[float] = []
    for run_number in range(1, RUN_COUNT + 1):
        file_content = b"".join(lines[run_number :: RUN_COUNT + 1])
        (input_directory / f"{run_number:03}.jsonl").write_bytes(file_content)
        if run_number in (2, RUN_COUNT):
            result = time_sievework("run", input_directory, "--store", store)
            process_seconds[run_number] = result.seconds
        else:
            start_time = time.perf_counter()
            sievework.run(input_directory, store, preset="dedup", engine="inline")
            inline_seconds.append(time.perf_counter() - start_time)
    print_result(
        f"run {RUN_COUNT} against run 2",
        f"{process_seconds[RUN_COUNT]:.1f} s, "
        f"{process_seconds[RUN_COUNT] / process_seconds[2]:.2f}x the time",
    )
    # Run 1 is excluded, because it creates the store and imports the pipeline.
    early_mean = fmean(inline_seconds[1 : 1 + _AVERAGED_RUN_COUNT])
    late_mean = fmean(inline_seconds[-_AVERAGED_RUN_COUNT:])
    print_result(
        f"the same inline, without start-up, over {_AVERAGED_RUN_COUNT} runs",
        f"{late_mean:.2f} s, {late_mean / early_mean:.2f}x the time",
    )
