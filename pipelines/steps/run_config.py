"""Completes the config's schema with the settings that each filter declares."""

from typing import Annotated, Any

from pydantic import Field, create_model

from sievework.config import Config, Settings, resolve_config
from sievework.config.cleaning import Filters
from sievework.config.section import Switch
from sievework.pipelines.steps.filters import FILTERS

_FIELDS: dict[str, Any] = {
    step.get_name(): (
        Annotated[step.settings_type | None, Switch],
        Field(None, description=step.__doc__),
    )
    for step in FILTERS
}
RegisteredFilters = create_model(
    "RegisteredFilters", __base__=Filters, __cls_kwargs__={"extra": "forbid"}, **_FIELDS
)


class RunConfig(Config):
    filter: RegisteredFilters = Field(default_factory=RegisteredFilters)


def resolve_run_config(settings: Settings) -> Config:
    """Validate the user's `settings`, those of the filters included, and add the defaults."""
    return resolve_config(settings, RunConfig)
