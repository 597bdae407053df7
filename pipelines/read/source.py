"""The input of a format's parser, and the row chunks that it yields."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import pyarrow as pa

from sievework.config.models import Input
from sievework.errors import UsageError
from sievework.pipelines.read import fields
from sievework.pipelines.read.errors import describe_invalid_encoding
from sievework.pipelines.read.listing import InputFile
from sievework.pipelines.text.record_model import DEFAULT_MODEL, RecordModel
from sievework.store.features import Features

type Row = dict[str, Any]

BAD_ENCODING = "bad_encoding"
MAX_PYTHON_ROWS = 2000  # bounds the size of a table, however many distinct fields the rows have
CHUNK_BYTES = 1 << 20  # small enough to stay in the CPU cache while it is parsed


class BadRecord(NamedTuple):
    """A record to quarantine. `detail` must not quote its content."""

    line: int
    reason: str
    detail: str
    raw: bytes

    @classmethod
    def from_invalid_utf8(cls, line: int, raw: bytes) -> BadRecord:
        return cls(line, BAD_ENCODING, describe_invalid_encoding("It"), raw)

    @classmethod
    def from_deep_nesting(cls, line: int, raw: bytes) -> BadRecord:
        return cls(line, "too_deep", "Its lists and objects are nested over 32 deep.", raw)


class RowChunk(NamedTuple):
    """Consecutive records of one file."""

    rows: list[Row] | pa.Table
    lines: Sequence[int]  # each row's first line, or its number in a format without lines
    byte_count: int
    bad_records: Sequence[BadRecord] = ()
    stripe_unit: int = 0  # the index of the stripe unit that it was read from

    @classmethod
    def from_record(cls, record: Row | BadRecord, line: int, byte_count: int) -> RowChunk:
        if isinstance(record, BadRecord):
            return cls([], [], byte_count, [record])
        return cls([record], [line], byte_count)

    def skip_lines(self, line_count: int) -> RowChunk:
        """Return the records that start after the first `line_count` lines of the file."""
        if not line_count:
            return self
        start = bisect_left(self.lines, line_count + 1)
        return self._replace(
            rows=self.rows[start:],
            lines=self.lines[start:],
            bad_records=[record for record in self.bad_records if record.line > line_count],
        )

    def split_rows(self) -> Iterator[RowChunk]:
        """Yield chunks of at most `MAX_PYTHON_ROWS` rows. An Arrow table is not split."""
        if not isinstance(self.rows, list) or len(self.rows) <= MAX_PYTHON_ROWS:
            yield self
            return
        bad_records = list(self.bad_records)
        for start in range(0, len(self.rows), MAX_PYTHON_ROWS):
            end = start + MAX_PYTHON_ROWS
            rows, lines = self.rows[start:end], self.lines[start:end]
            bad_record_count = len(bad_records)
            if end < len(self.rows):
                bad_record_count = bisect_left(
                    bad_records, lines[-1], key=lambda record: record.line
                )
            byte_count = self.byte_count * len(rows) // len(self.rows)
            yield RowChunk(
                rows, lines, byte_count, bad_records[:bad_record_count], self.stripe_unit
            )
            del bad_records[:bad_record_count]


@dataclass
class ReadProgress:
    """A parser's position in a file. The counts include the records of other stripes."""

    byte_count: int = 0
    line_count: int = 0
    stripe_unit: int = 0  # of the latest records
    features: Features = field(default_factory=dict)  # declared in the file's schema


@dataclass(frozen=True)
class ReadContext:
    """The stream and the settings with which a parser reads one split.

    The content is divided into stripe units of `stripe_unit_bytes`. This split parses the units
    whose index modulo `stripe_count` is `stripe_index`.
    """

    file: InputFile
    stream: IO[bytes]
    settings: Input
    stripe_unit_bytes: int
    stripe_index: int = 0
    stripe_count: int = 1
    consumed_lines: int = 0  # by an earlier run
    model: RecordModel = DEFAULT_MODEL
    progress: ReadProgress = field(default_factory=ReadProgress, init=False)

    @property
    def line_count(self) -> int:
        """The number of lines that the parser has passed."""
        return self.progress.line_count

    @property
    def chunk_bytes(self) -> int:
        return min(CHUNK_BYTES, self.stripe_unit_bytes)

    def has_text_field(self, field_names: Iterable[str]) -> bool:
        return fields.has_text_field(field_names, self.settings, self.model)

    def claim_records(self, byte_count: int, last_line: int) -> bool:
        """Advance `progress` to `last_line`, and return whether this split parses those records."""
        progress = self.progress
        progress.stripe_unit = progress.byte_count // self.stripe_unit_bytes
        progress.byte_count += byte_count
        progress.line_count = last_line
        is_in_stripe = progress.stripe_unit % self.stripe_count == self.stripe_index
        return is_in_stripe and last_line > self.consumed_lines

    def check_record_size(self, byte_count: int) -> None:
        if byte_count > self.settings.max_record_bytes:
            raise make_record_size_error(self.file.url, self.settings)

    def read_document(self, stream: IO[bytes]) -> bytes:
        """Read all of `stream` as one record, up to `input.max_record_bytes`."""
        data = bytes(stream.read(self.settings.max_record_bytes + 1))
        self.check_record_size(len(data))
        return data

    def make_document_row(self, record_id: str, text: str) -> Row:
        return {self.settings.id: record_id, self.settings.text: text}


def make_record_size_error(url: str, settings: Input) -> UsageError:
    return UsageError(
        f"{url} has a record of over {settings.max_record_bytes.human_readable()}. "
        "Split it, or raise input.max_record_bytes."
    )
