"""Settings of the steps for finance, medicine and scholarship."""

import re
from typing import Annotated, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, model_validator

from sievework.config.duplicates import Semantic
from sievework.config.prompts import Llm
from sievework.config.section import AbsolutePath, Lines, Section, Share, Switch


def _validate_time_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except ZoneInfoNotFoundError, OSError:
        raise ValueError(f"{name} is not a time zone, such as Asia/Shanghai") from None


def _validate_format(name: str) -> str:
    if not re.fullmatch(r"isin|lei|currency|timestamp|decimal\(\d{1,2}\)", name.lower()):
        raise ValueError(f"{name} is not isin, lei, currency, timestamp or decimal(PLACES)")
    return name.lower()


Zone = Annotated[str, AfterValidator(_validate_time_zone)]


class Terms(Section):
    release: AbsolutePath = Field(
        description="A directory with an RF2 release, or a CSV file with the columns `concept`, "
        "`term` and optionally `active`."
    )
    kinds: Lines = Field(
        default=("disorder", "finding", "procedure", "substance", "product", "medicinal product"),
        description="The semantic tags of the RF2 concepts to map to.",
    )
    fields: Lines = Field(
        default=(),
        description="Columns, such as a diagnosis, whose whole value is one phrase to map.",
    )
    encoder: Annotated[str | None, Switch] = Field(
        default=Semantic.model_fields["model"].default,
        description="The embedding model for phrases that are not in the dictionary. With "
        "`false`, only the dictionary is used.",
    )
    confidence: Share = Field(
        default=0.85,
        description="Minimum confidence of a mapping. Below it, `terms.llm` checks the candidate,"
        " or the record is tagged `term_review`.",
    )
    llm: Annotated[Llm | None, Switch] = None


class Ticks(Section):
    symbol: str = Field(default="symbol", description="The field with the instrument's symbol.")
    time: str = Field(
        default="time",
        description="The field with the trade's time, as a date and time or a Unix time.",
    )
    price: str = Field(
        default="price",
        description="The field with the price. A window's price is that of its last trade.",
    )
    volume: str = Field(
        default="volume",
        description="The field with the volume. A window's volume is the sum of its trades.",
    )
    window_ms: int = Field(default=50, ge=1, description="The length of a window in milliseconds.")
    history: int = Field(
        default=200,
        ge=2,
        le=100_000,
        description="The number of earlier windows with trades that a window is compared with.",
    )
    sigmas: float = Field(
        default=3,
        gt=0,
        description="A return more than this many standard deviations from the history's mean is "
        "a price move.",
    )
    percentile: float = Field(
        default=99.5,
        gt=0,
        le=100,
        description="A volume above this percentile of the history is a spike.",
    )


class Market(Section):
    ticks: Annotated[Ticks | None, Switch] = Field(
        default_factory=Ticks,
        description="Align and flag trades. Turn it off for reports that only need "
        "`market.formats`.",
    )
    zones: dict[str, Zone] = Field(
        default={},
        description="The time zone of each source, for times without one, such as `{sse: "
        "Asia/Shanghai}`.",
    )
    zone: Zone | None = Field(
        default=None,
        description="The time zone of all other sources. While it is unset, a time without a zone"
        " stops the run.",
    )
    formats: dict[str, Annotated[str, AfterValidator(_validate_format)]] = Field(
        default={},
        description="Fields to check and repair: `isin`, `lei`, `currency`, `timestamp` or "
        "`decimal(2)`.",
    )

    @model_validator(mode="after")
    def _validate_ticks_or_formats(self) -> Self:
        if not (self.ticks or self.formats):
            raise ValueError("without market.ticks, give market.formats")
        return self


class Citations(Section):
    references: str = Field(
        default="references",
        description="The field with the keys that a document cites. LaTeX citations count too.",
    )
    key: str = Field(default="id", description="The field by which a document is cited.")
    date: str = Field(
        default="date", description="The field with the publication date: a day, a month or a year."
    )
    decay: float = Field(
        default=0.02,
        ge=0,
        description="An edge's weight is its citation count times exp(-decay x days between the "
        "documents).",
    )


class Arbitration(Section):
    key: str = Field(
        description="The field that all versions of an entity share. `input.updated_at` gives "
        "their times."
    )
    quality: dict[str, Share] = Field(
        default={}, description="The quality of each source, from 0 to 1."
    )
    default_quality: Share = Field(
        default=1, description="The quality of a source that `quality` does not list."
    )
    decay_seconds: float = Field(
        default=300,
        gt=0,
        description="A version's weight is its source's quality times exp(-age / decay_seconds). "
        "Age is measured from the newest version.",
    )
    least_weight: Share = Field(default=0.05, gt=0, description="Minimum weight of a version.")
    quorum: Share = Field(
        default=0.6,
        description="The heaviest versions that together reach this share of the weight decide "
        "each field. Other versions only fill missing values.",
    )
    measurements: Lines = Field(
        default=(), description="Fields whose merged value is the weighted mean."
    )
