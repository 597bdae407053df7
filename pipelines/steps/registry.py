"""Lists the steps in execution order, and creates and runs the steps that a config enables."""

from collections.abc import Iterable
from functools import reduce
from importlib.metadata import version
from operator import or_
from typing import Any

from sievework.config import Config
from sievework.pipelines.batch import Batch
from sievework.pipelines.read.requirements import InputRequirements
from sievework.pipelines.steps.base import ConfiguredStep, CorpusStep, Step
from sievework.pipelines.steps.custom import CustomSteps
from sievework.pipelines.steps.domains import arbitration, citations
from sievework.pipelines.steps.domains.market.definition import MarketAnomalyStep, MarketStep
from sievework.pipelines.steps.domains.terms.definition import TermsStep
from sievework.pipelines.steps.filters import FILTERS, garbled
from sievework.pipelines.steps.llm.definition import PromptRulesStep
from sievework.pipelines.steps.normalize import characters, markup, spellings, whitespace
from sievework.pipelines.steps.quality_score import QualityScoreStep
from sievework.pipelines.steps.redact.definition import RedactStep
from sievework.pipelines.steps.rendering import RenderFieldsStep

STEPS: tuple[type[Step[Any]], ...] = (
    characters.MojibakeStep,
    garbled.GarbledFilter,  # before normalisation removes the characters that it counts
    markup.HtmlStep,
    markup.TemplatesStep,
    characters.InvisibleCharactersStep,
    characters.UnicodeStep,
    whitespace.WhitespaceStep,
    spellings.DatesStep,
    spellings.NumbersStep,
    spellings.UnitsStep,
    spellings.AbbreviationsStep,
    spellings.LegalCitationsStep,
    *(step for step in FILTERS if step is not garbled.GarbledFilter),
    QualityScoreStep,
    CustomSteps,
    MarketStep,
    RedactStep,  # covers the columns that earlier steps add; later steps see redacted values
    PromptRulesStep,
    TermsStep,
    citations.CitationsStep,
    RenderFieldsStep,
)
CORPUS_STEPS: tuple[type[CorpusStep[Any]], ...] = (
    MarketAnomalyStep,
    citations.CitationGraphStep,
    arbitration.ArbitrationStep,
)


def create_steps(config: Config) -> list[Step[Any]]:
    return _create_enabled_steps(STEPS, config)


def create_corpus_steps(config: Config) -> list[CorpusStep[Any]]:
    return _create_enabled_steps(CORPUS_STEPS, config)


def clean_batch(batch: Batch, config: Config) -> Batch:
    """Apply the per-record steps. The `text` column of the result is what will be stored."""
    for step in create_steps(config):
        batch = step.apply(batch)
    return batch.with_rows(text=batch.text)


def validate_steps(config: Config, *, load_models: bool = True) -> None:
    for step in _create_all_steps(config):
        step.validate(load_models=load_models)


def get_input_requirements(config: Config) -> InputRequirements:
    field_names = (config.input.key, config.input.updated_at, *config.dedup.must_match)
    dedup_requirements = InputRequirements(
        required_fields=tuple(filter(None, field_names)),
        needs_small_tasks=bool(config.dedup.semantic),
    )
    step_requirements = (step.get_input_requirements() for step in _create_all_steps(config))
    return reduce(or_, step_requirements, dedup_requirements)


def get_step_versions(config: Config) -> dict[str, str]:
    """Return the code and model versions of the steps and dedup methods, in execution order."""
    dedup = config.dedup
    versions_by_key = {step.key: step.get_version() for step in create_steps(config)}
    methods = {"simhash": dedup.simhash, "near": dedup.near, "passages": dedup.passages}
    versions_by_key["dedup"] = None
    versions_by_key |= {f"dedup.{name}": None for name, settings in methods.items() if settings}
    if dedup.semantic:
        versions_by_key["dedup.semantic"] = dedup.semantic.model
    for step in create_corpus_steps(config):
        versions_by_key.setdefault(step.key, step.get_version())
    package_version = f"sievework {version('sievework')}"
    return {
        key: package_version if step_version is None else f"{package_version}, {step_version}"
        for key, step_version in versions_by_key.items()
    }


def _create_all_steps(config: Config) -> list[ConfiguredStep[Any]]:
    return [*create_steps(config), *create_corpus_steps(config)]


def _create_enabled_steps[T: ConfiguredStep[Any]](
    classes: Iterable[type[T]], config: Config
) -> list[T]:
    return [step(config, settings) for step in classes if (settings := step.get_settings(config))]
