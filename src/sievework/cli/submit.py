"""`sievework submit`: validates the command locally, and runs it on the cluster."""

import sys
from collections.abc import Sequence

from sievework.cli.arguments import build_parser
from sievework.cli.terminal import escape_controls, print_json
from sievework.config.layers import parse_assignments
from sievework.errors import UsageError
from sievework.submission import submit_job

_UPLOADED_OPTIONS = ("--config", "--set")


def run_submit(address: str, command: Sequence[str], no_wait: bool, as_json: bool) -> int:
    arguments = [part for argument in command for part in _split_option(argument)]
    arguments = arguments[arguments[:1] == ["--"] :]
    if not arguments or arguments[0] == "submit":
        raise UsageError(
            "Give the command after `--`, as in: submit --address URL -- run INPUT ..."
        )
    options = vars(build_parser().parse_known_args(arguments)[0])
    if options["command_name"] == "forget" and not options["yes"]:
        raise UsageError("A job cannot ask, so `forget` needs --yes.")
    overrides = parse_assignments(options.get("set", []))
    # The settings are uploaded as a file, so that a deny list is not in the job's command line.
    job_arguments = [
        argument
        for index, argument in enumerate(arguments)
        if _UPLOADED_OPTIONS.count(argument) + _UPLOADED_OPTIONS.count(arguments[index - 1]) == 0
    ]

    def print_log_line(line: str) -> None:
        """A job's log mixes stdout and stderr, so the result is recognised by its prefix."""
        is_result = options["json"] and line.startswith(('{"', "[{", "[]"))
        print(
            line if is_result else escape_controls(line),
            file=sys.stdout if is_result else sys.stderr,
            flush=True,
        )

    result = submit_job(
        address, job_arguments, options.get("config"), overrides, not no_wait, print_log_line
    )
    if no_wait:
        print_json(result) if as_json else print(result.job)
    return result.exit_code or 0


def _split_option(argument: str) -> list[str]:
    name, separator, value = argument.partition("=")
    return [name, value] if separator and name in _UPLOADED_OPTIONS else [argument]
