import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class FakeLlmServer(ThreadingHTTPServer):
    """Serves OpenAI's chat API. `reply` maps a record to an answer or to an HTTP error status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ChatHandler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}/v1", []
        self.reply = lambda record: {}
        self.extra_fields = {}  # added to the response's choice and usage objects

    @property
    def settings(self):
        return {"model": "fake", "server": self.url, "retries": 1}


class ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        record = json.loads(body["messages"][-1]["content"])["record"]
        answer = {}
        if record != "Test.":
            self.server.requests.append(body)
            answer = self.server.reply(record)
        content = answer if isinstance(answer, str) else json.dumps(answer)
        choice = {"message": {"role": "assistant", "content": content}} | self.server.extra_fields
        payload = {"choices": [choice], "usage": self.server.extra_fields}
        if isinstance(answer, int):
            payload = {"error": {"message": f"Cannot take {record}"}}
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def llm_server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with FakeLlmServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
