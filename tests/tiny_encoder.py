"""A real ONNX encoder that needs no download: the mean of random word vectors.

A word with the prefix `q` has the same vector as the word, so only the encoder matches the two.
"""

import json

import numpy as np
import onnx
from onnx import helper, numpy_helper
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from sievework.pipelines.inference import conversion

VOCABULARY = [
    first_letter + vowel + last_letter
    for first_letter in "bcdfgklp"
    for vowel in "aeiu"
    for last_letter in "bdfgklmz"
]


def make_sentence(seed, word_count=14):
    generator = np.random.default_rng(seed)
    return " ".join(generator.choice(VOCABULARY, word_count, replace=False)) + "."


def make_paraphrase(text, interval=2):
    """Return a text with the same embedding as `text` and no shingle in common."""
    words = text.split(" ")
    return " ".join(
        "q" + word if index % interval == 0 else word for index, word in enumerate(words)
    )


def install_encoder(name, seed=0, width=64):
    """Write the encoder to the directory of the converted model `name`, and return `name`."""
    tokens = ["[UNK]", ".", *VOCABULARY, *("q" + word for word in VOCABULARY)]
    vectors = np.random.default_rng(seed).standard_normal((len(VOCABULARY), width))
    table = np.vstack([np.full((2, width), 0.01), vectors, vectors]).astype(np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "ids"], ["words"]),
            helper.make_node("ReduceMean", ["words"], ["mean"], axes=[1], keepdims=0),
        ],
        "tiny",
        [helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, [1, None])],
        [helper.make_tensor_value_info("mean", onnx.TensorProto.FLOAT, [1, width])],
        [numpy_helper.from_array(table, "table")],
    )
    directory = conversion.get_model_directory(name)
    directory.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, directory / "model.onnx")
    tokenizer = Tokenizer(
        models.WordLevel({token: index for index, token in enumerate(tokens)}, "[UNK]")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\w+|\."), "removed", invert=True)
    tokenizer.save(str(directory / "tokenizer.json"))
    (directory / "limit.json").write_text(json.dumps(64))
    return name
