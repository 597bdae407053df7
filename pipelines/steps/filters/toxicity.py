"""Scores toxicity with a local classifier for each language that has one."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sievework.config.section import Share
from sievework.pipelines.batch import Batch
from sievework.pipelines.inference.models import load_encoder
from sievework.pipelines.read.requirements import InputRequirements
from sievework.pipelines.steps.filters.base import FilterSettings, FilterStep
from sievework.pipelines.steps.filters.language import detect_language

_HARMLESS_LABEL = re.compile(r"(?i)no[nt][ _-]?\w+|neutral|safe|normal|ok|label_0")
_WINDOW_TOKENS = 256


class ToxicitySettings(FilterSettings):
    models: dict[str, str] = Field(
        {"en": "unitary/toxic-bert"},
        description="A classifier's name or directory for each language. Records in other "
        "languages are tagged `toxicity_unchecked`.",
    )
    threshold: Share = Field(0.5, description="Maximum score of a record's most toxic passage.")


class ToxicityFilter(FilterStep[ToxicitySettings]):
    """Drop records that a classifier rates as toxic."""

    key = "filter.toxicity"
    settings_type = ToxicitySettings

    def apply(self, batch: Batch) -> Batch:
        rows = np.flatnonzero(batch.undecided)
        languages = np.full(len(batch), "", object)
        languages[rows] = [
            detect_language(text or "") for text in batch.text.take(rows).to_pylist()
        ]
        scores = np.zeros(len(batch))
        for code, model_name in self.settings.models.items():
            has_language = languages == code
            texts = [text or "" for text in batch.text.filter(has_language).to_pylist()]
            scores[has_language] = score_toxicity(model_name, texts)
        batch = batch.tag(~np.isin(languages, list(self.settings.models)), "toxicity_unchecked")
        return self.flag_rows(batch, scores > self.settings.threshold, "toxic", scores)

    def validate(self, *, load_models: bool) -> None:
        for model_name in self.settings.models.values():
            score_toxicity(model_name, [])

    def get_version(self) -> str:
        return ", ".join(self.settings.models.values())

    def get_input_requirements(self) -> InputRequirements:
        return InputRequirements(needs_small_tasks=True)


def score_toxicity(model_name: str, texts: Sequence[str]) -> NDArray[np.float64]:
    """Return the highest probability of any harmful label in any passage of each text."""
    model = load_encoder(model_name, "SequenceClassification")
    labels = model.config.id2label
    harmful_ids = [index for index, label in labels.items() if not _HARMLESS_LABEL.fullmatch(label)]
    is_multi_label = len(harmful_ids) == len(labels)
    scores = np.zeros(len(texts))
    for index, _, logits in model.predict_windows(texts, _WINDOW_TOKENS):
        probabilities = logits.sigmoid() if is_multi_label else logits.softmax(0)
        scores[index] = max(scores[index], float(probabilities[harmful_ids].max()))
    return scores
