"""Embeds texts of any length, in chunks."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import batched, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sievework.pipelines.inference.conversion import (
    MAX_SEQUENCE_TOKENS,
    ensure_onnx_model,
    load_sentence_transformer,
)
from sievework.pipelines.inference.models import (
    MODEL_NAME_ADVICE,
    batch_by_length,
    translate_load_errors,
)
from sievework.store.file_stamps import cache_by_model

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer

Floats = NDArray[np.float32]
_NON_LATIN_WORD_PATTERN = re.compile(r"[^\W\x00-\u024f]+")
_TEXTS_PER_BATCH = 1024


class Embedding(NamedTuple):
    vector: Floats  # the unit vector of the whole text
    # The mean vector of each of the text's four segments, since `vector` hides local differences.
    segment_vectors: Floats
    unknown_text: str  # the characters that the model has no tokens for, and cannot distinguish


def normalize_vectors(vectors: NDArray[np.number]) -> Floats:
    """Scale `vectors` to length 1 along the last axis."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, 1e-12), np.float32)


class Embedder:
    """Runs the int8 ONNX conversion of the model `name` on the CPU."""

    def __init__(self, name: str) -> None:
        self._tokenizer, max_tokens = self._load_model(name)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        probe_encoding = self._tokenizer.encode("a")  # to locate the special tokens
        text_indices = np.flatnonzero(np.array(probe_encoding.special_tokens_mask) == 0)
        self._prefix_ids: list[int] = probe_encoding.ids[: text_indices[0]]
        self._suffix_ids: list[int] = probe_encoding.ids[text_indices[-1] + 1 :]
        self._max_chunk_tokens = max_tokens - len(self._prefix_ids) - len(self._suffix_ids)
        self._unknown_ids = {self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
        # An English vocabulary has some non-Latin letters, but the model is not trained on them.
        chinese_ids = self._tokenizer.encode("糖尿病").ids
        self._is_latin_only = not self._unknown_ids.isdisjoint(chinese_ids)

    def embed_texts(self, texts: Sequence[str]) -> Iterator[Embedding]:
        """Yield an embedding of each of `texts`, which is the mean of its chunks' vectors."""
        for text_batch in map(list, batched(texts, _TEXTS_PER_BATCH, strict=False)):
            encodings = self._tokenizer.encode_batch(text_batch, add_special_tokens=False)
            chunk_lists = [self.split_into_chunks(encoding.ids) for encoding in encodings]
            all_chunks = [chunk for chunks in chunk_lists for chunk in chunks]
            offsets = np.cumsum(list(map(len, chunk_lists)))[:-1]
            vectors_by_text = np.split(normalize_vectors(self._encode_chunks(all_chunks)), offsets)
            for text, encoding, vectors in zip(text_batch, encodings, vectors_by_text, strict=True):
                segment_vectors = (
                    vectors.repeat(4, axis=0).reshape(4, len(vectors), -1).mean(axis=1)
                )
                unknown_text = self._find_unknown_text(text, encoding)
                yield Embedding(
                    normalize_vectors(vectors.mean(axis=0)), segment_vectors, unknown_text
                )

    def split_into_chunks(self, token_ids: list[int]) -> list[list[int]]:
        """Split `token_ids` into model inputs of equal length, which have equal weight."""
        chunk_count = max(1, -(-len(token_ids) // self._max_chunk_tokens))
        bounds = (len(token_ids) * index // chunk_count for index in range(chunk_count + 1))
        return [
            self._prefix_ids + token_ids[start:end] + self._suffix_ids
            for start, end in pairwise(bounds)
        ]

    def _load_model(self, name: str) -> tuple[Tokenizer, int]:
        """Set `_model`, and return the tokenizer and the maximum length of an input."""
        with translate_load_errors(name, MODEL_NAME_ADVICE, "semantic"):
            import onnxruntime
            from tokenizers import Tokenizer

        directory, options = ensure_onnx_model(name), onnxruntime.SessionOptions()
        onnxruntime.disable_telemetry_events()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
        self._model = onnxruntime.InferenceSession(
            directory / "model.onnx", options, ["CPUExecutionProvider"]
        )
        max_tokens = json.loads((directory / "limit.json").read_text())
        return Tokenizer.from_file(str(directory / "tokenizer.json")), max_tokens

    def _encode_chunks(self, chunks: Sequence[list[int]]) -> Floats:
        """Encode `chunks` one at a time, since int8 scales make a vector depend on its batch."""
        return np.concatenate([self._model.run(None, {"ids": [chunk]})[0] for chunk in chunks])

    def _find_unknown_text(self, text: str, encoding: Encoding) -> str:
        unknown_spans = [
            text[start:end]
            for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
            if token_id in self._unknown_ids
        ]
        non_latin_words = _NON_LATIN_WORD_PATTERN.findall(text) if self._is_latin_only else ()
        return "".join(filter(str.isalnum, "".join([*unknown_spans, *non_latin_words])))


class GpuEmbedder(Embedder):
    """Runs the unconverted model in half precision."""

    def _load_model(self, name: str) -> tuple[Tokenizer, int]:
        self._model = load_sentence_transformer(name, "cuda").half()
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self._model.tokenizer.backend_tokenizer.to_str())
        return tokenizer, min(self._model.max_seq_length, MAX_SEQUENCE_TOKENS)

    def _encode_chunks(self, chunks: Sequence[list[int]]) -> Floats:
        import torch

        chunk_indices, vectors = [], []
        for indices, inputs in batch_by_length(self._model.tokenizer, chunks, "cuda"):
            with torch.inference_mode():
                vectors.append(self._model(dict(inputs))["sentence_embedding"])
            chunk_indices += indices
        return np.asarray(torch.cat(vectors).float().cpu().numpy()[np.argsort(chunk_indices)])


@cache_by_model
def load_embedder(name: str, use_gpu: bool = False) -> Embedder:
    return GpuEmbedder(name) if use_gpu else Embedder(name)
