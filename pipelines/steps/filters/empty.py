"""Rejects records that have no content."""

import numpy as np
import pyarrow.compute as pc

from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.filters.base import FilterSettings, FilterStep
from sievework.pipelines.text.payloads import hash_payloads
from sievework.store import arrays


class EmptyFilter(FilterStep[FilterSettings]):
    """Drop records that contain only whitespace."""

    key = "filter.empty"

    def apply(self, batch: Batch) -> Batch:
        is_blank = pc.or_(pc.utf8_is_space(batch.text), pc.equal(batch.text, ""))
        is_empty = arrays.to_mask(is_blank).copy()
        # A chat of an image and a tool call has no prose, and is still a training example.
        if len(rows := np.flatnonzero(is_empty & batch.model.find_chat_rows(batch.rows))):
            chats = batch.take(rows)
            is_empty[rows] = hash_payloads(chats.rows, chats.prose, np.ones(len(rows), bool)) == 0
        return self.flag_rows(batch, is_empty, "empty", np.zeros(len(batch)))
