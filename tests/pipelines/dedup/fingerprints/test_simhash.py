import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Workspace, edit_words, make_text

from sievework.pipelines.dedup.fingerprints.simhash import compute_hamming_keys, compute_simhashes
from sievework.store import arrays


@given(st.integers(0, 2**64 - 1), st.sets(st.integers(0, 63), max_size=6))
def test_hashes_within_distance_share_a_key(value, flipped_bits):
    pair = np.array([value, value ^ sum(1 << bit for bit in flipped_bits)], np.uint64)
    left_keys, right_keys = compute_hamming_keys(pair, len(flipped_bits))
    assert (left_keys == right_keys).any()


def test_simhash_distance_is_proportional_to_angle():
    pairs = [
        (make_text(index, 104), f"{make_text(index, 54)} {make_text(-index, 50)}")
        for index in range(1, 51)
    ]
    texts = pa.array([text for pair in pairs for text in pair])
    hashes = compute_simhashes(
        *arrays.get_utf8_buffers(texts), np.arange(101), np.ones(100, bool), 5
    )
    mean_distance = np.bitwise_count(hashes[::2] ^ hashes[1::2]).mean()
    assert mean_distance == pytest.approx(64 * np.arccos(0.5) / np.pi, abs=1)


@pytest.mark.parametrize("near, edited_reason", [(False, None), (True, "near_duplicate")])
def test_simhash_matches_alone_and_before_minhash(tmp_path, near, edited_reason):
    workspace, text = Workspace(tmp_path, dedup={"simhash": True, "near": near}), make_text(1, 3000)
    workspace.ingest([text])
    workspace.ingest([text.upper(), edit_words(text, *range(0, 3000, 100)), make_text(2, 3000)])
    assert workspace.read_reasons() == [None, "simhash_duplicate", edited_reason, None]
    workspace.verify()


@pytest.mark.slow
def test_simhash_keeps_texts_sharing_a_header(tmp_path):
    workspace = Workspace(tmp_path, dedup={"simhash": True, "near": False})
    assert (
        workspace.ingest(
            [f"{make_text('header', 160)} {make_text(index, 42)}" for index in range(1000)]
        ).kept
        == 1000
    )
