"""Selects the segments and file groups to merge, so that their count stays bounded across runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from sievework.store.model import FileGroup, Segment

MAX_GENERATIONS = 6
MIN_FILE_GROUPS_TO_MERGE = 16  # the number of adjacent small file groups that triggers a merge


def select_generations_to_compact(segments: Sequence[Segment]) -> frozenset[int]:
    """Return the newest generations, up to the first that is larger than all of them together.

    The result is empty below `MAX_GENERATIONS`, and otherwise has at least two generations.
    """
    bytes_by_generation: Counter[int] = Counter()
    for segment in segments:
        bytes_by_generation[segment.generation] += segment.file.size
    if len(bytes_by_generation) < MAX_GENERATIONS:
        return frozenset()
    selected_generations: list[int] = []
    for generation in sorted(bytes_by_generation, reverse=True):
        if len(selected_generations) >= 2 and bytes_by_generation[generation] > sum(
            bytes_by_generation[newer_generation] for newer_generation in selected_generations
        ):
            break
        selected_generations.append(generation)
    return frozenset(selected_generations)


def plan_merge_sets(
    file_groups: Sequence[FileGroup], batch_bytes: int
) -> Iterator[tuple[FileGroup, ...]]:
    """Yield each file group once: alone, or in a tuple of adjacent small groups to merge."""
    small_bytes, target_bytes = batch_bytes // 16, batch_bytes // 4
    for is_small, adjacent_groups in groupby(
        file_groups, lambda group: _sum_bytes(group) < small_bytes
    ):
        remaining_groups = list(adjacent_groups)
        while is_small and len(remaining_groups) >= MIN_FILE_GROUPS_TO_MERGE:
            group_count, byte_count = 0, 0
            while group_count < len(remaining_groups) and byte_count < target_bytes:
                byte_count += _sum_bytes(remaining_groups[group_count])
                group_count += 1
            yield tuple(remaining_groups[:group_count])
            del remaining_groups[:group_count]
        yield from ((file_group,) for file_group in remaining_groups)


def _sum_bytes(file_group: FileGroup) -> int:
    return sum(file.size for file in file_group.files)
