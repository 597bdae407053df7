"""Prints the result of `preview`, as JSON lines or as the text before and after."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from rich.text import Text

from sievework.cli.terminal import create_console, escape_controls, print_json
from sievework.pipelines.stages.preview import PreviewRecord

_DEFAULT_LIMIT = 20
_MAX_COMPARED_LENGTH = 1500  # characters; the comparison takes quadratic time
_CONTEXT_LENGTH = 60
_TOKEN_PATTERN = re.compile(r"[A-Za-z0-9_]+|.", re.S)
_INVISIBLE_PATTERN = re.compile("[\u00a0\u00ad\u200b-\u200f\u2060\ufeff]")


def show_preview(records: Iterator[PreviewRecord], as_json: bool, limit: int | None) -> None:
    if as_json:
        for record in islice(records, limit):
            print_json(
                {name: value for name, value in record._asdict().items() if name != "original"}
            )
        return
    console, outcomes = create_console(), Counter[str]()
    for index, record in enumerate(records):
        is_changed = record.text != record.original
        outcomes[record.reason or ("kept, changed" if is_changed else "kept")] += 1
        if index < (_DEFAULT_LIMIT if limit is None else limit):
            console.print(_format_heading(record))
            for line in _format_difference(record.original or "", record.text or ""):
                console.print(line, soft_wrap=True)
            console.print()
    counts = "; ".join(f"{name}: {count:,}" for name, count in outcomes.most_common())
    console.print(f"Records: {outcomes.total():,}. {counts}", soft_wrap=True)


def _format_heading(record: PreviewRecord) -> Text:
    value_text = None if record.value is None else f"measured {record.value:.4g}"
    tags = [f"tagged {reason}" for reason in record.tags]
    details = filter(None, [record.reason, value_text, record.detail, *record.changes, *tags])
    heading = f"{record.id} (line {record.line}): {', '.join([record.verdict, *details])}"
    return Text(escape_controls(heading), "bold red" if record.reason else "bold")


def _escape_invisible(text: str) -> str:
    text = _INVISIBLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)
    return escape_controls(text).replace("\n", "\\n")


def _abbreviate_text(text: str) -> str:
    return _escape_invisible(
        text
        if len(text) < 3 * _CONTEXT_LENGTH
        else f"{text[:_CONTEXT_LENGTH]} … {text[-_CONTEXT_LENGTH:]}"
    )


def _format_difference(old_text: str, new_text: str) -> list[Text]:
    if old_text == new_text:
        return [Text(f"  {_abbreviate_text(new_text)}")]
    first_difference_index = next(
        (
            index
            for index, pair in enumerate(zip(old_text, new_text, strict=False))
            if len(set(pair)) > 1
        ),
        0,
    )
    start = max(0, first_difference_index - _CONTEXT_LENGTH)
    old_tokens, new_tokens = (
        _TOKEN_PATTERN.findall(text[start : start + _MAX_COMPARED_LENGTH])
        for text in (old_text, new_text)
    )
    lines = [Text(f"  {name:7}{'… ' * bool(start)}") for name in ("before", "after")]
    opcodes = SequenceMatcher(None, old_tokens, new_tokens, autojunk=False).get_opcodes()
    for operation, old_start, old_end, new_start, new_end in opcodes:
        parts = old_tokens[old_start:old_end], new_tokens[new_start:new_end]
        for line, part, colour in zip(lines, parts, ("red", "green"), strict=True):
            line.append(
                _abbreviate_text("".join(part)), None if operation == "equal" else f"bold {colour}"
            )
    return lines
