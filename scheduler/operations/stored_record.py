"""Describes a stored record by its ledger row and its origin, and compares two such records."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sievework.pipelines.text.record_model import PROSE_FIELDS, fold_name
from sievework.store import ledger, tombstones
from sievework.store.checkpoint import Checkpoint
from sievework.store.tables import RECORD
from sievework.store.tombstones import Origin

_GENERATED_ID_PATTERN = re.compile(r"[0-9a-f]{20}")


@dataclass(frozen=True)
class StoredRecord:
    row: dict[str, Any]  # its ledger row
    stored_origin: Origin | None
    ingestion_checkpoint: Checkpoint  # may have expired

    @property
    def number(self) -> int:
        return int(self.row[RECORD])

    @property
    def text_digest(self) -> bytes:
        return bytes(self.row["digest"] or b"")[: ledger.TEXT_DIGEST_SIZE]

    @property
    def is_format_1(self) -> bool:
        return self.ingestion_checkpoint.snapshot.format == 1

    @cached_property
    def origin(self) -> Origin:
        """The stored origin, or one derived from the ledger row.

        If format 1 changed the text, the digest is empty and the cuts are approximate.
        """
        if self.stored_origin:
            return self.stored_origin
        size = self.row["size"] or 0
        if not self.is_format_1:
            return Origin(size, self.text_digest)
        cuts = tuple(
            (span["start"], span["end"])
            for span in self._redactions
            if fold_name(span["field"].partition(".")[0]) in ("text", *PROSE_FIELDS)
        )
        is_changed = cuts or self.row["changes"] or self.ingestion_checkpoint.config.steps
        return Origin(size, b"" if is_changed else self.text_digest, cuts, is_redacted=bool(cuts))

    @property
    def input_id(self) -> str | None:
        """The id, unless it was generated or redacted."""
        is_redacted = any(span["field"] == "id" for span in self._redactions)
        record_id: str | None = self.row["id"]
        return (
            None if is_redacted or _GENERATED_ID_PATTERN.fullmatch(record_id or "") else record_id
        )

    @property
    def position_hash(self) -> str:
        file_identity = self.origin.file_stamp or self.row["file"]
        return tombstones.hash_position(file_identity, self.row["line"])

    @property
    def cleaning_settings(self) -> str:
        checkpoint = self.ingestion_checkpoint
        store_format = checkpoint.snapshot.format
        return checkpoint.config.serialize_cleaning_settings(store_format, with_field_names=False)

    def has_same_identity(self, other_record: StoredRecord) -> bool:
        """Compare the input ids if both records have one, and otherwise the positions."""
        if self.input_id and other_record.input_id:
            return self.input_id == other_record.input_id
        return self.position_hash == other_record.position_hash

    def has_same_redacted_values(self, other_record: StoredRecord) -> bool | None:
        """Return whether `other_record` had the same redacted values, or None if unknown."""
        origin, other_origin = self.origin, other_record.origin
        if tombstones.have_same_hash_key(origin.value_hash, other_origin.value_hash):
            return (
                origin.value_hash == other_origin.value_hash or self._traces == other_record._traces
            )
        if origin.size != other_origin.size:
            return False
        is_same_cleaning = self.row["ingested"] == other_record.row["ingested"]
        return False if is_same_cleaning and origin.cuts != other_origin.cuts else None

    @property
    def _redactions(self) -> list[dict[str, Any]]:
        return self.row["redactions"] or []

    @property
    def _traces(self) -> list[int]:
        return [span["trace"] for span in self._redactions if span["field"] != "id"]
