"""Times whole processes, and runs each peer tool in its own virtual environment."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.cluster.services import Services

SIEVEWORK_COMMAND = (sys.executable, "-m", "sievework")
PEER_REQUIREMENTS = {
    "daft": ["daft==0.7.26", "numpy", "scipy"],
    "datatrove": ["datatrove[processing]==0.10.1", "spacy", "jieba", "regex"],
    "presidio": ["presidio-analyzer==2.2.366"],
}
_MEMORY_POLL_SECONDS = 0.5

type Argument = str | int | Path


class ProcessResult(NamedTuple):
    seconds: float
    peak_bytes: int  # resident memory, summed over the process and its descendants
    stdout: str

    def parse_json(self) -> Any:
        return json.loads(self.stdout)


def time_process(*command: Argument, environment: Mapping[str, str] | None = None) -> ProcessResult:
    """Run `command`, and measure its wall time and peak memory. Exit if it fails."""
    os.sync()  # Excludes the previous process's buffered writes from the measured time.
    arguments = [str(argument) for argument in command]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(arguments, stdout=stdout, stderr=stderr, env=environment)
        while True:
            with suppress(psutil.TimeoutExpired):
                exit_code = process.wait(_MEMORY_POLL_SECONDS)
                break
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, _sum_resident_bytes(process))
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if exit_code:
            raise SystemExit(f"{arguments} exited with code {exit_code}:\n{stderr.read()}")
        return ProcessResult(seconds, peak_bytes, stdout.read())


def _sum_resident_bytes(parent: psutil.Process) -> int:
    processes = [parent, *parent.children(recursive=True)]
    return sum(process.memory_info().rss for process in processes)


def time_sievework(*arguments: Argument) -> ProcessResult:
    """Time the `sievework` command with `arguments` and `--json`."""
    return time_process(*SIEVEWORK_COMMAND, *arguments, "--json")


def time_dedup_run(inputs: Iterable[Argument], store: Argument, *flags: Argument) -> ProcessResult:
    """Time `sievework run` with the preset `dedup`."""
    return time_sievework("run", *inputs, "--store", store, "--preset", "dedup", *flags)


def sum_file_sizes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def print_result(label: str, value: str) -> None:
    print(f"  {label:58}{value}", flush=True)


@dataclass
class BenchmarkContext:
    """The directories and the cached peer results that all suites share."""

    work_directory: Path
    corpus_directory: Path

    @cached_property
    def daft_seconds(self) -> float:
        """Daft's time on the whole corpus, which is measured and printed on first use."""
        seconds = self.time_peer("daft", self.reset_path("daft"), *self.preload_files()).seconds
        print_result("Daft, whole corpus", f"{seconds:.1f} s")
        return seconds

    def preload_files(self, pattern: str = "*/*.jsonl") -> list[Path]:
        """Return the corpus files that match `pattern`, after reading them into the page cache."""
        paths = sorted(self.corpus_directory.glob(pattern))
        for path in paths:
            path.read_bytes()
        return paths

    def reset_path(self, name: str) -> Path:
        """Delete the subdirectory `name` of the work directory, and return its path."""
        path = self.work_directory / name
        shutil.rmtree(path, ignore_errors=True)
        return path

    def create_empty_directory(self, name: str) -> Path:
        directory = self.reset_path(name)
        directory.mkdir()
        return directory

    def write_sample(self, pattern: str, megabytes: float) -> Path:
        """Write evenly spaced records of the files that match `pattern`, and return the path.

        The records come from copy 0 of the corpus, which is not enciphered. Each call overwrites
        the previous sample.
        """
        lines = [
            line
            for path in self.preload_files(f"*/c00-{pattern}")
            for line in path.read_bytes().splitlines(keepends=True)
        ]
        stride = max(1, round(sum(map(len, lines)) / (megabytes * 1e6)))
        sample_path = self.work_directory / "sample.jsonl"
        sample_path.write_bytes(b"".join(lines[::stride]))
        return sample_path

    @contextmanager
    def open_services(self) -> Iterator[Services]:
        """Yield a manager of local Ray and S3 servers, and stop those servers on exit."""
        services = Services(self.create_empty_directory("services"))
        try:
            yield services
        finally:
            services.stop_processes()

    def time_peer(self, name: str, *arguments: Argument) -> ProcessResult:
        """Time the script `peers/with_{name}.py`, installing the peer first if necessary."""
        script = Path(__file__).with_name("peers") / f"with_{name}.py"
        return time_process(self._install_peer(name), script, *arguments)

    def _install_peer(self, name: str) -> Path:
        """Return the interpreter of a virtual environment that has the peer `name`."""
        venv_directory = self.work_directory / f"venv-{name}"
        interpreter, marker_path = venv_directory / "bin/python", venv_directory / ".complete"
        if not marker_path.exists():
            subprocess.run([sys.executable, "-m", "venv", venv_directory], check=True)
            subprocess.run(
                [interpreter, "-m", "pip", "install", "-q", *PEER_REQUIREMENTS[name]], check=True
            )
            marker_path.touch()
        return interpreter
