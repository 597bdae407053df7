"""Flags the windows in which a symbol's price or volume deviates from its history."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sievework.config.domains import Ticks
from sievework.pipelines.read import fields
from sievework.pipelines.steps.domains.market.definition import FLAGS
from sievework.store import arrays
from sievework.util.kernels import compile_kernel

_PRICE_MOVE, _VOLUME_SPIKE, _ANOMALOUS_PERIOD = range(len(FLAGS))
_MAX_PERIOD_GAP = 2  # anomalous windows at most this far apart form one period
Floats = NDArray[np.float64]


@compile_kernel
def _flag_price_moves(
    prices: Floats, history_length: int, sigmas: float, is_move: arrays.Mask
) -> None:
    """Set `is_move` for each outlier among the returns of `prices`.

    An outlier is over `sigmas` standard deviations from the mean of the previous
    `history_length` returns.
    """
    returns = np.zeros(len(prices))
    total = sum_of_squares = 0.0
    for index in range(1, len(prices)):
        previous_price = prices[index - 1]
        current_return = returns[index] = (
            (prices[index] - previous_price) / abs(previous_price) if previous_price else 0
        )
        if index > history_length:
            previous_returns = returns[index - history_length : index]
            if index % history_length == 0:  # running sums accumulate rounding errors
                total, sum_of_squares = (
                    previous_returns.sum(),
                    (previous_returns * previous_returns).sum(),
                )
            mean = total / history_length
            variance = (sum_of_squares - total * mean) / (history_length - 1)
            # The running sums only select candidates for the exact check.
            if (current_return - mean) ** 2 > 0.9 * sigmas**2 * variance:
                deviation = previous_returns.std() * np.sqrt(history_length / (history_length - 1))
                is_move[index] = (
                    abs(current_return - previous_returns.mean()) > sigmas * deviation + 1e-12
                )
            total, sum_of_squares = (
                total - previous_returns[0],
                sum_of_squares - previous_returns[0] ** 2,
            )
        total, sum_of_squares = (
            total + current_return,
            sum_of_squares + current_return * current_return,
        )


@compile_kernel
def _flag_volume_spikes(
    volumes: Floats, history_length: int, percentile: float, is_spike: arrays.Mask
) -> None:
    """Set `is_spike` for each volume above `percentile` of the last `history_length` volumes."""
    max_higher_count = history_length - 1 - int((history_length - 1) * percentile / 100)
    for index in range(history_length, len(volumes)):
        previous_volumes, volume, higher_count = (
            volumes[index - history_length : index],
            volumes[index],
            0,
        )
        for offset in range(history_length):
            higher_count += previous_volumes[offset] >= volume
        if higher_count < max_higher_count or higher_count == 0:
            is_spike[index] = True
        elif higher_count == max_higher_count:
            is_spike[index] = volume > np.percentile(previous_volumes, percentile)


@compile_kernel
def _flag_symbol(
    rows: NDArray[np.intp],
    windows: NDArray[np.int64],
    prices: Floats,
    volumes: Floats,
    limits: tuple[int, float, float],
    row_flags: arrays.Mask,
) -> None:
    """Set `row_flags` for `rows`, which are one symbol's trades in time order."""
    history_length, sigmas, percentile = limits
    window_indices, window_count = np.empty(len(rows), np.int64), 0
    last_prices, total_volumes = np.empty(len(rows)), np.zeros(len(rows))
    for index, row in enumerate(rows):
        window_count += index == 0 or windows[row] != windows[rows[index - 1]]
        window_indices[index], last_prices[window_count - 1] = window_count - 1, prices[row]
        total_volumes[window_count - 1] += volumes[row]
    flags = np.zeros((len(FLAGS), window_count), np.bool_)
    is_move, is_spike = flags[_PRICE_MOVE], flags[_VOLUME_SPIKE]
    _flag_price_moves(last_prices[:window_count], history_length, sigmas, is_move)
    _flag_volume_spikes(total_volumes[:window_count], history_length, percentile, is_spike)
    previous_anomaly_index = -_MAX_PERIOD_GAP - 1
    for index in range(window_count):
        if is_move[index] or is_spike[index]:
            if index - previous_anomaly_index <= _MAX_PERIOD_GAP:
                flags[_ANOMALOUS_PERIOD, previous_anomaly_index : index + 1] = True
            flags[_ANOMALOUS_PERIOD, index] |= is_move[index] and is_spike[index]
            previous_anomaly_index = index
    for index, row in enumerate(rows):
        for flag_index in range(len(FLAGS)):
            row_flags[flag_index, row] = flags[flag_index, window_indices[index]]


def flag_anomalies(ticks: pa.Table, settings: Ticks) -> dict[str, arrays.Mask]:
    """Return the `FLAGS` columns. `ticks` is in record order, which breaks ties in time."""
    symbols = fields.cast_to_text(fields.find_column(ticks, settings.symbol)).dictionary_encode()
    codes = arrays.to_numpy(symbols.indices).astype(np.min_scalar_type(len(symbols.dictionary)))
    times, windows = (
        arrays.to_numpy(ticks[name].cast(pa.int64())) for name in ("_time", "_window")
    )
    prices, volumes = (arrays.to_numpy(ticks[name]) for name in ("_price", "_volume"))
    limits = settings.history, float(settings.sigmas), float(settings.percentile)
    flags = np.zeros((len(FLAGS), len(ticks)), bool)
    for rows in np.split(codes.argsort(kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        sorted_rows = rows[times[rows].argsort(kind="stable")]
        _flag_symbol(sorted_rows, windows, prices, volumes, limits, flags)
    return dict(zip(FLAGS, flags, strict=True))
