"""Copies a checkpoint's corpus out of the store, as a Hugging Face dataset."""

from typing import IO

import pyarrow as pa

from sievework.errors import UsageError
from sievework.exporting.dataset_card import make_card
from sievework.queries.output import (
    ROWS_PER_CHUNK,
    OutputFormat,
    check_outside_store,
    write_json_lines,
)
from sievework.store import columns, layouts, view
from sievework.store.checkpoint import Checkpoint
from sievework.store.json_arrays import to_array
from sievework.store.json_values import decode_rows
from sievework.store.model import FileGroup, Model
from sievework.store.storage import Storage, map_in_threads
from sievework.store.tables import RECORD, read_parquet

_MIN_SHARD_BYTES = 32 << 20  # the size of the Parquet files that become one JSON Lines file


class ExportResult(Model):
    checkpoint: str
    output: str
    records: int
    files: int


def export_dataset(
    checkpoint: Checkpoint, output_directory: Storage, output_format: OutputFormat
) -> ExportResult:
    """Write the corpus at `checkpoint` and a dataset card to the empty `output_directory`."""
    check_outside_store(output_directory, checkpoint.storage)
    if output_directory.list_files(""):
        raise UsageError(f"{output_directory.url} is not empty. Export into a new directory.")
    if output_format == "jsonl":
        file_count, json_schema = _write_json_files(checkpoint, output_directory)
    else:
        file_count, json_schema = (
            _copy_parquet_files(checkpoint, output_directory, output_format),
            None,
        )
    # The card is written last, so that it marks a complete export.
    with output_directory.create_file("README.md") as stream:
        stream.write(make_card(checkpoint, output_format, json_schema).encode())
    return ExportResult(
        checkpoint=checkpoint.id,
        output=output_directory.url,
        records=checkpoint.kept_count,
        files=file_count,
    )


def _copy_parquet_files(checkpoint: Checkpoint, output_directory: Storage, extension: str) -> int:
    """Copy the corpus files of `checkpoint` to `output_directory`, and return their number."""
    files = list(view.get_expected_files(checkpoint).values())

    def copy_file(index: int) -> None:
        with output_directory.create_file(
            _format_file_name(index, len(files), extension)
        ) as stream:
            stream.write(checkpoint.storage.read_object(files[index]))

    map_in_threads(copy_file, range(len(files)))
    return len(files)


def _write_json_files(checkpoint: Checkpoint, output_directory: Storage) -> tuple[int, pa.Schema]:
    """Write the corpus as JSON Lines, and return the number of files and the records' schema."""
    shards, schemas = _assign_shards(checkpoint.file_groups), []
    for index, shard in enumerate(shards):
        with output_directory.create_file(_format_file_name(index, len(shards), "jsonl")) as stream:
            schemas += [_write_records(checkpoint.storage, group, stream) for group in shard]
    return len(shards), columns.merge_schemas(schemas)


def _format_file_name(index: int, file_count: int, extension: str) -> str:
    return f"train-{index:05}-of-{file_count:05}.{extension}"


def _assign_shards(file_groups: list[FileGroup]) -> list[list[FileGroup]]:
    """Partition the `file_groups` that have kept records into output files.

    Small groups share a file, because JSON readers infer a schema from the first file alone.
    """
    shards: list[list[FileGroup]] = [[]]
    shard_bytes = 0
    for file_group in file_groups:
        if file_group.kept and file_group.kept.rows:
            if shard_bytes >= _MIN_SHARD_BYTES:
                shards.append([])
                shard_bytes = 0
            shards[-1].append(file_group)
            shard_bytes += file_group.kept.size
    return shards


def _write_records(storage: Storage, file_group: FileGroup, stream: IO[bytes]) -> pa.Schema:
    """Write the kept records of `file_group` as they were read, and return their schema."""
    assert file_group.kept
    table = read_parquet(storage, file_group.kept)
    layout_by_record = _read_layouts(storage, file_group)
    distinct_layouts = set(layout_by_record.values())
    moved_fields = sorted(set().union(*map(layouts.list_moved_fields, distinct_layouts)))
    schemas = [
        pa.schema(field for field in columns.infer_schema(table) if field.name not in moved_fields)
    ]
    for start in range(0, len(table), ROWS_PER_CHUNK):
        rows = decode_rows(table.slice(start, ROWS_PER_CHUNK), omit_absent_keys=True)
        records = [
            layouts.restore_record(row, layout_by_record.get(row[RECORD], "")) for row in rows
        ]
        write_json_lines(stream, records)
        moved_columns = {
            name: to_array([record.get(name) for record in records]) for name in moved_fields
        }
        schemas.append(columns.infer_schema(pa.table(moved_columns)))
    return columns.merge_schemas(schemas)


def _read_layouts(storage: Storage, file_group: FileGroup) -> dict[int, str]:
    """Return the layouts of the records of `file_group` that have one, by record number."""
    if not file_group.layouts:
        return {}
    record_numbers, record_layouts = read_parquet(storage, file_group.layouts).to_pydict().values()
    return dict(zip(record_numbers, record_layouts, strict=True))
