"""Builds a corpus with natural duplicates from Debian 12's documentation. Requires apt-get."""

import gzip
import random
import string
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from msgspec.json import Encoder
from resiliparse.extract.html2text import extract_plain_text

# Day 2 is a later release of day 1's largest package, which simulates a refresh of a source.
PACKAGES_BY_DAY = {
    "day1": [
        "linux-doc-6.1",
        "python3.11-doc",
        "debian-handbook",
        "openjdk-17-doc",
        "rust-doc",
        "postgresql-doc-15",
        "libreoffice-help-en-us",
        "libreoffice-help-zh-cn",
        "libreoffice-help-zh-tw",
    ],
    "day2": ["linux-doc-6.12"],
}
ROWS_PER_FILE = 4000
_DOCUMENT_SUFFIXES = (".html", ".rst.txt", ".rst.gz", ".yaml.gz", ".txt.gz")
_MIN_TEXT_LENGTH, _MAX_TEXT_LENGTH = 50, 100_000
_CHINESE_CHARACTERS = "".join(map(chr, range(0x4E00, 0xA000)))


class Document(NamedTuple):
    name: str  # the path inside the package
    text: str


def build_corpus(directory: Path, copy_count: int) -> Path:
    """Write `copy_count` copies of the corpus to `directory`, unless it is already complete."""
    marker_path = directory / ".complete"
    if marker_path.exists():
        return directory
    for day, packages in PACKAGES_BY_DAY.items():
        (directory / day).mkdir(parents=True, exist_ok=True)
        for package in packages:
            print(f"Building the corpus: {package}", flush=True)
            documents = list(_download_documents(package))
            for copy_index in range(copy_count):
                _write_copy(directory / day, package, documents, copy_index)
    marker_path.touch()
    return directory


def _download_documents(package: str) -> Iterator[Document]:
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["apt-get", "download", "-qq", package], cwd=directory, check=True)
        subprocess.run(["dpkg", "-x", next(Path(directory).iterdir()), directory], check=True)
        for path in sorted(Path(directory).rglob("*.*")):
            if path.name.endswith(_DOCUMENT_SUFFIXES) and path.is_file() and not path.is_symlink():
                text = _read_text(path)
                if _MIN_TEXT_LENGTH <= len(text.strip()) <= _MAX_TEXT_LENGTH:
                    yield Document(str(path.relative_to(directory)), text)


def _read_text(path: Path) -> str:
    content = path.read_bytes()
    text = (gzip.decompress(content) if path.suffix == ".gz" else content).decode(errors="replace")
    return extract_plain_text(text, main_content=True) if path.suffix == ".html" else text


def _write_copy(
    directory: Path, package: str, documents: Sequence[Document], copy_index: int
) -> None:
    cipher = _make_cipher(copy_index)
    for file_index, file_documents in enumerate(batched(documents, ROWS_PER_FILE, strict=False)):
        records = [
            {
                "id": f"{copy_index}/{package}/{document.name}",
                "source": package,
                "text": document.text.translate(cipher),
            }
            for document in file_documents
        ]
        path = directory / f"c{copy_index:02}-{package}-{file_index:02}.jsonl"
        path.write_bytes(Encoder().encode_lines(records))


def _make_cipher(copy_index: int) -> dict[int, int]:
    """Return a substitution table for `str.translate`, which is empty for copy 0.

    An enciphered copy has the same internal duplicates, but shares no text with other copies.
    """
    if copy_index == 0:
        return {}
    shuffled_letters, shuffled_chinese = (
        "".join(random.Random(copy_index).sample(alphabet, len(alphabet)))
        for alphabet in (string.ascii_lowercase, _CHINESE_CHARACTERS)
    )
    return str.maketrans(
        string.ascii_lowercase + _CHINESE_CHARACTERS + string.ascii_uppercase,
        shuffled_letters + shuffled_chinese + shuffled_letters.upper(),
    )
