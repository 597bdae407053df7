"""An n-gram index of evaluation items, and the search for them in texts."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.config import Config
from sievework.errors import UsageError
from sievework.pipelines.read.listing import list_inputs, make_empty_input_error
from sievework.pipelines.read.reader import read_file_rows
from sievework.pipelines.text.characters import get_character_table
from sievework.pipelines.text.shingles import hash_shingles, hash_text_shingles
from sievework.pipelines.text.statistics import compute_text_statistics
from sievework.pipelines.text.tokens import compute_token_hashes
from sievework.store import arrays
from sievework.util.kernels import compile_kernel

# A shorter string would match by chance. Two characters of an unspaced script count as a word.
_MIN_WORDS, _MIN_QUESTION_WORDS = 8, 4
_KEY_TOKENS = 5  # the minimum n-gram size, and the prefix by which an n-gram is looked up
_MAX_ITEMS_PER_NGRAM = 10  # an n-gram in more items belongs to their template
_FILTER_BITS = 24


class _NgramIndex(NamedTuple):
    """The n-grams of all passages, sorted by the hash of their first tokens."""

    key_filter: NDArray[np.bool_]  # by a key's top bits, whether such a key exists
    keys: NDArray[np.uint64]
    starts: NDArray[np.int64]  # offsets into `tokens`
    sizes: NDArray[np.int64]
    passages: NDArray[np.int64]
    tokens: NDArray[np.uint64]


def _list_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _list_strings(item)


class _Passage(NamedTuple):
    item: str  # the file, line and id of the first item that has it
    is_question: bool  # indexed even if short, unlike an answer such as `none of the above`


def _read_passages(
    paths: Sequence[str], field_names: Sequence[str]
) -> tuple[dict[str, _Passage], dict[str, list[str]]]:
    """Return the distinct strings of all items, and the strings of each item by its name."""
    config = Config()
    passages: dict[str, _Passage] = {}
    items: dict[str, list[str]] = {}
    files, skipped_files = list_inputs(paths, config.input)
    if not files:
        raise make_empty_input_error(skipped_files)
    for file in files:
        for line, row in read_file_rows(file, config):
            id_suffix = f" (id {row['id']})" if row.get("id") is not None else ""
            name = f"{PurePosixPath(file.url).name}, line {line}{id_suffix}"
            texts = list(_list_strings([row.get(field) for field in field_names] or row))
            items.setdefault(name, []).extend(texts)
            longest_text = max(texts, key=len, default="")
            for text in texts:
                is_question = text is longest_text or text.rstrip().endswith(("?", "？"))
                passages.setdefault(text, _Passage(name, is_question))
    return passages, items


class EvaluationSets(NamedTuple):
    ngrams: _NgramIndex
    item_names: list[str]  # the item name of each passage
    unusable_items: list[str]

    def find_quoted_items(self, texts: pa.Array[Any], is_searched: arrays.Mask) -> dict[int, str]:
        """Return the name of the first quoted item for each matching row in `is_searched`."""
        (data, ends), table, names = (
            arrays.get_utf8_buffers(texts),
            tuple(get_character_table()),
            {},
        )
        for row in np.flatnonzero(is_searched).tolist():
            passage_index = _find_quoted_passage(
                data[ends[row] : ends[row + 1]], table, tuple(self.ngrams)
            )
            if passage_index >= 0:
                names[row] = self.item_names[passage_index]
        return names


def index_evaluation_sets(
    paths: Sequence[str], field_names: Sequence[str], ngram_words: int
) -> EvaluationSets:
    """Index the n-grams of `ngram_words` words in `field_names` of the items at `paths`."""
    passages, items = _read_passages(paths, field_names)
    texts = pa.array(list(passages), pa.string())
    word_counts, passage_tokens = (
        compute_text_statistics(texts).word_count,
        compute_token_hashes(texts),
    )
    ngram_columns, offset, indexed_texts = [], 0, set()
    for index, (text, passage) in enumerate(passages.items()):
        tokens = passage_tokens[index]
        min_words = _MIN_QUESTION_WORDS if passage.is_question else _MIN_WORDS
        if word_counts[index] >= min_words and len(tokens) >= _KEY_TOKENS:
            indexed_texts.add(text)
            size = round(ngram_words * len(tokens) / word_counts[index])
            size = min(len(tokens), max(_KEY_TOKENS, size))
            hashes, keys = np.empty((2, len(tokens)), np.uint64)
            hash_shingles(tokens.copy(), len(tokens), size, hashes)
            hash_shingles(tokens, len(tokens), _KEY_TOKENS, keys)  # mixes `tokens`, as in a search
            _, starts = np.unique(hashes[: len(tokens) - size + 1], return_index=True)
            sizes, indices = np.full_like(starts, size), np.full_like(starts, index)
            ngram_columns.append((hashes[starts], keys[starts], offset + starts, sizes, indices))
        offset += len(tokens)
    if not ngram_columns:
        raise UsageError(
            f"filter.contamination: no item of {', '.join(paths)} has a text of "
            f"{_KEY_TOKENS} words or more. Check filter.contamination.fields."
        )
    hashes, keys, starts, sizes, indices = map(np.concatenate, zip(*ngram_columns, strict=True))
    _, first_rows, counts = np.unique(hashes, return_index=True, return_counts=True)
    rows = first_rows[counts <= _MAX_ITEMS_PER_NGRAM]
    rows = rows[keys[rows].argsort()]
    key_filter = np.zeros(1 << _FILTER_BITS, bool)
    key_filter[keys[rows] >> np.uint64(64 - _FILTER_BITS)] = True
    all_tokens = np.concatenate(passage_tokens)
    return EvaluationSets(
        _NgramIndex(key_filter, keys[rows], starts[rows], sizes[rows], indices[rows], all_tokens),
        [passage.item for passage in passages.values()],
        [name for name, item_texts in items.items() if indexed_texts.isdisjoint(item_texts)],
    )


@compile_kernel
def _find_quoted_passage(text: NDArray[np.uint8], table: Any, index: Any) -> int:
    """Return the first passage that `text` quotes, or -1. `index` is a `_NgramIndex` tuple."""
    key_filter, keys, starts, sizes, passages, passage_tokens = index
    tokens, shingles = np.zeros((2, len(text) // 2 + 2), np.uint64)
    shingle_count = hash_text_shingles(text, table, _KEY_TOKENS, tokens, shingles)
    for position in range(shingle_count):
        if not key_filter[shingles[position] >> np.uint64(64 - _FILTER_BITS)]:
            continue
        for row in range(np.searchsorted(keys, shingles[position]), len(keys)):
            if keys[row] != shingles[position]:
                break
            ngram = tokens[position : min(position + sizes[row], shingle_count + _KEY_TOKENS - 1)]
            if np.array_equal(ngram, passage_tokens[starts[row] : starts[row] + sizes[row]]):
                return int(passages[row])
    return -1
