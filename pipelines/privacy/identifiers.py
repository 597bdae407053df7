"""Prevents unkeyed hashes of redacted ids and keys in a store that has no SIEVEWORK_KEY."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config
from sievework.config.models import KEY_VARIABLE
from sievework.errors import UsageError
from sievework.pipelines.batch import Batch
from sievework.pipelines.text.record_model import fold_name
from sievework.store import arrays


def drop_redacted_document_ids(batch: Batch, raw_batch: Batch, is_document: arrays.Mask) -> Batch:
    """Set the redacted ids of documents to null, so that new ids are generated.

    A document's id is its file name, which is not unique after redaction.
    """
    ids = batch.rows["id"]
    is_redacted = is_document & arrays.to_mask(pc.not_equal(ids, raw_batch.rows["id"]))
    return (
        batch.with_rows(id=arrays.keep_values_where(ids, ~is_redacted))
        if is_redacted.any()
        else batch
    )


def check_identifiers(batch: Batch, is_document: arrays.Mask, config: Config) -> None:
    """Raise UsageError if redaction changed a field that is hashed to find or match records."""
    key_fields = [
        ("input.key", config.input.key),
        ("arbitration.key", config.arbitration.key if config.arbitration else None),
        *(("dedup.must_match", field) for field in config.dedup.must_match),
    ]
    id_fields = [("input.id", config.input.id), ("input.id", "id")]
    redactions = batch.metadata["redactions"]
    _check_fields(redactions, key_fields, config)
    _check_fields(redactions.filter(~is_document), id_fields, config)


def _check_fields(
    redactions: pa.ChunkedArray[Any], fields: Sequence[tuple[str, str | None]], config: Config
) -> None:
    """Raise UsageError if `redactions` affect one of `fields`, pairs of config key and field."""
    spans = arrays.combine_chunks(pc.list_flatten(redactions))
    assert isinstance(spans, pa.StructArray)
    paths = spans.field("field")
    for config_key, field in fields:
        for path in paths.unique().to_pylist():
            if field and _has_overlap(path, "text" if field == config.input.text else field):
                type_name = spans.field("type")[paths.index(path).as_py()].as_py()
                message = (
                    f"The field `{field}` ({config_key}) holds a value of the type {type_name}, "
                    "and an unkeyed hash of it would confirm a guess. Create a secret with "
                    f"`export {KEY_VARIABLE}=$(openssl rand -hex 32)`, and use it for every "
                    "command. If the value is not an identifier, add its type to redact.keep."
                )
                if config.hashes_fields:
                    message += " A store that has checkpoints then needs --mode full."
                raise UsageError(message)


def _has_overlap(path: str, other_path: str) -> bool:
    """Return whether the dotted paths are equal, or one is a prefix of the other."""
    shorter_path, longer_path = sorted(
        (f"{fold_name(path)}.", f"{fold_name(other_path)}."), key=len
    )
    return longer_path.startswith(shorter_path)
