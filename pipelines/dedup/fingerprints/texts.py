"""Runs the fingerprint kernels on the NFC form of texts."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.config.duplicates import Dedup, Near
from sievework.pipelines.dedup.fingerprints.minhash import SegmentBuffers, compute_sketches
from sievework.pipelines.dedup.fingerprints.simhash import compute_hamming_keys, compute_simhashes
from sievework.pipelines.text.characters import normalize_nfc
from sievework.pipelines.text.hashing import compute_digests
from sievework.pipelines.text.protected import hash_protected_values
from sievework.store import arrays


class Segments(NamedTuple):
    """The texts that records are compared by. Two records are compared segment by segment."""

    texts: pa.Array[Any]
    offsets: NDArray[np.int64]  # each record's first segment, followed by the segment count
    needs_sketch: arrays.Mask  # the segment is compared by similarity, not by equality

    @classmethod
    def from_texts(cls, texts: pa.Array[Any]) -> Segments:
        """Return one segment per record, which is compared by similarity."""
        return cls(texts, np.arange(len(texts) + 1), np.ones(len(texts), bool))

    def get_rows(self) -> NDArray[np.int64]:
        """Return the row of the record that each segment belongs to."""
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))


class TextFingerprints(NamedTuple):
    matrices: dict[str, NDArray[Any]]  # by metadata column, with one row per record
    segment_hashes: NDArray[np.uint64]  # of each segment's words and symbols


def fingerprint_texts(
    texts: pa.Array[Any], settings: Dedup, segments: Segments | None = None
) -> TextFingerprints:
    """Return the fingerprints of `texts`. Without `segments`, each text is one segment."""
    texts = _unify_identifiers(texts, settings)
    if segments:
        segments = segments._replace(texts=_unify_identifiers(segments.texts, settings))
    segments = segments or Segments.from_texts(texts)
    fingerprints, needs_nfc = _run_kernels(texts, segments, settings)

    # Few texts are not in NFC, so rehashing them is faster than normalising every text first.
    original_texts = segments.texts.filter(needs_nfc).to_pylist()
    normalized_texts = list(map(normalize_nfc, original_texts))
    is_changed = np.array(
        [
            old_text != new_text
            for old_text, new_text in zip(original_texts, normalized_texts, strict=True)
        ],
        bool,
    )
    if not is_changed.any():
        return fingerprints
    rows, record_mask = segments.get_rows(), np.zeros(len(texts), bool)
    record_mask[rows[needs_nfc][is_changed]] = True
    segment_mask = record_mask[rows]
    nfc_segments = Segments(
        arrays.replace_values(segments.texts, np.flatnonzero(needs_nfc), normalized_texts).filter(
            segment_mask
        ),
        np.append(0, np.diff(segments.offsets)[record_mask].cumsum()),
        segments.needs_sketch[segment_mask],
    )
    nfc_texts = nfc_segments.texts
    if segments.texts is not texts:
        nfc_texts = pa.array(
            [normalize_nfc(text or "") for text in texts.filter(record_mask).to_pylist()]
        )
    nfc_fingerprints, _ = _run_kernels(nfc_texts, nfc_segments, settings)
    for name, matrix in nfc_fingerprints.matrices.items():
        fingerprints.matrices[name][record_mask] = matrix
    fingerprints.segment_hashes[segment_mask] = nfc_fingerprints.segment_hashes
    return fingerprints


def _unify_identifiers(texts: pa.Array[Any], settings: Dedup) -> pa.Array[Any]:
    """Rewrite each assignment of a number to a name in `dedup.identifiers` as `name=number`."""
    for name, aliases in settings.identifiers.items():
        name_pattern = "|".join(map(re.escape, (name, *aliases)))
        assignment_pattern = rf"""(?i)\b(?:{name_pattern})["']? ?[=:] ?["']?(\d+)L?\b["']?"""
        texts = pc.replace_substring_regex(texts, assignment_pattern, rf"{name}=\1")
    return texts


def _run_kernels(
    texts: pa.Array[Any], segments: Segments, settings: Dedup
) -> tuple[TextFingerprints, arrays.Mask]:
    """Return the fingerprints without normalising, and a mask of the segments NFC may change."""
    near_settings = settings.near or Near()
    buffers = SegmentBuffers(
        *arrays.get_utf8_buffers(segments.texts), segments.offsets, segments.needs_sketch
    )
    sketches = compute_sketches(buffers, near_settings, with_minhash=bool(settings.near))
    matrices: dict[str, NDArray[Any]] = {"digest": compute_digests(texts)}
    if settings.near:
        matrices |= {"sketch": sketches.values, "bands": sketches.bands}
    if settings.near or settings.simhash:
        matrices["symbols"] = sketches.signatures
    if settings.simhash:
        matrices["simhash"] = compute_simhashes(*buffers, near_settings.shingle)
        keys = compute_hamming_keys(matrices["simhash"][:, 0], settings.simhash.distance)
        matrices["bands"] = np.hstack([keys, matrices.get("bands", keys[:, :0])])
    if settings.protect_numbers:
        matrices["facts"] = np.array(hash_protected_values(texts))[:, None]
    return TextFingerprints(matrices, sketches.segment_hashes), sketches.needs_nfc
