"""Implements `Corpus` over the stored file groups and the staged batches of a run."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.actors.index.postings import Records, is_in_sorted
from sievework.pipelines.dedup.verdicts import Outcome, Verdicts
from sievework.pipelines.stages.records import RunRecords
from sievework.store import arrays, columns, content, ledger
from sievework.store.model import FileGroup
from sievework.store.storage import map_in_threads
from sievework.store.tables import RECORD, read_parquet

_KEY_VERSION_COLUMNS = ["key", "source", "time", "changes", "reason"]


class StoredCorpus:
    """A record is live if it is in the dedup state once `verdicts` are applied."""

    def __init__(self, records: RunRecords, verdicts: Verdicts, schema: pa.Schema) -> None:
        self._run_records, self._verdicts, self._schema = records, verdicts, schema

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @property
    def first_new_record(self) -> int:
        return self._run_records.first_new_record

    def read_rows(self, column_names: Sequence[str], records: Records | None = None) -> pa.Table:
        """Return `_record` and `column_names` of `records`, or of all live records."""
        storage, file_groups = self._run_records.storage, self._run_records.file_groups
        names = dict.fromkeys([RECORD, *column_names])
        schema = pa.schema(self._schema.field(name) for name in names)

        def select_rows(rows: pa.Table, previous_live_records: Records) -> pa.Table:
            row_records = arrays.to_numpy(rows[RECORD])
            if records is None:
                is_selected = self._is_live(
                    row_records, np.isin(row_records, previous_live_records)
                )
            else:
                is_selected = np.isin(row_records, records)
            return columns.conform_table(rows, schema).filter(is_selected)

        def read_stored_rows(file_group: FileGroup) -> pa.Table:
            entries = read_parquet(storage, file_group.ledger, [RECORD, "reason"])
            rows = content.read_uncut_rows(storage, file_group, schema.names)
            return select_rows(
                rows, arrays.to_numpy(entries[RECORD])[ledger.is_in_dedup_state(entries)]
            )

        stored_tables = map_in_threads(
            read_stored_rows,
            file_groups if records is None else content.select_file_groups(file_groups, records),
        )
        no_records = np.empty(0, np.int64)
        new_tables = [select_rows(rows, no_records) for rows in self._run_records.read_new_rows()]
        return pa.concat_tables([columns.make_empty_table(schema), *stored_tables, *new_tables])

    def read_key_versions(self) -> pa.Table:
        """Return the ledger entries of all versions of the keys that this run has a version of."""
        records, names = self._run_records, _KEY_VERSION_COLUMNS
        tables = (metadata.select(names) for metadata in records.read_metadata(names))
        new_entries = pa.concat_tables([ledger.SCHEMA.empty_table().select(names), *tables])
        new_records = np.arange(records.first_new_record, records.next_record)
        new_entries = columns.set_columns(new_entries, **{RECORD: new_records})
        has_key = arrays.to_mask(new_entries["key"].is_valid())
        new_entries = new_entries.filter(self._is_live(new_records, was_live=False) & has_key)
        keys = new_entries["key"].unique()
        stored_entries = ledger.search_rows(
            records.storage,
            (file_group.ledger for file_group in records.file_groups),
            ["key"],
            lambda entries: arrays.to_mask(pc.is_in(entries["key"], keys)),
        )
        stored_entries = stored_entries.filter(ledger.is_in_dedup_state(stored_entries))
        return pa.concat_tables([stored_entries.select(new_entries.column_names), new_entries])

    def _is_live(self, records: Records, was_live: arrays.Mask | bool) -> arrays.Mask:
        """Return which of `records` are live. `was_live` applies to records with no verdict."""
        verdicts, outcomes = self._verdicts, np.full(len(records), Outcome.UNTOUCHED)
        has_verdict = is_in_sorted(records, verdicts.records)
        verdict_rows = verdicts.records.searchsorted(records[has_verdict])
        outcomes[has_verdict] = verdicts.outcomes[verdict_rows]
        return np.where(outcomes == Outcome.UNTOUCHED, was_live, outcomes == Outcome.KEPT)
