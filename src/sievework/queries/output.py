"""Writes tables to a user's file, as Parquet or JSON Lines."""

from collections.abc import Iterable
from typing import IO, Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from sievework.errors import UsageError
from sievework.store.json_values import decode_rows, encode_json
from sievework.store.storage import Storage
from sievework.store.tables import make_parquet_options

OutputFormat = Literal["parquet", "jsonl"]
ROWS_PER_CHUNK = 1024  # limits the rows that exist as Python objects at one time


def check_outside_store(output_directory: Storage, store_directory: Storage) -> None:
    """Raise UsageError if `output_directory` is `store_directory` or is below it."""
    if f"{output_directory.url}/".startswith(f"{store_directory.url}/"):
        raise UsageError(
            f"{output_directory.url} is inside the store. Choose a directory outside "
            f"{store_directory.url}."
        )


def write_tables(
    output_directory: Storage,
    file_name: str,
    output_format: OutputFormat,
    schema: pa.Schema,
    tables: Iterable[pa.Table],
) -> None:
    """Write `tables`, which have `schema`, to one file in `output_directory`."""
    with output_directory.create_file(file_name) as stream:
        if output_format == "parquet":
            with pq.ParquetWriter(stream, schema, **make_parquet_options(schema)) as writer:
                for table in tables:
                    writer.write_table(table)
        else:
            for table in tables:
                for start in range(0, len(table), ROWS_PER_CHUNK):
                    write_json_lines(stream, decode_rows(table.slice(start, ROWS_PER_CHUNK)))


def write_json_lines(stream: IO[bytes], records: Iterable[dict[str, Any]]) -> None:
    stream.write(b"\n".join([*map(encode_json, records), b""]))
