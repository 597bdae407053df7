"""Reads the splits of a task as batches."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import lru_cache
from typing import IO, NamedTuple

import pyarrow as pa

from sievework.config import Config
from sievework.config.models import Format
from sievework.errors import UsageError
from sievework.pipelines.batch import Batch
from sievework.pipelines.read import fields, streams
from sievework.pipelines.read.batch_builder import RowError, build_batch
from sievework.pipelines.read.byte_ranges import read_aligned_range
from sievework.pipelines.read.formats import arrow, csv, html, json, parquet, text, warc
from sievework.pipelines.read.listing import InputFile
from sievework.pipelines.read.requirements import NO_REQUIREMENTS, InputRequirements
from sievework.pipelines.read.source import ReadContext, Row, RowChunk
from sievework.pipelines.read.splits import PendingInput, Split, SplitSummary, Task
from sievework.pipelines.read.table_builder import TableBuilder
from sievework.pipelines.read.validation import validate_encoding, validate_file_start
from sievework.pipelines.read.values import LAYOUT_COLUMN
from sievework.pipelines.text.record_model import RecordModel
from sievework.store.features import Features, merge_features
from sievework.store.json_values import decode_rows
from sievework.store.model import Block, ConsumedInput

_PARSERS: dict[Format, Callable[[ReadContext], Iterator[RowChunk]]] = {
    "json": json.read_json,
    "csv": csv.read_csv,
    "parquet": parquet.read_parquet,
    "arrow": arrow.read_arrow,
    "text": text.read_text,
    "html": html.read_html,
    "warc": warc.read_warc,
}
_MAX_BATCH_ROWS = 200_000
_MAX_BATCH_CELLS = 8_000_000
_COUNT_BLOCK_BYTES = 16 << 20


class _SplitResult(NamedTuple):
    summary: SplitSummary
    features: Features


class TaskReader:
    """Reads one task. `summaries` and `features` raise until `read_batches` is exhausted."""

    def __init__(
        self, task: Task, config: Config, requirements: InputRequirements = NO_REQUIREMENTS
    ) -> None:
        self._task, self._config, self._requirements = task, config, requirements
        self._results: list[_SplitResult] | None = None

    @property
    def summaries(self) -> list[SplitSummary]:
        """The summary of each split, in task order."""
        return [result.summary for result in self._get_results()]

    @property
    def features(self) -> Features:
        """The merged Hugging Face features that the task's files declare."""
        features: Features = {}
        for result in self._get_results():
            features = merge_features([features, result.features])
        return features

    def read_batches(self) -> Iterator[Batch]:
        """Yield the task's records. A ranged split numbers its lines from its own start."""
        results: list[_SplitResult] = []
        builder, sort_key, stripe_unit = TableBuilder(), (0, 0, 0), 0
        for split in self._task:
            for chunk in _read_split(split, self._config, on_finish=results.append):
                # Other stripes hold the records between two units, so a batch cannot span them.
                is_new_unit = split.stripe_count > 1 and chunk.stripe_unit != stripe_unit
                if builder.row_count and (is_new_unit or self._is_batch_full(builder, split)):
                    yield self._build_batch(builder, sort_key)
                    builder = TableBuilder()
                if not builder.row_count:
                    lines = [*chunk.lines[:1], *(record.line for record in chunk.bad_records)]
                    sort_key = split.file_index, split.start, min(lines, default=0)
                    stripe_unit = chunk.stripe_unit
                builder.add_chunk(split.file, chunk)
        self._results = results
        if builder.row_count:
            yield self._build_batch(builder, sort_key)

    def _get_results(self) -> list[_SplitResult]:
        if self._results is None:
            raise RuntimeError("The task is not fully read. Exhaust read_batches() first.")
        return self._results

    def _is_batch_full(self, builder: TableBuilder, split: Split) -> bool:
        # A byte range is about one batch, which a few extra bytes must not divide in two.
        max_bytes = self._config.tuning.batch_bytes * (2 if split.is_ranged else 1)
        return (
            builder.byte_count >= max_bytes
            or builder.row_count >= _MAX_BATCH_ROWS
            or builder.cell_count >= _MAX_BATCH_CELLS
        )

    def _build_batch(self, builder: TableBuilder, sort_key: tuple[int, ...]) -> Batch:
        table, metadata = builder.build_tables()
        try:
            return build_batch(table, metadata, self._config, self._requirements).with_order(
                sort_key
            )
        except RowError as error:
            line = error.line + count_preceding_lines(self._task[0])
            raise UsageError(f"{error.url}, line {line}: {error.message}") from None


def read_file_rows(file: InputFile, config: Config) -> Iterator[tuple[int, Row]]:
    """Yield each line number and row of a file that a step refers to. Raise on a bad record."""
    for chunk in _read_split(Split(PendingInput(file), 0, 0, file.size), config, needs_text=False):
        for record in chunk.bad_records:
            raise UsageError(f"{file.url}, line {record.line}: {record.detail}")
        rows = chunk.rows
        if isinstance(rows, pa.Table):
            rows = decode_rows(fields.drop_field(rows, LAYOUT_COLUMN), omit_absent_keys=True)
        yield from zip(chunk.lines, rows, strict=True)


def count_preceding_lines(split: Split) -> int:
    """Return the number of lines of the file that start before the byte range of `split`."""
    if not (split.is_ranged and split.start):
        return 0
    end = split.start - 1  # a line that spans `split.start` belongs to the previous range
    return 1 + sum(
        _count_newlines(split.file, start, min(end, start + _COUNT_BLOCK_BYTES))
        for start in range(0, end, _COUNT_BLOCK_BYTES)
    )


@lru_cache(1 << 14)  # so that a worker reads a file once, and not once for each split
def _count_newlines(file: InputFile, start: int, end: int) -> int:
    return streams.read_range(file.url, start, end).count(b"\n")


def _read_split(
    split: Split,
    config: Config,
    *,
    needs_text: bool = True,
    on_finish: Callable[[_SplitResult], None] | None = None,
) -> Iterator[RowChunk]:
    """Yield the unconsumed records of `split`, and then pass its result to `on_finish`."""
    file = split.file
    with streams.translate_read_errors(file.url), ExitStack() as stack:
        if split.is_ranged:
            stream, block, block_start = read_aligned_range(split, config.input)
            head = streams.read_range(file.url, 0, min(file.size, ConsumedInput.HEAD_BYTES))
            context = _create_context(split, stream, config)
            chunks = json.read_json_lines(context, stream)
        else:
            raw_stream, block = _open_whole_file(split, config, stack)
            head, block_start = raw_stream.read(ConsumedInput.HEAD_BYTES), 0
            raw_stream.seek(0)
            context = _create_context(
                split, streams.decompress_stream(raw_stream, file, config.input), config
            )
            chunks = _PARSERS[file.format](context) if file.size else iter(())
        progress = context.progress
        if split.stripe_count > 1:
            chunks = (chunk._replace(stripe_unit=progress.stripe_unit) for chunk in chunks)
        if needs_text and not (
            split.start or split.stripe_index or split.pending_input.consumed_lines
        ):
            chunks = validate_file_start(chunks, context)
        for chunk in validate_encoding(chunks, context):
            yield from chunk.skip_lines(context.consumed_lines).split_rows()
    if on_finish:
        summary = SplitSummary(block, progress.line_count, streams.hash_head(head), block_start)
        on_finish(_SplitResult(summary, progress.features))


def _create_context(split: Split, stream: IO[bytes], config: Config) -> ReadContext:
    return ReadContext(
        split.file,
        stream,
        config.input,
        stripe_unit_bytes=config.tuning.batch_bytes,
        stripe_index=split.stripe_index,
        stripe_count=split.stripe_count,
        # A byte range already starts after the consumed lines.
        consumed_lines=0 if split.is_ranged else split.pending_input.consumed_lines,
        model=RecordModel.from_config(config),
    )


def _open_whole_file(
    split: Split, config: Config, stack: ExitStack
) -> tuple[IO[bytes], Block | None]:
    """Return a raw stream of the file of `split`, and the block of its unconsumed bytes."""
    url, offset = split.file.url, split.pending_input.consumed_bytes
    if split.end <= config.tuning.batch_bytes:
        data = streams.read_range(url, 0, split.end)
        checksum = streams.hash_bytes(memoryview(data)[offset:])
        return io.BytesIO(data), Block(end=split.end, hash=checksum)
    block = None
    if not split.stripe_index:  # only the first stripe hashes the file
        block = Block(end=split.end, hash=streams.hash_range(url, offset, split.end))
    return stack.enter_context(streams.open_input_file(split.file)), block
