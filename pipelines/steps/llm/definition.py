"""Declares the step that applies prompt rules. The LLM client is imported on first use."""

from sievework.config.prompts import Prompts
from sievework.pipelines.batch import Batch
from sievework.pipelines.read.requirements import InputRequirements
from sievework.pipelines.steps.base import Step


class PromptRulesStep(Step[Prompts]):
    key = "prompts"
    rewrites_text = True
    adds_columns = True

    def apply(self, batch: Batch) -> Batch:
        from sievework.pipelines.steps.llm.rules import apply_rules

        return apply_rules(batch, self.config)

    def validate(self, *, load_models: bool) -> None:
        from sievework.pipelines.inference.llm import client

        for rule in self.settings.rules:
            client.check_backend(self.settings, rule)

    def get_version(self) -> str:
        return self.settings.model

    def get_input_requirements(self) -> InputRequirements:
        return InputRequirements(needs_small_tasks=True)

    @property
    def removes_unreported_content(self) -> bool:
        return True
