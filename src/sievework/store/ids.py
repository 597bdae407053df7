"""The ID index, which finds records by stored or unredacted ID without reading every ledger."""

import hashlib
from collections.abc import Iterable
from typing import cast
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.store.model import FileGroup
from sievework.store.storage import Storage
from sievework.store.tables import ID_HASH, RECORD, read_parquet

SUFFIX_SIZE = 17  # "#" and 16 hexadecimal digits
_UNKEYED_ITERATION_COUNT = 1000
_MIN_INDEXED_RECORDS = 500  # a smaller ledger is as fast to read as an index


def compute_suffix(raw_id: str, secret: bytes) -> str:
    """Return the suffix that is appended to the redacted form of `raw_id`.

    With an empty `secret` anyone can test a guess against the suffix, so the hash is made slow.
    """
    iteration_count = 1 if secret else _UNKEYED_ITERATION_COUNT
    password = secret + raw_id.encode()
    return "#" + hashlib.pbkdf2_hmac("sha256", password, b"sievework id", iteration_count, 8).hex()


def hash_ids(record_ids: Iterable[bytes]) -> NDArray[np.uint32]:
    """Return the CRC-32 of each ID, or of its suffix if it has one.

    The suffix can be computed from the unredacted ID, so that ID finds the record too.
    """
    start = -SUFFIX_SIZE
    return np.array(
        [
            crc32(record_id[start:] if record_id[start : start + 1] == b"#" else record_id)
            for record_id in record_ids
        ],
        np.uint32,
    )


def build_index(entries: pa.Table) -> pa.Table | None:
    """Return the ID index of the ledger rows `entries`, or None if they are too few to need one."""
    if len(entries) < _MIN_INDEXED_RECORDS:
        return None
    rows_with_id = entries.select([RECORD, "id"]).drop_null()
    record_ids = cast("list[bytes]", rows_with_id["id"].cast(pa.binary()).to_pylist())
    return pa.table({RECORD: rows_with_id[RECORD], ID_HASH: hash_ids(record_ids)})


def may_contain_ids(storage: Storage, file_group: FileGroup, id_hashes: NDArray[np.uint32]) -> bool:
    """Return False only if the ID index of `file_group` has none of `id_hashes`."""
    if not file_group.ids:
        return True
    chunks = read_parquet(storage, file_group.ids, [ID_HASH])[ID_HASH].chunks
    return any(np.isin(chunk.to_numpy(), id_hashes).any() for chunk in chunks)
