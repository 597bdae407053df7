"""Characters and character classes that the detectors share."""

SEPARATOR = "\0"
"""Surrounds each of the strings that are scanned as one text. No pattern may match it."""

FIRST_HAN = "\u3400"
"""Characters below this one are treated as part of a script that has spaces between words."""

_ALPHABETIC_CODE_POINTS = (*range(0xC0, 0x250), *range(0x370, 0x500), *range(0x1E00, 0x1F00))

# For use within the brackets of a pattern. UPPER and LETTER cover Latin, Greek and Cyrillic.
UPPER = "A-Z" + "".join(filter(str.isupper, map(chr, _ALPHABETIC_CODE_POINTS)))
LETTER = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0370-\u04ff\u1e00-\u1eff"
HAN = f"{FIRST_HAN}-\u9fff"


def extract_digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))
