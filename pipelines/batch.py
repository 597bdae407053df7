"""The element of every transform: many records, as Arrow tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.pipelines.text.leaves import Location
from sievework.pipelines.text.prose import Prose, list_prose_columns, make_traversal
from sievework.pipelines.text.record_model import DEFAULT_MODEL, RecordModel, Role
from sievework.store import arrays, columns, ledger
from sievework.store.arrays import Mask
from sievework.store.layouts import LAYOUT
from sievework.store.tombstones import ORIGIN

type _Indices = Sequence[int] | NDArray[np.integer[Any]]

METADATA_SCHEMA = pa.schema(
    [
        *ledger.SCHEMA,
        ("raw", pa.binary()),  # of a quarantined record
        (LAYOUT, pa.string()),
        (ORIGIN, pa.binary()),
        ("seconds", pa.int64()),  # `input.updated_at`
        ("nanoseconds", pa.int64()),
    ]
)
_CACHED_PROPERTIES = ("text", "prose")


class RedactedValue(NamedTuple):
    row: int
    field: str  # its path, with dots between the keys
    value: str  # as it was after normalisation
    is_in_text: bool  # the field is `text`, or a turn that is rendered into it


@dataclass(frozen=True)
class Batch:
    rows: pa.Table
    """The records, with `id` and `text`. A chat record's text stays null while it is cleaned."""
    metadata: pa.Table
    """The ledger entry of each row. Its verdict is null until a step rejects the row."""
    order: tuple[int, ...] = ()
    """The sort key of the batch. Of two duplicates, the one in the earlier batch is kept."""
    model: RecordModel = DEFAULT_MODEL
    redacted_values: tuple[RedactedValue, ...] = field(default=(), repr=False)
    """The values that redaction removed. They are never pickled, so they stay in one process."""

    def __len__(self) -> int:
        return len(self.metadata)

    def __getstate__(self) -> dict[str, Any]:
        state = {
            name: value for name, value in vars(self).items() if name not in _CACHED_PROPERTIES
        }
        return state | {"redacted_values": ()}

    @cached_property
    def prose(self) -> Prose:
        return Prose(self.rows, self.model)

    @cached_property
    def text(self) -> pa.Array[Any]:
        """Each record's text: for a chat record, its turns. It is null if there is none."""
        text = self.rows["text"]
        has_chats = text.null_count and self.model.is_chat(self.rows.column_names)
        return arrays.combine_chunks(pc.coalesce(text, self.prose.text) if has_chats else text)

    @property
    def undecided(self) -> Mask:
        """A mask of the rows that no step has rejected."""
        return arrays.to_mask(self.metadata["verdict"].is_null())

    def with_order(self, order: tuple[int, ...]) -> Batch:
        return self._copy_cached_properties(replace(self, order=order))

    def with_rows(self, /, **changed_columns: Any) -> Batch:
        """Return the batch with `changed_columns` replaced in, or added to, `rows`."""
        rows = columns.set_columns(self.rows, **changed_columns)
        batch = replace(self, rows=rows)
        if changed_columns.keys().isdisjoint(list_prose_columns(rows, self.model)):
            return self._copy_cached_properties(batch, ["prose"])
        return batch

    def with_new_columns(self, /, **new_columns: Any) -> Batch:
        """Add `new_columns`. An input column with the same name is renamed to `input_NAME`."""
        renames = {
            name: f"input_{name.lstrip('_')}"
            for name in new_columns
            if name in self.rows.column_names
        }
        return replace(
            self, rows=columns.set_columns(self.rows.rename_columns(renames), **new_columns)
        )

    def with_metadata(self, **changed_columns: Any) -> Batch:
        """Return the batch with `changed_columns` replaced in, or added to, `metadata`."""
        table = columns.set_columns(self.metadata, **changed_columns)
        batch = Batch(self.rows, table, self.order, self.model, self.redacted_values)
        return self._copy_cached_properties(batch)

    def with_metadata_where(self, mask: Mask, **values: Any) -> Batch:
        """Set metadata in the rows of `mask`, each from a scalar or an array of batch length."""
        return self.with_metadata(**columns.replace_values_where(self.metadata, mask, values))

    def reject(
        self, mask: Mask, reason: str, verdict: str = ledger.DROPPED, **values: Any
    ) -> Batch:
        """Set `verdict`, `reason` and the metadata `values` in the undecided rows of `mask`."""
        return self.with_metadata_where(
            mask & self.undecided, verdict=verdict, reason=reason, **values
        )

    def tag(self, mask: Mask, reason: str, value: Any = None) -> Batch:
        """Add the tag `reason` to the undecided rows of `mask`. `value` has batch length."""
        row_indices = np.flatnonzero(mask & self.undecided)
        old_tags = self.metadata["tags"].take(row_indices).to_pylist()
        values = (
            [None] * len(row_indices)
            if value is None
            else np.asarray(value, float)[row_indices].tolist()
        )
        new_tags = [
            [*(row_tags or ()), {"reason": reason, "value": row_value}]
            for row_tags, row_value in zip(old_tags, values, strict=True)
        ]
        return self.with_metadata(
            tags=arrays.replace_values(self.metadata["tags"], row_indices, new_tags)
        )

    def record_change(self, step: str, mask: Mask) -> Batch:
        """Append `step` to the ledger's `changes` in the rows of `mask`."""
        changes = pc.binary_join_element_wise(self.metadata["changes"], step, ",")
        return self.with_metadata_where(mask, changes=changes.fill_null(step))

    def rewrite(
        self,
        step: str,
        repair: Callable[[str], str],
        suspect: str = "",
        chats: bool | Callable[[str], str] = True,
    ) -> Batch:
        """Apply `repair` to the text and to chat turns, and record `step` in the changed rows.

        `repair` gets only the strings that contain the RE2 pattern `suspect`. If `chats` is false,
        turns are skipped. If it is a function, it replaces `repair` for turns.
        """
        is_changed = np.zeros(len(self), bool)
        is_chat = self.model.find_chat_rows(self.rows)

        def repair_values(
            repair_text: Callable[[str], str],
            values: pa.Array[Any],
            rows: NDArray[np.integer[Any]],
            is_eligible: Mask | bool,
        ) -> pa.Array[Any]:
            has_match = arrays.to_mask(pc.match_substring_regex(values, suspect))
            indices = np.flatnonzero(has_match & is_eligible)
            old_texts: list[Any] = values.take(indices).to_pylist()
            new_texts = np.array(list(map(repair_text, old_texts)), object)
            is_different = new_texts != np.array(old_texts, object)
            is_changed[rows[indices[is_different]]] = True
            return arrays.combine_chunks(
                arrays.replace_values(values, indices[is_different], new_texts[is_different])
            )

        def visit_leaf(location: Location, values: pa.Array[Any]) -> pa.Array[Any]:
            role = self.model.classify_path(location.path)
            is_turn = isinstance(role, Role) and role is not Role.TEXT
            if values.type != pa.string() or not (role is Role.TEXT or (is_turn and chats)):
                return values
            repair_text = chats if is_turn and callable(chats) else repair
            return repair_values(repair_text, values, location.rows, is_chat[location.rows])

        traversal = make_traversal(self.model, visit_leaf)
        names = list_prose_columns(self.rows, self.model) if is_chat.any() else []
        new_columns = {name: traversal.map_column(name, self.rows[name]) for name in names}
        texts = arrays.combine_chunks(self.rows["text"])
        new_columns["text"] = repair_values(repair, texts, np.arange(len(self)), is_eligible=True)
        if not is_changed.any():
            return self
        return self.with_rows(**new_columns).record_change(step, is_changed)

    def take(self, indices: _Indices) -> Batch:
        """Return the rows at `indices`, without `redacted_values`."""
        return Batch(self.rows.take(indices), self.metadata.take(indices), self.order, self.model)

    def select_kept_rows(self) -> pa.Table:
        """Return the rows that no step has rejected, with the text of chat records filled in."""
        is_kept = arrays.is_in(self.metadata["verdict"], [ledger.KEPT]) | self.undecided
        return columns.set_columns(self.rows, text=self.text).filter(is_kept)

    def _copy_cached_properties(
        self, target: Batch, names: Sequence[str] = _CACHED_PROPERTIES
    ) -> Batch:
        """Copy the cached values of the properties `names` to `target`, and return it."""
        vars(target).update({name: vars(self)[name] for name in names if name in vars(self)})
        return target
