"""Normalises line ends and whitespace. Code, indentation, tabs and alignment are unchanged."""

import re
from functools import partial

from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.normalize.base import NormalizeStep
from sievework.pipelines.text.code import is_patch, is_program, map_outside_fences

_BREAKS = "\r\v\f\x85\u2028\u2029"
_SPACES = "\u00a0\u202f\u205f" + "".join(map(chr, range(0x2000, 0x200B)))
_LONG_SPACE_RUN = " " * 200  # wider than any table
_WHITESPACE_PREFILTER = rf"[{_BREAKS}{_SPACES}]| \n|\n\n\n\n|{_LONG_SPACE_RUN}|^\s|[ \t]$|\n\n$"
_REPLACEMENTS = [
    ("\r\n", "\n"),
    *((character, "\n") for character in _BREAKS),
    *((character, " ") for character in _SPACES),
]


def _trim_line_end(lines: str) -> str:
    """Trim `lines`, whose final space was split off, but keep a Markdown two-space line break."""
    trimmed_lines = lines.rstrip(" ")
    return (
        f"{lines} "
        if len(lines) == len(trimmed_lines) + 1 and trimmed_lines[-1:] not in "\n"
        else trimmed_lines
    )


def _normalize_lines(text: str) -> str:
    # String methods search many times faster than `re` does.
    for variant, replacement in _REPLACEMENTS:
        if variant in text:
            text = text.replace(variant, replacement)
    *segments, last_segment = text.split(" \n")
    text = "\n".join([*map(_trim_line_end, segments), last_segment])
    if _LONG_SPACE_RUN in text:
        text = re.sub(f"{_LONG_SPACE_RUN} *", " ", text)
    if "\n\n\n\n" in text:
        text = re.sub("\n\n\n\n+", "\n\n", text)
    return text


def _trim_text(text: str) -> str:
    body = text.lstrip("\n").rstrip(" \n")
    if "\n" not in body and not body.startswith(("    ", "\t")):
        body = body.strip(" \t")
    return f"{body}\n" if body and text.endswith("\n") else body


def _normalize_text(text: str, is_turn: bool = False) -> str:
    """Normalise the whitespace in `text`, unless it is code.

    If `is_turn`, `text` is not trimmed, since a leading space is part of its first token.
    """
    if is_patch(text):
        return text
    text = text.replace("\r\n", "\n")
    normalized_text = map_outside_fences(_normalize_lines, text)
    normalized_text = normalized_text if is_turn else _trim_text(normalized_text)
    return text if normalized_text != text and is_program(text) else normalized_text


class WhitespaceStep(NormalizeStep):
    key = "normalise.whitespace"

    def apply(self, batch: Batch) -> Batch:
        return batch.rewrite(
            "whitespace",
            _normalize_text,
            _WHITESPACE_PREFILTER,
            partial(_normalize_text, is_turn=True),
        )
