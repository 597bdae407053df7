"""Declares the redaction step. Its detectors are imported on first use."""

from sievework.config.redaction import Redact
from sievework.pipelines.batch import Batch
from sievework.pipelines.read.requirements import InputRequirements
from sievework.pipelines.steps.base import Step


class RedactStep(Step[Redact]):
    key = "redact"
    rewrites_text = True

    def apply(self, batch: Batch) -> Batch:
        from sievework.pipelines.steps.redact.step import apply_redaction

        return apply_redaction(batch, self.config)

    def validate(self, *, load_models: bool) -> None:
        if self.settings.models and load_models:
            from sievework.pipelines.steps.redact.taggers import load_tagger

            for model_name in self.settings.models.names:
                load_tagger(model_name)
        if self.settings.llm:
            from sievework.pipelines.inference.llm import client
            from sievework.pipelines.steps.redact.second_pass import build_prompt_rule

            client.check_backend(
                self.settings.llm, build_prompt_rule(sorted(self.settings.enabled_types))
            )

    def get_version(self) -> str:
        return ", ".join(self.settings.models.names) if self.settings.models else "rules"

    def get_input_requirements(self) -> InputRequirements:
        return InputRequirements(needs_small_tasks=bool(self.settings.models))

    @property
    def removes_unreported_content(self) -> bool:
        return "sentence" in (self.settings.strategy, *self.settings.strategies.values())
