import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyroaring import BitMap64

from sievework.actors.client import IndexClient, LocalShards, save_segments
from sievework.actors.index.postings import Entries, argsort_keys
from sievework.actors.index.segment import read_segment
from sievework.actors.index.sorted_keys import BlockedBloomFilter, find_key_rows
from sievework.actors.shard import FencingToken, Query, Shard, ShardLostError, ShardSpec
from sievework.store.storage import open_storage

KEYS = np.array([0, 1, 1 << 56, 1 << 63, 2**64 - 1], np.uint64)


@pytest.fixture(autouse=True)
def low_merge_limits(monkeypatch):
    monkeypatch.setattr("sievework.actors.index.postings._MERGE_CHUNK_BYTES", 200)
    monkeypatch.setattr("sievework.actors.index.memtable._FAN_IN", 3)
    monkeypatch.setattr("sievework.actors.index.memtable._MAX_MERGE_BYTES", 600)


def make_entries(pairs):
    keys, records = zip(*pairs, strict=True)
    return Entries.from_arrays(KEYS[list(keys)], np.array(records, np.int64)).sort_by_key()


def find_postings(index_client, index_name, limit=None):
    matches = index_client.find_entries(**{index_name: Query(KEYS, limit)})[index_name]
    return list(
        zip(KEYS.searchsorted(matches.keys).tolist(), matches.records.tolist(), strict=True)
    )


@given(
    st.lists(
        st.lists(st.sampled_from([0, 0, 0, 1, 2, 3, 4]), min_size=1, max_size=60), max_size=10
    ),
    st.sets(st.integers(0, 100)),
    st.sampled_from(["exact", "band"]),
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
    st.sampled_from([0, 2**32 - 50]),
)
def test_lookups_match_list_model_before_and_after_save(
    epochs, tombstones, index_name, shard_counts, first_record
):
    tombstones = {first_record + offset for offset in tombstones}
    shard_spec = ShardSpec(open_storage("memory://shards"), "run")
    shards = LocalShards(shard_spec, shard_counts[0])
    index_client, pairs = IndexClient(shards), []
    for epoch in epochs:
        new_pairs = [(key, first_record + len(pairs) + offset) for offset, key in enumerate(epoch)]
        index_client.update_indexes({index_name: make_entries(new_pairs)})
        pairs += new_pairs
    index_client.update_indexes({}, BitMap64(tombstones))
    live_pairs = sorted(pair for pair in pairs if pair[1] not in tombstones)
    reopened_client = IndexClient(
        LocalShards(
            ShardSpec(
                shard_spec.storage,
                "next",
                tuple(save_segments(shards, index_client.get_fencing_tokens())),
            ),
            shard_counts[1],
        )
    )
    limited_pairs = [
        pair
        for offset, pair in enumerate(live_pairs)
        if offset < 2 or live_pairs[offset - 2][0] != pair[0]
    ]
    for client in (index_client, reopened_client):
        assert find_postings(client, index_name) == live_pairs
        assert find_postings(client, index_name, limit=2) == limited_pairs


@pytest.fixture
def saved_indexes(tmp_path):
    shard_spec = ShardSpec(open_storage(tmp_path), "run")
    shards = LocalShards(shard_spec, 1)
    index_client = IndexClient(shards)
    band_entries = make_entries((1, record) for record in range(100))
    index_client.update_indexes({"band": band_entries, "exact": make_entries([(2, 7)])})
    (segment,) = save_segments(shards, index_client.get_fencing_tokens())
    return read_segment(shard_spec.storage, segment.file)


def test_dense_posting_list_is_saved_as_bitmap(saved_indexes):
    assert list(saved_indexes["band"].dense_postings) == [1]
    assert saved_indexes["band"].get_bitmap(1) == BitMap64(range(100))


def test_exact_index_is_saved_with_bloom_filter(saved_indexes):
    assert int(KEYS[2]) in saved_indexes["exact"].bloom


@pytest.fixture
def shard(tmp_path):
    return Shard(ShardSpec(open_storage(tmp_path), "run"), 0, 256)


def test_repeated_update_is_idempotent(shard):
    token = FencingToken("run", shard.open(), 0)
    for _ in range(2):
        shard.update_indexes(token, {"exact": make_entries([(1, 5)])}, BitMap64())
    matches = shard.find_entries(token._replace(version=1), {"exact": Query(KEYS)})
    assert matches["exact"].records.tolist() == [5]


def test_token_with_stale_version_is_rejected(shard):
    token = FencingToken("run", shard.open(), 0)
    shard.update_indexes(token, {"exact": make_entries([(1, 5)])}, BitMap64())
    with pytest.raises(ShardLostError):
        shard.find_entries(token, {"exact": Query(KEYS)})


def test_token_of_earlier_incarnation_is_rejected(shard):
    token = FencingToken("run", shard.open(), 0)
    shard.open()
    with pytest.raises(ShardLostError):
        shard.update_indexes(token, {}, BitMap64())


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 300))))
def test_sort_order_equals_stable_argsort(key_parts):
    keys = np.array([high << 62 | low for high, low in key_parts], np.uint64)
    order, sorted_keys = argsort_keys(keys)
    assert order.tolist() == keys.argsort(kind="stable").tolist()
    assert sorted_keys.tolist() == sorted(keys.tolist())


@pytest.mark.parametrize("skew", [0, 8, 60])
@pytest.mark.parametrize("key_count", [1, 30, 5000])
def test_key_search_is_correct_for_skewed_distributions(key_count, skew):
    generator = np.random.default_rng(key_count)
    shifts = generator.integers(skew + 1, size=2 * key_count, dtype=np.uint64)
    keys = generator.integers(2**64, size=2 * key_count, dtype=np.uint64) >> shifts
    stored_keys = np.sort(generator.choice(keys, key_count))
    bloom_filter = BlockedBloomFilter(int(stored_keys[0]), int(stored_keys[-1]), key_count)
    bloom_filter.add_keys(stored_keys)
    for query_keys in (np.unique(keys), np.unique(keys[::97])):
        expected = np.flatnonzero(np.isin(stored_keys, query_keys)).tolist()
        assert find_key_rows(stored_keys, query_keys).tolist() == expected
        assert find_key_rows(stored_keys, bloom_filter.filter_keys(query_keys)).tolist() == expected
