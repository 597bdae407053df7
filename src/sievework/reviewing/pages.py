"""The view functions of the review application."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import re2
from flask import abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from sievework.queries import records
from sievework.queries.alignment import align_texts
from sievework.queries.history import list_log_rows
from sievework.queries.ledger_table import LedgerTable
from sievework.reviewing.queues import build_queues
from sievework.store import arrays, ledger
from sievework.store.store import Store
from sievework.store.tables import RECORD

# Commits a review. The arguments are the record number, decision, reviewer name and reason.
type CommitReview = Callable[[int, Any, str, str], object]

_RECORDS_PER_PAGE = 50
_PAIRS_PER_PAGE = 3
_MAX_CLUSTERS = 20 * _RECORDS_PER_PAGE


class _HeadState:
    """The data that is computed once for the head of `store`, reusing the previous caches."""

    def __init__(self, store: Store, previous_state: _HeadState | None = None) -> None:
        self.store = store
        self.ledger_table: LedgerTable = LedgerTable(
            store.head, previous_state.ledger_table if previous_state else None
        )
        self.queues = build_queues(store, self.ledger_table)

    @cached_property
    def duplicate_counts(self) -> dict[int, int]:
        """The number of duplicates in each of the largest clusters, by canonical record."""
        return self.ledger_table.find_largest_clusters(ledger.DUPLICATES, _MAX_CLUSTERS)


class _Pagination(NamedTuple):
    start: int
    page_size: int
    item_count: int

    @classmethod
    def from_request(cls, page_size: int, item_count: int) -> _Pagination:
        """Return the page that the request's `page` argument selects."""
        return cls(page_size * max(0, request.args.get("page", 0, int)), page_size, item_count)

    @property
    def end(self) -> int:
        return self.start + self.page_size


class _QueuePosition(NamedTuple):
    number: int  # from 1, or 0 if the record is not in the queue
    queue_length: int
    previous_url: str | None
    next_url: str | None


class ReviewPages:
    """Renders the head of `store`. `refresh_state` must run before each request."""

    def __init__(self, store: Store, commit_review: CommitReview) -> None:
        self._state = _HeadState(store)
        self._commit_review = commit_review
        self._lock = threading.Lock()

    def refresh_state(self) -> None:
        """Load the head if there is a new commit, and pin it for the current request."""
        with self._lock:
            store = self._state.store
            if store.log.find_entry(store.head.entry.position + 1):
                self._state = _HeadState(Store(store.storage.url), self._state)
            g.state = self._state

    def show_history(self) -> str:
        store = _get_state().store
        return render_template(
            "history.html", store_url=store.storage.url, rows=list_log_rows(store)[::-1]
        )

    def search_records(self) -> ResponseReturnValue:
        """Redirect to the only record with the requested ID, or list the matching records."""
        query, ledger_table = request.args.get("id", "").strip(), _get_state().ledger_table
        is_match = records.match_ids(ledger_table.entries, [query])
        if is_match.sum() == 1:
            return redirect(url_for("record", number=int(ledger_table.record_numbers[is_match][0])))
        if not is_match.any():  # RE2 finds a literal faster than `pc.match_substring`
            pattern = re2.escape(query)
            is_match = arrays.to_mask(pc.match_substring_regex(ledger_table.entries["id"], pattern))
        description = f"Records whose id contains “{query}”."
        return _render_list("Search", description, ledger_table.record_numbers[is_match])

    def list_clusters(self) -> str:
        counts = _get_state().duplicate_counts
        description = "The kept records with the most duplicates."
        return _render_list("Clusters", description, list(counts), duplicate_counts=counts)

    def show_queue(self, name: str) -> str:
        queue = _get_state().queues.get(name) or abort(404)
        return _render_list(queue.title, queue.description, queue.record_numbers, queue_name=name)

    def show_cluster(self, number: int) -> str:
        """Show the duplicates of the record `number`, each aligned with that record."""
        ledger_table = _get_state().ledger_table
        canonical_row = records.find_row_by_number(ledger_table.checkpoint, number) or abort(404)
        is_duplicate = ledger_table.has_reason(ledger.DUPLICATES)
        members = ledger_table.record_numbers[is_duplicate & (ledger_table.duplicate_of == number)]
        pagination = _Pagination.from_request(_PAIRS_PER_PAGE, len(members))
        page_members = members[pagination.start : pagination.end].tolist()
        texts = ledger_table.read_texts([number, *page_members])
        alignments = [
            (row, align_texts(texts[row[RECORD]], texts[number]))
            for row in ledger_table.get_rows(page_members)
        ]
        return render_template(
            "cluster.html", canonical=canonical_row, alignments=alignments, pagination=pagination
        )

    def review_record(self, number: int) -> ResponseReturnValue:
        """Show the record `number`, or on POST commit the decision and go to the next record."""
        queue_name = request.args.get("queue")
        position = _find_queue_position(queue_name, number)
        if request.method != "POST":
            return _render_record(number, queue_name, position)
        form = request.form
        with self._lock:
            self._commit_review(number, form["decision"], form["name"], form["reason"])
        fallback_url = url_for("queue", name=queue_name) if queue_name else request.path
        return redirect(position.next_url or fallback_url, 303)


def _get_state() -> _HeadState:
    """Return the state that `refresh_state` pinned for the current request."""
    state: _HeadState = g.state
    return state


def _find_queue_position(queue_name: str | None, record_number: int) -> _QueuePosition:
    """Locate `record_number` in the queue. If it is absent, the next record is the first."""
    queue = _get_state().queues.get(queue_name or "")
    queued_numbers = queue.record_numbers if queue else np.empty(0, np.int64)
    matches = np.flatnonzero(queued_numbers == record_number)
    record_index = int(matches[0]) if len(matches) else -1

    def get_url(index: int) -> str | None:
        if not 0 <= index < len(queued_numbers):
            return None
        return url_for("record", number=int(queued_numbers[index]), queue=queue_name)

    return _QueuePosition(
        record_index + 1, len(queued_numbers), get_url(record_index - 1), get_url(record_index + 1)
    )


def _render_record(record_number: int, queue_name: str | None, position: _QueuePosition) -> str:
    state = _get_state()
    ledger_table = state.ledger_table
    row = records.find_row_by_number(ledger_table.checkpoint, record_number) or abort(404)
    texts = ledger_table.read_texts([record_number, *filter(None, [row["duplicate_of"]])])
    return render_template(
        "record.html",
        explanation=records.make_explanation(state.store, ledger_table.checkpoint, row, texts),
        text=texts[record_number],
        unreviewable_reason=ledger.get_unreviewable_reason(row),
        duplicate_count=int((ledger_table.duplicate_of == record_number).sum()),
        queue_name=queue_name,
        position=position,
    )


def _render_list(
    title: str, description: str, record_numbers: arrays.Integers, **context: object
) -> str:
    """Render the requested page of `record_numbers`. `context` is passed to the template."""
    pagination = _Pagination.from_request(_RECORDS_PER_PAGE, len(record_numbers))
    rows = _get_state().ledger_table.get_rows(record_numbers[pagination.start : pagination.end])
    return render_template(
        "list.html",
        title=title,
        description=description,
        rows=rows,
        pagination=pagination,
        **context,
    )
