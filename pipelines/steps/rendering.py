"""Renders the fields of a row without text as its text."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.base import Step
from sievework.pipelines.text.hashing import compute_digests, hash_source_positions
from sievework.store import arrays, columns

RENDERED = "rendered"


def render_fields(rows: pa.Table) -> pa.Array[Any]:
    """Return each row as `name: value; ...`, without `text`, derived columns and empty values."""

    def render_field(name: str) -> Any:
        column = rows[name]
        text = (
            column.cast(pa.string())
            if pa.types.is_floating(column.type)
            else columns.to_text(column)
        )
        return pc.binary_join_element_wise(
            f"{name}: ", pc.if_else(pc.equal(text, ""), None, text), "; ", ""
        )

    names = sorted(
        name for name in rows.column_names if name != "text" and not name.startswith("_")
    )
    joined_fields = pc.binary_join_element_wise(
        *map(render_field, names), "", null_handling="replace"
    )
    return arrays.combine_chunks(
        pc.binary_slice(joined_fields.cast(pa.binary()), 0, -2).cast(pa.string())
    )


class RenderFieldsStep(Step[str]):
    key = "input.without_text"
    rewrites_text = True

    def apply(self, batch: Batch) -> Batch:
        """Also hash all fields into `match`, so that only fully equal rows are duplicates."""
        # Under arbitration, the id may be the key that the versions share.
        rendered_texts = render_fields(
            batch.rows.drop_columns(["id"] * bool(self.config.arbitration))
        )
        is_blank = arrays.to_mask(pc.equal(batch.text, ""))
        match_hashes = arrays.to_numpy(batch.metadata["match"]).copy()
        match_hashes[~is_blank] ^= compute_digests(rendered_texts.filter(~is_blank)).view(
            np.uint64
        )[:, 0]
        if self.config.market and self.config.market.ticks:
            # Two trades can be equal in every field, so its line identifies one without an id.
            match_hashes ^= hash_source_positions(batch.metadata) * arrays.to_mask(
                batch.rows["id"].is_null()
            )
        batch = batch.with_rows(
            text=pc.if_else(is_blank, rendered_texts, batch.text)
        ).with_metadata(match=match_hashes)
        return batch.record_change(RENDERED, is_blank)
