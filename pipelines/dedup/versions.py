"""Finds the newest version of each `input.key`, among an epoch's records and all earlier ones."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from sievework.actors.client import IndexClient
from sievework.actors.index.indexes import FINGERPRINT, VERSION
from sievework.actors.index.postings import Entries, Records
from sievework.actors.shard import Query
from sievework.pipelines.dedup.matching import find_entries_by_record
from sievework.store import arrays


class SupersededVersions(NamedTuple):
    records: Records
    successors: Records  # the newest version of each record's key
    removed_records: Records  # the subset of `records` that had been kept


def resolve_latest_versions(
    index_client: IndexClient, records: Records, metadata: pa.Table
) -> SupersededVersions:
    """Add `records` to the VERSION index, and return the records that have a newer version.

    Of two versions with the same timestamp, the higher record number is the newer. Superseded
    records that were already in the index become tombstones.
    """
    # The first word of a key's hash is the index key. The second is part of the value.
    key_prefixes, key_suffixes = arrays.to_matrix(metadata["key"], np.uint64).T
    timestamps = [arrays.to_numpy(metadata[name]) for name in ("seconds", "nanoseconds")]
    values = np.column_stack([key_suffixes.view(np.int64), *timestamps])
    new_entries = Entries(key_prefixes, records, values.view(np.uint8))
    stored_entries = index_client.find_entries(**{VERSION: Query(np.unique(key_prefixes))})[VERSION]

    entries = Entries.concat([stored_entries, new_entries])
    suffixes, seconds, nanoseconds = np.ascontiguousarray(entries.values).view(np.int64).T
    order = np.lexsort((entries.records, nanoseconds, seconds, suffixes, entries.keys))
    entries, suffixes = entries.take(order), suffixes[order]
    is_key_change = (entries.keys[1:] != entries.keys[:-1]) | (suffixes[1:] != suffixes[:-1])
    is_latest = np.append(is_key_change, True)
    latest_records = entries.records[is_latest][np.cumsum(is_latest) - is_latest]

    is_new = order >= len(stored_entries.keys)
    tombstones = entries.records[~is_latest & ~is_new]
    removed_records = find_entries_by_record(index_client, FINGERPRINT, tombstones).records
    index_client.update_indexes(
        {VERSION: entries.take(is_latest & is_new)}, BitMap64(tombstones.tolist())
    )
    return SupersededVersions(
        entries.records[~is_latest], latest_records[~is_latest], removed_records
    )
