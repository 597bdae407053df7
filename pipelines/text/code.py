"""Detects source code in a text, so that normalisation does not change it."""

import re
from collections.abc import Callable

_MARKDOWN_CODE_PATTERN = re.compile(
    r"(```(?s:.*?)(?:```|\Z)|`[^`\n]{1,200}+`|^(?: {4}|\t).*)", re.M
)
_FENCED_CODE_PATTERN = re.compile(r"(```(?s:.*?)(?:```|\Z))")
_STATEMENT_PATTERN = re.compile(
    r"^[ \t]{0,40}+(?:def \w+\(|import [\w{*]|from [\w.]+ import|function ?\w*\(|(?:const|let"
    r"|var) \w+ ="
    r"|#include|#!/|<\?(?:php|xml)|<template>|(?:public|private) \w"
    r"|return [<(\"']|\w[\w.]*+\(.*\);?$|\w++ = [\"'])",
    re.M,
)
_HUNK_HEADER_PATTERN = re.compile(r"^@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@", re.M)


def is_program(text: str) -> bool:
    """Return whether a line of `text` looks like a statement in a programming language."""
    return bool(_STATEMENT_PATTERN.search(text))


def is_patch(text: str) -> bool:
    """Return whether `text` is a unified diff, whose bytes must match the file that it patches."""
    return "@@ -" in text and bool(_HUNK_HEADER_PATTERN.search(text))


def map_outside_code(transform: Callable[[str], str], text: str) -> str:
    """Apply `transform` outside fenced, indented and inline code, unless `text` is a program."""
    return (
        text if is_program(text) else _map_between_matches(_MARKDOWN_CODE_PATTERN, transform, text)
    )


def map_outside_fences(transform: Callable[[str], str], text: str) -> str:
    """Apply `transform` to the parts of `text` outside fenced code blocks."""
    return (
        _map_between_matches(_FENCED_CODE_PATTERN, transform, text)
        if "```" in text
        else transform(text)
    )


def _map_between_matches(
    pattern: re.Pattern[str], transform: Callable[[str], str], text: str
) -> str:
    parts = pattern.split(text)
    parts[::2] = map(transform, parts[::2])
    return "".join(parts)
