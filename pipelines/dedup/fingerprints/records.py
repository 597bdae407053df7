"""Fingerprints whole records: the passages that must be similar, and the exact-match fields."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.config.duplicates import Dedup
from sievework.pipelines.dedup.fingerprints.texts import Segments, fingerprint_texts
from sievework.pipelines.text.characters import mix_bits
from sievework.pipelines.text.payloads import Hashes, hash_payloads
from sievework.pipelines.text.prose import SEPARATOR, Passages, Prose, Slot, get_byte_lengths
from sievework.pipelines.text.record_model import Role
from sievework.store import arrays

_SHARED_PREFIX_BYTES = 24


class RecordFingerprints(NamedTuple):
    columns: dict[str, pa.Array[Any]]  # `digest`, and the columns that the enabled methods need
    match: Hashes  # the hash of the exact-match fields; 0 for plain text
    is_rendered: arrays.Mask  # the row's text was rendered from its other fields
    answer_starts: NDArray[np.int32]  # the byte offset in the text of the first answer


def fingerprint_records(
    rows: pa.Table,
    text: pa.Array[Any],
    settings: Dedup,
    prose: Prose,
    is_rendered: arrays.Mask | None = None,
) -> RecordFingerprints:
    """Return the fingerprints of `rows`, given their `text` and their `prose`.

    A row whose `text` equals that of `prose` is compared by its passages. `is_rendered` marks
    further such rows.
    """
    row_count = len(rows)
    equals_prose = (
        arrays.to_mask(pc.equal(prose.text, text)) if prose.is_chat.any() else prose.is_chat
    )
    is_rendered = equals_prose if is_rendered is None else equals_prose | is_rendered
    # A text that was read as a list is one document, and `text` holds all of its items.
    is_document = ~is_rendered
    is_document[prose.passages.rows[prose.passages.roles == Role.TEXT]] = True
    passages = prose.passages.filter(~np.isin(prose.passages.roles, (Role.TEXT, Role.DATA)))
    passages = _require_exact_preference_match(passages, row_count)
    payload_hashes = hash_payloads(rows, prose, compares_unknown=~is_document)

    segments = _make_segments(text, is_document, passages)
    text_fingerprints = fingerprint_texts(text, settings, segments)
    is_answer = passages.roles == Role.ANSWER
    passage_hashes = text_fingerprints.segment_hashes[_find_passage_segments(is_document, passages)]
    match_hashes = payload_hashes + _hash_structure(
        passages, passage_hashes * ~is_answer, row_count
    )
    content_hashes = payload_hashes + _hash_structure(passages, passage_hashes, row_count)
    text_fingerprints.matrices["digest"].view(np.uint64)[:, -1] ^= content_hashes
    return RecordFingerprints(
        {name: arrays.from_matrix(matrix) for name, matrix in text_fingerprints.matrices.items()},
        match_hashes,
        is_rendered,
        _find_answer_starts(prose.passages, row_count) * (equals_prose & ~is_document),
    )


def _require_exact_preference_match(passages: Passages, row_count: int) -> Passages:
    """Assign Role.PROMPT to the answers of a record whose `chosen` and `rejected` share a prefix.

    Such values embed the prompt or differ in only a few tokens, so a comparison by similarity would
    give false positives.
    """
    is_answer, prefixes = passages.roles == Role.ANSWER, []
    for slot in (Slot.CHOSEN, Slot.REJECTED):
        indices = np.flatnonzero(is_answer & (passages.slots == slot))
        if not len(indices):
            return passages
        last_indices = np.full(row_count, -1)
        last_indices[passages.rows[indices]] = indices
        texts = passages.texts.take(pa.array(last_indices, mask=last_indices < 0)).cast(pa.binary())
        prefixes.append(pc.binary_slice(texts, 0, _SHARED_PREFIX_BYTES))
    has_shared_prefix = arrays.to_mask(pc.equal(*prefixes))[passages.rows]
    roles = np.where(is_answer & has_shared_prefix, np.int8(Role.PROMPT), passages.roles)
    return passages._replace(roles=roles)


def _find_passage_segments(is_document: arrays.Mask, passages: Passages) -> NDArray[np.int64]:
    """Return each passage's index among the segments, where a row's document comes first."""
    return np.arange(len(passages.rows)) + is_document.cumsum()[passages.rows]


def _make_segments(
    text: pa.Array[Any], is_document: arrays.Mask, passages: Passages
) -> Segments | None:
    """Return each row's document and passages as segments, or None if all are plain documents."""
    if not len(passages.rows) and is_document.all():
        return None
    offsets = passages.get_offsets(len(text)) + np.append(0, is_document.cumsum())
    indices = _find_passage_segments(is_document, passages)
    needs_sketch = np.ones(offsets[-1], bool)
    needs_sketch[indices] = passages.roles == Role.ANSWER
    if not is_document.any():
        return Segments(passages.texts, offsets, needs_sketch)
    source_indices = np.empty(offsets[-1], np.int64)
    source_indices[offsets[:-1][is_document]] = np.flatnonzero(is_document)
    source_indices[indices] = len(text) + np.arange(len(indices))
    return Segments(
        pa.concat_arrays([text, passages.texts]).take(source_indices), offsets, needs_sketch
    )


def _hash_structure(passages: Passages, hashes: Hashes, row_count: int) -> Hashes:
    """Combine `hashes` with each passage's position, role and slot, into one hash per row."""
    positions = np.arange(len(hashes)) - passages.get_offsets(row_count)[passages.rows]
    labels = positions << 16 | passages.roles.astype(np.int64) << 8 | passages.slots
    sums = np.zeros(row_count, np.uint64)
    np.add.at(sums, passages.rows, mix_bits(mix_bits(labels.astype(np.uint64)) + hashes))
    return sums


def _find_answer_starts(passages: Passages, row_count: int) -> NDArray[np.int32]:
    """Return the byte offset of the first answer in each row's rendered text, or 0."""
    lengths = get_byte_lengths(passages.texts).astype(np.int64) + len(SEPARATOR)
    starts = lengths.cumsum() - lengths
    starts -= starts[passages.get_offsets(row_count)[passages.rows]]
    answer_indices = np.flatnonzero(passages.roles == Role.ANSWER)
    rows, first_indices = np.unique(passages.rows[answer_indices], return_index=True)
    answer_starts = np.zeros(row_count, np.int32)
    answer_starts[rows] = starts[answer_indices[first_indices]]
    return answer_starts
