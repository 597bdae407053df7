"""Expands input paths into files, and gives a reason for each file that it skips."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from glob import has_magic
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import xxhash
from fsspec import AbstractFileSystem

from sievework.config.models import Format, Input
from sievework.errors import UsageError
from sievework.pipelines.read.encodings import is_valid_utf8
from sievework.pipelines.read.errors import make_read_error
from sievework.store.file_stamps import compute_file_stamp
from sievework.store.storage import get_io_error_type, is_local_filesystem, open_url
from sievework.store.store import MARKER_PATH

type _FileInfo = dict[str, Any]  # as fsspec's `info` returns it

DOCUMENT_FORMATS = ("text", "html")  # the formats in which a file is one record
_COMPRESSION_BY_SUFFIX = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".bz2": "bz2",
    ".xz": "xz",
    ".lz4": "lz4",
}
_SUFFIXES_BY_FORMAT: dict[Format, tuple[str, ...]] = {
    "json": (".jsonl", ".ndjson", ".json"),
    "csv": (".csv", ".tsv"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "text": (".txt", ".md", ".markdown"),
    "html": (".html", ".htm", ".xhtml"),
    "warc": (".warc", ".wet"),
}
_FORMAT_BY_SUFFIX = {
    suffix: name for name, suffixes in _SUFFIXES_BY_FORMAT.items() for suffix in suffixes
}
_FORMAT_HINT = (
    f"Sievework reads {', '.join(_FORMAT_BY_SUFFIX)}, also compressed as "
    f"{', '.join(_COMPRESSION_BY_SUFFIX)}. "
    "Convert or extract the file, or name its format, as in --set input.format=json."
)
_HIDDEN_REASON = "its name marks it as hidden or temporary"
_METADATA_REASON = "it describes the dataset"
_NON_DATA_REASONS = (_HIDDEN_REASON, _METADATA_REASON)
_METADATA_FILE_PATTERN = re.compile(
    r"(readme|licen[cs]e|source)\.(md|txt)|(dataset_(infos?|dict)|state|manifest)\.json", re.I
)


@dataclass(frozen=True)
class InputFile:
    url: str
    name: str  # relative to the input directory
    size: int
    file_stamp: str  # a hash of its size, times and ETag
    format: Format
    compression: str | None
    modified: str = ""  # the modification time
    alias: str = ""  # identifies it within a listing, without using its name or content

    @property
    def is_remote(self) -> bool:
        return "://" in self.url

    @property
    def untagged_stamp(self) -> str:
        """A file stamp without the ETag, which hashes the content. Empty if `modified` is."""
        if not self.is_remote:
            return self.file_stamp
        return self.modified and xxhash.xxh3_64_hexdigest(f"{self.size} {self.modified}".encode())

    @property
    def rename_stamp(self) -> str:
        """A file stamp that a local rename preserves. It includes no hash of the content."""
        return xxhash.xxh3_64_hexdigest(f"{self.alias} {self.size} {self.modified}".encode())

    @property
    def url_hash(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.url.encode())


class Listing(NamedTuple):
    files: list[InputFile]  # of two duplicates, the record in the earlier file is kept
    skipped: dict[str, str]  # URL -> reason


def list_inputs(inputs: Iterable[str | os.PathLike[str]], settings: Input) -> Listing:
    """List the files under the paths, URLs and glob patterns in `inputs`, sorted by URL."""
    files: dict[str, InputFile] = {}
    skip_reasons: dict[str, str] = {}
    for input_url in [os.fspath(path) for path in inputs]:
        try:
            listing = _list_input(input_url, settings)
        except FileNotFoundError as error:
            raise UsageError(f"The input {error.filename or input_url} does not exist.") from None
        except UsageError:
            raise
        except get_io_error_type(open_url(input_url)[0]) as error:
            raise UsageError(f"Cannot list the input {input_url}: {error}.") from None
        files |= {file.url: file for file in listing.files}
        skip_reasons |= listing.skipped
    skip_reasons = {url: reason for url, reason in sorted(skip_reasons.items()) if url not in files}
    files_by_target: dict[str, InputFile] = {}
    for url, file in sorted(files.items()):
        target = url if file.is_remote else os.path.realpath(url)
        first_file = files_by_target.setdefault(target, file)
        if first_file.url != url:
            skip_reasons[url] = f"it is the same file as {first_file.url}"
    return Listing(_make_aliases_unique(list(files_by_target.values())), skip_reasons)


def has_changed(file: InputFile) -> bool:
    """Return whether `file` was modified or deleted after it was listed."""
    filesystem, path = open_url(file.url)
    try:
        info = filesystem.info(os.path.realpath(path) if is_local_filesystem(filesystem) else path)
        return compute_file_stamp(info) != file.file_stamp
    except FileNotFoundError:
        return True
    except get_io_error_type(filesystem) as error:
        raise make_read_error(file.url, error) from None


def has_unreadable_files(skip_reasons: dict[str, str]) -> bool:
    """Return whether a file in `skip_reasons` may be data, unlike a hidden file or a README."""
    return any(reason not in _NON_DATA_REASONS for reason in skip_reasons.values())


def make_changed_file_error(file: InputFile) -> UsageError:
    return UsageError(
        f"{file.url} changed while it was read: it is still being written. "
        "Run again when it is complete."
    )


def make_empty_input_error(skip_reasons: dict[str, str]) -> UsageError:
    """Return the error for an empty listing. It names one file from `skip_reasons`."""
    urls = sorted(skip_reasons, key=lambda url: skip_reasons[url] in _NON_DATA_REASONS)
    example = f" {urls[0]} was skipped: {skip_reasons[urls[0]]}." if urls else ""
    return UsageError(f"The input has no file to read.{example} {_FORMAT_HINT}")


def _list_input(input_url: str, settings: Input) -> Listing:
    filesystem, path = open_url(input_url)
    if is_local_filesystem(filesystem) and (match := re.match(r".*/\.\.?(?=/|$)", path)):
        # A directory's name is the default source, which must not be `.` or `..`.
        path = os.path.realpath(match[0]) + path[match.end() :]
    is_pattern = has_magic(path) and not filesystem.exists(path)
    roots = filesystem.glob(path, detail=True) if is_pattern else {path: filesystem.info(path)}
    if not roots:
        raise UsageError(f"No file matches {input_url}.")
    base_path = re.split(r"/[^/]*[*?\[]", path)[0] if is_pattern else path
    infos = dict(
        entry for root, info in roots.items() for entry in _walk_files(filesystem, root, info, ())
    )
    store_paths = tuple(
        name.removesuffix(MARKER_PATH) for name in infos if name.endswith(f"/{MARKER_PATH}")
    )
    if f"{path}/" in store_paths:
        raise UsageError(
            f"The input {input_url} is a store. To read its corpus, name {input_url}/data."
        )
    listing = Listing([], {})
    for file_path, info in infos.items():
        if file_path.startswith(store_paths):
            continue
        url = (
            file_path if is_local_filesystem(filesystem) else filesystem.unstrip_protocol(file_path)
        )
        name = file_path[len(base_path) + 1 :] or PurePosixPath(file_path).name
        file_format, compression = _detect_format(name, settings)
        is_explicit = file_path == path
        if reason := _get_skip_reason(name, info, file_format, is_explicit):
            if is_explicit:
                raise UsageError(f"Cannot read {input_url}: {reason}. {_FORMAT_HINT}")
            listing.skipped[url] = reason
        elif file_format:
            size, modification_time = info["size"], _get_modification_time(info)
            alias = f"inode {info['ino']}" if "ino" in info else f"{size} {modification_time}"
            listing.files.append(
                InputFile(
                    url,
                    name,
                    size,
                    compute_file_stamp(info),
                    file_format,
                    compression,
                    modification_time,
                    alias,
                )
            )
    return _skip_metadata_files(listing)


def _walk_files(
    filesystem: AbstractFileSystem, path: str, info: _FileInfo, visited_targets: tuple[str, ...]
) -> Iterator[tuple[str, _FileInfo]]:
    """Yield the files at or below `path`. Unlike fsspec, follow symbolic links, except cycles."""
    if info.get("islink"):
        target, parent = os.path.realpath(path), os.path.realpath(os.path.dirname(path))
        if target in visited_targets or f"{parent}/".startswith(f"{target}/"):
            return
        info = filesystem.info(target) if os.path.exists(target) else info
        visited_targets = (*visited_targets, target)
    if info["type"] != "directory":
        yield path, info
        return
    if is_local_filesystem(filesystem):
        entries = filesystem.ls(path, detail=True)
    else:
        entries = filesystem.find(path, detail=True).values()
    for entry in entries:
        if not entry["name"].endswith("/"):  # an object store's directory marker
            yield from _walk_files(filesystem, entry["name"], entry, visited_targets)


def _detect_format(name: str, settings: Input) -> tuple[Format | None, str | None]:
    """Return the format and the compression of the file `name`, from its suffixes."""
    path = PurePosixPath(name.lower())
    compression = _COMPRESSION_BY_SUFFIX.get(path.suffix)
    suffix = PurePosixPath(path.stem).suffix if compression else path.suffix
    return settings.format or _FORMAT_BY_SUFFIX.get(suffix), compression


def _get_skip_reason(
    name: str, info: _FileInfo, file_format: Format | None, is_explicit: bool
) -> str | None:
    """Return why the file `name` is skipped, or None. `is_explicit`: it is an input path."""
    hidden_prefixes = (".",) if file_format in DOCUMENT_FORMATS else (".", "_")
    if not is_explicit and any(part.startswith(hidden_prefixes) for part in name.split("/")):
        return _HIDDEN_REASON
    if info["type"] != "file":
        return "it is not a regular file"
    if not is_valid_utf8(name):
        return "its name is not UTF-8"
    if ".wat" in name.lower()[-8:] and not file_format:
        return "a WAT file has links and headers but no text, which is in the WET and WARC files"
    return None if file_format else "its name shows no known format"


def _get_modification_time(info: _FileInfo) -> str:
    time: Any = info.get("mtime") or info.get("LastModified") or info.get("created") or ""
    # S3 gives milliseconds in a listing, and seconds in a lookup.
    return str(int(time.timestamp()) if "LastModified" in info else time)


def _skip_metadata_files(listing: Listing) -> Listing:
    """Skip READMEs and dataset metadata files, unless all other files are documents too."""
    metadata_urls = {
        file.url
        for file in listing.files
        if _METADATA_FILE_PATTERN.fullmatch(PurePosixPath(file.name).name)
    }
    data_files = [file for file in listing.files if file.url not in metadata_urls]
    if all(file.format in DOCUMENT_FORMATS for file in data_files):
        return listing
    skip_reasons = listing.skipped | dict.fromkeys(metadata_urls, _METADATA_REASON)
    return Listing(data_files, skip_reasons)


def _make_aliases_unique(files: list[InputFile]) -> list[InputFile]:
    """Append `index/count` to equal aliases.

    The count keeps an alias from moving to another file when a file is added or removed.
    """
    total_counts, seen_counts = Counter(file.alias for file in files), Counter[str]()
    unique_files = []
    for file in files:
        seen_counts[file.alias] += 1
        alias = f"{file.alias} {seen_counts[file.alias]}/{total_counts[file.alias]}"
        unique_files.append(replace(file, alias=alias) if total_counts[file.alias] > 1 else file)
    return unique_files
