"""Runs a command as a job on a Ray cluster."""

import os
import secrets
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

import yaml
from fsspec.asyn import get_loop, sync

from sievework.config import Settings, resolve_config
from sievework.config.layers import read_config
from sievework.config.paths import map_references, resolve_path, resolve_paths
from sievework.errors import SieveworkError, UsageError
from sievework.pipelines.steps.modules import find_step_sources
from sievework.store.model import Model
from sievework.store.storage import check_no_credentials

_RETRY_INTERVAL_SECONDS = 0.5
_RECONNECT_TIMEOUT_SECONDS = 60


class SubmitResult(Model):
    job: str
    exit_code: int | None = None  # None if `wait` was false


def _copy_referenced_files(
    settings: Settings, source_directory: Path, target_directory: Path
) -> Settings:
    """Copy the files and step modules in `settings` to `target_directory`."""

    def copy_file(key: str, value: str) -> str:
        path = Path(value)
        if path.is_absolute() or ".." in path.parts or not (source_directory / path).is_file():
            return resolve_path(key, value, source_directory)
        (target_directory / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source_directory / path, target_directory / path)
        return value

    for step in resolve_config(
        {"steps": resolve_paths(settings, source_directory).get("steps", ())}
    ).steps:
        for module in find_step_sources(step) if step.directory else ():
            if module.is_dir():
                shutil.copytree(module, target_directory / module.name, dirs_exist_ok=True)
            else:
                shutil.copy(module, target_directory)
    return map_references(settings, copy_file)


def submit_job(
    address: str,
    arguments: Sequence[str],
    config: str | os.PathLike[str] | Mapping[str, Any] | None,
    overrides: Mapping[str, Any] | None,
    wait: bool,
    on_log: Callable[[str], None],
) -> SubmitResult:
    layers = {"--config": read_config(config)} if config else {}
    if overrides:  # passed separately, because --config discards the stored settings
        layers["--set-file"] = read_config(overrides)
    for argument in (address, *arguments):
        check_no_credentials(argument)
    if not find_spec("aiohttp"):
        raise UsageError("`submit` needs the extra `cluster`: pip install '.[cluster]'.")
    if os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"):
        os.environ.setdefault("RAY_AUTH_MODE", "token")
    import ray.exceptions
    from ray.job_submission import JobSubmissionClient

    try:
        with mock.patch.dict(os.environ):
            for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # either overrides `address`
                os.environ.pop(name, None)
            client = JobSubmissionClient(address if "://" in address else f"http://{address}")
        job_id = _start_job(client, arguments, layers)
        return SubmitResult(
            job=job_id, exit_code=_wait_for_job(client, job_id, on_log) if wait else None
        )
    except ray.exceptions.AuthenticationError:
        raise UsageError(
            f"{address} refused the token. Set RAY_AUTH_TOKEN to the cluster's."
        ) from None
    except ConnectionError:
        raise UsageError(
            f"Cannot reach Ray's Jobs API at {address}. Its usual port is 8265."
        ) from None
    except RuntimeError as error:
        raise SieveworkError(f"{address} did not accept the job: {error}") from None


def _start_job(
    client: Any, arguments: Sequence[str], layers: dict[str, tuple[Settings, Path]]
) -> str:
    """Submit the job. `layers` maps an option to its settings and their paths' base directory."""
    command = ["sievework", *arguments]
    with tempfile.TemporaryDirectory() as directory:
        for option, (settings, source_directory) in layers.items():
            # Ray names a package by its content, and two jobs that upload the same one at once
            # can leave one of them with an empty directory.
            name = f"sievework-job-{option.lstrip('-')}-{secrets.token_hex(4)}.yaml"
            job_settings = _copy_referenced_files(settings, source_directory, Path(directory))
            Path(directory, name).write_bytes(yaml.safe_dump(job_settings, encoding="utf-8"))
            command += [option, name]
        runtime_environment = {"working_dir": directory} if layers else {}
        return str(
            client.submit_job(entrypoint=shlex.join(command), runtime_env=runtime_environment)
        )


def _wait_for_job(client: Any, job_id: str, on_log: Callable[[str], None]) -> int:
    """Pass each line of the job's log to `on_log`, and return the job's exit code."""
    try:
        for line in _follow_log(client, job_id):
            on_log(line)
    except KeyboardInterrupt:
        raise SieveworkError(
            f"Job {job_id} goes on. End it with `ray job stop {job_id}`."
        ) from None
    job_info = client.get_job_info(job_id)
    if job_info.driver_exit_code not in (0, 1, 2, 3):
        raise SieveworkError(f"Job {job_id} ended as {job_info.status}: {job_info.message}")
    return int(job_info.driver_exit_code)


def _follow_log(client: Any, job_id: str) -> Iterator[str]:
    """Yield each log line once, also after a reconnection, until the job has ended."""
    from aiohttp import ClientError

    yielded_count, deadline = 0, None
    while True:
        line_count, partial_line = 0, ""  # each connection starts at the beginning of the log
        try:
            chunks = client.tail_job_logs(job_id)
            # fsspec's event loop is used, since the caller may be running one, as in a notebook.
            while (chunk := sync(get_loop(), anext, chunks, None)) is not None:
                *lines, partial_line = (partial_line + chunk).split("\n")
                yield from lines[max(0, yielded_count - line_count) :]
                line_count += len(lines)
                yielded_count, deadline = max(yielded_count, line_count), None
            if client.get_job_status(job_id).is_terminal():
                yield from [partial_line] if partial_line else []
                return
        except OSError, ClientError, RuntimeError:
            deadline = deadline or time.monotonic() + _RECONNECT_TIMEOUT_SECONDS
            if time.monotonic() > deadline:
                raise SieveworkError(
                    f"Lost contact with job {job_id}, which may still run."
                ) from None
        time.sleep(_RETRY_INTERVAL_SECONDS)
