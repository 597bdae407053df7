import csv
import hashlib

import pypdf
import pytest
from support import Workspace, edit_words, make_text

import sievework

UNSAFE_STRINGS = ["<script>document.title='run'</script>", "=cmd()", "<b>医院 & </i>"]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Three runs, each with two duplicates. Tests must not change this store."""
    workspace = Workspace(tmp_path_factory.mktemp("report"), "standard", normalise={"html": False})
    for seed, name in enumerate(UNSAFE_STRINGS):
        text = f"{name} {make_text(seed)} ann@example.org"
        variants = (text, text, edit_words(text, 50))
        workspace.ingest([{"id": name, "source": name, "text": variant} for variant in variants])
    return workspace


def read_csv_rows(directory, name):
    with (directory / f"{name}.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))[1:]


def test_csv_tables_match_store_after_rollback(workspace, tmp_path):
    workspace = workspace.copy_store(tmp_path / "store")
    sievework.rollback(2, workspace.store)
    sievework.report(
        tmp_path / "out",
        workspace.store,
        policy=["gdpr", "hipaa", "glba", "pci-dss", "mlps3", "cn-genai"],
    )
    report_directory = tmp_path / "out"
    assert read_csv_rows(report_directory, "funnel") == [
        ["read", "", "", "6"],
        ["exact_duplicate", "dropped", "2", "4"],
        ["near_duplicate", "dropped", "2", "2"],
    ]
    assert [row[0] for row in read_csv_rows(report_directory, "trend")] == ["1", "2"]
    assert read_csv_rows(report_directory, "redactions") == [["EMAIL", "6", "rules"]]
    assert [row[1:] for row in read_csv_rows(report_directory, "collisions")] == [
        ["2", "0"],
        ["0", "2"],
    ]
    assert [
        "Mean toxicity",
        "",
        "at most 0.15",
        "not computed: set metrics.toxicity",
    ] in read_csv_rows(report_directory, "health")
    assert len({row[0] for row in read_csv_rows(report_directory, "coverage")}) == 6


def test_record_text_is_escaped_in_pdf_and_csv(workspace, tmp_path):
    sievework.report(tmp_path / "out", workspace.store)
    pages = pypdf.PdfReader(tmp_path / "out/report.pdf").pages
    pdf_text = "".join("".join(page.extract_text() for page in pages).split())
    assert all(name.replace(" ", "") in pdf_text for name in UNSAFE_STRINGS)
    cells = [
        cell
        for path in tmp_path.glob("out/*.csv")
        for row in read_csv_rows(path.parent, path.stem)
        for cell in row
    ]
    assert "'=cmd()" in cells and not any(cell.startswith("=") for cell in cells)


@pytest.mark.browser
def test_html_report_escapes_text_and_loads_no_resources(workspace, tmp_path, page):
    sievework.report(tmp_path / "out", workspace.store)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "out/report.html").as_uri())
    assert page.title() == "Corpus report, checkpoint 3"
    assert all(name in page.inner_text("#clusters") for name in UNSAFE_STRINGS)
    assert (len(requests), page.locator("script").count()) == (1, 0)


def test_run_writes_signed_report_to_object_store(tmp_path, signing_key):
    import fsspec

    workspace = Workspace(tmp_path, report={"to": "memory://reports"})
    assert workspace.ingest([]).report.endswith("reports/1")
    read_file = fsspec.filesystem("memory").cat_file
    checksums = read_file("reports/1/SHA256SUMS")
    signing_key.public_key().verify(read_file("reports/1/SHA256SUMS.sig"), checksums)
    assert (
        f"{hashlib.sha256(read_file('reports/1/report.pdf')).hexdigest()}  report.pdf"
        in checksums.decode()
    )
