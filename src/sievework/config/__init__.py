"""The typed configuration, and the layers that it is built from."""

from sievework.config.layers import Settings, gather_settings, resolve_config
from sievework.config.models import Config

__all__ = ["Config", "Settings", "gather_settings", "resolve_config"]
