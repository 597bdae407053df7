"""The policies of `dedup.keep`, which decide what happens to a duplicate."""

import pytest
from support import Workspace, edit_words, make_text

import sievework


def test_keep_best_ranks_by_source_priority_then_quality(tmp_path):
    workspace = Workspace(tmp_path, dedup={"keep": "best", "priority": ["journal"]})
    first_text, second_text = make_text(1), make_text(2)
    workspace.ingest(
        [
            {"id": "scraped", "source": "web", "text": first_text + "."},
            {"id": "printed", "source": "journal", "text": first_text},
            {"id": "noisy", "source": "web", "text": second_text + " # # # # #"},
            {"id": "clean", "source": "web", "text": second_text + "."},
        ]
    )
    workspace.ingest([{"id": "later", "source": "journal", "text": second_text}])
    assert workspace.read_column("id") == ["printed", "clean"]
    assert workspace.explain("scraped").duplicate_of == "printed"


@pytest.mark.slow
def test_keep_all_updates_cluster_weights_after_each_change(tmp_path):
    workspace = Workspace(tmp_path, input={"key": "id", "op": "op"}, dedup={"keep": "all"})
    text = make_text(1)

    def read_weights():
        workspace.verify()
        return workspace.read_rows("id", "_cluster", "_weight")

    workspace.ingest(
        [{"id": "a", "text": text}, {"id": "x", "text": make_text(2)}, {"id": "b", "text": text}]
    )
    assert read_weights() == [("a", 1, 0.5), ("x", 2, 1), ("b", 1, 0.5)]
    result = workspace.ingest([{"id": name, "text": edit_words(text, 0)} for name in "cd"])
    assert (result.kept, result.reasons) == (2, {})
    assert [weight for *_, weight in read_weights()] == [0.25, 1, 0.25, 0.25, 0.25]
    workspace.ingest([{"id": name, "op": "delete"} for name in "ad"])
    assert read_weights() == [("x", 2, 1), ("b", 3, 0.5), ("c", 3, 0.5)]
    sievework.forget("b", workspace.store, yes=True)
    assert read_weights() == [("x", 2, 1)]
