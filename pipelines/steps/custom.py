"""Runs the custom functions that the config lists under `steps`."""

import traceback
from collections.abc import Sequence
from typing import Any

from sievework.config.cleaning import CustomStep
from sievework.errors import UsageError
from sievework.pipelines.batch import Batch
from sievework.pipelines.steps.base import Step
from sievework.pipelines.steps.modules import hash_step_sources, import_step_module


def _load_function(step: CustomStep) -> Any:
    try:
        return getattr(import_step_module(step), step.use.partition(":")[2])
    except (ImportError, AttributeError, SyntaxError) as error:
        raise UsageError(
            f"Cannot import the step {step.use}: {error}. Put its module beside the config file, "
            "or install it on every node."
        ) from None


class CustomSteps(Step[Sequence[CustomStep]]):
    key = "steps"
    rewrites_text = True
    adds_columns = True

    def apply(self, batch: Batch) -> Batch:
        for step in self.settings:
            batch = _apply_custom_step(step, batch)
        return batch

    def validate(self, *, load_models: bool) -> None:
        for step in self.settings:
            _load_function(step)

    def get_version(self) -> str:
        return ", ".join(f"{step.use} {hash_step_sources(step)[:12]}" for step in self.settings)

    @property
    def removes_unreported_content(self) -> bool:
        return True


def _apply_custom_step(step: CustomStep, batch: Batch) -> Batch:
    function, row_count = _load_function(step), len(batch)
    if not row_count:
        return batch
    try:
        result = function(batch, **step.options)
    except Exception as error:
        # The exception's message is omitted, since it may quote a record before redaction.
        frames = traceback.extract_tb(error.__traceback__)
        step_frames = [frame for frame in frames if frame.filename == function.__code__.co_filename]
        frame = (step_frames or frames)[-1]
        raise UsageError(
            f"The step {step.use} raised {type(error).__name__} in {frame.filename}, "
            f"line {frame.lineno}: {frame.line}"
        ) from None
    if not isinstance(result, Batch) or (len(result.rows), len(result)) != (row_count, row_count):
        raise UsageError(
            f"The step {step.use} must return a batch with all of its rows. "
            "To drop some, return batch.reject(where, reason)."
        )
    return result
