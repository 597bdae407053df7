"""Checks that stop a run or a rollback from being committed, unless `--accept` is given.

Each `describe_` function returns one message for each violation that it finds.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from sievework.config.evidence import METRICS
from sievework.config.models import DENY_COUNT, DENY_HASH, Guard, hash_deny_list
from sievework.config.redaction import Redact
from sievework.errors import HeldBackError
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import ConsumedInput, RecordCounts, Snapshot

if TYPE_CHECKING:  # it imports Numba, which a rollback does not need
    from sievework.pipelines.stages.collapse import Collapse

_MAX_LISTED_VIOLATIONS = 10
_COLLAPSE_RATE_MARGIN = 0.25  # by which a source's collapse rate may exceed its historical rate
_STRATEGIES_BY_STRENGTH = ("pseudonym", "placeholder", "sentence", "record")


def raise_on_violations(violations: Sequence[str]) -> None:
    """Raise HeldBackError if `violations` is not empty."""
    if not violations:
        return
    lines = list(violations[:_MAX_LISTED_VIOLATIONS])
    if omitted_count := len(violations) - len(lines):
        lines.append(f"... and {omitted_count:,} more.")
    details = "\n".join(f"  {line}" for line in lines)
    raise HeldBackError(
        f"Held back, and nothing was published:\n{details}\n"
        "If this is expected, run the same command with --accept."
    )


def describe_missing_inputs(missing_inputs: Sequence[ConsumedInput]) -> list[str]:
    return [
        f"The full run lacks what checkpoint {entry.checkpoint} read from {entry.url}."
        for entry in missing_inputs
    ]


def describe_weaker_redaction(head: Checkpoint, target: Checkpoint) -> list[str]:
    """Describe what `head` redacts and a rollback to `target` would not.

    This covers the corpus of `target`, and its config, which the next run would use.
    """
    lost_redactions = sorted({*head.snapshot.redacted} - {*target.snapshot.redacted})
    lost_redactions = lost_redactions or list_lost_redactions(
        head.config.redact,
        head.snapshot.secret_hashes,
        target.config.redact,
        target.snapshot.secret_hashes,
    )
    if not lost_redactions:
        return []
    return [f"Checkpoint {target.id} does not redact {', '.join(lost_redactions)}."]


def list_lost_redactions(
    old_settings: Redact | None,
    old_hashes: Mapping[str, str],
    new_settings: Redact | None,
    new_hashes: Mapping[str, str],
) -> list[str]:
    """List what `old_settings` removes and `new_settings` does not.

    `old_hashes` and `new_hashes` are the secret hashes that identify their deny lists.
    """
    if old_settings is None:
        return []
    lost_types = sorted(
        {*old_settings.enabled_types} - {*(new_settings.enabled_types if new_settings else ())}
    )
    if lost_types or new_settings is None:
        return lost_types
    # Only a hash of the deny list is stored, so additions are recognised only at its end.
    deny_prefix = list(dict.fromkeys(new_settings.deny))[: int(old_hashes.get(DENY_COUNT, 0))]
    covered_hashes = (None, new_hashes.get(DENY_HASH), hash_deny_list(deny_prefix))
    differences = {
        "names that only a model finds": _has_fewer_models(old_settings, new_settings),
        "what only the second pass (redact.llm) finds": old_settings.llm and not new_settings.llm,
        "the values added to redact.allow": {*new_settings.allow} - {*old_settings.allow},
        "the matches of changed redact.patterns": old_settings.patterns.items()
        - new_settings.patterns.items(),
        "some fields of redact.fields": old_settings.fields.items() - new_settings.fields.items(),
        "some values of the deny list": old_hashes.get(DENY_HASH) not in covered_hashes,
        "as much around each finding (redact.strategy)": any(
            _rank_strategy(new_settings, name) < _rank_strategy(old_settings, name)
            for name in old_settings.enabled_types
        ),
    }
    return [description for description, is_different in differences.items() if is_different]


def _has_fewer_models(old_settings: Redact, new_settings: Redact) -> bool:
    """Return whether `new_settings` lists fewer models for a language than `old_settings`."""
    new_models = dict(new_settings.models or ())
    return any(
        len(names) > len(new_models.get(language, ()))
        for language, names in old_settings.models or ()
    )


def _rank_strategy(settings: Redact, type_name: str) -> int:
    return _STRATEGIES_BY_STRENGTH.index(settings.strategies.get(type_name, settings.strategy))


def describe_metric_violations(
    snapshot: Snapshot, source_counts: Mapping[str, RecordCounts], guard: Guard
) -> Iterator[str]:
    """Describe the metrics outside `guard.metrics`, for the run and for each large source."""
    run_metrics = snapshot.metrics
    large_source_metrics = {
        source: run_metrics.sources[source]
        for source, counts in source_counts.items()
        if counts.read >= guard.min_rows
    }
    for name, bounds in guard.metrics.items():
        metric = METRICS[name]
        # A metric may be absent because of too few records; only a disabled one is a violation.
        if name not in run_metrics.overall and metric.is_disabled(snapshot.config):
            yield f"{name} is guarded, and was not computed: set {metric.needs}."
        for scope, values in [("The run", run_metrics.overall), *large_source_metrics.items()]:
            if name in values and not bounds.contains(values[name]):
                value_text = metric.format_value(values[name])
                yield (
                    f"{scope}: {name} is {value_text}, and must be {metric.format_bounds(bounds)}."
                )


def describe_abnormal_losses(
    source_counts: Mapping[str, RecordCounts], history: Mapping[str, RecordCounts], guard: Guard
) -> list[str]:
    """Describe the sources with quarantine or filter rates above the `guard` limits.

    The baseline is the source's rate in `history`, or the overall rate if the source is new.
    """
    total_history = sum(history.values(), RecordCounts())

    def describe_source(source: str, counts: RecordCounts) -> Iterator[str]:
        return _describe_losses(source, counts, history.get(source, total_history), guard)

    violations = [
        violation
        for source, counts in source_counts.items()
        for violation in describe_source(source, counts)
    ]
    if violations or len(source_counts) <= 1:
        return violations
    # Sources that are each below `guard.min_rows` can exceed a limit together.
    return list(describe_source("all sources", sum(source_counts.values(), RecordCounts())))


def _describe_losses(
    source: str, counts: RecordCounts, baseline: RecordCounts, guard: Guard
) -> Iterator[str]:
    quarantined_limit = baseline.quarantined / max(1, baseline.read) + guard.quarantined
    filtered_limit = guard.filtered_at_first
    if baseline.read:
        filtered_limit = baseline.filtered / baseline.read + guard.filtered
    for outcome, lost_count, limit in (
        ("quarantined", counts.quarantined, quarantined_limit),
        ("filtered", counts.filtered, filtered_limit),
    ):
        if lost_count >= guard.min_rows and (loss_rate := lost_count / counts.read) > limit:
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in counts.reasons.items())
            yield (
                f"{source}: {lost_count:,} of {counts.read:,} rows ({loss_rate:.0%}) were "
                f"{outcome}, and the limit is {limit:.0%} ({reasons})."
            )


def describe_collapses(
    source_counts: Mapping[str, RecordCounts],
    collapses: Mapping[str, Collapse],
    history: Mapping[str, RecordCounts],
    guard: Guard,
    is_full_run: bool,
) -> Iterator[str]:
    """Describe each collapse: a source whose new records are nearly all inexact duplicates."""
    for source, counts in source_counts.items():
        if not guard.exceeds_duplicate_limit(counts.collapsed, counts.read):
            continue
        collapse_rate = counts.collapsed / counts.read
        baseline = history.get(source, RecordCounts())
        # A full run reads all recrawls at once, which earlier runs matched against the store.
        baseline_count = baseline.inexact_duplicate_count if is_full_run else baseline.collapsed
        min_baseline_rate = collapse_rate - _COLLAPSE_RATE_MARGIN
        if baseline.read and baseline_count / baseline.read >= min_baseline_rate:
            continue
        summary = (
            f"{source}: {counts.collapsed:,} of {counts.read:,} rows ({collapse_rate:.0%}) would "
            "be dropped as near duplicates of each other. If they are distinct, name the fields "
            "that differ in dedup.fields or dedup.must_match, or raise dedup.near.threshold."
        )
        examples = collapses[source].examples if source in collapses else []
        yield "\n    ".join([summary, *examples])
