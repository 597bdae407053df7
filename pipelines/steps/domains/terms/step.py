"""Adds the column `_concepts`: each record's mentions of the terminology's concepts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config
from sievework.config.domains import Terms
from sievework.config.prompts import Rule
from sievework.pipelines.batch import Batch
from sievework.pipelines.inference.llm.client import ask_model
from sievework.pipelines.read import fields
from sievework.pipelines.steps.domains.terms import similar
from sievework.pipelines.steps.domains.terms.dictionary import Dictionary, Matches
from sievework.pipelines.steps.domains.terms.release import read_terms
from sievework.store import arrays, columns
from sievework.store.file_stamps import cache_by_files

MENTION = pa.schema(
    {
        "field": pa.string(),
        "phrase": pa.string(),
        "start": pa.int64(),
        "concept": pa.string(),  # null unless the status is `mapped`
        "candidate": pa.string(),
        "term": pa.string(),
        "method": pa.string(),
        "confidence": pa.float64(),
        "negated": pa.bool_(),
        "status": pa.string(),  # mapped, review, inactive or rejected
    }
)
_MENTION_WITH_ROW = MENTION.append(pa.field("row", pa.int64()))
VERIFICATION_RULE = Rule(
    name="terminology",
    domain="clinical terminology",
    task="Say whether the phrase, in its context, means the candidate concept.",
    output={"same": {"type": "boolean"}},
)


class Terminology:
    def __init__(self, settings: Terms) -> None:
        terms = read_terms(settings)
        self._dictionary = Dictionary(terms)
        self._similar = similar.TermSearch(settings.encoder, terms) if settings.encoder else None
        entries = self._dictionary.entries
        self._names: dict[str, str] = {}
        for term in terms:  # a concept's longest term is the most specific
            self._names[term.concept] = max(term.text, self._names.get(term.concept, ""), key=len)
        self._entries = pa.table(
            {
                "candidate": [entry[0].concept for entry in entries],
                "term": [self._names[entry[0].concept] for entry in entries],
                "confidence": [1 / len({term.concept for term in entry}) for entry in entries],
                "status": pa.array(
                    [None if entry[0].active else "inactive" for entry in entries], pa.string()
                ),
            }
        )

    def find_mentions(self, texts: pa.Array, field: str) -> pa.Table:
        matches = self._dictionary.find_matches(texts)
        dictionary_mentions = columns.set_columns(
            self._entries.take(matches.entries),
            row=matches.rows,
            phrase=matches.phrases,
            start=matches.starts,
            negated=matches.is_negated,
            method=pa.repeat("dictionary", len(matches.rows)),
        )
        embedding_mentions = pa.Table.from_pylist(
            list(self._match_remaining_phrases(texts, matches, field)), _MENTION_WITH_ROW
        )
        mentions = pa.concat_tables(
            [columns.conform_table(dictionary_mentions, _MENTION_WITH_ROW), embedding_mentions]
        )
        return columns.set_columns(mentions, field=pa.repeat(field, len(mentions)))

    def _match_remaining_phrases(
        self, texts: pa.Array, matches: Matches, field: str
    ) -> Iterator[dict[str, Any]]:
        if field == "text" and not self._similar:
            return
        strings, unmatched_phrases = texts.to_pylist(), []
        # A position combines the row and the character offset, so that `starts` is sorted.
        starts = np.asarray(matches.rows << 32 | matches.starts)
        ends = starts + arrays.to_numpy(pc.utf8_length(matches.phrases))
        for row, text in enumerate(strings):
            field_phrases = [(0, text)] if text and text.strip() else []
            phrases = similar.split_phrases(text or "") if field == "text" else field_phrases
            for start, phrase in phrases:
                position = row << 32 | start
                next_match = ends.searchsorted(position, "right")
                if next_match == len(ends) or starts[next_match] >= position + len(phrase):
                    unmatched_phrases.append((row, start, phrase))
        distinct_phrases = list(dict.fromkeys(phrase for *_, phrase in unmatched_phrases))
        closest_terms = (
            dict(
                zip(
                    distinct_phrases,
                    self._similar.find_closest_terms(distinct_phrases),
                    strict=True,
                )
            )
            if self._similar
            else {}
        )
        for row, start, phrase in unmatched_phrases:
            mention = {
                "row": row,
                "phrase": phrase,
                "start": start,
                "confidence": 0,
                "negated": False,
            }
            if match := closest_terms.get(phrase):
                yield mention | {
                    "candidate": match[0].concept,
                    "term": match[0].text,
                    "confidence": match[1],
                    "method": "embedding",
                    "negated": self._dictionary.is_negated_after(
                        strings[row][max(0, start - 80) : start]
                    ),
                }
            elif field != "text":
                yield mention


load_terminology = cache_by_files(
    lambda settings: filter(None, [settings.release, settings.encoder])
)(Terminology)


def _assign_status(mentions: pa.Table, texts: pa.Array, settings: Terms) -> pa.Table:
    is_confident = arrays.to_numpy(mentions["confidence"]) >= settings.confidence
    status = pc.coalesce(mentions["status"], pc.if_else(is_confident, "mapped", "review"))
    rows = np.flatnonzero(
        arrays.is_in(status, ["review"]) & arrays.to_mask(mentions["candidate"].is_valid())
    )
    if settings.llm and len(rows):
        questions = [
            f"Context: {texts[mention['row']].as_py()[max(0, mention['start'] - 150) :][:300]}\n"
            f"Phrase: {mention['phrase']}\nCandidate: {mention['term']}"
            for mention in mentions.take(rows).to_pylist()
        ]
        answers = ask_model(settings.llm, VERIFICATION_RULE, questions)
        verdicts = [
            "review" if not answer else "mapped" if answer["same"] else "rejected"
            for answer in answers
        ]
        status = arrays.replace_values(status, rows, verdicts)
        methods = [f"{method}+llm" for method in mentions["method"].take(rows).to_pylist()]
        mentions = columns.set_columns(
            mentions, method=arrays.replace_values(mentions["method"], rows, methods)
        )
    concepts = pc.if_else(pc.equal(status, "mapped"), mentions["candidate"], None)
    return columns.set_columns(mentions, status=status, concept=concepts)


def map_terms(batch: Batch, config: Config) -> Batch:
    settings = config.terms
    assert settings
    field_texts = {
        name: fields.cast_to_text(fields.find_column(batch.rows, name)) for name in settings.fields
    }
    parts = []
    for field, texts in {"text": batch.text, **field_texts}.items():
        texts = pc.if_else(batch.undecided, texts, "")
        parts.append(
            _assign_status(load_terminology(settings).find_mentions(texts, field), texts, settings)
        )
    mentions = pa.concat_tables(parts)
    mentions = mentions.take(arrays.to_numpy(mentions["row"]).argsort(kind="stable"))
    rows = arrays.to_numpy(mentions["row"])
    items = arrays.combine_chunks(mentions.select(MENTION.names).to_struct_array())
    offsets = pa.array(rows.searchsorted(np.arange(len(batch) + 1)), pa.int32())
    mention_lists = pa.ListArray.from_arrays(offsets, items)

    def find_rows_with_status(status: str) -> arrays.Mask:
        return (
            np.bincount(rows[arrays.is_in(mentions["status"], [status])], minlength=len(batch)) > 0
        )

    batch = batch.with_new_columns(_concepts=mention_lists).record_change(
        "terms", find_rows_with_status("mapped")
    )
    return batch.tag(find_rows_with_status("review"), "term_review").tag(
        find_rows_with_status("inactive"), "inactive_concept"
    )
