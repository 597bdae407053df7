"""Verifies a store: the log's hash chain, each file's checksum, the view and the dedup state."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sievework.errors import DamagedStoreError, StorageError
from sievework.scheduler.operations.verify_state import find_state_problems
from sievework.scheduler.transaction import finalize_commit, list_undeleted_paths
from sievework.store import signing, view
from sievework.store.checkpoint import Checkpoint
from sievework.store.log import get_entry_path
from sievework.store.model import File, Model
from sievework.store.storage import OBJECTS_DIRECTORY, map_in_threads
from sievework.store.store import Store


class VerifyResult(Model):
    ok: bool
    checkpoints: int
    files: int
    records: int
    problems: list[str]
    signer: str | None  # of the newest entry, whose signature covers all earlier entries
    signer_is_trusted: bool  # `signer` equals the public key that the user gave


def verify_store(store: Store, trusted_key: str | None) -> VerifyResult:
    """Return the problems of `store`. With `trusted_key`, that key must have signed the head.

    `store` must be opened without repair, so that edits to its view are detected.
    """
    problems = list(view.describe_edits(store.head))
    with suppress(DamagedStoreError, StorageError):
        finalize_commit(store)

    def verify_checksum(file: File) -> None:
        with _collect_corruption_errors(problems):
            store.storage.read_object(file)

    head = store.head
    with _collect_corruption_errors(problems):
        _check_log_chain(store)
    if trusted_key and head.entry.signer != trusted_key:
        problems.append("The newest entry of the log is not signed with your key.")
    for file in filter(None, (head.entry.erasures, head.entry.source_names)):
        verify_checksum(file)
    checkpoints = [head]
    with _collect_corruption_errors(problems):
        checkpoints = store.list_checkpoints() or checkpoints
    files: set[File] = set()
    for checkpoint in checkpoints:
        with _collect_corruption_errors(problems):
            files |= set(checkpoint.list_objects())
    map_in_threads(verify_checksum, files)
    if not problems:
        problems += _find_view_problems(head)
        problems += find_state_problems(head)
        problems += _describe_undeleted_files(store)
    return VerifyResult(
        ok=not problems,
        checkpoints=len(checkpoints),
        files=len(files),
        records=0 if problems else head.kept_count,
        problems=sorted(set(problems)),
        signer=head.entry.signer,
        signer_is_trusted=bool(trusted_key) and head.entry.signer == trusted_key,
    )


@contextmanager
def _collect_corruption_errors(problems: list[str]) -> Iterator[None]:
    """Suppress a DamagedStoreError, and append its message to `problems`."""
    try:
        yield
    except DamagedStoreError as error:
        problems.append(str(error))


def _check_log_chain(store: Store) -> None:
    """Raise DamagedStoreError if a log entry is missing, unchained or has an invalid signature."""
    previous_checksum, requires_signature = None, False
    for entry in store.log.read_entries(store.head.entry):
        path = get_entry_path(entry.position)
        if entry.previous != previous_checksum:
            raise store.storage.make_damage_error(
                path, "does not have the checksum of the previous entry"
            )
        previous_checksum = entry.checksum
        requires_signature |= bool(entry.signer)
        if requires_signature and not signing.is_valid_signature(
            entry.signer or "", entry.signature, entry.checksum.encode()
        ):
            raise store.storage.make_damage_error(path, "has no valid signature")
    if store.log.find_last_position() > entry.position and not store.log.find_entry(
        entry.position + 1
    ):
        raise store.storage.make_damage_error(get_entry_path(entry.position + 1), "is missing")


def _find_view_problems(head: Checkpoint) -> list[str]:
    problems: list[str] = []
    for name, file in view.get_expected_files(head).items():
        with _collect_corruption_errors(problems):
            view.check_file(head.storage, name, file)
    return problems


def _describe_undeleted_files(store: Store) -> Iterator[str]:
    storage, head = store.storage, store.head
    paths = store.erasures.rewritten.keys() & storage.list_files(OBJECTS_DIRECTORY).keys()
    paths.update(list_undeleted_paths(storage, head.entry), view.list_outdated_files(head))
    for path in paths:
        yield (
            f"{storage.url}/{path} should have been deleted, and may hold erased records. "
            "Allow deletes, and run `sievework gc`."
        )
