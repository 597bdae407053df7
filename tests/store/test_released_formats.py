"""Stores as released versions wrote them. Add an archive for a new format; never rewrite one."""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import fsspec
import pytest
from support import edit_words, make_text

import sievework

ARCHIVES = sorted(Path(__file__).parent.glob("format-?.tar.gz"))
SETTINGS = {"input.key": "id", "dedup.passages": True, "dedup.simhash": True}
CHINESE_TEXT = "".join(map(chr, range(0x4E00, 0x4E00 + 300)))
TEXTS_BY_RUN = [
    {
        "a": make_text(1),
        "copy": make_text(1),
        "zh": CHINESE_TEXT,
        "secret": make_text(2),
        "mail": "To a@b.org.",
    },
    {"b": make_text(3), "unwanted": make_text(4)},
]


def write_archive(path):
    with tempfile.TemporaryDirectory() as store:
        for number, text_by_id in enumerate(TEXTS_BY_RUN):
            with fsspec.open(f"memory://incoming/{number}.jsonl", "w") as stream:
                stream.writelines(
                    f"{json.dumps({'id': name, 'text': text})}\n"
                    for name, text in text_by_id.items()
                )
            sievework.run("memory://incoming", store, set=SETTINGS, engine="inline")
        sievework.decide(7, "drop", store, name="tester", reason="off topic")
        sievework.forget("secret", store, yes=True)
        with tarfile.open(path, "x:gz") as archive:
            archive.add(store, "store")


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.name)
def test_released_store_opens_rolls_back_and_accepts_new_input(workspace, path):
    workspace.extract_store(path.name)
    workspace.preset = "standard"
    workspace.verify()
    assert workspace.read_column() == [make_text(1), CHINESE_TEXT, "To [EMAIL].", make_text(3)]
    assert workspace.explain("unwanted").review.reason == "off topic"

    sievework.rollback(1, workspace.store)
    assert workspace.read_column("id") == ["a", "zh", "mail"]

    rows = {
        "exact": CHINESE_TEXT,
        "near": edit_words(make_text(1), 0),
        "near-zh": f"{CHINESE_TEXT}好",
        "erased": make_text(2),
        "quoting": f"{make_text(5, 200)}\n\n{CHINESE_TEXT}",
        "b": make_text(3),
    }
    workspace.ingest([{"id": name, "text": text} for name, text in rows.items()])
    canonical_ids = [workspace.explain(name).duplicate_of for name in ("exact", "near", "near-zh")]
    assert canonical_ids == ["zh", "a", "zh"]
    assert [text.strip() for text in workspace.read_column()[3:]] == [
        make_text(5, 200),
        make_text(3),
    ]
    workspace.verify()


if __name__ == "__main__":
    write_archive(sys.argv[1])
