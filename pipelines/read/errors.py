"""Errors that several parts of the reader raise."""

from sievework.errors import UsageError


def make_read_error(url: str, cause: BaseException) -> UsageError:
    return UsageError(f"Cannot read {url}: {str(cause).rstrip('.')}.")


def make_truncation_error(url: str) -> UsageError:
    return UsageError(
        f"{url} ends unexpectedly: it is truncated, or still being written. "
        "Run again when it is complete, or move it out of the input."
    )


def make_encoding_error(url: str, encoding: str = "utf-8") -> UsageError:
    return UsageError(describe_invalid_encoding(url, encoding))


def describe_invalid_encoding(subject: str, encoding: str = "utf-8") -> str:
    """Return a message about `subject`, a file or record. The ledger stores it as a `detail`."""
    return (
        f"{subject} is not valid {encoding.upper()}. Save the file as UTF-8, or name its encoding, "
        "as in --set input.encoding=gb18030 (which covers GBK), big5 or cp1252."
    )
