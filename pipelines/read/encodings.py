"""Validates UTF-8, and detects the text encoding of an input file."""

import codecs
import json
from typing import IO

_MAX_SAMPLED_LINES = 1000
_MAX_LINE_BYTES = 1 << 26


def is_valid_utf8(value: bytes | str) -> bool:
    """Return whether `value` is valid UTF-8 bytes, or a string without surrogate escapes."""
    try:
        _ = value.decode() if isinstance(value, bytes) else value.encode()
    except UnicodeError:
        return False
    return True


def detect_encoding(head: bytes, configured_encoding: str) -> str:
    """Return the encoding of a file that starts with `head`.

    A byte order mark or valid non-ASCII UTF-8 overrides `configured_encoding`. The store persists
    `input.encoding`, which would otherwise misdecode the Unicode files of later runs.
    """
    unicode_encoding = json.detect_encoding(head)
    if unicode_encoding != "utf-8" or unicode_encoding == configured_encoding:
        return unicode_encoding
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(head)
    return "utf-8" if not text.isascii() and "\ufffd" not in text else configured_encoding


def has_other_encoding(stream: IO[bytes]) -> bool:
    """Distinguish a file in another encoding from a UTF-8 file with a corrupt byte.

    Return True if at least two non-ASCII lines, and most such lines, are not valid UTF-8.
    """
    valid_count = invalid_count = 0
    while valid_count + invalid_count < _MAX_SAMPLED_LINES:
        if not (line := stream.readline(_MAX_LINE_BYTES)):
            break
        if line.isascii():
            continue
        if is_valid_utf8(line):
            valid_count += 1
        else:
            invalid_count += 1
    return invalid_count > max(1, valid_count)
