"""Adds fingerprints and generated ids to a cleaned batch."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config
from sievework.pipelines.batch import Batch
from sievework.pipelines.dedup.metadata import compute_dedup_columns, compute_ranks
from sievework.pipelines.text.characters import mix_bits
from sievework.pipelines.text.hashing import compute_digests, hash_source_positions
from sievework.store import arrays

_DIGEST_BYTES = 32
_ID_BYTES = 10
_ID_LENGTH = 2 * _ID_BYTES  # hexadecimal digits


def add_fingerprints(batch: Batch, config: Config) -> Batch:
    """Return `batch` with the metadata columns that deduplication compares."""
    dedup_columns = compute_dedup_columns(batch.rows, batch.text, config, prose=batch.prose)
    match_hashes = dedup_columns["match"] + arrays.to_numpy(batch.metadata["match"])
    dedup_columns["match"] = pa.array(match_hashes, mask=match_hashes == 0)
    if config.dedup.keep == "best":
        dedup_columns["rank"] = compute_ranks(batch.text, batch.metadata["source"], config.dedup)
    # The digest of a quarantined record is that of its raw bytes.
    raw_bytes = arrays.combine_chunks(batch.metadata["raw"])
    quarantined_rows = np.flatnonzero(arrays.to_mask(raw_bytes.is_valid()))
    raw_digests = arrays.from_matrix(compute_digests(raw_bytes.take(quarantined_rows)))
    digests = arrays.replace_values(dedup_columns["digest"], quarantined_rows, raw_digests)
    has_content = pc.or_(batch.text.is_valid(), raw_bytes.is_valid())
    dedup_columns["digest"] = pc.if_else(has_content, digests, None)
    return batch.with_metadata(**dedup_columns)


def add_missing_ids(batch: Batch) -> Batch:
    """Generate each null `id` from the record's digest and position, so that it is reproducible."""
    record_ids = batch.rows["id"]
    null_rows = np.flatnonzero(arrays.to_mask(record_ids.is_null()))
    if not len(null_rows):
        return batch
    digests = batch.metadata["digest"].fill_null(bytes(_DIGEST_BYTES))
    digest_words = arrays.to_matrix(digests, np.uint64)[null_rows, :2]
    id_words = mix_bits(
        digest_words + hash_source_positions(batch.metadata)[null_rows, None]
    ).astype("<u8")
    hex_digits = id_words.view(np.uint8)[:, :_ID_BYTES].tobytes().hex().encode()
    generated_ids = pa.array(np.frombuffer(hex_digits, f"S{_ID_LENGTH}"), pa.binary(_ID_LENGTH))
    return batch.with_rows(
        id=arrays.replace_values(record_ids, null_rows, generated_ids.cast(pa.string()))
    )
