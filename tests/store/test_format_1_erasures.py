"""A record that version 0.1.0 erased is rejected, regardless of the current cleaning rules.

The archive has a store for each scenario, in which 0.1.0 ingested and erased all of its records.
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import fsspec
import msgspec
import pytest

import sievework
from sievework.config.redaction import MEDICAL_TYPES

ARCHIVE = Path(__file__).with_name("format-1-erasures.tar.gz")
SECRET_KEY = "0123456789abcdef" * 4


class Scenario(NamedTuple):
    settings: dict
    records: list[dict]
    environment: dict = {}


def make_records(*texts):
    return [{"text": text} for text in texts]


SCENARIOS = {
    "standard": Scenario(
        {},
        [
            *make_records(
                r"Mail\nbob@example.org",
                '{"note": "Ring 13912345678", "address": {"street": "Elm"}}',
                "Write to ann at example dot org, or ann [at] example [dot] org.",
                "My name is Ann Lee. I'm Bob Stone, and @bob_stone is my handle.",
                "Dr. Mary Quill lives at 12 Elm Street, Apt. 4, Springfield 62704.",
                "Card 4111 1111 1111 1111, IBAN DE89 3704 0044 0532 0130 00, SSN 078-05-1120.",
                "Phones: 555-0100-22, 555-0100-23 and +44 20 7946 0958. Host 203.0.113.77.",
                "Account numbers 44556677 and 88990011, MRN 7654321, born on 3 May 1980.",
                'password = "hunter2!x"\nurl = "https://ann:s3cr3t99@db.example.org"',
                "患者王小明，電話１３８００１３８０００，住址：北京市海淀区学院路12号3号楼。",
                "联系人：李华，微信号 lihua_2020，身份证 110101199003071234，车牌京A12345。",
                "<p>CafÃ©&nbsp;menu<p>from eve&#64;example.org</p>\u200b \r\n",
                "tab at the end\t\n",
            ),
            {"messages": [{"role": "user", "content": r"Ask\tcat@example.org "}]},
        ],
    ),
    "all_types": Scenario(
        {"redact.types": list(MEDICAL_TYPES), "normalise.templates": True, "normalise.units": True},
        make_records(
            "Admitted on 2021-03-04, aged 93, last March; serial AB123456; 5mg {{ dose }} daily.",
            "See https://example.org/p/7 for case 2020-123456, seen 4 July and on Monday.",
            "入院日期2021年3月4日，95岁，编号 20210304001。",
        ),
    ),
    "strategies": Scenario(
        {
            "redact.strategy": "pseudonym",
            "redact.strategies": {"PHONE": "sentence"},
            "redact.patterns": {"BADGE": r"badge (\d+)"},
            "redact.allow": ["help@example.org"],
            "redact.deny": ["Bluebird"],
        },
        make_records(
            r"Mail\nbob@example.org or help@example.org about BLUEBIRD, badge 77.",
            r"First sentence. Ring\n13912345678 or 13800138000 today. Last sentence.",
        ),
        {"SIEVEWORK_KEY": SECRET_KEY},
    ),
    "without_text": Scenario(
        {"input.without_text": "note"},
        [
            {"note": r"Mail\nbob@example.org", "phone": 13912345678, "name": "Ann Lee"},
            {"note": "Mr._Bob_Stone.pdf", "tags": ["a", "eve@example.org"], "user": {"ssn": "7"}},
        ],
    ),
}


def make_rows(records):
    return [{"id": str(index), **record} for index, record in enumerate(records)]


def write_archive(path):
    """Write the stores of `SCENARIOS` to the archive `path`. This requires version 0.1.0."""
    with tempfile.TemporaryDirectory() as directory, tarfile.open(path, "x:gz") as archive:
        for name, scenario in SCENARIOS.items():
            rows, url = make_rows(scenario.records), f"memory://{name}/0.jsonl"
            store = Path(directory, name)
            with fsspec.open(url, "wb") as stream:
                stream.write(msgspec.json.Encoder().encode_lines(rows))
            with mock.patch.dict(os.environ, scenario.environment):
                sievework.run(url, store, engine="inline", set=scenario.settings)
                sievework.forget([row["id"] for row in rows], store, yes=True)
            archive.add(store, name)


@pytest.fixture
def scenario_loader(workspace, monkeypatch):
    def extract_store(name):
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(workspace.directory, filter="data")
        (workspace.directory / name).rename(workspace.store)
        workspace.preset, workspace.settings = "standard", SCENARIOS[name].settings
        for variable, value in SCENARIOS[name].environment.items():
            monkeypatch.setenv(variable, value)
        return SCENARIOS[name].records

    return extract_store


@pytest.mark.parametrize("name", SCENARIOS)
def test_erased_records_are_rejected_in_a_new_file(workspace, scenario_loader, name):
    records = scenario_loader(name)
    workspace.ingest(make_rows(records), accept=True)
    assert workspace.read_reasons()[len(records) :] == ["erased"] * len(records)


@pytest.mark.parametrize("settings", [{"redact": False}, {"redact.deny": ["mail", "elm"]}])
def test_erased_records_are_rejected_under_other_settings(workspace, scenario_loader, settings):
    records = scenario_loader("standard")
    result = workspace.ingest(make_rows(records), set=settings, mode="full", accept=True)
    assert result.reasons == {"erased": len(records)}


def test_an_unrelated_record_of_an_erased_size_is_kept(workspace, scenario_loader):
    scenario_loader("standard")
    assert workspace.ingest([r"Post\nbob@example.org"], accept=True).kept == 1


if __name__ == "__main__":
    write_archive(sys.argv[1])
