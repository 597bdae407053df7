from support import Workspace, edit_words, make_text

import sievework


def test_overlap_counts_matches_between_sources(workspace):
    rows = [
        ("bank", make_text(1)),
        ("clinic", make_text(1)),
        ("clinic", edit_words(make_text(1), 0)),
    ]
    workspace.ingest(
        [{"source": source, "domain": source[0], "text": text} for source, text in rows]
    )
    overlap = sievework.overlap(workspace.store)
    assert overlap.matrix == {level: {"clinic": {"bank": 1}} for level in ("exact", "near")}
    assert [(pair.duplicate.record, pair.kept.record) for pair in overlap.examples] == [
        (2, 1),
        (3, 1),
    ]
    assert sievework.overlap(workspace.store, by="domain").matrix["exact"] == {"c": {"b": 1}}


def test_overlap_scores_identifiers_shared_between_sources(workspace, monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", "a secret")
    rows = [
        ("bank", "Write to ann@example.org about card 4111 1111 1111 1111."),
        ("clinic", "ANN@example.org paid with 4111-1111-1111-1111, and ann@example.org left."),
        ("clinic", "Only here: bob@example.org"),
    ]
    workspace.ingest([{"source": source, "text": text} for source, text in rows], preset="standard")
    overlap = sievework.overlap(workspace.store)
    assert [
        (leak.type, leak.identifiers, leak.frequency, leak.score) for leak in overlap.leaks
    ] == [
        ("EMAIL", 1, 3, 2.7),
        ("CARD", 1, 2, 1.7),
    ]
    assert list(overlap.not_computed) == ["semantic"]


def test_identifiers_are_not_hashed_without_secret_key(tmp_path):
    workspace = Workspace(tmp_path, "standard")
    workspace.ingest(["Write to ann@example.org."])
    assert workspace.read_ledger()[0]["redactions"][0]["trace"] is None
    assert "SIEVEWORK_KEY" in sievework.overlap(workspace.store).not_computed["leaks"]
