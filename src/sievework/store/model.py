"""The stored form of log entries and manifests. docs/store-format.md describes the same format.

Field names are serialised. A field whose Python name differs has its stored name as its alias.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self, override

from pydantic import BaseModel, ConfigDict, Field

FORMAT = 2

Ranges = tuple[tuple[int, int], ...]  # (start, end) byte offsets, ascending and disjoint
Masks = tuple[tuple[int, int, bool], ...]  # (start, end, is_number) of redacted values in a file
Scope = Literal["text", "values", "record"]


class Model(BaseModel):
    """The immutable base class of stored models and of command results."""

    model_config = ConfigDict(
        frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True
    )

    @override
    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy. Raise if `update` has a key that is not a field name, such as an alias.

        Pydantic would accept the key and leave the field unchanged.
        """
        if unknown_names := (update or {}).keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no fields named {sorted(unknown_names)}.")
        return super().model_copy(update=update, deep=deep)


class File(Model):
    """A reference to an immutable file under `objects/`."""

    path: str
    size: int
    sha256: str
    rows: int = 0
    """The number of rows or items in the file."""


class FileGroup(Model):
    """The files of the records numbered `first` to `last`: their ledger rows and their content."""

    first: int
    last: int
    ledger: File
    kept: File | None = None
    dropped: File | None = None
    quarantine: File | None = None
    ids: File | None = None
    """A hash of each record ID. A small file group has none. See `store.ids`."""
    layouts: File | None = None
    """The layouts of the records that have one. See `store.layouts`."""
    origins: File | None = None
    """The origins of the records that cleaning changed. See `store.tombstones`."""

    @property
    def files(self) -> list[File]:
        return [value for _, value in self if isinstance(value, File)]


class Segment(Model):
    """The dedup state that one checkpoint added to the virtual shards `low` to `high - 1`."""

    file: File
    generation: int
    low: int
    high: int


class Block(Model):
    """The hash of an input file's bytes, from the end of the previous block to offset `end`."""

    end: int
    hash: str
    """Empty if any hash would confirm a guess of a redacted value."""
    masks: Masks = ()
    """The ranges of redacted values, which `hash` excludes."""
    key: str = ""
    """Identifies the SIEVEWORK_KEY that `hash` was computed with."""


class ConsumedInput(Model):
    """The prefix of an input file that has been ingested, and is not read again."""

    HEAD_BYTES: ClassVar[int] = 4096

    url_hash: Annotated[str, Field(alias="place")]
    """A hash of the file's URL. See `scheduler.input_names`."""
    url: str
    """The file's URL, redacted if redaction was enabled."""
    file_stamp: Annotated[str, Field(alias="stamp")]
    """A hash of the file's metadata. While it is unchanged, the content is not hashed again."""
    rename_stamp: str = ""
    """A hash of the metadata that a rename preserves. Empty if `is_exact`."""
    head: str = ""
    """A short hash of the first HEAD_BYTES, which finds the file under any name."""
    blocks: tuple[Block, ...]
    lines: int
    """The number of lines in the prefix."""
    checkpoint: int
    skipped: bool = False
    """True if a rollback undid the ingestion, so that the records are not in the corpus."""

    @property
    def length(self) -> int:
        """The length of the prefix in bytes."""
        return self.blocks[-1].end if self.blocks else 0

    @property
    def is_exact(self) -> bool:
        """Whether the hashes of `blocks` cover every byte."""
        return all(block.hash and not block.masks for block in self.blocks)

    @property
    def content_id(self) -> tuple[tuple[Block, ...], str]:
        """A value that is equal for entries with the same content."""
        return self.blocks, self.rename_stamp


class RecordCounts(Model):
    """Record counts of one source or run, by verdict, reason, step and tag."""

    read: int = 0
    kept: int = 0
    dropped: int = 0
    quarantined: int = 0
    filtered: int = 0
    """The number of records that a filter dropped."""
    collapsed: int = 0
    """The number of inexact duplicates of a record from the same source and run."""
    reasons: dict[str, int] = {}
    changes: dict[str, int] = {}
    """The number of changed records, by step."""
    tags: dict[str, int] = {}
    redactions: dict[str, int] = {}
    """The number of redacted values, by type."""

    @property
    def inexact_duplicate_count(self) -> int:
        reasons = ("simhash_duplicate", "near_duplicate", "semantic_duplicate")
        return sum(self.reasons.get(reason, 0) for reason in reasons)

    def __add__(self, other: RecordCounts) -> RecordCounts:
        sums: dict[str, int | dict[str, int]] = {}
        for name, value in self:
            other_value = getattr(other, name)
            if isinstance(value, int):
                sums[name] = value + other_value
            else:
                sums[name] = dict(sorted((Counter(value) + Counter(other_value)).items()))
        return RecordCounts.model_validate(sums)


class Format1Origin(Model):
    """Identifies a record that was cleaned by the rules of store format 1."""

    cleaning: str
    """The cleaning settings, as JSON."""
    size: int
    digest: str


class Review(Model):
    """A reviewer's decision. It is keyed by `digest`, so that it still applies after a full run."""

    decision: Literal["keep", "drop"]
    name: str
    """The reviewer's name."""
    reason: str
    time: datetime
    digest: str
    record: int
    id: str | None
    line: int
    origin: Format1Origin | None = None


class CheckResult(Model):
    """The result of one check of a policy."""

    policy: str
    title: str
    refers_to: str
    outcome: str
    """One of "passed", "failed" and "not run"."""
    detail: str


class RunMetrics(Model):
    """The metrics of a run's records. A metric that was not computed is absent."""

    overall: dict[str, float] = {}
    sources: dict[str, dict[str, float]] = {}
    sampled: int = 0
    """The number of records in the sample."""
    flagged: dict[str, dict[int, float]] = {}
    """The scores of flagged records of the sample, by flag and record number."""
    checks: tuple[CheckResult, ...] = ()


class Snapshot(Model):
    """The state that a rollback restores."""

    settings: dict[str, Any]
    """The settings as the user specified them."""
    config: dict[str, Any]
    """`settings`, merged with the preset and the defaults."""
    config_fingerprint: str
    secret_hashes: Annotated[dict[str, str], Field(alias="marks")]
    """A 16-bit hash of each setting whose value is secret and therefore not stored."""
    redacted: tuple[str, ...]
    """The identifier types that every record was searched for."""
    columns: File
    """A Parquet file with the corpus's schema and no rows."""
    file_group_manifests: Annotated[tuple[File, ...], Field(alias="packs")]
    """The manifests that list the file groups."""
    inputs: tuple[File, ...]
    """The manifests that list the consumed inputs."""
    segments: tuple[Segment, ...]
    index_tombstones: Annotated[File | None, Field(alias="retired")]
    """A Roaring bitmap of the records that were deleted from the dedup indexes."""
    reviews: File | None
    """A JSON list of `Review`."""
    updated_at: float | None
    """The maximum of `input.updated_at`, as a Unix time or a counter."""
    history: dict[str, RecordCounts]
    """The record counts since the last full run, by source."""
    metrics: RunMetrics
    """The metrics of the latest run."""
    format: int = 1
    """The store format of the file groups and segments. A rollback can restore an older one."""
    format_1_end: int = 0
    """Records with a lower number were read under store format 1."""
    built_by: int = 0
    """The checkpoint of the run that assigned the verdicts."""


class Tombstone(Model):
    """Matches an erased record as it is read, so that it is independent of the cleaning steps."""

    size: int
    """The size of the text in bytes."""
    digest: str
    """The digest of the text without `cuts`. Empty if store format 1 did not record it."""
    cuts: Ranges = ()
    value_hash: str = ""
    """A keyed hash of the bytes in `cuts`. Under the same key, a match requires equality."""
    scope: Scope = "text"
    """Which rows with that text match: all ("text"), those with an equal `value_hash` ("values"),
    or only the record that `id_hash` and `position_hash` identify ("record")."""
    id_hash: str = ""
    position_hash: str = ""
    key_field: str | None = None
    """The field in which the record has an erased key."""
    is_near_copy: bool = False


class Erasures(Model):
    """The accumulated result of `forget`. It applies to every checkpoint, older or newer."""

    tombstones: frozenset[Tombstone] = frozenset()
    readings: frozenset[str] = frozenset()
    """The input settings under which the erased records were read, each as JSON."""
    keys: dict[str, frozenset[str]] = {}
    """Hashes of the erased keys under each secret, by field."""
    digests: frozenset[str] = frozenset()
    """Digests of the erased records' cleaned texts."""
    shared_texts: frozenset[str] = frozenset()
    """Text digests of erased texts that remaining records also have. Any other erased text is
    rejected with any payload."""
    near_copies: frozenset[str] = frozenset()
    """Digests of the records that were dropped as duplicates of an erased record."""
    sizes: dict[str, frozenset[int]] = {}
    """Sizes of the texts erased under store format 1, by cleaning settings as JSON. That format
    recorded no origins, so a run repeats its cleaning on each text that has one of these sizes."""
    removed: dict[int, frozenset[int]] = {}
    """The numbers of erased records and near copies, by the checkpoint of the `forget`."""
    rewritten: dict[str, File] = {}
    """The replacement of each file that contained erased data, by the old file's path."""

    def __bool__(self) -> bool:
        return bool(self.tombstones or self.digests or self.keys)

    def merge_erasures(self, others: Iterable[Erasures]) -> Erasures:
        """Return a copy that also matches the records that `others` match."""
        operands = [self, *others]
        merged_fields: dict[str, object] = {
            name: frozenset().union(*(getattr(operand, name) for operand in operands))
            for name in ("tombstones", "readings", "digests", "near_copies")
        }
        for name in ("keys", "sizes"):
            unions: dict[str, set[str | int]] = defaultdict(set)
            for operand in operands:
                for key, values in getattr(operand, name).items():
                    unions[key] |= values
            merged_fields[name] = {key: frozenset(values) for key, values in unions.items()}
        return self.model_copy(update=merged_fields)


class Entry(Model):
    """One commit in the log. It creates a checkpoint, except that `gc` repeats the head's."""

    format: int = FORMAT
    position: int
    """The entry's number in the log, from 1."""
    previous: str | None
    """The checksum of the previous entry."""
    kind: Literal["full", "incremental", "rollback", "review", "forget", "gc"]
    """The operation that committed the entry."""
    run: str
    """The ID of the run, which prefixes the names of its objects."""
    time: datetime
    version: str
    """The version of Sievework."""
    checkpoint: int
    parent: int | None
    """The checkpoint that this one extends or restores."""
    snapshot: Snapshot
    records: int
    """The number of records in the corpus."""
    next_record: int
    erasures: File | None = None
    source_names: File | None = None
    """The list that source indices refer to. See `store.source_names`."""
    expired: tuple[int, ...] = ()
    """The checkpoints that `gc` has expired."""
    sources: dict[str, RecordCounts] = {}
    steps: dict[str, str] = {}
    """The version of each step of the run, in execution order."""
    restored: int = 0
    """The number of earlier duplicates that returned to the corpus."""
    retracted: int = 0
    """The number of earlier records that were removed from the corpus."""
    erased: tuple[int, ...] = ()
    """The numbers of the records that this entry erased."""
    deletion_list_path: Annotated[str | None, Field(alias="doomed")] = None
    """The path of a JSON list of files to delete. The list itself is deleted last."""
    swept_runs: tuple[str, ...] = ()
    """The IDs of runs that have files in the deletion list, and therefore must not commit."""
    reviewed: int | None = None
    """The number of the record that a reviewer decided on."""
    signer: str | None = None
    """An Ed25519 public key, in hexadecimal."""
    checksum: str = ""
    signature: str = ""
    """The signature of `checksum`."""

    @property
    def total_counts(self) -> RecordCounts:
        """The record counts, summed over all sources."""
        return sum(self.sources.values(), RecordCounts())
