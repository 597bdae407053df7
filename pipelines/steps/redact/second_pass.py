"""The second pass (`redact.llm`): a language model lists the identifiers in each text.

Its answers are only used to locate spans. Nothing that it writes is stored.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sievework.config.prompts import Llm, Rule
from sievework.errors import SieveworkError
from sievework.pipelines.inference.llm.client import ask_model
from sievework.pipelines.steps.redact.spans import Span

# For ASCII text; a third as many for Chinese. A window then fits a context of 2,048 tokens.
_WINDOW_CHARACTERS = 3000
_MAX_SPLITS = 2  # how often a window without a usable answer is split and retried
_MIN_RETRY_CHARACTERS = 200
_MAX_FINDINGS = 100  # an answer with this many may be incomplete, so it is retried
_PROSE = re.compile(r"\S\s+\S|[\u3400-\u9fff]{2}")


def build_prompt_rule(types: Sequence[str]) -> Rule:
    """Return the prompt and the output schema that ask for identifiers of `types`."""
    properties = {"value": {"type": "string"}, "type": {"enum": list(types)}}
    finding_schema = {"type": "object", "properties": properties, "required": [*properties]}
    return Rule(
        name="redaction",
        domain="privacy",
        task="List every value in the record that could identify a person.",
        constraints=("Copy each value exactly.", "Leave out diseases, drugs, doses and amounts."),
        output={
            "identifiers": {"type": "array", "items": finding_schema, "maxItems": _MAX_FINDINGS}
        },
    )


def find_spans(
    settings: Llm, types: Sequence[str], strings: Sequence[str]
) -> Iterator[tuple[int, Span]]:
    """Yield each finding with the index of its item of `strings`.

    Raise SieveworkError if a text gets no usable answer, even in smaller windows.
    """
    windows = [
        (index, window)
        for index, text in enumerate(strings)
        if _PROSE.search(text)
        for window in _split_text(text, _WINDOW_CHARACTERS * len(text) // len(text.encode()))
    ]
    for _ in range(_MAX_SPLITS + 1):
        answers = ask_model(settings, build_prompt_rule(types), [window for _, window in windows])
        failed_windows = []
        for (index, window), answer in zip(windows, answers, strict=True):
            if answer is None or len(answer["identifiers"]) == _MAX_FINDINGS:
                failed_windows.append((index, window))
            else:
                yield from ((index, span) for span in _locate_findings(answer, strings[index]))
        if not failed_windows:
            return
        windows = [
            (index, smaller_window)
            for index, window in failed_windows
            for smaller_window in _split_text(
                window, max(_MIN_RETRY_CHARACTERS, len(window) * 3 // 5)
            )
        ]
    raise SieveworkError(
        f"The second pass (redact.llm) got no usable answer from {settings.model} for "
        f"{len(failed_windows):,} texts: it refused them, truncated them or broke the schema. "
        "Nothing was committed. Check redact.llm.max_tokens against the model's context length."
    )


def _split_text(text: str, window_size: int) -> list[str]:
    """Split `text` into windows of `window_size` characters that overlap by a tenth."""
    overlap = window_size // 10
    return [
        text[start : start + window_size]
        for start in range(0, max(1, len(text) - overlap), window_size - overlap)
    ]


def _locate_findings(answer: Mapping[str, Any], text: str) -> Iterator[Span]:
    """Yield every occurrence in `text` of each value that `answer` lists, ignoring case."""
    for finding in answer["identifiers"]:
        if len(value := finding["value"].strip()) > 1:
            pattern = rf"(?i)(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
            for match in re.finditer(pattern, text):
                yield Span(*match.span(), finding["type"], "llm")
