"""Implements the market steps in plain pandas. The tests use it as an independent reference."""

from collections.abc import Mapping

import pandas as pd


def flag_trades(trades: pd.DataFrame, zones: Mapping[str, str], history: int = 200) -> pd.DataFrame:
    """Return `trades` with the columns `utc`, `window`, `move`, `spike` and `period`.

    `zones` maps each source to its time zone. Each window is compared with the previous `history`
    windows of its symbol.
    """
    local_times = pd.to_datetime(trades["time"], format="ISO8601")
    utc_times = pd.concat(
        times.dt.tz_localize(zones[source]).dt.tz_convert("UTC")
        for source, times in local_times.groupby(trades["source"])
    )
    trades = trades.assign(utc=utc_times)
    trades["window"] = trades["utc"].dt.floor("50ms")
    window_groups = trades.sort_values("utc", kind="stable").groupby(["symbol", "window"])
    windows = window_groups.agg(price=("price", "last"), volume=("volume", "sum"))
    flags = windows.groupby("symbol", group_keys=False).apply(_flag_windows, history)
    return trades.join(flags, on=["symbol", "window"])


def _flag_windows(windows: pd.DataFrame, history: int) -> pd.DataFrame:
    """Return the three flags for the `windows` of one symbol."""
    returns, volumes = windows["price"].pct_change(), windows["volume"]
    rolling_returns = returns.shift().rolling(history)
    is_move = (returns - rolling_returns.mean()).abs() > 3 * rolling_returns.std()
    is_spike = volumes > volumes.shift().rolling(history).quantile(0.995)
    is_flagged = is_move | is_spike

    def shift_flags(offset: int) -> pd.Series:
        return is_flagged.shift(offset, fill_value=False)

    has_flagged_neighbour = shift_flags(-2) | shift_flags(-1) | shift_flags(1) | shift_flags(2)
    is_between_flags = shift_flags(-1) & shift_flags(1)
    is_period = (is_move & is_spike) | (is_flagged & has_flagged_neighbour) | is_between_flags
    return pd.DataFrame({"move": is_move, "spike": is_spike, "period": is_period})
