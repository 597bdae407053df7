"""Detects integers in any field that are identifiers by their issuer's prefix and check digit."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from stdnum import luhn
from stdnum.cn import ric

from sievework.pipelines.steps.redact.spans import Span
from sievework.store import arrays

# Narrower than `_CARD_NUMBER` in rules/numbers.py, and therefore not shared with it: an integer has
# no surrounding text that could show it to be a quantity, so rare prefixes and lengths are omitted.
_CARD_NUMBER = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|62[0-8]\d{16}")
# Fields with these names are skipped, because one random number in ten has a valid check digit.
_GENERATED_FIELD_NAME = re.compile(
    r"(?i)hash|seed|time|size|bytes|count|offset|checksum|digest|nonce"
)


def find_identifiers(
    values: pa.Array[Any], field_name: str, enabled_types: Collection[str]
) -> dict[int, Span]:
    """Return an empty span for each index of `values` that holds one of `enabled_types`."""
    if values.type not in (pa.int64(), pa.uint64()) or _GENERATED_FIELD_NAME.search(field_name):
        return {}
    indices = np.flatnonzero(arrays.to_mask(pc.greater(values, pa.scalar(10**14, values.type))))
    span_by_index = {}
    for index, number in zip(indices.tolist(), values.take(indices).to_pylist(), strict=True):
        digits = str(number)
        if "CARD" in enabled_types and _CARD_NUMBER.fullmatch(digits) and luhn.is_valid(digits):
            span_by_index[index] = Span(0, 0, "CARD", "rule:luhn")
        elif "ID_NUMBER" in enabled_types and 10**17 < number < 10**18 and ric.is_valid(digits):
            span_by_index[index] = Span(0, 0, "ID_NUMBER", "rule:resident_cn")
    return span_by_index
