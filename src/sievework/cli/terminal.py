"""Writes JSON, escaped text and progress to the standard streams."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_PROGRESS_INTERVAL_SECONDS = 10


def escape_controls(text: str) -> str:
    """Escape control characters, so that a record's text cannot control the terminal."""
    return _CONTROL_CHARACTER_PATTERN.sub(
        lambda match: match[0].encode("unicode_escape").decode(), text
    )


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(to_json(value, bytes_mode="base64", inf_nan_mode="null", fallback=str))
    sys.stdout.buffer.write(b"\n")


def create_console(to_stderr: bool = False) -> Console:
    from rich.console import Console

    stream: Any = sys.stderr if to_stderr else sys.stdout
    stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() else 200
    return Console(file=stream, width=width, markup=False, highlight=False, emoji=False)


@contextmanager
def report_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback that draws bars on a terminal, and otherwise prints periodic lines."""
    if not sys.stderr.isatty():
        print_times: dict[str, float] = {}

        def print_line(phase: str, completed_count: int, total_count: int) -> None:
            if (
                phase not in print_times
                or time.monotonic() - print_times[phase] > _PROGRESS_INTERVAL_SECONDS
            ):
                print_times[phase] = time.monotonic()
                print(
                    f"{phase}: {completed_count / max(total_count, 1):.0%}",
                    file=sys.stderr,
                    flush=True,
                )

        yield print_line
        return

    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(
        *columns, console=create_console(to_stderr=True), refresh_per_second=4
    ) as progress_display:
        tasks: dict[str, Any] = {}

        def update_bar(phase: str, completed_count: int, total_count: int) -> None:
            if phase not in tasks:
                tasks[phase] = progress_display.add_task(phase)
            progress_display.update(tasks[phase], completed=completed_count, total=total_count)

        yield update_bar
