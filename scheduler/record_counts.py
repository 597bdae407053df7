"""Aggregates a run's record counts by source."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import pyarrow as pa

from sievework.pipelines.stages.collapse import Collapse
from sievework.store import ledger
from sievework.store.model import RecordCounts

MAX_SOURCES = 200  # further sources are counted together, so that a log entry stays small
OTHER_SOURCES = "(other sources)"

# The key is a field of `RecordCounts`, and a key within that field if it is a dictionary.
_FieldCounts = Counter[tuple[str, str | None]]


def aggregate_by_source(
    count_tables: Iterable[pa.Table],
    known_sources: Iterable[str],
    collapses: Mapping[str, Collapse],
) -> dict[str, RecordCounts]:
    """Sum the tables from `ledger.count_records` for each source.

    `known_sources` and the largest new sources, up to `MAX_SOURCES`, are counted by name.
    """
    counts_by_source: dict[str, _FieldCounts] = defaultdict(Counter)
    for table in count_tables:
        for source, field, key, count in zip(*table.to_pydict().values(), strict=True):
            counts_by_source[source][field, key] += count
    named_sources = set(known_sources) - {OTHER_SOURCES}
    new_sources = sorted(
        counts_by_source.keys() - named_sources,
        key=lambda source: (-counts_by_source[source].total(), source),
    )
    for source in new_sources[max(0, MAX_SOURCES - len(named_sources)) :]:
        counts_by_source[OTHER_SOURCES].update(counts_by_source.pop(source))
    collapsed_counts: Counter[str] = Counter()
    for source, collapse in collapses.items():
        collapsed_counts[source if source in counts_by_source else OTHER_SOURCES] += (
            collapse.record_count
        )
    return {
        source: _build_record_counts(counts_by_source[source], collapsed_counts[source])
        for source in sorted(counts_by_source)
    }


def _build_record_counts(field_counts: _FieldCounts, collapsed_count: int) -> RecordCounts:
    verdict_counts = {field: count for (field, key), count in field_counts.items() if key is None}
    keyed_counts: dict[str, dict[str, int]] = defaultdict(dict)
    for field, key in sorted((field, key) for field, key in field_counts if key is not None):
        keyed_counts[field][key] = field_counts[field, key]
    non_filter_count = sum(
        keyed_counts["reasons"].get(reason, 0) for reason in ledger.NON_FILTER_REASONS
    )
    return RecordCounts.model_validate(
        {
            **verdict_counts,
            **keyed_counts,
            "read": sum(verdict_counts.values()),
            "filtered": verdict_counts.get(ledger.DROPPED, 0) - non_filter_count,
            "collapsed": collapsed_count,
        }
    )


def add_by_source(
    left_counts: Mapping[str, RecordCounts], right_counts: Mapping[str, RecordCounts]
) -> dict[str, RecordCounts]:
    return {
        source: left_counts.get(source, RecordCounts()) + right_counts.get(source, RecordCounts())
        for source in sorted({*left_counts, *right_counts})
    }
