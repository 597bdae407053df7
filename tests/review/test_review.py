import shutil
import subprocess
import sys

import pytest
from support import Workspace, edit_words, make_text

import sievework
from sievework.reviewing.server import create_app
from sievework.store.store import Store

TEXT = make_text(1, 200)
NEAR_COPY = edit_words(TEXT, 40, 90, 150)
SCRIPT = "<script>document.title='run'</script>"


@pytest.fixture(scope="module")
def original_workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("review"), filter={"length": True})
    text_by_id = {
        "a": TEXT,
        SCRIPT: NEAR_COPY,
        "b": make_text(2),
        "b2": make_text(2),
        "tiny": "好" + SCRIPT[:20],
    }
    workspace.ingest([{"id": name, "text": text} for name, text in text_by_id.items()])
    assert workspace.read_column("id") == ["a", "b"]
    return workspace


@pytest.fixture
def workspace(original_workspace, tmp_path):
    """A copy of the store and its input."""
    workspace = original_workspace.copy_store(tmp_path / "store")
    workspace.inputs = shutil.copytree(workspace.inputs, tmp_path / "in")
    return workspace


def decide_record(workspace, record, decision, reason="checked"):
    return sievework.decide(record, decision, workspace.store, name="tester", reason=reason)


@pytest.mark.slow
def test_decisions_persist_across_runs_and_are_undone_by_rollback(workspace):
    for record, decision in ((2, "keep"), (3, "drop"), (5, "keep")):
        decide_record(workspace, record, decision)
    expected = ["a", SCRIPT, "tiny"]
    assert workspace.read_column("id") == expected
    workspace.ingest([{"id": "b3", "text": make_text(2)}, {"id": "again", "text": NEAR_COPY}])
    workspace.verify()
    assert workspace.read_column("id") == expected
    workspace.run(mode="full")
    workspace.verify()
    assert workspace.read_column("id") == expected
    assert (workspace.explain("b").reason, workspace.explain("b").review.name) == (
        "dropped_in_review",
        "tester",
    )
    decide_record(workspace, workspace.explain("b").record, "keep")
    assert workspace.read_column("id") == ["a", SCRIPT, "b", "tiny"]
    sievework.rollback(1, workspace.store)
    assert workspace.read_column("id") == ["a", "b"]


def test_erasure_removes_decision_and_keeps_record_reviewed_as_distinct(workspace):
    decide_record(workspace, 1, "keep", "a telling reason")
    decide_record(workspace, 2, "keep")
    sievework.forget("a", workspace.store, yes=True)
    workspace.verify()
    assert workspace.read_column("id") == [SCRIPT, "b"]
    assert not workspace.find_files_with("a telling reason")
    workspace.run(mode="full")
    assert workspace.read_column("id") == [SCRIPT, "b"]


def test_decision_reason_is_redacted(tmp_path):
    workspace = Workspace(tmp_path, "standard")
    workspace.ingest([TEXT])
    decide_record(workspace, 1, "drop", "ann@example.org asked")
    assert workspace.explain(record=1).review.reason == "[EMAIL] asked"


@pytest.mark.parametrize(
    "record, reason, message", [(4, "x", "very text"), (9, "x", "no record"), (2, " ", "a reason")]
)
def test_invalid_decision_is_refused(workspace, record, reason, message):
    with pytest.raises(sievework.UsageError, match=message):
        decide_record(workspace, record, "keep", reason)


PAGE_PATHS = [
    *("", "clusters", "cluster/1", "cluster/3", "search?id=<script", "review.css", "review.js"),
    *(f"record/{number}" for number in range(1, 6)),
    *("queue/matches", "queue/quality"),
]


@pytest.fixture
def client(original_workspace):
    return create_app(Store(original_workspace.store), pytest.fail, "token").test_client()


def test_every_page_requires_token(client):
    for path in PAGE_PATHS:
        assert client.get(f"/other/{path}").status_code == client.get(f"/{path}").status_code == 403
    assert client.post("/other/record/2", data={"decision": "keep"}).status_code == 403


def test_every_page_escapes_text_and_has_no_external_url(client):
    for path in PAGE_PATHS:
        response = client.get(f"/token/{path}")
        assert response.status_code == 200
        assert "<script>" not in response.text and "//" not in response.text.replace("// ", "")


def test_search_redirects_to_record(client):
    assert client.get("/token/search?id=b2").location == "/token/record/4"


def test_unknown_record_number_is_not_found(client):
    assert client.get(f"/token/record/{10**30}").status_code == 404


@pytest.mark.browser
def test_keyboard_decision_is_applied_to_data(workspace, page):
    command = [sys.executable, "-m", "sievework", "review", "--store", workspace.store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            page.goto(f"{url}queue/matches")
            page.wait_for_selector("a:focus")
            page.keyboard.press("Enter")
            page.wait_for_url("**/record/2*")
            assert (page.inner_text("h1"), page.locator("ins").count()) == (SCRIPT, 3)
            page.keyboard.press("k")
            page.keyboard.type("tester")
            page.keyboard.press("Tab")
            page.keyboard.type("数字不同")
            page.keyboard.press("Enter")
            page.wait_for_selector("text=There are none.")
        finally:
            server.terminate()
    assert workspace.read_column() == [TEXT, NEAR_COPY, make_text(2)]
    assert workspace.explain(SCRIPT).review.reason == "数字不同"
