import unicodedata

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from sievework.pipelines.text.characters import TOKEN_PATTERN, normalize_nfc
from sievework.pipelines.text.tokens import compute_token_hashes


@given(st.lists(st.text("aZ9_@[`{/: \0ßΐİÉ𐐀好𠀀😀", max_size=90) | st.text("ab ", max_size=300)))
def test_token_hashes_are_equal_only_for_equal_tokens(texts):
    texts += ["a" * size + end + "a" * 20 for size in range(70) for end in "aB"]
    pairs = {
        (token.casefold(), token_hash)
        for text, hashes in zip(texts, compute_token_hashes(pa.array(texts)), strict=True)
        for token, token_hash in zip(TOKEN_PATTERN.findall(text), hashes.tolist(), strict=True)
    }
    assert len(pairs) == len(dict(pairs)) == len({token_hash for _, token_hash in pairs})


@given(st.text("ae<=\n 好\u0301\u0323\u0338\u212b\u1100\u1161\u11a8가é", max_size=12))
def test_nfc_equals_unicodedata(text):
    assert normalize_nfc(text) == unicodedata.normalize("NFC", text)
