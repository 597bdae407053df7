import pytest
from support import make_text

from sievework.store.store import Store


@pytest.mark.slow
def test_compaction_bounds_file_group_and_segment_counts(workspace):
    for seed in range(40):
        workspace.ingest([make_text(seed), make_text(0)])
    head = Store(workspace.store).head
    assert len(head.file_groups) <= 17 and len(head.segments) <= 7
    assert workspace.read_column() == [make_text(seed) for seed in range(40)]
    workspace.verify()
