"""The root of the config, its general sections, and the presets."""

import codecs
import hashlib
import json
import os
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, PrivateAttr, field_validator, model_validator

from sievework.config.cleaning import CustomStep, Filters, Normalise
from sievework.config.domains import Arbitration, Citations, Market, Terms
from sievework.config.duplicates import Dedup
from sievework.config.evidence import Bounds, MetricName, Metrics, Report
from sievework.config.prompts import Prompts
from sievework.config.redaction import FINANCE_TYPES, MEDICAL_TYPES, Redact
from sievework.config.section import Section, Share, Switch

Format = Literal["json", "csv", "parquet", "arrow", "text", "html", "warc"]


KEY_VARIABLE = "SIEVEWORK_KEY"
DENY_HASH, DENY_COUNT = "redact.deny", "redact.deny count"  # keys of `Config.secret_hashes`


def read_secret() -> bytes:
    key = os.environ.get(KEY_VARIABLE)
    return hashlib.sha256(os.fsencode(key)).digest() if key else b""


def _compute_pbkdf2_hash(secret: bytes) -> str:
    return hashlib.pbkdf2_hmac("sha256", secret, b"sievework mark", 10_000, 2).hex()


def hash_deny_list(values: Iterable[str]) -> str:
    return _compute_pbkdf2_hash("\n".join(sorted(values)).encode())


class Input(Section):
    text: str = Field(
        default="text",
        description="The field that holds the text. It is stored as `text`. A dotted path selects"
        " a nested field.",
    )
    without_text: str | None = Field(
        default=None,
        description="For rows that have no text: a field that all of them have. Their fields are "
        "rendered as their text.",
    )
    id: str = Field(
        default="id",
        description="The field that identifies a record. It is stored as `id`, and generated "
        "where it is missing.",
    )
    source: str = Field(
        default="source",
        description="The field that summaries and guards group by. If it is missing, the name of "
        "the file's directory is used.",
    )
    key: str | None = Field(
        default=None,
        description="A field that is equal in every version of a record. Without it, no row "
        "replaces another.",
    )
    updated_at: str | None = Field(
        default=None,
        description="A field that orders versions: an ISO 8601 time, a Unix time or a counter.",
    )
    op: str | None = Field(
        default=None,
        description="A field whose value `delete` (or `d`, `deleted`, `remove`, true) marks a row"
        " that deletes its key.",
    )
    day_first: bool | None = Field(
        default=None,
        description="Whether `01/02/2024` in `updated_at` is 1 February. While this is unset, an "
        "ambiguous date stops the run.",
    )
    format: Format | None = Field(
        default=None, description="Read every file in this format, regardless of its extension."
    )
    encoding: str = Field(
        default="utf-8",
        description="The encoding of text files that are not in UTF-8 or UTF-16, such as "
        "`gb18030` or `big5`.",
    )
    max_record_bytes: ByteSize = Field(
        default=ByteSize(64 << 20),
        ge=1,
        le=1 << 30,
        description="Maximum size of a record. A larger one stops the run.",
    )
    max_expansion: int = Field(
        default=1000,
        ge=1,
        description="Maximum decompression ratio. A file that exceeds it and 256 MiB stops the "
        "run.",
    )

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"{name} is not an encoding that Python knows") from None

    @model_validator(mode="after")
    def _validate_op(self) -> Self:
        if self.op and not self.key:
            raise ValueError("input.op needs input.key, which says what a row deletes")
        return self


class Guard(Section):
    min_rows: int = Field(
        default=20,
        ge=1,
        description="Minimum number of rows that a source must lose before a guard can hold a run"
        " back.",
    )
    quarantined: Share = Field(
        default=0.1,
        description="Maximum increase of a source's quarantined share over its usual share.",
    )
    filtered: Share = Field(
        default=0.25,
        description="Maximum increase of a source's filtered share over its usual share.",
    )
    filtered_at_first: Share = Field(
        default=0.75,
        description="Maximum filtered share in a store's first run, when there is no usual share "
        "yet.",
    )
    near_duplicates: Share = Field(
        default=0.9,
        description="Maximum share of a source's new rows that are near duplicates of each other.",
    )
    metrics: dict[MetricName, Bounds] = Field(
        default={},
        description="Bounds on metrics, such as `{repetition: {max: 0.008}}`, for the run and for"
        " each source.",
    )

    def exceeds_duplicate_limit(self, duplicate_count: int, row_count: int) -> bool:
        return (
            duplicate_count >= self.min_rows and duplicate_count > self.near_duplicates * row_count
        )


class Tuning(Section):
    shards: int | None = Field(
        default=None,
        ge=1,
        le=256,
        description="The number of shard actors. The default depends on the cluster and on the "
        "size of the dedup state.",
    )
    batch_bytes: ByteSize = Field(
        default=ByteSize(24 << 20),
        ge=1,
        le=512 << 20,
        description="Input bytes per task, and therefore per output file.",
    )


class Config(Section):
    preset: Literal["dedup", "standard", "pretrain", "finance", "medical"] = Field(
        default="standard", description="The set of steps and settings to start from."
    )
    input: Input = Field(default_factory=Input)
    normalise: Annotated[Normalise | None, Switch] = None
    filter: Filters = Field(default_factory=Filters)
    steps: tuple[CustomStep, ...] = Field(
        default=(),
        description="Your custom steps, each as `module:function`. They run after the filters.",
    )
    quality_score: bool = Field(
        default=False, description="Add the column `quality_score`, from 0 to 1."
    )
    redact: Annotated[Redact | None, Switch] = None
    prompts: Annotated[Prompts | None, Switch] = Field(
        default=None,
        description="Cleaning rules that a language model applies. It is sent redacted text, and "
        "its output is redacted again.",
    )
    terms: Annotated[Terms | None, Switch] = Field(
        default=None, description="Map clinical phrases to concepts."
    )
    market: Annotated[Market | None, Switch] = Field(
        default=None, description="Repair report fields, and align and flag trades."
    )
    citations: Annotated[Citations | None, Switch] = Field(
        default=None,
        description="Build and check the citation graph. Requires the extra `citations`.",
    )
    arbitration: Annotated[Arbitration | None, Switch] = Field(
        default=None, description="Merge the versions of one key from several sources."
    )
    dedup: Dedup = Field(default_factory=Dedup)
    metrics: Metrics = Field(default_factory=Metrics)
    report: Report = Field(default_factory=Report)
    guard: Guard = Field(default_factory=Guard)
    tuning: Tuning = Field(default_factory=Tuning)
    _secret: bytes = PrivateAttr(default_factory=read_secret)  # pickled for workers

    @model_validator(mode="after")
    def _validate_step_combination(self) -> Self:
        if self.arbitration and (self.input.key or not self.input.updated_at):
            raise ValueError("arbitration needs input.updated_at, and replaces input.key")
        if self.dedup.keep != "first" and (self.arbitration or self.market):
            raise ValueError("arbitration and market need dedup.keep=first")
        return self

    @property
    def implied_settings(self) -> dict[str, Any]:
        """The settings that the enabled steps need, unless the user overrides them."""
        settings: dict[str, Any] = {}
        if self.terms:
            settings |= {"normalise.dates": True, "normalise.units": True}
        if market := self.market:
            field = market.ticks.price if market.ticks else next(iter(market.formats))
            settings |= {"input.without_text": field, "dedup.near": False}
        if self.arbitration:
            settings["input.without_text"] = self.arbitration.key
        return settings | (
            {"filter.empty": False}
            if settings.get("input.without_text") or self.input.without_text
            else {}
        )

    @property
    def secret(self) -> bytes:
        return self._secret

    def with_secrets_of(self, other: Config) -> Config:
        """Return a copy with the secret and the deny list of `other`, which are never stored."""
        deny_list = other.redact.deny if other.redact else ()
        config_copy = self.model_copy(
            update={"redact": self.redact and self.redact.model_copy(update={"deny": deny_list})}
        )
        config_copy._secret = other.secret
        return config_copy

    @property
    def key_field(self) -> str | None:
        return self.arbitration.key if self.arbitration else self.input.key

    @property
    def hashes_fields(self) -> bool:
        return bool(self.input.key or self.arbitration or self.dedup.must_match)

    @property
    def secret_hashes(self) -> dict[str, str]:
        """Short hashes of the secret and the deny list, by which a store detects their change."""
        denied_values = set(self.redact.deny) if self.redact else set()
        uses_key = self.hashes_fields or (self.redact and self.redact.uses_key)
        hashes = (
            {KEY_VARIABLE: _compute_pbkdf2_hash(self.secret)} if uses_key and self.secret else {}
        )
        if denied_values:
            hashes |= {
                DENY_HASH: hash_deny_list(denied_values),
                DENY_COUNT: str(len(denied_values)),
            }
        return hashes

    @property
    def fingerprint(self) -> str:
        """The hash of all settings that can change a record or its verdict."""
        settings_json = self.model_dump_json(exclude={"metrics", "report", "guard", "tuning"})
        return hashlib.sha256(settings_json.encode()).hexdigest()

    def serialize_read_settings(self) -> str:
        """Return, as JSON, the settings that select a record's text when it is read."""
        included_fields = {"input": {"text"}, "dedup": {"fields"}}
        return json.dumps(self.model_dump(mode="json", include=included_fields))

    def serialize_cleaning_settings(self, store_format: int, with_field_names: bool = True) -> str:
        """Return, as JSON, the settings that determine a digest under `store_format`."""
        field_names = {"id", "source", "key", "updated_at", "op"} if with_field_names else set()
        full_sections = dict.fromkeys(("normalise", "steps", "redact", "prompts", "market"), True)
        included_fields: dict[str, Any] = {
            **full_sections,
            "dedup": {"identifiers", "fields"},
            "input": {"without_text", *field_names},
        }
        return json.dumps(
            self.model_dump(mode="json", include=included_fields) | {"format": store_format}
        )


_STANDARD_SETTINGS = {
    "normalise": True,
    "filter.empty": True,
    "filter.garbled": True,
    "redact": True,
}
_REGULATED_SETTINGS = {**_STANDARD_SETTINGS, "redact.models": True, "dedup.protect_numbers": True}
PRESETS: dict[str, dict[str, Any]] = {
    "dedup": {},
    "standard": _STANDARD_SETTINGS,
    "pretrain": {
        **_STANDARD_SETTINGS,
        "normalise.templates": True,
        "filter.http_status": True,
        "filter.length": True,
        "filter.language": True,
        "filter.quality": True,
        "filter.repetition": True,
        "filter.headings": True,
        "dedup.passages.block_words": 0,
    },
    "finance": {
        **_REGULATED_SETTINGS,
        "redact.types": FINANCE_TYPES,
        "metrics.policies": "glba,pci-dss",
    },
    "medical": {**_REGULATED_SETTINGS, "redact.types": MEDICAL_TYPES, "metrics.policies": "hipaa"},
}

# A change to one of these config keys invalidates the stored record fingerprints.
FINGERPRINT_KEYS = ("dedup", "input.key", "input.updated_at", "market", "citations", "arbitration")
