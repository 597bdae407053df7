"""Measures the market steps against pandas, the terminology dictionary, and the citation check."""

import re
import time
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.cleaning import measure_cleaning_speed
from benchmarks.harness import BenchmarkContext, print_result, time_dedup_run
from benchmarks.peers import with_pandas
from sievework.config import resolve_config
from sievework.pipelines.batch import METADATA_SCHEMA, Batch
from sievework.pipelines.steps.domains.citations import analyze_graph
from sievework.pipelines.steps.domains.market import anomalies
from sievework.pipelines.steps.domains.market.step import parse_market_fields
from sievework.store import columns

ZONES = {"nyse": "America/New_York", "sse": "Asia/Shanghai", "utc": "UTC"}
TRADE_COUNT = 10_000_000
TERM_COUNT = 300_000
_UTC_OFFSET_HOURS = np.array([-5, 8, 0])  # of ZONES, at the start time
_START_MICROSECONDS = 1_772_400_000_000_000  # since the Unix epoch
_MICROSECONDS_PER_HOUR = 3_600_000_000
_ROWS_PER_BATCH = 200_000
_CITATIONS_PER_DOCUMENT = 20
_DOCUMENTS_PER_DAY = 20


def run_suite(context: BenchmarkContext) -> None:
    _measure_market(context)
    _measure_terminology(context)
    for edge_count in (500_000, 5_000_000):
        _measure_citations(edge_count)


def generate_trades(row_count: int, symbol_count: int, seed: int = 0) -> pa.Table:
    """Return random trades in time order. Each `time` is in its source's zone from `ZONES`."""
    generator = np.random.default_rng(seed)
    source_indices = generator.integers(len(ZONES), size=row_count)
    symbol_indices = generator.integers(symbol_count, size=row_count)
    intervals = generator.integers(1, 100_000 // symbol_count, row_count)
    utc_times = _START_MICROSECONDS + np.cumsum(intervals)
    local_times = utc_times + _UTC_OFFSET_HOURS[source_indices] * _MICROSECONDS_PER_HOUR
    symbols = pa.array([f"S{index}" for index in range(symbol_count)])
    return pa.table(
        {
            "source": pa.array(list(ZONES)).take(source_indices),
            "symbol": symbols.take(symbol_indices),
            "time": pa.array(local_times, pa.timestamp("us")).cast(pa.string()),
            "price": (100 + symbol_indices + 0.05 * generator.standard_t(3, row_count)).round(4),
            "volume": generator.lognormal(4, 1, row_count).round(),
        }
    )


def _run_market_steps(table: pa.Table) -> dict[str, Any]:
    """Parse the trades in `table` batch by batch, and return the flag columns by name."""
    config = resolve_config({"market": {"zones": ZONES}})
    assert config.market and config.market.ticks
    parsed_tables = []
    for offset in range(0, len(table), _ROWS_PER_BATCH):
        rows = table.slice(offset, _ROWS_PER_BATCH)
        batch = Batch(rows, columns.conform_table(rows.select(["source"]), METADATA_SCHEMA))
        parsed_tables.append(parse_market_fields(batch, config).rows)
    return anomalies.flag_anomalies(pa.concat_tables(parsed_tables), config.market.ticks)


def _measure_market(context: BenchmarkContext) -> None:
    table = generate_trades(TRADE_COUNT, 100)
    _compare_market_steps(table)
    path = context.work_directory / "trades.parquet"
    pq.write_table(table, path)
    del table  # The run below needs the memory.
    result = time_dedup_run([path], context.reset_path("store"), "--set", f"market.zones={ZONES}")
    print_result(
        "the whole run, with ledger and checkpoint",
        f"{result.seconds:.0f} s, {result.peak_bytes / 1e9:.1f} GB",
    )


def _compare_market_steps(table: pa.Table) -> None:
    _run_market_steps(table.slice(0, 1000))  # compiles the kernels
    frame = table.to_pandas()
    start_time = time.perf_counter()
    expected = with_pandas.flag_trades(frame, ZONES)
    pandas_seconds = time.perf_counter() - start_time
    start_time = time.perf_counter()
    actual = _run_market_steps(table)
    seconds = time.perf_counter() - start_time
    agreement = np.mean(actual["_anomalous_period"] == expected["period"].to_numpy())
    print_result(
        f"market steps, {len(table):,} rows",
        f"{seconds:.1f} s, {pandas_seconds / seconds:.1f}x pandas; {agreement:.4%} agree",
    )


def _measure_terminology(context: BenchmarkContext) -> None:
    sample_path = context.write_sample("*", megabytes=30)
    tokens = re.findall(r"[a-z]{4,}|[\u4e00-\u9fff]{2}", sample_path.read_text())
    candidates = sorted({*map(" ".join, pairwise(tokens)), *tokens})
    terms = np.random.default_rng(0).permutation(candidates)[:TERM_COUNT]
    release_path = context.work_directory / "terms.csv"
    release_path.write_text(
        "concept,term\n" + "".join(f"{index},{term}\n" for index, term in enumerate(terms))
    )
    settings = {
        "preset": "dedup",
        "normalise": False,
        "terms": {"release": str(release_path), "encoder": False},
    }
    speed = measure_cleaning_speed(sample_path, settings)
    print_result(f"dictionary of {len(terms):,} terms", f"{speed:.0f} MB/s")


def _generate_citation_graph(edge_count: int) -> pa.Table:
    document_count = edge_count // _CITATIONS_PER_DOCUMENT
    ids = pa.array(np.arange(document_count)).cast(pa.string())
    cited_ids = ids.take(np.random.default_rng(0).integers(document_count, size=edge_count))
    offsets = pa.array(np.arange(document_count + 1) * _CITATIONS_PER_DOCUMENT, pa.int32())
    days = np.arange(document_count, dtype=np.int32) // _DOCUMENTS_PER_DAY
    dates = pa.array(days).cast(pa.date32())
    return pa.table(
        {
            "id": ids,
            "_cites": pa.ListArray.from_arrays(offsets, cited_ids),
            "_published_from": dates,
            "_published_to": dates,
        }
    )


def _measure_citations(edge_count: int) -> None:
    documents = _generate_citation_graph(edge_count)
    settings = resolve_config({"citations": True}).citations
    assert settings
    analyze_graph(documents.slice(0, 100), settings)  # warm-up
    start_time = time.perf_counter()
    analyze_graph(documents, settings)
    seconds = time.perf_counter() - start_time
    print_result(
        f"citation graph of {edge_count:,} edges",
        f"{seconds:.2f} s, {seconds / edge_count * 1e9:.0f} ns per edge",
    )
