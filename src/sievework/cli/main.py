"""Runs a command, and turns its result or error into output and an exit code."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sievework.cli.arguments import build_parser
from sievework.errors import SieveworkError, UsageError
from sievework.startup import disable_pandas_import, raise_gc_threshold

if TYPE_CHECKING:
    from sievework.results import ForgetResult

_LIGHTWEIGHT_COMMANDS = {"log", "explain", "diff", "rollback", "config"}
_FUNCTION_NAMES = {"test": "try_rule", "config": "get_config"}


def run_program() -> int:
    """Run `main` with optimisations that are safe only in Sievework's own process."""
    raise_gc_threshold()
    if _LIGHTWEIGHT_COMMANDS.intersection(sys.argv[1:2]):
        disable_pandas_import()
    exit_code = main()
    if "torch" not in sys.modules:  # its extensions would report leaks
        gc.freeze()  # skips the garbage collection at exit
    return exit_code


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    namespace, extra_arguments = parser.parse_known_args(argv)
    options = vars(namespace)
    # argparse stops collecting inputs or ids at the first option.
    positional_arguments = options.get("inputs", options.get("ids"))
    if extra_arguments and (
        positional_arguments is None
        or any(argument.startswith("-") for argument in extra_arguments)
    ):
        parser.error(f"unrecognized arguments: {' '.join(extra_arguments)}")
    if positional_arguments is not None:
        positional_arguments += extra_arguments
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run_command(options.pop("command_name"), options.pop("json"), options)
    except SieveworkError as error:
        from sievework.cli.terminal import escape_controls

        print(f"sievework: {escape_controls(str(error))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("sievework: Interrupted. The same command finishes the job.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _run_command(command_name: str, as_json: bool, options: dict[str, Any]) -> int:
    if command_name == "submit":
        from sievework.cli.submit import run_submit

        return run_submit(**options, as_json=as_json)

    from sievework import api
    from sievework.cli import terminal
    from sievework.config.layers import merge_settings, parse_assignments, read_config

    command_name = _FUNCTION_NAMES.get(command_name, command_name)
    if "set" in options:
        options["set"] = merge_settings(
            read_config(options.pop("set_file"))[0], parse_assignments(options["set"])
        )
    if command_name == "preview":
        from sievework.cli.previews import show_preview

        limit = options.pop("limit")
        show_preview(api.preview(**options), as_json, limit)
        return 0
    if command_name == "review":
        api.review(**options, on_ready=lambda url: _print_review_url(url, as_json))
        return 0
    if command_name == "forget" and not options["yes"]:
        options["yes"] = _confirm_erasure
    if command_name == "run":
        with terminal.report_progress() as progress:
            result: Any = api.run(**options, progress=progress)
    else:
        result = getattr(api, command_name)(**options)
    if as_json:
        terminal.print_json(result)
    else:
        from sievework.cli import summaries

        getattr(summaries, f"show_{command_name}")(result)
    return 1 if command_name == "verify" and not result.ok else 0


def _print_review_url(url: str, as_json: bool) -> None:
    print(f'{{"url": "{url}"}}' if as_json else f"Open {url}\nCtrl-C ends it.", flush=True)


def _confirm_erasure(selection: ForgetResult) -> bool:
    from sievework.cli.summaries import show_erasure

    show_erasure(selection, to_stderr=True)
    print(
        "Erase from every checkpoint? This cannot be undone. [y/N] ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UsageError("Nothing was erased. Answer yes, or give --yes.")
    return True
