"""Reads and writes the files of the dedup state: segments and tombstones.

A segment holds the postings of several indexes as an Arrow record batch with one row. Each array
is a list column named `INDEX.ARRAY`.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap64
from rbloom import Bloom

from sievework.actors.index.indexes import VERSION
from sievework.actors.index.postings import Entries, Postings, RecordSet
from sievework.store.model import File
from sievework.store.storage import Storage


def put_segment(storage: Storage, run_id: str, indexes: Mapping[str, Postings]) -> File:
    """Write `indexes` as one segment file."""
    batch = pa.record_batch(
        {
            f"{index_name}.{array_name}": pa.LargeListArray.from_arrays([0, len(array)], array)  # type: ignore[call-overload]
            for index_name, postings in indexes.items()
            for array_name, array in _encode_postings(postings).items()
        }
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write(batch)
    return storage.put_object(run_id, "state", "arrow", sink.getvalue(), _count_entries(indexes))


def read_segment(storage: Storage, file: File) -> dict[str, Postings]:
    """Return the postings in the segment `file`, by index name."""
    # The checksum is verified first: a truncated Bloom filter would load, and lack keys.
    batch = pa.ipc.open_file(storage.read_object(file)).get_batch(0)
    arrays_by_index: dict[str, dict[str, pa.Array[Any]]] = defaultdict(dict)
    for column_name, column in zip(batch.schema.names, batch.columns, strict=True):
        assert isinstance(column, pa.LargeListArray)
        index_name, _, array_name = column_name.partition(".")
        arrays_by_index[index_name][array_name] = column.values
    return {name: _decode_postings(name, arrays) for name, arrays in arrays_by_index.items()}


def remove_records_from_segment(
    storage: Storage, run_id: str, file: File, records: RecordSet
) -> File:
    """Write a copy of the segment without `records`. Return `file` if it has none of them."""
    # VERSION keeps its entries, or an erased record's key would resolve to an older row.
    indexes = {
        index_name: postings if index_name == VERSION else Postings.merge_parts([postings], records)
        for index_name, postings in read_segment(storage, file).items()
    }
    if _count_entries(indexes) == file.rows:
        return file
    indexes = {name: postings.prepare_for_segment(name) for name, postings in indexes.items()}
    return put_segment(storage, run_id, indexes)


def put_tombstones(storage: Storage, run_id: str, records: BitMap64) -> File:
    """Write the record numbers in `records` as a tombstone file."""
    return storage.put_object(run_id, "state", "roaring", records.serialize(), len(records))


def read_tombstones(storage: Storage, file: File | None) -> BitMap64:
    """Return the record numbers in the tombstone `file`, or an empty set if `file` is None."""
    return BitMap64.deserialize(bytes(storage.read_object(file))) if file else BitMap64()


def _count_entries(indexes: Mapping[str, Postings]) -> int:
    return sum(map(len, indexes.values()))


def _encode_postings(postings: Postings) -> dict[str, NDArray[Any] | pa.Array[Any]]:
    """Return the arrays of `postings`, by their names in the file format."""
    bloom_bytes = b"" if postings.bloom is None else postings.bloom.save_bytes()
    arrays: dict[str, NDArray[Any] | pa.Array[Any]] = {
        "keys": postings.entries.keys,
        "records": postings.entries.records,
        "values": postings.entries.values.reshape(-1),
        "crowded_keys": postings.dense_keys,
        "crowded_records": pa.array(postings.dense_postings.values(), pa.large_binary()),
        "bloom": np.frombuffer(bloom_bytes, np.uint8),
    }
    if postings.vector_search:
        arrays["faiss"] = postings.vector_search.neighbour_index.serialize_index()
    return arrays


def _decode_postings(index_name: str, arrays: Mapping[str, pa.Array[Any]]) -> Postings:
    keys, records, values, bloom_bytes = (
        arrays[name].to_numpy() for name in ("keys", "records", "values", "bloom")
    )
    dense_keys, bitmaps = arrays["crowded_keys"].to_pylist(), arrays["crowded_records"].to_pylist()
    postings = Postings(
        Entries(keys, records, values.reshape(len(keys), len(values) // max(len(keys), 1))),
        dict(zip(dense_keys, bitmaps, strict=True)),
        Bloom.load_bytes(bloom_bytes.tobytes(), int) if len(bloom_bytes) else None,
    )
    serialized_index = arrays["faiss"].to_numpy() if "faiss" in arrays else None
    return postings.attach_neighbour_index(index_name, serialized_index)
