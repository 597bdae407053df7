"""An export reproduces each JSON record of the input."""

import json

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Workspace, make_chat, make_text, make_tool_call

keys = st.sampled_from(
    [
        *("a", "b", "A", "", "a.b", "名", "self", "table", "id", "ID", "text", "Text", "_record"),
        *("role", "content", "type", "messages", "label", "Source", "text_parts"),
    ]
)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.sampled_from([0, 20, -1, 2**53 + 1, 2**63, 10**30, 0.0, -0.0, 20.0, 0.5, 1e300]),
    st.sampled_from(["", "20", "null", '{"a": 1}', "[1]", "user", "好\n"]),
)
values = st.recursive(
    scalars,
    lambda child_strategy: (
        st.lists(child_strategy, max_size=3) | st.dictionaries(keys, child_strategy, max_size=3)
    ),
    max_leaves=6,
)


def has_all_null_object(value):
    if isinstance(value, dict):
        children = list(value.values())
        return all(child is None for child in children) or has_all_null_object(children)
    return isinstance(value, list) and any(map(has_all_null_object, value))


# The filter excludes the fault of `test_all_null_object_in_text_list_round_trips`.
records = st.dictionaries(keys, values, max_size=5).filter(
    lambda record: not has_all_null_object([record.get("text"), record.get("Text")])
)


def serialize_record(record):
    """Return JSON text, which unlike `==` distinguishes 20 from 20.0 and true from 1."""
    return json.dumps(record, sort_keys=True)


def assert_export_matches(workspace, input_records):
    """Compare the export with `input_records`, which lists all ingested records in order."""
    kept_records = [input_records[number - 1] for number in workspace.read_column("_record")]
    exported_records = [
        {
            key: value
            for key, value in record.items()
            if key in input_record or key not in GENERATED_FIELDS
        }
        for record, input_record in zip(workspace.export_records(), kept_records, strict=True)
    ]
    assert list(map(serialize_record, exported_records)) == list(
        map(serialize_record, kept_records)
    )


GENERATED_FIELDS = ("id", "text", "_record")


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(st.lists(records, max_size=4), min_size=1, max_size=3))
def test_arbitrary_records_round_trip_for_any_runs_and_batch_sizes(
    tmp_path_factory, records_by_run
):
    tables = []
    for batch_bytes in (200, 1 << 20):
        workspace = Workspace(
            tmp_path_factory.mktemp("lossless"), tuning={"batch_bytes": batch_bytes}
        )
        input_records = []
        for index, run_records in enumerate(records_by_run):
            rows = [{"text": f"run {index}"}]
            rows += [
                {"text": make_text((index, row), 5), **record}
                for row, record in enumerate(run_records)
            ]
            input_records += rows
            workspace.ingest(rows)
        assert_export_matches(workspace, input_records)
        workspace.verify()
        tables.append(workspace.read_table().to_pylist())
    assert tables[0] == tables[1]


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(records, min_size=1, max_size=4))
def test_arbitrary_records_round_trip_through_json_kernel(tmp_path_factory, fields):
    workspace = Workspace(tmp_path_factory.mktemp("large"))
    rows = [{**record, "text": make_text(row, 6000)} for row, record in enumerate(fields)]
    workspace.ingest(rows)
    assert_export_matches(workspace, rows)


def test_tool_call_arguments_keep_their_types_in_parquet(workspace):
    arguments = [{"days": 2}, {"days": "two"}, {}, {"x": 20, "y": 20.0, "z": None}]
    rows = [make_tool_call("plan", value) for value in arguments]
    workspace.ingest(rows[:1])
    workspace.ingest(rows[1:])
    assert_export_matches(workspace, rows)
    query = "select messages[2].tool_calls[1].function.arguments from '{}/data/*.parquet'"
    stored_rows = duckdb.sql(query.format(workspace.store)).fetchall()
    assert [serialize_record(json.loads(text)) for (text,) in stored_rows] == list(
        map(serialize_record, arguments)
    )


def test_content_type_may_change_from_parts_to_string_between_runs(workspace):
    parts = [{"type": "image_url", "image_url": {"url": "a.jpg"}}, {"type": "text", "text": "Who?"}]
    rows = [make_chat(parts, [{"type": "text", "text": "A heron."}]), make_chat("Why?", "Fog.")]
    workspace.ingest(rows[:1])
    workspace.ingest(rows[1:])
    assert_export_matches(workspace, rows)
    assert workspace.read_column() == ["Who?\n\nA heron.", "Why?\n\nFog."]


def test_optional_keys_and_mixed_numbers_stay_typed_columns(workspace):
    rows = [
        {"text": "one", "score": 1, "meta": {"lang": "en", "rank": 2}},
        {"text": "two", "score": 0.5, "meta": {"rank": 2.0, "site": None}},
    ]
    workspace.ingest(rows)
    query = f"select avg(score), max(meta.lang) from '{workspace.store}/data/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(0.75, "en")]
    assert_export_matches(workspace, rows)


@pytest.mark.parametrize("field", ["content", "doc.body"])
def test_renamed_text_field_is_exported_under_both_names(workspace, field):
    rows = [{"content": "one", "doc": {"body": "one"}}, {"content": ["two"], "doc": {"body": 2}}]
    workspace.ingest(rows, set={"input.text": field})
    assert_export_matches(workspace, rows)
    assert workspace.export_records()[0]["text"] == "one"


def test_list_valued_text_is_stored_as_paragraphs(workspace):
    workspace.ingest([{"text": ["The ferry left.", 'It was "fog".']}])
    assert workspace.read_column() == ['The ferry left.\n\nIt was "fog".']


def test_nan_becomes_null_and_infinity_is_preserved(workspace):
    workspace.write_file("a.jsonl", '{"text": "a", "x": NaN, "y": Infinity}\n{"text": NaN}\n')
    assert workspace.run().reasons == {"no_text": 1}
    (record,) = workspace.export_records()
    assert (record["x"], record["y"]) == (None, float("inf"))


def test_redaction_of_nested_json_strings_keeps_json_valid(workspace):
    arguments = json.dumps({"phone": 13900001111, "note": "Lena\n219-09-9999", "a@b.org": None})
    parts = [{"type": "text", "text": "Mine:\n219-09-9999"}]
    rows = [make_tool_call("save", arguments), make_chat(parts, "Noted.", meta={"c@d.org": None})]
    workspace.ingest(rows, preset="standard")
    tool_call_record, chat_record = workspace.export_records()
    redacted_arguments = json.loads(
        tool_call_record["messages"][1]["tool_calls"][0]["function"]["arguments"]
    )
    assert redacted_arguments == {"phone": "[PHONE]", "note": "Lena\n[SSN]", "[EMAIL]": None}
    assert chat_record["messages"][0]["content"] == [{"type": "text", "text": "Mine:\n[SSN]"}]
    assert not workspace.find_files_with("219-09", "13900001111", "@b.org", "@d.org")


def write_labelled_parquet(workspace, name, class_names):
    features = {"label": {"names": class_names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"text": [name], "label": [0]}, metadata=metadata)
    pq.write_table(table, workspace.inputs / f"{name}.parquet")
    return features


@pytest.mark.slow
def test_class_names_are_kept_until_two_files_disagree(workspace):
    features = write_labelled_parquet(workspace, "first", ["bad", "good"])
    workspace.run()
    workspace.ingest([{"text": "later", "extra": 1}])
    for path in workspace.store.glob("data/*"):
        assert json.loads(pq.read_schema(path).metadata[b"huggingface"])["info"] == {
            "features": features
        }
    write_labelled_parquet(workspace, "second", ["good", "bad"])
    workspace.run()
    assert all(
        b"huggingface" not in pq.read_schema(path).metadata
        for path in workspace.store.glob("data/*")
    )


def test_redaction_preserves_tool_definitions_and_numbers(workspace):
    tools = [{"name": "f", "parameters": {"address": {"description": "Where", "type": "str"}}}]
    rows = [make_tool_call("f", {"size": size}) | {"tools": tools} for size in (15032385536, "big")]
    answer = '{"mail": "a@b.org", "price": 1.10, "limit": 1e400}'
    workspace.ingest([*rows, make_chat("Show it.", answer)], preset="standard")
    *calls, chat = workspace.export_records()
    assert all(row.items() <= record.items() for row, record in zip(rows, calls, strict=True))
    assert chat["messages"][1]["content"] == answer.replace("a@b.org", "[EMAIL]")


@pytest.mark.parametrize(
    "text", [[{"a": None}], [[{"a": None, "b": None}]], {"a": {"b": None}}, {"a": [{"b": None}]}]
)
def test_all_null_object_in_text_round_trips(workspace, text):
    rows = [{"text": "run 0"}, {"text": text}]
    workspace.ingest(rows)
    assert_export_matches(workspace, rows)
