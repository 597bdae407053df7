"""Joins a Ray cluster or starts an embedded one. Every use of Ray's internals is here."""

import logging
import os
import secrets
from typing import Any
from unittest import mock

from sievework.errors import UsageError

_ADDRESS_VARIABLE = "RAY_ADDRESS"
# Ray reads these when it is imported, and its processes inherit them.
_EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # bind to loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # workers use this interpreter, under `uv run` too
    # Workers reuse a batch's memory for the next, and avoid new page faults.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(256 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
# The raylet requires two agents, and waits for any of their ports that it is not given.
# `cat` idles on the raylet's pipe, and ends with it; the shell ignores added options.
_STUB_AGENT_OPTIONS = [
    "--dashboard_agent_command=sh -c cat",
    "--runtime_env_agent_command=sh -c cat",
    "--metrics-agent-port=1",
    "--metrics_export_port=1",
    "--dashboard_agent_listen_port=1",
    "--runtime_env_agent_port=1",
]


def connect_to_ray() -> bool:
    """Join `RAY_ADDRESS`, or start an embedded Ray. Return False if already connected."""
    address = os.environ.get(_ADDRESS_VARIABLE, "local")
    if address == "local":
        os.environ.update(_EMBEDDED_ENVIRONMENT)
    import ray

    if ray.is_initialized():
        return False
    if address == "local":
        _start_embedded_ray()
    else:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise UsageError(
                f"Cannot join the Ray at {_ADDRESS_VARIABLE}={address}: {error}"
            ) from None
    return True


def is_embedded() -> bool:
    import ray

    return bool(ray._private.worker.global_worker.node.is_head())


def _start_embedded_ray() -> None:
    """Start the control store, the raylet and the workers, and nothing else.

    Ray's API server asks cloud metadata addresses where it runs, even with the dashboard off. Its
    monitors and agents serve clusters and runtime environments, and take seconds to start.
    """
    import ray
    from ray._private import node, ray_constants, services

    start_process = services.start_ray_process

    def start_without_agents(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type == ray_constants.PROCESS_TYPE_RAYLET:
            command = command + _STUB_AGENT_OPTIONS  # these override earlier options
        return start_process(command, process_type, **options)

    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # else Ray writes one to ~/.ray
    with (
        mock.patch.object(node.Node, "start_api_server"),
        mock.patch.object(node.Node, "start_monitor"),
        mock.patch.object(node.Node, "start_log_monitor"),
        mock.patch.object(services, "start_ray_process", start_without_agents),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _system_config={"enable_metrics_collection": False},
        )


def disconnect_from_ray() -> None:
    """Disconnect from Ray. An embedded Ray has no state to save, so its processes are killed."""
    import ray
    from ray._private import node

    kill_all_processes = node.Node.kill_all_processes

    def kill_immediately(self: node.Node, **options: Any) -> None:
        kill_all_processes(self, **{**options, "allow_graceful": False})

    with mock.patch.object(node.Node, "kill_all_processes", kill_immediately):
        ray.shutdown()
