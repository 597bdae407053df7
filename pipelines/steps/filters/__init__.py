"""Steps that drop or tag records, and change no text.

To register a filter, import its class below. Filters run in the order of these imports,
except `GarbledFilter`, which `registry.py` runs earlier. Import only concrete filters here, since
every imported subclass of `FilterStep` is added to `FILTERS`.
"""

# ruff: noqa: F401, I001
from typing import Any

from sievework.pipelines.steps.filters.base import FilterStep

from sievework.pipelines.steps.filters.empty import EmptyFilter
from sievework.pipelines.steps.filters.garbled import GarbledFilter
from sievework.pipelines.steps.filters.http_status import HttpStatusFilter
from sievework.pipelines.steps.filters.length import LengthFilter
from sievework.pipelines.steps.filters.blocklist import BlocklistFilter
from sievework.pipelines.steps.filters.language import LanguageFilter
from sievework.pipelines.steps.filters.quality import QualityFilter
from sievework.pipelines.steps.filters.repetition import RepetitionFilter
from sievework.pipelines.steps.filters.headings import HeadingsFilter
from sievework.pipelines.steps.filters.contamination import ContaminationFilter
from sievework.pipelines.steps.filters.toxicity import ToxicityFilter

FILTERS: tuple[type[FilterStep[Any]], ...] = tuple(
    value for value in globals().values() if FilterStep in getattr(value, "__mro__", ())[1:]
)
