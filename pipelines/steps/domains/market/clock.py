"""Converts a column of times, in each source's zone, into UTC."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sievework.config.domains import Market
from sievework.errors import UsageError
from sievework.pipelines.read import times
from sievework.store import arrays, columns

UTC = pa.timestamp("ns", "UTC")
_NAIVE_TIMESTAMP = pa.timestamp("ns")
_QUARTER_HOUR_SECONDS = 900


def _parse_times(values: pa.Array, day_first: bool | None) -> tuple[pa.Array, pa.Array]:
    """Parse `values` into zone-aware and naive arrays. Each row is valid in at most one."""
    null_aware_times, null_naive_times = (
        pa.nulls(len(values), UTC),
        pa.nulls(len(values), _NAIVE_TIMESTAMP),
    )
    if pa.types.is_timestamp(values.type):
        return (
            (values.cast(UTC), null_naive_times)
            if values.type.tz
            else (null_aware_times, values.cast(_NAIVE_TIMESTAMP))
        )
    texts = arrays.combine_chunks(columns.to_text(values))
    first_text = next((text.as_py() for text in texts[:100] if text.is_valid), "")
    try:  # a column is nearly always in one format, which Arrow parses a hundred times faster
        if first_text.isdigit():
            numbers = arrays.to_numpy(texts.cast(pa.int64()))
            exponents = times.infer_unit_exponent(numbers)
            is_invalid = ~times.is_unix_time(numbers * 10.0 ** (exponents - 9))
            return pa.array(numbers * 10**exponents, UTC, mask=is_invalid), null_naive_times
        if times.has_zone(first_text):
            return texts.cast(UTC), null_naive_times
        return null_aware_times, texts.cast(_NAIVE_TIMESTAMP)
    except pa.ArrowInvalid:
        encoded_texts = texts.dictionary_encode()
    instants = [
        times.parse_instant(text, day_first) for text in encoded_texts.dictionary.to_pylist()
    ]
    aware_times, naive_times = (
        pa.array(
            [time if has_zone is expects_zone else None for time, has_zone in instants], data_type
        ).take(encoded_texts.indices)
        for expects_zone, data_type in ((True, UTC), (False, _NAIVE_TIMESTAMP))
    )
    return aware_times, naive_times


def to_utc(
    values: pa.Array[Any],
    sources: pa.ChunkedArray[Any],
    settings: Market,
    day_first: bool | None,
) -> pa.Array[Any]:
    """Convert `values` to UTC. An invalid, nonexistent or ambiguous local time becomes null."""
    try:
        aware_times, naive_times = _parse_times(arrays.combine_chunks(values), day_first)
    except times.AmbiguousDateError:
        raise UsageError(f"In a market time, {times.AMBIGUOUS_DATE_MESSAGE}") from None
    is_local, is_valid = (
        arrays.to_mask(naive_times.is_valid()),
        arrays.to_mask(aware_times.is_valid()).copy(),
    )
    nanoseconds = arrays.to_numpy(aware_times.cast(pa.int64())).copy()
    names = arrays.combine_chunks(sources).dictionary_encode()
    source_zones = [
        settings.zones.get(str(name), settings.zone) for name in names.dictionary.to_pylist()
    ]
    for zone in set(source_zones):
        has_zone = np.array([source_zone == zone for source_zone in source_zones])
        rows = np.flatnonzero(is_local & has_zone[names.indices.to_numpy()])
        if not len(rows):
            continue
        if zone is None:
            raise UsageError(
                "Some market times have no zone, and their source has none in market.zones. "
                "Add it there, or set market.zone."
            )
        local_times = arrays.to_numpy(naive_times.cast(pa.int64()))[rows]
        offsets, is_valid[rows] = _get_utc_offsets(local_times, zone)
        nanoseconds[rows] = local_times + offsets
    return pa.array(nanoseconds, UTC, mask=~is_valid)


def _get_utc_offsets(
    local_times: NDArray[np.int64], zone: str
) -> tuple[NDArray[np.int64], arrays.Mask]:
    """Return the nanoseconds to add to each local time, and whether that offset is unique."""
    # Offsets change only at multiples of 15 minutes, so each such interval is looked up once.
    intervals = pa.array(
        local_times // (_QUARTER_HOUR_SECONDS * times.NANOSECONDS_PER_SECOND)
    ).dictionary_encode()
    seconds = arrays.to_numpy(intervals.dictionary) * _QUARTER_HOUR_SECONDS
    starts = pa.array(seconds, pa.timestamp("s")).cast(_NAIVE_TIMESTAMP)

    def convert_starts(choice: Literal["earliest", "latest"]) -> NDArray[np.int64]:
        utc_starts = pc.assume_timezone(starts, zone, ambiguous=choice, nonexistent=choice)
        return arrays.to_numpy(utc_starts.cast(pa.int64()))

    earliest_starts, latest_starts = convert_starts("earliest"), convert_starts("latest")
    offsets, indices = (
        earliest_starts - arrays.to_numpy(starts.cast(pa.int64())),
        intervals.indices.to_numpy(),
    )
    return offsets[indices], (earliest_starts == latest_starts)[indices]
