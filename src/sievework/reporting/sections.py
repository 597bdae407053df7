"""Builds the tables of a checkpoint's report."""

import math
from collections.abc import Sequence

from sievework import policies
from sievework.config.evidence import METRICS
from sievework.config.redaction import group_by_detector
from sievework.queries.history import list_ancestor_runs
from sievework.queries.ledger_table import LedgerTable
from sievework.queries.overlap import Overlap, compute_overlap
from sievework.reporting.tables import (
    Cell,
    CellValue,
    Document,
    Style,
    Table,
    make_bar_cell,
    make_percent_cell,
)
from sievework.store import arrays, ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import CheckResult, Entry, RecordCounts
from sievework.store.store import Store
from sievework.store.tables import RECORD

type _Rows = list[list[CellValue]]

_MAX_MATCHES = 10
_MAX_RUNS = 30
_MAX_SOURCES = 50
_MAX_HEAT_MAP_SOURCES = 12
_MAX_LEAKS = 20
_EXCERPT_SCAN_CHARACTERS = 400
_MAX_EXCERPT_BYTES = 140
_OUTCOME_STYLES: dict[str, Style] = {
    policies.Outcome.PASSED: "good",
    policies.Outcome.FAILED: "bad",
    policies.Outcome.NOT_RUN: "quiet",
}
_SOURCE_METRIC_HEADERS = {
    "duplicate_rate": "Duplicates",
    "repetition": "Repetition",
    "valid_length": "Valid length",
}


def build_document(
    store: Store, ledger_table: LedgerTable, policy_names: Sequence[str]
) -> Document:
    """Build the report of the checkpoint of `ledger_table`, with the checks of `policy_names`."""
    checkpoint = ledger_table.checkpoint
    entry, snapshot = checkpoint.entry, checkpoint.snapshot
    record_counts = sum(snapshot.history.values(), RecordCounts())
    source_overlap = compute_overlap(ledger_table, max_examples=0)
    check_results = policies.evaluate_policies(policy_names, snapshot, bool(entry.signer))
    metadata = {
        "Store": store.storage.url,
        "Made": f"{entry.time:%F %R} UTC ({entry.kind}), by Sievework {entry.version}",
        "Preset": checkpoint.config.preset,
        "Log checksum": entry.checksum,
        "Signed with": entry.signer or "no key",
    }
    totals = {
        "records read": len(ledger_table.record_numbers),
        "in the corpus": checkpoint.kept_count,
        "duplicates": int(ledger_table.has_reason(ledger.DUPLICATES).sum()),
        "values redacted": sum(record_counts.redactions.values()),
    }
    tables = [
        _build_funnel_table(ledger_table),
        _build_health_table(checkpoint, check_results),
        _build_trend_table(list_ancestor_runs(store, entry, _MAX_RUNS)),
        _build_sources_table(checkpoint),
        _build_collisions_table(source_overlap),
        _build_clusters_table(ledger_table),
        _build_weakest_matches_table(ledger_table),
        _build_redactions_table(checkpoint, record_counts),
        _build_leakage_table(source_overlap),
        _build_coverage_table(check_results or snapshot.metrics.checks),
        _build_reviews_table(checkpoint),
    ]
    formatted_totals = {label: f"{value:,}" for label, value in totals.items()}
    title = f"Corpus report, checkpoint {checkpoint.id}"
    return Document(title, metadata, formatted_totals, tables)


def _build_funnel_table(ledger_table: LedgerTable) -> Table:
    """List the number of records that each reason removed, with the filters first."""
    entries = ledger_table.entries
    removed_entries = entries.filter(~arrays.is_in(entries["verdict"], [ledger.KEPT]))
    groups = (
        removed_entries.group_by(["verdict", "reason"]).aggregate([([], "count_all")]).to_pylist()
    )
    groups.sort(
        key=lambda row: (
            row["reason"] in ledger.NON_FILTER_REASONS,
            -row["count_all"],
            row["reason"],
        )
    )
    remaining_count = total_count = len(entries)
    rows: _Rows = [["read", "", "", make_bar_cell(remaining_count, total_count)]]
    for group in groups:
        remaining_count -= group["count_all"]
        bar = make_bar_cell(remaining_count, total_count)
        rows.append([group["reason"], group["verdict"], group["count_all"], bar])
    description = "Every record since the last full run, by its verdict at this checkpoint."
    widths = {"Reason": 3, "Verdict": 2, "Removed": 1.5, "Left": 6}
    return Table.from_rows("funnel", "What was removed", description, widths, rows)


def _build_health_table(checkpoint: Checkpoint, check_results: Sequence[CheckResult]) -> Table:
    """Compare each metric of the latest run with its bounds."""
    run_metrics = checkpoint.snapshot.metrics
    values = dict(run_metrics.overall)
    if check_results:
        values["coverage"] = policies.compute_coverage(check_results)
    rows: _Rows = []
    for name, metric in METRICS.items():
        bounds = checkpoint.config.guard.metrics.get(name, metric.bounds)
        value, bounds_text = values.get(name), metric.format_bounds(bounds)
        if value is None:
            reason = metric.describe_missing_value(checkpoint.snapshot.config)
            status = Cell(f"not computed: {reason}", style="quiet")
            rows.append([metric.title, "", bounds_text, status])
            continue
        is_healthy = bounds.contains(value)
        status = Cell("within", style="good") if is_healthy else Cell("outside", style="bad")
        value_cell = Cell(metric.format_value(value), value)
        rows.append([metric.title, value_cell, bounds_text, status if bounds_text else ""])
    description = (
        "Of the records that the latest run read. Duplicate rates, the shift of sources and "
        f"k-anonymity are exact, and the rest come from a sample of {run_metrics.sampled:,}."
    )
    widths = {"Metric": 4.5, "Value": 1.2, "Healthy": 2, "State": 5}
    return Table.from_rows("health", "Health", description, widths, rows)


def _build_trend_table(runs: Sequence[Entry]) -> Table:
    max_corpus_size = max((run.records for run in runs), default=0)
    duplicate_rates = [run.snapshot.metrics.overall.get("duplicate_rate", 0) for run in runs]
    rows: _Rows = [
        [
            str(run.checkpoint),
            f"{run.time:%F %R}",
            run.total_counts.read,
            run.total_counts.kept,
            make_bar_cell(rate, max(duplicate_rates), f"{rate:.1%}"),
            make_bar_cell(run.records, max_corpus_size),
        ]
        for run, rate in zip(runs, duplicate_rates, strict=True)
    ]
    widths = {
        "Checkpoint": 1.6,
        "UTC": 2.3,
        "Read": 1.4,
        "Kept": 1.4,
        "Duplicates": 3,
        "Corpus": 3.5,
    }
    description = f"The last runs that led here, up to {_MAX_RUNS}. Undone nights are left out."
    return Table.from_rows("trend", "Night by night", description, widths, rows)


def _build_sources_table(checkpoint: Checkpoint) -> Table:
    """List the record counts and the metrics of the largest sources."""
    history = checkpoint.snapshot.history
    rows: _Rows = []
    for source in sorted(history, key=lambda source: -history[source].read)[:_MAX_SOURCES]:
        counts, metrics = history[source], checkpoint.snapshot.metrics.sources.get(source, {})
        metric_cells = [make_percent_cell(metrics.get(name)) for name in _SOURCE_METRIC_HEADERS]
        rows.append([source, counts.read, counts.kept, counts.quarantined, *metric_cells])
    numeric_headers = ["Read", "Kept", "Quarantined", *_SOURCE_METRIC_HEADERS.values()]
    widths = {"Source": 2.5, **dict.fromkeys(numeric_headers, 1)}
    description = (
        "Counts are since the last full run. Shares are of the latest run, where it had the source."
    )
    return Table.from_rows("sources", "Sources", description, widths, rows)


def _build_collisions_table(source_overlap: Overlap) -> Table:
    """Build a heat map, on a logarithmic scale, of the matches between the largest sources."""
    sources = list(source_overlap.records)[:_MAX_HEAT_MAP_SOURCES]

    def count_matches(duplicate_source: str, canonical_source: str) -> int:
        return sum(
            counts.get(duplicate_source, {}).get(canonical_source, 0)
            for counts in source_overlap.matrix.values()
        )

    matrix = [[count_matches(row, column) for column in sources] for row in sources]
    max_log_count = math.log1p(max(map(max, matrix), default=0))

    def make_heat_cell(match_count: int) -> Cell:
        intensity = math.log1p(match_count) / max_log_count if match_count else 0
        return Cell(f"{match_count:,}", match_count, heat=intensity)

    labels = [f"({number})" for number in range(1, len(sources) + 1)]
    rows: _Rows = [
        [f"{label} {source}", *map(make_heat_cell, match_counts)]
        for label, source, match_counts in zip(labels, sources, matrix, strict=True)
    ]
    widths = {"Source": 3.2, **dict.fromkeys(labels, 1.0)}
    description = (
        "Records of each row's source that match a kept record of the column's, at any level."
    )
    return Table.from_rows("collisions", "Collisions between sources", description, widths, rows)


def _build_clusters_table(ledger_table: LedgerTable) -> Table:
    duplicate_counts = ledger_table.find_largest_clusters(ledger.DUPLICATES, _MAX_MATCHES)
    max_count = max(duplicate_counts.values(), default=0)
    texts = ledger_table.read_texts(duplicate_counts)
    rows: _Rows = [
        [
            row["id"],
            _make_excerpt(texts[row[RECORD]]),
            make_bar_cell(duplicate_counts[row[RECORD]], max_count),
        ]
        for row in ledger_table.get_rows(list(duplicate_counts))
    ]
    widths = {"Kept record": 3.0, "Text": 6, "Duplicates": 3}
    return Table.from_rows("clusters", "Largest clusters", "", widths, rows)


def _build_weakest_matches_table(ledger_table: LedgerTable) -> Table:
    duplicates = ledger_table.get_rows(ledger_table.weakest_matches.record_numbers[:_MAX_MATCHES])
    canonical_rows = ledger_table.get_rows([row["duplicate_of"] for row in duplicates])
    texts = ledger_table.read_texts(row[RECORD] for row in duplicates)
    rows: _Rows = [
        [
            row["id"],
            canonical_row["id"],
            _make_excerpt(texts[row[RECORD]]),
            row["reason"].removesuffix("_duplicate"),
            row["similarity"],
        ]
        for row, canonical_row in zip(duplicates, canonical_rows, strict=True)
    ]
    widths = {"Duplicate": 3, "Of": 3, "Text": 4.5, "Method": 1.3, "Similarity": 1.4}
    description = (
        "The duplicates closest to their threshold. The review page shows the differences."
    )
    return Table.from_rows("weakest-matches", "Weakest matches", description, widths, rows)


def _make_excerpt(text: str) -> str:
    """Return the start of `text` on one line, with an ellipsis if it exceeds the byte limit."""
    line = " ".join(text[:_EXCERPT_SCAN_CHARACTERS].split())
    excerpt = line.encode()[:_MAX_EXCERPT_BYTES].decode(errors="ignore")
    return line if excerpt == line else f"{excerpt}…"


def _build_redactions_table(checkpoint: Checkpoint, record_counts: RecordCounts) -> Table:
    value_counts = sorted(record_counts.redactions.items(), key=lambda item: -item[1])
    max_count = max(record_counts.redactions.values(), default=0)
    detectors = checkpoint.config.redact.describe_detectors() if checkpoint.config.redact else {}
    rows: _Rows = [
        [identifier_type, make_bar_cell(count, max_count), detectors.get(identifier_type, "")]
        for identifier_type, count in value_counts
    ]
    description = "Some records were not redacted."
    if checkpoint.snapshot.redacted:
        description = (
            f"Every record was searched for: {', '.join(checkpoint.snapshot.redacted)}. "
            f"The latest run looked for {group_by_detector(detectors)}."
        )
    widths = {"Type": 1.5, "Values": 3, "Found by": 2}
    return Table.from_rows("redactions", "Redactions by type", description, widths, rows)


def _build_leakage_table(source_overlap: Overlap) -> Table:
    rows: _Rows = [
        [*leak.between, leak.type, leak.identifiers, Cell(f"{leak.score:g}", leak.score)]
        for leak in source_overlap.leaks[:_MAX_LEAKS]
    ]
    widths = {"Source": 3, "And": 3, "Type": 2, "Identifiers": 1.5, "Score": 1}
    description = (
        "Redacted values that two sources share. The score is frequency times sensitivity."
    )
    omission_reason = source_overlap.not_computed.get("leaks")
    empty_message = f"Not computed. {omission_reason}" if omission_reason else "None."
    return Table.from_rows("leakage", "Leakage paths", description, widths, rows, empty_message)


def _build_coverage_table(check_results: Sequence[CheckResult]) -> Table:
    """List `check_results`, and state the coverage of each policy."""
    rows: _Rows = []
    results_by_policy: dict[str, list[CheckResult]] = {}
    for result in check_results:
        outcome = Cell(result.outcome, style=_OUTCOME_STYLES[result.outcome])
        rows.append([result.policy, result.title, result.refers_to, outcome, result.detail])
        results_by_policy.setdefault(result.policy, []).append(result)
    summaries = [
        f"{policy}: {policies.compute_coverage(results):.0%}."
        for policy, results in results_by_policy.items()
    ]
    widths = {"Policy": 1.6, "Check": 4, "Refers to": 2.8, "Outcome": 1.2, "Detail": 3.4}
    description = " ".join([*summaries, policies.DISCLAIMER])
    empty_message = "Not computed. Name a policy with --policy."
    return Table.from_rows(
        "coverage", "Red-line coverage", description, widths, rows, empty_message
    )


def _build_reviews_table(checkpoint: Checkpoint) -> Table:
    rows: _Rows = [
        [review.id, review.decision, review.name, review.reason, f"{review.time:%F %R}"]
        for review in checkpoint.reviews
    ]
    widths = {"Record": 3, "Decision": 1.2, "By": 2, "Reason": 4.5, "UTC": 2.2}
    return Table.from_rows("reviews", "Review decisions", "", widths, rows)
