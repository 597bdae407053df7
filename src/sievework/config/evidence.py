"""Settings of the metrics and the report, and the metrics' names."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field

from sievework.config.section import Lines, Section, Switch


class Bounds(Section):
    min: float | None = Field(default=None, description="The lowest allowed value.")
    max: float | None = Field(default=None, description="The highest allowed value.")

    def contains(self, value: float) -> bool:
        return not (
            (self.min is not None and value < self.min)
            or (self.max is not None and value > self.max)
        )


class Metric(NamedTuple):
    title: str
    needs: str = ""  # the config key that enables it
    healthy: tuple[float | None, float | None] | None = None
    is_percentage: bool = True

    @property
    def bounds(self) -> Bounds:
        minimum, maximum = self.healthy or (None, None)
        return Bounds(min=minimum, max=maximum)

    def format_value(self, value: float) -> str:
        return f"{value:.2%}" if self.is_percentage else f"{round(value, 3):g}"

    def is_disabled(self, config: Mapping[str, Any]) -> bool:
        return bool(self.needs) and not config["metrics"][self.needs.partition(".")[2]]

    def describe_missing_value(self, config: Mapping[str, Any]) -> str:
        """Return the reason why the metric has no value under `config`."""
        return (
            f"set {self.needs}" if self.is_disabled(config) else "the run gave too little to go on"
        )

    def format_bounds(self, bounds: Bounds) -> str:
        limits = (("at least", bounds.min), ("at most", bounds.max))
        return ", ".join(
            f"{prefix} {self.format_value(limit)}" for prefix, limit in limits if limit is not None
        )


METRICS = {
    "duplicate_rate": Metric("Duplicate rate"),
    "duplicate_decay": Metric("Fall in the duplicate rate since the night before"),
    "collisions": Metric("Records that duplicate another source's"),
    "repetition": Metric("5-gram repetition", healthy=(None, 0.008)),
    "valid_length": Metric("Valid lengths", healthy=(0.92, None)),
    "quality": Metric("Mean quality score", is_percentage=False),
    "source_shift": Metric("Shift in the mix of sources"),
    "language_shift": Metric("Shift in the mix of languages"),
    "coherence": Metric("Domain coherence", is_percentage=False),
    "toxicity": Metric("Mean toxicity", "metrics.toxicity", (None, 0.15), False),
    "k_anonymity": Metric("k-anonymity", "metrics.quasi_identifiers", is_percentage=False),
    "entropy": Metric("Semantic redundancy entropy", "metrics.embeddings", is_percentage=False),
    "centrality": Metric("Closeness to the centre", "metrics.embeddings", is_percentage=False),
    "diversity": Metric("Diversity", "metrics.embeddings", is_percentage=False),
    "outliers": Metric("Outliers", "metrics.embeddings"),
    "label_errors": Metric("Likely label errors", "metrics.label"),
    "coverage": Metric("Red-line coverage", "metrics.policies"),
}


def list_unhealthy_metrics(values: Mapping[str, float]) -> list[str]:
    return [
        f"{name} is {metric.format_value(values[name])}; "
        f"healthy is {metric.format_bounds(metric.bounds)}"
        for name, metric in METRICS.items()
        if name in values and not metric.bounds.contains(values[name])
    ]


def _validate_metric_name(name: str) -> str:
    if name not in METRICS:
        raise ValueError(f"{name} is not a metric. The metrics are {', '.join(METRICS)}")
    return name


MetricName = Annotated[str, AfterValidator(_validate_metric_name)]


class Metrics(Section):
    sample: int = Field(
        default=1000,
        ge=10,
        le=100_000,
        description="The number of a run's records to measure. A fifth as many are measured for "
        "each of the largest sources.",
    )
    toxicity: bool = Field(
        default=False, description="Score the sample with the models of `filter.toxicity`."
    )
    embeddings: bool = Field(
        default=False,
        description="Embed the sample with the model of `dedup.semantic`, to measure entropy, "
        "outliers and diversity.",
    )
    label: str | None = Field(
        default=None,
        description="A column of class labels to check for likely errors. Requires the extra "
        "`labels`.",
    )
    quasi_identifiers: Lines = Field(
        default=(),
        description="Columns, such as postcode and birth year, over which the corpus's "
        "k-anonymity is counted.",
    )
    policies: Lines = Field(
        default=(),
        description="Policies to check: `gdpr`, `hipaa`, `glba`, `pci-dss`, `mlps3`, `cn-genai`, "
        "or paths of your own YAML files.",
    )


class Report(Section):
    to: Annotated[str | None, Switch] = Field(
        default=None,
        description="A directory or URL. Each run writes its report there, under the checkpoint's"
        " ID.",
    )
