"""Matches uncleaned rows against tombstones and erased keys."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config, resolve_config
from sievework.pipelines.batch import Batch
from sievework.pipelines.privacy.origins import get_raw_texts
from sievework.pipelines.read import fields
from sievework.pipelines.read.reader import count_preceding_lines
from sievework.pipelines.read.splits import Task
from sievework.pipelines.text.characters import normalize_nfc
from sievework.pipelines.text.hashing import hash_texts
from sievework.pipelines.text.record_model import RecordModel
from sievework.store import arrays, columns, tombstones
from sievework.store.model import Erasures, Ranges, Tombstone

_KEY_HASH_SIZE = 16


class PositionHashes(NamedTuple):
    """Hashes of a row's line number together with its file."""

    by_name: str
    by_file_stamp: str  # used if the file name is redacted


class RawRows:
    """The rows of a batch before cleaning, with access to their ids, keys and positions."""

    def __init__(self, raw_batch: Batch, task: Task, config: Config) -> None:
        self.batch, self._task, self._config = raw_batch, task, config
        self.files = {split.file.url: split.file for split in task}

    @cached_property
    def _line_offset(self) -> int:
        return count_preceding_lines(self._task[0])

    def get_url(self, row: int) -> str:
        return str(self.batch.metadata["file"][row].as_py())

    def hash_positions(self, row: int) -> PositionHashes:
        file = self.files[self.get_url(row)]
        line = int(self.batch.metadata["line"][row].as_py()) + self._line_offset
        return PositionHashes(
            by_name=tombstones.hash_position(file.url, line),
            by_file_stamp=tombstones.hash_position(file.rename_stamp, line),
        )

    def has_identity(self, row: int, tombstone: Tombstone) -> bool:
        """Return whether `row` matches the id hash and position hash of `tombstone`, if set."""
        if tombstone.id_hash:
            record_id = self.batch.rows["id"][row].as_py()
            if not record_id or not tombstones.hash_id(record_id).startswith(tombstone.id_hash):
                return False
        return not tombstone.position_hash or any(
            position.startswith(tombstone.position_hash) for position in self.hash_positions(row)
        )

    def hash_keys(self, field: str, secret: bytes) -> pa.Array[Any]:
        if secret == self._config.secret and field == self._config.key_field:
            return arrays.combine_chunks(self.batch.metadata["key"])
        return hash_texts(self._get_field_values(field), _KEY_HASH_SIZE, secret)

    def list_texts(self, stored_reader_settings: frozenset[str]) -> Iterator[pa.StringArray]:
        """Yield the texts under the run's settings and under each `stored_reader_settings`."""
        yield cast(pa.StringArray, get_raw_texts(self.batch, self._config))
        for reader_settings in sorted(
            stored_reader_settings - {self._config.serialize_read_settings()}
        ):
            config = resolve_config({"preset": "dedup", **json.loads(reader_settings)})
            rows = columns.set_columns(
                self.batch.rows, text=self._get_field_values(config.input.text)
            )
            batch = Batch(rows, self.batch.metadata, model=RecordModel.from_config(config))
            yield cast(pa.StringArray, batch.text)

    def _get_field_values(self, name: str) -> pa.Array[Any]:
        """Return the input field `name` as text. The reader may have renamed its column."""
        column_name = {"text": "input_text", self._config.input.text: "text"}.get(name, name)
        if name == "id" and self._config.input.id != "id":
            column_name = "input_id"
        return fields.cast_to_text(fields.find_column(self.batch.rows, column_name))


def find_erased_keys(
    raw_rows: RawRows, erasures: Erasures, secret: bytes
) -> dict[str, arrays.Mask]:
    """Return, by key field, a mask of the rows whose key hash, keyed or unkeyed, is erased."""
    masks = {}
    for field, hex_hashes in erasures.keys.items():
        erased_hashes = list(map(bytes.fromhex, hex_hashes))
        masks[field] = np.logical_or.reduce(
            [
                arrays.is_in(raw_rows.hash_keys(field, candidate_secret), erased_hashes)
                for candidate_secret in {secret, b""}
            ]
        )
    return masks


def match_tombstones(
    raw_rows: RawRows, erasures: Erasures, secret: bytes
) -> Iterator[tuple[int, Tombstone]]:
    """Yield each matching pair of a row index and a tombstone."""
    tombstones_by_size: dict[int, dict[Ranges, dict[str, list[Tombstone]]]] = defaultdict(dict)
    for tombstone in erasures.tombstones:
        tombstones_by_digest = tombstones_by_size[tombstone.size].setdefault(tombstone.cuts, {})
        tombstones_by_digest.setdefault(tombstone.digest, []).append(tombstone)
    if not tombstones_by_size:
        return
    for texts in raw_rows.list_texts(erasures.readings):
        rows = np.flatnonzero(arrays.is_in(pc.binary_length(texts), sorted(tombstones_by_size)))
        for row, text in zip(rows.tolist(), texts.take(rows).to_pylist(), strict=True):
            assert text is not None
            data = text.encode()
            for cuts, tombstones_by_digest in tombstones_by_size[len(data)].items():
                for digest in _list_digests(text, data, cuts):
                    for tombstone in tombstones_by_digest.get(digest, ()):
                        if _is_in_scope(raw_rows, row, data, tombstone, secret):
                            yield row, tombstone


def _list_digests(text: str, data: bytes, cuts: Ranges) -> list[str]:
    """Return the digests that a tombstone of `text`, encoded as `data`, may have."""
    # A record without an origin has the ledger's digest, which is computed from NFC.
    variants = {data} if cuts or text.isascii() else {data, normalize_nfc(text).encode()}
    unrecorded_digest = ""  # in tombstones of format 1 records
    return [
        unrecorded_digest,
        *(tombstones.hash_outside_cuts(variant, cuts).hex() for variant in variants),
    ]


def _is_in_scope(
    raw_rows: RawRows, row: int, data: bytes, tombstone: Tombstone, secret: bytes
) -> bool:
    """Return whether `tombstone.scope` includes `row`, whose text `data` has a matching digest."""
    value_hash = tombstones.hash_inside_cuts(data, tombstone.cuts, secret)
    if tombstones.have_same_hash_key(value_hash, tombstone.value_hash):
        if value_hash != tombstone.value_hash:
            return False
        if tombstone.scope == "values":
            return True
    return tombstone.scope == "text" or raw_rows.has_identity(row, tombstone)
