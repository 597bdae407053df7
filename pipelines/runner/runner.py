"""The runners that users pass to `beam.Pipeline`."""

import shutil
from collections.abc import Generator
from contextlib import closing
from typing import Any

from apache_beam import PCollection, Pipeline
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions
from apache_beam.runners.runner import PipelineResult, PipelineRunner

from sievework.pipelines.runner.beam_internals import (
    IMPULSE_ELEMENT,
    fuse_pipeline,
    make_pipeline_result,
)
from sievework.pipelines.runner.bundle_scheduler import BundleScheduler
from sievework.pipelines.runner.graph import Executor
from sievework.pipelines.runner.inline_executor import InlineExecutor


class StageRunner(PipelineRunner):
    """Fuses a bounded pipeline and runs its stages on an executor."""

    def create_executor(self, options: PipelineOptions) -> Executor:
        raise NotImplementedError

    def run_pipeline(self, pipeline: Pipeline, options: PipelineOptions) -> PipelineResult:
        if options.view_as(StandardOptions).streaming:
            raise NotImplementedError("This batch runner does not support streaming pipelines.")
        stages, _ = fuse_pipeline(pipeline)
        scheduler = BundleScheduler(stages, self.create_executor(options), IMPULSE_ELEMENT)
        for _chunk in scheduler.run_stages():
            pass
        return make_pipeline_result(scheduler.metrics)

    def collect_elements(self, pcollection: PCollection) -> Generator[Any]:
        """Run the pipeline of `pcollection`, and yield its elements as bundles finish."""
        pipeline = pcollection.pipeline
        # Beam creates this directory for every pipeline, and removes it only in `Pipeline.run`.
        shutil.rmtree(pipeline.local_tempdir, ignore_errors=True)
        stages, decode_chunk = fuse_pipeline(pipeline, pcollection)
        scheduler = BundleScheduler(stages, self.create_executor(pipeline.options), IMPULSE_ELEMENT)
        with closing(scheduler.run_stages()) as chunks:
            for chunk in chunks:
                yield from decode_chunk(chunk)


class RayRunner(StageRunner):
    """Uses the Ray that this process has joined, else `RAY_ADDRESS`, else an embedded Ray."""

    def create_executor(self, options: PipelineOptions) -> Executor:
        # Imported here, so that the inline runner does not import Ray.
        from sievework.pipelines.runner.ray_executor import RayExecutor
        from sievework.pipelines.runner.ray_session import connect_to_ray

        connect_to_ray()
        return RayExecutor()


class InlineRunner(StageRunner):
    """Runs the same stages in this process. It honours `--direct_runner_bundle_repeat`."""

    def create_executor(self, options: PipelineOptions) -> Executor:
        return InlineExecutor(options.view_as(DirectOptions).direct_runner_bundle_repeat)
