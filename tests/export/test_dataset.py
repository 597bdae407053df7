import json

import pytest
import yaml

import sievework


def test_dataset_card_declares_column_added_by_later_run(workspace):
    workspace.ingest([{"id": 1, "text": "one"}])
    workspace.ingest([{"id": 2, "text": "two", "tags": ["a"]}])
    sievework.export(workspace.directory / "out", workspace.store, format="jsonl")
    header = yaml.safe_load((workspace.directory / "out/README.md").read_text().split("---")[1])
    assert {feature.pop("name"): feature for feature in header["dataset_info"]["features"]} == {
        "id": {"dtype": "int64"},
        "text": {"dtype": "string"},
        "tags": {"list": {"dtype": "string"}},
        "_record": {"dtype": "int64"},
    }


def test_dataset_card_points_to_exported_jsonl(workspace, tmp_path):
    workspace.ingest([{"id": "1", "text": "你好", "meta": {"tags": ["x"]}}])
    output_directory = tmp_path / "out"
    sievework.export(output_directory, workspace.store, format="jsonl")
    card = yaml.safe_load((output_directory / "README.md").read_text().split("---")[1])
    (path,) = output_directory.glob(card["configs"][0]["data_files"][0]["path"])
    assert json.loads(path.read_bytes()) == workspace.read_table().to_pylist()[0]


@pytest.mark.parametrize(
    ("directory", "message"), [("in", "not empty"), ("store/data/x", "inside the store")]
)
def test_export_refuses_occupied_directory(workspace, directory, message):
    workspace.ingest(["one"])
    with pytest.raises(sievework.UsageError, match=message):
        sievework.export(workspace.directory / directory, workspace.store)
