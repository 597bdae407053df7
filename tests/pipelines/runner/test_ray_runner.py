"""Properties of `RayRunner` that Beam's test suite does not cover."""

import os

import apache_beam as beam
import pytest

from sievework.pipelines.runner import RayRunner
from sievework.pipelines.runner.beam_internals import fuse_pipeline
from sievework.pipelines.runner.ray_executor import RayExecutor


def test_stage_runs_as_many_bundles_outside_driver(ray_cluster, monkeypatch):
    fetched_chunks = []
    original_fetch = RayExecutor.fetch
    monkeypatch.setattr(
        RayExecutor,
        "fetch",
        lambda *args: fetched_chunks.append(original_fetch(*args)) or fetched_chunks[-1],
    )

    class IdentifyBundle(beam.DoFn):
        def start_bundle(self):
            self.name = os.getpid(), os.urandom(8)

        def process(self, element):
            yield self.name

    runner = RayRunner()
    large_elements = (
        beam.Pipeline(runner=runner) | beam.Create(range(20)) | beam.Map(lambda _: bytes(1 << 20))
    )
    bundle_ids = set(
        runner.collect_elements(large_elements | beam.Reshuffle() | beam.ParDo(IdentifyBundle()))
    )
    assert len(bundle_ids) > 4
    assert os.getpid() not in {process_id for process_id, _ in bundle_ids}
    assert sum(map(len, fetched_chunks)) < 10_000


def test_resource_hint_becomes_ray_resource_request():
    pipeline = beam.Pipeline(runner=RayRunner())
    gpu_transform = beam.Map(abs).with_resource_hints(accelerator="type:any;count:2", min_ram="1GB")
    _ = pipeline | beam.Create([1]) | beam.Reshuffle() | gpu_transform
    stages, _ = fuse_pipeline(pipeline)
    assert {"num_cpus": 1, "num_gpus": 2, "memory": 1e9} in [stage.resources for stage in stages]


def test_streaming_is_refused():
    options = beam.options.pipeline_options.PipelineOptions(["--streaming"])
    with pytest.raises(NotImplementedError, match="streaming"):
        beam.Pipeline(runner=RayRunner(), options=options).run()
