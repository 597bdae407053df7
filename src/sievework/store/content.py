"""Reads the content of kept and dropped records, as it was before any passage was cut."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.store import arrays, columns
from sievework.store.model import FileGroup
from sievework.store.storage import Storage, map_in_threads
from sievework.store.tables import RECORD, read_parquet


def read_uncut_rows(
    storage: Storage, file_group: FileGroup, column_names: Sequence[str] | None = None
) -> pa.Table:
    """Return the uncut rows of `file_group` in record order, with `_record` and `column_names`.

    If a record is in both content files, the `dropped` file has its uncut row.
    """
    projection = column_names and list(dict.fromkeys([RECORD, *column_names]))
    files = filter(None, (file_group.dropped, file_group.kept))
    tables = [read_parquet(storage, file, projection) for file in files]
    if len(tables) < 2:
        return tables[0] if tables else columns.BASE_SCHEMA.empty_table()
    dropped_rows, kept_rows = tables
    is_cut = arrays.to_mask(pc.is_in(kept_rows[RECORD], dropped_rows[RECORD]))
    return columns.concat_tables([arrays.filter_rows(kept_rows, ~is_cut), dropped_rows]).sort_by(
        RECORD
    )


def select_file_groups(
    file_groups: Iterable[FileGroup], record_numbers: arrays.Integers
) -> Iterator[FileGroup]:
    """Yield the file groups whose range includes one of the ascending `record_numbers`."""
    for file_group in file_groups:
        start, end = np.searchsorted(record_numbers, [file_group.first, file_group.last + 1])
        if start != end:
            yield file_group


def read_text_columns(storage: Storage, file_group: FileGroup) -> list[pa.Table]:
    """Return `_record` and `text` of the kept file of `file_group`, and of its dropped file."""
    files = filter(None, (file_group.kept, file_group.dropped))
    return [read_parquet(storage, file, [RECORD, "text"]) for file in files]


def read_record_texts(
    read_tables: Callable[[FileGroup], list[pa.Table]],
    file_groups: Iterable[FileGroup],
    record_numbers: Iterable[int],
) -> dict[int, str | None]:
    """Return the uncut texts of `record_numbers`, by record number.

    `read_tables` is `read_text_columns` bound to a storage, and may be cached.
    """
    sorted_numbers = sorted(set(record_numbers))

    def read_group_texts(file_group: FileGroup) -> dict[int, str | None]:
        return {
            row[RECORD]: row["text"]
            for table in read_tables(file_group)
            for row in table.filter(arrays.is_in(table[RECORD], sorted_numbers)).to_pylist()
        }

    texts: dict[int, str | None] = {}
    for group_texts in map_in_threads(
        read_group_texts, select_file_groups(file_groups, sorted_numbers)
    ):
        texts |= group_texts
    return texts
