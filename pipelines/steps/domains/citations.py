"""Builds the citation graph, and finds cycles and citations of later documents."""

import re
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config
from sievework.config.domains import Citations
from sievework.errors import UsageError
from sievework.pipelines.batch import Batch
from sievework.pipelines.inference.models import translate_load_errors
from sievework.pipelines.read import fields, times
from sievework.pipelines.read.requirements import InputRequirements
from sievework.pipelines.steps.base import Corpus, CorpusStep, Step
from sievework.pipelines.steps.domains.flags import compute_flag_overlay
from sievework.pipelines.steps.overlay import Overlay
from sievework.store import arrays
from sievework.store.json_values import decode_column

EDGE = pa.struct(
    {"key": pa.string(), "count": pa.int64(), "weight": pa.float64(), "is_later": pa.bool_()}
)
FLAGS = ("_citation_cycle", "_cites_future")
_CITE_COMMAND = re.compile(
    r"\\(?!no)[A-Za-z]{0,9}[Cc]ite[a-z]{0,9}\*?(?:\s?\[[^][]{0,200}\]){0,2}\s?\{([^{}]{1,5000})\}"
)
_COMMENT = re.compile(r"(?m)^[ \t]*%.*")


class CitationsStep(Step[Citations]):
    """Adds the keys that each document cites, and the range of its publication date."""

    key = "citations"
    adds_columns = True

    def apply(self, batch: Batch) -> Batch:
        return read_citations(batch, self.config)

    def get_input_requirements(self) -> InputRequirements:
        settings = self.settings
        return InputRequirements(optional_fields=(settings.key, settings.date, settings.references))


class CitationGraphStep(CorpusStep[Citations]):
    """Weights the citation edges, and flags cycles and citations of later documents."""

    key = "citations"

    def validate(self, *, load_models: bool) -> None:
        with translate_load_errors("of the citation graph", "", "citations"):
            import scipy  # noqa: F401

    def get_added_columns(self) -> pa.Schema:
        return pa.schema({"_citations": pa.list_(EDGE), **dict.fromkeys(FLAGS, pa.bool_())})

    def compute_overlay(self, corpus: Corpus) -> Overlay:
        input_fields = [
            self.settings.key,
            "_cites",
            "_published_from",
            "_published_to",
            "_citations",
        ]
        return compute_flag_overlay(
            corpus, input_fields, FLAGS, partial(analyze_graph, settings=self.settings)
        )


def _parse_references(value: Any) -> list[str]:
    if isinstance(value, list):
        return [str(item).strip() for item in value if item is not None]
    return [
        item.strip(" \t\n\"'[]")
        for item in re.split("[,;|，；]", "" if value is None else str(value))
    ]


def read_citations(batch: Batch, config: Config) -> Batch:
    settings, cited_key_lists = config.citations, []
    assert settings
    references = decode_column(fields.find_values(batch.rows, settings.references))
    for text, reference_list in zip(batch.text.to_pylist(), references, strict=True):
        groups = _CITE_COMMAND.findall(_COMMENT.sub("", text)) if text and "ite" in text else []
        keys = [key.strip() for group in groups for key in group.split(",")]
        inline_keys = set(keys)  # not counted again from `reference_list`
        cited_key_lists.append(
            list(
                filter(
                    None,
                    [
                        *keys,
                        *(
                            key
                            for key in _parse_references(reference_list)
                            if key not in inline_keys
                        ),
                    ],
                )
            )
        )
    dates = fields.cast_to_text(fields.find_column(batch.rows, settings.date)).dictionary_encode()
    try:
        date_ranges = [
            times.parse_period(text, config.input.day_first)
            for text in dates.dictionary.to_pylist()
        ]
    except times.AmbiguousDateError:
        raise UsageError(f"In the field {settings.date}, {times.AMBIGUOUS_DATE_MESSAGE}") from None
    first_days, last_days = (
        pa.array([span and span[bound_index] for span in date_ranges], pa.date32()).take(
            dates.indices
        )
        for bound_index in (0, 1)
    )
    cited_keys_column = pa.array(cited_key_lists, pa.list_(pa.string()))
    batch = batch.with_new_columns(
        _cites=cited_keys_column, _published_from=first_days, _published_to=last_days
    )
    return batch.tag(arrays.to_mask(first_days.is_null()), "undated")


def analyze_graph(documents: pa.Table, settings: Citations) -> dict[str, Any]:
    """Return each document's edges and flags. A duplicate key refers to its first document."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    document_count = len(documents)
    offsets, cited_keys = arrays.split_lists(documents["_cites"])
    keys = cited_keys.dictionary_encode()
    # Sort `keys` by name, so that a document's edge order does not depend on other documents.
    order = pc.sort_indices(keys.dictionary).to_numpy()
    names, ranks = keys.dictionary.take(order), order.argsort().astype(np.int32)
    csr_parts = np.ones(len(keys), int), ranks[keys.indices.to_numpy()], offsets
    counts = csr_array(csr_parts, (document_count, max(1, len(names))))
    counts.sum_duplicates()
    document_keys = fields.cast_to_text(fields.find_column(documents, settings.key))
    citing_rows = np.arange(document_count).repeat(np.diff(counts.indptr))
    cited_rows = arrays.to_numpy(pc.index_in(names, document_keys).fill_null(-1))[counts.indices]
    first_days, last_days = (
        documents[name].cast(pa.int32()).to_numpy().astype(float)
        for name in ("_published_from", "_published_to")
    )
    # The appended NaN is the date of an unknown document, whose index is -1.
    first_days, middle_days = (
        np.append(first_days, np.nan),
        np.append((first_days + last_days) / 2, np.nan),
    )
    weights = counts.data * np.exp(
        -settings.decay * abs(middle_days[citing_rows] - middle_days[cited_rows])
    )
    is_later, is_resolved = first_days[cited_rows] > last_days[citing_rows], cited_rows >= 0
    starts = np.append(0, is_resolved.cumsum())[counts.indptr]
    graph = csr_array(
        (np.ones(starts[-1]), cited_rows[is_resolved], starts), (document_count, document_count)
    )
    components = connected_components(graph, connection="strong")[1]
    in_cycle = np.bincount(components)[components] > 1
    in_cycle[citing_rows[citing_rows == cited_rows]] = True
    parts = [
        names.take(counts.indices),
        counts.data,
        pa.array(weights, from_pandas=True),
        is_later,
    ]
    edges = pa.StructArray.from_arrays(parts, fields=list(EDGE))
    return {
        "_citations": pa.ListArray.from_arrays(counts.indptr, edges),
        "_citation_cycle": in_cycle,
        "_cites_future": np.bincount(citing_rows[is_later], minlength=document_count) > 0,
    }
