"""User-facing errors. Each message states the cause and the remedy."""


class SieveworkError(Exception):
    """The base class. The CLI prints the message and exits with `exit_code`."""

    exit_code = 1


class UsageError(SieveworkError):
    """An argument, a setting or an input is invalid. Nothing was committed."""

    exit_code = 2


class HeldBackError(SieveworkError):
    """A guard stopped the run. Nothing was committed."""

    exit_code = 3


class StorageError(SieveworkError):
    """An operation on the disk or the object store failed."""


class DamagedStoreError(SieveworkError):
    """A file of the store is missing, or does not match its size or checksum in the log."""


class ConflictError(SieveworkError):
    """Another writer committed first."""


class OutcomeUnknownError(SieveworkError):
    """The outcome of a commit is unknown, so the run's files must not be deleted."""
