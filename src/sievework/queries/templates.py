"""Splits the texts of a cluster of near duplicates into shared parts and variable parts."""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from sievework.queries.alignment import find_matching_blocks, split_tokens
from sievework.queries.ledger_table import LedgerTable
from sievework.store import ledger
from sievework.store.model import Model
from sievework.store.tables import RECORD


class Member(Model):
    record: int
    id: str | None
    values: list[str]
    """The variable parts of the record's text."""


class Template(Model):
    cluster: int
    """The number of the canonical record."""
    stable: list[str]
    """The shared parts. A member's text is these, interleaved with its `values`."""
    members: list[Member]


def split_template(texts: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Return the parts that all `texts` share, and for each text the values between them."""
    token_lists = list(map(split_tokens, texts))
    reference_tokens = token_lists[0]
    # For each text, the 1-based position in it of each reference token, or -1 if it lacks the
    # token. The first and last columns are sentinels for the start and the end of the text.
    positions = np.full((len(token_lists), len(reference_tokens) + 2), -1)
    for tokens, row in zip(token_lists, positions, strict=True):
        row[0], row[-1] = 0, len(tokens) + 1
        for reference_start, start, length in find_matching_blocks(reference_tokens, tokens):
            first_column = reference_start + 1
            row[first_column : first_column + length] = range(start + 1, start + length + 1)
    positions = positions[:, (positions >= 0).all(axis=0)]
    gaps = np.flatnonzero((np.diff(positions) > 1).any(axis=0))
    shared_parts = [
        "".join(
            reference_tokens[max(positions[0, previous_gap + 1] - 1, 0) : positions[0, next_gap]]
        )
        for previous_gap, next_gap in pairwise([-1, *gaps, -1])
    ]
    values = [
        ["".join(tokens[row[gap] : row[gap + 1] - 1]) for gap in gaps]
        for tokens, row in zip(token_lists, positions, strict=True)
    ]
    return shared_parts, values


def extract_templates(
    ledger_table: LedgerTable, max_clusters: int, max_members: int
) -> list[Template]:
    """Return the templates of the `max_clusters` largest clusters of inexact duplicates.

    Each is computed from the first `max_members` records of its cluster.
    """
    is_inexact = ledger_table.has_reason(ledger.INEXACT_DUPLICATES)
    duplicate_of = np.where(is_inexact, ledger_table.duplicate_of, 0)
    clusters = []
    for canonical_number in ledger_table.find_largest_clusters(
        ledger.INEXACT_DUPLICATES, max_clusters
    ):
        duplicates = ledger_table.record_numbers[duplicate_of == canonical_number]
        clusters.append([canonical_number, *duplicates[: max_members - 1].tolist()])
    texts = ledger_table.read_texts(chain.from_iterable(clusters))

    def make_template(record_numbers: list[int]) -> Template:
        shared_parts, member_values = split_template([texts[number] for number in record_numbers])
        members = [
            Member(record=row[RECORD], id=row["id"], values=values)
            for row, values in zip(
                ledger_table.get_rows(record_numbers), member_values, strict=True
            )
        ]
        return Template(cluster=record_numbers[0], stable=shared_parts, members=members)

    return list(map(make_template, clusters))
