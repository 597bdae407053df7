"""Counts a run's records that are inexact duplicates within their own source.

If nearly all records of a source are such duplicates, they may be false positives: a shared
template may dominate their text, or they may differ only in an uncompared field.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sievework.pipelines.dedup.verdicts import Outcome, Verdicts
from sievework.pipelines.stages.records import RunRecords
from sievework.queries.alignment import align_texts
from sievework.store import arrays

_EXAMPLES_PER_SOURCE = 3
_MAX_SOURCES_WITH_EXAMPLES = 10  # the guard's message shows no more
_MAX_EXCERPT_LENGTH = 60


class Collapse(NamedTuple):
    """The new records of one source that are inexact duplicates of its other new records."""

    record_count: int
    examples: list[str]  # descriptions of duplicate pairs, only if the guard's limit is exceeded


def find_collapses(records: RunRecords, verdicts: Verdicts) -> dict[str, Collapse]:
    """Return a `Collapse` by source. `verdicts` has one row for each record of the run."""
    first_record = records.first_new_record
    is_inexact = np.isin(verdicts.outcomes, (Outcome.SIMHASH, Outcome.NEAR, Outcome.SEMANTIC))
    rows = np.flatnonzero(is_inexact & (verdicts.canonical_records >= first_record))
    if not len(rows):
        return {}
    source_column = pa.concat_tables(records.read_metadata(["source"]))["source"]
    sources = arrays.combine_chunks(source_column.dictionary_encode().unify_dictionaries())
    assert isinstance(sources, pa.DictionaryArray)
    source_indices = sources.indices.to_numpy()
    rows = rows[
        source_indices[verdicts.canonical_records[rows] - first_record] == source_indices[rows]
    ]
    read_counts, duplicate_counts = np.bincount(source_indices), np.bincount(source_indices[rows])
    collapses, guard = {}, records.config.guard
    remaining_source_count = _MAX_SOURCES_WITH_EXAMPLES
    for source_index in np.flatnonzero(duplicate_counts).tolist():
        duplicate_count, examples = int(duplicate_counts[source_index]), []
        if remaining_source_count and guard.exceeds_duplicate_limit(
            duplicate_count, int(read_counts[source_index])
        ):
            remaining_source_count -= 1
            example_rows = rows[source_indices[rows] == source_index][:_EXAMPLES_PER_SOURCE]
            examples = [_describe_duplicate_pair(records, verdicts, row) for row in example_rows]
        collapses[sources.dictionary[source_index].as_py()] = Collapse(duplicate_count, examples)
    return collapses


def _describe_duplicate_pair(records: RunRecords, verdicts: Verdicts, row: int) -> str:
    """Describe how the duplicate at `row` of `verdicts` differs from its canonical record."""
    duplicate_record, canonical_record = (
        int(verdicts.records[row]),
        int(verdicts.canonical_records[row]),
    )
    record_pair = np.array(sorted([duplicate_record, canonical_record]))
    texts = dict(zip(record_pair.tolist(), records.read_texts(record_pair), strict=True))
    differences = [
        span
        for span in align_texts(texts[duplicate_record], texts[canonical_record])
        if span.record != span.kept
    ]
    duplicate_excerpt = " ".join(span.record for span in differences)[:_MAX_EXCERPT_LENGTH]
    canonical_excerpt = " ".join(span.kept for span in differences)[:_MAX_EXCERPT_LENGTH]
    return (
        f"{records.describe_origin(duplicate_record)} matches "
        f"{records.describe_origin(canonical_record)} at "
        f"{verdicts.similarities[row]:.2f}, with {duplicate_excerpt!r} in place of "
        f"{canonical_excerpt!r}"
    )
