"""Settings of redaction."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sievework.config.prompts import Llm
from sievework.config.section import Lines, Section, Switch

RULE_TYPES = (
    *("EMAIL", "PHONE", "CARD", "IBAN", "ACCOUNT", "SSN", "ID_NUMBER", "PASSPORT", "PLATE"),
    *("IP_ADDRESS", "SECRET", "MRN", "INSURANCE", "BIRTH_DATE", "ADDRESS", "NAME"),
)
FINANCE_TYPES = (*RULE_TYPES, "PLACE", "INSTITUTION", "CODE")
MEDICAL_TYPES = (*FINANCE_TYPES, "DATE", "AGE", "URL", "DEVICE")
DENIED = "DENIED"
_CONTEXT_DEPENDENT_TYPES = (
    "NAME",
    "ACCOUNT",
    "PASSPORT",
    "MRN",
    "INSURANCE",
    "BIRTH_DATE",
)  # no fixed format

Strategy = Literal["placeholder", "pseudonym", "sentence", "record"]
Type = Annotated[
    str, BeforeValidator(lambda name: str(name).upper()), Field(pattern=r"^[A-Z][A-Z_0-9]*$")
]


def _parse_model_names(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return value or ()


ModelNames = Annotated[tuple[str, ...], BeforeValidator(_parse_model_names)]


class Models(Section):
    en: ModelNames = Field(
        default=("dslim/distilbert-NER", "openai/privacy-filter"),
        description="The models for Latin script: transformers models or spaCy pipelines, by name"
        " or directory.",
    )
    zh: ModelNames = Field(
        default=("zh_core_web_md", "openai/privacy-filter"),
        description="The models for Chinese. With `false`, Chinese records get only the rules, "
        "and the tag `names_unchecked`.",
    )

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.en, *self.zh]))


class Redact(Section):
    types: Lines = Field(
        default=RULE_TYPES,
        description="The types to detect. The presets `finance` and `medical` add PLACE, "
        "INSTITUTION and CODE; `medical` also adds DATE, AGE, URL and DEVICE.",
    )
    keep: Lines = Field(
        default=(), description="Types to leave in the text, although `types` lists them."
    )
    models: Annotated[Models | None, Switch] = Field(
        default=None,
        description="Use named-entity models to find names, places and institutions that no rule "
        "matches.",
    )
    llm: Annotated[Llm | None, Switch] = Field(
        default=None,
        description="Run a second pass with your own language model, which is sent the unredacted"
        " text.",
    )
    strategy: Strategy = Field(
        default="placeholder",
        description="How to redact: a placeholder (`[NAME]`), a keyed pseudonym "
        "(`[NAME_3F9A2C1B07]`), or removal of the `sentence` or the `record`.",
    )
    strategies: dict[Type, Strategy] = Field(
        default={}, description="Strategies for individual types, such as `{SSN: record}`."
    )
    patterns: dict[Type, str] = Field(
        default={},
        description="Custom types, each with an RE2 pattern. If the pattern has groups, only the "
        "first group is redacted.",
    )
    allow: Lines = Field(
        default=(),
        description="Values that are never redacted, such as your support address: a list or a "
        ".txt file.",
    )
    deny_file: str | None = Field(
        default=None,
        description="A file of values that are always redacted, one per line. The store keeps "
        "only its path.",
    )
    deny: Lines = Field(
        default=(),
        exclude=True,
        description="A list of values that are always redacted. The store does not keep it, so "
        "pass it to every run.",
    )
    fields: dict[str, Type] = Field(
        default={},
        description="Fields whose whole value is an identifier, such as `{customer: NAME}`.",
    )

    @property
    def enabled_types(self) -> list[str]:
        custom_types = [
            *self.patterns,
            *self.fields.values(),
            *[DENIED] * bool(self.deny or self.deny_file),
        ]
        kept_types = {name.upper() for name in self.keep}
        return [
            name
            for name in dict.fromkeys([*map(str.upper, self.types), *custom_types])
            if name not in kept_types
        ]

    def describe_detectors(self) -> dict[str, str]:
        """Return a description of the detectors for each of `enabled_types`, by type name."""
        custom_types = {*self.patterns, *self.fields.values()} - {*MEDICAL_TYPES}

        def describe_detector(type_name: str) -> str:
            if type_name in custom_types or type_name == DENIED:
                return "your patterns, fields or lists"
            detectors = (
                "cues and field names only" if type_name in _CONTEXT_DEPENDENT_TYPES else "rules"
            )
            if self.models:
                detectors = "rules and models"
            elif type_name in ("PLACE", "INSTITUTION"):
                detectors = "field names only"
            return f"{detectors}, and the second pass" if self.llm else detectors

        return {type_name: describe_detector(type_name) for type_name in self.enabled_types}

    @property
    def uses_key(self) -> bool:
        return "pseudonym" in (self.strategy, *self.strategies.values())

    @model_validator(mode="after")
    def _validate_types_and_patterns(self) -> Self:
        known_types = [*MEDICAL_TYPES, *self.patterns, *self.fields.values(), DENIED]
        for name in (*self.types, *self.keep, *self.strategies):
            if name.upper() not in known_types:
                raise ValueError(f"{name} is not a type. The types are {', '.join(known_types)}")
        for name, pattern in self.patterns.items():
            import re2

            options = re2.Options()
            options.log_errors = False
            try:
                re2.compile(pattern, options)
            except re2.error as error:
                raise ValueError(
                    f"the pattern of {name} is not valid RE2: {error.args[0].decode()}"
                ) from None
        return self


def group_by_detector(detectors: dict[str, str]) -> str:
    """Format `Redact.describe_detectors` as `EMAIL, PHONE by rules; NAME by cues`."""
    types_by_detector: dict[str, list[str]] = {}
    for type_name, detector in detectors.items():
        types_by_detector.setdefault(detector, []).append(type_name)
    return "; ".join(
        f"{', '.join(names)} by {detector}" for detector, names in types_by_detector.items()
    )
