"""Builds a `Batch` from parsed rows: their `id` and `text`, and their source, key and version."""

from pathlib import PurePosixPath
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.json import encode
from numpy.typing import NDArray

from sievework.config import Config
from sievework.config.models import Input
from sievework.pipelines.batch import METADATA_SCHEMA, Batch
from sievework.pipelines.read import fields, times
from sievework.pipelines.read.mapping import SchemaMapper
from sievework.pipelines.read.requirements import InputRequirements
from sievework.pipelines.text.hashing import hash_texts
from sievework.pipelines.text.record_model import PROSE_FIELDS, RecordModel
from sievework.store import arrays, columns, ledger
from sievework.store.arrays import Mask
from sievework.store.json_values import decode_rows
from sievework.store.tables import TEXT_PARTS

_DELETE_OPERATIONS = ["delete", "deleted", "d", "del", "remove", "removed", "true", "1", "删除"]


class RowError(Exception):
    """A row that aborts the run. `line` is relative to the start of the row's split."""

    def __init__(self, url: str, line: int, message: str) -> None:
        self.url, self.line, self.message = url, line, message


def build_batch(
    table: pa.Table, metadata: pa.Table, config: Config, requirements: InputRequirements
) -> Batch:
    """Map the parsed rows in `table` to the corpus schema, and quarantine the invalid ones.

    `metadata` has each row's file and line, and the verdict of the rows that did not parse.
    """
    settings, model = config.input, RecordModel.from_config(config)
    required_fields = [settings.text, settings.id, settings.source, *requirements.required_fields]
    optional_fields = [*filter(None, [settings.op]), *requirements.optional_fields]
    mapper = SchemaMapper(table, settings, model)
    mapper.unify_field_names(PROSE_FIELDS.keys() - {TEXT_PARTS}, model.find_chat_rows(table))
    mapper.unify_field_names([*optional_fields, *required_fields])
    table = mapper.table

    keys = _get_nonempty_texts(table, config.key_field)
    rows = mapper.make_rows(pc.coalesce(_get_nonempty_texts(table, settings.id), keys))
    if settings.without_text:
        rows = columns.set_columns(rows, text=rows["text"].fill_null(""))
    batch = Batch(rows, columns.conform_table(metadata, METADATA_SCHEMA), model=model)
    batch = batch.with_metadata(
        source=_infer_sources(_get_nonempty_texts(table, settings.source), batch),
        layout=mapper.layouts,
        size=pc.binary_length(cast("pa.StringArray", batch.text)),
        key=hash_texts(keys, 16, config.secret),
        match=_hash_must_match_fields(table, config),
    )
    has_key, is_delete = arrays.to_mask(keys.is_valid()), _find_deletes(table, settings.op)
    batch = quarantine_rows(
        batch, table, is_delete & ~has_key, "no_key", "It is a delete without a key."
    )
    if settings.updated_at:
        batch = _add_versions(batch, table, has_key, settings)
    if requirements.needs_update_times:
        seconds, nanoseconds = (
            batch.metadata["seconds"].cast(pa.float64()),
            batch.metadata["nanoseconds"],
        )
        batch = batch.with_metadata(time=pc.add(seconds, pc.divide(nanoseconds, 1e9)))
    batch = batch.reject(is_delete, ledger.DELETE)
    lacks_text, detail = batch.text.is_null(), f"Its {settings.text} is missing or null."
    return quarantine_rows(batch, table, arrays.to_mask(lacks_text), "no_text", detail)


def quarantine_rows(batch: Batch, table: pa.Table, mask: Mask, reason: str, detail: str) -> Batch:
    """Quarantine the undecided rows in `mask`, and keep their values from `table` as JSON."""
    mask = mask & batch.undecided
    if not mask.any():
        return batch
    rows = decode_rows(table.filter(mask), omit_absent_keys=True)
    raw_rows = [encode(row, order="sorted") for row in rows]
    batch = batch.with_metadata(
        raw=arrays.replace_values(batch.metadata["raw"], np.flatnonzero(mask), raw_rows)
    )
    return batch.reject(mask, reason, ledger.QUARANTINED, detail=detail)


def _get_texts(table: pa.Table, field: str | None) -> pa.Array[Any]:
    return fields.cast_to_text(fields.find_column(table, field))


def _get_nonempty_texts(table: pa.Table, field: str | None) -> pa.Array[Any]:
    return fields.nullify_empty_strings(_get_texts(table, field))


def _find_deletes(table: pa.Table, operation_field: str | None) -> Mask:
    operations = pc.utf8_lower(pc.utf8_trim_whitespace(_get_texts(table, operation_field)))
    return arrays.is_in(operations, _DELETE_OPERATIONS)


def _infer_sources(declared_sources: pa.Array[Any], batch: Batch) -> pa.Array[Any]:
    """Return each row's source, which defaults to the name of its file's directory."""
    urls = arrays.combine_chunks(batch.metadata["file"]).dictionary_encode()
    directories = [PurePosixPath(url).parent.name for url in urls.dictionary.to_pylist()]
    default_sources: pa.Array[Any] = pa.array(directories, pa.string()).take(urls.indices)
    sources: pa.Array[Any] = pc.coalesce(declared_sources, default_sources)
    # A row that did not parse most likely has the source of the nearest parsed row of its file.
    parsed_rows, file_indices = np.flatnonzero(batch.undecided), urls.indices.to_numpy()
    if len(parsed_rows) in (0, len(batch)):
        return sources
    rows = np.arange(len(batch))
    previous_rows = parsed_rows[np.maximum(parsed_rows.searchsorted(rows, "right") - 1, 0)]
    next_rows = parsed_rows.take(parsed_rows.searchsorted(rows), mode="clip")
    nearest_rows = np.where(file_indices[previous_rows] == file_indices, previous_rows, next_rows)
    return sources.take(np.where(file_indices[nearest_rows] == file_indices, nearest_rows, rows))


def _hash_must_match_fields(table: pa.Table, config: Config) -> pa.Array[Any] | NDArray[np.uint64]:
    """Return a hash of each row's `dedup.must_match` fields, or nulls if none are configured."""
    values = [_get_texts(table, field) for field in config.dedup.must_match]
    if not values:
        return pa.nulls(len(table), pa.uint64())
    joined_values = pc.binary_join_element_wise(*values, "\0", null_handling="replace")
    return arrays.to_matrix(hash_texts(joined_values, 8, config.secret), np.uint64)[:, 0]


def _add_versions(batch: Batch, table: pa.Table, has_key: Mask, settings: Input) -> Batch:
    """Parse `input.updated_at` into the metadata. Quarantine rows in `has_key` that lack it."""
    texts = _get_texts(table, settings.updated_at)
    distinct_texts = texts.dictionary_encode()
    seconds, nanoseconds = [], []
    for text in distinct_texts.dictionary.to_pylist():
        try:
            time = times.parse_nanoseconds(text, settings.day_first)
        except times.AmbiguousDateError:
            (metadata,) = batch.metadata.slice(texts.index(text).as_py(), 1).to_pylist()
            raise RowError(
                metadata["file"], metadata["line"], times.AMBIGUOUS_DATE_MESSAGE
            ) from None
        seconds.append(None if time is None else time // times.NANOSECONDS_PER_SECOND)
        nanoseconds.append(None if time is None else time % times.NANOSECONDS_PER_SECOND)
    batch = batch.with_metadata(
        seconds=pa.array(seconds, pa.int64()).take(distinct_texts.indices),
        nanoseconds=pa.array(nanoseconds, pa.int64()).take(distinct_texts.indices),
    )
    lacks_version = has_key & arrays.to_mask(batch.metadata["seconds"].is_null())
    detail = f"Its {settings.updated_at} is missing, or is not a time or a number."
    return quarantine_rows(batch, table, lacks_version, "bad_updated_at", detail)
