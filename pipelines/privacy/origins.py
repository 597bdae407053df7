"""Computes an `Origin` for each row that cleaning changed. `forget` makes tombstones from them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config
from sievework.pipelines.batch import Batch
from sievework.pipelines.read.listing import InputFile
from sievework.pipelines.read.masking import find_occurrences, merge_ranges
from sievework.pipelines.steps.registry import create_steps
from sievework.pipelines.steps.rendering import render_fields
from sievework.store import arrays
from sievework.store.model import Ranges
from sievework.store.tombstones import ORIGIN, Origin, hash_inside_cuts, hash_outside_cuts

_WORD_PATTERN = re.compile(rb"[0-9a-z\x80-\xff]+")


def get_raw_texts(raw_batch: Batch, config: Config) -> pa.Array[Any]:
    """Return the raw texts. Under `input.without_text`, rendered fields fill empty texts."""
    if not config.input.without_text:
        return raw_batch.text
    is_empty = pc.equal(raw_batch.text, pa.scalar(""))
    return arrays.combine_chunks(
        pc.if_else(is_empty, render_fields(raw_batch.rows), raw_batch.text)
    )


def add_origins(
    batch: Batch, raw_batch: Batch, input_files: Mapping[str, InputFile], config: Config
) -> Batch:
    """Return `batch` with an origin for each row whose digest is not that of its raw text."""
    steps = create_steps(config)
    if not (any(step.rewrites_text for step in steps) or config.dedup.identifiers):
        return batch
    raw_texts = get_raw_texts(raw_batch, config)
    is_rendered = arrays.to_mask(pc.not_equal(raw_texts, raw_batch.text))
    is_changed = arrays.to_mask(pc.not_equal(raw_texts, batch.text)) | is_rendered
    is_changed |= arrays.to_mask(raw_texts.is_valid()) & bool(config.dedup.identifiers)
    value_counts: dict[int, Counter[str]] = defaultdict(Counter)
    for redacted_value in batch.redacted_values:
        if redacted_value.is_in_text or is_rendered[redacted_value.row]:
            value_counts[redacted_value.row][redacted_value.value] += 1
    has_unreported_removals = any(step.removes_unreported_content for step in steps)
    rows = np.flatnonzero(is_changed)
    file_stamps = _get_file_stamps(batch, raw_batch, input_files)
    encoded_texts: list[Any] = raw_texts.take(rows).cast(pa.binary()).to_pylist()
    urls: list[Any] = raw_batch.metadata["file"].take(rows).to_pylist()
    origins = []
    for row, data, url in zip(rows.tolist(), encoded_texts, urls, strict=True):
        is_redacted = row in value_counts
        cuts = _locate_values(data, value_counts[row]) if is_redacted else ()
        if cuts is None or has_unreported_removals:
            removed_words = _locate_removed_words(data, batch.text[row].as_py() or "")
            cuts = merge_ranges([*(cuts or ()), *removed_words])
        origin = Origin(
            size=len(data),
            digest=hash_outside_cuts(data, cuts),
            cuts=cuts,
            is_redacted=is_redacted,
            value_hash=hash_inside_cuts(data, cuts, config.secret),
            file_stamp=file_stamps.get(url, ""),
        )
        origins.append(origin.encode())
    return batch.with_metadata(origin=arrays.replace_values(batch.metadata[ORIGIN], rows, origins))


def _get_file_stamps(
    batch: Batch, raw_batch: Batch, input_files: Mapping[str, InputFile]
) -> dict[str, str]:
    """Return, by raw URL, the stamps of the files whose names were redacted."""
    urls = pa.table({"raw": raw_batch.metadata["file"], "stored": batch.metadata["file"]})
    urls = urls.filter(pc.not_equal(urls["raw"], urls["stored"]))
    return {
        pair["raw"]: input_files[pair["raw"]].rename_stamp
        for pair in urls.group_by(["raw", "stored"], use_threads=False).aggregate([]).to_pylist()
        if PurePosixPath(pair["raw"]).name != PurePosixPath(pair["stored"]).name
    }


def _locate_values(data: bytes, value_counts: Counter[str]) -> Ranges | None:
    """Return the ranges of the values in `data`.

    Return None if a value occurs less often than in `value_counts`, as after normalisation.
    """
    ranges = []
    for value, expected_count in value_counts.items():
        occurrences = find_occurrences(data, value)
        if len(occurrences) < expected_count:
            return None
        ranges += occurrences
    return merge_ranges(ranges)


def _locate_removed_words(data: bytes, stored_text: str) -> list[tuple[int, int]]:
    """Return the ranges of consecutive words in `data` that `stored_text` lacks."""
    stored_words = set(_WORD_PATTERN.findall(stored_text.encode().lower()))
    ranges: list[tuple[int, int]] = []
    is_previous_removed = False
    for word_match in _WORD_PATTERN.finditer(data.lower()):
        is_removed = word_match[0] not in stored_words
        if is_removed:
            start = ranges.pop()[0] if is_previous_removed else word_match.start()
            ranges.append((start, word_match.end()))
        is_previous_removed = is_removed
    return ranges
