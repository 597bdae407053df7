"""Converts a sentence-transformers model to int8 ONNX, once on each machine."""

import contextlib
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from sievework.pipelines.inference.models import (
    MODEL_NAME_ADVICE,
    check_vocabulary,
    get_cache_directory,
    translate_load_errors,
)

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

MAX_SEQUENCE_TOKENS = 512


def load_sentence_transformer(name: str, device: str = "cpu") -> SentenceTransformer:
    """Load the unconverted model `name` onto `device`."""
    with translate_load_errors(name, MODEL_NAME_ADVICE, "semantic"):
        import transformers
        from sentence_transformers import SentenceTransformer

        transformers.logging.disable_progress_bar()
        model = SentenceTransformer(name, device=device).eval()
        check_vocabulary(model.tokenizer)
        return model


def check_model(name: str) -> None:
    """Raise `UsageError` unless FAISS is installed and the model `name` can be converted."""
    with translate_load_errors(name, MODEL_NAME_ADVICE, "semantic"):
        import faiss  # noqa: F401

    ensure_onnx_model(name)


def get_model_directory(name: str) -> Path:
    """Return the cache directory of the model `name`. It changes with a local model's files."""
    file_stamps = sorted((str(path), path.stat().st_mtime_ns) for path in Path(name).rglob("*"))
    return get_cache_directory() / xxhash.xxh3_64_hexdigest(repr((name, file_stamps)).encode())


def ensure_onnx_model(name: str) -> Path:
    """Convert the model `name` unless it is cached, and return its directory.

    The directory has `model.onnx`, `tokenizer.json` and `limit.json`.
    """
    model_directory = get_model_directory(name)
    cache_directory = model_directory.parent
    if not model_directory.exists():
        model = load_sentence_transformer(name)
        with translate_load_errors(
            name, f"It is converted for the CPU, into {cache_directory}.", "semantic"
        ):
            cache_directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
                output_directory = _export_onnx_model(model, Path(temporary_directory))
                with contextlib.suppress(OSError):  # another worker finished first
                    output_directory.rename(model_directory)
    return model_directory


def _export_onnx_model(model: SentenceTransformer, temporary_directory: Path) -> Path:
    """Export `model` to a subdirectory of `temporary_directory`, and return its path."""
    import torch
    from onnxruntime.quantization import quantize_dynamic

    class SingleChunkModel(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            features = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
            return self.model(features)["sentence_embedding"]

    output_directory = temporary_directory / "output"
    float_model_path = temporary_directory / "floats.onnx"
    output_directory.mkdir()
    model[0].auto_model.set_attn_implementation("eager")
    with _disable_warning_logs():  # the exporter and the quantiser log irrelevant warnings
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                SingleChunkModel().eval(),
                (torch.ones(1, 8, dtype=torch.long),),
                float_model_path,
                input_names=["ids"],
                dynamic_axes={"ids": {1: "tokens"}},
                dynamo=False,
            )
        quantize_dynamic(
            float_model_path,
            output_directory / "model.onnx",
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,  # 7-bit weights, since 8 bits overflow on CPUs without VNNI
        )
    model.tokenizer.backend_tokenizer.save(str(output_directory / "tokenizer.json"))
    max_tokens = min(model.max_seq_length, MAX_SEQUENCE_TOKENS)
    (output_directory / "limit.json").write_text(json.dumps(max_tokens))
    return output_directory


@contextlib.contextmanager
def _disable_warning_logs() -> Iterator[None]:
    previous_level = logging.root.manager.disable
    logging.disable(max(previous_level, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(previous_level)
