"""A reference model of the store's rules that compares all pairs. It imports no product code.

The model computes exact Jaccard similarities, and the product estimates them. The generated texts
keep a margin around `THRESHOLD` that exceeds `MAX_ESTIMATE_ERROR`, so both give the same verdicts.
`test_minhash.py` checks the margin and the error for every pair of these texts.
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache

from hypothesis import strategies as st
from support import make_text

SHINGLE_SIZE = 5
# At the default threshold, 0.85, a non-transitive triple cannot keep this margin.
THRESHOLD = 0.55
MAX_ESTIMATE_ERROR = 0.06
DEDUP_SETTINGS = {"near": {"threshold": THRESHOLD, "shingle": SHINGLE_SIZE}}
EXACT_SCORE = 2  # higher than any similarity
DUPLICATE_REASONS = ("exact_duplicate", "near_duplicate")
UNDECIDED = "undecided"


def make_text_family(seed):
    """Return a text, a prefix and a suffix of it, each in two variants.

    The text has a similarity of about 0.8 to the prefix and 0.65 to the suffix. Those two have 0.45
    to each other, so similarity is not transitive. The first word of each variant is unique, so
    none is a substring of another.
    """
    words = make_text(seed, 124).split()
    spans = {"full": words, "prefix": words[:101], "suffix": words[41:]}
    return [
        " ".join([f"{name}{seed}{variant}", *span])
        for name, span in spans.items()
        for variant in "ab"
    ]


LONG_TEXTS = [text for seed in (0, 2, 5) for text in make_text_family(seed)]
SHORT_TEXTS = ["yes", "no", "好", "!!!", "???", "", "café", "cafe\u0301"]
texts = st.sampled_from(LONG_TEXTS) | st.sampled_from(SHORT_TEXTS)


def normalize_text(text):
    return unicodedata.normalize("NFC", text)


@cache
def compute_shingles(text):
    """Return the word n-grams of `text`. Fewer than `SHINGLE_SIZE` words form one shingle."""
    tokens = re.findall(r"\w+", normalize_text(text).casefold()) or [text]
    starts = range(max(1, len(tokens) - SHINGLE_SIZE + 1))
    return {tuple(tokens[start : start + SHINGLE_SIZE]) for start in starts}


def compute_jaccard(left_text, right_text):
    left_shingles, right_shingles = compute_shingles(left_text), compute_shingles(right_text)
    return len(left_shingles & right_shingles) / len(left_shingles | right_shingles)


def compute_match_score(left_text, right_text):
    """Return `EXACT_SCORE` for equal texts, the similarity for near duplicates, and else 0."""
    if normalize_text(left_text) == normalize_text(right_text):
        return EXACT_SCORE
    similarity = compute_jaccard(left_text, right_text)
    return similarity if similarity >= THRESHOLD else 0


@dataclass
class Record:
    text: str | None
    key: str | None = None
    updated_at: int = 0
    reason: str | None = None  # None if the record is kept
    duplicate_of: int | None = None
    is_latest_version: bool = True


@dataclass
class Model:
    checkpoints: dict = field(default_factory=dict)  # checkpoint ID -> record number -> Record
    next_record_number: int = 1
    erased_texts: set = field(default_factory=set)
    near_copy_texts: set = field(default_factory=set)  # near duplicates of erased records
    erased_keys: set = field(default_factory=set)

    @property
    def head(self):
        return self.checkpoints[max(self.checkpoints)] if self.checkpoints else {}

    def commit_checkpoint(self, records):
        copies = {number: replace(record) for number, record in records.items()}
        self.checkpoints[max(self.checkpoints, default=0) + 1] = copies
        return copies

    def ingest_rows(self, rows):
        """Commit a checkpoint that adds `rows`, and return their records by number."""
        records = self.commit_checkpoint(self.head)
        old_numbers = set(records)
        for row in rows:
            records[self.next_record_number] = self._make_record(row)
            self.next_record_number += 1

        retracted_numbers, successor_numbers = self._resolve_versions(records, old_numbers)
        retracted_numbers |= {
            number
            for number in old_numbers
            if records[number].reason in ("erased", "near_copy_of_erased")
        }
        orphan_numbers = [
            number
            for number in old_numbers
            if records[number].reason in DUPLICATE_REASONS
            and records[number].duplicate_of in retracted_numbers
        ]
        for number in orphan_numbers:
            records[number].reason = UNDECIDED
        for number in [*sorted(successor_numbers), *sorted(orphan_numbers), *records]:
            if records[number].reason == UNDECIDED:
                self._match_record(records[number], records)
        return {number: records[number] for number in records if number not in old_numbers}

    def _make_record(self, row):
        record = Record(row.get("text"), row.get("id"), row.get("updated_at", 0), UNDECIDED)
        if record.key in self.erased_keys:
            record.reason = "erased"
        elif row.get("op") == "delete":
            record.reason = "delete"
        elif record.text is None:
            record.reason, record.key = "no_text", None
        elif normalize_text(record.text) in self.erased_texts:
            record.reason = "erased"
        elif normalize_text(record.text) in self.near_copy_texts:
            record.reason = "near_copy_of_erased"
        return record

    def _resolve_versions(self, records, old_numbers):
        """Drop superseded versions in `records`. Return retracted and successor record numbers."""
        retracted_numbers, successor_numbers = set(), set()
        for key in {record.key for record in records.values()} - {None}:
            version_numbers = {
                number
                for number, record in records.items()
                if record.key == key and record.is_latest_version
            }
            latest_number = max(
                version_numbers, key=lambda number: (records[number].updated_at, number)
            )
            for number in version_numbers - {latest_number}:
                record, is_old = records[number], number in old_numbers
                record.is_latest_version = False
                if is_old and record.reason is None:
                    retracted_numbers.add(number)
                    successor_numbers.add(latest_number)
                if record.reason == "erased" or (is_old and record.reason == "delete"):
                    continue
                record.duplicate_of = None
                if not is_old:
                    record.reason = "stale"
                elif records[latest_number].reason == "delete":
                    record.reason = "delete"
                else:
                    record.reason = "replaced"
        return retracted_numbers, successor_numbers

    def _match_record(self, record, records):
        """Match `record` to the most similar kept record, if any. Ties go to the lowest number."""
        scores = {
            number: compute_match_score(record.text, candidate.text)
            for number, candidate in records.items()
            if candidate.reason is None
        }
        record.reason = record.duplicate_of = None
        if best_score := max(scores.values(), default=0):
            record.reason = "exact_duplicate" if best_score == EXACT_SCORE else "near_duplicate"
            record.duplicate_of = min(number for number in scores if scores[number] == best_score)

    def erase_record(self, target_number, expired_checkpoints):
        """Erase record `target_number`, its versions and its copies in unexpired checkpoints."""
        candidates = [
            (number, record)
            for checkpoint, records in self.checkpoints.items()
            if checkpoint not in expired_checkpoints
            for number, record in records.items()
            if record.reason != "erased"
        ]
        key = self.head[target_number].key
        version_texts = {
            number: record.text
            for number, record in candidates
            if number == target_number or (key and record.key == key)
        }
        erased_texts = {normalize_text(text) for text in version_texts.values() if text is not None}
        erased_numbers = set(version_texts) | {
            number
            for number, record in candidates
            if record.text is not None and normalize_text(record.text) in erased_texts
        }
        kept_texts = {
            normalize_text(record.text) for record in self.head.values() if record.reason is None
        }
        near_copies = {
            number: normalize_text(record.text)
            for number, record in candidates
            if record.reason == "near_duplicate"
            and record.duplicate_of in erased_numbers
            and number not in erased_numbers
            and normalize_text(record.text) not in kept_texts
        }
        self.erased_texts |= erased_texts
        self.erased_keys |= {key} - {None}
        self.near_copy_texts |= set(near_copies.values())
        for number, record in candidates:
            if number in erased_numbers:
                record.reason, record.duplicate_of = "erased", None
            elif number in near_copies and record.reason in (None, *DUPLICATE_REASONS):
                record.reason = "near_copy_of_erased"
        self.commit_checkpoint(self.head)


def assert_counts_match(result, records):
    """Assert that a run's `result` has the counts of the model's `records` for the same input."""
    reasons = Counter(record.reason for record in records)
    kept_count, quarantined_count = reasons[None], reasons["no_text"]
    assert (result.read, result.kept, result.quarantined, result.dropped) == (
        len(records),
        kept_count,
        quarantined_count,
        len(records) - kept_count - quarantined_count,
    )


def assert_store_matches(workspace, records):
    """Assert that the ledger and `data/` equal the model's `records`, which are keyed by number."""
    verdicts = {
        row["_record"]: (row["reason"], row["duplicate_of"]) for row in workspace.read_ledger()
    }
    assert verdicts == {
        number: (record.reason, record.duplicate_of) for number, record in records.items()
    }
    assert workspace.read_rows("_record", "text") == [
        (number, record.text) for number, record in records.items() if record.reason is None
    ]
