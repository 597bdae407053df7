"""Measures the accuracy of the preset `medical`, and compares its speed with Presidio.

Requires `make models` and spaCy's en_core_web_lg. To measure speed on prose instead of the
corpus's manuals, set BENCH_TEXT to the path of a JSON Lines file.
"""

import importlib.util
import os
import re
from pathlib import Path

from msgspec.json import Encoder

import sievework
from benchmarks.cleaning import measure_cleaning_speed
from benchmarks.harness import BenchmarkContext, print_result

# The sentences are invented and model-labelled. A label has the form «TYPE:value».
SENTENCES_PATH = Path(__file__).parent / "data" / "clinical_sentences.txt"
LABEL_PATTERN = re.compile("«(?P<type>[A-Z_]+):(?P<value>.*?)»")
REDACT_SETTINGS = {
    "medical": {},
    "medical with its first models": {
        "models": {"en": "dslim/distilbert-NER", "zh": "zh_core_web_md"}
    },
}
SPACY_MODEL = "en_core_web_lg"


def run_suite(context: BenchmarkContext) -> None:
    _measure_accuracy(context)
    _measure_speed(context)


def _remove_labels(text: str) -> str:
    return LABEL_PATTERN.sub(r"\g<value>", text)


def _parse_sentence(line: str) -> dict[str, object]:
    """Convert the labelled sentence `line` to a record for `sievework evaluate`."""
    spans = []
    for label in LABEL_PATTERN.finditer(line):
        start = len(_remove_labels(line[: label.start()]))
        spans.append({"start": start, "end": start + len(label["value"]), "type": label["type"]})
    return {"text": _remove_labels(line), "spans": spans}


def _measure_accuracy(context: BenchmarkContext) -> None:
    path = context.work_directory / "clinical.jsonl"
    lines = SENTENCES_PATH.read_text("utf-8").splitlines()
    path.write_bytes(Encoder().encode_lines(map(_parse_sentence, lines)))
    for label, settings in REDACT_SETTINGS.items():
        score = sievework.evaluate(path, preset="medical", set={"redact": settings}).overall
        print_result(label, f"recall {score.recall:.1%}, over-removal {score.over_removal:.2%}")


def _find_spacy_model_directory() -> Path:
    spec = importlib.util.find_spec(SPACY_MODEL)
    if spec is None or spec.origin is None:
        raise SystemExit(
            f"Presidio needs the model {SPACY_MODEL}. Run `python -m spacy download {SPACY_MODEL}`."
        )
    return next(Path(spec.origin).parent.glob("*/config.cfg")).parent


def _measure_speed(context: BenchmarkContext) -> None:
    import torch

    torch.set_num_threads(1)
    custom_path = os.environ.get("BENCH_TEXT")
    path = Path(custom_path) if custom_path else context.write_sample("postgresql*", megabytes=0.3)
    presidio_speed = context.time_peer("presidio", path, _find_spacy_model_directory()).parse_json()
    spacy_settings = {f"medical with {SPACY_MODEL}": {"models": {"en": SPACY_MODEL}}}
    for label, settings in (REDACT_SETTINGS | spacy_settings).items():
        speed = measure_cleaning_speed(path, {"preset": "medical", "redact": settings})
        print_result(
            label,
            f"{speed:.3f} MB/s, {speed / presidio_speed:.1f}x Presidio's {presidio_speed:.3f}",
        )
