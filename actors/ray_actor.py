"""Runs each shard as a Ray actor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ray

from sievework.actors.client import Arguments, PendingResults
from sievework.actors.index.postings import list_shard_ranges
from sievework.actors.shard import Shard, ShardLostError, ShardSpec

_MAX_TASK_RETRIES = 5
# A shard reserves no CPU: its blocked caller may hold the cluster's only CPU.
# A restarted actor has lost its run's updates, so it rejects the caller's fencing token.
_ShardActor = ray.remote(
    num_cpus=0, max_restarts=-1, max_task_retries=_MAX_TASK_RETRIES, scheduling_strategy="SPREAD"
)(Shard)


def _format_actor_name(run_id: str, shard_index: int) -> str:
    return f"sievework-{run_id}-shard-{shard_index}"


@dataclass(frozen=True)
class RayShards:
    """A picklable handle to a run's shard actors, which it looks up by name."""

    spec: ShardSpec
    count: int

    @cached_property
    def _actors(self) -> list[ray.actor.ActorHandle]:
        names = (_format_actor_name(self.spec.run_id, index) for index in range(self.count))
        return [ray.get_actor(name) for name in names]

    def call(self, method_name: str, arguments: Sequence[Arguments]) -> PendingResults:
        result_refs = [
            getattr(actor, method_name).remote(*shard_arguments)
            for actor, shard_arguments in zip(self._actors, arguments, strict=True)
        ]

        def wait_for_results() -> list[Any]:
            try:
                return list(ray.get(result_refs))
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError) as error:
                raise ShardLostError(
                    f"A shard actor died during `{method_name}`, with max_task_retries="
                    f"{_MAX_TASK_RETRIES}. Check whether its node ran out of memory."
                ) from error

        return wait_for_results


@contextmanager
def start_shards(spec: ShardSpec, shard_count: int) -> Iterator[RayShards]:
    """Start `shard_count` actors, and kill them on exit.

    The actors load their segments in the background, while the run reads its input.
    """
    actors = [
        _ShardActor.options(name=_format_actor_name(spec.run_id, index)).remote(spec, low, high)
        for index, (low, high) in enumerate(list_shard_ranges(shard_count))
    ]
    try:
        for actor in actors:
            actor.load_segments.remote()
        yield RayShards(spec, shard_count)
    finally:
        for actor in actors:
            ray.kill(actor)
