"""Checks that make a run fail before it reads any record."""

import os

from sievework import policies
from sievework.config import Config
from sievework.config.duplicates import Semantic
from sievework.pipelines.runner.engines import Engine
from sievework.pipelines.steps.registry import validate_steps
from sievework.pipelines.steps.run_config import RunConfig
from sievework.scheduler import guards
from sievework.scheduler.plan import Plan
from sievework.scheduler.transaction import Transaction


def validate_plan(plan: Plan, *, accept: bool) -> None:
    """Raise if a step, model or policy is unusable, or, unless `accept`, if a guard is violated."""
    if not accept:
        missing_input_violations = guards.describe_missing_inputs(plan.missing_inputs)
        guards.raise_on_violations([*missing_input_violations, *plan.redaction_violations])
    validate_steps(plan.config)
    _validate_embedding_model(plan.config)
    for policy_name in plan.config.metrics.policies:
        policies.validate_policy(policy_name, RunConfig)


def _validate_embedding_model(config: Config) -> None:
    if config.dedup.semantic or config.metrics.embeddings or config.metrics.label:
        from sievework.pipelines.inference.conversion import check_model

        check_model((config.dedup.semantic or Semantic()).model)


def check_cluster_access(engine: Engine, plan: Plan, transaction: Transaction) -> None:
    """Raise UsageError if a cluster node cannot see a local input directory or a local store."""
    storage = transaction.store.storage
    url_by_directory = {
        os.path.dirname(pending_input.file.url): pending_input.file.url
        for pending_input in plan.pending_inputs
    }
    paths = [url for url in url_by_directory.values() if "://" not in url]
    if storage.is_local:
        # The test file is new, since a node may have a different directory at the store's path.
        storage.write(transaction.scratch_path, b"", durable=False)
        paths.append(storage.get_full_path(transaction.scratch_path))
    if paths:
        engine.check_shared_paths(paths)
