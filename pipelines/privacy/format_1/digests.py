"""Selects the rows that may match a digest of format 1, and cleans them as that format did.

The optional steps that have no frozen copy, such as `normalise.dates`, run in their current form.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config, resolve_config
from sievework.errors import UsageError
from sievework.pipelines.batch import Batch
from sievework.pipelines.dedup.fingerprints.texts import fingerprint_texts
from sievework.pipelines.privacy.format_1.fields import redact_fields
from sievework.pipelines.privacy.format_1.normalization import (
    NORMALIZATION_SETTINGS,
    normalize_text,
)
from sievework.pipelines.privacy.format_1.redaction import TextRedactor
from sievework.pipelines.steps.redact.definition import RedactStep
from sievework.pipelines.steps.registry import create_steps
from sievework.pipelines.text.format_1 import list_passages
from sievework.pipelines.text.prose import SEPARATOR, list_prose_columns
from sievework.store import arrays, columns, ledger
from sievework.store.json_values import decode_rows, format_value
from sievework.store.model import Format1Origin
from sievework.store.tables import TEXT_PARTS


class _Candidate(NamedTuple):
    """One way in which format 1 may have rendered a row."""

    row: int
    passages: tuple[str, ...]  # the turns of a chat, or else the text alone
    is_chat: bool


def compute_digests(
    raw_batch: Batch, sizes: frozenset[int], cleaning: str, config: Config
) -> tuple[list[int], list[bytes]]:
    """Return the rows whose text has one of `sizes` in bytes, and their digests under `cleaning`.

    A row occurs once for each way in which format 1 may have rendered and redacted it. `config`
    supplies the secrets, which `cleaning` lacks.
    """
    candidates = list(_list_candidates(raw_batch, sizes))
    if not candidates:
        return [], []
    settings = {"preset": "dedup", **json.loads(cleaning)}
    settings.pop("format", None)
    try:
        return _hash_candidates(raw_batch, candidates, resolve_config(settings), config)
    except UsageError:  # the module of a custom step or the deny file may be missing
        settings["steps"] = []
        if settings.get("redact"):
            settings["redact"]["deny_file"] = None
        return _hash_candidates(raw_batch, candidates, resolve_config(settings), config)


def find_review_aliases(
    batch: Batch, raw_batch: Batch, origins: Sequence[Format1Origin], config: Config
) -> Iterator[tuple[str, str]]:
    """Yield the old and the new digest of rows that were reviewed with another text in format 1."""
    sizes = frozenset(origin.size for origin in origins)
    for cleaning in {origin.cleaning for origin in origins}:
        rows, old_digests = compute_digests(raw_batch, sizes, cleaning, config)
        reviewed_digests = {origin.digest for origin in origins if origin.cleaning == cleaning}
        for row, old_digest in zip(rows, old_digests, strict=True):
            new_digest = batch.metadata["digest"][row].as_py()
            if (
                old_digest.hex() in reviewed_digests
                and new_digest
                and not new_digest.startswith(old_digest[: ledger.TEXT_DIGEST_SIZE])
            ):
                yield old_digest.hex(), new_digest.hex()


def _list_candidates(batch: Batch, sizes: frozenset[int]) -> Iterator[_Candidate]:
    text_column = batch.rows["text"]
    is_candidate = arrays.is_in(pc.binary_length(text_column), sorted(sizes))
    is_candidate |= arrays.to_mask(text_column.is_null()) & arrays.to_mask(batch.text.is_valid())
    indices = np.flatnonzero(is_candidate)
    column_names = ["text", *list_prose_columns(batch.rows, batch.model)]
    rows = decode_rows(batch.rows.select(column_names).take(indices))
    for index, row in zip(indices.tolist(), rows, strict=True):
        if (text := format_value(row.get(TEXT_PARTS)) or row["text"]) is not None:
            variants: set[tuple[str, ...]] = {(text,)}
        else:
            variants = {tuple(list_passages(row, json_depth)) for json_depth in (None, 0, 1)}
        for passages in variants:
            if len(SEPARATOR.join(passages).encode()) in sizes:
                yield _Candidate(index, passages, is_chat=text is None)


def _hash_candidates(
    raw_batch: Batch, candidates: list[_Candidate], stored_config: Config, run_config: Config
) -> tuple[list[int], list[bytes]]:
    """Return a row index and a digest for each candidate under each of up to four redactions."""
    config = stored_config.with_secrets_of(run_config)
    batch = _build_normalized_batch(raw_batch, candidates, config)
    if config.normalise:
        remaining_settings = config.normalise.model_copy(
            update=dict.fromkeys(NORMALIZATION_SETTINGS, False)
        )
        config = config.model_copy(update={"normalise": remaining_settings})
    configs = [config]
    # No deny list is stored, so both the run's list and that of the stored deny file are tried.
    if config.redact != stored_config.redact:
        configs.append(config.model_copy(update={"redact": stored_config.redact}))
    rows: list[int] = []
    digests: list[bytes] = []
    for config_variant in configs:
        has_models = config_variant.redact and (
            config_variant.redact.models or config_variant.redact.llm
        )
        for use_models in (False, True) if has_models else (False,):
            texts = _render_texts(_apply_steps(batch, config_variant, use_models).rows)
            digest_matrix = fingerprint_texts(texts, config_variant.dedup).matrices["digest"]
            rows += [candidate.row for candidate in candidates]
            digests += [digest.tobytes() for digest in digest_matrix]
    return rows, digests


def _build_normalized_batch(
    raw_batch: Batch, candidates: list[_Candidate], config: Config
) -> Batch:
    """Return a row for each candidate, with its normalised passages in `text` or `messages`."""
    texts, chats = [], []
    for _, passages, is_chat in candidates:
        if settings := config.normalise:
            passages = tuple(normalize_text(passage, settings, is_chat) for passage in passages)
        texts.append(None if is_chat else passages[0])
        chats.append(passages if is_chat else None)
    batch = raw_batch.take(np.array([candidate.row for candidate in candidates], np.int64))
    fields = batch.rows.drop_columns(list_prose_columns(batch.rows, batch.model))
    return Batch(_set_passages(fields, texts, chats), batch.metadata)


def _set_passages(
    rows: pa.Table, texts: Sequence[str | None], chats: Sequence[Sequence[str] | None]
) -> pa.Table:
    return columns.set_columns(
        rows, text=pa.array(texts, pa.string()), messages=pa.array(chats, pa.list_(pa.string()))
    )


def _apply_steps(batch: Batch, config: Config, use_models: bool) -> Batch:
    for step in create_steps(config):
        if not isinstance(step, RedactStep):
            batch = step.apply(batch)
        elif use_models:
            # Model output cannot be frozen. The current detectors may find the same spans.
            from sievework.pipelines.steps.redact.step import Redaction

            batch = Redaction(config, decodes_json=False).redact_batch(batch)
        else:
            batch = _redact_batch(batch, TextRedactor(step.settings, config.secret), config)
    return batch


def _redact_batch(batch: Batch, redactor: TextRedactor, config: Config) -> Batch:
    texts = [text and redactor.redact_text(text) for text in batch.rows["text"].to_pylist()]
    chats = [
        turns and list(map(redactor.redact_text, turns))
        for turns in batch.rows["messages"].to_pylist()
    ]
    fields = batch.rows.drop_columns(["text", "messages"])
    if config.input.without_text:
        fields = redact_fields(fields, redactor)
    return Batch(_set_passages(fields, texts, chats), batch.metadata)


def _render_texts(rows: pa.Table) -> pa.Array[Any]:
    """Join the turns of each chat. `Batch.text` would decode turns that format 1 left as JSON."""
    pairs = zip(rows["messages"].to_pylist(), rows["text"].to_pylist(), strict=True)
    texts = [SEPARATOR.join(filter(None, turns)) if turns else text for turns, text in pairs]
    return pa.array(texts, pa.string())
