"""Hashes protected values: the amounts, doses, dates and negations that set a text's meaning."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

_UNITS = (
    "%|[mµunk]?g|mcg|[md]?l|iu|units?|mmol|meq|[kmb]n?|mln|million|billion|thousand|usd|eur|gbp|cny"
)
_PROTECTED_VALUE_PATTERN = re.compile(
    rf"\[[a-z_]+_[0-9a-f]{{10}}\]"  # a pseudonym
    rf"|[$€£¥-]?\d+(?:[.,]\d+)*(?: ?(?:{_UNITS})(?![a-z])| ?[毫微千]?[克升元万亿片])?"
    r"|[零一二两三四五六七八九十百千万亿半]+(?=[毫微]?[克升元片次粒])"
    r"|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|hundred|half|once|twice)\b"
    r"|(?:\b(?:no|not|never|none|nor|without|cannot|denies|denied|negative|absent)"
    r"|n['’]t)\b(?: \w+)?"
    r"|(?:[不没无未非]|否认|阴性).?"
    r"|\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:jan|febr)uary|march|april|june|july|august"
    r"|(?:septem|octo|novem|decem)ber)\b|(?<=[周期])[一二三四五六日天]|[一二三四五六七八九十]+月"
)


def hash_protected_values(texts: pa.Array[Any]) -> NDArray[np.uint64]:
    """Return a hash of the sequence of protected values in each of `texts`."""
    sequences = (
        "|".join(_PROTECTED_VALUE_PATTERN.findall((text or "").lower()))
        for text in texts.to_pylist()
    )
    encoded_sequences = (sequence.replace(" ", "").encode() for sequence in sequences)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded_sequences), np.uint64)
