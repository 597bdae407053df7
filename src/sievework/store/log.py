"""The log of numbered, immutable, hash-chained entries. Creating the next entry is the commit."""

import contextlib
import hashlib
from typing import Any

import msgspec

from sievework.errors import ConflictError, OutcomeUnknownError, StorageError, UsageError
from sievework.store import signing, source_names
from sievework.store.model import FORMAT, Entry
from sievework.store.storage import Storage, map_in_threads

LOG_DIRECTORY = "log"
_HINT_PATH = f"{LOG_DIRECTORY}/latest"  # contains the position of a recent entry
_MAX_HINT_DIGITS = 19


def get_entry_path(position: int) -> str:
    return f"{LOG_DIRECTORY}/{position:08}.json"


def make_conflict_error(existing_entry: Entry) -> ConflictError:
    """Return the error for a writer whose log position `existing_entry` already occupies."""
    return ConflictError(
        f"Another run ({existing_entry.kind}, checkpoint {existing_entry.checkpoint}) committed to "
        "this store first. Nothing from this run was committed. Run the same command again."
    )


def _compute_checksum(fields: dict[str, Any]) -> str:
    """Return the SHA-256 of an entry's `fields`, with sorted keys and no checksum or signature."""
    canonical_json = msgspec.json.encode(
        {**fields, "checksum": "", "signature": ""}, order="sorted"
    )
    return hashlib.sha256(canonical_json).hexdigest()


class Log:
    """Reads and appends entries. Read the head first: it names the sources of all entries."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._source_names: list[str] = []  # from the newest head that was read

    def read_head(self) -> Entry | None:
        """Return the newest entry, or None if the log is empty.

        The hint avoids a listing of the log. It may be stale, so later positions are probed.
        """
        hint = self._storage.read_if_present(_HINT_PATH) or b""
        is_hint_valid = hint.isdigit() and len(hint) <= _MAX_HINT_DIGITS
        position = int(hint) if is_hint_valid else self.find_last_position()
        head = self._read_encoded_entry(position) if position else None
        if position and head is None:
            raise self._storage.make_damage_error(get_entry_path(position), "is missing")
        while next_entry := self._read_encoded_entry(head.position + 1 if head else 1):
            head = next_entry
        if head is None:
            return None
        self._source_names = source_names.read_names(self._storage, head.source_names)
        return source_names.decode_sources(head, self._source_names)

    def find_entry(self, position: int) -> Entry | None:
        """Return the entry at `position`, or None if it does not exist."""
        entry = self._read_encoded_entry(position)
        return entry and source_names.decode_sources(entry, self._source_names)

    def read_entry(self, position: int) -> Entry:
        """Return the entry at `position`. Raise DamagedStoreError if it does not exist."""
        entry = self.find_entry(position)
        if entry is None:
            raise self._storage.make_damage_error(get_entry_path(position), "is missing")
        return entry

    def read_entries(self, last_entry: Entry) -> list[Entry]:
        """Return the entries up to and including `last_entry`, oldest first."""
        return [*map_in_threads(self.read_entry, range(1, last_entry.position)), last_entry]

    def find_last_position(self) -> int:
        """Return the highest position in a listing of the log, or 0 if it is empty."""
        names = (
            path[len(LOG_DIRECTORY) + 1 :].removesuffix(".json")
            for path in self._storage.list_files(LOG_DIRECTORY)
        )
        return max((int(name) for name in names if name.isdigit()), default=0)

    def append(self, entry: Entry) -> Entry:
        """Commit `entry`, signed if a key is set, and return it with its checksum.

        Raise ConflictError if another run took its position, and OutcomeUnknownError if the write
        failed and the entry cannot be read back.
        """
        fields: dict[str, Any] = entry.model_dump(mode="json") | {
            "signer": signing.load_public_key_hex()
        }
        fields["checksum"] = _compute_checksum(fields)
        if key := signing.load_private_key():
            fields["signature"] = key.sign(fields["checksum"].encode()).hex()
        try:
            data = msgspec.json.encode(fields)
            self._storage.write(get_entry_path(entry.position), data, exclusive=True)
        except (OSError, StorageError) as error:
            self._confirm_commit(entry, error)
        with contextlib.suppress(StorageError):
            self._storage.write(_HINT_PATH, str(entry.position).encode(), durable=False)
        return entry.model_copy(update={"checksum": fields["checksum"]})

    def _confirm_commit(self, entry: Entry, write_error: Exception) -> None:
        """Raise unless `entry` is in the log despite `write_error`.

        A retried request can be rejected because its first attempt succeeded.
        """
        try:
            stored_entry = self.find_entry(entry.position)
        except StorageError:
            stored_entry = None
        if stored_entry is None:
            raise OutcomeUnknownError(
                f"The commit may or may not have happened. {write_error} "
                "Run the same command again."
            ) from write_error
        if stored_entry.run != entry.run:
            raise make_conflict_error(stored_entry) from None

    def _read_encoded_entry(self, position: int) -> Entry | None:
        """Read and verify the entry at `position`, and leave its source indices undecoded."""
        path = get_entry_path(position)
        data = self._storage.read_if_present(path)
        if data is None:
            return None
        with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
            fields = msgspec.json.decode(data)
            is_intact = (
                fields["checksum"] == _compute_checksum(fields) and fields["position"] == position
            )
            if fields["format"] > FORMAT:
                raise UsageError(
                    f"{self._storage.url} has store format {fields['format']}, and this version "
                    f"of Sievework reads up to {FORMAT}. Upgrade Sievework."
                )
            if is_intact:
                return Entry.model_validate(fields)
        raise self._storage.make_damage_error(path, "does not match its checksum")
