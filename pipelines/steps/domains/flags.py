"""Builds the overlay of a corpus step that recomputes its columns for all records."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.pipelines.steps.base import Corpus
from sievework.pipelines.steps.overlay import Overlay
from sievework.store import arrays
from sievework.store.tables import RECORD

_COMPARISON_CHUNK_SIZE = 1024


def compute_flag_overlay(
    corpus: Corpus,
    input_fields: Sequence[str],
    flag_names: Sequence[str],
    compute_columns: Callable[[pa.Table], Mapping[str, Any]],
) -> Overlay:
    """Return the results of `compute_columns` for new records and for changed records."""
    known_names = corpus.schema.names
    column_names = [
        name if name in known_names else name.partition(".")[0] for name in input_fields
    ]
    rows = corpus.read_rows([name for name in (*column_names, *flag_names) if name in known_names])
    if not rows:
        return Overlay(rows.select([RECORD]), tuple(flag_names))
    results = pa.table({RECORD: rows[RECORD], **compute_columns(rows)})
    is_changed = arrays.to_numpy(rows[RECORD]) >= corpus.first_new_record
    stored_count = int((~is_changed).sum())
    for name in results.drop_columns(RECORD).column_names:
        is_changed[:stored_count] |= _find_differences(
            arrays.combine_chunks(results[name][:stored_count]),
            arrays.combine_chunks(rows[name][:stored_count]),
        )
    return Overlay(results.filter(is_changed).combine_chunks(), tuple(flag_names))


def _find_differences(left: pa.Array[Any], right: pa.Array[Any]) -> arrays.Mask:
    if pa.types.is_boolean(left.type):
        return ~arrays.to_mask(pc.equal(left, right))
    is_different = np.zeros(len(left), bool)
    # Nested values have no vectorised comparison, so equal chunks are skipped as a whole.
    for start in range(0, len(left), _COMPARISON_CHUNK_SIZE):
        chunk = slice(start, start + _COMPARISON_CHUNK_SIZE)
        if not left[chunk].equals(right[chunk]):
            pairs = zip(left[chunk], right[chunk], strict=True)
            is_different[chunk] = [
                not new_value.equals(old_value) for new_value, old_value in pairs
            ]
    return is_different
