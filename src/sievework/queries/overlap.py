"""Measures what groups of records share: duplicates, passages and redacted identifiers."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.config import Config
from sievework.config.models import KEY_VARIABLE
from sievework.config.redaction import RULE_TYPES
from sievework.errors import UsageError
from sievework.queries.ledger_table import LedgerTable
from sievework.store import arrays, columns, content, ledger
from sievework.store.model import Model
from sievework.store.storage import map_in_threads
from sievework.store.tables import RECORD

_MAX_GROUPS = 50
_EXCERPT_LENGTH = 300
_REASONS_BY_LEVEL = {
    "exact": [ledger.EXACT_DUPLICATE],
    "near": [ledger.SIMHASH_DUPLICATE, ledger.NEAR_DUPLICATE],
    "semantic": [ledger.SEMANTIC_DUPLICATE],
}
_SENSITIVITY_BY_CATEGORY = {"PII": 0.9, "PHI": 0.95, "PCI": 0.85, "other": 0.5}
_CATEGORY_BY_TYPE = {
    **dict.fromkeys(RULE_TYPES, "PII"),
    **dict.fromkeys(("MRN", "INSURANCE", "DEVICE"), "PHI"),
    **dict.fromkeys(("CARD", "IBAN", "ACCOUNT"), "PCI"),
    "SECRET": "other",
}


class RecordExcerpt(Model):
    record: int
    id: str | None
    group: str
    text: str


class ExamplePair(Model):
    level: str
    similarity: float | None
    duplicate: RecordExcerpt
    kept: RecordExcerpt


class Leak(Model):
    """The redacted identifiers of one type that two groups share."""

    between: tuple[str, str]
    type: str
    kind: str
    """The category of `type`: PII, PHI, PCI or other."""
    identifiers: int
    """The number of distinct identifiers that both groups have."""
    frequency: int
    """The number of their occurrences in the two groups."""
    score: float
    """`frequency` multiplied by the sensitivity of the category."""


class Overlap(Model):
    checkpoint: str
    records: dict[str, int]
    """The number of records in each group."""
    matrix: dict[str, dict[str, dict[str, int]]]
    """Match counts by level, the duplicate's group, and the canonical record's group."""
    examples: list[ExamplePair]
    leaks: list[Leak]
    not_computed: dict[str, str]
    """The reason for each missing part of the result."""


class _Groups(NamedTuple):
    names: list[str]  # the largest group first
    indices: NDArray[np.intp]  # for each ledger row, the index of its group in `names`


class _Matches(NamedTuple):
    """Pairs of ledger row indices."""

    duplicate_rows: NDArray[np.intp]
    canonical_rows: NDArray[np.intp]


class _Example(NamedTuple):
    level: str
    duplicate_row: int
    canonical_row: int


def compute_overlap(
    ledger_table: LedgerTable, group_by: str | None = None, max_examples: int = 5
) -> Overlap:
    """Measure the overlap between sources, or between the values of the column `group_by`.

    The result has up to `max_examples` example pairs for each level.
    """
    groups = _assign_groups(ledger_table, group_by)
    matrix, examples = {}, []
    for level, matches in _find_matches(ledger_table).items():
        matrix[level], example_indices = _count_group_pairs(matches, groups)
        examples += [
            _Example(level, matches.duplicate_rows[index], matches.canonical_rows[index])
            for index in example_indices[:max_examples]
        ]
    leaks, unhashed_count = _find_leaks(ledger_table, groups)
    omissions = _describe_omissions(ledger_table.checkpoint.config, unhashed_count)
    return Overlap(
        checkpoint=ledger_table.checkpoint.id,
        records=dict(zip(groups.names, np.bincount(groups.indices).tolist(), strict=True)),
        matrix={level: counts for level, counts in matrix.items() if level not in omissions},
        examples=_read_examples(ledger_table, groups, examples),
        leaks=leaks,
        not_computed=omissions,
    )


def _assign_groups(ledger_table: LedgerTable, group_by: str | None) -> _Groups:
    """Group the records by source or by `group_by`. Groups beyond _MAX_GROUPS are merged."""
    labels = (
        ledger_table.entries["source"] if group_by is None else _read_labels(ledger_table, group_by)
    )
    encoded_labels = arrays.combine_chunks(labels.fill_null("(none)")).dictionary_encode()
    label_indices = encoded_labels.indices.to_numpy()
    order = np.argsort(-np.bincount(label_indices), kind="stable")
    names = cast("list[str]", encoded_labels.dictionary.take(order[:_MAX_GROUPS]).to_pylist())
    if len(order) > _MAX_GROUPS:
        names.append("(others)")
    return _Groups(names, np.minimum(order.argsort(), _MAX_GROUPS)[label_indices])


def _read_labels(ledger_table: LedgerTable, column_name: str) -> arrays.Column:
    """Return the corpus column `column_name` as text, with one value for each ledger row."""
    checkpoint = ledger_table.checkpoint
    if column_name not in checkpoint.schema.names:
        raise UsageError(
            f"The corpus has no column {column_name}. It has: {', '.join(checkpoint.schema.names)}."
        )
    tables = map_in_threads(
        lambda file_group: content.read_uncut_rows(checkpoint.storage, file_group, [column_name]),
        checkpoint.file_groups,
    )
    empty_table = columns.make_empty_table(checkpoint.schema).select([RECORD, column_name])
    rows = columns.concat_tables([empty_table, *tables])
    row_indices = pc.index_in(ledger_table.entries[RECORD], rows[RECORD])
    return columns.to_text(rows[column_name]).take(row_indices)


def _find_matches(ledger_table: LedgerTable) -> dict[str, _Matches]:
    """Return the pairs of a duplicate and its canonical record, by level."""
    matches = {}
    for level, reasons in _REASONS_BY_LEVEL.items():
        rows = np.flatnonzero(ledger_table.has_reason(reasons))
        canonical_rows = ledger_table.find_row_indices(ledger_table.duplicate_of[rows])
        matches[level] = _Matches(rows, canonical_rows)
    if ledger_table.checkpoint.config.dedup.passages:
        cuts, cut_rows = arrays.flatten_struct_lists(ledger_table.read_columns("cuts")["cuts"])
        source_rows = ledger_table.find_row_indices(arrays.to_numpy(cuts.field("of")))
        rows, canonical_rows = np.unique([cut_rows, source_rows], axis=1)
        is_other_record = rows != canonical_rows
        matches["passage"] = _Matches(rows[is_other_record], canonical_rows[is_other_record])
    return matches


def _count_group_pairs(
    matches: _Matches, groups: _Groups
) -> tuple[dict[str, dict[str, int]], NDArray[np.intp]]:
    """Count `matches` by the duplicate's group and the canonical record's group.

    Also return the index of the first match of each pair of different groups, most frequent first.
    """
    duplicate_groups = groups.indices[matches.duplicate_rows]
    canonical_groups = groups.indices[matches.canonical_rows]
    pair_keys, first_indices, match_counts = np.unique(
        duplicate_groups * len(groups.names) + canonical_groups,
        return_index=True,
        return_counts=True,
    )
    matrix: dict[str, dict[str, int]] = {}
    for pair_key, match_count in zip(pair_keys.tolist(), match_counts.tolist(), strict=True):
        row, column = divmod(pair_key, len(groups.names))
        matrix.setdefault(groups.names[row], {})[groups.names[column]] = match_count
    first_indices = first_indices[np.argsort(-match_counts, kind="stable")]
    return matrix, first_indices[duplicate_groups[first_indices] != canonical_groups[first_indices]]


def _read_examples(
    ledger_table: LedgerTable, groups: _Groups, examples: Sequence[_Example]
) -> list[ExamplePair]:
    """Return the similarity and the text excerpts of each of `examples`."""
    texts = ledger_table.read_texts(
        int(ledger_table.record_numbers[row])
        for example in examples
        for row in (example.duplicate_row, example.canonical_row)
    )

    def make_excerpt(row: int) -> RecordExcerpt:
        record_number = int(ledger_table.record_numbers[row])
        return RecordExcerpt(
            record=record_number,
            id=ledger_table.entries["id"][row].as_py(),
            group=groups.names[groups.indices[row]],
            text=texts[record_number][:_EXCERPT_LENGTH],
        )

    return [
        ExamplePair(
            level=example.level,
            similarity=ledger_table.entries["similarity"][example.duplicate_row].as_py(),
            duplicate=make_excerpt(example.duplicate_row),
            kept=make_excerpt(example.canonical_row),
        )
        for example in examples
    ]


def _find_leaks(ledger_table: LedgerTable, groups: _Groups) -> tuple[list[Leak], int]:
    """Return the leaks by descending score, and the number of redactions without a keyed hash."""
    spans, rows = arrays.flatten_struct_lists(ledger_table.read_columns("redactions")["redactions"])
    redactions = pa.table(
        {"trace": spans.field("trace"), "type": spans.field("type"), "group": groups.indices[rows]}
    )
    counts = redactions.drop_null().group_by(redactions.column_names).aggregate([([], "count_all")])
    other_counts = counts.rename_columns({"group": "other_group", "count_all": "other_count"})
    shared_identifiers = counts.join(other_counts, ["trace", "type"]).filter(
        pc.field("group") < pc.field("other_group")
    )
    shared_identifiers = columns.set_columns(
        shared_identifiers,
        frequency=pc.add(shared_identifiers["count_all"], shared_identifiers["other_count"]),
    )
    totals = shared_identifiers.group_by(["group", "other_group", "type"]).aggregate(
        [([], "count_all"), ("frequency", "sum")]
    )
    leaks = []
    for total in totals.to_pylist():
        category = _CATEGORY_BY_TYPE.get(total["type"], "other")
        leaks.append(
            Leak(
                between=(groups.names[total["group"]], groups.names[total["other_group"]]),
                type=total["type"],
                kind=category,
                identifiers=total["count_all"],
                frequency=total["frequency_sum"],
                score=round(total["frequency_sum"] * _SENSITIVITY_BY_CATEGORY[category], 2),
            )
        )
    leaks.sort(key=lambda leak: (-leak.score, leak.between, leak.type))
    return leaks, redactions["trace"].null_count


def _describe_omissions(config: Config, unhashed_count: int) -> dict[str, str]:
    """Return the reason for each part of the result that cannot be computed under `config`."""
    omissions = {}
    if not (config.dedup.near or config.dedup.simhash):
        omissions["near"] = "dedup.near is off."
    if not config.dedup.semantic:
        omissions["semantic"] = "dedup.semantic is off."
    if not config.redact:
        omissions["leaks"] = "Redaction is off."
    elif unhashed_count:
        omissions["leaks"] = (
            f"{unhashed_count:,} values have no hash: their run had no {KEY_VARIABLE}."
        )
    return omissions
