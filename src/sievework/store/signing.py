"""Ed25519 signatures, with keys in PEM files. `cryptography` is imported only if a key is used."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sievework.errors import UsageError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import (
        Ed25519PrivateKey,
        Ed25519PublicKey,
    )

SIGNING_KEY_VARIABLE = "SIEVEWORK_SIGNING_KEY"


def load_private_key() -> Ed25519PrivateKey | None:
    """Load the key from the file that SIEVEWORK_SIGNING_KEY names. Return None if it is unset."""
    path = os.environ.get(SIGNING_KEY_VARIABLE)
    if not path:
        return None
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        key = load_pem_private_key(Path(path).read_bytes(), password=None)
    except OSError, ValueError, TypeError:
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        # The message omits the variable's value, which may be the key itself.
        raise _make_key_error(SIGNING_KEY_VARIABLE, "private")
    return key


def _load_public_key(path: str | os.PathLike[str]) -> Ed25519PublicKey:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    try:
        key = load_pem_public_key(Path(path).read_bytes())
    except OSError, ValueError, TypeError:
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise _make_key_error(str(path), "public")
    return key


def _make_key_error(parameter: str, key_type: str) -> UsageError:
    return UsageError(
        f"{parameter} must name a readable PEM file with an Ed25519 {key_type} key and no "
        "passphrase. `openssl genpkey -algorithm ed25519` generates a private key, and "
        "`openssl pkey -pubout` derives its public key."
    )


def load_public_key_hex(public_key_path: str | os.PathLike[str] | None = None) -> str | None:
    """Return the public key in `public_key_path`, in hexadecimal.

    Without a path, return the public key of the configured private key, or None if there is none.
    """
    if public_key_path:
        return _load_public_key(public_key_path).public_bytes_raw().hex()
    key = load_private_key()
    return key.public_key().public_bytes_raw().hex() if key else None


def is_valid_signature(public_key: str, signature: str, message: bytes) -> bool:
    """Return whether `signature` signs `message` under `public_key`. Both are hexadecimal."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
        key.verify(bytes.fromhex(signature), message)
    except InvalidSignature, ValueError:
        return False
    return True
