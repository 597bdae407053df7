"""Normalises the characters, markup and white space of a text.

Frozen: part of store format 1. See the docstring of `format_1`.
"""

import html
import re
from collections.abc import Callable
from functools import cache, partial
from html.entities import html5
from typing import Any

import ftfy
import re2
from ftfy.badness import BADNESS_RE

from sievework.config.cleaning import Normalise
from sievework.pipelines.text.characters import normalize_nfc

NORMALIZATION_SETTINGS = ("mojibake", "html", "templates", "invisible", "unicode", "whitespace")

# ftfy is slow on a long string with several encoding errors
_LINE_PATTERN = re.compile(r"[^\n]{1,20000}")
_INVISIBLE_CHARACTERS = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u00ad\u200b\u202a-\u202e\u2060-\u2064\u2066-\u2069"
    "\ufeff\ufff9-\ufffb"
)
_TAG_CHARACTERS = "\U000e0000-\U000e007f"
_NON_JOINING = "\x00-\x7f\u3000-\u9fff"  # joiners matter in emoji, and in Persian and Indic text
_REMOVABLE_PATTERN = re.compile(
    f"(\U0001f3f4[{_TAG_CHARACTERS}]{{1,7}})"  # a flag emoji, which is kept
    r"|\x1b\[[0-9;?]{0,30}[A-Za-z]"
    f"|[{_INVISIBLE_CHARACTERS}{_TAG_CHARACTERS}]"
    f"|(?<![^{_NON_JOINING}])[\u200c\u200d]++(?![^{_NON_JOINING}])"
)

_BLOCKS = "p|div|h[1-6]|li|ul|ol|tr|table|tbody|thead|blockquote|section|article|center|html|body"
_INLINE = "a|b|i|u|em|strong|span|font|small|big|sub|sup|td|th|head|title|nav|header|footer|button"
_TAG = re.compile(
    rf"""<(/?)({_BLOCKS}|{_INLINE}|br|hr|img)((?:\s[^<>=]{{0,80}}+=[^<>]{{0,1000}}+)?) ?/?>""", re.I
)
_HIDDEN_ELEMENT = re.compile(
    r"<(script|style)\b[^<>]{0,300}+>[^<]*+</\1>|<!--[^<>]*+>|<!doctype html>", re.I
)
_ENTITY = re.compile(r"&(?:([A-Za-z][A-Za-z0-9]{1,30};)|#\d{1,7};|#[xX][0-9a-fA-F]{1,6};)")
_HTML_PREFILTER = re2.compile(
    rf"(?i)&#?\w+;|</(?:{_BLOCKS}|{_INLINE}|script|style)>|<(?:br|hr|img)\b|<!--"
)
_TEMPLATE = re.compile(
    r"(?: ?\{\{\{? ?[#/]?[\w$.]++(?: ?\|\|? ?[^{}\n]{1,80}+)? ?\}\}\}?"
    r"| ?\{%-? ?\w[^{}\n%]{0,200}+%\}"
    r"""| ?\{[\w$.]++ ?(?:\|\||\?\?) ?["'][^{}\n]{0,80}+\}"""
    r"""| ?\b(?:v|ng)-(?:if|else-if|for|show|model|bind|on|html"""
    r"""|repeat)[\w:.]{0,30}+=(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+')?)"""
)
_TEMPLATE_PREFILTER = re2.compile(r"\{\{|\{%|\{[\w$.]+ ?(?:\|\||\?\?)|\b(?:v|ng)-[\w:.-]+=")
_QUOTED_CODE = re.compile(r"(```(?s:.*?)(?:```|\Z)|`[^`\n]{1,200}+`|^(?: {4}|\t).*)", re.M)
_SOURCE_CODE_PATTERN = re.compile(
    r"^[ \t]{0,40}+(?:def \w+\(|import [\w{*]|from [\w.]+ import|function ?\w*\(|(?:const|let"
    r"|var) \w+ ="
    r"|#include|#!/|<\?(?:php|xml)|<template>|(?:public|private) \w"
    r"|return [<(\"']|\w[\w.]*+\(.*\);?$|\w++ = [\"'])",
    re.M,
)


_LINE_BREAKS = "\r\v\f\x85\u2028\u2029"
_SPACES = "\u00a0\u202f\u205f" + "".join(map(chr, range(0x2000, 0x200B)))
_LONG_SPACE_RUN = " " * 200
_WHITESPACE_PREFILTER = re2.compile(
    rf"[{_LINE_BREAKS}{_SPACES}]| \n|\n\n\n\n|{_LONG_SPACE_RUN}|^\s|[ \t]$|\n\n$"
)
_PLAIN_WHITESPACE = str.maketrans(
    _LINE_BREAKS + _SPACES, "\n" * len(_LINE_BREAKS) + " " * len(_SPACES)
)


def normalize_text(text: str, settings: Normalise, is_turn: bool) -> str:
    """Apply those of `NORMALIZATION_SETTINGS` that `settings` enables. A turn keeps its markup.

    The prefilters affect the result, and need RE2's meaning of `$` and of character classes.
    """
    if settings.mojibake and _compile_mojibake_prefilter().search(text):
        text = _LINE_PATTERN.sub(lambda line: ftfy.fix_encoding(line[0]), text)
    if settings.html and not is_turn and _HTML_PREFILTER.search(text):
        text = _remove_html(text)
    if settings.templates and not is_turn and _TEMPLATE_PREFILTER.search(text):
        text = _map_outside_code(partial(_TEMPLATE.sub, ""), text)
    if settings.invisible:
        text = _REMOVABLE_PATTERN.sub(r"\1", text)
    if settings.unicode:
        text = normalize_nfc(text)
    if settings.whitespace and _WHITESPACE_PREFILTER.search(text):
        text = _normalize_whitespace(text)
    return text


@cache
def _compile_mojibake_prefilter() -> Any:
    """Translate ftfy's mojibake test to RE2, whose character classes match only ASCII."""
    tokens = re.findall(r"\[[^\]]+\]|#.*|\\.|\S", BADNESS_RE.pattern)
    unicode_tokens = (r"[\s\S]" if token in (r"\s", r"\w") else token for token in tokens)
    return re2.compile("".join(token for token in unicode_tokens if not token.startswith("#")))


def _map_outside_code(transform: Callable[[str], str], text: str) -> str:
    if _SOURCE_CODE_PATTERN.search(text):
        return text
    parts = _QUOTED_CODE.split(text)
    parts[::2] = map(transform, parts[::2])
    return "".join(parts)


def _remove_html(text: str) -> str:
    closed_tags = {match[2].lower() for match in _TAG.finditer(text) if match[1]}

    def replace_tag(match: re.Match[str]) -> str:
        slash, name, attributes = match[1], match[2].lower(), match[3]
        if name not in closed_tags and name not in ("br", "hr", "img") and not attributes:
            return match[0]
        if name in ("br", "hr") or (slash and re.fullmatch(_BLOCKS, name)):
            return "\n"
        return " " if slash and name in ("td", "th", "title") else ""

    def decode_entity(match: re.Match[str]) -> str:
        return match[0] if match[1] and match[1] not in html5 else html.unescape(match[0])

    def remove_markup(part: str) -> str:
        return _ENTITY.sub(decode_entity, _TAG.sub(replace_tag, _HIDDEN_ELEMENT.sub("", part)))

    result = _map_outside_code(remove_markup, text)
    return result if result == text or text.endswith("\n") else result.rstrip("\n")


def _normalize_whitespace(text: str) -> str:
    *parts, last_part = text.replace("\r\n", "\n").translate(_PLAIN_WHITESPACE).split(" \n")
    text = "\n".join([*map(_trim_trailing_spaces, parts), last_part])
    text = re.sub("\n\n\n\n+", "\n\n", re.sub(f"{_LONG_SPACE_RUN} *", " ", text))
    body = text.lstrip("\n").rstrip(" \n")
    if "\n" not in body:
        body = body.strip(" \t")
    return f"{body}\n" if body and text.endswith("\n") else body


def _trim_trailing_spaces(part: str) -> str:
    """Trim `part`, whose last space was split off, unless it ends in a Markdown line break."""
    trimmed_part = part.rstrip(" ")
    return (
        f"{part} "
        if len(part) == len(trimmed_part) + 1 and trimmed_part[-1:] not in "\n"
        else trimmed_part
    )
