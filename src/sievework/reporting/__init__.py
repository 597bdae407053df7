"""Writes a checkpoint's report: one set of tables, as HTML, PDF and CSV. It commits nothing."""

import hashlib

from sievework.queries.ledger_table import LedgerTable
from sievework.queries.output import check_outside_store
from sievework.reporting.pdf import render_pdf
from sievework.reporting.sections import build_document
from sievework.reporting.text_formats import render_csv, render_html
from sievework.store import signing
from sievework.store.model import Model
from sievework.store.storage import Storage
from sievework.store.store import Store

_CHECKSUMS_NAME = "SHA256SUMS"
_SIGNATURE_NAME = "SHA256SUMS.sig"


class ReportResult(Model):
    checkpoint: str
    folder: str
    files: list[str]
    signed: bool


def write_report(
    store: Store, ledger_table: LedgerTable, output_directory: Storage, policy_names: list[str]
) -> ReportResult:
    """Write the report of the checkpoint of `ledger_table` to `output_directory`.

    The files' checksums are written too, and are signed if a signing key is set.
    """
    check_outside_store(output_directory, store.storage)
    signing_key = signing.load_private_key()
    document = build_document(store, ledger_table, policy_names)
    contents = {"report.html": render_html(document), "report.pdf": render_pdf(document)}
    contents |= {f"{table.name}.csv": render_csv(table) for table in document.tables}
    checksums = "".join(
        f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in contents.items()
    ).encode()
    contents[_CHECKSUMS_NAME] = checksums
    if signing_key:
        contents[_SIGNATURE_NAME] = signing_key.sign(checksums)
    elif output_directory.read_if_present(_SIGNATURE_NAME):  # from an earlier report
        output_directory.delete([_SIGNATURE_NAME])
    for name, data in contents.items():
        with output_directory.create_file(name) as stream:
            stream.write(data)
    return ReportResult(
        checkpoint=ledger_table.checkpoint.id,
        folder=output_directory.url,
        files=list(contents),
        signed=bool(signing_key),
    )
