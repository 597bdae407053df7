"""The base class of filters, which turns a failed check into a drop or a tag."""

from typing import Any, ClassVar, Literal

from numpy.typing import NDArray
from pydantic import Field

from sievework.config import Config
from sievework.config.section import Section
from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.base import Step
from sievework.store.arrays import Mask


class FilterSettings(Section):
    action: Literal["drop", "tag"] = Field(
        "drop", description="`tag` keeps the record, and writes the reason and value to the ledger."
    )


class FilterStep[Settings: FilterSettings](Step[Settings]):
    """A subclass's key is `filter.NAME`, and its docstring is that key's text in the reference."""

    settings_type: ClassVar[type[FilterSettings]] = FilterSettings

    @classmethod
    def get_name(cls) -> str:
        return cls.key.removeprefix("filter.")

    @classmethod
    def get_settings(cls, config: Config) -> Settings | None:
        # A config that the store has loaded holds the filters' settings unvalidated.
        value = getattr(config.filter, cls.get_name(), None)
        if value is None or value is False:
            return None
        return cls.settings_type.model_validate({} if value is True else value)  # type: ignore[return-value]

    def flag_rows(
        self, batch: Batch, has_failed: Mask, reason: str, values: NDArray[Any] | None = None
    ) -> Batch:
        """Drop or tag the rows in `has_failed`. The ledger gets `reason` and each row's value."""
        if self.settings.action == "tag":
            return batch.tag(has_failed, reason, values)
        return batch.reject(has_failed, reason, value=values)
