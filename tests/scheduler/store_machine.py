"""A Hypothesis state machine that applies each operation to a store and to the reference model."""

import tempfile
from contextlib import ExitStack, suppress
from unittest import mock

import brute_force
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support import CHANGE_LOG_FIELDS, Workspace

import sievework
from sievework.pipelines.dedup import metadata
from sievework.scheduler import compaction
from sievework.scheduler.transaction import Transaction
from sievework.store.storage import Storage

keys, timestamps = st.sampled_from("abcdef"), st.integers(0, 4)
deletes = st.fixed_dictionaries({"id": keys, "updated_at": timestamps, "op": st.just("delete")})


@st.composite
def draw_rows(draw):
    """Draw the rows of one input file. The first row has `id`, `updated_at` and `text`."""
    texts = draw(st.runner()).texts
    upserts = st.fixed_dictionaries({"id": keys, "updated_at": timestamps, "text": texts})
    any_rows = upserts | deletes | st.fixed_dictionaries({"text": texts})
    return [draw(upserts), *draw(st.lists(any_rows, max_size=7))]


def make_marker(record_number):
    """Return a value that only the row of `record_number` contains."""
    return f"marker-{record_number}-end"


class StoreMachine(RuleBasedStateMachine):
    """A subclass may set other `dedup` settings and `texts`, and override the two assertions."""

    dedup, texts = brute_force.DEDUP_SETTINGS, brute_force.texts

    def __init__(self):
        super().__init__()
        self.model, self.expired_checkpoints = brute_force.Model(), set()
        self.resources = ExitStack()
        directory = self.resources.enter_context(tempfile.TemporaryDirectory())
        self.workspace = Workspace(directory, input=CHANGE_LOG_FIELDS, dedup=self.dedup)
        for patch in (
            mock.patch.object(metadata, "EPOCH_SIZE", 3),
            mock.patch.object(compaction, "MAX_GENERATIONS", 3),
            mock.patch.object(compaction, "MIN_FILE_GROUPS_TO_MERGE", 3),
        ):
            self.resources.enter_context(patch)

    def teardown(self):
        self.resources.close()

    def replace_input(self, rows):
        """Make `rows` the only input file, and return the model's records for them."""
        for path in self.workspace.inputs.iterdir():
            path.unlink()
        records = self.model.ingest_rows(rows)
        # The markers also make the file's bytes unique; a repeated file would not be read.
        marked_rows = [
            row | {"marker": make_marker(number)} for number, row in zip(records, rows, strict=True)
        ]
        self.workspace.write_records(f"{min(records)}.jsonl", marked_rows)
        return list(records.values())

    def erase_record(self, number):
        sievework.forget(store=self.workspace.store, records=number, yes=True)
        self.model.erase_record(number, self.expired_checkpoints)

    def list_unerased_numbers(self):
        return [number for number, record in self.model.head.items() if record.reason != "erased"]

    def assert_counts_match(self, result, records):
        brute_force.assert_counts_match(result, records)

    def assert_verdicts_match(self):
        brute_force.assert_store_matches(self.workspace, self.model.head)

    @initialize(rows=draw_rows())
    def create_store(self, rows):
        self.ingest_rows(rows, shard_count=1, batch_bytes=1 << 20)

    @rule(
        rows=draw_rows(), shard_count=st.integers(1, 5), batch_bytes=st.sampled_from([900, 1 << 20])
    )
    def ingest_rows(self, rows, shard_count, batch_bytes):
        records = self.replace_input(rows)
        settings = {"tuning.shards": shard_count, "tuning.batch_bytes": batch_bytes}
        result = self.workspace.run(settings)
        self.assert_counts_match(result, records)
        assert result.records == len(self.workspace.read_table())

    @rule(rows=draw_rows(), write_count=st.integers(0, 14))
    def crash_and_rerun(self, rows, write_count):
        self.replace_input(rows)
        original_write, remaining_writes = Storage.write, iter(range(write_count))

        def write_then_crash(*args, **options):
            original_write(*args, **options)
            if next(remaining_writes, None) is None:
                raise KeyboardInterrupt

        with (
            mock.patch.object(Storage, "write", write_then_crash),
            mock.patch.object(Transaction, "abandon"),
            suppress(KeyboardInterrupt),
        ):
            self.workspace.run()
        self.workspace.run()

    @rule(data=st.data())
    def roll_back(self, data):
        target_checkpoint = data.draw(st.sampled_from(sorted(self.model.checkpoints)))
        if target_checkpoint in self.expired_checkpoints:
            with pytest.raises(sievework.UsageError, match="has expired"):
                sievework.rollback(target_checkpoint, self.workspace.store)
        else:
            sievework.rollback(target_checkpoint, self.workspace.store)
            self.model.commit_checkpoint(self.model.checkpoints[target_checkpoint])

    @precondition(list_unerased_numbers)
    @rule(data=st.data())
    def forget_record(self, data):
        self.erase_record(data.draw(st.sampled_from(self.list_unerased_numbers())))

    @rule(keep_last=st.none() | st.integers(1, 4))
    def collect_garbage(self, keep_last):
        sievework.gc(self.workspace.store, keep_last=keep_last, grace_hours=0)
        if keep_last:
            live_checkpoints = sorted(self.model.checkpoints.keys() - self.expired_checkpoints)
            self.expired_checkpoints.update(live_checkpoints[:-keep_last])

    @invariant()
    def check_verdicts(self):
        self.assert_verdicts_match()
        self.workspace.verify()

    @invariant()
    def check_erasures(self):
        """No file has an erased record's marker, or a paragraph that only erased records have."""
        records = [
            (number, record)
            for checkpoint in self.model.checkpoints.values()
            for number, record in checkpoint.items()
        ]
        erased_numbers = {number for number, record in records if record.reason == "erased"}
        remaining_texts = "\n".join(
            {record.text or "" for number, record in records if number not in erased_numbers}
        )
        erased_paragraphs = [
            paragraph
            for text in self.model.erased_texts
            for paragraph in text.split("\n\n")
            # A short paragraph could match unrelated bytes.
            if len(paragraph) > 20 and paragraph not in remaining_texts
        ]
        if erased_numbers:
            markers = map(make_marker, erased_numbers)
            assert not self.workspace.find_files_with(*markers, *erased_paragraphs)
