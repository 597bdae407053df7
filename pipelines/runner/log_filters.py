"""Hides selected log records for the duration of a block."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def suppress_logs(
    logger: logging.Logger, is_suppressed: Callable[[logging.LogRecord], bool]
) -> Iterator[None]:
    def is_allowed(record: logging.LogRecord) -> bool:
        return not is_suppressed(record)

    logger.addFilter(is_allowed)
    try:
        yield
    finally:
        logger.removeFilter(is_allowed)
