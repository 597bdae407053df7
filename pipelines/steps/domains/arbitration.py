"""Merges the versions that several sources give of one key."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sievework.config.domains import Arbitration
from sievework.pipelines.read.requirements import InputRequirements
from sievework.pipelines.steps.base import Corpus, CorpusStep
from sievework.pipelines.steps.domains.market.formats import parse_number
from sievework.pipelines.steps.overlay import OUTWEIGHED_BY, PROVENANCE, Overlay
from sievework.pipelines.steps.rendering import RENDERED, render_fields
from sievework.store import arrays, columns
from sievework.store.json_arrays import make_array
from sievework.store.json_values import decode_rows, format_value
from sievework.store.tables import RECORD

_PROVENANCE_TYPE = pa.list_(
    pa.struct(
        {"field": pa.string(), "records": pa.list_(pa.int64()), "sources": pa.list_(pa.string())}
    )
)


class Version(NamedTuple):
    row: dict[str, Any]
    source: str
    time: float


class _Vote(NamedTuple):
    weight: float
    version: Version


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip()) or value != value


def _parse_measurement(value: Any) -> float | None:
    number = parse_number(str(value).strip(), None)
    return None if number is None else float(number)


def _rank_versions(versions: Sequence[Version], settings: Arbitration) -> list[_Vote]:
    """Sort `versions` by descending weight, then by descending time, then by record number."""
    newest_time = max(version.time for version in versions)

    def compute_weight(version: Version) -> float:
        quality = settings.quality.get(version.source, settings.default_quality)
        decay = math.exp((version.time - newest_time) / settings.decay_seconds)
        return max(settings.least_weight, quality * decay)

    votes = [_Vote(compute_weight(version), version) for version in versions]
    return sorted(
        votes, key=lambda vote: (-vote.weight, -vote.version.time, vote.version.row[RECORD])
    )


def _sum_weights(votes: Sequence[_Vote]) -> float:
    return sum(vote.weight for vote in votes)


def _merge_field(field: str, votes: list[_Vote], settings: Arbitration) -> tuple[Any, list[_Vote]]:
    """Return the weighted mean or majority value of `field`, and the votes that determined it."""
    if field in settings.measurements:
        numbers = [_parse_measurement(vote.version.row[field]) for vote in votes]
        if None not in numbers:
            pairs = zip(votes, numbers, strict=True)
            total = sum(vote.weight * (number or 0) for vote, number in pairs)
            return total / _sum_weights(votes), votes
    votes_by_value = defaultdict(list)
    for vote in votes:
        votes_by_value[format_value(vote.version.row[field])].append(vote)
    majority_votes = max(votes_by_value.values(), key=_sum_weights)
    return majority_votes[0].version.row[field], majority_votes


def _merge_versions(
    versions: Sequence[Version], settings: Arbitration, unmerged_fields: Sequence[str]
) -> dict[str, Any]:
    """Return the highest-weight row, with merged values except in `unmerged_fields`."""
    ranked_votes = _rank_versions(versions, settings)
    cumulative_weights = list(accumulate(vote.weight for vote in ranked_votes))
    quorum_weight = settings.quorum * cumulative_weights[-1] - 1e-12
    quorum_size = next(
        count for count, total in enumerate(cumulative_weights, 1) if total >= quorum_weight
    )
    merged_row, provenance = dict(ranked_votes[0].version.row), []
    for field in (name for name in merged_row if name not in unmerged_fields):
        ranks = [
            rank
            for rank, vote in enumerate(ranked_votes)
            if not _is_missing(vote.version.row[field])
        ]
        # If no version in the quorum has a value, the highest-weight other version supplies it.
        voting_ranks = [rank for rank in ranks if rank < quorum_size] or ranks[:1]
        if not voting_ranks:
            continue
        merged_row[field], votes = _merge_field(
            field, [ranked_votes[rank] for rank in voting_ranks], settings
        )
        records = [vote.version.row[RECORD] for vote in votes]
        sources = [vote.version.source for vote in votes]
        provenance.append({"field": field, "records": records, "sources": sources})
    return merged_row | {PROVENANCE: provenance}


class ArbitrationStep(CorpusStep[Arbitration]):
    key = "arbitration"

    def get_input_requirements(self) -> InputRequirements:
        field_names = (self.settings.key, *self.settings.measurements)
        return InputRequirements(
            required_fields=tuple(filter(None, field_names)), needs_update_times=True
        )

    def get_added_columns(self) -> pa.Schema:
        types: dict[str, pa.DataType] = dict.fromkeys(self.settings.measurements, pa.float64())
        return pa.schema(types | {PROVENANCE: _PROVENANCE_TYPE})

    def compute_overlay(self, corpus: Corpus) -> Overlay:
        entries = corpus.read_key_versions()
        derived_names = {
            PROVENANCE,
            *(name for name in corpus.schema.names if name.startswith("_")),
        }
        rows = corpus.read_rows(corpus.schema.names, arrays.to_numpy(entries[RECORD]))
        versions_by_key = defaultdict(list)
        for entry, row in zip(entries.to_pylist(), decode_rows(rows), strict=True):
            row["text"] = None if RENDERED in (entry["changes"] or "") else row["text"]
            versions_by_key[entry["key"]].append(Version(row, entry["source"], entry["time"]))
        unmerged_fields = [
            *derived_names,
            "id",
            self.config.input.source,
            str(self.config.input.updated_at),
        ]
        overlay_rows = []
        for versions in versions_by_key.values():
            merged_row = _merge_versions(versions, self.settings, unmerged_fields)
            for name in self.settings.measurements:
                merged_row[name] = (
                    format_value(merged_row[name])
                    if rows[name].type == pa.string()
                    else merged_row[name]
                )
            outweighed_records = (
                version.row[RECORD]
                for version in versions
                if version.row[RECORD] != merged_row[RECORD]
            )
            overlay_rows += [
                merged_row,
                *(
                    {RECORD: record, OUTWEIGHED_BY: merged_row[RECORD]}
                    for record in outweighed_records
                ),
            ]
        fields = [
            field for field in rows.schema if field.name not in derived_names - {RECORD, PROVENANCE}
        ]
        table = pa.table(
            {
                field.name: make_array([row.get(field.name) for row in overlay_rows], field.type)
                for field in [*fields, pa.field(OUTWEIGHED_BY, pa.int64())]
            }
        ).sort_by(RECORD)
        return Overlay(
            columns.set_columns(
                table, text=pc.coalesce(table["text"], render_fields(table.drop_columns("id")))
            )
        )
