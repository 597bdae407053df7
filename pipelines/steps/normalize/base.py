"""The base class of the steps that a key of the `normalise` section enables."""

from sievework.config import Config
from sievework.config.cleaning import Normalise
from sievework.pipelines.steps.base import Step


class NormalizeStep(Step[Normalise]):
    rewrites_text = True

    @classmethod
    def get_settings(cls, config: Config) -> Normalise | None:
        """Return the whole section, since several steps share `normalise.locale`."""
        return config.normalise if super().get_settings(config) else None
