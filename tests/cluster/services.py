"""Runs the services of docker-compose.yml as loopback processes, with that file's commands."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
SECRETS = {
    name: secrets.token_hex(16)
    for name in ("RAY_AUTH_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "GRAFANA_PASSWORD")
}
HEAD_HOST = "127.0.0.2"  # Ray resolves 127.0.0.1 to the network interface's address
_allocated_ports = set()


def render_compose_config(environment):
    command = ["docker-compose", "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(
        command,
        cwd=ROOT,
        env={"PATH": os.environ["PATH"], **environment},
        capture_output=True,
        text=True,
    )


def allocate_port():
    """Return a free port. SeaweedFS also binds port + 10,000; Ray's workers start at 10,002."""
    for port in range(20_000, 22_000):
        with suppress(OSError), socket.socket() as base_socket, socket.socket() as offset_socket:
            if port not in _allocated_ports:
                base_socket.bind(("127.0.0.1", port))
                offset_socket.bind(("127.0.0.1", port + 10_000))
                _allocated_ports.add(port)
                return port
    raise RuntimeError("No port from 20000 to 21999 is free.")


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while True:
        with suppress(OSError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, f"The condition is false after {timeout_seconds} s."
        time.sleep(0.1)


def is_listening(port, host="127.0.0.1"):
    socket.create_connection((host, port), 1).close()
    return True


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Services:
    def __init__(self, directory):
        self.directory, self.processes, self.exporters = Path(directory), [], []
        self.compose_services = json.loads(render_compose_config(SECRETS).stdout)["services"]
        self.ports = {default_port: allocate_port() for default_port in (6379, 8265, 8333, 9090)}
        (self.directory / "ray_bootstrap_config.yaml").write_text("{}")  # as in the Dockerfile
        self._seaweedfs_port_flags = [
            f"-{component}.port={allocate_port()}" for component in ("master", "volume", "filer")
        ]

    def _localize_addresses(self, text):
        text = re.sub(r"0\.0\.0\.0|seaweedfs", "127.0.0.1", text).replace("ray-head", HEAD_HOST)
        text = re.sub(r"\b(6379|8265|8333)\b", lambda port: str(self.ports[int(port[0])]), text)
        return text.replace("=/data", f"={self.directory}")

    def get_environment(self, service="ray-head"):
        variables = {
            name: self._localize_addresses(value)
            for name, value in self.compose_services[service].get("environment", {}).items()
        }
        return variables | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.directory),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "RAY_metrics_report_interval_ms": "1000",
            "RAY_health_check_failure_threshold": "3",
            # At Ray's default of 15, the other services on this machine starve the workers.
            "RAY_worker_niceness": "0",
        }

    def start_service(self, service, *extra_arguments, command_prefix=()):
        command = [
            *command_prefix,
            *map(self._localize_addresses, self.compose_services[service]["command"]),
            *extra_arguments,
        ]
        with (self.directory / f"{service}-{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                command,
                env=self.get_environment(service),
                cwd=self.directory,
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def start_seaweedfs(self):
        process = self.start_service(
            "seaweedfs", *self._seaweedfs_port_flags, command_prefix=["weed"]
        )
        wait_until(lambda: is_listening(self.ports[8333]))
        return process

    def start_node(self, service, *extra_arguments):
        host, port = f"127.0.0.{2 + len(self.exporters)}", allocate_port()
        self.exporters.append((host, port))
        first_worker_port = 10_002 + 300 * len(self.exporters)
        process = self.start_service(
            service,
            f"--node-ip-address={host}",
            f"--metrics-export-port={port}",
            f"--dashboard-agent-listen-port={allocate_port()}",
            f"--min-worker-port={first_worker_port}",
            f"--max-worker-port={first_worker_port + 299}",
            "--object-store-memory=200000000",
            *extra_arguments,
        )
        # Nodes that start concurrently collide on a socket name.
        wait_until(lambda: is_listening(port, host))
        return process

    def stop_processes(self):
        for process in reversed(self.processes):
            kill_process_tree(process)
