from datetime import UTC, datetime

import pytest
from support import Workspace, clean_record

import sievework
from benchmarks.domains import ZONES, generate_trades
from benchmarks.peers import with_pandas

PANDAS_COLUMN_BY_FLAG = {
    "_price_move": "move",
    "_volume_spike": "spike",
    "_anomalous_period": "period",
}
TRADE = {"source": "nyse", "symbol": "A", "price": 1, "volume": 1, "text": None}


@pytest.mark.slow
def test_flags_match_pandas_for_any_arrival_order(tmp_path):
    table = generate_trades(6000, 3)
    expected, rows = with_pandas.flag_trades(table.to_pandas(), ZONES), table.to_pylist()
    workspace = Workspace(tmp_path, market={"zones": ZONES}, tuning={"batch_bytes": 150_000})

    def assert_flags_match(order, expected):
        for flag_column, pandas_column in PANDAS_COLUMN_BY_FLAG.items():
            assert (
                workspace.read_column(flag_column) == expected[pandas_column].iloc[order].tolist()
            )
        is_tagged = [bool(row["tags"]) for row in workspace.read_ledger()]
        assert (
            is_tagged
            == expected[list(PANDAS_COLUMN_BY_FLAG.values())].any(axis=1).iloc[order].tolist()
        )

    order = [*range(2500), *range(3000, 6000), *range(2500, 3000)]  # the third run has late trades
    for start, end in ((0, 2500), (3000, 6000), (2500, 3000)):
        workspace.ingest(rows[start:end])
    assert expected["period"].sum() > 10
    assert_flags_match(order, expected)
    workspace.verify()
    sievework.rollback(1, workspace.store)
    assert_flags_match(order[:2500], with_pandas.flag_trades(table[:2500].to_pandas(), ZONES))
    workspace.run(mode="full")
    assert_flags_match(order, expected)


@pytest.mark.parametrize(
    "time",
    [
        "2026-07-01 09:30:00.074",
        "2026-07-01T21:30:00.074+08:00",
        "Jul 1, 2026 9:30:00.074 AM",
        1782912600074,
        "1782912600.074",
    ],
)
def test_timestamps_are_converted_to_utc_windows(time):
    row = clean_record(TRADE | {"time": time}, "dedup", {"market.zones": ZONES}).columns
    assert row["_time"] == datetime(2026, 7, 1, 13, 30, 0, 74_000, UTC)
    assert row["_window"] == datetime(2026, 7, 1, 13, 30, 0, 50_000, UTC)


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"time": "2026-11-01 01:30:00"},
        {"time": "2026-03-08 02:30:00"},
        {"time": "soon"},
        {"time": 20260701},
        {"price": "1,234"},
        {"volume": "NaN"},
        {"symbol": ""},
    ],
)
def test_ambiguous_or_invalid_trade_is_quarantined(invalid_fields):
    record = clean_record(
        TRADE | {"time": "2026-07-01 09:30"} | invalid_fields, "dedup", {"market.zones": ZONES}
    )
    assert (record.verdict, record.detail.split()[1]) == ("quarantined", next(iter(invalid_fields)))


def test_local_time_without_zone_stops_the_run():
    with pytest.raises(sievework.UsageError, match=r"market\.zones"):
        clean_record(TRADE | {"time": "2026-07-01 09:30"}, "dedup", {"market": True})


@pytest.mark.slow
def test_equal_trades_are_kept_and_reread_file_adds_no_duplicates(tmp_path):
    workspace, line = (
        Workspace(tmp_path, "standard", market={"zone": "UTC"}),
        "A,2026-07-01 09:30,1,5\n",
    )
    workspace.write_file("a.csv", "Symbol,Time,Price,Volume\n" + line * 2)
    assert workspace.run().kept == 2
    workspace.write_file("a.csv", "symbol,time,price,volume\n" + line * 3)
    assert workspace.run().records == 3


@pytest.mark.parametrize(
    "field_type, raw_value, expected",
    [
        ("isin", " us-0378331005", "US0378331005"),
        ("isin", "US0378331006", None),
        ("lei", "2138 00ku d8la jwsq 9d15", "213800KUD8LAJWSQ9D15"),
        ("lei", "213800KUD8LAJWSQ9D16", None),
        ("currency", "rmb", "CNY"),
        ("currency", "$", None),
        ("currency", "GBp", None),
        ("decimal(2)", "1.234,5", "1234.50"),
        ("decimal(2)", "(1,234.565)", "-1234.57"),
        ("decimal(2)", 2.675, "2.68"),
        ("decimal(2)", "1,234", None),
        ("timestamp", "2026-07-01 21:30+08:00", "2026-07-01T13:30:00.000000Z"),
    ],
)
def test_report_fields_are_normalized_or_quarantined(field_type, raw_value, expected):
    record = clean_record(
        {"field": raw_value},
        "dedup",
        {"market": {"ticks": False, "formats": {"field": field_type}}},
    )
    assert (record.columns["field"], record.verdict) == (
        expected,
        "kept" if expected else "quarantined",
    )
