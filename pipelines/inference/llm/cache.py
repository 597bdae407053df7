"""Caches LLM responses on the local disk."""

import hashlib
import os
import sqlite3

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sievework.errors import StorageError
from sievework.pipelines.inference.models import get_cache_directory

_NONCE_BYTES = 12


class ResponseCache:
    """Erasure does not reach this cache, so each response is encrypted with its request as key."""

    def __init__(self, is_persistent: bool) -> None:
        path = get_cache_directory() / "answers.sqlite"
        try:
            if is_persistent:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600)
            self._connection = sqlite3.connect(
                path if is_persistent else ":memory:", timeout=60, isolation_level=None
            )
            self._connection.execute(
                "create table if not exists answers (name blob primary key, sealed)"
            )
        except (OSError, sqlite3.Error) as error:
            raise StorageError(
                f"Cannot use the LLM cache {path}: {error}. "
                "Set XDG_CACHE_HOME to a writable directory."
            ) from None

    def get_response(self, request: bytes) -> str | None:
        lookup_key, cipher = _derive_keys(request)
        cursor = self._connection.execute("select sealed from answers where name = ?", [lookup_key])
        if not (row := cursor.fetchone()):
            return None
        (ciphertext,) = row
        return cipher.decrypt(ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:], None).decode()

    def put_response(self, request: bytes, response: str) -> None:
        lookup_key, cipher = _derive_keys(request)
        nonce = os.urandom(_NONCE_BYTES)
        ciphertext = nonce + cipher.encrypt(nonce, response.encode(), None)
        self._connection.execute(
            "insert or ignore into answers values (?, ?)", [lookup_key, ciphertext]
        )

    def close(self) -> None:
        self._connection.close()


def _derive_keys(request: bytes) -> tuple[bytes, AESGCM]:
    """Return the lookup key and the cipher of `request`, from the two halves of its hash."""
    digest = hashlib.sha512(request).digest()
    return digest[:32], AESGCM(digest[32:])
