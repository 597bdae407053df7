"""Reads a terminology: a SNOMED CT release in RF2, or a table."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sievework.config import Config
from sievework.config.domains import Terms
from sievework.config.models import Input
from sievework.errors import UsageError
from sievework.pipelines.read.listing import list_inputs
from sievework.pipelines.read.reader import read_file_rows
from sievework.store import arrays

_FULL_NAME_TYPE_ID = "900000000000003001"
_NAME_AND_TAG = re.compile(r"(.*?)(?: \(([^()]+)\))?", re.S)
_CONCEPT_COLUMNS = ("concept", "concept_id", "conceptid", "code", "sctid", "id")


class Term(NamedTuple):
    text: str
    concept: str
    active: bool  # whether `concept` is active


def read_terms(settings: Terms) -> list[Term]:
    is_rf2 = Path(settings.release).is_dir()
    terms = sorted(
        set(_read_rf2_terms(settings) if is_rf2 else _read_table_terms(settings.release))
    )
    if not any(term.active for term in terms):
        raise UsageError(f"terms.release: {settings.release} has no active concept of terms.kinds.")
    return terms


def _read_table_terms(path: str) -> Iterator[Term]:
    config = Config(input=Input(text="term"))
    for file in list_inputs([path], config.input).files:
        for line, row in read_file_rows(file, config):
            cells = {
                name.strip().lower(): str(value).strip()
                for name, value in row.items()
                if value is not None
            }
            concept = next(filter(None, map(cells.get, _CONCEPT_COLUMNS)), "")
            if not cells.get("term") or not concept or re.fullmatch(r"(?i)[\d.]+e\+\d+", concept):
                raise UsageError(
                    f"{path}, line {line} needs a `term`, and a `concept` that no spreadsheet "
                    "has rounded."
                )
            is_inactive = cells.get("active", "").lower() in ("0", "false", "no", "n", "inactive")
            yield Term(cells["term"], concept, not is_inactive)


def _read_current_rows(directory: str, component: str, names: Sequence[str]) -> Any:
    """Return the newest row of each `component`, across editions and extensions."""
    paths = sorted(Path(directory).rglob(f"sct2_{component}_*.txt"))
    if not paths:
        raise UsageError(f"terms.release: {directory} has no file sct2_{component}_*.txt.")
    snapshots = {path.name for path in paths if "Snapshot" in path.name}
    types = dict.fromkeys(["id", "effectiveTime", "active", *names], pa.string())
    convert_options = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
    tables = []
    for path in paths:
        if "Full" in path.name and path.name.replace("Full", "Snapshot") in snapshots:
            continue
        try:
            parse_options = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False)
            tables.append(
                pyarrow.csv.read_csv(
                    path, parse_options=parse_options, convert_options=convert_options
                )
            )
        except pa.ArrowException as error:
            raise UsageError(f"{path} is not in RF2: {error}") from None
    rows = pa.concat_tables(tables).sort_by([("effectiveTime", "descending")])
    return rows.take(pc.index_in(rows["id"].unique(), rows["id"]))


def _read_rf2_terms(settings: Terms) -> Iterator[Term]:
    concepts = _read_current_rows(settings.release, "Concept", [])
    active_concepts = set(
        concepts["id"].filter(arrays.is_in(concepts["active"], ["1"])).to_pylist()
    )
    rows = _read_current_rows(settings.release, "Description", ["conceptId", "typeId", "term"])
    rows = rows.filter(arrays.is_in(rows["active"], ["1"])).select(["conceptId", "typeId", "term"])
    terms = []
    has_selected_tag: dict[str, bool] = {}
    for concept, type_id, text in zip(*rows.to_pydict().values(), strict=True):
        if type_id == _FULL_NAME_TYPE_ID and (parts := _NAME_AND_TAG.fullmatch(text)):
            text = parts[1]
            has_selected_tag[concept] = has_selected_tag.get(concept) or parts[2] in (
                None,
                *settings.kinds,
            )
        terms.append(Term(text, concept, concept in active_concepts))
    return (term for term in terms if has_selected_tag.get(term.concept, True))
