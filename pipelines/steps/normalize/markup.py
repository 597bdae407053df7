"""Removes HTML and template syntax that a web page's extraction left, except in code."""

import html
import re
from functools import partial
from html.entities import html5

from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.normalize.base import NormalizeStep
from sievework.pipelines.text.code import is_patch, map_outside_code
from sievework.pipelines.text.scripts import format_script

_BLOCKS = "p|div|h[1-6]|li|ul|ol|tr|table|tbody|thead|blockquote|section|article|center|html|body"
_INLINE = "a|b|i|u|em|strong|span|font|small|big|sub|sup|td|th|head|title|nav|header|footer|button"
_TAG = re.compile(
    rf"""<(/?)({_BLOCKS}|{_INLINE}|br|hr|img)((?:\s[^<>=]{{0,80}}+=[^<>]{{0,1000}}+)?) ?/?>""",
    re.I,
)
_HIDDEN_MARKUP = re.compile(
    r"<(script|style)\b[^<>]{0,300}+>[^<]*+</\1>|<!--[^<>]*+>|<!doctype html>", re.I
)
_ENTITY = re.compile(r"&(?:([A-Za-z][A-Za-z0-9]{1,30};)|#\d{1,7};|#[xX][0-9a-fA-F]{1,6};)")
_HTML_PREFILTER = rf"(?i)&#?\w+;|</(?:{_BLOCKS}|{_INLINE}|script|style)>|<(?:br|hr|img)\b|<!--"
_TEMPLATE = re.compile(
    r"(?: ?\{\{\{? ?[#/]?[\w$.]++(?: ?\|\|? ?[^{}\n]{1,80}+)? ?\}\}\}?"
    r"| ?\{%-? ?\w[^{}\n%]{0,200}+%\}"
    r"""| ?\{[\w$.]++ ?(?:\|\||\?\?) ?["'][^{}\n]{0,80}+\}"""
    r"""| ?\b(?:v|ng)-(?:if|else-if|for|show|model|bind|on|html"""
    r"""|repeat)[\w:.]{0,30}+=(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+')?)"""
)
_TEMPLATE_PREFILTER = r"\{\{|\{%|\{[\w$.]+ ?(?:\|\||\?\?)|\b(?:v|ng)-[\w:.-]+="
_SCRIPT = re.compile(r"<(su[bp])\b[^<>]{0,200}+>((?:(?!</?su[bp]\b).){0,200}+)</\1>", re.I)
_STRUCTURE = rf"(?:{_BLOCKS}|script|style|head|form|input|select|button|svg|link|meta|iframe)\b"
# Prose introduces a sample on a line of its own or after a colon. An empty element has no text.
_SAMPLE = re.compile(
    rf"(?:\n[ \t]*+(?!<p\b)|[:：]\s*+)<{_STRUCTURE}|<(div|span|ul|table)\b[^<>]*+></\1>", re.I
)


def _list_paired_tags(text: str) -> set[str]:
    return {match[2].lower() for match in _TAG.finditer(text) if match[1]} | {"br", "hr", "img"}


def _replace_tag(paired_tags: set[str], match: re.Match[str]) -> str:
    name = match[2].lower()
    # An unpaired `<div>` is a mention in prose, and `List<B>` is a type.
    if name not in paired_tags and not match[3]:
        return match[0]
    if name in ("br", "hr") or (match[1] and re.fullmatch(_BLOCKS, name)):
        return "\n"
    return " " if match[1] and name in ("td", "th", "title") else ""


def _decode_entities(text: str) -> str:
    return _ENTITY.sub(
        lambda match: match[0] if match[1] and match[1] not in html5 else html.unescape(match[0]),
        text,
    )


def _trim_added_line_ends(original_text: str, result: str) -> str:
    return (
        result if result == original_text or original_text.endswith("\n") else result.rstrip("\n")
    )


def _quotes_markup(text: str) -> bool:
    """Whether `text` is prose with an HTML sample, rather than an HTML document or fragment."""
    body = text.strip()
    return not (body.startswith("<") and body.endswith(">")) and bool(_SAMPLE.search(body))


def _replace_script(match: re.Match[str]) -> str:
    preceding_character = match.string[max(0, match.start() - 1) : match.start()]
    return format_script(
        match[1].lower(), _decode_entities(_TAG.sub("", match[2])), preceding_character
    )


def _remove_tags(paired_tags: set[str], text: str) -> str:
    """Remove the tags from `text`, except bare tags that are not in `paired_tags`.

    An opening block or cell tag adds a separator, since the previous closing tag is optional.
    """
    parts: list[str] = []
    position = 0
    for match in _TAG.finditer(text):
        parts += filter(None, [text[position : match.start()]])
        replacement, name = _replace_tag(paired_tags, match), match[2].lower()
        if not replacement and parts and not parts[-1][-1].isspace() and not match[1]:
            replacement = "\n" if re.fullmatch(_BLOCKS, name) else " " * (name in ("td", "th"))
        parts += filter(None, [replacement])
        position = match.end()
    return "".join([*parts, text[position:]])


def _remove_html(text: str) -> str:
    if is_patch(text) or _quotes_markup(text):
        return text
    paired_tags = _list_paired_tags(text)

    def remove_markup(part: str) -> str:
        visible_text = _SCRIPT.sub(_replace_script, _HIDDEN_MARKUP.sub("", part))
        return _decode_entities(_remove_tags(paired_tags, visible_text))

    return _trim_added_line_ends(text, map_outside_code(remove_markup, text))


class HtmlStep(NormalizeStep):
    key = "normalise.html"

    def apply(self, batch: Batch) -> Batch:
        return batch.rewrite("html", _remove_html, _HTML_PREFILTER, chats=False)


class TemplatesStep(NormalizeStep):
    key = "normalise.templates"

    def apply(self, batch: Batch) -> Batch:
        remove_markup = partial(map_outside_code, partial(_TEMPLATE.sub, ""))
        return batch.rewrite("templates", remove_markup, _TEMPLATE_PREFILTER, chats=False)
