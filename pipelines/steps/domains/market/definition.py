"""Declares the market steps. Their implementations are imported on first use."""

from functools import partial

import pyarrow as pa

from sievework.config import Config
from sievework.config.domains import Market, Ticks
from sievework.pipelines.batch import Batch
from sievework.pipelines.read.requirements import InputRequirements
from sievework.pipelines.steps.base import Corpus, CorpusStep, Step
from sievework.pipelines.steps.domains.flags import compute_flag_overlay
from sievework.pipelines.steps.overlay import Overlay

FLAGS = ("_price_move", "_volume_spike", "_anomalous_period")


class MarketStep(Step[Market]):
    """Repairs report fields, and adds each trade's UTC time, window, price and volume."""

    key = "market"
    rewrites_text = True
    adds_columns = True

    def apply(self, batch: Batch) -> Batch:
        from sievework.pipelines.steps.domains.market.step import parse_market_fields

        return parse_market_fields(batch, self.config)

    def get_input_requirements(self) -> InputRequirements:
        ticks = self.settings.ticks
        tick_fields = (ticks.symbol, ticks.time, ticks.price, ticks.volume) if ticks else ()
        # A trade without an id is identified by its line number.
        return InputRequirements(
            required_fields=tuple(filter(None, (*self.settings.formats, *tick_fields))),
            needs_line_numbers=True,
        )


class MarketAnomalyStep(CorpusStep[Ticks]):
    """Flags the windows in which a symbol's price or volume is anomalous."""

    key = "market"

    @classmethod
    def get_settings(cls, config: Config) -> Ticks | None:
        return config.market.ticks if config.market else None

    def get_added_columns(self) -> pa.Schema:
        return pa.schema(dict.fromkeys(FLAGS, pa.bool_()))

    def compute_overlay(self, corpus: Corpus) -> Overlay:
        from sievework.pipelines.steps.domains.market.anomalies import flag_anomalies

        input_fields = [self.settings.symbol, "_time", "_window", "_price", "_volume"]
        return compute_flag_overlay(
            corpus, input_fields, FLAGS, partial(flag_anomalies, settings=self.settings)
        )
