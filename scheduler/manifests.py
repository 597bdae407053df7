"""Writes a snapshot's manifests. All commits must split them alike, to share unchanged files."""

from collections.abc import Iterable, Sequence
from typing import Any

from sievework.store.checkpoint import put_manifests, put_reviews
from sievework.store.model import ConsumedInput, File, FileGroup, Review, Snapshot
from sievework.store.storage import Storage


def put_file_group_manifests(
    storage: Storage,
    run_id: str,
    file_groups: Iterable[FileGroup],
    reusable_files: Sequence[File] = (),
) -> tuple[File, ...]:
    return put_manifests(
        storage, run_id, file_groups, lambda file_group: str(file_group.first), reusable_files
    )


def put_input_manifests(
    storage: Storage,
    run_id: str,
    entries: Iterable[ConsumedInput],
    reusable_files: Sequence[File] = (),
) -> tuple[File, ...]:
    return put_manifests(storage, run_id, entries, lambda entry: entry.url_hash, reusable_files)


def update_snapshot(
    snapshot: Snapshot,
    storage: Storage,
    run_id: str,
    *,
    file_groups: Iterable[FileGroup] | None = None,
    inputs: Iterable[ConsumedInput] | None = None,
    reviews: Sequence[Review] | None = None,
    reuse_manifests: bool = True,
    **fields: Any,
) -> Snapshot:
    """Write `file_groups`, `inputs` and `reviews`, and return a copy of `snapshot` that has them.

    None leaves a list unchanged, and `fields` are set as they are. With `reuse_manifests`, the
    copy shares each manifest of `snapshot` whose content is unchanged.
    """
    if file_groups is not None:
        reusable_files = snapshot.file_group_manifests if reuse_manifests else ()
        fields["file_group_manifests"] = put_file_group_manifests(
            storage, run_id, file_groups, reusable_files
        )
    if inputs is not None:
        reusable_files = snapshot.inputs if reuse_manifests else ()
        fields["inputs"] = put_input_manifests(storage, run_id, inputs, reusable_files)
    if reviews is not None:
        fields["reviews"] = put_reviews(storage, run_id, reviews)
    return snapshot.model_copy(update=fields)
