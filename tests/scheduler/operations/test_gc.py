from support import make_text

import sievework


def test_gc_keeps_all_checkpoints_without_retention_rule(workspace):
    workspace.ingest([make_text(1)])
    workspace.ingest([make_text(2)], mode="full")
    assert sievework.gc(workspace.store, grace_hours=0).files == 0
    assert sievework.gc(workspace.store, keep_days=1).expired == []
    assert sievework.gc(workspace.store, keep_days=0).files > 0
    workspace.verify()
