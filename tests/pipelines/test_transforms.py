import apache_beam as beam
from apache_beam.testing.util import assert_that, equal_to
from support import edit_words, make_text

from sievework.pipelines.runner import InlineRunner
from sievework.pipelines.transforms import CleanRecords, Deduplicate, KeptRows, ReadRecords

TEXT_A, TEXT_B = make_text("a", 300), make_text("b", 300)


def test_transforms_work_in_custom_pipeline(workspace):
    workspace.write_records(
        "a.jsonl", [{"id": 1, "text": TEXT_A}, {"id": 2, "text": TEXT_B}, {"id": 3, "text": None}]
    )
    workspace.write_records(
        "b.jsonl", [{"id": 4, "text": edit_words(TEXT_A, 7)}, {"id": 5, "text": "short"}]
    )
    config = {"tuning": {"batch_bytes": 100}}
    with beam.Pipeline(runner=InlineRunner()) as pipeline:
        batches = pipeline | ReadRecords(workspace.inputs, config=config) | CleanRecords(config)
        rows = batches | Deduplicate(config) | KeptRows()
        assert_that(rows | beam.Map(lambda row: row["id"]), equal_to(["1", "2", "5"]))
