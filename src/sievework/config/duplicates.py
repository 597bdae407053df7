"""Settings of the dedup methods and of the keep policy."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sievework.config.section import Lines, Section, Switch

Cosine = Annotated[float, Field(ge=0.7, le=1)]


class Near(Section):
    threshold: float = Field(
        default=0.85,
        ge=0.5,
        le=1,
        description="Minimum estimated Jaccard similarity of a near duplicate.",
    )
    shingle: int = Field(default=5, ge=1, le=32, description="The number of tokens in a shingle.")


class SimHash(Section):
    distance: int = Field(
        default=3,
        ge=0,
        le=6,
        description="Maximum Hamming distance between the 64-bit hashes of two duplicates.",
    )


class Passages(Section):
    min_words: int = Field(
        default=10,
        ge=3,
        description="Minimum word count of a paragraph that is eligible for removal. Two Chinese "
        "characters count as one word.",
    )
    block_words: int = Field(
        default=40,
        ge=0,
        le=1000,
        description="Also remove repeated runs of sentences with at least this many words, "
        "regardless of wrapping or quoting. 0 disables this.",
    )


class Semantic(Section):
    model: str = Field(
        default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        description="A sentence-transformers model, by name or directory. `all-MiniLM-L6-v2` "
        "suits an English-only corpus.",
    )
    threshold: Cosine = Field(
        default=0.92,
        description="Minimum cosine similarity of two duplicates. They must also agree in "
        "amounts, dates and negations.",
    )
    thresholds: dict[str, Cosine] = Field(
        default={},
        description="Thresholds for individual sources, such as `{notes: 0.97}`. A pair uses the "
        "higher of its two.",
    )
    level: Literal["document", "paragraph"] = Field(
        default="document",
        description="Whether to drop records or remove paragraphs. `paragraph` requires "
        "`dedup.passages`.",
    )
    compact: bool = Field(
        default=False,
        description="Store only 64 bits of each vector. Candidates are then embedded again, and "
        "some duplicates are missed.",
    )


class Fields(Section):
    body: Lines = Field(
        default=(),
        description="Additional prose fields. Each must be similar in two duplicates. They form "
        "the text of a row that has none.",
    )
    context: Lines = Field(
        default=(),
        description="Additional fields, such as few-shot examples, that must have the same words "
        "in two duplicates.",
    )
    payload: Lines = Field(
        default=(),
        description="Additional fields, such as a class or an attachment, that must be equal in "
        "two duplicates.",
    )
    metadata: Lines = Field(
        default=(),
        description="Fields to ignore in comparisons. In all four lists, a dotted path selects a "
        "nested field.",
    )

    @model_validator(mode="after")
    def _validate_unique_names(self) -> Self:
        names = [name.strip().casefold() for _, names in self for name in names]
        for name in names:
            if name == "text" or names.count(name) > 1:
                problem = "is always the body" if name == "text" else "is listed twice"
                raise ValueError(f"the field `{name}` {problem}")
        return self


class Dedup(Section):
    fields: Fields = Field(default_factory=Fields)
    simhash: Annotated[SimHash | None, Switch] = Field(
        default=None,
        description="Find near duplicates by SimHash. If `dedup.near` is also on, MinHash "
        "confirms each match.",
    )
    near: Annotated[Near | None, Switch] = Field(
        default_factory=Near,
        description="Find near duplicates by MinHash. Exact duplicates are always dropped.",
    )
    passages: Annotated[Passages | None, Switch] = Field(
        default=None, description="Remove paragraphs and blocks that the corpus already contains."
    )
    semantic: Annotated[Semantic | None, Switch] = Field(
        default=None, description="Find duplicates by meaning. Requires the extra `semantic`."
    )
    keep: Literal["first", "best", "all"] = Field(
        default="first",
        description="Which duplicates to keep: the first, the best within a run, or all, with the"
        " columns `_cluster` and `_weight`.",
    )
    priority: Lines = Field(
        default=(),
        description="For `keep: best`, the sources in order of preference. The quality score "
        "breaks ties.",
    )
    must_match: Lines = Field(
        default=(),
        description="Columns, such as a patient id, on which two records must agree to be "
        "duplicates.",
    )
    protect_numbers: bool = Field(
        default=False,
        description="Records that differ in an amount, a dose, a date or a negation are not "
        "duplicates.",
    )
    identifiers: dict[str, Lines] = Field(
        default={},
        description="Alternative spellings of identifier names: `{user_id: [uid]}` matches "
        "`UID:123L` with `user_id=123`.",
    )

    @model_validator(mode="after")
    def _validate_dependencies(self) -> Self:
        if self.priority and self.keep != "best":
            raise ValueError("dedup.priority needs dedup.keep=best")
        if self.semantic and self.semantic.level == "paragraph" and not self.passages:
            raise ValueError("dedup.semantic.level=paragraph needs dedup.passages=true")
        return self
