"""Settings of a language model, and the form of a prompt rule."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from sievework.config.evidence import Bounds
from sievework.config.section import Section, Share, read_yaml

CLEANED_TEXT_FIELD = "cleaned_text"


class Llm(Section):
    model: str = Field(
        description="A transformers chat model, by name or directory. With `server`, the model's "
        "name on that server."
    )
    server: str | None = Field(
        default=None,
        pattern=r"^https?://[^@?]+$",
        description="The URL of an OpenAI-compatible API, such as `http://localhost:8080/v1`. "
        "Record text is sent to it.",
    )
    timeout: float = Field(default=120, gt=0, description="Timeout for one response, in seconds.")
    retries: int = Field(
        default=3,
        ge=0,
        le=10,
        description="The number of retries after a timeout, a lost connection, or HTTP status 429"
        " or 5xx.",
    )
    concurrency: int = Field(
        default=4, ge=1, le=256, description="Maximum number of concurrent requests per worker."
    )
    max_tokens: int = Field(
        default=2048, ge=1, description="Maximum number of tokens in a response."
    )
    cache: bool = Field(
        default=True,
        description="Cache responses on each machine. Each is encrypted with a key derived from "
        "its request's text.",
    )


class Example(Section):
    input: str
    output: dict[str, Any]


class Rule(Section):
    name: str = Field(pattern=r"^[\w-]+$")
    domain: str
    task: str
    constraints: tuple[str, ...] = ()
    examples: tuple[Example, ...] = ()
    output: dict[str, dict[str, Any]] = Field(min_length=1)  # a JSON Schema for each field
    drop_if: dict[str, Bounds] = {}
    least_kept: Share = 0.5  # minimum length of `cleaned_text`, as a fraction of the input length

    @property
    def json_schema(self) -> dict[str, Any]:
        constraints = {
            "properties": self.output,
            "required": [*self.output],
            "additionalProperties": False,
        }
        return {"type": "object", **constraints}

    @model_validator(mode="after")
    def _validate_output(self) -> Self:
        import jsonschema

        if "$ref" in repr(self.output) or "$dynamicRef" in repr(self.output):
            raise ValueError("the output's schemas must be written out, without $ref")
        if self.output.get(CLEANED_TEXT_FIELD, {"type": "string"}).get("type") != "string":
            raise ValueError(f"{CLEANED_TEXT_FIELD} must have the type string")
        for name in (
            field for field in self.output if field.lower() in ("id", "text") or field[:1] == "_"
        ):
            raise ValueError(f"an output cannot be named {name}")
        for name in self.drop_if:
            if self.output.get(name, {}).get("type") not in ("integer", "number"):
                raise ValueError(f"drop_if names {name}, which is not a number in the output")
        try:
            jsonschema.Draft202012Validator.check_schema(self.json_schema)
            for example in self.examples:
                jsonschema.validate(example.output, self.json_schema)
        except (jsonschema.SchemaError, jsonschema.ValidationError) as error:
            raise ValueError(f"in the output's schema or an example, {error.message}") from None
        return self


def _load_rule_files(value: Any) -> Any:
    """Replace each path in `value` with its rule, so that workers and the store need no file."""
    return [
        {"name": Path(rule).stem, **read_yaml(Path(rule), "rule")}
        if isinstance(rule, str)
        else rule
        for rule in ([value] if isinstance(value, str | dict) else value)
    ]


class Prompts(Llm):
    rules: Annotated[tuple[Rule, ...], BeforeValidator(_load_rule_files)] = Field(
        min_length=1, description="The rules' YAML files, in the order in which they are applied."
    )
    max_characters: int = Field(
        default=6000,
        ge=1,
        description="Maximum record length. A longer record is unchanged, and tagged "
        "`prompt_skipped`.",
    )
