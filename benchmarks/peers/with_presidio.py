"""Prints the MB/s of Presidio's default analyser.

Usage: with_presidio.py FILE SPACY_MODEL_DIRECTORY
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import tldextract
from presidio_analyzer import AnalyzerEngine, BatchAnalyzerEngine
from presidio_analyzer.nlp_engine import SpacyNlpEngine


def main() -> None:
    # The default extractor would download the public suffix list.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())
    path, model_directory = sys.argv[1:]
    texts = [json.loads(line)["text"] for line in Path(path).read_bytes().splitlines()]
    engine = SpacyNlpEngine([{"lang_code": "en", "model_name": model_directory}])
    analyser = BatchAnalyzerEngine(AnalyzerEngine(nlp_engine=engine))
    analyser.analyze_iterator(texts[:3], "en")  # warm-up
    start_time = time.process_time()
    analyser.analyze_iterator(texts, "en", batch_size=32)
    print(sum(len(text.encode()) for text in texts) / 1e6 / (time.process_time() - start_time))


if __name__ == "__main__":
    main()
