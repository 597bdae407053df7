"""Makes the hashes of input files independent of the values that redaction removed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sievework.config import Config
from sievework.pipelines.batch import Batch
from sievework.pipelines.read import streams
from sievework.pipelines.read.listing import DOCUMENT_FORMATS, InputFile
from sievework.pipelines.read.masking import find_occurrences, is_numeric
from sievework.pipelines.read.splits import Split, SplitSummary
from sievework.pipelines.text.hashing import get_key_check, hash_text_with_key
from sievework.store.model import Block, ConsumedInput, Masks

# A plain hash of a block with this many distinct values is safe: a guess must match all of them.
_MIN_HIGH_ENTROPY_VALUES = 32
_MAX_MASKS_PER_BLOCK = 2000  # limits the size of a manifest
_SEARCH_CHUNK_BYTES = 16 << 20
_MAX_BYTES_PER_CHARACTER = 12  # two \u escapes


class RedactedValueCounter:
    """Counts the values that redaction removed from each file of a task."""

    def __init__(self, task: Sequence[Split], config: Config) -> None:
        self._config = config
        self._document_urls = {
            split.file.url for split in task if split.file.format in DOCUMENT_FORMATS
        }
        self._counts_by_url: dict[str, Counter[str]] = defaultdict(Counter)

    def add_batch(self, batch: Batch, raw_batch: Batch) -> None:
        """Count the values that cleaning removed from `raw_batch` to produce `batch`."""
        if not self._config.redact or self._config.secret:
            return
        url_column = raw_batch.metadata["file"]
        urls = url_column.to_pylist() if batch.redacted_values else []
        id_fields = ("id", self._config.input.id)
        for redacted_value in batch.redacted_values:
            url = str(urls[redacted_value.row])
            value_counts = self._counts_by_url[url]
            is_file_name = url in self._document_urls and redacted_value.field in id_fields
            if len(value_counts) < _MIN_HIGH_ENTROPY_VALUES and not is_file_name:
                value_counts[redacted_value.value] += 1
        for redacted_name in set(raw_batch.rows.column_names) - set(batch.rows.column_names):
            has_value = raw_batch.rows[redacted_name].is_valid()
            for url in map(str, url_column.filter(has_value).unique().to_pylist()):
                self._counts_by_url[url][redacted_name] = 1

    def protect_hashes(self, split: Split, summary: SplitSummary) -> SplitSummary:
        """Return `summary` with hashes that cannot confirm a guess of a redacted value."""
        if not self._config.redact:
            return summary
        if secret := self._config.secret:
            return summary._replace(
                block=summary.block and make_keyed_block(summary.block, secret),
                head=hash_text_with_key(summary.head, secret),
            )
        value_counts, block = self._counts_by_url[split.file.url], summary.block
        is_unguessable = len(value_counts) >= _MIN_HIGH_ENTROPY_VALUES
        start = summary.start if split.is_ranged else split.pending_input.consumed_bytes
        end = block.end if block else split.end
        masks = () if is_unguessable else _locate_values(split, start, end, value_counts)
        if block and not is_unguessable:
            if split.stripe_count > 1:
                block = None  # the values of the other stripes are unknown in this task
            elif masks != ():
                block = hash_block(split.file, start, end, masks)
        covers_head = split.stripe_count == 1 and end >= min(
            split.file.size, ConsumedInput.HEAD_BYTES
        )
        head_hash = summary.head
        if start or split.stripe_index:
            head_hash = ""
        elif value_counts or masks != () or not covers_head:
            head_hash = _hash_head_structure(split.file)
        return summary._replace(
            block=block, head=head_hash, masks=masks, is_unguessable=is_unguessable
        )


def make_keyed_block(block: Block, secret: bytes) -> Block:
    return Block(
        end=block.end, hash=hash_text_with_key(block.hash, secret), key=get_key_check(secret)
    )


def hash_block(file: InputFile, start: int, end: int, masks: Masks | None) -> Block:
    """Return the block of bytes `start` to `end` of `file`, hashed without the ranges in `masks`.

    `masks` is None if the redacted values could not be located. The block then has no hash.
    """
    if masks is None or len(masks) > _MAX_MASKS_PER_BLOCK:
        return Block(end=end, hash="")
    return Block(end=end, hash=streams.hash_range(file.url, start, end, masks), masks=masks)


def hash_striped_file(split: Split, summaries: Sequence[SplitSummary]) -> Block:
    """Hash the file of `split` without the redacted values that its stripes' `summaries` list."""
    masks: Masks | None
    if any(summary.is_unguessable for summary in summaries):
        masks = ()
    elif any(summary.masks is None for summary in summaries):
        masks = None
    else:
        masks = tuple(sorted({mask for summary in summaries for mask in summary.masks or ()}))
    return hash_block(split.file, split.pending_input.consumed_bytes, split.end, masks)


def _is_searchable(file: InputFile) -> bool:
    """Return whether values can be masked in the bytes of `file`.

    WARC is excluded, since its headers contain digests of the content.
    """
    return not file.compression and file.format in ("json", "csv", *DOCUMENT_FORMATS)


def _hash_head_structure(file: InputFile) -> str:
    if not _is_searchable(file) or file.format in DOCUMENT_FORMATS:
        return ""
    head = streams.read_range(file.url, 0, min(file.size, ConsumedInput.HEAD_BYTES))
    return streams.hash_head_structure(head)


def _locate_values(split: Split, start: int, end: int, value_counts: Counter[str]) -> Masks | None:
    """Return masks for the values in bytes `start` to `end` of the file of `split`.

    Return None if a value occurs less often than in `value_counts`, or there are too many masks.
    """
    masks = set(split.pending_input.masks)
    if not (value_counts or masks):
        return ()
    if not _is_searchable(split.file):
        return None
    overlap_bytes = _MAX_BYTES_PER_CHARACTER * max(map(len, value_counts), default=0)
    match_counts: Counter[str] = Counter()
    for offset in range(start, end, _SEARCH_CHUNK_BYTES):
        chunk_end = min(end, offset + _SEARCH_CHUNK_BYTES + overlap_bytes)
        chunk = streams.read_range(split.file.url, offset, chunk_end)
        for value in value_counts:
            for match_start, match_end in find_occurrences(chunk, value):
                match_counts[value] += match_start < _SEARCH_CHUNK_BYTES
                is_number = is_numeric(chunk[match_start:match_end])
                masks.add((offset + match_start, offset + match_end, is_number))
        if len(masks) > _MAX_MASKS_PER_BLOCK:
            return None
    return tuple(sorted(masks)) if match_counts >= value_counts else None
