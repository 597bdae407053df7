"""Finds the consumed content that an input file starts with, whatever the file is named."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import PurePosixPath
from typing import NamedTuple

from sievework.config import Config
from sievework.pipelines.read import streams
from sievework.pipelines.read.listing import InputFile
from sievework.pipelines.read.masking import MaskedHash
from sievework.pipelines.text.hashing import get_key_check, hash_text_with_key
from sievework.scheduler.input_names import InputNames
from sievework.store.model import ConsumedInput, Masks

_CHUNK_BYTES = 4 << 20
# Shorter files may differ in nothing but their redacted values.
_MIN_DISTINCTIVE_BYTES = 4096


class Prefix(NamedTuple):
    """Consumed content that a file starts with."""

    entry: ConsumedInput
    is_entire_file: bool
    ends_line: bool
    is_decompressed: bool  # it was consumed uncompressed, and the file is a compressed copy


class ContentIndex:
    """Hashes a file in full only if its first bytes, path or size suggest a match."""

    def __init__(
        self,
        consumed_inputs: Sequence[ConsumedInput],
        input_names: InputNames,
        config: Config,
        is_lenient: bool,
    ) -> None:
        """With `is_lenient`, a short file matches although its masked bytes cannot be compared."""
        self._settings, self._secret, self._names = config.input, config.secret, input_names
        self._key_check = get_key_check(config.secret)
        self._entries_by_key: dict[str, list[ConsumedInput]] = defaultdict(list)
        for entry in filter(self.can_verify, consumed_inputs):
            for key in _list_index_keys(entry, is_lenient):
                self._entries_by_key[key].append(entry)
        self._has_structure_keys = any(
            key.startswith(streams.STRUCTURE_PREFIX) for key in self._entries_by_key
        )

    def can_verify(self, entry: ConsumedInput) -> bool:
        """Return whether each block of `entry` has a hash that the current secret reproduces."""
        return bool(entry.length) and all(
            block.hash and block.key in ("", self._key_check) for block in entry.blocks
        )

    def find_longest_prefix(self, file: InputFile) -> Prefix | None:
        """Return the longest prefix. On ties, prefer unskipped content, then the same path."""
        url_hash = self._names.get_url_hash(file)

        def rank_prefix(prefix: Prefix) -> tuple[bool, int, bool, bool]:
            entry = prefix.entry
            return (
                prefix.is_entire_file,
                entry.length,
                not entry.skipped,
                entry.url_hash == url_hash,
            )

        return max(self.find_prefixes(file), key=rank_prefix, default=None)

    def find_prefixes(self, file: InputFile) -> list[Prefix]:
        with streams.translate_read_errors(file.url):
            prefixes = list(self._match_stream(file, decompress=False))
            if file.compression and not any(prefix.is_entire_file for prefix in prefixes):
                prefixes += self._match_stream(file, decompress=True)
        return prefixes

    def _open_stream(self, file: InputFile, decompress: bool, buffer_bytes: int) -> BufferedReader:
        stream = streams.open_input_file(file, buffer_bytes)
        return streams.decompress_stream(stream, file, self._settings) if decompress else stream

    def _match_stream(self, file: InputFile, decompress: bool) -> Iterator[Prefix]:
        if not (candidates := self._find_candidates(file, decompress)):
            return
        stream = self._open_stream(file, decompress, _CHUNK_BYTES)
        for entry, last_byte, next_byte in _verify_prefixes(stream, candidates, self._secret):
            ends_line = any(byte in (b"\n", b"\r") for byte in (last_byte, next_byte))
            yield Prefix(
                entry, is_entire_file=not next_byte, ends_line=ends_line, is_decompressed=decompress
            )

    def _find_candidates(self, file: InputFile, decompress: bool) -> list[ConsumedInput]:
        """Return the entries that share an index key with `file` and do not exceed its size."""
        head = self._open_stream(file, decompress, ConsumedInput.HEAD_BYTES).read(
            ConsumedInput.HEAD_BYTES
        )
        heads = [head[: 1 << exponent] for exponent in range(len(head).bit_length())]
        keys = list(map(streams.hash_head, heads))
        if self._secret:
            keys += [hash_text_with_key(key, self._secret) for key in keys]
        if self._has_structure_keys:
            keys += map(streams.hash_head_structure, heads)
        url_hash = self._names.get_url_hash(file)
        keys += [str(file.size), url_hash, _strip_suffixes(file.url), file.rename_stamp]
        candidates = [entry for key in keys for entry in self._entries_by_key.get(key, ())]
        same_path_entries = self._entries_by_key.get(_make_append_key(url_hash), ())
        candidates += [entry for entry in same_path_entries if entry.length < file.size]
        return [entry for entry in candidates if decompress or entry.length <= file.size]


def _list_index_keys(entry: ConsumedInput, is_lenient: bool) -> list[str]:
    is_distinctive = entry.is_exact or entry.length >= _MIN_DISTINCTIVE_BYTES
    if not (is_distinctive or is_lenient or entry.skipped):
        return [entry.rename_stamp, _make_append_key(entry.url_hash)]
    if entry.head:
        return [entry.head]
    return [str(entry.length), entry.url_hash, _strip_suffixes(entry.url)]


def _make_append_key(url_hash: str) -> str:
    """Return the index key of entries that match only a longer file at the same path."""
    return f"longer {url_hash}"


def _strip_suffixes(url: str) -> str:
    """Return the part of `url` that log rotation keeps: `log.jsonl` becomes `log.1.jsonl.gz`."""
    path = PurePosixPath(url)
    return f"{path.parent}/{path.name.partition('.')[0]}"


def _verify_prefixes(
    stream: BufferedReader, candidates: list[ConsumedInput], secret: bytes
) -> Iterator[tuple[ConsumedInput, bytes, bytes]]:
    """Yield each candidate whose blocks all match, with its last byte and the next byte, if any.

    `stream` is read once. Blocks with the same start offset and masks share a running hash.
    """
    blocks_by_end_offset: dict[int, list[tuple[ConsumedInput, int]]] = defaultdict(list)
    for entry in candidates:
        blocks_by_end_offset[entry.blocks[0].end].append((entry, 0))
    hashers = {key: MaskedHash(*key) for key in {_get_hasher_key(entry, 0) for entry in candidates}}
    offset = 0
    while blocks_by_end_offset:
        end = min(blocks_by_end_offset)
        while offset < end:
            if not (data := stream.read(min(_CHUNK_BYTES, end - offset))):
                return
            offset += len(data)
            for hasher in hashers.values():
                hasher.update(data)
        for entry, index in blocks_by_end_offset.pop(end):
            block, digest = entry.blocks[index], hashers[_get_hasher_key(entry, index)].hexdigest()
            if (hash_text_with_key(digest, secret) if block.key else digest) != block.hash:
                continue
            if index + 1 == len(entry.blocks):
                yield entry, data[-1:], stream.peek(1)[:1]
            else:
                key = _get_hasher_key(entry, index + 1)
                hashers.setdefault(key, MaskedHash(*key))
                blocks_by_end_offset[entry.blocks[index + 1].end].append((entry, index + 1))
        if len(hashers) > 1:
            needed_keys = {
                _get_hasher_key(*item) for items in blocks_by_end_offset.values() for item in items
            }
            hashers = {key: hasher for key, hasher in hashers.items() if key in needed_keys}


def _get_hasher_key(entry: ConsumedInput, block_index: int) -> tuple[int, Masks]:
    """Return the start offset and the masks of a block."""
    start = entry.blocks[block_index - 1].end if block_index else 0
    return start, entry.blocks[block_index].masks
