"""Declares the terminology step. Its matchers are imported on first use."""

from sievework.config.domains import Terms
from sievework.pipelines.batch import Batch
from sievework.pipelines.read.requirements import InputRequirements
from sievework.pipelines.steps.base import Step


class TermsStep(Step[Terms]):
    key = "terms"
    adds_columns = True

    def apply(self, batch: Batch) -> Batch:
        from sievework.pipelines.steps.domains.terms.step import map_terms

        return map_terms(batch, self.config)

    def validate(self, *, load_models: bool) -> None:
        from sievework.pipelines.inference.llm import client
        from sievework.pipelines.steps.domains.terms.step import VERIFICATION_RULE, load_terminology

        load_terminology(self.settings)
        if self.settings.llm:
            client.check_backend(self.settings.llm, VERIFICATION_RULE)

    def get_input_requirements(self) -> InputRequirements:
        return InputRequirements(required_fields=self.settings.fields)
