"""Reads the bytes of input files: byte ranges, hashes, decompression and transcoding."""

import codecs
import contextlib
import io
import lzma
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

import pyarrow as pa
import xxhash

from sievework.config.models import Input
from sievework.errors import UsageError
from sievework.pipelines.read.decompression import open_compressed
from sievework.pipelines.read.encodings import detect_encoding
from sievework.pipelines.read.errors import (
    make_encoding_error,
    make_read_error,
    make_truncation_error,
)
from sievework.pipelines.read.listing import InputFile
from sievework.pipelines.read.masking import MaskedHash
from sievework.store.model import ConsumedInput, Masks
from sievework.store.storage import get_io_error_type, open_url

DETECTION_BYTES = 1 << 20  # the prefix from which a file's encoding and JSON layout are detected
STRUCTURE_PREFIX = "structure:"
_HASH_BLOCK_BYTES = 16 << 20
_MIN_EXPANSION_LIMIT_BYTES = 256 << 20
_KEEP_NEWLINES_AND_QUOTES = bytes(byte * (byte in b'\n"') for byte in range(256))


@contextlib.contextmanager
def translate_read_errors(url: str) -> Iterator[None]:
    """Convert the errors of a corrupt or missing file into a `UsageError` that names `url`."""
    try:
        yield
    except EOFError:
        raise make_truncation_error(url) from None
    except UnicodeError as error:
        raise make_encoding_error(url, getattr(error, "encoding", "text")) from None
    except (OSError, pa.ArrowInvalid, zlib.error, lzma.LZMAError) as error:
        raise make_read_error(url, error) from None


def read_range(url: str, start: int, end: int) -> bytes:
    filesystem, path = open_url(url)
    try:
        return bytes(filesystem.cat_file(path, start=start, end=end)) if start < end else b""
    except get_io_error_type(filesystem) as error:
        raise make_read_error(url, error) from None


class _RangeReader(io.RawIOBase):
    """Reads a file by range requests, up to the size that it had when it was listed."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base_offsets = {io.SEEK_SET: 0, io.SEEK_CUR: self._offset, io.SEEK_END: self._file.size}
        self._offset = base_offsets[whence] + offset
        return self._offset

    def readinto(self, buffer: Any) -> int:
        end = min(self._file.size, self._offset + len(buffer))
        data = read_range(self._file.url, self._offset, end)
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


def open_input_file(file: InputFile, buffer_bytes: int = 4 * DETECTION_BYTES) -> io.BufferedReader:
    """Return a seekable stream of the raw bytes of `file`."""
    return io.BufferedReader(_RangeReader(file), buffer_bytes)


def hash_head(data: bytes) -> str:
    """Hash the longest prefix of `data` whose size is a power of two, which appends preserve.

    The hash has 16 bits, and only selects the watermark entries that are compared in full.
    """
    size = 1 << min(len(data), ConsumedInput.HEAD_BYTES).bit_length() >> 1
    return f"{size}:{xxhash.xxh3_64_hexdigest(data[:size])[:4]}"


def hash_head_structure(data: bytes) -> str:
    """Like `hash_head`, but hash only the positions of the newlines and quotes in `data`."""
    return STRUCTURE_PREFIX + hash_head(data.translate(_KEEP_NEWLINES_AND_QUOTES))


def hash_bytes(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def hash_range(url: str, start: int, end: int, masks: Masks = ()) -> str:
    """Hash the bytes of `url` from `start` to `end`, with the ranges in `masks` zeroed."""
    hasher = MaskedHash(start, masks)
    for offset in range(start, end, _HASH_BLOCK_BYTES):
        hasher.update(read_range(url, offset, min(end, offset + _HASH_BLOCK_BYTES)))
    return hasher.hexdigest()


class _DecompressingReader(io.RawIOBase):
    """Decompresses a stream, and enforces `input.max_expansion`."""

    def __init__(self, compressed_stream: IO[bytes], file: InputFile, settings: Input) -> None:
        self._compressed_stream = compressed_stream
        self._file = file
        self._max_size = max(_MIN_EXPANSION_LIMIT_BYTES, file.size * settings.max_expansion)
        self._stream: io.Reader[bytes] | None = None
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Support only rewinding, and querying the current offset, which FastWARC does."""
        if (offset, whence) == (0, io.SEEK_SET):
            self._stream, self._offset = None, 0
        elif offset + self._offset * (whence == io.SEEK_CUR) != self._offset:
            raise io.UnsupportedOperation("A compressed file can only be read sequentially")
        return self._offset

    def readinto(self, buffer: Any) -> int:
        url, compression = self._file.url, str(self._file.compression)
        try:
            if self._stream is None:
                self._stream = open_compressed(self._compressed_stream, compression)
            data = self._stream.read(len(buffer))
        except EOFError:
            raise make_truncation_error(url) from None
        except UsageError:
            raise
        except Exception as error:  # each codec has its own exception types
            cause = f"it is not valid {compression} ({type(error).__name__})"
            raise UsageError(f"Cannot decompress {url}: {cause}.") from None
        self._offset += len(data)
        if self._offset > self._max_size:
            raise UsageError(
                f"{url} decompresses from {self._file.size} to over {self._max_size} bytes, so it "
                "may be a decompression bomb. If the file is valid, raise input.max_expansion."
            )
        buffer[: len(data)] = data
        return len(data)


def decompress_stream[Stream: IO[bytes]](
    stream: Stream, file: InputFile, settings: Input
) -> Stream | io.BufferedReader:
    """Return `stream` decompressed, or unchanged if `file` is not compressed."""
    if not file.compression:
        return stream
    return io.BufferedReader(_DecompressingReader(stream, file, settings))


class _PrefixedReader(io.RawIOBase):
    """Replays `head`, which was read from `stream`, and continues with `stream`."""

    def __init__(self, head: bytes, stream: IO[bytes]) -> None:
        self._head = io.BytesIO(head)
        self._stream = cast("io.BufferedIOBase", stream)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or int(self._stream.readinto(buffer))


def peek_head(stream: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """Return the next `DETECTION_BYTES` of `stream`, and a stream that still starts with them."""
    head = stream.read(DETECTION_BYTES)
    if isinstance(stream, io.BytesIO):
        stream.seek(-len(head), io.SEEK_CUR)
        return head, stream
    return head, io.BufferedReader(_PrefixedReader(head, stream))


def transcode_to_utf8(stream: IO[bytes], settings: Input) -> IO[bytes]:
    """Return the content of `stream` as UTF-8 without a byte order mark."""
    head, stream = peek_head(stream)
    encoding = detect_encoding(head, settings.encoding)
    if encoding == "utf-8-sig":
        stream.read(len(codecs.BOM_UTF8))
    if encoding.startswith("utf-8"):
        return stream
    arrow_stream = pa.input_stream(cast("io.IOBase", stream))
    return cast("IO[bytes]", pa.transcoding_input_stream(arrow_stream, encoding, "utf-8"))
