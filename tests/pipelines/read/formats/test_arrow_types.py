import uuid
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import sievework


def write_column(workspace, array, name="x"):
    table = pa.table({"text": [f"row {index}" for index in range(len(array))], name: array})
    pyarrow.feather.write_feather(table, workspace.inputs / "a.arrow")


def test_int96_timestamps_beyond_nanosecond_range_are_preserved(workspace):
    times = [datetime(2024, 3, 5, 1, 2, 3, 4), datetime(9999, 12, 31)]
    for index, time in enumerate(times):
        table = pa.table({"text": [str(index)], "until": [time]})
        pq.write_table(
            table, workspace.inputs / f"{index}.parquet", use_deprecated_int96_timestamps=True
        )
        workspace.run()
    assert workspace.read_column("until") == times


def test_uuid_id_is_formatted_canonically(workspace):
    value = uuid.UUID(int=2**100 + 7)
    write_column(workspace, pa.array([value.bytes], pa.uuid()), "id")
    workspace.run()
    assert workspace.read_column("id") == [str(value)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.RunEndEncodedArray.from_arrays([2], ["a"]), ["a", "a"]),
        (pa.array([["a"], None], pa.list_view(pa.large_string())), [["a"], None]),
        (pa.array([None, [1, 2]], pa.list_(pa.int8(), 2)), [None, [1, 2]]),
        (pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())), [[["k", 1]], []]),
        (pa.array(["a", None]).dictionary_encode(), ["a", None]),
        (pa.array(['{"a": null}', "20.0"], pa.json_()), [{"a": None}, 20.0]),
        (pa.array([b"ab"], pa.binary(2)), ["YWI="]),
        (pa.array([Decimal("1.10")]), ["1.10"]),
        (pa.array([0.5, float("nan")], pa.float16()), [0.5, None]),
        (pa.array([{"a": [{"b": 1}]}, None]), [{"a": [{"b": 1}]}, None]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
@pytest.mark.parametrize("name", ["x", "label"])
def test_column_values_are_preserved_for_each_arrow_layout(workspace, array, expected, name):
    write_column(workspace, array, name)
    workspace.run(preset="standard")
    assert [record.get(name) for record in workspace.export_records()] == expected


@pytest.mark.parametrize(
    "array",
    [
        pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])]),
        pa.array([[(1, 2, 3)]], pa.list_(pa.month_day_nano_interval())),
    ],
    ids=["union", "interval"],
)
def test_type_unsupported_by_parquet_is_refused_with_column_name(workspace, array):
    write_column(workspace, array, "odd")
    with pytest.raises(sievework.UsageError, match=r"column `odd` of .*a\.arrow"):
        workspace.run()
