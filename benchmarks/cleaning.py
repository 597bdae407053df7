"""Compares the per-record steps with datatrove's equivalents, on one core and without start-up."""

import time
from pathlib import Path
from typing import Any

from benchmarks.harness import BenchmarkContext, print_result
from sievework.config import resolve_config
from sievework.pipelines.read.listing import list_inputs
from sievework.pipelines.read.reader import TaskReader
from sievework.pipelines.read.splits import PendingInput, plan_tasks
from sievework.pipelines.steps.registry import clean_batch

FILE_PATTERNS_BY_LANGUAGE = {
    "en": "[pr]*",  # the manuals of Python, PostgreSQL and Rust
    "zh": "libreoffice-help-zh-*",
}
_WARM_UP_ROW_COUNT = 20


def run_suite(context: BenchmarkContext) -> None:
    for language, pattern in FILE_PATTERNS_BY_LANGUAGE.items():
        sample_path = context.write_sample(pattern, megabytes=30)
        rules_speed = measure_cleaning_speed(sample_path, {"preset": "dedup", "redact": True})
        standard_speed = measure_cleaning_speed(sample_path, {"preset": "standard"})
        pretrain_speed = measure_cleaning_speed(sample_path, {"preset": "pretrain"})
        small_sample_path = context.write_sample(pattern, megabytes=1)
        datatrove_speed = context.time_peer("datatrove", small_sample_path, language).parse_json()
        print_result(f"{language}: redaction rules", f"{rules_speed:.0f} MB/s")
        print_result(f"{language}: standard", f"{standard_speed:.0f} MB/s")
        print_result(
            f"{language}: pretrain",
            f"{pretrain_speed:.1f} MB/s, "
            f"{pretrain_speed / datatrove_speed:.0f}x datatrove's {datatrove_speed:.2f}",
        )


def measure_cleaning_speed(path: Path, settings: dict[str, Any]) -> float:
    """Clean the file `path` with `settings`, and return the megabytes of text per CPU second."""
    config = resolve_config(settings)
    pending_inputs = map(PendingInput, list_inputs([path], config.input).files)
    tasks = plan_tasks(pending_inputs, config, 1, allow_byte_ranges=False)
    batches = [batch for task in tasks for batch in TaskReader(task, config).read_batches()]
    warm_up_rows = list(range(min(_WARM_UP_ROW_COUNT, len(batches[0]))))
    clean_batch(batches[0].take(warm_up_rows), config)
    start_time = time.process_time()
    for batch in batches:
        clean_batch(batch, config)
    return sum(batch.text.nbytes for batch in batches) / 1e6 / (time.process_time() - start_time)
