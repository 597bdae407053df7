"""Finds fragments: records that were read from the incomplete last row of a CSV file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sievework.pipelines.read.splits import PendingInput
from sievework.store import arrays, ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import ConsumedInput
from sievework.store.tables import RECORD


def find_fragments(
    base_checkpoint: Checkpoint,
    pending_inputs: Sequence[PendingInput],
    completed_inputs: Mapping[str, ConsumedInput],
) -> tuple[list[PendingInput], list[int]]:
    """Return `pending_inputs` resumed at the start of each completed row, and the fragments.

    `completed_inputs` has, by URL, the entries of the files whose last row has been completed.
    """
    resumed_inputs, fragments = [], set()
    for pending_input in pending_inputs:
        entry = completed_inputs.get(pending_input.file.url)
        last_record = _find_last_record(base_checkpoint, entry) if entry else None
        if last_record and last_record["reason"] == ledger.ERASED:
            # Skip the row, since reading it in full would restore the erased content.
            pending_input = replace(pending_input, consumed_lines=pending_input.consumed_lines + 1)
        elif last_record:
            pending_input = replace(pending_input, consumed_lines=last_record["line"] - 1)
            if last_record["verdict"] != ledger.QUARANTINED:
                fragments.add(last_record[RECORD])
        resumed_inputs.append(pending_input)
    return resumed_inputs, sorted(fragments)


def _find_last_record(base_checkpoint: Checkpoint, entry: ConsumedInput) -> dict[str, Any] | None:
    """Return the ledger entry of the last record that was read from the content of `entry`."""
    if entry.skipped:
        return None
    urls = [
        other_entry.url
        for other_entry in base_checkpoint.inputs
        if other_entry.content_id == entry.content_id
    ]

    def is_from_file(rows: pa.Table) -> arrays.Mask:
        has_url = arrays.is_in(rows["file"], urls)
        return has_url & arrays.is_in(rows["ingested"], [entry.checkpoint])

    ledger_files = (file_group.ledger for file_group in base_checkpoint.file_groups)
    matches = ledger.search_rows(
        base_checkpoint.storage, ledger_files, ["file", "ingested"], is_from_file
    )
    return matches.sort_by("line").slice(len(matches) - 1).to_pylist()[0] if matches else None
