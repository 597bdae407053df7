"""Resolves paths and URLs to fsspec file systems."""

import re

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from sievework.errors import UsageError

# Matches `user:password@`, or a query parameter whose name suggests a secret.
_CREDENTIAL_PATTERN = (
    r"://(?:[^/:]*:(?!\d+/)[^@]*@|.*[?&](?i:[\w-]*(?:sig|signature|token|credential|key))=)"
)


def check_no_credentials(text: str) -> None:
    """Raise UsageError if a URL in `text` contains a credential.

    URLs are recorded in the ledger, the log and the cluster's job list.
    """
    if re.search(_CREDENTIAL_PATTERN, text):
        raise UsageError(
            "A URL holds a credential, which would be stored. Remove it from the URL, and set "
            "the environment variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )


def open_url(url: str) -> tuple[AbstractFileSystem, str]:
    """Return the file system of `url`, with its listing cache disabled, and the path in it."""
    check_no_credentials(url)
    try:
        filesystem, path = url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        hint = " Install Sievework with its extra `s3`." if url.startswith("s3") else ""
        raise UsageError(f"Cannot open {url}: {error}.{hint}") from None
    return filesystem, path


def is_local_filesystem(filesystem: AbstractFileSystem) -> bool:
    return isinstance(filesystem, LocalFileSystem)


def get_io_error_type(filesystem: AbstractFileSystem) -> type[Exception]:
    """Return the base class of the I/O errors that `filesystem` raises.

    Object store clients define exceptions that do not derive from OSError.
    """
    return OSError if is_local_filesystem(filesystem) else Exception
