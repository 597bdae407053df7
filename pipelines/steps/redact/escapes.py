"""Decodes the escapes that would hide an identifier from the detectors."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from sievework.pipelines.steps.redact.characters import SEPARATOR
from sievework.pipelines.steps.redact.rules.rule import get_text_after, get_text_before
from sievework.pipelines.steps.redact.spans import Span

# The pattern starts with a character class, which `re` finds ten times as fast as an alternation.
_ESCAPE = re.compile(
    "[&%\\\\\u00ad\u200b\u2060\ufeff](?:"
    r"(?<=&)(?:#\d{2,7}|#[xX][0-9A-Fa-f]{2,6}|commat|period|nbsp|quot|apos|hyphen|plus|colon);"
    r"|(?<=%)(?i:[2-7][0-9a-f]|0[9ad]|[c-e][0-9a-f](?:%[89ab][0-9a-f]){1,2})"
    r"|(?<=\\)\\{0,3}(?:u[0-9A-Fa-f]{4}|[nrt\"])"
    r"|(?<![&%\\]))"
)
_BACKSLASH_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"'}
_CONTEXT_CHARACTERS = 100  # on each side of an escape, to be searched again


class Excerpt(NamedTuple):
    """The decoded text around some escapes."""

    text: str
    offsets: NDArray[np.int64]  # for each character, and for the end: its index in the original
    has_letters: bool  # at least one escape decodes to a letter
    is_start_truncated: bool  # the original string has more text before the excerpt
    is_end_truncated: bool

    def to_original_span(self, span: Span) -> Span | None:
        """Return `span` with offsets in the original text, or None if it may be truncated."""
        if self.is_start_truncated and span.start == 0:
            return None
        if self.is_end_truncated and span.end == len(self.text):
            return None
        return span._replace(start=int(self.offsets[span.start]), end=int(self.offsets[span.end]))


def list_excerpts(text: str) -> Iterator[Excerpt]:
    """Yield a decoded excerpt for each group of nearby escapes within one string of `text`.

    Escapes are HTML references, percent-encoding, backslash escapes and invisible characters.
    """
    group: list[re.Match[str]] = []
    for escape in _ESCAPE.finditer(text):
        if group:
            gap_start, gap_end = group[-1].end(), escape.start()
            is_distant = gap_end - gap_start > 2 * _CONTEXT_CHARACTERS
            if is_distant or text.find(SEPARATOR, gap_start, gap_end) >= 0:
                yield _decode_excerpt(text, group)
                group = []
        group.append(escape)
    if group:
        yield _decode_excerpt(text, group)


def _decode_excerpt(text: str, escapes: list[re.Match[str]]) -> Excerpt:
    """Return the part of `text` around `escapes`, with `escapes` decoded."""
    start = escapes[0].start() - len(get_text_before(escapes[0], _CONTEXT_CHARACTERS))
    end = escapes[-1].end() + len(get_text_after(escapes[-1], _CONTEXT_CHARACTERS))
    is_kept, offset, has_letters = np.ones(end - start + 1, bool), start, False
    parts: list[str] = []
    for escape in escapes:
        decoded_text = _decode_escape(escape[0])
        parts += [text[offset : escape.start()], decoded_text]
        has_letters |= decoded_text.isalpha()
        offset = escape.end()
        is_kept[escape.start() + len(decoded_text) - start : offset - start] = False
    return Excerpt(
        text="".join([*parts, text[offset:end]]),
        offsets=np.flatnonzero(is_kept) + start,
        has_letters=has_letters,
        is_start_truncated=text[start - 1] != SEPARATOR,
        is_end_truncated=text[end] != SEPARATOR,
    )


def _decode_escape(escape: str) -> str:
    """Return the text that `escape` encodes, which is empty for an invisible character."""
    if escape[0] == "&":
        decoded_text = html.unescape(escape)
    elif escape[0] == "%":
        decoded_text = unquote(escape)
    elif escape[0] == "\\":
        body = escape.lstrip("\\")
        decoded_text = _BACKSLASH_ESCAPES.get(body) or chr(int(body[1:], 16))
    else:
        return ""
    # SEPARATOR is reserved, and a lone surrogate has no UTF-8 form.
    return (
        " " if decoded_text == SEPARATOR or "\ud800" <= decoded_text <= "\udfff" else decoded_text
    )
