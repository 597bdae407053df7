"""Prints each command's result as text. `cli.main` calls `show_COMMAND`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import yaml
from rich.box import SIMPLE_HEAD
from rich.filesize import decimal
from rich.table import Column, Table

from sievework.cli.terminal import create_console, escape_controls
from sievework.config.redaction import group_by_detector

if TYPE_CHECKING:
    from sievework.exporting.dataset import ExportResult
    from sievework.pipelines.steps.llm.rules import RuleTestResult
    from sievework.pipelines.steps.redact.evaluation import Evaluation
    from sievework.queries.audit import PublishResult
    from sievework.queries.diff import Difference
    from sievework.queries.history import LogRow
    from sievework.queries.overlap import Overlap
    from sievework.queries.records import Explanation
    from sievework.queries.templates import Template
    from sievework.reporting import ReportResult
    from sievework.results import ForgetResult, RunResult
    from sievework.scheduler.operations.gc import GcResult
    from sievework.scheduler.operations.verify import VerifyResult

_MAX_LIST_ITEMS = 20


def _print_text(text: str, to_stderr: bool = False) -> None:
    create_console(to_stderr).print(escape_controls(text), soft_wrap=True)


def _print_list(
    title: str, items: Sequence[str], to_stderr: bool = False, limit: int = _MAX_LIST_ITEMS
) -> None:
    if items:
        truncation_lines = (
            [f"... and {len(items) - limit:,} more (see --json)"] if len(items) > limit else []
        )
        _print_text(
            "\n  ".join([f"{title} ({len(items):,}):", *items[:limit], *truncation_lines]),
            to_stderr,
        )


def _print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    if rows := list(rows):
        columns = (
            Column(header, justify="right" if isinstance(value, int) else "left", overflow="fold")
            for header, value in zip(headers, rows[0], strict=True)
        )
        table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            table.add_row(
                *(
                    f"{value:,}" if isinstance(value, int) else escape_controls(value)
                    for value in row
                )
            )
        create_console().print(table, "", sep="")


def show_run(result: RunResult) -> None:
    if result.mode == "rollback":
        return show_rollback(result)
    _print_list("Skipped files", [f"{url}: {reason}" for url, reason in result.skipped.items()])
    _print_list("Settings that differ from the last run", result.setting_changes, limit=100)
    if plan := result.plan:
        origin = f"adds to checkpoint {plan['parent']}" if plan["parent"] else "starts from nothing"
        _print_text(
            f"Dry run. This {plan['mode']} run {origin} (preset {plan['config']['preset']})."
        )
        _print_list("Read earlier, and missing now", plan["missing"])
        files = [
            f"{file['url']}, bytes {file['from']:,} to {file['to']:,}" for file in plan["files"]
        ]
        _print_list("To read", files)
        return _print_text(f"It would read {decimal(plan['bytes'])}.")
    if not result.committed:
        return _print_text(f"Nothing new. The head is still checkpoint {result.checkpoint}.")
    sources = sorted(result.sources.items(), key=lambda pair: -pair[1].read)[:_MAX_LIST_ITEMS]
    _print_table(
        ["source", "read", "kept", "dropped", "quarantined"],
        (
            (name, counts.read, counts.kept, counts.dropped, counts.quarantined)
            for name, counts in sources
        ),
    )
    _print_table(["reason", "records"], sorted(result.reasons.items(), key=lambda pair: -pair[1]))
    _print_table(["changed by", "records"], result.changes.items())
    _print_table(["tag", "records"], result.tags.items())
    _print_table(["redacted", "values"], result.redactions.items())
    _show_compared_fields(result.compared)
    _print_list("Evaluation items that are too short to search for", result.unusable_items)
    _print_text(
        f"Looked for: {group_by_detector(result.detectors)}."
        if result.sought
        else "Redaction is off."
    )
    if result.unredacted:
        _print_text(
            f"Checkpoints that still hold raw text: {', '.join(result.unredacted)}. To remove it, "
            "run with --mode full, then `sievework gc --keep-last 1`."
        )
    if result.quarantined:
        _print_text("The ledger has the file, line and cause of each quarantined record.")
    if "bad_encoding" in result.reasons:
        _print_text(
            "Some rows are not UTF-8. If their file has another encoding, set input.encoding."
        )
    if result.migrated:
        _print_text(
            "The store was migrated to the current format, with every earlier verdict unchanged."
        )
    _print_list("Outside the healthy range", result.unhealthy)
    if result.report:
        _print_text(f"The report is in {result.report}.")
    if result.reused_tasks:
        _print_text(f"Reused {result.reused_tasks:,} finished tasks of an earlier attempt.")
    if result.restored or result.retracted:
        _print_text(
            f"Earlier records: {result.retracted:,} left the corpus, {result.restored:,} returned."
        )
    return _print_text(
        f"Checkpoint {result.checkpoint} ({result.mode}): read {result.read:,}, "
        f"kept {result.kept:,}, dropped {result.dropped:,}, quarantined {result.quarantined:,}. "
        f"Records in the corpus: {result.records:,}."
    )


def _show_compared_fields(compared_fields: dict[str, list[str]]) -> None:
    names_by_part = {
        part: ", ".join([*names[:_MAX_LIST_ITEMS], *["..."] * (len(names) > _MAX_LIST_ITEMS)])
        for part, names in compared_fields.items()
    }
    ignored_text = (
        f" Ignored: {names_by_part.pop('metadata')}." if "metadata" in names_by_part else ""
    )
    if compared_text := "; ".join(f"{names} ({part})" for part, names in names_by_part.items()):
        _print_text(f"Compared: {compared_text}.{ignored_text}")


def show_rollback(result: RunResult) -> None:
    _print_list("Input files that are undone", result.undone)
    if result.undone:
        _print_text("The next run reads them again, unless the rollback has --skip-undone.")
    action = (
        f"Checkpoint {result.checkpoint} restores" if result.committed else "Dry run: would restore"
    )
    _print_text(
        f"{action} checkpoint {result.restores}. Records in the corpus: {result.records:,}."
    )


def show_ledger(paths: Sequence[str]) -> None:
    print(*paths, sep="\n")


def show_log(rows: Sequence[LogRow]) -> None:
    _print_table(
        ["ID", "time (UTC)", "mode", "read", "kept", "corpus", ""],
        (
            (
                row.checkpoint,
                f"{row.time:%F %R}",
                row.mode,
                row.read,
                row.kept,
                row.records,
                row.remark,
            )
            for row in rows
        ),
    )


def show_explain(result: Explanation) -> None:
    id_suffix = "" if result.id is None else f" (id {result.id})"
    verdict = f"{result.verdict}: {result.reason}" if result.reason else result.verdict
    _print_text(
        f"Record {result.record}{id_suffix} is {verdict}, since checkpoint {result.checkpoint}."
    )
    if result.similarity is not None:
        canonical_id = f" (id {result.duplicate_of})" if result.duplicate_of else ""
        canonical_record = f"record {result.duplicate_of_record}{canonical_id}"
        _print_text(f"It matches {canonical_record} at {result.similarity:.2f}.")
    if result.value is not None:
        _print_text(f"The filter measured {result.value:.4g}.")
    if result.detail:
        _print_text(result.detail)
    _print_text(
        f"Checkpoint {result.ingested} read it from {result.file}, "
        f"line {result.line} (source {result.source})."
    )
    _print_text(
        f"That was on {result.ingested_at:%F %T} UTC, with config {result.config_fingerprint[:12]}."
    )
    for index, key in result.matched.items():
        _print_text(f"The {index} index led to the match, by the key {key}.")
    if review := result.review:
        _print_text(
            f"{review.name} chose to {review.decision} it on {review.time:%F}: {review.reason}"
        )
    if result.difference:
        parts = (
            _abbreviate_text(part.kept)
            if part.kept == part.record
            else f"[-{part.kept}-]" * bool(part.kept) + f"{{+{part.record}+}}" * bool(part.record)
            for part in result.difference
        )
        _print_text(
            f"Difference between [-the canonical record-] and {{+this record+}}:\n"
            f"{_abbreviate_text(''.join(parts), 1500)}"
        )
    _print_list(
        "Cut", [f"as in record {cut.record}: {_abbreviate_text(cut.text)!r}" for cut in result.cuts]
    )
    _print_list(
        "Steps",
        [f"{id_suffix}: {version}" for id_suffix, version in result.steps.items()],
        limit=50,
    )
    _print_list("Changed by", result.changes)
    _print_list("Tagged", [f"{reason}: {value}" for reason, value in result.tags.items()])
    _print_list(
        "Redacted",
        [
            "{type} in {field}, {start} to {end}, by {detector}".format(**span)
            for span in result.redactions
        ],
    )


def show_diff(result: Difference) -> None:
    _print_text(
        f"From checkpoint {result.before} to {result.after}: {result.added:,} added, "
        f"{result.retracted:,} retracted, {result.erased:,} erased."
    )
    if result.output:
        _print_text(f"The changes are in {result.output}.")


def show_overlap(result: Overlap) -> None:
    for level, cells in result.matrix.items():
        matched_groups = {*cells, *(name for row in cells.values() for name in row)}
        names = [name for name in result.records if name in matched_groups][:12]
        _print_text(
            f"{level}: " + ("records of each row that match the column's" if names else "none")
        )
        _print_table(
            ["", "records", *(f"({index})" for index in range(1, len(names) + 1))],
            (
                [
                    f"({index}) {row}",
                    result.records[row],
                    *(cells.get(row, {}).get(name, 0) for name in names),
                ]
                for index, row in enumerate(names, 1)
            ),
        )
    for pair in result.examples:
        _print_text(f"Example, {pair.level}:")
        for excerpt in (pair.duplicate, pair.kept):
            _print_text(
                f"  {excerpt.group}, id {excerpt.id}: {' '.join(excerpt.text.split())[:120]}"
            )
    _print_table(
        ["identifiers shared between", "type", "kind", "distinct", "frequency", "score"],
        (
            (
                " and ".join(leak.between),
                leak.type,
                leak.kind,
                leak.identifiers,
                leak.frequency,
                f"{leak.score:g}",
            )
            for leak in result.leaks[:_MAX_LIST_ITEMS]
        ),
    )
    _print_list(
        "Not computed", [f"{name}: {reason}" for name, reason in result.not_computed.items()]
    )


def show_templates(templates: Sequence[Template]) -> None:
    for template in templates:
        template_parts = (
            f"{{{index}}}" * bool(index) + _abbreviate_text(part)
            for index, part in enumerate(template.stable)
        )
        _print_text(f"Cluster {template.cluster}:\n{''.join(template_parts)[:1000]}")
        member_lines = [
            f"{member.id}: {' | '.join(member.values)[:150]!r}" for member in template.members
        ]
        _print_list("Members", member_lines, limit=5)
    if not templates:
        _print_text("The store has no near duplicates.")


def _abbreviate_text(text: str, context_length: int = 60) -> str:
    return (
        text
        if len(text) < 3 * context_length
        else f"{text[:context_length]} ... {text[-context_length:]}"
    )


def show_export(result: ExportResult) -> None:
    _print_text(
        f"Wrote checkpoint {result.checkpoint} to {result.output}. Records: {result.records:,}."
    )


def show_erasure(result: ForgetResult, to_stderr: bool = False) -> None:
    for title, locations in (
        ("Records, with their versions and exact copies", result.erased),
        ("Near copies, whose text is erased too", result.near_copies),
        (
            "Not erased without --same-text: other records with the same stored text",
            result.same_text,
        ),
    ):
        lines = [
            f"record {location.record} (id {location.id}): {location.file}, line {location.line}"
            for location in locations
        ]
        _print_list(title, lines, to_stderr, limit=1000)


def show_forget(result: ForgetResult) -> None:
    show_erasure(result)
    _print_text(f"Checkpoint {result.checkpoint}: erased from every checkpoint.")


def show_verify(result: VerifyResult) -> None:
    _print_list("Problems", result.problems)
    if result.ok:
        _print_text(
            f"The store is sound. Checkpoints: {result.checkpoints:,}, files: {result.files:,}, "
            f"records checked against the state: {result.records:,}."
        )
    if result.ok and result.signer:
        hint = "" if result.signer_is_trusted else " Give --public-key to check that it is yours."
        _print_text(f"The log is signed with the key {result.signer}.{hint}")


def show_report(result: ReportResult) -> None:
    signature_status = "signed" if result.signed else "not signed"
    _print_text(
        f"Wrote {result.folder}/report.html, with a PDF and CSV tables ({signature_status})."
    )


def show_publish(result: PublishResult) -> None:
    checkpoint_ids = ", ".join(result.checkpoints) or "none is new"
    _print_text(f"Sent {result.events:,} events to {result.topic}. Checkpoints: {checkpoint_ids}.")


def show_decide(result: RunResult) -> None:
    _print_text(
        f"Checkpoint {result.checkpoint} (review). Records in the corpus: {result.records:,}."
    )


def show_gc(result: GcResult) -> None:
    _print_text(f"Checkpoints expired: {', '.join(result.expired) or 'none'}.")
    _print_text(f"Unused files: {result.files:,}, {decimal(result.bytes)}.")


def show_get_config(settings: dict[str, Any]) -> None:
    print(yaml.safe_dump(settings, allow_unicode=True, sort_keys=False), end="")


def show_init(path: str) -> None:
    _print_text(f"Wrote {path}. Try it: sievework preview FILE --config {path}")


def show_try_rule(result: RuleTestResult) -> None:
    _print_table(
        ["field", "accuracy"],
        ((name, f"{accuracy:.1%}") for name, accuracy in result.fields.items()),
    )
    _print_list("Lines with a wrong answer, or none", list(map(str, result.wrong)))
    _print_text(
        f"{result.rule}, on {result.examples:,} examples: coverage {result.coverage:.1%}, "
        f"accuracy {result.accuracy:.1%}."
    )


def show_evaluate(result: Evaluation) -> None:
    def format_percentage(fraction: float | None) -> str:
        return "-" if fraction is None else f"{fraction:.1%}"

    _print_table(
        ["type", "labelled", "found", "precision", "recall", "F1", "over-removal"],
        (
            (
                name,
                scores.labelled,
                scores.found,
                *map(
                    format_percentage,
                    (scores.precision, scores.recall, scores.f1, scores.over_removal),
                ),
            )
            for name, scores in (*result.types.items(), ("all", result.overall))
        ),
    )
    _print_text(
        f"Records: {result.records:,}. A label counts as recalled if none of its tokens is left."
    )
