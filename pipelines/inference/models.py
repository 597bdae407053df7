"""Loads pretrained models, once in each process."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from sievework.errors import UsageError
from sievework.store.file_stamps import cache_by_model

if TYPE_CHECKING:
    from tokenizers import Encoding
    from torch import Tensor
    from transformers import BatchEncoding, PreTrainedModel, PreTrainedTokenizerBase

MODEL_NAME_ADVICE = "Give a name on the Hugging Face hub, or a directory."
_BATCH_TOKENS_BY_DEVICE = {"cpu": 1024, "cuda": 32_768}
_MIN_TOKENS_PER_EXPERT = 32  # in a mixture of experts, a smaller batch mostly reads weights


def get_cache_directory() -> Path:
    return platformdirs.user_cache_path("sievework")


@contextmanager
def translate_load_errors(name: str, advice: str, extra: str = "models") -> Iterator[None]:
    """Convert a failure to import or load the model `name` into a `UsageError`.

    The message recommends installing `extra` after an import error, and has `advice` otherwise.
    """
    try:
        with _disable_hub_telemetry():
            yield
    except ImportError as error:
        raise UsageError(
            f"The model {name} needs {error.name or error}. Install Sievework with its extra "
            f"`{extra}`: pip install '.[{extra}]'."
        ) from None
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"Cannot load the model {name}. {advice} ({cause})") from None


@contextmanager
def _disable_hub_telemetry() -> Iterator[None]:
    """Set the variable that `huggingface_hub` reads on import, unless the user has set it."""
    variable_name = "HF_HUB_DISABLE_TELEMETRY"
    was_set = variable_name in os.environ
    os.environ.setdefault(variable_name, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(variable_name, None)


def check_vocabulary(tokenizer: PreTrainedTokenizerBase) -> None:
    """Raise if `tokenizer` is the empty one that transformers creates when files are missing."""
    if len(tokenizer) < len(tokenizer.all_special_ids) + 10:
        raise ValueError("Its tokenizer's files are missing.")


def load_pretrained(
    name: str, head: str, **model_options: Any
) -> tuple[PreTrainedTokenizerBase, PreTrainedModel]:
    """Load the tokenizer and the `AutoModelFor{head}` of `name`, within `translate_load_errors`."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model_class = getattr(transformers, f"AutoModelFor{head}")
    tokenizer = _load_cache_first(_load_tokenizer, name)
    return tokenizer, _load_cache_first(model_class.from_pretrained, name, **model_options)


def _load_cache_first[T](loader: Callable[..., T], name: str, **options: Any) -> T:
    """Contact the hub only if `name` is not cached. Offline, each request takes minutes to fail."""
    try:
        return loader(name, local_files_only=True, **options)
    except OSError, ValueError:
        return loader(name, **options)


def _load_tokenizer(name: str, **options: Any) -> PreTrainedTokenizerBase:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    check_vocabulary(tokenizer)
    return tokenizer


def batch_by_length(
    tokenizer: PreTrainedTokenizerBase,
    sequences: Sequence[list[int]],
    device: str,
    min_batch_tokens: int = 0,
) -> Iterator[tuple[list[int], BatchEncoding]]:
    """Yield the indices and padded tensors of `sequences`, by length to minimise padding."""
    sorted_indices, start = (
        sorted(range(len(sequences)), key=lambda index: -len(sequences[index])),
        0,
    )
    batch_tokens = max(min_batch_tokens, _BATCH_TOKENS_BY_DEVICE[device])
    while start < len(sorted_indices):
        indices = sorted_indices[
            start : start + max(1, batch_tokens // len(sequences[sorted_indices[start]]))
        ]
        start += len(indices)
        input_ids = [sequences[index] for index in indices]
        yield indices, tokenizer.pad({"input_ids": input_ids}, return_tensors="pt").to(device)


class Encoder:
    """A transformers model that reads texts of any length, in overlapping windows."""

    def __init__(self, name: str, head: str) -> None:
        with translate_load_errors(name, MODEL_NAME_ADVICE):
            import torch

            self.tokenizer, model = load_pretrained(name, head)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.config, self._model = model.config, model.eval().to(self.device)
        expert_count = getattr(self.config, "num_local_experts", 0)
        self._min_batch_tokens = _MIN_TOKENS_PER_EXPERT * expert_count
        self._lock = threading.Lock()  # a tokenizer's truncation setting is shared state
        if self.config.model_type == "openai_privacy_filter":
            # Most CPUs are slow in bfloat16. The experts' weights, which the model converts as it
            # uses them, stay mapped from the file, so that all workers share them.
            for parameter in model.parameters():
                parameter.data = parameter.data if parameter.ndim == 3 else parameter.data.float()

    def predict_windows(
        self, texts: Sequence[str], window_tokens: int
    ) -> Iterator[tuple[int, Encoding, Tensor]]:
        """Yield each window's index into `texts`, its encoding and its logits, in any order."""
        import torch

        if not texts:
            return
        with self._lock:
            batch_encoding = self.tokenizer(
                list(texts),
                truncation=True,
                max_length=window_tokens,
                stride=window_tokens // 8,
                return_overflowing_tokens=True,
            )
        text_indices = batch_encoding["overflow_to_sample_mapping"]
        for indices, inputs in batch_by_length(
            self.tokenizer, batch_encoding["input_ids"], self.device, self._min_batch_tokens
        ):
            with torch.inference_mode():
                batch_logits = self._model(**inputs).logits.float().cpu()
            for index, logits in zip(indices, batch_logits, strict=True):
                yield text_indices[index], batch_encoding.encodings[index], logits


load_encoder = cache_by_model(Encoder)
