"""Stores prepared batches under `work/` until their run commits, so that a rerun can reuse them."""

import base64
import io
from collections.abc import Buffer, Container
from typing import IO, Annotated, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from pydantic import ConfigDict, Field, ValidationError

from sievework.errors import StorageError
from sievework.pipelines.batch import METADATA_SCHEMA, Batch
from sievework.pipelines.metrics.sampling import count_largest_sources
from sievework.pipelines.read.splits import SplitSummary, Task
from sievework.store import arrays, columns
from sievework.store.model import Erasures, Model
from sievework.store.storage import WORK_DIRECTORY, Storage

_MANIFEST_NAME = "receipt.json"
_METADATA_SUFFIX, _ROWS_SUFFIX, _VECTORS_SUFFIX = "notes", "rows", "vectors"
_ALIASED_FIELDS = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class StagedBatch(Model):
    """A batch's metadata file, and its rows file unless the rows are read again from the input."""

    model_config = _ALIASED_FIELDS

    path: str  # of its files, without the suffix
    checksums: dict[str, str]  # by file suffix
    order: tuple[int, ...]  # see `Batch.order`
    row_count: Annotated[int, Field(alias="rows")]
    encoded_schema: Annotated[str, Field(alias="columns")]  # Arrow IPC, in Base64
    updated_at: float | None  # the highest `input.updated_at`
    source_row_counts: Annotated[dict[str, int], Field(alias="sources")]  # of the largest sources

    @property
    def has_rows(self) -> bool:
        return _ROWS_SUFFIX in self.checksums

    def decode_schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.encoded_schema)))


class StagedBatchRef(NamedTuple):
    """A staged batch, and its position in the input."""

    staged_batch: StagedBatch
    line_offset: int  # the number of lines in its file before its split
    task: Task
    split_summaries: tuple[SplitSummary, ...]


class TaskManifest(Model):
    """The result of preparing one task. It is written last, so it marks the task as complete."""

    model_config = _ALIASED_FIELDS

    task_index: Annotated[int, Field(alias="task")]
    staged_batches: Annotated[tuple[StagedBatch, ...], Field(alias="parts")]
    split_summaries: Annotated[tuple[SplitSummary, ...], Field(alias="passed")]
    present_fields: Annotated[frozenset[str], Field(alias="fields")]
    """The fields that the config requires and that at least one row has."""
    features: dict[str, Any]
    """The Hugging Face features that the input files declare."""
    field_roles: Annotated[tuple[tuple[str, str], ...], Field(alias="field_parts")]
    """Pairs of a field name and its part in a comparison, such as `body`."""
    review_aliases: frozenset[tuple[str, str]]
    """Pairs of a row's digest under store format 1 and under the current format."""
    new_erasures: Annotated[Erasures, Field(alias="learned")]
    """Derived from the erased rows that the task rejected."""
    is_reused: Annotated[bool, Field(alias="reused")] = False


def stage_batch(storage: Storage, path: str, batch: Batch, *, include_rows: bool) -> StagedBatch:
    """Write the metadata of `batch`, and its rows if `include_rows`, under the prefix `path`."""
    tables = {_METADATA_SUFFIX: _compact_metadata(batch.metadata)}
    if include_rows:
        tables[_ROWS_SUFFIX] = batch.rows
    checksums = {
        suffix: _write_table(storage, f"{path}.{suffix}", table) for suffix, table in tables.items()
    }
    update_times = pc.add(batch.metadata["seconds"], pc.divide(batch.metadata["nanoseconds"], 1e9))
    return StagedBatch(
        path=path,
        checksums=checksums,
        order=batch.order,
        row_count=len(batch),
        encoded_schema=base64.b64encode(columns.infer_schema(batch.rows).serialize()).decode(),
        updated_at=pc.max(update_times).as_py(),
        source_row_counts=count_largest_sources(batch.metadata["source"]),
    )


def load_rows(storage: Storage, staged_batch: StagedBatch) -> pa.Table:
    return _read_required_table(storage, f"{staged_batch.path}.{_ROWS_SUFFIX}")


def load_metadata(
    storage: Storage, staged_batch: StagedBatch, column_names: Container[str] | None = None
) -> pa.Table:
    """Return the metadata columns in `column_names`, or all, with their original types."""
    table = _read_required_table(storage, f"{staged_batch.path}.{_METADATA_SUFFIX}")
    names = [name for name in table.column_names if column_names is None or name in column_names]
    fields = (
        METADATA_SCHEMA.field(name) if name in METADATA_SCHEMA.names else table.field(name)
        for name in names
    )
    return table.select(names).cast(pa.schema(fields))


def save_vectors(storage: Storage, staged_batch: StagedBatch, table: pa.Table) -> None:
    """Write `table` durably: no manifest has its checksum, and it is expensive to recompute."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    storage.write(f"{staged_batch.path}.{_VECTORS_SUFFIX}", sink.getvalue())


def find_vectors(storage: Storage, staged_batch: StagedBatch) -> pa.Table | None:
    try:
        return _read_table(storage, f"{staged_batch.path}.{_VECTORS_SUFFIX}")
    except FileNotFoundError:
        return None


def save_manifest(storage: Storage, directory: str, manifest: TaskManifest) -> None:
    data = manifest.model_dump_json().encode()
    storage.write(f"{directory}/{_MANIFEST_NAME}", data, durable=False)


def find_manifest(storage: Storage, directory: str) -> TaskManifest | None:
    """Return the manifest in `directory` if all of its files match their checksums.

    Staged files are not synced, so they may be incomplete after a power failure.
    """
    try:
        data = storage.read(f"{directory}/{_MANIFEST_NAME}")
        manifest = TaskManifest.model_validate_json(bytes(data))
        is_intact = all(
            xxhash.xxh3_64_hexdigest(storage.read(f"{staged_batch.path}.{suffix}")) == checksum
            for staged_batch in manifest.staged_batches
            for suffix, checksum in staged_batch.checksums.items()
        )
    except FileNotFoundError, ValidationError:
        return None
    return manifest if is_intact else None


class _HashingWriter(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.hasher = stream, xxhash.xxh3_64()

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int:
        self.hasher.update(data)
        return self._stream.write(data)


def _compact_metadata(metadata: pa.Table) -> pa.Table:
    """Re-encode the all-null columns and `file`, which are a third of a short record's metadata."""
    null_names = [
        name for name in METADATA_SCHEMA.names if metadata[name].null_count == len(metadata)
    ]
    null_columns = dict.fromkeys(null_names, pa.nulls(len(metadata)))
    file_column = arrays.combine_chunks(metadata["file"]).dictionary_encode()
    return columns.set_columns(metadata, **null_columns, file=file_column)


def _write_table(storage: Storage, path: str, table: pa.Table) -> str:
    """Write `table` as an Arrow IPC stream, and return the file's checksum."""
    # On a local disk, copying is faster than any compression.
    options = pa.ipc.IpcWriteOptions(
        compression=None if storage.is_local else "lz4", use_threads=False
    )
    with storage.create_file(path) as stream:
        sink = _HashingWriter(stream)
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table)
    return sink.hasher.hexdigest()


def _read_table(storage: Storage, path: str) -> pa.Table:
    return pa.ipc.open_stream(storage.read(path)).read_all()


def _read_required_table(storage: Storage, path: str) -> pa.Table:
    try:
        return _read_table(storage, path)
    except FileNotFoundError:
        raise StorageError(
            f"{storage.url}/{WORK_DIRECTORY} was cleared during the run, "
            f"so the staged file {path} is "
            "missing. Run the command again."
        ) from None
