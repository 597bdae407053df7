"""The argument parser. Each option has the name of its API function's parameter."""

from argparse import REMAINDER, SUPPRESS, Action, ArgumentParser
from collections.abc import Callable
from typing import Any

_AddArgument = Callable[..., Action]


class _VersionAction(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"sievework {version('sievework')}")
        parser.exit()


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="sievework",
        description="Keep an LLM training corpus deduplicated, clean and redacted.",
        epilog="Exit codes: 0 success, 2 usage error or unreadable input, "
        "3 held back, 1 other error.",
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, default=SUPPRESS, help="show the version"
    )
    commands = parser.add_subparsers(dest="command_name", required=True, metavar="COMMAND")

    def add_command(
        name: str, summary: str, has_store: bool = True, group: str = ""
    ) -> _AddArgument:
        parent = commands
        if group:
            group_parser = commands.add_parser(group, help=f"{name}: {summary}")
            parent = group_parser.add_subparsers(dest="command_name", required=True, metavar=name)
        command_parser = parent.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        if has_store:
            command_parser.add_argument(
                "--store", required=True, help="the store's directory or URL"
            )
        command_parser.add_argument(
            "--json", action="store_true", help="print JSON on standard output"
        )
        return command_parser.add_argument

    def add_config_options(add_argument: _AddArgument) -> None:
        add_argument("--preset", help="dedup, standard (default), pretrain, finance or medical")
        add_argument(
            "--config", metavar="FILE.yaml", help="all settings of this run; flags override them"
        )
        add_override_options(add_argument)

    def add_override_options(add_argument: _AddArgument) -> None:
        add_argument("--set-file", help=SUPPRESS)  # `submit` uploads --set values in a file
        add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting")

    def add_commit_options(add_argument: _AddArgument) -> None:
        add_argument("--accept", action="store_true", help="commit although a guard fails")
        add_argument("--dry-run", action="store_true", help="print the plan, and change nothing")
        add_argument(
            "--skip-undone", action="store_true", help="rollback: do not read undone files again"
        )

    add_argument = add_command("run", "add new records to a store, rebuild it, or roll it back")
    add_argument("inputs", nargs="*", metavar="INPUT", help="a file, directory, glob or URL")
    add_argument("--mode", help="incremental (default), full or rollback")
    add_argument("--checkpoint", metavar="ID", help="the checkpoint to roll back to")
    add_argument(
        "--engine", choices=["ray", "inline"], default="ray", help="inline uses one process"
    )
    add_config_options(add_argument)
    add_commit_options(add_argument)

    add_argument = add_command(
        "rollback", "return corpus, state, config and watermark to a checkpoint"
    )
    add_argument("checkpoint", metavar="ID")
    add_commit_options(add_argument)

    add_command("log", "list the checkpoints")

    add_argument = add_command(
        "config", "print a store's effective settings, as YAML that --config accepts"
    )
    add_argument("--checkpoint", metavar="ID", help="default: the latest")

    add_argument = add_command("explain", "show a record's verdict, reason and origin")
    add_argument("id", nargs="?", metavar="RECORD_ID")
    add_argument("--record", type=int, metavar="N", help="the record's number, in place of its id")
    add_argument("--checkpoint", metavar="ID", help="as of this checkpoint")

    add_argument = add_command(
        "ledger", "list the Parquet files of a checkpoint's ledger, as for DuckDB"
    )
    add_argument("--checkpoint", metavar="ID", help="default: the latest")

    add_argument = add_command("diff", "compare the corpus at two checkpoints")
    add_argument("before", metavar="A")
    add_argument("after", metavar="B")
    add_argument(
        "--output", "--out", metavar="FILE", help="write the changes to a .parquet or .jsonl file"
    )

    add_argument = add_command("overlap", "show the duplicates and identifiers that sources share")
    add_argument(
        "--by", metavar="COLUMN", help="group by this column, such as a domain, not by source"
    )
    add_argument(
        "--examples", type=int, default=5, metavar="N", help="pairs to show for each level"
    )
    add_argument("--checkpoint", metavar="ID", help="default: the latest")

    add_argument = add_command(
        "templates", "split clusters of near duplicates into stable and variable text"
    )
    add_argument("--limit", type=int, default=20, metavar="N", help="clusters, the largest first")
    add_argument(
        "--members", type=int, default=1000, metavar="N", help="maximum records for each cluster"
    )
    add_argument("--checkpoint", metavar="ID", help="default: the latest")

    add_argument = add_command("export", "copy a checkpoint's corpus out, with a dataset card")
    add_argument("output", metavar="OUT", help="a new directory")
    add_argument("--checkpoint", metavar="ID", help="default: the latest")
    add_argument("--format", choices=["parquet", "jsonl"], default="parquet")

    add_argument = add_command("forget", "erase records from every checkpoint permanently")
    add_argument("ids", nargs="*", metavar="RECORD_ID")
    add_argument("--record", dest="records", type=int, action="append", default=[], metavar="N")
    add_argument(
        "--same-text", action="store_true", help="also erase others' records with the stored text"
    )
    add_argument("--yes", action="store_true", help="do not ask")

    add_argument = add_command("verify", "check every file, and the dedup state against the data")
    add_argument("--public-key", metavar="FILE.pem", help="the log must be signed with this key")

    add_argument = add_command("report", "write a checkpoint's report as HTML, PDF and CSV")
    add_argument("folder", metavar="DIRECTORY", help="a directory or URL")
    add_argument("--checkpoint", metavar="ID", help="default: the latest")
    add_argument(
        "--policy", action="append", default=[], metavar="NAME", help="such as gdpr, or a file"
    )

    add_argument = add_command("review", "serve a local page to inspect and override verdicts")
    add_argument("--port", type=int, default=0, help="on 127.0.0.1; default: a free port")

    add_argument = add_command("decide", "override one verdict, as the review page does")
    add_argument("record", type=int, metavar="N", help="the record's number")
    add_argument("decision", choices=["keep", "drop"])
    add_argument("--name", required=True, help="who decided")
    add_argument("--reason", required=True)

    add_argument = add_command(
        "publish", "send checkpoints' events to a Kafka topic", group="audit"
    )
    add_argument("--brokers", required=True, metavar="HOST:PORT,...")
    add_argument("--topic", required=True)
    add_argument("--checkpoint", metavar="ID", help="default: all that the topic lacks")
    add_argument(
        "--kafka-config", metavar="FILE.yaml", help="librdkafka's settings, as for TLS or SASL"
    )

    add_argument = add_command("gc", "delete unused files; with a rule, also old checkpoints")
    add_argument("--keep-last", type=int, metavar="N", help="keep the newest N checkpoints")
    add_argument(
        "--keep-days", type=float, metavar="DAYS", help="keep the checkpoints of the last DAYS"
    )
    add_argument(
        "--grace-hours", type=float, default=24, metavar="H", help="keep newer uncommitted files"
    )
    add_argument("--dry-run", action="store_true", help="only count")

    add_argument = add_command(
        "preview", "show what the per-record steps do; no Ray, no store", has_store=False
    )
    add_argument("inputs", nargs="+", metavar="FILE")
    add_argument("--limit", type=int, metavar="N", help="records to show: 20, or with --json all")
    add_config_options(add_argument)

    add_argument = add_command("submit", "run a command as a job on a Ray cluster", has_store=False)
    add_argument(
        "--address", required=True, metavar="URL", help="the Jobs API, such as http://head:8265"
    )
    add_argument("--no-wait", action="store_true", help="print the job's ID, and return")
    add_argument("command", nargs=REMAINDER, metavar="-- COMMAND ...")

    add_argument = add_command(
        "evaluate", "measure redaction on records with labelled spans", has_store=False
    )
    add_argument("labelled", metavar="LABELLED.jsonl")
    add_config_options(add_argument)

    add_argument = add_command(
        "test", "measure a prompt rule on labelled examples", has_store=False, group="rules"
    )
    add_argument("rule", metavar="RULE.yaml")
    add_argument("labelled", metavar="LABELLED.jsonl")
    add_argument(
        "--tolerance",
        type=float,
        default=0,
        help="maximum difference between a number and its label",
    )
    add_argument("--config", metavar="FILE.yaml", help="settings, with prompts.model")
    add_override_options(add_argument)

    add_argument = add_command(
        "init", "write a config file with every setting explained", has_store=False
    )
    add_argument("path", nargs="?", default="sievework.yaml", metavar="FILE")
    add_argument("--preset", default="standard")
    return parser
