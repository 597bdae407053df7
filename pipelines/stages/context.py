"""The read-only input of the stages that follow the prepare phase."""

from dataclasses import dataclass

import pyarrow as pa

from sievework.actors.client import Shards
from sievework.config import Config
from sievework.pipelines.stages.records import RunRecords
from sievework.store.model import FileGroup


@dataclass(frozen=True)
class RunContext:
    config: Config
    shards: Shards
    records: RunRecords
    merge_sets: tuple[tuple[FileGroup, ...], ...]
    """All stored file groups, in order. Those in one tuple are merged into one file group."""
    schema: pa.Schema
    has_schema_changed: bool
