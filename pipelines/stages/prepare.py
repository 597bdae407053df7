"""The parallel, stateless phase of a run: read, clean, fingerprint and stage each task."""

import secrets
from dataclasses import dataclass, replace

import xxhash

from sievework.config import Config
from sievework.pipelines.batch import Batch
from sievework.pipelines.privacy.erasures import ErasureFilter
from sievework.pipelines.privacy.identifiers import check_identifiers, drop_redacted_document_ids
from sievework.pipelines.privacy.input_hashes import RedactedValueCounter
from sievework.pipelines.privacy.origins import add_origins
from sievework.pipelines.privacy.tombstones import RawRows
from sievework.pipelines.read import fields
from sievework.pipelines.read.listing import DOCUMENT_FORMATS
from sievework.pipelines.read.reader import TaskReader
from sievework.pipelines.read.splits import Split, Task
from sievework.pipelines.stages import staging
from sievework.pipelines.stages.fingerprinting import add_fingerprints
from sievework.pipelines.stages.staging import StagedBatch, TaskManifest
from sievework.pipelines.steps.registry import clean_batch, create_steps, get_input_requirements
from sievework.store import arrays, ledger
from sievework.store.features import Features
from sievework.store.model import Erasures, Format1Origin
from sievework.store.storage import WORK_DIRECTORY, Storage

_MIN_REREAD_BYTES_PER_FILE = 512 << 10  # below this, opening each file again costs too much


@dataclass(frozen=True)
class Preparation:
    """The settings that all tasks of a run are prepared with."""

    storage: Storage
    parent_checkpoint: int  # names the work directory, which the next commit deletes
    config: Config
    erasure_filter: ErasureFilter
    dependency_key: str  # identifies the code, files and models that `config` refers to
    review_origins: tuple[Format1Origin, ...]
    allows_unkeyed_hashes: bool  # true if the store has unkeyed field hashes from format 1

    def prepare_task(self, task_index: int, task: Task) -> TaskManifest:
        """Stage the batches of `task`, or reuse those that an interrupted run staged."""
        directory = self._compute_work_directory(task)
        if manifest := staging.find_manifest(self.storage, directory):
            return manifest.model_copy(update={"task_index": task_index, "is_reused": True})
        manifest = _TaskStager(self, task, directory).stage_task(task_index)
        staging.save_manifest(self.storage, directory, manifest)
        return manifest

    def _compute_work_directory(self, task: Task) -> str:
        """Return a path that is named by a hash of everything that the task's result depends on."""
        erased_key_count = sum(map(len, self.erasure_filter.erasures.keys.values()))
        cache_key = (
            self.dependency_key,
            self.config.fingerprint,
            self.config.secret,
            self.config.redact,
            erased_key_count,
            _redact_task(task, self.config),
        )
        digest = xxhash.xxh3_128_hexdigest(repr(cache_key).encode())
        return f"{WORK_DIRECTORY}/{self.parent_checkpoint}/{digest}"


class _TaskStager:
    """Stages the batches of one task, and accumulates the content of its manifest."""

    def __init__(self, preparation: Preparation, task: Task, directory: str) -> None:
        self._preparation, self._task, self._directory = preparation, task, directory
        self._config = config = preparation.config
        self._requirements = get_input_requirements(config)
        self._can_reread = _is_rereading_faster(task, config)
        self._redacted_value_counter = RedactedValueCounter(task, config)
        self._staged_batches: list[StagedBatch] = []
        self._present_fields: set[str] = set()
        self._field_parts: dict[tuple[str, str], None] = {}  # an ordered set
        self._review_aliases: set[tuple[str, str]] = set()
        self._new_erasures: list[Erasures] = []
        self._urls_with_erased_rows: set[str] = set()
        self._urls_with_other_rows: set[str] = set()

    def stage_task(self, task_index: int) -> TaskManifest:
        reader = TaskReader(self._task, self._config, self._requirements)
        for original_batch in reader.read_batches():
            raw_rows = RawRows(original_batch, self._task, self._config)
            batch = self._clean_and_fingerprint(raw_rows)
            self._redacted_value_counter.add_batch(batch, original_batch)
            if self._preparation.erasure_filter.erasures:
                batch = self._reject_erased_rows(batch, raw_rows)
            self._collect_fields(batch, original_batch)
            self._collect_review_aliases(batch, original_batch)
            self._stage_batch(batch)
        return self._build_manifest(task_index, reader)

    def _clean_and_fingerprint(self, raw_rows: RawRows) -> Batch:
        original_batch, config = raw_rows.batch, self._config
        batch = clean_batch(original_batch, config)
        if config.redact and not config.secret:
            document_urls = [
                split.file.url for split in self._task if split.file.format in DOCUMENT_FORMATS
            ]
            is_document = arrays.is_in(original_batch.metadata["file"], document_urls)
            batch = drop_redacted_document_ids(batch, original_batch, is_document)
            if not self._preparation.allows_unkeyed_hashes:
                check_identifiers(batch, is_document, config)
        return add_fingerprints(add_origins(batch, original_batch, raw_rows.files, config), config)

    def _reject_erased_rows(self, batch: Batch, raw_rows: RawRows) -> Batch:
        filtered_batch, new_erasures = self._preparation.erasure_filter.apply(batch, raw_rows)
        self._new_erasures.append(new_erasures)
        self._can_reread &= filtered_batch is batch  # the input still has the erased content
        is_erased = arrays.is_in(filtered_batch.metadata["reason"], [ledger.ERASED])
        urls = raw_rows.batch.metadata["file"]
        self._urls_with_erased_rows.update(urls.filter(is_erased).unique().to_pylist())
        self._urls_with_other_rows.update(urls.filter(~is_erased).unique().to_pylist())
        return filtered_batch

    def _collect_fields(self, batch: Batch, original_batch: Batch) -> None:
        for name in self._requirements.required_fields:
            column_name = "text" if name == self._config.input.text else name
            if fields.find_column(original_batch.rows, column_name).null_count < len(
                original_batch
            ):
                self._present_fields.add(name)
        has_input_text = arrays.to_mask(original_batch.rows["text"].is_valid())
        self._field_parts |= dict.fromkeys(batch.model.list_field_parts(batch.rows, has_input_text))

    def _collect_review_aliases(self, batch: Batch, original_batch: Batch) -> None:
        if origins := self._preparation.review_origins:
            from sievework.pipelines.privacy.format_1 import find_review_aliases

            self._review_aliases.update(
                find_review_aliases(batch, original_batch, origins, self._config)
            )

    def _stage_batch(self, batch: Batch) -> None:
        path = f"{self._directory}/{len(self._staged_batches)}"
        # Turns are parsed through Python objects, which costs more than staging them.
        include_rows = not self._can_reread or batch.model.is_chat(batch.rows.column_names)
        self._staged_batches.append(
            staging.stage_batch(self._preparation.storage, path, batch, include_rows=include_rows)
        )

    def _build_manifest(self, task_index: int, reader: TaskReader) -> TaskManifest:
        fully_erased_urls = self._urls_with_erased_rows - self._urls_with_other_rows
        split_summaries = tuple(
            self._redacted_value_counter.protect_hashes(split, summary)._replace(
                has_only_erased=split.file.url in fully_erased_urls
            )
            for split, summary in zip(self._task, reader.summaries, strict=True)
        )
        return TaskManifest(
            task_index=task_index,
            staged_batches=tuple(self._staged_batches),
            split_summaries=split_summaries,
            present_fields=frozenset(self._present_fields),
            field_roles=tuple(self._field_parts),
            review_aliases=frozenset(self._review_aliases),
            new_erasures=Erasures().merge_erasures(self._new_erasures),
            features=_redact_features(reader.features, self._config),
        )


def _is_rereading_faster(task: Task, config: Config) -> bool:
    """Return whether parsing `task` twice costs less than staging its rows and deleting them."""
    changes_rows = any(step.rewrites_text or step.adds_columns for step in create_steps(config))
    if changes_rows or config.dedup.semantic:
        return False
    files = (split.file for split in task)
    is_plain_json = all(file.format == "json" and not file.compression for file in files)
    byte_count = sum(split.end - split.start for split in task)
    has_few_files = len(task) <= 1 + byte_count // _MIN_REREAD_BYTES_PER_FILE
    return is_plain_json and has_few_files and byte_count <= config.tuning.batch_bytes


def _redact_task(task: Task, config: Config) -> Task | list[Split]:
    """Return the splits of `task` in a form that is safe to hash into a directory name.

    Without a secret key, a hash of a redacted file name or of an ETag would confirm a guess.
    """
    if config.secret or not config.redact:
        return task
    from sievework.pipelines.steps.redact.step import Redaction

    splits = []
    redacted_urls = Redaction(config).redact_urls([split.file.url for split in task])
    for split, url in zip(task, redacted_urls, strict=True):
        file_stamp = split.file.untagged_stamp or secrets.token_hex(8)
        directory_depth = split.file.name.count("/")
        file = replace(split.file, url=url, name=str(directory_depth), file_stamp=file_stamp)
        splits.append(replace(split, pending_input=replace(split.pending_input, file=file)))
    return splits


def _redact_features(features: Features, config: Config) -> Features:
    """Replace with None each feature in which redaction finds a sensitive value.

    Class labels may be people's names, and the redaction step does not reach schema metadata.
    """
    if not (features and config.redact):
        return features
    from sievework.pipelines.steps.redact.step import Redaction

    redaction = Redaction(config)
    return {
        name: feature if redaction.is_clean(name, feature) else None
        for name, feature in features.items()
    }
