"""Reads a checkpoint with the store's erasures applied, and writes the metadata that it lists."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from zlib import crc32

import pyarrow as pa
from msgspec.json import decode, encode

from sievework.config import Config, resolve_config
from sievework.store.model import (
    ConsumedInput,
    Entry,
    Erasures,
    File,
    FileGroup,
    Model,
    Review,
    Segment,
)
from sievework.store.storage import Storage, map_in_threads
from sievework.store.tables import read_parquet

_MEAN_ITEMS_PER_MANIFEST = 1024


class Checkpoint:
    """The state that `entry` committed. A file that an erasure rewrote is read in its new form."""

    def __init__(self, storage: Storage, entry: Entry, erasures: Erasures) -> None:
        self.storage = storage
        self.entry = entry
        self.id = str(entry.checkpoint)
        self._erasures = erasures
        inputs = tuple(erasures.rewritten.get(file.path, file) for file in entry.snapshot.inputs)
        self.snapshot = self._replace_rewritten_files(entry.snapshot).model_copy(
            update={"inputs": inputs}
        )

    @property
    def pending_erasures(self) -> list[int]:
        """The records erased since the last run, whose duplicates the next run re-evaluates."""
        later_erasures = (
            record_numbers
            for checkpoint_number, record_numbers in self._erasures.removed.items()
            if checkpoint_number > self.snapshot.built_by
        )
        return sorted(set().union(*later_erasures))

    @cached_property
    def config(self) -> Config:
        return resolve_config(self.snapshot.config)

    @cached_property
    def schema(self) -> pa.Schema:
        return read_parquet(self.storage, self.snapshot.columns).schema

    @cached_property
    def file_groups(self) -> list[FileGroup]:
        stored_groups = read_manifests(self.storage, FileGroup, self.snapshot.file_group_manifests)
        return [self._replace_rewritten_files(file_group) for file_group in stored_groups]

    @cached_property
    def segments(self) -> list[Segment]:
        return [self._replace_rewritten_files(segment) for segment in self.snapshot.segments]

    @cached_property
    def inputs(self) -> list[ConsumedInput]:
        return read_manifests(self.storage, ConsumedInput, self.snapshot.inputs)

    @cached_property
    def reviews(self) -> tuple[Review, ...]:
        manifests = [self.reviews_file] if self.reviews_file else []
        return tuple(read_manifests(self.storage, Review, manifests))

    @property
    def reviews_file(self) -> File | None:
        return self.snapshot.reviews

    @property
    def kept_files(self) -> list[File]:
        """The non-empty files of kept records, in record order."""
        return [group.kept for group in self.file_groups if group.kept and group.kept.rows]

    @property
    def kept_count(self) -> int:
        """The number of records in the corpus."""
        return sum(file.rows for file in self.kept_files)

    def list_objects(self) -> Iterator[File]:
        """Yield every file that the checkpoint references."""
        snapshot = self.snapshot
        yield from (snapshot.columns, *snapshot.file_group_manifests, *snapshot.inputs)
        yield from filter(None, (snapshot.index_tombstones, self.reviews_file))
        yield from (segment.file for segment in self.segments)
        yield from (file for file_group in self.file_groups for file in file_group.files)

    def _replace_rewritten_files[M: Model](self, model: M) -> M:
        """Return `model` with each `File` field that an erasure rewrote set to its replacement."""
        rewritten = self._erasures.rewritten
        replacements = {
            name: rewritten[value.path]
            for name, value in model
            if isinstance(value, File) and value.path in rewritten
        }
        return model.model_copy(update=replacements) if replacements else model


def read_manifests[M: Model](
    storage: Storage, item_type: type[M], manifests: Sequence[File]
) -> list[M]:
    """Return the items of all `manifests`, in order."""
    buffers = map_in_threads(storage.read_object, manifests)
    return [item_type.model_validate(item) for data in buffers for item in decode(bytes(data))]


def put_manifests[M: Model](
    storage: Storage,
    run_id: str,
    items: Iterable[M],
    get_key: Callable[[M], str],
    reusable_files: Iterable[File],
) -> tuple[File, ...]:
    """Store `items` in manifests. A manifest that equals one of `reusable_files` is not written.

    The boundaries depend on a hash of `get_key(item)`, so a change affects only one manifest.
    """
    chunks: list[list[M]] = [[]]
    for item in items:
        chunks[-1].append(item)
        if crc32(get_key(item).encode()) % _MEAN_ITEMS_PER_MANIFEST == 0:
            chunks.append([])
    return tuple(put_manifest(storage, run_id, chunk, reusable_files) for chunk in chunks if chunk)


def put_manifest(
    storage: Storage, run_id: str, items: Sequence[Model], reusable_files: Iterable[File]
) -> File:
    data = encode([item.model_dump(mode="json", exclude_defaults=True) for item in items])
    return storage.put_object(run_id, "meta", "json", data, len(items), reusable_files)


def put_erasures(storage: Storage, run_id: str, erasures: Erasures) -> File:
    data = erasures.model_dump_json(exclude_defaults=True).encode()
    return storage.put_object(run_id, "meta", "json", data)


def put_reviews(
    storage: Storage, run_id: str, reviews: Sequence[Review], *reusable_files: File
) -> File:
    data = encode([review.model_dump(mode="json") for review in reviews])
    return storage.put_object(run_id, "meta", "json", data, len(reviews), reusable_files)
