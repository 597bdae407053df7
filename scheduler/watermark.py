"""Compares input files with what a checkpoint has consumed. Files are identified by content."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from sievework.config import Config
from sievework.pipelines.privacy.input_hashes import hash_block, hash_striped_file, make_keyed_block
from sievework.pipelines.read.listing import InputFile
from sievework.pipelines.read.splits import PendingInput, Split, SplitSummary
from sievework.pipelines.read.streams import hash_head, read_range
from sievework.scheduler.content_index import ContentIndex
from sievework.scheduler.input_names import InputNames
from sievework.store.ledger import ERASED_NAME
from sievework.store.model import ConsumedInput
from sievework.store.storage import map_in_threads

_APPENDABLE_FORMATS = ("json", "csv", "warc")


class InputDiff(NamedTuple):
    pending_inputs: list[PendingInput]
    consumed_inputs: list[ConsumedInput]  # with the current names and file stamps of known content
    # By URL: files consumed, fully or in part, under another name.
    renamed: dict[str, ConsumedInput]
    completed: dict[str, ConsumedInput]  # by URL: CSV files whose last row was read incomplete


class _FileMatch(NamedTuple):
    file: InputFile
    entry: ConsumedInput | None  # the consumed content that `file` starts with
    pending: PendingInput | None  # the part of `file` that is left to read

    @classmethod
    def from_new_file(cls, file: InputFile) -> _FileMatch:
        return cls(file, None, PendingInput(file))


def compare_inputs(
    files: Sequence[InputFile], consumed_inputs: Sequence[ConsumedInput], config: Config
) -> InputDiff:
    """Determine which parts of `files` are not in `consumed_inputs`."""
    if not consumed_inputs:
        return InputDiff(list(map(PendingInput, files)), [], {}, {})
    input_names = InputNames(consumed_inputs, config)
    matches = _match_changed_files(files, consumed_inputs, input_names, config)
    known_files = [match.file for match in matches if match.entry]
    display_urls = dict(zip(known_files, _redact_urls(known_files, config), strict=True))
    diff = InputDiff([], list(consumed_inputs), {}, {})
    for file, entry, pending_input in matches:
        if pending_input:
            diff.pending_inputs.append(pending_input)
        if entry is None:
            continue
        if pending_input and pending_input.consumed_lines < entry.lines:
            diff.completed[file.url] = entry
        elif entry.url_hash != input_names.get_url_hash(file):
            diff.renamed[file.url] = entry
        url = ERASED_NAME if entry.url == ERASED_NAME else display_urls[file]
        updated_entry, index = (
            input_names.assign_file(entry, file, url),
            input_names.find_index(file),
        )
        if index is not None and consumed_inputs[index].blocks == entry.blocks:
            diff.consumed_inputs[index] = updated_entry
        else:
            diff.consumed_inputs.append(updated_entry)
    return diff


def _match_changed_files(
    files: Sequence[InputFile],
    consumed_inputs: Sequence[ConsumedInput],
    input_names: InputNames,
    config: Config,
) -> list[_FileMatch]:
    """Return a match for each file whose path is new or whose file stamp has changed."""
    changed_files, unchanged_content_ids = [], set[Hashable]()
    for file in files:
        entry = input_names.find_entry(file)
        if entry and (input_names.is_unchanged(file) or not (file.size or entry.length)):
            unchanged_content_ids.add(entry.content_id)
        else:
            changed_files.append(file)
    content_index = ContentIndex(
        consumed_inputs, input_names, config, is_lenient=bool(config.input.key)
    )
    matches = [
        _FileMatch.from_new_file(match.file) if _is_reverted(match, input_names) else match
        for match in map_in_threads(
            lambda file: _match_file(file, content_index, config), changed_files
        )
    ]
    if config.input.key:  # in a change log, reading a copy would revert later changes
        return matches
    return _mark_copies_as_new(matches, unchanged_content_ids, input_names)


def _match_file(file: InputFile, content_index: ContentIndex, config: Config) -> _FileMatch:
    prefix = content_index.find_longest_prefix(file)
    if prefix is None:
        return _FileMatch.from_new_file(file)
    entry = prefix.entry
    if prefix.is_entire_file:
        if prefix.is_decompressed:
            entry = _rehash_compressed_copy(file, entry, config)
        return _FileMatch(file, entry, None)
    if file.format not in _APPENDABLE_FORMATS:
        return _FileMatch.from_new_file(file)
    masks = tuple(mask for block in entry.blocks for mask in block.masks)
    if prefix.is_decompressed and prefix.ends_line:
        return _FileMatch(file, entry, PendingInput(file, 0, entry.lines, masks))
    if not prefix.is_decompressed and (prefix.ends_line or file.compression):
        return _FileMatch(file, entry, PendingInput(file, entry.length, entry.lines))
    if file.format == "csv":  # its last row was incomplete, so that row is read again
        return _FileMatch(file, entry, PendingInput(file, 0, entry.lines - 1, masks))
    return _FileMatch.from_new_file(file)


def _is_reverted(match: _FileMatch, input_names: InputNames) -> bool:
    """Return whether a file was overwritten with its own earlier content, which is not a rename."""
    entry, newest_entry = match.entry, input_names.find_entry(match.file)
    if (
        entry is None
        or newest_entry is None
        or entry.url_hash != newest_entry.url_hash
        or entry.skipped
    ):
        return False
    return newest_entry.blocks != entry.blocks


def _mark_copies_as_new(
    matches: Sequence[_FileMatch], unchanged_content_ids: set[Hashable], input_names: InputNames
) -> list[_FileMatch]:
    """Treat a copy as a new file if its original is among the inputs, as a full run would."""
    original_content_ids = unchanged_content_ids | {
        entry.content_id
        for file, entry, _ in matches
        if entry and entry.url_hash == input_names.get_url_hash(file)
    }

    def is_copy(match: _FileMatch) -> bool:
        entry = match.entry
        if entry is None or entry.skipped or entry.url_hash == input_names.get_url_hash(match.file):
            return False
        return entry.content_id in original_content_ids

    return [_FileMatch.from_new_file(match.file) if is_copy(match) else match for match in matches]


def _rehash_compressed_copy(file: InputFile, entry: ConsumedInput, config: Config) -> ConsumedInput:
    """Return `entry` with the hashes of `file`, which is a compressed copy of its content."""
    secret = config.secret if config.redact else b""
    block = hash_block(file, 0, file.size, () if entry.is_exact or secret else None)
    head_hash = ""  # with redaction, it would depend on the redacted values
    if not config.redact:
        head_hash = hash_head(read_range(file.url, 0, min(file.size, ConsumedInput.HEAD_BYTES)))
    blocks = (make_keyed_block(block, secret) if secret else block,)
    return entry.model_copy(update={"blocks": blocks, "head": head_hash})


def find_missing_inputs(
    consumed_inputs: Sequence[ConsumedInput], files: Sequence[InputFile], config: Config
) -> list[ConsumedInput]:
    """Return the `consumed_inputs` whose content is in none of `files`, under any name."""
    input_names = InputNames(consumed_inputs, config)
    expected_entries = {
        entry.content_id: entry
        for entry in consumed_inputs
        if entry.lines and not entry.skipped and entry.url != ERASED_NAME
    }
    unchanged_entries = filter(
        None, map(input_names.find_entry, filter(input_names.is_unchanged, files))
    )
    present_ids = {entry.content_id for entry in unchanged_entries}
    unconfirmed_entries = [
        entry for entry in expected_entries.values() if entry.content_id not in present_ids
    ]
    if not unconfirmed_entries:
        return []
    content_index = ContentIndex(unconfirmed_entries, input_names, config, is_lenient=True)
    for prefixes in map_in_threads(content_index.find_prefixes, files):
        present_ids |= {prefix.entry.content_id for prefix in prefixes}
    # Content that has no hash under the current secret counts as present if a file has its size.
    file_sizes = {file.size for file in files}
    present_ids |= {
        entry.content_id
        for entry in unconfirmed_entries
        if entry.length in file_sizes and not content_index.can_verify(entry)
    }
    return [entry for entry in unconfirmed_entries if entry.content_id not in present_ids]


def add_consumed_splits(
    consumed_inputs: Sequence[ConsumedInput],
    splits: Iterable[tuple[Split, SplitSummary]],
    checkpoint: int,
    config: Config,
) -> list[ConsumedInput]:
    """Return `consumed_inputs` extended by the ordered `splits` that `checkpoint` read."""
    entries, input_names = list(consumed_inputs), InputNames(consumed_inputs, config)
    splits_by_input = [
        (pending_input, list(input_splits))
        for pending_input, input_splits in groupby(splits, lambda pair: pair[0].pending_input)
    ]
    display_urls = _redact_urls(
        [pending_input.file for pending_input, _ in splits_by_input], config
    )
    for (pending_input, input_splits), url in zip(splits_by_input, display_urls, strict=True):
        index = input_names.find_index(pending_input.file) if pending_input.consumed_bytes else None
        previous_entry = None if index is None else consumed_inputs[index]
        has_only_erased = all(summary.has_only_erased for _, summary in input_splits)
        if has_only_erased and (previous_entry or not pending_input.consumed_lines):
            url = previous_entry.url if previous_entry else ERASED_NAME
        entry = input_names.assign_file(
            _build_entry(input_splits, previous_entry, checkpoint), pending_input.file, url
        )
        if index is None:
            entries.append(entry)
        else:
            entries[index] = entry
    return entries


def _build_entry(
    splits: Sequence[tuple[Split, SplitSummary]],
    previous_entry: ConsumedInput | None,
    checkpoint: int,
) -> ConsumedInput:
    """Return an entry with an empty URL that covers `previous_entry` and one file's `splits`."""
    first_split, first_summary = splits[0]
    summaries = [summary for _, summary in splits]
    blocks = [summary.block for summary in summaries if summary.block]
    blocks = blocks or [hash_striped_file(first_split, summaries)]
    line_count = first_summary.line_count
    if first_split.is_ranged:
        line_count = first_split.pending_input.consumed_lines + sum(
            summary.line_count for summary in summaries
        )
    return ConsumedInput(
        url_hash="",
        url="",
        file_stamp="",
        head=first_summary.head or (previous_entry.head if previous_entry else ""),
        blocks=(*(previous_entry.blocks if previous_entry else ()), *blocks),
        lines=line_count,
        checkpoint=checkpoint,
    )


def _redact_urls(files: Sequence[InputFile], config: Config) -> list[str]:
    """Return the URLs of `files` in the form that the store may contain."""
    urls = [file.url for file in files]
    if not (config.redact and files):
        return urls
    from sievework.pipelines.steps.redact.step import Redaction

    return Redaction(config).redact_urls(urls)
