"""Selects the records that `forget` erases, and the similar records that it retains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import pyarrow as pa

from sievework.errors import UsageError
from sievework.queries import records
from sievework.scheduler.operations.stored_record import StoredRecord
from sievework.store import arrays, ledger, tombstones
from sievework.store.content import select_file_groups
from sievework.store.store import Store
from sievework.store.tables import RECORD, read_parquet
from sievework.store.tombstones import ORIGIN, Origin

_NEAR_COPY_REASONS = (
    *(reason for reason in ledger.DUPLICATES if reason != ledger.EXACT_DUPLICATE),
    ledger.OUTWEIGHED,
)


class Selection:
    """The records, in all checkpoints, that erasing `ids` and `record_numbers` affects.

    Attributes:
        versions: The requested records, the other versions of their keys, and their rereads. A
            reread is a record that another run read from the same input line.
        erased: `versions` and their copies. With `same_text`, every record with an equal stored
            text counts as a copy.
        retained: The records that have the stored text of an erased record, and are not erased.
        near_copies: The records that were dropped as inexact duplicates of erased ones.
    """

    def __init__(
        self, store: Store, ids: Sequence[str], record_numbers: Sequence[int], same_text: bool
    ) -> None:
        self.store = store
        self.checkpoints = store.list_checkpoints()
        self.file_groups = {
            group for checkpoint in self.checkpoints for group in checkpoint.file_groups
        }
        self.ledger_files = {group.ledger for group in self.file_groups}
        self._checkpoints_by_number = {  # including expired ones
            entry.checkpoint: store.open_checkpoint(entry)
            for entry in store.log.read_entries(store.head.entry)
            if entry.kind != "gc"
        }
        requested_records = [*self._find_by_number(record_numbers), *self._find_by_id(ids)]
        self.versions = self._find_versions(requested_records)
        self._records_by_text = self._find_by_text(self.versions)
        copies = [
            other_record
            for record in self.versions
            for other_record in self._records_by_text[record.text_digest]
            if same_text or self._is_copy(other_record, record)
        ]
        self.erased = _sort_unique_records([*self.versions, *copies, *self._find_rereads(copies)])
        erased_numbers = {record.number for record in self.erased}
        self.retained = _sort_unique_records(
            record
            for same_text_records in self._records_by_text.values()
            for record in same_text_records
            if record.number not in erased_numbers
        )
        self.near_copies = self._find_near_copies()

    @property
    def retained_in_head(self) -> list[StoredRecord]:
        """The records of `retained` that are in the head."""
        head_groups = self.store.head.file_groups
        return [
            record
            for record in self.retained
            if any(select_file_groups(head_groups, [record.number]))
        ]

    def search_ledgers(self, column: str, values: Iterable[object]) -> pa.Table:
        """Return the rows of all checkpoints' ledgers that have one of `values` in `column`."""
        expected_values = list(set(values) - {None})
        return ledger.search_rows(
            self.store.storage,
            self.ledger_files if expected_values else (),
            [column],
            lambda entries: arrays.is_in(entries[column], expected_values),
        )

    def is_template(self, record: StoredRecord) -> bool:
        """Return whether other people's records may have the redacted text of `record`."""
        origin = record.origin
        return tombstones.is_generic(origin.size, origin.cuts) or (
            origin.is_redacted
            and any(
                record.has_same_redacted_values(other_record) is False
                for other_record in self._records_by_text.get(record.text_digest, ())
            )
        )

    def _load_records(self, entries: pa.Table) -> list[StoredRecord]:
        """Return a record for each record number in `entries`, from its newest ledger row."""
        rows = {row[RECORD]: row for row in entries.sort_by("checkpoint").to_pylist()}
        record_numbers = sorted(rows)
        file_groups = select_file_groups(self.file_groups, record_numbers)
        origins = {}
        for file in {group.origins for group in file_groups if group.origins}:
            table = read_parquet(self.store.storage, file)
            for row in table.filter(arrays.is_in(table[RECORD], record_numbers)).to_pylist():
                origins[row[RECORD]] = Origin.decode(row[ORIGIN])
        return [
            StoredRecord(row, origins.get(number), self._checkpoints_by_number[row["ingested"]])
            for number, row in sorted(rows.items())
        ]

    def _find_by_number(self, record_numbers: Sequence[int]) -> list[StoredRecord]:
        matches = self._load_records(self.search_ledgers(RECORD, record_numbers))
        if missing_numbers := set(record_numbers) - {record.number for record in matches}:
            raise UsageError(f"No checkpoint has a record with the number {min(missing_numbers)}.")
        return matches

    def _find_by_id(self, ids: Sequence[str]) -> list[StoredRecord]:
        all_matches = []
        entries_by_id = records.find_rows_by_id(self.store, self.file_groups, ids)
        for argument_number, entries in enumerate(entries_by_id.values(), 1):
            matches = self._load_records(entries)
            if not matches:  # the message omits the id, which may be an identifier
                raise UsageError(
                    f"No checkpoint has a record with the id given as argument {argument_number}. "
                    "To search text, use `sievework find`."
                )
            if len(matches) > 1:
                self._check_unambiguous(matches)
            all_matches += matches
        return all_matches

    def _check_unambiguous(self, matches: list[StoredRecord]) -> None:
        """Raise UsageError unless all `matches` are versions or copies of the first."""
        versions = self._find_versions(matches[:1])
        version_numbers = {record.number for record in versions}
        version_digests = {record.row["digest"] for record in versions}
        if any(
            match.number not in version_numbers and match.row["digest"] not in version_digests
            for match in matches
        ):
            rows = [match.row for match in matches]
            raise records.make_ambiguous_id_error(pa.Table.from_pylist(rows, ledger.SCHEMA))

    def _find_versions(self, original_records: Sequence[StoredRecord]) -> list[StoredRecord]:
        """Return `original_records` with the other versions of their keys, and their rereads.

        The search is transitive, since another full run may have hashed a key with another secret.
        """
        visited_records: dict[int, StoredRecord] = {}
        pending_records = list(original_records)
        while pending_records := [
            record for record in pending_records if record.number not in visited_records
        ]:
            visited_records |= {record.number: record for record in pending_records}
            entries = self.search_ledgers("key", (record.row["key"] for record in pending_records))
            pending_records = [*self._load_records(entries), *self._find_rereads(pending_records)]
        return _sort_unique_records(visited_records.values())

    def _find_rereads(self, original_records: Sequence[StoredRecord]) -> list[StoredRecord]:
        """Return the rereads of `original_records` by a full run, or by a run after a rollback."""
        _, *later_checkpoints = self._checkpoints_by_number.values()
        if not any(
            checkpoint.entry.kind in ("full", "rollback") for checkpoint in later_checkpoints
        ):
            return []
        records_by_line_and_size = defaultdict(list)
        for record in original_records:
            records_by_line_and_size[record.row["line"], record.row["size"]].append(record)
        entries = self.search_ledgers("line", (line for line, _ in records_by_line_and_size))
        sizes = [size for _, size in records_by_line_and_size]
        return [
            other_record
            for other_record in self._load_records(
                entries.filter(arrays.is_in(entries["size"], sizes))
            )
            for record in records_by_line_and_size.get(
                (other_record.row["line"], other_record.row["size"]), ()
            )
            if self._is_reread(other_record, record)
        ]

    def _is_reread(self, other_record: StoredRecord, record: StoredRecord) -> bool:
        if not other_record.has_same_identity(record) or self._is_same_lineage(
            other_record, record
        ):
            return False
        origin, other_origin = record.origin, other_record.origin
        if origin.digest and other_origin.digest and origin.cuts == other_origin.cuts:
            return (
                origin.digest == other_origin.digest
                and record.has_same_redacted_values(other_record) is not False
            )
        # The texts cannot be compared, and the file may have been overwritten between the runs.
        return (
            bool(record.input_id and other_record.input_id)
            or record.cleaning_settings != other_record.cleaning_settings
            or not self._list_file_stamps(record).isdisjoint(self._list_file_stamps(other_record))
        )

    def _is_same_lineage(self, left_record: StoredRecord, right_record: StoredRecord) -> bool:
        """Return whether one record's ingestion checkpoint is, or descends from, the other's."""
        earlier_checkpoint, later_checkpoint = sorted(
            (left_record.row["ingested"], right_record.row["ingested"])
        )
        while later_checkpoint and later_checkpoint > earlier_checkpoint:
            later_checkpoint = self._checkpoints_by_number[later_checkpoint].entry.parent
        return bool(later_checkpoint == earlier_checkpoint)

    def _list_file_stamps(self, record: StoredRecord) -> set[str]:
        return {
            entry.file_stamp
            for checkpoint in self.checkpoints
            if any(select_file_groups(checkpoint.file_groups, [record.number]))
            for entry in checkpoint.inputs
            if entry.url == record.row["file"] and entry.checkpoint >= record.row["ingested"]
        }

    def _find_by_text(
        self, original_records: Sequence[StoredRecord]
    ) -> dict[bytes, list[StoredRecord]]:
        """Return, by text digest, the records with the same stored text as `original_records`."""
        text_digests = [record.text_digest for record in original_records]
        entries = ledger.search_rows(
            self.store.storage,
            self.ledger_files,
            ["digest"],
            lambda rows: arrays.is_in(ledger.get_text_digests(rows["digest"]), text_digests),
        )
        records_by_text = defaultdict(list)
        for record in self._load_records(entries):
            records_by_text[record.text_digest].append(record)
        return records_by_text

    @cached_property
    def _template_numbers(self) -> set[int]:
        return {record.number for record in self.versions if self.is_template(record)}

    def _is_copy(self, other_record: StoredRecord, record: StoredRecord) -> bool:
        if other_record.row["digest"] != record.row["digest"]:
            return False
        if not (record.origin.is_redacted or other_record.origin.is_redacted):
            return True
        if (has_same_values := record.has_same_redacted_values(other_record)) is not None:
            return has_same_values
        return other_record.has_same_identity(record) or record.number not in self._template_numbers

    def _find_near_copies(self) -> list[StoredRecord]:
        """Return the inexact duplicates of those erased records that have no retained copy."""
        retained_digests = {record.row["digest"] for record in self.retained}
        canonical_numbers = [
            record.number for record in self.erased if record.row["digest"] not in retained_digests
        ]
        entries = self.search_ledgers("duplicate_of", canonical_numbers)
        is_near_copy = arrays.is_in(entries["reason"], _NEAR_COPY_REASONS)
        is_near_copy &= ~arrays.is_in(entries[RECORD], [record.number for record in self.erased])
        candidates = self._load_records(entries.filter(is_near_copy))
        kept_digests = self._find_kept_digests([record.row["digest"] for record in candidates])
        return [record for record in candidates if record.row["digest"] not in kept_digests]

    def _find_kept_digests(self, digests: list[bytes]) -> set[bytes | None]:
        """Return the `digests` that the head keeps as distinct records or by a review."""

        def is_kept(rows: pa.Table) -> arrays.Mask:
            is_distinct = arrays.to_mask(rows["reason"].is_null())
            is_kept_by_review = arrays.is_in(rows["review"], ["keep"])
            return (is_distinct | is_kept_by_review) & arrays.is_in(rows["digest"], digests)

        ledger_files = [group.ledger for group in self.store.head.file_groups if digests]
        column_names = ["digest", "reason", "review"]
        entries = ledger.search_rows(self.store.storage, ledger_files, column_names, is_kept)
        return set(entries["digest"].to_pylist())


def _sort_unique_records(stored_records: Iterable[StoredRecord]) -> list[StoredRecord]:
    records_by_number = {record.number: record for record in stored_records}
    return [records_by_number[number] for number in sorted(records_by_number)]
