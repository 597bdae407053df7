"""Hashes that identify a record as it was read, independently of the cleaning steps.

No hash depends on a redacted value, except through SIEVEWORK_KEY.
"""

import hashlib
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec import msgpack

from sievework.store.ledger import TEXT_DIGEST_SIZE
from sievework.store.model import Ranges

ORIGIN = "origin"
KEY_CHECK_LENGTH = 8  # leading characters of a value hash, which identify the key
_MIN_DISTINCTIVE_BYTES = 120  # about 20 words


class Origin(NamedTuple):
    """Identifies the text as read. It is stored for each row whose digest differs from it."""

    size: int  # bytes of the text
    digest: bytes  # hash of the text without `cuts`
    cuts: Ranges = ()
    is_redacted: bool = False  # whether `cuts` contain redacted values
    value_hash: str = ""  # keyed hash of the bytes in `cuts`
    file_stamp: str = ""  # replaces the file name, if that was redacted

    def encode(self) -> bytes:
        return msgpack.encode(self)

    @classmethod
    def decode(cls, data: bytes) -> Origin:
        return msgpack.decode(data, type=cls)


def is_generic(size: int, cuts: Ranges) -> bool:
    """Return whether a text of `size` bytes is too short outside `cuts` to identify a record."""
    return bool(cuts) and size - sum(end - start for start, end in cuts) < _MIN_DISTINCTIVE_BYTES


def hash_outside_cuts(data: bytes, cuts: Ranges) -> bytes:
    """Return the text digest of the bytes of `data` outside `cuts`."""
    hasher, offset = hashlib.sha256(), 0
    for start, end in (*cuts, (len(data), 0)):
        hasher.update(data[offset:start])
        offset = end
    return hasher.digest()[:TEXT_DIGEST_SIZE]


def hash_inside_cuts(data: bytes, cuts: Ranges, secret: bytes) -> str:
    """Return a key check and a keyed hash of the bytes of `data` in `cuts`.

    The result is empty if `cuts` or `secret` is.
    """
    if not (cuts and secret):
        return ""
    values = b"\0".join(data[start:end] for start, end in cuts)
    key_check = hashlib.blake2b(key=secret, digest_size=KEY_CHECK_LENGTH // 2)
    return key_check.hexdigest() + hashlib.blake2b(values, key=secret, digest_size=8).hexdigest()


def have_same_hash_key(value_hash: str, other_hash: str) -> bool:
    """Return whether `value_hash` and `other_hash` were computed with the same key."""
    return bool(value_hash) and value_hash[:KEY_CHECK_LENGTH] == other_hash[:KEY_CHECK_LENGTH]


def hash_id(record_id: str) -> str:
    return hashlib.sha256(f"id {record_id}".encode()).hexdigest()[:16]


def hash_position(file: str, line: int) -> str:
    """Hash `line` and the base name of `file`, a URL or a file stamp, so that the file may move."""
    return hashlib.sha256(f"line {line} {PurePosixPath(file).name}".encode()).hexdigest()[:16]
