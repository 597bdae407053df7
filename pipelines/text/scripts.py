"""Converts HTML superscripts and subscripts to plain text."""

import re

# Ordinal suffixes, trademark signs and footnote references.
_UNPREFIXED_PATTERN = re.compile(r"st|nd|rd|th|er|TM|[®™*†‡]*|\[[^\]]*\]")
_SIMPLE_OPERAND_PATTERN = re.compile(r"[-+−]?[\w.,]*[-+−]?")
_WORD_PATTERN = re.compile(r"[^\W\d]{3,}")


def format_script(tag_name: str, content: str, preceding_text: str) -> str:
    """Return the `content` of a `sup` or `sub` element, with a `^` or `_` prefix if it needs one.

    Without the prefix, `10<sup>6</sup>` would become 106. `H<sub>2</sub>O` needs no prefix.
    """
    content = content.strip()
    is_phrase = len(_WORD_PATTERN.findall(content)) >= 3
    if is_phrase or _UNPREFIXED_PATTERN.fullmatch(content):
        return content
    is_simple = _SIMPLE_OPERAND_PATTERN.fullmatch(content)
    if tag_name == "sub" and content.isdigit() and not preceding_text[-1:].isdigit():
        return content
    return ("^" if tag_name == "sup" else "_") + (content if is_simple else f"({content})")
