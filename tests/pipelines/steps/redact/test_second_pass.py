import pytest
from support import Workspace

import sievework


def test_llm_pass_redacts_returned_identifiers(llm_server, tmp_path):
    identifiers = [{"value": value, "type": "NAME"} for value in ("Quill", "absent")]
    llm_server.reply = lambda _: {"identifiers": identifiers}
    workspace = Workspace(tmp_path, "standard", redact={"llm": llm_server.settings})
    workspace.ingest(["We met Quill in Quillton, and Quill left."])
    assert workspace.read_column() == ["We met [NAME] in Quillton, and [NAME] left."]
    assert workspace.read_ledger()[0]["redactions"][0]["detector"] == "llm"


@pytest.mark.parametrize(
    ("answer", "extra_fields"),
    [
        (400, {}),
        ("?", {}),
        ({"identifiers": []}, {"finish_reason": "length"}),
        ({"identifiers": []}, {"prompt_tokens": 3}),
    ],
    ids=["refused", "malformed", "truncated-answer", "truncated-prompt"],
)
def test_llm_pass_without_usable_answer_stops_the_run(llm_server, tmp_path, answer, extra_fields):
    llm_server.reply, llm_server.extra_fields = lambda _: answer, extra_fields
    workspace = Workspace(tmp_path, "standard", redact={"llm": llm_server.settings})
    with pytest.raises(sievework.SieveworkError, match="no usable answer"):
        workspace.ingest(["We met Quill at the station, and then he left."])
    assert not workspace.find_files_with("Quill")


def test_llm_pass_splits_text_that_server_rejects(llm_server, tmp_path):
    answer = {"identifiers": [{"value": "Quill", "type": "NAME"}]}
    llm_server.reply = lambda record: (
        400 if len(record) > 900 else answer if "Quill" in record else {"identifiers": []}
    )
    workspace = Workspace(tmp_path, "standard", redact={"llm": llm_server.settings})
    workspace.ingest(["It rained. " * 120 + "Quill left."])
    assert workspace.read_column()[0].endswith("rained. [NAME] left.")
