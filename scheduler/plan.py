"""Determines what a full or incremental run will do, before anything is written."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from sievework.config import Config, Settings
from sievework.config.changes import SettingChange, list_changes
from sievework.config.layers import load_secrets, merge_settings
from sievework.config.models import DENY_HASH, KEY_VARIABLE
from sievework.config.paths import resolve_paths
from sievework.errors import UsageError
from sievework.pipelines.read.listing import (
    has_unreadable_files,
    list_inputs,
    make_empty_input_error,
)
from sievework.pipelines.read.splits import PendingInput
from sievework.pipelines.steps.run_config import resolve_run_config
from sievework.scheduler import watermark
from sievework.scheduler.fragments import find_fragments
from sievework.scheduler.guards import list_lost_redactions
from sievework.store import ledger
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import FORMAT, ConsumedInput
from sievework.store.store import Store
from sievework.store.tables import RECORD

Mode = Literal["full", "incremental"]


@dataclass(frozen=True)
class Plan:
    mode: Mode
    base: Checkpoint | None  # the checkpoint that the run adds to
    checkpoint: int  # the number of the checkpoint that the run creates
    settings: Settings  # as the snapshot stores them
    config: Config
    pending_inputs: tuple[PendingInput, ...]
    consumed_inputs: tuple[ConsumedInput, ...]  # the watermark that the run adds to
    skipped: dict[str, str]  # by URL: why a file, or its start, is not read
    missing_inputs: tuple[ConsumedInput, ...]  # consumed earlier, and not among a full run's inputs
    fragments: tuple[int, ...]  # records from incomplete rows, which this run reads in full
    orphans: tuple[int, ...]  # records that duplicate an erased one, or lack a passage that it had
    setting_changes: tuple[SettingChange, ...]  # since the last run
    redaction_violations: tuple[str, ...]  # guard messages, if redaction is weaker than before

    @property
    def has_work(self) -> bool:
        """Whether to commit. Changed settings suffice, since the next run inherits them."""
        has_new_settings = any(
            not change.key.startswith("tuning.") for change in self.setting_changes
        )
        is_outdated = self.base is None or self.base.snapshot.format < FORMAT
        return bool(self.pending_inputs or self.orphans) or has_new_settings or is_outdated

    @property
    def pending_bytes(self) -> int:
        return sum(
            pending_input.file.size - pending_input.consumed_bytes
            for pending_input in self.pending_inputs
        )

    def to_json_value(self) -> dict[str, Any]:
        """Return the plan as the JSON value that a dry run reports."""
        return {
            "mode": self.mode,
            "parent": self.base.id if self.base else None,
            "bytes": self.pending_bytes,
            "files": [
                {
                    "url": pending_input.file.url,
                    "format": pending_input.file.format,
                    "from": pending_input.consumed_bytes,
                    "to": pending_input.file.size,
                }
                for pending_input in self.pending_inputs
            ],
            "skipped": self.skipped,
            "missing": [entry.url for entry in self.missing_inputs],
            "config": self.config.model_dump(mode="json"),
        }


def make_plan(
    store: Store,
    inputs: Iterable[str | os.PathLike[str]],
    mode: Mode,
    requested_settings: Settings,
    has_config: bool,
) -> Plan:
    """Plan a run, or raise UsageError if its settings or `inputs` cannot be used with `store`.

    If `has_config` is true, `requested_settings` describe the whole run. Otherwise they override
    the settings of the store's head.
    """
    head = store.head if store.last_entry else None
    base = head if mode == "incremental" else None
    settings = requested_settings
    if head and not has_config:
        settings = merge_settings(
            resolve_paths(head.snapshot.settings, Path.cwd()), requested_settings
        )
    config = load_secrets(resolve_run_config(settings))

    changes, lost_redactions = [], []
    if head:
        previous_config = resolve_run_config(resolve_paths(head.snapshot.config, Path.cwd()))
        changes = list_changes(previous_config, config)
        if base:
            _check_fingerprint_settings(changes, has_config)
            _check_secret_key(head.snapshot.secret_hashes, config)
        if not has_config:
            _check_deny_list(head, config, requested_settings)
        lost_redactions = list_lost_redactions(
            previous_config.redact, head.snapshot.secret_hashes, config.redact, config.secret_hashes
        )

    files, skip_reasons = list_inputs(inputs, config.input)
    if not files and (base is None or has_unreadable_files(skip_reasons)):
        raise make_empty_input_error(skip_reasons)
    diff = watermark.compare_inputs(files, base.inputs if base else [], config)
    pending_inputs, fragments, missing_inputs = (
        diff.pending_inputs,
        list[int](),
        list[ConsumedInput](),
    )
    if base:
        pending_inputs, fragments = find_fragments(base, pending_inputs, diff.completed)
    elif head:
        missing_inputs = watermark.find_missing_inputs(head.inputs, files, config)

    return Plan(
        mode=mode,
        base=base,
        checkpoint=head.entry.checkpoint + 1 if head else 1,
        settings=_remove_deny_list(settings),
        config=config,
        pending_inputs=tuple(pending_inputs),
        consumed_inputs=tuple(diff.consumed_inputs),
        skipped=skip_reasons | _describe_renamed_files(diff),
        missing_inputs=tuple(missing_inputs),
        fragments=tuple(fragments),
        orphans=_find_orphans(base) if base else (),
        setting_changes=tuple(changes),
        redaction_violations=_describe_lost_redactions(lost_redactions, changes),
    )


def _describe_renamed_files(diff: watermark.InputDiff) -> dict[str, str]:
    """Return, by URL, why each file that was consumed under another name is not read again."""
    pending_urls = {pending_input.file.url for pending_input in diff.pending_inputs}
    descriptions = {}
    for url, entry in diff.renamed.items():
        subject = (
            f"its first {entry.lines:,} lines were" if url in pending_urls else "its content was"
        )
        event = (
            "undone by a rollback" if entry.skipped else f"read by checkpoint {entry.checkpoint}"
        )
        descriptions[url] = f"{subject} {event}, as {entry.url}"
    return descriptions


def _find_orphans(base: Checkpoint) -> tuple[int, ...]:
    if not (erased_records := base.pending_erasures):
        return ()
    ledger_files = (file_group.ledger for file_group in base.file_groups)
    dependents = ledger.search_dependents(base.storage, ledger_files, erased_records)
    return tuple(dependents[RECORD].to_pylist())


def _remove_deny_list(settings: Settings) -> Settings:
    """Return `settings` without `redact.deny`, whose values the store must not contain."""
    redact_settings = settings.get("redact")
    if not isinstance(redact_settings, dict):
        return settings
    return settings | {
        "redact": {key: value for key, value in redact_settings.items() if key != "deny"}
    }


def _describe_lost_redactions(
    lost_redactions: Sequence[str], changes: Sequence[SettingChange]
) -> tuple[str, ...]:
    if not lost_redactions:
        return ()
    causes = [
        f"{change.describe_change()}." for change in changes if change.key.startswith("redact")
    ]
    return f"Unlike the last run, this run does not redact {', '.join(lost_redactions)}.", *causes


def _check_fingerprint_settings(changes: Sequence[SettingChange], has_config: bool) -> None:
    causes = [change.describe_change() for change in changes if change.invalidates_fingerprints]
    if not causes:
        return
    message = (
        f"{'; '.join(causes)}. The stored fingerprints cannot be compared with new ones. "
        "Keep the old value, or rebuild from all inputs with --mode full."
    )
    if has_config:
        message += (
            " A --config file must hold every setting: `sievework config` prints the store's."
        )
    raise UsageError(message)


def _check_deny_list(head: Checkpoint, config: Config, requested_settings: Settings) -> None:
    """Raise UsageError if the last run had an inline deny list and this run would omit it."""
    redact_settings = requested_settings.get("redact")
    sets_deny_list = isinstance(redact_settings, dict) and not {"deny", "deny_file"}.isdisjoint(
        redact_settings
    )
    had_deny_list = DENY_HASH in head.snapshot.secret_hashes
    if config.redact and had_deny_list and not config.redact.deny_file and not sets_deny_list:
        raise UsageError(
            "The last run had a redact.deny list, which the store does not remember. Set "
            "redact.deny again, use redact.deny_file, or remove the list with "
            "--set redact.deny=[] --accept."
        )


def _check_secret_key(stored_hashes: dict[str, str], config: Config) -> None:
    """Raise UsageError if the secret key is in use and differs from that in `stored_hashes`."""
    current_hashes = config.secret_hashes
    is_keyed = config.hashes_fields or KEY_VARIABLE in stored_hashes.keys() & current_hashes.keys()
    if is_keyed and stored_hashes.get(KEY_VARIABLE) != current_hashes.get(KEY_VARIABLE):
        raise UsageError(
            f"{KEY_VARIABLE} is not as it was when this store was built, so keys and pseudonyms "
            "would not match. Restore it, or rebuild from all inputs with --mode full."
        )
