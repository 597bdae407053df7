"""Serves the review application on loopback. Every path starts with a secret token."""

import logging
import secrets
import socket

from flask import Flask, Response, render_template, request
from flask.typing import ResponseReturnValue
from jinja2 import ChoiceLoader, PackageLoader
from werkzeug.serving import BaseWSGIServer, make_server

from sievework.errors import SieveworkError, UsageError
from sievework.reviewing.pages import CommitReview, ReviewPages
from sievework.store.store import Store

_HOST = "127.0.0.1"
_MAX_REQUEST_BYTES = 1 << 16
_MAX_INT64 = 2**63 - 1
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_server(
    store: Store, commit_review: CommitReview, port: int
) -> tuple[BaseWSGIServer, str]:
    """Bind a server to `port`, and return it with its URL, which includes a new token."""
    token = secrets.token_urlsafe(24)
    # The access log would contain the unredacted IDs in search queries.
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app = create_app(store, commit_review, token)
    try:
        with socket.create_server((_HOST, port)) as listener:
            server = make_server(_HOST, port, app, threaded=True, fd=listener.fileno())
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on port {port}: {error}. Pass another --port.") from None
    return server, f"http://{_HOST}:{server.socket.getsockname()[1]}/{token}/"


def create_app(store: Store, commit_review: CommitReview, token: str) -> Flask:
    """Return the application for `store`. It rejects a path that does not start with `token`."""
    app, pages = Flask(__package__, static_folder=None), ReviewPages(store, commit_review)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    app.jinja_loader = ChoiceLoader(
        [PackageLoader(__package__), PackageLoader("sievework.reporting")]
    )

    def check_token() -> ResponseReturnValue | None:
        if secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            return None
        return "Open the address that `sievework review` printed.", 403

    app.before_request(check_token)
    app.before_request(pages.refresh_state)  # runs only if the token is valid
    app.after_request(_add_security_headers)
    app.register_error_handler(SieveworkError, _render_error)
    app.add_url_rule(f"/{token}/", "history", pages.show_history)
    app.add_url_rule(f"/{token}/search", "search", pages.search_records)
    app.add_url_rule(f"/{token}/clusters", "clusters", pages.list_clusters)
    app.add_url_rule(
        f"/{token}/cluster/<int(max={_MAX_INT64}):number>", "cluster", pages.show_cluster
    )
    app.add_url_rule(f"/{token}/queue/<name>", "queue", pages.show_queue)
    app.add_url_rule(f"/{token}/<any(review.css, review.js):name>", "asset", _render_asset)
    app.add_url_rule(
        f"/{token}/record/<int:number>", "record", pages.review_record, methods=["GET", "POST"]
    )
    return app


def _add_security_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    return response


def _render_error(error: SieveworkError) -> ResponseReturnValue:
    status_code = 400 if isinstance(error, UsageError) else 409
    return render_template("error.html", message=str(error)), status_code


def _render_asset(name: str) -> ResponseReturnValue:
    media_type = "text/css" if name.endswith("css") else "text/javascript"
    return render_template(name), {"Content-Type": f"{media_type}; charset=utf-8"}
