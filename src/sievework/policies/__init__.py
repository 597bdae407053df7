"""Policies are lists of checks on a checkpoint. Their coverage is evidence, not a legal finding."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sievework.config import Config
from sievework.config.evidence import METRICS, Bounds, MetricName
from sievework.config.layers import list_config_keys
from sievework.config.section import Lines, Section, read_yaml
from sievework.errors import UsageError
from sievework.store.model import CheckResult, Snapshot

DISCLAIMER = (
    "Coverage is the share of a policy's checks that ran and passed. It is evidence for your own "
    "assessment, and no finding that anything complies with a law or a standard."
)


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"


class Check(Bounds):
    """One requirement. Without `redacts`, `settings`, `metric` or `signed`, it is manual."""

    title: str
    refers_to: str = ""
    redacts: Lines = ()
    settings: Lines = ()
    metric: MetricName | None = None
    signed: bool = False


class Policy(Section):
    name: str
    checks: tuple[Check, ...]


def load_policy(name: str) -> Policy:
    """Load and validate the policy `name`, which is built in or the path of a YAML file."""
    builtin_paths = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
    if name not in builtin_paths and not name.endswith((".yaml", ".yml")):
        raise UsageError(
            f"The policy {name} is not a .yaml file or one of {', '.join(builtin_paths)}."
        )
    try:
        return Policy.model_validate(read_yaml(builtin_paths.get(name, Path(name)), "policy"))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        raise UsageError(f"The policy {name}, at {location}: {first_error['msg']}.") from None


def validate_policy(name: str, schema: type[Config]) -> None:
    """Raise UsageError if the policy `name` is invalid, or names a key that `schema` lacks."""
    required_keys = {key for check in load_policy(name).checks for key in check.settings}
    if unknown_keys := required_keys - dict(list_config_keys(schema)).keys():
        raise UsageError(f"The policy {name} names {min(unknown_keys)}, which is not a config key.")


def evaluate_policies(
    names: Iterable[str], snapshot: Snapshot, is_signed: bool
) -> tuple[CheckResult, ...]:
    """Run the checks of the policies `names` on `snapshot`. `is_signed` refers to the log."""
    results = []
    for policy in map(load_policy, names):
        for check in policy.checks:
            outcome, detail = _run_check(check, snapshot, is_signed)
            results.append(
                CheckResult(
                    policy=policy.name,
                    title=check.title,
                    refers_to=check.refers_to,
                    outcome=outcome.value,
                    detail=detail,
                )
            )
    return tuple(results)


def compute_coverage(results: Sequence[CheckResult]) -> float:
    """Return the fraction of `results` that passed."""
    return sum(result.outcome == Outcome.PASSED for result in results) / len(results)


def _run_check(check: Check, snapshot: Snapshot, is_signed: bool) -> tuple[Outcome, str]:
    """Return the outcome of `check`, and the detail text that is stored with it."""
    violations = [
        f"{identifier_type} was not sought in all records"
        for identifier_type in check.redacts
        if identifier_type not in snapshot.redacted
    ]
    violations += [
        f"{key} is off" for key in check.settings if not _is_enabled(snapshot.config, key)
    ]
    if check.signed and not is_signed:
        violations.append("the log is not signed")
    if violations:
        return Outcome.FAILED, "; ".join(violations)
    if check.metric:
        metric, value = METRICS[check.metric], snapshot.metrics.overall.get(check.metric)
        if value is None:
            return Outcome.NOT_RUN, f"{check.metric} was not computed"
        detail = f"{metric.format_value(value)}, and must be {metric.format_bounds(check)}"
        return Outcome.PASSED if check.contains(value) else Outcome.FAILED, detail
    if check.redacts or check.settings or check.signed:
        return Outcome.PASSED, ""
    return Outcome.NOT_RUN, "only a person can check this"


def _is_enabled(config: Mapping[str, Any], dotted_key: str) -> bool:
    value: Any = config
    for name in dotted_key.split("."):
        value = value and value.get(name)
    return bool(value)
