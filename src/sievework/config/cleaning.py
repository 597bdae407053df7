"""Settings of normalisation, of the filters and of custom steps."""

from typing import Any, Self

from pydantic import Field, model_validator

from sievework.config.section import Section


class Normalise(Section):
    mojibake: bool = Field(
        default=True, description="Repair text that was decoded wrongly, such as `cafÃ©`."
    )
    html: bool = Field(
        default=True,
        description="Remove leftover tags and decode entities, outside code and chat records.",
    )
    templates: bool = Field(
        default=False,
        description="Remove unrendered template syntax, such as `{{ title }}`, outside code and "
        "chat records.",
    )
    invisible: bool = Field(
        default=True, description="Remove control and zero-width characters that carry no meaning."
    )
    unicode: bool = Field(default=True, description="Convert text to Unicode NFC.")
    whitespace: bool = Field(
        default=True,
        description="Unify line ends, and trim whitespace that is not indentation or alignment.",
    )
    locale: str | None = Field(
        default=None,
        pattern=r"^[a-z]{2,3}(_[A-Za-z]{2,4})*$",
        description="The locale of the corpus's dates and numbers, such as `en_US` or `de_DE`.",
    )
    dates: bool = Field(
        default=False,
        description="Write dates as ISO 8601. Without a locale, an ambiguous date such as "
        "`01/02/2024` is unchanged.",
    )
    numbers: bool = Field(
        default=False,
        description="Write the locale's numbers with a decimal point and no grouping.",
    )
    units: bool = Field(
        default=False,
        description="Standardise doses and measures: `5mg` becomes `5 mg`, and `2cc` becomes `2 "
        "mL`.",
    )
    abbreviations: dict[str, str] = Field(
        default={}, description="Whole words to expand, such as `{HTN: hypertension}`."
    )
    citations: bool = Field(
        default=False,
        description="Write references to the US Code and the CFR as `42 U.S.C. § 1983`.",
    )

    @model_validator(mode="after")
    def _validate_locale(self) -> Self:
        if self.numbers and not self.locale:
            raise ValueError("normalise.numbers needs normalise.locale, which says what 1.234 is")
        if self.locale:
            from babel import localedata

            if not localedata.exists(self.locale):
                raise ValueError(f"{self.locale} is not a known locale")
        return self


class Filters(Section, extra="allow"):
    """The settings of each filter, by name. `pipelines.steps.run_config` validates them."""


class CustomStep(Section):
    use: str = Field(pattern=r"^[\w.]+:\w+$", description="The function, as `module:function`.")
    options: dict[str, Any] = Field(default={}, description="Keyword arguments for the function.")
    directory: str | None = Field(
        default=None, description="The directory that holds the module, unless it is installed."
    )

    @property
    def module_name(self) -> str:
        return self.use.partition(":")[0]

    @model_validator(mode="before")
    @classmethod
    def _parse_shorthand(cls, value: Any) -> Any:
        return {"use": value} if isinstance(value, str) else value
