"""Rejects crawled error pages by their HTTP status."""

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from sievework.pipelines.batch import Batch
from sievework.pipelines.read import fields
from sievework.pipelines.steps.filters.base import FilterSettings, FilterStep
from sievework.store import arrays


class HttpStatusSettings(FilterSettings):
    field: str = Field(
        "http_status", description="The field with the HTTP status. A record without one passes."
    )


class HttpStatusFilter(FilterStep[HttpStatusSettings]):
    """Drop pages whose HTTP status is outside 200 to 299."""

    key = "filter.http_status"
    settings_type = HttpStatusSettings

    def apply(self, batch: Batch) -> Batch:
        values = fields.cast_to_text(fields.find_column(batch.rows, self.settings.field))
        digits = pc.struct_field(pc.extract_regex(values, r"^\s*(?P<code>[1-5]\d\d)\b"), "code")
        codes = arrays.to_numpy(digits.cast(pa.int32()))
        return self.flag_rows(batch, (codes > 0) & (codes // 100 != 2), "http_status", codes)
