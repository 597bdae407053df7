"""Compares a run on a local SeaweedFS with a run on disk. Requires `make tools`."""

import os
from statistics import fmean
from unittest import mock

from s3fs import S3FileSystem

import sievework
from benchmarks.harness import BenchmarkContext, print_result, sum_file_sizes, time_dedup_run
from tests.cluster.services import wait_until

RUN_COUNT = 81
_AVERAGED_RUN_COUNT = 20


def run_suite(context: BenchmarkContext) -> None:
    with context.open_services() as services:
        services.start_seaweedfs()
        os.environ.update(
            (name, value)
            for name, value in services.get_environment().items()
            if name.startswith("AWS_")
        )
        filesystem = S3FileSystem(use_listings_cache=False)
        wait_until(lambda: filesystem.exists("bench") or filesystem.mkdir("bench"))
        _compare_with_disk(context, filesystem)
        _measure_request_counts(context, filesystem)


def _compare_with_disk(context: BenchmarkContext, filesystem: S3FileSystem) -> None:
    paths = context.preload_files("*/c0[0-3]-*")
    object_names = [f"bench/in/{path.parent.name}/{path.name}" for path in paths]
    filesystem.put([str(path) for path in paths], object_names)
    disk_seconds = time_dedup_run(paths, context.reset_path("store")).seconds
    s3_seconds = time_dedup_run(["s3://bench/in"], "s3://bench/store").seconds
    print_result(
        f"{sum_file_sizes(paths) / 1e9:.1f} GB on SeaweedFS",
        f"{s3_seconds:.1f} s, {s3_seconds / disk_seconds:.2f}x the disk's {disk_seconds:.1f} s",
    )


def _measure_request_counts(context: BenchmarkContext, filesystem: S3FileSystem) -> None:
    """Print the mean S3 requests per incremental run, at three lengths of the store's history."""
    lines = context.write_sample("*", megabytes=4).read_bytes().splitlines(keepends=True)
    request_counts = {}
    with mock.patch.object(
        S3FileSystem, "_call_s3", autospec=True, side_effect=S3FileSystem._call_s3
    ) as call_s3:
        for run_number in range(1, RUN_COUNT + 1):
            call_s3.reset_mock()
            file_content = b"".join(lines[run_number :: RUN_COUNT + 1])
            filesystem.pipe(f"bench/nights-in/{run_number:03}.jsonl", file_content)
            sievework.run(
                "s3://bench/nights-in", "s3://bench/nights", preset="dedup", engine="inline"
            )
            request_counts[run_number] = call_s3.call_count
    for first_run in (2, 22, 62):
        run_numbers = range(first_run, first_run + _AVERAGED_RUN_COUNT)
        mean_count = fmean(request_counts[run_number] for run_number in run_numbers)
        print_result(
            f"requests per run, runs {first_run} to {run_numbers[-1]}", f"{mean_count:.0f}"
        )
