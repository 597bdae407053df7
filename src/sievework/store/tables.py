"""Reads and writes Arrow tables as the store's Parquet objects."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sievework.store.model import File
from sievework.store.storage import Storage

RECORD = "_record"
CLUSTER = "_cluster"
WEIGHT = "_weight"
TEXT_PARTS = "text_parts"  # the text field's value, if it is a list or an object
CHANGE = "_change"  # in the output of `diff`: "add" or "retract"
ID_HASH = "_id_hash"
# Dictionary encoding and statistics cost time and gain nothing on these columns.
_HIGH_CARDINALITY_COLUMNS = frozenset(
    {"id", "text", "raw", "digest", "key", "match", "matched", ID_HASH, RECORD}
)


def make_parquet_options(schema: pa.Schema) -> dict[str, Any]:
    """Return the keyword arguments of a Parquet writer for tables with `schema`."""
    repetitive_columns = [name for name in schema.names if name not in _HIGH_CARDINALITY_COLUMNS]
    delta_encoded_columns = [
        field.name
        for field in schema
        # A name with a dot could also be the path of another column's field.
        if (field.type == pa.int64() or pa.types.is_timestamp(field.type)) and "." not in field.name
    ]
    return {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [
            name for name in repetitive_columns if schema.field(name).type == pa.string()
        ],
        "write_statistics": [*repetitive_columns, RECORD],
        "column_encoding": dict.fromkeys(delta_encoded_columns, "DELTA_BINARY_PACKED"),
    }


def put_parquet(
    storage: Storage,
    run_id: str,
    directory: str,
    table: pa.Table,
    reusable_files: Sequence[File] = (),
) -> File:
    """Store `table` in `objects/<directory>`, unless one of `reusable_files` has that content."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **make_parquet_options(table.schema))
    return storage.put_object(
        run_id, directory, "parquet", sink.getvalue(), len(table), reusable_files
    )


def read_parquet(
    storage: Storage, file: File, column_names: Sequence[str] | None = None
) -> pa.Table:
    """Verify the checksum of `file`, and return its columns `column_names`, or all for None."""
    parquet_file = pq.ParquetFile(pa.BufferReader(storage.read_object(file)))
    return parquet_file.read(
        None if column_names is None else list(column_names), use_threads=False
    )
