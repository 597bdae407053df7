"""Starts the engine that hosts a run's tasks and shards: this process, or Ray."""

import importlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Literal, NamedTuple

from sievework.actors.client import LocalShards, Shards
from sievework.actors.shard import ShardSpec
from sievework.errors import UsageError
from sievework.pipelines.runner import ray_session
from sievework.pipelines.runner.log_filters import suppress_logs
from sievework.startup import raise_gc_threshold

EngineName = Literal["ray", "inline"]


class Engine(NamedTuple):
    name: EngineName
    worker_count: int
    node_ids: tuple[str, ...] = ()  # empty unless the cluster outlives the run
    has_gpu: bool = False

    def open_shards(
        self, shard_spec: ShardSpec, shard_count: int
    ) -> AbstractContextManager[Shards]:
        if self.name == "inline":
            return nullcontext(LocalShards(shard_spec, shard_count))
        from sievework.actors.ray_actor import start_shards

        return start_shards(shard_spec, shard_count)

    def check_shared_paths(self, paths: Sequence[str]) -> None:
        """Raise `UsageError` unless every node of the cluster has all of the local `paths`."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        task = ray.remote(num_cpus=0)(_list_missing_paths)
        result_refs = {}
        for node_id in self.node_ids:
            strategy = NodeAffinitySchedulingStrategy(node_id, soft=True)
            result_refs[node_id] = task.options(scheduling_strategy=strategy).remote(paths)
        for node_id, result_ref in result_refs.items():
            for path in ray.get(result_ref):
                raise UsageError(
                    f"Node {node_id[:8]} of the cluster cannot see {os.path.dirname(path)}. Use a "
                    "directory that every node mounts at the same path, or an s3:// URL."
                )


@contextmanager
def start_engine(name: EngineName) -> Iterator[Engine]:
    """Start or join the engine `name` and import Beam. On exit, close a connection made here."""
    if name == "inline":
        _import_beam()
        yield Engine(name, 1)
        return
    owns_connection = ray_session.connect_to_ray()
    import ray

    try:
        resources = ray.cluster_resources()
        worker_count = max(1, int(resources.get("CPU", 0)))
        nodes = [] if ray_session.is_embedded() else ray.nodes()
        node_ids = tuple(node["NodeID"] for node in nodes if node["Alive"])
        # The workers import Beam while the driver does.
        warm_up_count = worker_count if owns_connection else 0
        warm_up_refs = [ray.remote(_warm_up_worker).remote() for _ in range(warm_up_count)]
        _import_beam()
        yield Engine(name, worker_count, node_ids, resources.get("GPU", 0) >= 1)
        del warm_up_refs
    finally:
        if owns_connection:
            ray_session.disconnect_from_ray()


def _import_beam() -> None:
    """Import Beam without its warning that the BigQuery client is not installed."""
    with suppress_logs(logging.getLogger(), lambda record: "apitools not found" in str(record.msg)):
        importlib.import_module("apache_beam")


def _warm_up_worker() -> None:
    raise_gc_threshold()
    _import_beam()
    importlib.import_module("sievework.pipelines.graphs")


def _list_missing_paths(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if not os.path.exists(path)]
