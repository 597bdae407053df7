"""The protocols that steps implement. A subclass overrides only what differs from the defaults.

Every command that reads a config imports each step's class, so a step imports slow libraries,
such as Numba, inside its methods.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.config import Config
from sievework.pipelines.batch import Batch
from sievework.pipelines.read.requirements import NO_REQUIREMENTS, InputRequirements
from sievework.pipelines.steps.overlay import Overlay


class ConfiguredStep[Settings](Protocol):
    """What per-record steps and corpus steps have in common."""

    key: ClassVar[str]
    """The dotted config key that enables the step. The log lists the step under it."""
    config: Config
    settings: Settings

    def __init__(self, config: Config, settings: Settings) -> None:
        self.config, self.settings = config, settings

    @classmethod
    def get_settings(cls, config: Config) -> Any:
        """Return the step's settings in `config`, or a false value if the step is disabled."""
        return reduce(
            lambda parent, name: parent and getattr(parent, name), cls.key.split("."), config
        )

    def validate(self, *, load_models: bool) -> None:
        """Raise UsageError if the step cannot run. This is called before anything is written.

        If `load_models` is false, models that are slow to load may be left unchecked.
        """
        return

    def get_version(self) -> str | None:
        """Return the library, model or user code that determines the step's result, if any."""
        return None

    def get_input_requirements(self) -> InputRequirements:
        return NO_REQUIREMENTS


class Step[Settings](ConfiguredStep[Settings], Protocol):
    """Processes each record on its own, so the result must not depend on the record's batch."""

    rewrites_text: ClassVar[bool] = False
    adds_columns: ClassVar[bool] = False

    @abstractmethod
    def apply(self, batch: Batch) -> Batch:
        """Return `batch` with all of its rows. A dropped row is marked by `Batch.reject`."""

    @property
    def removes_unreported_content(self) -> bool:
        """Whether the step may remove sensitive text that is not in `Batch.redacted_values`."""
        return False


class Corpus(Protocol):
    """The records that remain after a run's deduplication, those of earlier runs included."""

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def first_new_record(self) -> int: ...

    def read_rows(
        self, column_names: Sequence[str], records: NDArray[np.int64] | None = None
    ) -> pa.Table:
        """Return `_record` and `column_names` of `records` (None for all), in record order."""

    def read_key_versions(self) -> pa.Table:
        """Return the ledger entries of all versions of the keys that this run has a version of."""


class CorpusStep[Settings](ConfiguredStep[Settings], Protocol):
    """Computes columns from the whole corpus. It runs after deduplication, before writing."""

    @abstractmethod
    def get_added_columns(self) -> pa.Schema: ...

    @abstractmethod
    def compute_overlay(self, corpus: Corpus) -> Overlay:
        """Return the column values of the new records, and of stored records that change."""
