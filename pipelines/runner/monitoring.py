"""Publishes a run's metrics through Ray's Prometheus exporter."""

import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

import ray
from ray.util.metrics import Gauge

_REPORT_INTERVAL_SECONDS = 2


class MetricSample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float

    @property
    def series_key(self) -> tuple[str, ...]:
        return self.name, *self.labels.values()


class _MetricsActor:
    """Keeps reporting each store's latest samples, since a run may end before the next scrape."""

    def __init__(self) -> None:
        self._samples_by_store: dict[str, list[MetricSample]] = {}
        threading.Thread(target=self._report_samples, daemon=True).start()

    def post(self, store: str, samples: list[MetricSample]) -> None:
        """Replace the samples of `store`. Detached actors of earlier releases have this name."""
        series_keys = {sample.series_key for sample in samples}
        # A series that the new run lacks is zeroed, or the exporter would repeat its last value.
        stale_samples = [
            sample._replace(value=0)
            for sample in self._samples_by_store.get(store, [])
            if sample.series_key not in series_keys
        ]
        # The reporting thread iterates over the dictionary, so it is replaced and not mutated.
        self._samples_by_store = self._samples_by_store | {store: [*samples, *stale_samples]}

    def _report_samples(self) -> None:
        gauges: dict[str, Gauge] = {}
        while True:
            for store, samples in self._samples_by_store.items():
                for name, labels, value in samples:
                    if name not in gauges:
                        gauges[name] = Gauge(f"sievework_{name}", name, ("store", *labels))
                    gauges[name].set(value, {"store": store, **labels})
            time.sleep(_REPORT_INTERVAL_SECONDS)


def publish_samples(store: str, samples: Iterable[MetricSample]) -> None:
    """Send `samples` to the cluster's detached metrics actor, which is started if necessary."""
    actor_class = ray.remote(num_cpus=0, max_restarts=-1)(_MetricsActor).options(
        name="sievework-metrics", namespace="sievework", lifetime="detached", get_if_exists=True
    )
    ray.get(actor_class.remote().post.remote(store, list(samples)), timeout=60)
