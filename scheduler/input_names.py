"""Identifies input files in the watermark, without storing a hash that confirms a redacted name."""

from collections.abc import Sequence

import xxhash

from sievework.config import Config
from sievework.pipelines.read.listing import InputFile
from sievework.pipelines.text.hashing import hash_text_with_key
from sievework.store.ledger import ERASED_NAME
from sievework.store.model import ConsumedInput

_KEYED_PREFIX, _ALIAS_PREFIX = "keyed:", "alias:"  # of `ConsumedInput.url_hash`


class InputNames:
    """Looks a file up by each type of URL hash, so the result is independent of redaction rules."""

    def __init__(self, consumed_inputs: Sequence[ConsumedInput], config: Config) -> None:
        self._consumed_inputs, self._config = consumed_inputs, config
        self._newest_indices = {
            entry.url_hash: index for index, entry in enumerate(consumed_inputs)
        }
        self._has_redacted_names = any(
            url_hash.startswith((_KEYED_PREFIX, _ALIAS_PREFIX)) for url_hash in self._newest_indices
        )

    def find_index(self, file: InputFile) -> int | None:
        """Return the index of the newest entry for the path of `file`."""
        url_hashes = [file.url_hash]
        if self._has_redacted_names:
            url_hashes += [self._hash_keyed_url(file), _hash_alias(file)]
        indices = self._newest_indices
        return max((indices[key] for key in url_hashes if key in indices), default=None)

    def find_entry(self, file: InputFile) -> ConsumedInput | None:
        """Return the newest entry for the path of `file`."""
        index = self.find_index(file)
        return None if index is None else self._consumed_inputs[index]

    def get_url_hash(self, file: InputFile) -> str:
        """Return the URL hash that the watermark has for `file`, or else its plain URL hash."""
        entry = self.find_entry(file)
        return entry.url_hash if entry else file.url_hash

    def is_unchanged(self, file: InputFile) -> bool:
        """Return whether `file` has the file stamp that its newest entry recorded."""
        entry = self.find_entry(file)
        if entry is None or not entry.file_stamp:
            return False
        return entry.file_stamp == file.file_stamp or entry.file_stamp in (
            file.untagged_stamp,
            hash_text_with_key(file.file_stamp, self._config.secret),
        )

    def assign_file(self, entry: ConsumedInput, file: InputFile, display_url: str) -> ConsumedInput:
        """Return a copy of `entry` with `display_url`, and the URL hash and stamps of `file`."""
        secret = self._config.secret if self._config.redact else b""
        url_hash, file_stamp = file.url_hash, file.file_stamp
        if display_url != file.url:
            is_keyed = secret and display_url != ERASED_NAME
            url_hash = self._hash_keyed_url(file) if is_keyed else _hash_alias(file)
        if file.is_remote and secret:
            file_stamp = hash_text_with_key(file_stamp, secret)
        elif file.is_remote and not entry.is_exact:
            # Two objects can have the same size and time, and then only their content differs.
            has_hashes = all(block.hash for block in entry.blocks)
            must_compare_content = url_hash.startswith(_ALIAS_PREFIX) and has_hashes
            file_stamp = "" if must_compare_content else file.untagged_stamp
        return ConsumedInput(
            url_hash=url_hash,
            url=display_url,
            file_stamp=file_stamp,
            rename_stamp="" if entry.is_exact else file.rename_stamp,
            head=entry.head,
            blocks=entry.blocks,
            lines=entry.lines,
            checkpoint=entry.checkpoint,
            skipped=entry.skipped,
        )

    def _hash_keyed_url(self, file: InputFile) -> str:
        return _KEYED_PREFIX + hash_text_with_key(file.url, self._config.secret)


def _hash_alias(file: InputFile) -> str:
    return _ALIAS_PREFIX + xxhash.xxh3_128_hexdigest(file.alias.encode())
