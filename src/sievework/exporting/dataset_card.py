"""Generates an export's README.md, from which Hugging Face `datasets` reads its configuration."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import yaml

from sievework.store.checkpoint import Checkpoint
from sievework.store.json_values import JSON


def make_card(checkpoint: Checkpoint, extension: str, json_schema: pa.Schema | None) -> str:
    """Return the dataset card for the export of `checkpoint` to files with `extension`.

    The card may be published, so it contains no path, source, list or pattern of the user's.
    JSON Lines need `json_schema`, because `datasets` would infer one from the first rows alone.
    """
    data_files = [{"split": "train", "path": f"train-*.{extension}"}]
    header: dict[str, Any] = {
        "configs": [{"config_name": "default", "data_files": data_files}],
        "tags": ["sievework"],
    }
    if json_schema:
        header["dataset_info"] = {"features": _describe_fields(json_schema)}
    config, entry = checkpoint.config, checkpoint.entry
    near = config.dedup.near
    near_clause = (
        f", and near duplicates from a Jaccard similarity of {near.threshold}," if near else ""
    )
    return (
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n"
        f"# Checkpoint {checkpoint.id}\n\n"
        f"{checkpoint.kept_count:,} records, as of {entry.time:%Y-%m-%d %H:%M} UTC, "
        f"made by Sievework "
        f"{entry.version} with the preset `{config.preset}`. Exact duplicates{near_clause} were "
        "removed.\n\n"
        "`text` is the content, `id` the input's name for the record, and `_record` its number in "
        f"the store. The config's fingerprint is `{checkpoint.snapshot.config_fingerprint}`.\n"
    )


def _describe_fields(fields: Iterable[pa.Field[Any]]) -> list[dict[str, Any]]:
    return [{"name": field.name, **_describe_type(field.type)} for field in fields]


def _describe_type(data_type: pa.DataType) -> dict[str, Any]:
    """Return the `datasets` feature for values of `data_type` that are written as JSON."""
    if pa.types.is_list(data_type):
        return {"list": _describe_type(data_type.value_type)}
    if pa.types.is_struct(data_type):
        return {"struct": _describe_fields(data_type)}
    if data_type == JSON or pa.types.is_map(data_type):
        return {"dtype": "json"}
    if pa.types.is_floating(data_type):
        return {"dtype": "float64"}
    is_native = pa.types.is_integer(data_type) or data_type in (pa.bool_(), pa.null())
    return {"dtype": str(data_type) if is_native else "string"}
