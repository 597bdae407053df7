"""Rejects erased records when they are delivered again."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.config import Config
from sievework.pipelines.batch import METADATA_SCHEMA, Batch
from sievework.pipelines.privacy.origins import get_raw_texts
from sievework.pipelines.privacy.tombstones import RawRows, find_erased_keys, match_tombstones
from sievework.store import arrays, ledger, pruning, tombstones
from sievework.store.layouts import LAYOUT
from sievework.store.model import Erasures, Tombstone
from sievework.store.tombstones import ORIGIN, Origin


class _TombstoneMatches(NamedTuple):
    is_erased: arrays.Mask
    is_near_copy: arrays.Mask
    has_tombstone: arrays.Mask  # a stored tombstone covers the row, and its key if that is erased
    rekeyed_rows: dict[str, set[int]]  # by key field; erased under another SIEVEWORK_KEY


class _RowDigests(NamedTuple):
    rows: NDArray[np.int64]
    digests: pa.Array[Any]


@dataclass(frozen=True)
class ErasureFilter:
    erasures: Erasures
    config: Config
    format_1_positions: frozenset[str]  # of erased records whose input files are unchanged

    def apply(self, batch: Batch, raw_rows: RawRows) -> tuple[Batch, Erasures]:
        """Return `batch` with erased rows rejected, and the erasures to add to the store."""
        key_masks = find_erased_keys(raw_rows, self.erasures, self.config.secret)
        matches = self._match_tombstones(raw_rows, key_masks)
        has_erased_digest, has_near_copy_digest = self._match_digests(batch, raw_rows)
        is_delete = arrays.is_in(batch.metadata["reason"], [ledger.DELETE])
        is_erased = (matches.is_erased | has_erased_digest) & ~is_delete
        is_near_copy = (matches.is_near_copy | has_near_copy_digest) & ~is_delete
        # A row needs a tombstone if its match depends on the cleaning or on the current secret.
        key_field_by_row: dict[int, str | None] = {}
        if self.erasures.sizes:
            key_field_by_row |= dict.fromkeys(np.flatnonzero(is_erased | is_near_copy).tolist())
        for field, has_erased_key in key_masks.items():
            is_erased |= has_erased_key
            if self.config.secret:
                key_field_by_row |= dict.fromkeys(np.flatnonzero(has_erased_key).tolist(), field)
        is_near_copy &= ~is_erased
        if not (is_erased | is_near_copy).any():
            return batch, Erasures()
        texts = get_raw_texts(raw_rows.batch, self.config)
        new_erasures = Erasures(
            tombstones=frozenset(
                _make_tombstone(batch, raw_rows, row, text, field, bool(is_near_copy[row]))
                for row, field in key_field_by_row.items()
                if not matches.has_tombstone[row] and (text := texts[row].as_py())
            ),
            keys={
                field: self._hash_keys(raw_rows, field, rows)
                for field, rows in matches.rekeyed_rows.items()
            },
        )
        batch = self._clear_content(batch, is_erased, is_near_copy)
        return _reject_rows(batch, is_erased, is_near_copy), new_erasures

    def _match_tombstones(
        self, raw_rows: RawRows, key_masks: dict[str, arrays.Mask]
    ) -> _TombstoneMatches:
        is_erased, is_near_copy, has_tombstone = np.zeros((3, len(raw_rows.batch)), bool)
        rekeyed_rows: dict[str, set[int]] = defaultdict(set)
        for row, tombstone in match_tombstones(raw_rows, self.erasures, self.config.secret):
            (is_near_copy if tombstone.is_near_copy else is_erased)[row] = True
            field = tombstone.key_field
            has_tombstone[row] |= bool(field) or not any(mask[row] for mask in key_masks.values())
            if field and not key_masks[field][row] and raw_rows.has_identity(row, tombstone):
                rekeyed_rows[field].add(row)
        return _TombstoneMatches(is_erased, is_near_copy, has_tombstone, rekeyed_rows)

    def _hash_keys(self, raw_rows: RawRows, field: str, rows: set[int]) -> frozenset[str]:
        hashes = raw_rows.hash_keys(field, self.config.secret).take(sorted(rows))
        return frozenset(key_hash.hex() for key_hash in hashes.to_pylist() if key_hash is not None)

    def _match_digests(self, batch: Batch, raw_rows: RawRows) -> tuple[arrays.Mask, arrays.Mask]:
        """Return masks of the rows whose cleaned text is that of an erased record or near copy."""
        candidate_digests = [
            _get_distinctive_digests(batch),
            *self._compute_format_1_digests(raw_rows),
        ]

        def find_rows(digests: frozenset[str]) -> arrays.Mask:
            text_digests = {digest[: 2 * ledger.TEXT_DIGEST_SIZE] for digest in digests}
            text_digests -= self.erasures.shared_texts
            mask = np.zeros(len(batch), bool)
            for rows, row_digests in candidate_digests:
                is_match = _is_in_hex(row_digests, digests)
                is_match |= _is_in_hex(ledger.get_text_digests(row_digests), text_digests)
                mask[rows[is_match]] = True
            return mask

        is_erased = find_rows(self.erasures.digests)
        if self.format_1_positions:
            sizes = sorted(set().union(*self.erasures.sizes.values()))
            for row in np.flatnonzero(
                arrays.is_in(raw_rows.batch.metadata["size"], sizes)
            ).tolist():
                is_erased[row] |= raw_rows.hash_positions(row).by_name in self.format_1_positions
        return is_erased, find_rows(self.erasures.near_copies)

    def _compute_format_1_digests(self, raw_rows: RawRows) -> list[_RowDigests]:
        if not self.erasures.sizes:
            return []
        from sievework.pipelines.privacy.format_1 import compute_digests

        results = (
            compute_digests(raw_rows.batch, sizes, cleaning, self.config)
            for cleaning, sizes in self.erasures.sizes.items()
        )
        return [
            _RowDigests(
                np.array(rows, np.int64), pa.array(digests, METADATA_SCHEMA.field("digest").type)
            )
            for rows, digests in results
        ]

    def _clear_content(
        self, batch: Batch, is_erased: arrays.Mask, is_near_copy: arrays.Mask
    ) -> Batch:
        """Nullify erased rows and near copies, since staged files persist after a blocked run."""
        is_retained = ~(is_erased | is_near_copy)
        layouts = batch.metadata[LAYOUT]
        unused_paths = pruning.list_used_paths(
            batch.rows.filter(~is_retained), layouts.filter(~is_retained)
        )
        cleared_columns = {
            name: arrays.keep_values_where(batch.rows[name], is_retained)
            for name in batch.rows.column_names
        }
        cleared_columns["id"] = arrays.keep_values_where(batch.rows["id"], ~is_erased)
        rows, cleared_layouts = (
            pa.table(cleared_columns),
            arrays.keep_values_where(layouts, is_retained),
        )
        unused_paths = pruning.select_removable_paths(unused_paths, [self.config])
        unused_paths -= pruning.list_used_paths(rows, cleared_layouts)
        fingerprints = {
            name: arrays.keep_values_where(batch.metadata[name], is_retained)
            for name in batch.metadata.column_names
            if name not in METADATA_SCHEMA.names
        }
        batch = replace(batch, rows=pruning.remove_paths(rows, unused_paths))
        return batch.with_metadata(layout=cleared_layouts, **fingerprints)


def _reject_rows(batch: Batch, is_erased: arrays.Mask, is_near_copy: arrays.Mask) -> Batch:
    """Drop the rows in `is_erased` and `is_near_copy`. Clear erased rows' personal metadata."""
    batch = batch.with_metadata_where(
        is_near_copy, verdict=ledger.DROPPED, reason=ledger.NEAR_ERASED
    )
    # An erased row keeps its key and time, which order it among the versions of that key.
    cleared_names = [*set(ledger.PERSONAL_COLUMNS) - {"key", "time"}, "raw", ORIGIN]
    urls = batch.metadata["file"]
    has_shared_url = arrays.to_mask(pc.is_in(urls, urls.filter(~is_erased).unique()))
    return batch.with_metadata_where(
        is_erased & ~has_shared_url, file=ledger.ERASED_NAME
    ).with_metadata_where(
        is_erased,
        verdict=ledger.DROPPED,
        reason=ledger.ERASED,
        source=ledger.ERASED_NAME,
        **dict.fromkeys(cleared_names),
    )


def _is_in_hex(values: pa.Array[Any], hex_values: Iterable[str]) -> arrays.Mask:
    return arrays.is_in(values, list(map(bytes.fromhex, hex_values)))


def _get_distinctive_digests(batch: Batch) -> _RowDigests:
    """Return the rows' digests, except those of short redacted texts, which many people share."""
    is_distinctive = np.ones(len(batch), bool)
    for row in {value.row for value in batch.redacted_values if value.is_in_text}:
        origin = _get_origin(batch, row)
        is_distinctive[row] = not (origin and tombstones.is_generic(origin.size, origin.cuts))
    digests = arrays.combine_chunks(batch.metadata["digest"].filter(is_distinctive))
    return _RowDigests(np.flatnonzero(is_distinctive), digests)


def _get_origin(batch: Batch, row: int) -> Origin | None:
    data = batch.metadata[ORIGIN][row].as_py()
    return Origin.decode(data) if data else None


def _make_tombstone(
    batch: Batch, raw_rows: RawRows, row: int, text: str, key_field: str | None, is_near_copy: bool
) -> Tombstone:
    """Return a tombstone for `row` only, since the user has not confirmed erasing its copies."""
    data = text.encode()
    origin = _get_origin(batch, row) or Origin(len(data), tombstones.hash_outside_cuts(data, ()))
    raw_id = raw_rows.batch.rows["id"][row].as_py()
    id_hash = position_hash = ""
    if raw_id and raw_id == batch.rows["id"][row].as_py():
        id_hash = tombstones.hash_id(raw_id)
    else:
        hashes = raw_rows.hash_positions(row)
        is_url_redacted = raw_rows.get_url(row) != batch.metadata["file"][row].as_py()
        position_hash = hashes.by_file_stamp if is_url_redacted else hashes.by_name
    return Tombstone(
        size=origin.size,
        digest=origin.digest.hex(),
        cuts=origin.cuts,
        value_hash=origin.value_hash,
        scope="record",
        id_hash=id_hash,
        position_hash=position_hash,
        key_field=key_field,
        is_near_copy=is_near_copy,
    )
