"""Commits a new checkpoint that references the files of an earlier one."""

from dataclasses import dataclass

from sievework.scheduler import guards
from sievework.scheduler.manifests import update_snapshot
from sievework.scheduler.transaction import begin_transaction
from sievework.store.checkpoint import Checkpoint
from sievework.store.model import ConsumedInput, Entry
from sievework.store.storage import OBJECTS_DIRECTORY, map_in_threads
from sievework.store.store import Store


@dataclass(frozen=True)
class Rollback:
    store: Store
    target: Checkpoint

    def list_undone_inputs(self) -> list[ConsumedInput]:
        """Return the inputs that the head has consumed and `target` has not."""
        target_content_ids = {entry.content_id for entry in self.target.inputs}
        return [
            entry for entry in self.store.head.inputs if entry.content_id not in target_content_ids
        ]

    def commit_checkpoint(self, skip_undone: bool, accept: bool) -> Entry:
        """Commit the rollback.

        With `skip_undone`, later runs do not read the undone inputs again. With `accept`, the
        target may have weaker redaction than the head.
        """
        if not accept:
            guards.raise_on_violations(
                guards.describe_weaker_redaction(self.store.head, self.target)
            )
        self._verify_target_files()
        with begin_transaction(self.store) as transaction:
            snapshot = self.target.snapshot
            if skip_undone:
                skipped_inputs = [
                    entry.model_copy(update={"skipped": True})
                    for entry in self.list_undone_inputs()
                ]
                snapshot = update_snapshot(
                    snapshot,
                    self.store.storage,
                    transaction.run_id,
                    inputs=[*self.target.inputs, *skipped_inputs],
                )
            return transaction.commit(
                "rollback",
                parent=self.target.entry.checkpoint,
                snapshot=snapshot,
                records=self.target.kept_count,
            )

    def _verify_target_files(self) -> None:
        """Verify checksums. Of a remote file that the head also uses, only the size is checked."""
        storage, unverified_files = self.store.storage, set(self.target.list_objects())
        if not storage.is_local:
            sizes_by_path = {
                path: file_info["size"]
                for path, file_info in storage.list_files(OBJECTS_DIRECTORY).items()
            }
            unverified_files -= {
                file
                for file in self.store.head.list_objects()
                if sizes_by_path.get(file.path) == file.size
            }
        map_in_threads(lambda file: len(storage.read_object(file)), unverified_files)
