"""Propagates Hugging Face's feature types, such as class names, from input files to `data/`."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import pyarrow as pa

from sievework.store.json_values import JSON

Features = dict[str, Any]  # by column name; None if two inputs conflict
_FEATURES_KEY = b"huggingface"
_CONFLICTS_KEY = b"sievework.feature_conflicts"


def read_features(schema: pa.Schema) -> Features:
    """Return the features in the metadata of `schema`. Invalid metadata is ignored."""
    metadata = schema.metadata or {}
    try:
        features = dict(msgspec.json.decode(metadata[_FEATURES_KEY])["info"]["features"])
    except LookupError, TypeError, ValueError:
        features = {}
    return features | dict.fromkeys(msgspec.json.decode(metadata.get(_CONFLICTS_KEY, b"[]")))


def merge_features(inputs: Iterable[Mapping[str, Any]]) -> Features:
    """Merge the features of `inputs`. A column whose features conflict gets None.

    If two inputs name a column's classes differently, neither list is correct for the corpus.
    """
    merged_features: Features = {}
    for features in inputs:
        for name, feature in features.items():
            merged_features[name] = (
                feature if merged_features.get(name, feature) == feature else None
            )
    return merged_features


def attach_features(schema: pa.Schema, features: Features) -> pa.Schema:
    """Return `schema` with `features` as metadata, except for `id`, `text` and JSON columns."""
    typed_columns = {field.name for field in schema if field.type != JSON} - {"id", "text"}
    valid_features = {
        name: feature for name, feature in features.items() if feature and name in typed_columns
    }
    conflicts = sorted(
        name for name, feature in features.items() if not feature and name in typed_columns
    )
    metadata = (
        {_FEATURES_KEY: msgspec.json.encode({"info": {"features": valid_features}})}
        if valid_features
        else {}
    )
    metadata |= {_CONFLICTS_KEY: msgspec.json.encode(conflicts)} if conflicts else {}
    return schema.with_metadata(metadata) if metadata else schema
