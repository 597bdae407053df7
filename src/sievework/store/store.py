"""Opens a store, and looks up its checkpoints."""

import os
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby

from sievework.errors import UsageError
from sievework.store.checkpoint import Checkpoint
from sievework.store.log import Log
from sievework.store.model import Entry, Erasures
from sievework.store.storage import open_storage

MARKER_PATH = "sievework-store.json"
_MAX_ENUMERATED_IDS = 10


class Store:
    """The store at `url` when it was opened. Open it again to see later commits."""

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.storage = open_storage(url)
        self.log = Log(self.storage)
        self.last_entry = self.log.read_head()

    @cached_property
    def erasures(self) -> Erasures:
        file = self.last_entry and self.last_entry.erasures
        return (
            Erasures.model_validate_json(bytes(self.storage.read_object(file)))
            if file
            else Erasures()
        )

    @cached_property
    def head(self) -> Checkpoint:
        """The newest checkpoint. Raises UsageError if the store has none."""
        if self.last_entry is None:
            raise UsageError(
                f"{self.storage.url} has no checkpoint. "
                f"Check --store, or build it: `sievework run`."
            )
        return self.open_checkpoint(self.last_entry)

    def open_checkpoint(self, entry: Entry) -> Checkpoint:
        """Return the checkpoint of `entry`, with the store's erasures applied."""
        return Checkpoint(self.storage, entry, self.erasures)

    def get_checkpoint(self, checkpoint_id: str | int | None) -> Checkpoint:
        """Return the checkpoint `checkpoint_id`, or the head for None.

        Raise UsageError if it does not exist or has expired.
        """
        head = self.head.entry
        if checkpoint_id is None:
            return self.head
        number = int(checkpoint_id) if str(checkpoint_id).isdecimal() else 0
        if not 1 <= number <= head.checkpoint or number in head.expired:
            problem = "has expired" if number in head.expired else "does not exist"
            valid_ids = _format_ranges(set(range(1, head.checkpoint + 1)) - set(head.expired))
            raise UsageError(
                f"Checkpoint {checkpoint_id} {problem}. Valid checkpoints: {valid_ids}."
            )
        return self.open_checkpoint(self.find_checkpoint_entry(number))

    def find_checkpoint_entry(self, checkpoint_number: int) -> Entry:
        """Return the log entry that created `checkpoint_number`, even if it has expired."""
        head = self.head.entry
        gc_entry_count = head.position - head.checkpoint
        positions = range(checkpoint_number, checkpoint_number + gc_entry_count + 1)
        index = bisect_left(
            positions,
            checkpoint_number,
            key=lambda position: self.log.read_entry(position).checkpoint,
        )
        return self.log.read_entry(positions[index])

    def list_checkpoints(self) -> list[Checkpoint]:
        """Return the checkpoints that have not expired, oldest first."""
        head = self.head.entry
        expired_numbers = set(head.expired)
        return [
            self.open_checkpoint(entry)
            for entry in self.log.read_entries(head)
            if entry.kind != "gc" and entry.checkpoint not in expired_numbers
        ]


def _format_ranges(numbers: Iterable[int]) -> str:
    """Join `numbers` in ascending order, and abbreviate a long consecutive range as "1 to 20"."""
    ranges = (
        [str(number) for _, number in pairs]
        for _, pairs in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    )
    return ", ".join(
        f"{ids[0]} to {ids[-1]}" if len(ids) > _MAX_ENUMERATED_IDS else ", ".join(ids)
        for ids in ranges
    )
