"""A store on S3 whose server answers a bulk delete with 200 and a list of errors."""

import http.server
import threading
import uuid

import fsspec
import pytest
import s3fs
from fsspec.implementations.memory import MemoryFileSystem
from support import make_text

import sievework
from sievework.cli.main import main
from sievework.errors import StorageError
from sievework.store.storage import open_storage

RESPONSE = b"""<DeleteResult><Error><Key>store/objects/a</Key><Code>AccessDenied</Code>
<Message>Access Denied</Message></Error></DeleteResult>"""


class RefusingFileSystem(MemoryFileSystem):
    protocol = "refusing"
    protected_directory = None
    raises_error = True

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("refusing://"))

    def rm(self, paths):
        allowed_paths = [path for path in paths if f"/{self.protected_directory}/" not in path]
        for path in allowed_paths:
            self.store.pop(path, None)
        if self.raises_error and allowed_paths != paths:
            raise PermissionError("Access Denied")


@pytest.fixture
def remote_workspace(workspace):
    fsspec.register_implementation("refusing", RefusingFileSystem, clobber=True)
    workspace.store = f"refusing://{uuid.uuid4()}"
    workspace.ingest([{"id": "a", "text": make_text(1)}, {"id": "b", "text": make_text(2)}])
    return workspace


@pytest.mark.parametrize("raises_error", [True, False])
@pytest.mark.parametrize("directory", ["objects", "data"])
def test_forget_fails_until_its_files_are_deleted(
    remote_workspace, monkeypatch, capsys, directory, raises_error
):
    store = remote_workspace.store
    monkeypatch.setattr(RefusingFileSystem, "protected_directory", directory)
    monkeypatch.setattr(RefusingFileSystem, "raises_error", raises_error)
    for _ in range(2):
        assert main(["forget", "a", "--yes", "--store", store]) == 1
        assert "erased from" not in capsys.readouterr().out
    problems = sievework.verify(store).problems
    assert any(f"/{directory}/" in line and "should have been deleted" in line for line in problems)
    monkeypatch.undo()
    sievework.gc(store)
    remote_workspace.verify()


def test_gc_fails_if_delete_is_refused(remote_workspace, monkeypatch):
    remote_workspace.run(mode="full")
    monkeypatch.setattr(RefusingFileSystem, "protected_directory", "objects")
    with pytest.raises(StorageError, match="`gc` is incomplete"):
        sievework.gc(remote_workspace.store, keep_last=1)


def test_errors_in_successful_s3_response_are_raised(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Length", str(len(RESPONSE)))
            self.end_headers()
            self.wfile.write(RESPONSE)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(s3fs.S3FileSystem, "cachable", False)
        with pytest.raises(StorageError, match="Access Denied"):
            open_storage("s3://bucket/store").delete(["objects/a"])
        server.shutdown()
