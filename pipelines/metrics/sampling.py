"""Samples a run's records by record number, so that batching and worker count have no effect."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config.evidence import Metrics
from sievework.pipelines.read import fields
from sievework.pipelines.text.characters import mix_bits
from sievework.pipelines.text.passage_removal import remove_passages
from sievework.store import arrays, columns, ledger
from sievework.store.tables import RECORD

_MAX_SOURCES = 20  # the number of sources that get separate metrics
_MAX_SOURCES_PER_BATCH = 5 * _MAX_SOURCES
_SOURCE_SAMPLE_DIVISOR = 5  # a source's sample size is `metrics.sample` divided by this
_MAX_TEXT_CHARACTERS = 4000


def count_largest_sources(sources: pa.Array[Any] | pa.ChunkedArray[Any]) -> dict[str, int]:
    """Return the row counts of the most frequent values in a batch's column `sources`."""
    value_counts = pc.value_counts(sources)
    order = pc.array_sort_indices(value_counts.field("counts"), "descending")
    rows: list[Any] = value_counts.take(order[:_MAX_SOURCES_PER_BATCH]).to_pylist()
    return {row["values"]: row["counts"] for row in rows}


@dataclass(frozen=True)
class Sampler:
    overall_rate: float
    source_rates: dict[str, float]  # for the largest sources
    label_field: str | None

    @classmethod
    def from_counts(
        cls, row_count: int, batch_source_counts: Iterable[Mapping[str, int]], settings: Metrics
    ) -> Sampler:
        """Choose rates that sample about `settings.sample` of a run's `row_count` records."""
        source_counts: Counter[str] = Counter()
        for counts in batch_source_counts:
            source_counts.update(counts)
        sources = sorted(source_counts, key=lambda source: (-source_counts[source], source))
        source_rates = {
            source: settings.sample / _SOURCE_SAMPLE_DIVISOR / source_counts[source]
            for source in sources[:_MAX_SOURCES]
        }
        return cls(settings.sample / max(row_count, 1), source_rates, settings.label)

    def draw_sample(self, entries: pa.Table, content: pa.Table) -> pa.Table:
        """Sample the ledger `entries`, and add the text and label of each from `content`.

        The column `overall` marks the rows that form a uniform sample across all sources.
        """
        random_values = mix_bits(arrays.to_numpy(entries[RECORD]).astype(np.uint64)) / 2.0**64
        sampled_sources = pa.array(list(self.source_rates), pa.string())
        source_indices = pc.index_in(entries["source"], sampled_sources).fill_null(-1)
        rates = np.array([*self.source_rates.values(), 0])[arrays.to_numpy(source_indices)]
        rows = np.flatnonzero(random_values < np.maximum(rates, self.overall_rate))
        entries, content = entries.take(rows), content.take(rows)
        deduplicated_text = remove_passages(
            content["text"], entries["cuts"], ledger.is_in_dedup_state(entries)
        )
        has_content = ~arrays.is_in(entries["reason"], ledger.REASONS_WITHOUT_CONTENT)
        text = cast("pa.StringArray", arrays.keep_values_where(deduplicated_text, has_content))
        return columns.set_columns(
            entries.select([RECORD, "source", "verdict", "reason", "duplicate_of"]),
            overall=random_values[rows] < self.overall_rate,
            length=pc.utf8_length(text),
            text=pc.utf8_slice_codeunits(text, 0, _MAX_TEXT_CHARACTERS),
            label=fields.cast_to_text(fields.find_column(content, self.label_field)),
        )
