"""Hashes shingles, which are sequences of consecutive tokens."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sievework.pipelines.text.characters import CharacterArrays
from sievework.pipelines.text.tokens import mix_bits_inline, tokenize_text
from sievework.util.kernels import compile_kernel

u64 = np.uint64


@compile_kernel
def hash_shingles(tokens: NDArray[u64], token_count: int, size: int, shingles: NDArray[u64]) -> int:
    """Write the hash of each sequence of `size` tokens to `shingles`, and return their count.

    A text of fewer tokens is one shingle. The first `token_count` of `tokens` are mixed in place.
    """
    for index in range(token_count):
        tokens[index] = mix_bits_inline(tokens[index])
    shingle_count = max(1, token_count - size + 1)
    shingles[:shingle_count] = 0
    for shift in range(min(size, token_count)):
        shifted_tokens = tokens[shift:]
        for index in range(shingle_count):
            rotated_hash = shingles[index] << u64(7) | shingles[index] >> u64(57)
            shingles[index] = rotated_hash + shifted_tokens[index]
    return shingle_count


@njit(inline="always")
def ensure_token(text: NDArray[np.uint8], tokens: NDArray[u64], token_count: int) -> int:
    """If `token_count` is 0, write a hash of `text` to `tokens[0]`. Return the token count.

    Otherwise `!!!` and `???` would have the same signature.
    """
    if token_count == 0:
        tokens[0] = 0
        for byte in text:
            tokens[0] = mix_bits_inline(tokens[0] + u64(byte))
    return max(token_count, 1)


@compile_kernel
def hash_text_shingles(
    text: NDArray[np.uint8],
    table: CharacterArrays,
    size: int,
    tokens: NDArray[u64],
    shingles: NDArray[u64],
) -> int:
    """Tokenise `text` into `tokens`, hash them into `shingles`, and return the shingle count."""
    token_count = ensure_token(text, tokens, tokenize_text(text, table, tokens))
    return hash_shingles(tokens, token_count, size, shingles)
