"""Compares the corpus at two checkpoints."""

import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from sievework.errors import UsageError
from sievework.queries.output import OutputFormat, check_outside_store, write_tables
from sievework.store import arrays, columns
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import File, Model
from sievework.store.storage import Storage, map_in_threads, open_storage
from sievework.store.store import Store
from sievework.store.tables import CHANGE, RECORD, read_parquet


class Difference(Model):
    before: str
    after: str
    added: int
    retracted: int
    erased: int
    """Records erased since `before`. Both checkpoints lack them, but a consumer still has them."""
    output: str | None


def diff_checkpoints(
    store: Store, old_checkpoint: Checkpoint, new_checkpoint: Checkpoint, output_path: str | None
) -> Difference:
    """Count the changes between the checkpoints, and write them to `output_path` if it is set."""
    storage, shared_files = (
        store.storage,
        set(old_checkpoint.kept_files) & set(new_checkpoint.kept_files),
    )
    old_files = [file for file in old_checkpoint.kept_files if file not in shared_files]
    new_files = [file for file in new_checkpoint.kept_files if file not in shared_files]
    old_numbers = _read_record_numbers(storage, old_files)
    new_numbers = _read_record_numbers(storage, new_files)
    added_numbers, retracted_numbers = new_numbers - old_numbers, old_numbers - new_numbers
    erased_numbers = _list_records_erased_since(store, old_checkpoint)
    if output_path:
        changes: list[tuple[str, Iterable[pa.Table]]] = [
            ("retract", [pa.table({RECORD: pa.array(erased_numbers, pa.int64())})]),
            ("retract", _read_rows(storage, old_files, retracted_numbers, ["id", RECORD])),
            ("add", _read_rows(storage, new_files, added_numbers)),
        ]
        _write_changes(output_path, new_checkpoint, changes)
    return Difference(
        before=old_checkpoint.id,
        after=new_checkpoint.id,
        added=len(added_numbers),
        retracted=len(retracted_numbers),
        erased=len(erased_numbers),
        output=output_path,
    )


def _read_record_numbers(storage: Storage, files: Sequence[File]) -> BitMap64:
    def read_bitmap(file: File) -> BitMap64:
        return BitMap64(arrays.to_numpy(read_parquet(storage, file, [RECORD])[RECORD]).tolist())

    return BitMap64.union(BitMap64(), *map_in_threads(read_bitmap, files))


def _list_records_erased_since(store: Store, checkpoint: Checkpoint) -> list[int]:
    """Return the numbers of the records that existed at `checkpoint` and were erased later."""
    if not store.erasures.rewritten:
        return []
    later_entries = store.log.read_entries(store.head.entry)[checkpoint.entry.position :]
    return [
        number
        for entry in later_entries
        for number in entry.erased
        if number < checkpoint.entry.next_record
    ]


def _read_rows(
    storage: Storage,
    files: Sequence[File],
    record_numbers: BitMap64,
    column_names: Sequence[str] | None = None,
) -> Iterator[pa.Table]:
    """Yield a table for each of `files`, with its rows that are in `record_numbers`."""
    for file in files:
        table = read_parquet(storage, file, column_names)
        file_numbers = arrays.to_numpy(table[RECORD])
        selected_numbers = list(record_numbers & BitMap64(file_numbers.tolist()))
        yield table.filter(np.isin(file_numbers, selected_numbers))


def _write_changes(
    output_path: str, checkpoint: Checkpoint, changes: Iterable[tuple[str, Iterable[pa.Table]]]
) -> None:
    """Write `changes`, pairs of a `_change` value and its rows, in the schema of `checkpoint`."""
    output_directory = open_storage(os.path.dirname(output_path) or ".")
    file_name = os.path.basename(output_path)
    check_outside_store(output_directory, checkpoint.storage)
    if not file_name.endswith((".parquet", ".jsonl")):
        raise UsageError(f"The output path {output_path} must end with .parquet or .jsonl.")
    output_format: OutputFormat = "jsonl" if file_name.endswith(".jsonl") else "parquet"
    fields = [*checkpoint.schema, pa.field(CHANGE, pa.string())]
    schema = pa.schema(field.remove_metadata() for field in fields)
    labelled_tables = (
        columns.conform_table(table.append_column(CHANGE, pa.repeat(change, len(table))), schema)
        for change, tables in changes
        for table in tables
    )
    write_tables(output_directory, file_name, output_format, schema, labelled_tables)
