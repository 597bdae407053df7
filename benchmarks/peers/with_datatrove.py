"""Prints the MB/s of the datatrove steps that correspond to the preset `pretrain`.

Usage: with_datatrove.py FILE LANGUAGE

Language identification is omitted, because its model requires a download. This favours datatrove.
"""

import json
import sys
import time
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter
from datatrove.pipeline.formatters import FTFYFormatter, PIIFormatter


def main() -> None:
    path, language = sys.argv[1:]
    texts = [json.loads(line)["text"] for line in Path(path).read_bytes().splitlines()]
    formatters = [FTFYFormatter(), PIIFormatter()]
    filters = [GopherRepetitionFilter(language=language), GopherQualityFilter(language=language)]

    def clean_text(text: str) -> bool:
        """Format `text`, and return whether it passes all filters."""
        for formatter in formatters:
            text = formatter.format(text)
        document = Document(text, "id")
        return all(document_filter.filter(document) is True for document_filter in filters)

    for text in texts[:20]:  # warm-up
        clean_text(text)
    start_time = time.process_time()
    for text in texts:
        clean_text(text)
    print(sum(len(text.encode()) for text in texts) / 1e6 / (time.process_time() - start_time))


if __name__ == "__main__":
    main()
