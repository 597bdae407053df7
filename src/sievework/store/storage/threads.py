"""Runs file operations concurrently."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

_THREAD_COUNT = 8


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `function` to `items` in a thread pool, and return the results in order.

    Threads suffice because reading, hashing and decoding all release the GIL.
    """
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        return list(pool.map(function, items))
