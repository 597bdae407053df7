"""Character-level repairs: mojibake, invisible characters and Unicode composition."""

import re
from functools import cache, partial
from importlib.metadata import version

from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.normalize.base import NormalizeStep
from sievework.pipelines.text.characters import NEEDS_NFC_PATTERN, normalize_nfc
from sievework.pipelines.text.code import is_patch, is_program

_LINES = re.compile(r"[^\n]{1,20000}")  # ftfy is slow on a long string with several faults
# `Å²` and `×½` are also the UTF-8 of a rare letter. Alone, and outside a word, they are notation.
_NOTATION = re.compile(
    r"(?<![^\W\d])[ÅØ×][²³¹°±·¼½¾](?![^\x00-\x40\x5b-\x60\x7b-\x7f\u2000-\uffff])"
)
_INVISIBLE_CHARACTERS = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u00ad\u200b\u202a-\u202e\u2060-\u2064\u2066-\u2069"
    "\ufeff\ufff9-\ufffb"
)
_TAGS = "\U000e0000-\U000e007f"
_NON_JOINING_CHARACTERS = (
    "\x00-\x7f\u3000-\u9fff"  # joiners matter in emoji, and in Persian and Indic text
)
_REMOVABLE_PATTERN = re.compile(
    f"(\U0001f3f4[{_TAGS}]{{1,7}})"  # a flag emoji, which is preserved
    r"|\x1b\[[0-9;?]{0,30}[A-Za-z]"
    f"|[{_INVISIBLE_CHARACTERS}{_TAGS}]"
    f"|(?<![^{_NON_JOINING_CHARACTERS}])[\u200c\u200d]++(?![^{_NON_JOINING_CHARACTERS}])"
)


@cache
def _build_mojibake_pattern() -> str:
    """Return ftfy's heuristic as an RE2 pattern. RE2's classes are ASCII, so they are widened."""
    from ftfy.badness import BADNESS_RE

    parts = re.findall(r"\[[^\]]+\]|#.*|\\.|\S", BADNESS_RE.pattern)
    return "".join(
        r"[\s\S]" if part in (r"\s", r"\w") else part for part in parts if part[0] != "#"
    )


def _repair_line(line: str) -> str:
    import ftfy

    repaired_line = ftfy.fix_encoding(line)
    stripped_line = _NOTATION.sub("", line)
    is_notation = (
        repaired_line != line
        and stripped_line != line
        and ftfy.fix_encoding(stripped_line) == stripped_line
    )
    return line if is_notation else repaired_line


def _repair_text(text: str) -> str:
    return _LINES.sub(lambda line: _repair_line(line[0]), text)


class MojibakeStep(NormalizeStep):
    key = "normalise.mojibake"

    def apply(self, batch: Batch) -> Batch:
        return batch.rewrite("mojibake", _repair_text, _build_mojibake_pattern())

    def get_version(self) -> str:
        return f"ftfy {version('ftfy')}"


class InvisibleCharactersStep(NormalizeStep):
    key = "normalise.invisible"

    def apply(self, batch: Batch) -> Batch:
        prefilter_pattern = f"[{_INVISIBLE_CHARACTERS}{_TAGS}\u200c\u200d]"
        return batch.rewrite("invisible", partial(_REMOVABLE_PATTERN.sub, r"\1"), prefilter_pattern)


def _compose_prose(text: str) -> str:
    """Convert `text` to NFC unless it is code, where that would change a string literal."""
    composed_text = normalize_nfc(text)
    return text if composed_text != text and (is_patch(text) or is_program(text)) else composed_text


class UnicodeStep(NormalizeStep):
    key = "normalise.unicode"

    def apply(self, batch: Batch) -> Batch:
        return batch.rewrite("unicode", _compose_prose, NEEDS_NFC_PATTERN)
