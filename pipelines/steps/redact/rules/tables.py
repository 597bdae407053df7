"""Detects the cells of Markdown, TSV and CSV tables in text whose header names an identifier."""

import re
from collections.abc import Iterator

from sievework.pipelines.steps.redact.characters import HAN, SEPARATOR, UPPER, extract_digits
from sievework.pipelines.steps.redact.field_names import classify_name
from sievework.pipelines.steps.redact.spans import Span

# A header is a line of short cells, at least one of which ends with a match of this pattern.
HEADER_TRIGGER = (
    r"(?:name|patient|dob|birth|birthday|date|mrn|ssn|phone|tel|mobile|fax|address|street|number|no"
    r"|id|iban|passport|password|名|人|号|号码|话|手机|址|生日|期|证)"
    r"[*. ]*(?:[|\t]|,[^ \n]|\n[|-])"
)
_MAX_LINE_LENGTH = 2000
_LINE_END = re.compile(r"[\n\0]")
_HEADER_CELL = re.compile(r"[\w .#/()*'\"-]{0,60}")
_DELIMITER_ROW = re.compile(r"[|: -]+")
_PERSON_HEADER = re.compile(r"(?i)name|patient|customer|client|employee|患者|客户|名字")
_NAME = re.compile(rf"[{UPPER}][^\W\d_]*(?:[ ,.'’-]+[^\W\d_]+){{0,5}}\.?|[{HAN}·]{{2,12}}")


def find_cells(text: str, trigger_ends: list[int]) -> Iterator[Span]:
    """Yield the identifier cells under the headers in which HEADER_TRIGGER matched."""
    end = 0
    for trigger_end in trigger_ends:
        if trigger_end <= end + 1:
            continue
        header_offset = trigger_end - 2  # the trigger may end on the next line
        search_range = max(0, header_offset - _MAX_LINE_LENGTH), header_offset
        start = max(text.rfind("\n", *search_range), text.rfind(SEPARATOR, *search_range)) + 1
        if not start:  # the line is too long
            continue
        end = _find_line_end(text, start)
        header = text[start:end]
        delimiter = next((character for character in "|\t," if character in header), None)
        if delimiter and any(types := _classify_header(header, delimiter)):
            for span in _list_cells(text, end, delimiter, types):
                end = span.end
                yield span


def _find_line_end(text: str, start: int) -> int:
    match = _LINE_END.search(text, start, start + _MAX_LINE_LENGTH)
    return match.start() if match else start + _MAX_LINE_LENGTH


def _classify_header(line: str, delimiter: str) -> list[str | None]:
    """Return the identifier type of each column of `line`, or [] if `line` is not a header."""
    cells = line.split(delimiter)
    # Arguments in code have commas too, but are indented or spaced.
    is_code = delimiter != "|" and any(not cell or cell[0] == " " for cell in cells)
    # A `line` with both `|` and quotes is probably a regular expression.
    is_code |= delimiter == "|" and any(character in line for character in "'\"")
    if is_code or not all(_HEADER_CELL.fullmatch(cell.strip()) for cell in cells):
        return []
    names = [cell.strip(" *\"'") for cell in cells]
    types = list(map(classify_name, names))
    # Beside other identifiers, a bare `Name` is a person's.
    is_personal = any(type_name not in (None, "ADDRESS", "PLACE", "SECRET") for type_name in types)
    return [
        "NAME" if is_personal and _PERSON_HEADER.fullmatch(name) else type_name
        for name, type_name in zip(names, types, strict=True)
    ]


def _list_cells(text: str, end: int, delimiter: str, types: list[str | None]) -> Iterator[Span]:
    """Yield the identifier cells of the rows after the header that ends at `end`."""
    cell_pattern = re.compile(rf'(?:^|(?<=[{delimiter}]))(?:"[^"]*"|[^{delimiter}]*)')
    while text[end : end + 1] == "\n":
        start, end = end + 1, _find_line_end(text, end + 1)
        if _DELIMITER_ROW.fullmatch(text, start, end):
            continue
        cells = list(cell_pattern.finditer(text[start:end]))
        if len(cells) != len(types):
            return
        for cell, type_name in zip(cells, types, strict=True):
            if type_name and _is_plausible_value(value := cell[0].strip(' *"`'), type_name):
                offset = start + cell.start() + cell[0].index(value)
                yield Span(offset, offset + len(value), type_name, "rule:table")


def _is_plausible_value(value: str, type_name: str) -> bool:
    """Return whether `value` can be of `type_name`, unlike `string` or `required` in a schema."""
    if type_name in ("NAME", "PLACE", "INSTITUTION"):
        return bool(_NAME.fullmatch(value))
    if type_name == "ADDRESS":
        return bool(re.search(rf"\d,? \w|[a-z]\.? \d|[{HAN}]{{3}}|^\d{{5}}$", value))
    if type_name == "SECRET":
        return len(value) >= 6 and " " not in value and not value.isalpha()
    return len(extract_digits(value)) >= 4
