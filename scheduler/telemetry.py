"""Reports to the user's monitoring: a span for each phase of a run, and metrics at its commit."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sievework.actors.client import Shards
from sievework.errors import SieveworkError, UsageError
from sievework.store.model import Entry

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
SpanFactory = Callable[[str], AbstractContextManager[object]]


@contextmanager
def trace_run(**attributes: str | int) -> Iterator[SpanFactory]:
    """Open the span `run`, and yield a function that starts a child span with `attributes`.

    Nothing is sent unless an OTLP endpoint is set in the environment.
    """
    endpoint_variable = next(filter(os.environ.get, _ENDPOINT_VARIABLES), None)
    if endpoint_variable is None:
        yield lambda _: nullcontext()
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise UsageError(
            f"{endpoint_variable} needs the extra `cluster`: pip install '.[cluster]'."
        ) from None
    provider = TracerProvider(resource=Resource.create({"service.name": "sievework"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("sievework")

    def start_span(name: str) -> AbstractContextManager[object]:
        return tracer.start_as_current_span(name, attributes=attributes, record_exception=False)

    try:
        with start_span("run"):
            yield start_span
    finally:
        provider.shutdown()


def publish_run_metrics(
    store_url: str, entry: Entry, bytes_per_second: float, shards: Shards
) -> None:
    """Publish the counts of `entry` and the shards' statistics. A failure is only logged."""
    import ray

    from sievework.pipelines.runner.monitoring import MetricSample, publish_samples

    samples = [
        MetricSample("checkpoint_timestamp_seconds", {}, entry.time.timestamp()),
        MetricSample("corpus_records", {}, entry.records),
        MetricSample("bytes_per_second", {}, bytes_per_second),
        *(
            MetricSample("rows", {"source": source, "reason": reason}, count)
            for source, counts in entry.sources.items()
            for reason, count in {"kept": counts.kept, **counts.reasons}.items()
        ),
        *(
            MetricSample("quarantined_rows", {"source": source}, counts.quarantined)
            for source, counts in entry.sources.items()
        ),
    ]
    try:
        for shard_index, statistics in enumerate(
            shards.call("get_statistics", [()] * shards.count)()
        ):
            labels = {"shard": str(shard_index)}
            samples += [
                MetricSample(name, labels, value) for name, value in statistics._asdict().items()
            ]
        publish_samples(store_url, samples)
    except (ray.exceptions.RayError, SieveworkError) as error:
        logging.getLogger(__name__).warning("Metrics were not published: %s", type(error).__name__)
