"""Opens compressed files. Every stream of a file is read, and trailing garbage is an error."""

import bz2
import io
import lzma
from collections.abc import Callable
from compression import zstd
from typing import IO, cast

from fsspec.compression import compr

type _Decompressor = zstd.ZstdDecompressor | lzma.LZMADecompressor | bz2.BZ2Decompressor

_CHUNK_BYTES = 1 << 18
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_DICTIONARY_FRAME_MAGIC = b"\x5d\x2a\x4d\x18"  # the skippable frame that starts a .warc.zst
_DICTIONARY_MAGIC = b"\x37\xa4\x30\xec"
_MAX_DICTIONARY_BYTES = 32 << 20
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # --long=31


def open_compressed(stream: IO[bytes], compression: str) -> io.Reader[bytes]:
    """Rewind `stream`, and return a reader of its decompressed content."""
    stream.seek(0)
    if compression == "zstd":
        dictionary = _read_zstd_dictionary(stream)
        return _MultiStreamReader(stream, lambda: zstd.ZstdDecompressor(dictionary, _ZSTD_OPTIONS))
    if compression in ("xz", "bz2"):
        decompressor_class = lzma.LZMADecompressor if compression == "xz" else bz2.BZ2Decompressor
        return _MultiStreamReader(stream, decompressor_class)
    return cast("io.Reader[bytes]", compr[compression](stream, mode="rb"))


def _read_zstd_dictionary(stream: IO[bytes]) -> zstd.ZstdDict | None:
    """Read the dictionary frame of a .warc.zst, or rewind `stream` if it has none."""
    header = stream.read(8)
    if len(header) < 8 or not header.startswith(_DICTIONARY_FRAME_MAGIC):
        stream.seek(0)
        return None
    content = stream.read(min(int.from_bytes(header[4:], "little"), _MAX_DICTIONARY_BYTES))
    if content.startswith(_ZSTD_MAGIC):
        content = zstd.ZstdDecompressor().decompress(content, _MAX_DICTIONARY_BYTES)
    return zstd.ZstdDict(content, is_raw=not content.startswith(_DICTIONARY_MAGIC))


class _MultiStreamReader(io.RawIOBase):
    """Reads concatenated streams. The standard library's classes stop silently at padding."""

    def __init__(self, stream: IO[bytes], make_decompressor: Callable[[], _Decompressor]) -> None:
        self._stream, self._make_decompressor = stream, make_decompressor
        self._decompressor = make_decompressor()

    def read(self, size: int = -1) -> bytes:
        while True:
            data = b""
            if self._decompressor.eof:
                data = self._skip_padding(self._decompressor.unused_data)
                if not data:
                    return b""
                self._decompressor = self._make_decompressor()
            elif self._decompressor.needs_input and not (data := self._stream.read(_CHUNK_BYTES)):
                raise EOFError
            if output := self._decompressor.decompress(data, size):
                return bytes(output)

    def _skip_padding(self, data: bytes) -> bytes:
        while not (data := data.lstrip(b"\0")):
            if not (data := self._stream.read(_CHUNK_BYTES)):
                break
        return data
