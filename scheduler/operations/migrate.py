"""Converts a checkpoint of store format 1 to the current format, from its stored rows alone.

No verdict changes. The run that needs the result commits it together with its own checkpoint.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sievework.actors.client import IndexClient, LocalShards, save_segments
from sievework.actors.index.indexes import BAND, EXACT, FINGERPRINT
from sievework.actors.index.segment import put_segment, read_segment
from sievework.actors.shard import ShardSpec
from sievework.pipelines.dedup.fingerprints.matrices import Epoch, Fingerprints
from sievework.pipelines.dedup.matching import Matcher
from sievework.pipelines.dedup.metadata import split_into_epochs
from sievework.pipelines.stages.records import recompute_dedup_columns
from sievework.scheduler.manifests import update_snapshot
from sievework.store import arrays, columns, ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.content import read_uncut_rows
from sievework.store.model import FORMAT, FileGroup, Format1Origin, Review, Segment
from sievework.store.store import Store
from sievework.store.tables import RECORD, put_parquet, read_parquet

_REBUILT_INDEXES = (EXACT, BAND, FINGERPRINT)


class _MigratedFileGroup(NamedTuple):
    file_group: FileGroup
    schema: pa.Schema
    review_origins: dict[str, Format1Origin]  # by the new digest of each reviewed record


class Migration:
    """Migrates the head of `store`. `report_progress` takes the completed and total counts."""

    def __init__(
        self, store: Store, run_id: str, report_progress: Callable[[int, int], None]
    ) -> None:
        self._store, self._head, self._storage = store, store.head, store.storage
        self._run_id, self._report_progress = run_id, report_progress

    def migrate_head(self) -> Checkpoint:
        """Return the head in the current format. Its files are written, but not committed."""
        head, storage, run_id = self._head, self._storage, self._run_id
        migrated_groups: list[_MigratedFileGroup] = []

        def migrate_file_groups() -> Iterator[Epoch]:
            """Yield each group's fingerprints, so that they need not all be in memory."""
            for completed_count, group in enumerate(head.file_groups):
                self._report_progress(completed_count, len(head.file_groups))
                migrated_group, fingerprints = self._migrate_file_group(group)
                migrated_groups.append(migrated_group)
                yield fingerprints
            self._report_progress(len(head.file_groups), len(head.file_groups))

        segments = (*self._remove_outdated_indexes(), *self._build_indexes(migrate_file_groups()))
        schema = columns.merge_schemas([head.schema, *(group.schema for group in migrated_groups)])
        snapshot = update_snapshot(
            head.snapshot,
            storage,
            run_id,
            file_groups=[group.file_group for group in migrated_groups],
            reviews=self._migrate_reviews(migrated_groups),
            reuse_manifests=False,
            format=FORMAT,
            format_1_end=head.entry.next_record,
            columns=put_parquet(storage, run_id, "meta", columns.make_empty_table(schema)),
            segments=segments,
            # Format 1 did not count collapsed records, so all inexact duplicates count as such.
            history={
                source: counts.model_copy(update={"collapsed": counts.inexact_duplicate_count})
                for source, counts in head.snapshot.history.items()
            },
        )
        return self._store.open_checkpoint(head.entry.model_copy(update={"snapshot": snapshot}))

    def migrate_reviews_only(self) -> tuple[Review, ...]:
        """Return the head's reviews in the current format. A full run inherits nothing else."""
        migrated_groups = []
        for group in self._head.file_groups if self._head.reviews else ():
            if read_parquet(self._storage, group.ledger, ["review"])["review"].drop_null():
                migrated_group, _ = self._migrate_file_group(group)
                migrated_groups.append(migrated_group)
        return self._migrate_reviews(migrated_groups)

    def _remove_outdated_indexes(self) -> Iterator[Segment]:
        """Yield segments with only the format-independent indexes, such as the version index."""
        for segment in self._head.segments:
            indexes = {
                name: index
                for name, index in read_segment(self._storage, segment.file).items()
                if name not in _REBUILT_INDEXES
            }
            if indexes:
                file = put_segment(self._storage, self._run_id, indexes)
                yield segment.model_copy(update={"file": file})

    def _build_indexes(self, fingerprint_batches: Iterator[Epoch]) -> list[Segment]:
        settings = self._head.config.dedup
        shard_spec = ShardSpec(self._storage, self._run_id, generation=self._head.entry.checkpoint)
        shards = LocalShards(shard_spec, 1)
        index_client = IndexClient(shards)
        for epoch in split_into_epochs(fingerprint_batches, settings):
            matcher = Matcher(Fingerprints.from_metadata(*epoch), settings)
            index_client.update_indexes(
                matcher.build_index_entries(np.ones(len(epoch.records), bool))
            )
        return save_segments(shards, index_client.get_fencing_tokens())

    def _migrate_file_group(self, group: FileGroup) -> tuple[_MigratedFileGroup, Epoch]:
        """Rewrite the ledger hashes of `group`. Also return its indexed records' fingerprints."""
        old_entries = read_parquet(self._storage, group.ledger)
        rows = read_uncut_rows(self._storage, group)
        schema = columns.infer_schema(rows)
        rows = arrays.filter_rows(rows, arrays.to_mask(rows["text"].is_valid()))
        record_numbers = arrays.to_numpy(rows[RECORD])
        indices = arrays.to_numpy(old_entries[RECORD]).searchsorted(record_numbers)
        row_entries = old_entries.take(indices)
        metadata = recompute_dedup_columns(rows, self._head.config, self._head.entry.next_record)
        match_hashes = metadata["match"] + arrays.to_numpy(row_entries["match"])
        metadata["match"] = pa.array(match_hashes, mask=match_hashes == 0)
        hash_columns = {
            name: arrays.replace_values(old_entries[name], indices, metadata[name])
            for name in ("digest", "match")
        }
        new_entries = columns.set_columns(old_entries, **hash_columns)
        if not new_entries.equals(old_entries):
            ledger_file = put_parquet(self._storage, self._run_id, "ledger", new_entries)
            group = group.model_copy(update={"ledger": ledger_file})
        review_origins = self._build_review_origins(old_entries, new_entries)
        is_indexed = ledger.is_in_dedup_state(row_entries)
        fingerprints = columns.set_columns(row_entries.select(["source"]), **metadata)
        return (
            _MigratedFileGroup(group, schema, review_origins),
            Epoch(record_numbers[is_indexed], fingerprints.filter(is_indexed)),
        )

    def _build_review_origins(
        self, old_entries: pa.Table, new_entries: pa.Table
    ) -> dict[str, Format1Origin]:
        is_reviewed = arrays.to_mask(old_entries["review"].is_valid())
        new_digests = [row["digest"].hex() for row in new_entries.filter(is_reviewed).to_pylist()]
        origins = map(self._build_origin, old_entries.filter(is_reviewed).to_pylist())
        return dict(zip(new_digests, origins, strict=True))

    def _build_origin(self, entry: dict[str, Any]) -> Format1Origin:
        config = self._store.open_checkpoint(
            self._store.find_checkpoint_entry(entry["ingested"])
        ).config
        return Format1Origin(
            cleaning=config.serialize_cleaning_settings(1),
            size=entry["size"],
            digest=entry["digest"].hex(),
        )

    def _migrate_reviews(self, migrated_groups: list[_MigratedFileGroup]) -> tuple[Review, ...]:
        """Return a review for each new digest, which also covers the structure of its record."""
        updates_by_old_digest = defaultdict(list)
        for group in migrated_groups:
            for digest, origin in group.review_origins.items():
                updates_by_old_digest[origin.digest].append({"digest": digest, "origin": origin})
        return tuple(
            review.model_copy(update=update)
            for review in self._head.reviews
            for update in updates_by_old_digest.get(review.digest, [{}])
        )
