"""Compares a full run of the preset `dedup` with Daft."""

from benchmarks.harness import BenchmarkContext, print_result, sum_file_sizes, time_dedup_run


def run_suite(context: BenchmarkContext) -> None:
    _measure_small_runs(context)
    _measure_full_run(context)


def _measure_small_runs(context: BenchmarkContext) -> None:
    sample_path = context.write_sample("*", megabytes=1)
    for engine in ("inline", "inline", "ray"):  # The first run also compiles the kernels.
        result = time_dedup_run([sample_path], context.reset_path("small"), "--engine", engine)
        print_result(f"1 MB, {engine}", f"{result.seconds:.1f} s")


def _measure_full_run(context: BenchmarkContext) -> None:
    daft_seconds = context.daft_seconds
    store = context.reset_path("store")
    input_bytes = sum_file_sizes(context.preload_files())
    result = time_dedup_run([context.corpus_directory], store, "--mode", "full")
    state_bytes = sum_file_sizes(store.glob("objects/state/*"))
    print_result(
        f"Sievework, {input_bytes / 1e9:.2f} GB",
        f"{result.seconds:.1f} s, {daft_seconds / result.seconds:.2f}x Daft",
    )
    print_result("peak memory of all processes", f"{result.peak_bytes / 1e9:.2f} GB")
    print_result("state per kept record", f"{state_bytes / result.parse_json()['kept']:.0f} bytes")
