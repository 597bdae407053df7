"""Identifiers in columns, nested values and copied fields. All names and numbers are synthetic."""

import json
import random
import threading
from urllib.parse import quote

import pyarrow as pa
import pyarrow.feather
import pytest
from support import Workspace, clean_record, make_text, read_decoded_files

import sievework
from sievework.cli.main import main
from sievework.config import resolve_config
from sievework.pipelines.steps.redact.field_names import classify_name
from sievework.pipelines.steps.redact.labels import map_labels
from sievework.pipelines.steps.redact.values import ValueRedactor


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path, preset="standard")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, "PHONE") for name in ("phones", "phone1", "customer.phone", "nextOfKinPhone")),
        ("SSNs", "SSN"),
        ("billing_address_line2", "ADDRESS"),
        ("patient.name", "NAME"),
        *(
            (name, None)
            for name in ("has_phone", "ip_address", "hotel", "name", "font_family_name")
        ),
    ],
)
def test_field_name_determines_identifier_type(name, expected):
    assert classify_name(name) == expected


def test_nested_values_inherit_type_of_their_path():
    row = {
        "text": "x",
        "patient_name": {"first": "ada", "last": "voss"},
        "dob": {"iso": "1961-03-04"},
        "owner": {"login": ["zq"]},
        "attributes": [{"key": "ssn", "value": "078051120"}, {"key": "ward", "value": "4"}],
        "telecom": json.dumps([{"system": "phone", "value": 5550142}]),
        "number": 4111111111111111,
        "total": 17179869184,
    }
    assert clean_record(row, settings={"redact.fields": {"owner": "NAME"}}).columns == {
        "patient_name": {"first": "[NAME]", "last": "[NAME]"},
        "dob": {"iso": "[BIRTH_DATE]"},
        "owner": {"login": ["[NAME]"]},
        "attributes": [{"key": "ssn", "value": "[SSN]"}, {"key": "ward", "value": "4"}],
        "telecom": '[{"system": "phone", "value": "[PHONE]"}]',
        "number": None,
        "total": 17179869184,
    }


def test_copies_of_a_field_inherit_its_type(workspace, monkeypatch):
    monkeypatch.setenv("SIEVEWORK_KEY", "a key for this test")
    row = {
        "text": "Then ada voss left.",
        "patient_name": "ada voss",
        "mrn": "4821",
        "ssn": 78051120,
    }
    settings = {"input": {"key": "mrn", "id": "ssn", "source": "patient_name"}}
    workspace.ingest([row, row | {"ssn": None, "mrn": "9733", "text": "Other."}], set=settings)
    assert workspace.read_column() == ["Then [NAME] left.", "Other."]
    assert [value.partition("#")[0] for value in workspace.read_column("id")] == ["[SSN]", "[MRN]"]
    assert not workspace.find_files_with("voss", "78051120")


def test_binary_column_redacts_text_and_preserves_images():
    image = b"\xff\xd8\xff\xe0 a@example.com"
    redacted_column = ValueRedactor(resolve_config({})).redact_column(
        "x", pa.array([image, b"a@example.com"])
    )
    assert redacted_column.to_pylist() == [image, b"[EMAIL]"]


def test_column_of_unsupported_type_is_refused():
    column = pa.array([["a@example.com"]], pa.list_view(pa.string()))
    with pytest.raises(sievework.UsageError, match="cannot search the field `x`"):
        ValueRedactor(resolve_config({})).redact_column("x", column)


def test_model_labels_are_mapped_to_identifier_types():
    labels = ["O", "B-GIVENNAME", "S-private_person", "I-MISC", "CITY"]
    expected = {"B-GIVENNAME": "NAME", "S-private_person": "NAME", "CITY": "PLACE"}
    assert map_labels(labels, "model") == expected


@pytest.mark.parametrize(
    "labels", [["O", "B-PER", "B-KUNDE"], ["LABEL_0", "LABEL_1"], ["O", "B-MISC"]]
)
def test_unknown_model_labels_are_refused(labels):
    with pytest.raises(sievework.UsageError, match="no known type"):
        map_labels(labels, "model")


@pytest.mark.parametrize("row", ["Zora Quill,Dayton,41", "张三,北京,咳嗽三天，夜间加重。"])
def test_error_for_headerless_csv_omits_cell_values(workspace, row):
    workspace.write_file("a.csv", f"{row}\n{row}\n")
    with pytest.raises(sievework.UsageError, match="looks like a record") as error:
        workspace.run()
    assert not any(cell in str(error.value) for cell in row.split(",")[:2])


def test_summary_names_the_name_detectors(workspace, capsys):
    workspace.write_records("a.jsonl", ["Dr. Quill left."])
    main(["run", str(workspace.inputs), "--store", str(workspace.store), "--engine", "inline"])
    output = " ".join("".join(capsys.readouterr()).split())
    assert "NAME by cues and field names only" in output


@pytest.mark.slow
def test_redaction_is_thread_safe():
    results = []

    def redact_texts():
        column = pa.array([f"{make_text(index)} a@example.com" for index in range(2000)])
        for _ in range(3):
            redacted_column = ValueRedactor(resolve_config({})).redact_column("text", column)
            results.append(all(text.endswith("[EMAIL]") for text in redacted_column.to_pylist()))

    threads = [threading.Thread(target=redact_texts) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 9


ESCAPE_FUNCTIONS = [
    lambda value: value,
    lambda value: f"line\n{value}\nline",
    lambda value: f"电话{value}请回电",
    lambda value: quote(f"to {value} now"),
    lambda value: value.replace("@", "&#64;").replace("-", "&#x2d;"),
    lambda value: f"printed {json.dumps('a' + chr(10) + value)} once",
]


def make_identifier(generator):
    """Return a random identifier and its digits, which `ESCAPE_FUNCTIONS` leave unchanged."""
    digits = str(generator.randrange(10**7, 10**8))
    return generator.choice([(f"ann{digits}@example.com", digits), (f"139{digits}", digits)])


def nest_in_json(generator, value, depth):
    for _ in range(depth):
        wrap_value = generator.choice(
            [
                lambda child: [child],
                lambda child: [1, child],
                lambda child: {generator.choice("abc"): child},
                lambda child: json.dumps({"a": child}),
                lambda child: (
                    {child: 1} if isinstance(child, str) and "{" not in child else [child]
                ),
            ]
        )
        value = wrap_value(value)
    return value


def nest_in_arrow(generator, text):
    leaf_types = [pa.large_string(), pa.string_view(), pa.binary(), pa.binary(len(text.encode()))]
    array = pa.array([text], generator.choice(leaf_types))
    wrappers = [
        lambda child: pa.ListViewArray.from_arrays([0], [1], child),
        lambda child: pa.LargeListViewArray.from_arrays([0], [1], child),
        lambda child: pa.FixedSizeListArray.from_arrays(child, 1),
        lambda child: pa.StructArray.from_arrays([child], ["a"]),
        lambda child: pa.MapArray.from_arrays([0, 1], ["k"], child),
    ]
    for wrap_value in generator.sample(wrappers, generator.randrange(3)):
        array = wrap_value(array)
    return array


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_identifiers_at_random_paths_reach_no_file_or_output(workspace, tmp_path, capfd, seed):
    generator, markers = random.Random(seed), []

    def make_marked_value():
        value, marker = make_identifier(generator)
        markers.append(marker)
        return generator.choice(ESCAPE_FUNCTIONS)(value)

    rows = [
        {"id": f"r{index}", "text": f"{make_text(index)} {make_marked_value()}"}
        | {
            f"f{column}": nest_in_json(generator, make_marked_value(), generator.randrange(5))
            for column in range(4)
        }
        for index in range(25)
    ]
    workspace.write_records("a.jsonl", [*rows, rows[0] | {"id": "copy"}])
    columns = {f"c{column}": nest_in_arrow(generator, make_marked_value()) for column in range(20)}
    pyarrow.feather.write_feather(
        pa.table({"text": ["arrow"]} | columns), workspace.inputs / "b.arrow"
    )
    store_arguments, output_directory = ["--store", str(workspace.store)], tmp_path / "output"
    run_arguments = ["run", str(workspace.inputs), "--engine", "inline", *store_arguments]
    commands = [
        run_arguments,
        [*run_arguments, "--mode", "full", "--json"],
        ["preview", str(workspace.inputs), "--json"],
        ["explain", "copy", *store_arguments],
        ["rollback", "1", *store_arguments],
        ["diff", "2", "3", "--output", str(output_directory / "diff.jsonl"), *store_arguments],
        ["export", str(output_directory / "parquet"), *store_arguments],
        ["export", str(output_directory / "jsonl"), "--format", "jsonl", *store_arguments],
        ["report", str(output_directory / "report"), *store_arguments],
        ["forget", "r3", "--yes", *store_arguments],
        *([subcommand, *store_arguments] for subcommand in ("log", "config", "verify", "gc")),
    ]
    assert [main(command) for command in commands] == [0] * len(commands)
    assert len(workspace.read_column()) == 25
    contents = [("output", "".join(capfd.readouterr()).encode())]
    contents += [*read_decoded_files(workspace.store), *read_decoded_files(output_directory)]
    assert [
        (path, marker) for path, data in contents for marker in markers if marker.encode() in data
    ] == []


def test_skipped_file_names_are_redacted(workspace):
    for name in ("13912345678.png", "13912345679.png"):
        workspace.write_file(name, "not text")
    skipped_files = workspace.ingest(["x"]).skipped
    assert len(skipped_files) == 2 and "1391234567" not in str(skipped_files)
