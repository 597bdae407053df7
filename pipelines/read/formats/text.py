"""Plain text and Markdown files, which are one record each."""

from collections.abc import Iterator

from sievework.pipelines.read.encodings import detect_encoding
from sievework.pipelines.read.source import ReadContext, RowChunk


def read_text(context: ReadContext) -> Iterator[RowChunk]:
    data = context.read_document(context.stream)
    context.claim_records(len(data), 1)
    text = data.decode(detect_encoding(data, context.settings.encoding))
    yield RowChunk.from_record(context.make_document_row(context.file.name, text), 1, len(data))
