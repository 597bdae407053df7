"""Combines the task manifests of a run's prepare phase, on the driver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import pyarrow as pa

from sievework.errors import UsageError
from sievework.pipelines.read.fields import has_field
from sievework.pipelines.read.listing import has_changed, make_changed_file_error
from sievework.pipelines.read.splits import Split, SplitSummary, Task
from sievework.pipelines.stages.staging import StagedBatchRef, TaskManifest
from sievework.pipelines.steps.registry import create_corpus_steps, get_input_requirements
from sievework.scheduler.plan import Plan
from sievework.store import columns
from sievework.store.features import attach_features, merge_features, read_features
from sievework.store.model import Erasures, Review
from sievework.store.storage import map_in_threads

_COMPARED_PARTS = ("body", "context", "payload")
_UNCOMPARED_PART = "metadata"


@dataclass(frozen=True)
class PreparedInput:
    plan: Plan
    tasks: Sequence[Task]
    manifests: Sequence[TaskManifest]  # one for each task, in the same order

    @cached_property
    def batch_refs(self) -> tuple[StagedBatchRef, ...]:
        """The staged batches, in record order."""
        line_counts: dict[str, int] = {}  # by URL, up to the end of the previous split
        batch_refs = []
        for task, manifest in zip(self.tasks, self.manifests, strict=True):
            split, summaries, line_offset = task[0], manifest.split_summaries, 0
            if split.is_ranged:  # then it is the task's only split
                line_offset = line_counts.get(split.file.url, split.pending_input.consumed_lines)
                line_counts[split.file.url] = line_offset + summaries[0].line_count
            batch_refs += [
                StagedBatchRef(staged_batch, line_offset, task, summaries)
                for staged_batch in manifest.staged_batches
            ]
        return tuple(sorted(batch_refs, key=lambda batch_ref: batch_ref.staged_batch.order))

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of the corpus after this run."""
        base_schema = self.plan.base.schema if self.plan.base else columns.BASE_SCHEMA
        batch_schemas = (batch_ref.staged_batch.decode_schema() for batch_ref in self.batch_refs)
        schema = columns.merge_schemas([base_schema, *batch_schemas])
        added_schemas = [columns.WEIGHT_SCHEMA] if self.plan.config.dedup.keep == "all" else []
        added_schemas += [
            step.get_added_columns() for step in create_corpus_steps(self.plan.config)
        ]
        # A column that was read as strings, as from a CSV file, keeps that type.
        string_names = {field.name for field in schema if field.type == pa.string()}
        added_schemas = [
            pa.schema(field for field in added_schema if field.name not in string_names)
            for added_schema in added_schemas
        ]
        new_features = merge_features(manifest.features for manifest in self.manifests)
        features = merge_features([read_features(base_schema), new_features])
        return attach_features(columns.merge_schemas([schema, *added_schemas]), features)

    @property
    def has_schema_changed(self) -> bool:
        if self.plan.base is None:
            return False
        base_schema = self.plan.base.schema
        has_same_columns = base_schema.equals(self.schema)
        return not (has_same_columns and read_features(base_schema) == read_features(self.schema))

    @property
    def reused_task_count(self) -> int:
        return sum(manifest.is_reused for manifest in self.manifests)

    def list_compared_fields(self) -> dict[str, list[str]]:
        """Return the field names by part. A field that any batch compared is not metadata."""
        field_parts = dict.fromkeys(
            pair for manifest in self.manifests for pair in manifest.field_roles
        )
        compared_names = {name for name, part in field_parts if part != _UNCOMPARED_PART}
        names_by_part: dict[str, list[str]] = {
            part: [] for part in (*_COMPARED_PARTS, _UNCOMPARED_PART)
        }
        for name, part in field_parts:
            if part in _COMPARED_PARTS or name not in compared_names:
                names_by_part[part].append(name)
        return {part: names for part, names in names_by_part.items() if names}

    def add_review_aliases(self, reviews: tuple[Review, ...]) -> tuple[Review, ...]:
        """Return `reviews`, and copies of those from format 1 with their records' new digests."""
        digest_pairs = sorted(
            {pair for manifest in self.manifests for pair in manifest.review_aliases}
        )
        reviews_by_origin = {review.origin.digest: review for review in reviews if review.origin}
        reviewed_digests = {review.digest for review in reviews}
        aliases = (
            reviews_by_origin[old_digest].model_copy(update={"digest": new_digest})
            for old_digest, new_digest in digest_pairs
            if new_digest not in reviewed_digests
        )
        return *reviews, *aliases

    def add_new_erasures(self, erasures: Erasures) -> Erasures:
        """Return `erasures` plus the erasures that the tasks derived from rejected, erased rows."""
        new_erasures = [
            manifest.new_erasures for manifest in self.manifests if manifest.new_erasures
        ]
        if not new_erasures:
            return erasures
        read_settings = Erasures(readings=frozenset([self.plan.config.serialize_read_settings()]))
        return erasures.merge_erasures([*new_erasures, read_settings])

    def iterate_splits(self) -> Iterator[tuple[Split, SplitSummary]]:
        """Yield each split with its summary, in input order."""
        for task, manifest in zip(self.tasks, self.manifests, strict=True):
            yield from zip(task, manifest.split_summaries, strict=True)

    def check_files_unchanged(self) -> None:
        """Raise UsageError if an input file changed while it was read."""
        files = [pending_input.file for pending_input in self.plan.pending_inputs]
        map_files = map_in_threads if any("://" in file.url for file in files) else map
        for file in compress(files, map_files(has_changed, files)):
            raise make_changed_file_error(file)

    def check_fields_present(self) -> None:
        """Raise UsageError if the config names a field that no new record has."""
        config = self.plan.config
        present_names = {name for manifest in self.manifests for name in manifest.present_fields}
        required_names = get_input_requirements(config).required_fields
        absent_names = [name for name in required_names if name not in present_names]
        absent_names += [
            name
            for _, names in config.dedup.fields
            for name in names
            if not has_field(self.schema.names, name) and name != config.input.text
        ]
        if absent_names and self.batch_refs:
            raise UsageError(
                f"The config names the field `{absent_names[0]}`, and no new record has it. "
                f"The fields are: {', '.join(self.schema.names[:-1])}."
            )
