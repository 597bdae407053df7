"""Times each preset and command through the CLI, Python and `submit`. Requires `make tools`."""

import os
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.harness import (
    SIEVEWORK_COMMAND,
    BenchmarkContext,
    print_result,
    sum_file_sizes,
    time_process,
)
from tests.cluster.services import allocate_port, is_listening, wait_until

INTERFACES = ("cli", "python", "submit")
_JOBS_API_PORT = 8265  # `Services.ports` maps this default to the port in use.


class InterfaceTimer:
    """Times one operation through each interface, as a whole process with a separate store."""

    def __init__(
        self, context: BenchmarkContext, jobs_url: str, submit_environment: Mapping[str, str]
    ) -> None:
        self._context = context
        self._jobs_url = jobs_url
        self._submit_environment = submit_environment

    def get_store(self, interface: str) -> Path:
        return self._context.work_directory / interface / "store"

    def delete_stores(self) -> None:
        """Delete each interface's store and output directory."""
        for interface in INTERFACES:
            self._context.create_empty_directory(interface)

    def measure_operation(self, label: str, command_template: str, call_template: str) -> None:
        """Time a command and the equivalent Python call, and print the results.

        `command_template` and `call_template` can contain `{store}` and `{output_directory}`.
        """
        cli_arguments = self._fill_template(command_template, "cli").split()
        call = self._fill_template(call_template, "python")
        job_arguments = self._fill_template(command_template, "submit").split()
        submit_command = (*SIEVEWORK_COMMAND, "submit", "--address", self._jobs_url, "--")
        results = (
            time_process(*SIEVEWORK_COMMAND, *cli_arguments),
            time_process(sys.executable, "-c", f"import sievework; sievework.{call}"),
            time_process(*submit_command, *job_arguments, environment=self._submit_environment),
        )
        print_result(label, "; ".join(f"{result.seconds:.1f}" for result in results))

    def measure_run(self, label: str, input_path: Path, preset: str) -> None:
        # `--accept` is needed because `pretrain` drops most of a source in another language.
        self.measure_operation(
            label,
            f"run {input_path} --store {{store}} --preset {preset} --accept",
            f"run('{input_path}', '{{store}}', preset='{preset}', accept=True)",
        )

    def _fill_template(self, template: str, interface: str) -> str:
        store = self.get_store(interface)
        return template.format(store=store, output_directory=store.with_name("output"))


def run_suite(context: BenchmarkContext) -> None:
    with context.open_services() as services:
        cpu_flag = f"--num-cpus={os.process_cpu_count()}"
        services.start_node("ray-head", cpu_flag, f"--ray-client-server-port={allocate_port()}")
        port = services.ports[_JOBS_API_PORT]
        wait_until(lambda: is_listening(port))
        timer = InterfaceTimer(context, f"http://127.0.0.1:{port}", services.get_environment())
        print_result("seconds through", "; ".join(INTERFACES))
        _measure_presets(context, timer)
        _measure_commands(context, timer)


def _measure_presets(context: BenchmarkContext, timer: InterfaceTimer) -> None:
    day_megabytes = sum_file_sizes(context.preload_files("day1/*.jsonl")) / 1e6
    sample_path = context.write_sample("*", megabytes=1)
    sample_size = f"{sample_path.stat().st_size / 1e6:.1f} MB"
    for preset in ("finance", "medical") if find_spec("spacy") else ():
        timer.delete_stores()
        timer.measure_run(f"{preset}, {sample_size}", sample_path, preset)
    # `standard` is last, because `_measure_commands` continues with its stores.
    for preset in ("dedup", "pretrain", "standard"):
        timer.delete_stores()
        timer.measure_run(f"{preset}, {sample_size}", sample_path, preset)
        timer.delete_stores()
        timer.measure_run(
            f"{preset}, {day_megabytes:.0f} MB", context.corpus_directory / "day1", preset
        )


def _measure_commands(context: BenchmarkContext, timer: InterfaceTimer) -> None:
    timer.measure_run("an incremental run", context.corpus_directory, "standard")
    timer.measure_run("a run with no new input", context.corpus_directory, "standard")
    first_data_file = min(timer.get_store("cli").glob("data/*"))
    record_number = pq.read_table(first_data_file)["_record"][0].as_py()
    # The Python arguments of each command, except for the store.
    python_arguments_by_command = {
        "log": "",
        f"explain --record {record_number}": f"record={record_number}, ",
        "diff 1 2": "1, 2, ",
        "export {output_directory}/corpus": "'{output_directory}/corpus', ",
        "report {output_directory}/report": "'{output_directory}/report', ",
        "overlap": "",
        "templates": "",
        "verify": "",
        "rollback 1": "1, ",
        f"forget --record {record_number} --yes": f"records=[{record_number}], yes=True, ",
        "gc": "",
    }
    for command, python_arguments in python_arguments_by_command.items():
        name = command.split()[0]
        timer.measure_operation(
            name, f"{command} --store {{store}}", f"{name}({python_arguments}store='{{store}}')"
        )
