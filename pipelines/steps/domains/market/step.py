"""Repairs report fields, and parses each trade's time, price and volume."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sievework.config import Config
from sievework.pipelines.batch import Batch
from sievework.pipelines.read import fields
from sievework.pipelines.read.batch_builder import quarantine_rows
from sievework.pipelines.steps.domains.market import clock, formats
from sievework.store import arrays


def _map_distinct(values: pa.Array, repair_value: Callable[[str], str | None]) -> pa.Array:
    encoded_values = values.dictionary_encode()
    repaired_values = pa.array(
        map(repair_value, encoded_values.dictionary.to_pylist()), pa.string()
    )
    return repaired_values.take(encoded_values.indices)


def _parse_floats(values: Any, decimal_symbol: str | None) -> pa.Array:
    if not pa.types.is_string(values.type):
        values = (
            values
            if pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
            else fields.cast_to_text(values)
        )
    try:
        if decimal_symbol == "," and pa.types.is_string(values.type):
            raise pa.ArrowInvalid
        numbers = values.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        numbers = _map_distinct(
            values, formats.create_repair_function("decimal(12)", decimal_symbol)
        ).cast(pa.float64())
    return arrays.combine_chunks(pc.if_else(pc.is_finite(numbers), numbers, None))


def parse_market_fields(batch: Batch, config: Config) -> Batch:
    settings, input_rows, decimal_symbol = config.market, batch.rows, None
    assert settings
    if config.normalise and config.normalise.locale:
        from babel.numbers import get_decimal_symbol

        decimal_symbol = get_decimal_symbol(config.normalise.locale)

    def read_utc(field: str) -> pa.Array:
        values = fields.find_column(input_rows, field)
        return clock.to_utc(values, batch.metadata["source"], settings, config.input.day_first)

    def quarantine_invalid(is_invalid: Any, field: str, expected_description: str) -> Batch:
        return quarantine_rows(
            batch,
            input_rows,
            arrays.to_mask(is_invalid),
            "bad_field",
            f"Its {field} is not {expected_description}.",
        )

    is_changed = np.zeros(len(batch), bool)
    for field, format_name in settings.formats.items():
        values = fields.find_column(input_rows, field)
        texts, field_decimal_symbol = (
            fields.cast_to_text(values),
            decimal_symbol if values.type == pa.string() else ".",
        )
        if format_name == "timestamp":
            repaired_values = pc.strftime(
                read_utc(field).cast(pa.timestamp("us", "UTC"), safe=False), "%Y-%m-%dT%H:%M:%SZ"
            )
        else:
            repaired_values = _map_distinct(
                texts, formats.create_repair_function(format_name, field_decimal_symbol)
            )
        has_value = pc.not_equal(pc.utf8_trim_whitespace(texts), "")
        batch = quarantine_invalid(
            pc.and_(has_value, repaired_values.is_null()),
            field,
            f"a valid, unambiguous {format_name}",
        )
        is_changed |= arrays.to_mask(pc.not_equal(texts, repaired_values))
        batch = batch.with_rows(**{field: repaired_values})
    batch = batch.record_change("formats", is_changed & batch.undecided)
    if not (ticks := settings.ticks):
        return batch
    time, symbols = (
        read_utc(ticks.time),
        fields.cast_to_text(fields.find_column(input_rows, ticks.symbol)),
    )
    price, volume = (
        _parse_floats(fields.find_column(input_rows, name), decimal_symbol)
        for name in (ticks.price, ticks.volume)
    )
    batch = quarantine_invalid(pc.equal(symbols.fill_null(""), ""), ticks.symbol, "given")
    batch = quarantine_invalid(time.is_null(), ticks.time, "a time that occurred exactly once")
    batch = quarantine_invalid(price.is_null(), ticks.price, "an unambiguous number")
    batch = quarantine_invalid(volume.is_null(), ticks.volume, "an unambiguous number")
    windows = pc.floor_temporal(time, ticks.window_ms, "millisecond")
    return batch.with_new_columns(_time=time, _window=windows, _price=price, _volume=volume)
