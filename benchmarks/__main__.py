"""Run benchmark suites. Each suite is a module with a function `run_suite`."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.corpus import build_corpus
from benchmarks.harness import BenchmarkContext

DEFAULT_SUITES = ("dedup", "accuracy", "nightly", "cleaning")
SUITES = (
    *DEFAULT_SUITES,
    "redaction",
    "s3",
    "methods",
    "domains",
    "evidence",
    "shapes",
    "records",
    "interfaces",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        choices=SUITES,
        metavar="SUITE",
        help=f"any of {', '.join(SUITES)} (default: {', '.join(DEFAULT_SUITES)})",
    )
    parser.add_argument(
        "--corpus",
        type=Path,
        metavar="DIRECTORY",
        help="an existing corpus with day1/ and day2/ (default: build one)",
    )
    parser.add_argument(
        "--copies", type=int, default=16, help="copies in the built corpus (default: 16, or 5 GB)"
    )
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("build/bench"),
        metavar="DIRECTORY",
        help="the directory for generated inputs and stores (default: %(default)s)",
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    work_directory = arguments.work.resolve()
    work_directory.mkdir(parents=True, exist_ok=True)
    corpus_directory = arguments.corpus or build_corpus(
        work_directory / f"corpus-{arguments.copies}", arguments.copies
    )
    context = BenchmarkContext(work_directory, corpus_directory.resolve())
    for suite in arguments.suites or DEFAULT_SUITES:
        print(f"\n{suite}", flush=True)
        import_module(f"benchmarks.{suite}").run_suite(context)


if __name__ == "__main__":
    main()
