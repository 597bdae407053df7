"""A batch runner for Apache Beam on Ray: `beam.Pipeline(runner=RayRunner())`."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["InlineRunner", "RayRunner", "StageRunner"]

if TYPE_CHECKING:
    from sievework.pipelines.runner.runner import InlineRunner, RayRunner, StageRunner
else:

    def __getattr__(name):
        """Import the runners on first use, so that `engines` can start Ray before Beam loads."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.runner"), name)
