"""Content digests, and keyed hashes of values that may identify a person.

`secret` is the value of `SIEVEWORK_KEY`. Without it, a guess cannot be checked against a hash.
"""

import hashlib
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from sievework.store import arrays


def compute_keyed_hash(data: bytes, size: int, secret: bytes) -> bytes:
    """Return the BLAKE2b hash of `data`, `size` bytes long and keyed with `secret`."""
    return hashlib.blake2b(data, digest_size=size, key=secret).digest()


def hash_text_with_key(text: str, secret: bytes) -> str:
    """Return the 16-byte keyed hash of `text`, in hexadecimal."""
    return compute_keyed_hash(text.encode(), 16, secret).hex()


def get_key_check(secret: bytes) -> str:
    """Return a short check value that identifies `secret` without revealing it."""
    return hash_text_with_key("", secret)[:8]


def hash_texts(texts: pa.Array[Any], size: int, secret: bytes) -> pa.Array[Any]:
    """Return the keyed hash of each of `texts`, `size` bytes long. A null stays null."""
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), pa.binary(size))
    values = texts.cast(pa.binary()).to_pylist()
    hashes = [
        None if value is None else compute_keyed_hash(value, size, secret) for value in values
    ]
    return pa.array(hashes, pa.binary(size))


def hash_source_positions(metadata: pa.Table) -> NDArray[np.uint64]:
    """Hash each record's `line` and the base name of its `file`, so that the file may be moved."""
    from sievework.pipelines.text.characters import mix_bits  # not needed to plan a run

    paths = arrays.combine_chunks(metadata["file"]).dictionary_encode()
    file_names = (PurePosixPath(path).name.encode() for path in paths.dictionary.to_pylist())
    name_hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, file_names), np.uint64)
    line_numbers = arrays.to_numpy(metadata["line"]).astype(np.uint64)
    return mix_bits(name_hashes[paths.indices.to_numpy()] + line_numbers)


def compute_digests(values: pa.Array[Any] | pa.ChunkedArray[Any]) -> NDArray[np.uint8]:
    """Return the SHA-256 of each string or binary value, as one row of 32 bytes each."""
    data, offsets = arrays.get_utf8_buffers(values)
    view, sha256 = memoryview(data.data), hashlib.sha256
    digests = [sha256(view[start:end]).digest() for start, end in pairwise(offsets.tolist())]
    return np.frombuffer(bytearray().join(digests), np.uint8).reshape(-1, 32)
