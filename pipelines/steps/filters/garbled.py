"""Rejects text that was damaged by a wrong encoding or is binary data."""

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from sievework.config.section import Share
from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.filters.base import FilterSettings, FilterStep
from sievework.store import arrays

# ESC is excluded, since it colours logs. 锟斤拷 is two replacement characters decoded as GBK.
_GARBLED_PATTERN = (
    r"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f-\x84\x86-\x9f\x{e000}-\x{f8ff}\x{fffd}-\x{ffff}"
    r"\x{f0000}-\x{10ffff}]|锟斤|拷锟|烫烫烫|屯屯屯"
)


class GarbledSettings(FilterSettings):
    max_share: Share = Field(
        0.05, description="Maximum share of replacement, control and private-use characters."
    )


class GarbledFilter(FilterStep[GarbledSettings]):
    """Drop records with too many characters that indicate an encoding error."""

    key = "filter.garbled"
    settings_type = GarbledSettings

    def apply(self, batch: Batch) -> Batch:
        shares = np.zeros(len(batch))
        rows = np.flatnonzero(
            arrays.to_mask(pc.match_substring_regex(batch.text, _GARBLED_PATTERN))
        )
        texts = batch.text.take(rows)
        lengths = arrays.to_numpy(pc.utf8_length(texts))
        valid_counts = pc.utf8_length(pc.replace_substring_regex(texts, _GARBLED_PATTERN, ""))
        garbled_counts = lengths - arrays.to_numpy(valid_counts)
        # A single invalid character does not reject a short record.
        shares[rows] = np.where((garbled_counts > 1) | (lengths == 1), garbled_counts / lengths, 0)
        return self.flag_rows(batch, shares > self.settings.max_share, "garbled", shares)
