import re
import unicodedata
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from brute_force import LONG_TEXTS, MAX_ESTIMATE_ERROR, THRESHOLD, compute_jaccard
from datasketch import MinHash
from hypothesis import given
from hypothesis import strategies as st
from support import edit_words, make_text

from sievework.config.duplicates import Dedup
from sievework.pipelines.dedup import match_kernel
from sievework.pipelines.dedup.fingerprints import minhash
from sievework.pipelines.dedup.fingerprints.texts import fingerprint_texts
from sievework.store import arrays


def compute_fingerprints(texts, settings):
    matrices = fingerprint_texts(texts, settings).matrices
    return {name: arrays.from_matrix(matrix) for name, matrix in matrices.items()}


def estimate_similarity(left_text, right_text):
    sketches = arrays.to_matrix(
        compute_fingerprints(pa.array([left_text, right_text]), Dedup())["sketch"]
    )
    return match_kernel.estimate_similarity((sketches[0] == sketches[1]).sum())


@given(st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=70))
def test_minhash_kernel_equals_datasketch(hashes):
    reference = MinHash(num_perm=minhash.PERMUTATION_COUNT, hashfunc=int)
    reference.update_batch(hashes)
    signature = np.empty(minhash.PERMUTATION_COUNT, np.uint32)
    minhash.compute_minhash(np.array(hashes, np.uint32), *minhash.get_permutations(), signature)
    assert signature.tolist() == reference.hashvalues.tolist()


@pytest.mark.parametrize("edit_interval", [5, 10, 25, 50, 100])
def test_estimate_approximates_exact_jaccard(edit_interval):
    text = make_text(edit_interval, 1000)
    edited_text = edit_words(text, *range(0, 1000, edit_interval))
    expected = pytest.approx(compute_jaccard(text, edited_text), abs=0.09)
    assert estimate_similarity(text, edited_text) == expected


def test_estimate_cannot_flip_a_verdict_on_brute_force_texts():
    """If a change of the hash functions breaks this, choose other seeds for `LONG_TEXTS`."""
    for pair in combinations(LONG_TEXTS, 2):
        similarity = compute_jaccard(*pair)
        assert abs(similarity - THRESHOLD) > MAX_ESTIMATE_ERROR
        assert abs(similarity - estimate_similarity(*pair)) < MAX_ESTIMATE_ERROR


@given(st.text("aB9_ß Éж,.\n好的カ😀", min_size=1, max_size=40))
def test_estimate_depends_only_on_case_folded_tokens(text):
    tokens = re.findall(r"[好的カ]|[^\W好的カ]+", text.casefold())
    assert not tokens or estimate_similarity(text, " - ".join(tokens)) == 1


@given(st.text(max_size=30))
def test_digest_is_computed_on_nfc_text(text):
    pair = pa.array([text, unicodedata.normalize("NFC", text)])
    digests = [
        compute_fingerprints(pair, settings)["digest"] for settings in (Dedup(), Dedup(near=None))
    ]
    assert len({digest for column in digests for digest in column.to_pylist()}) == 1


def test_digits_are_not_folded():
    assert estimate_similarity("take 5 mg", "take 6 mg") < 0.1


@given(st.lists(st.text("!? \n😀", max_size=4) | st.text("ab 1.\n好", max_size=40), min_size=2))
def test_fingerprint_is_independent_of_other_rows(texts):
    settings = Dedup(simhash={}, protect_numbers=True)
    batch_table = pa.table(compute_fingerprints(pa.array(texts), settings))
    row_tables = [pa.table(compute_fingerprints(pa.array([text]), settings)) for text in texts]
    assert "simhash" in batch_table.column_names
    assert batch_table.equals(pa.concat_tables(row_tables))
