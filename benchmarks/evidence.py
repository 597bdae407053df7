"""Measures the default metrics, the report and the review page on the whole corpus."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest import mock
from urllib.request import urlopen

import sievework
from benchmarks.harness import (
    SIEVEWORK_COMMAND,
    BenchmarkContext,
    print_result,
    time_dedup_run,
    time_sievework,
)
from sievework.pipelines import graphs
from sievework.pipelines.metrics.sampling import Sampler


def run_suite(context: BenchmarkContext) -> None:
    metrics_seconds = _time_metrics(context)
    store = context.reset_path("store")
    run_seconds = time_dedup_run([context.corpus_directory], store).seconds
    print_result(
        "default metrics, as if on one core",
        f"{metrics_seconds:.1f} s, {metrics_seconds / run_seconds:.1%} of a run",
    )
    report_result = time_sievework("report", context.reset_path("report"), "--store", store)
    print_result("report", f"{report_result.seconds:.1f} s")
    with _serve_review_page(store) as base_url:
        _measure_review_pages(base_url)


def _time_metrics(context: BenchmarkContext) -> float:
    """Return the seconds that an inline run spends on sampling and computing metrics."""
    durations: list[float] = []
    store = context.reset_path("store")
    with (
        _record_durations(graphs, graphs.measure_run, durations),
        _record_durations(Sampler, Sampler.draw_sample, durations),
    ):
        sievework.run(context.preload_files(), store, preset="dedup", engine="inline")
    return sum(durations)


@contextmanager
def _record_durations(
    owner: object, method: Callable[..., object], durations: list[float]
) -> Iterator[None]:
    """Patch `method` of `owner` to append each call's seconds to `durations`."""

    def time_call(*arguments: object) -> object:
        start_time = time.perf_counter()
        result = method(*arguments)
        durations.append(time.perf_counter() - start_time)
        return result

    with mock.patch.object(owner, method.__name__, time_call):
        yield


@contextmanager
def _serve_review_page(store: Path) -> Iterator[str]:
    """Run `sievework review` on `store`, and yield the URL that it prints."""
    command = [*SIEVEWORK_COMMAND, "review", "--store", str(store)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def _measure_review_pages(base_url: str) -> None:
    search_paths = ["search?id=index", "search?id=nothing-like-it"]
    _measure_requests("history and search", base_url, ["", *search_paths])
    clusters_html = _measure_requests("clusters", base_url, ["clusters"])
    _measure_requests("a cluster", base_url, re.findall(r"cluster/\d+", clusters_html)[::5])
    for queue in ("matches", "quality"):
        queue_html = _measure_requests(f"queue of {queue}", base_url, [f"queue/{queue}"])
        if record_paths := re.findall(r'record/\d+[^"]*', queue_html):
            _measure_requests(f"a record of {queue}", base_url, record_paths[::3])


def _measure_requests(label: str, base_url: str, paths: Sequence[str]) -> str:
    """Request each of `paths`, print the highest latency, and return the last response's HTML."""
    latencies = []
    for path in paths:
        start_time = time.perf_counter()
        with urlopen(base_url + path) as response:
            html: str = response.read().decode()
        latencies.append(time.perf_counter() - start_time)
    print_result(f"review: {label}, slowest of {len(paths)}", f"{1000 * max(latencies):.0f} ms")
    return html
