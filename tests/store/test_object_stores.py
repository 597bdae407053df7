"""Object store behaviour that needs no real server. `tests/cluster/` has the other tests."""

import uuid

import pytest
from fsspec.implementations.memory import MemoryFileSystem

import sievework


def test_server_that_ignores_conditional_writes_is_refused(workspace, monkeypatch):
    original_pipe_file = MemoryFileSystem.pipe_file
    monkeypatch.setattr(
        MemoryFileSystem,
        "pipe_file",
        lambda fs, path, value, mode: original_pipe_file(fs, path, value),
    )
    workspace.store = f"memory://{uuid.uuid4()}"
    with pytest.raises(sievework.UsageError, match="ignores conditional writes"):
        workspace.ingest(["one"])


@pytest.mark.parametrize(
    "url_template",
    ["s3://name:hun/ter2@bucket/store", "https://{}/a.jsonl?X-Amz-Signature=hunter2"],
)
def test_credential_in_url_is_refused_and_not_echoed(
    workspace, monkeypatch, refusing_address, url_template
):
    # If the check fails, requests must still reach only the test's own socket.
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{refusing_address}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    url = url_template.format(refusing_address)
    for run_command in (
        lambda: sievework.run(url, workspace.store),
        lambda: sievework.submit(refusing_address, ["log", "--store", url]),
    ):
        with pytest.raises(sievework.UsageError, match="holds a credential") as raised:
            run_command()
        assert "ter2" not in str(raised.value)
