"""The Beam pipelines of a run: prepare, embed, and deduplicate and write.

They are separate because deduplication needs the order of all records, which is known only when
all tasks are prepared.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from sievework.errors import SieveworkError
from sievework.pipelines.read.splits import Task
from sievework.pipelines.runner import InlineRunner, RayRunner
from sievework.pipelines.runner.beam_internals import PickledArgument
from sievework.pipelines.runner.engines import EngineName
from sievework.pipelines.stages.context import RunContext
from sievework.pipelines.stages.deduplicate import deduplicate_records
from sievework.pipelines.stages.embed import EmbedTask, execute_embed_task, plan_embed_tasks
from sievework.pipelines.stages.measure import measure_run
from sievework.pipelines.stages.prepare import Preparation
from sievework.pipelines.stages.staging import TaskManifest
from sievework.pipelines.stages.write import SavedState, execute_write_task
from sievework.pipelines.stages.write_plan import WriteTask, plan_write_tasks
from sievework.pipelines.write.file_groups import FileGroupWriter, WriteResult
from sievework.store.model import RunMetrics

_WriteOutput = WriteResult | SavedState


def prepare_tasks(
    engine_name: EngineName, preparation: Preparation, tasks: Sequence[Task]
) -> Iterator[TaskManifest]:
    """Read, clean and stage `tasks`, and yield their manifests in order of completion."""
    manifests = (
        _create_pipeline(engine_name)
        | "Start" >> beam.Impulse()
        # `Any` makes Beam pickle each task, and not derive a coder from its type.
        | "List tasks"
        >> beam.FlatMap(_enumerate_tasks, PickledArgument(tasks)).with_output_types(Any)
        | "Distribute tasks" >> beam.Reshuffle()
        | "Prepare task" >> beam.Map(_prepare_task, preparation)
    )
    return _collect_elements(manifests)


def embed_records(engine_name: EngineName, context: RunContext, use_gpu: bool) -> Iterator[int]:
    """Stage the vectors of the new records, and yield the row count of each finished batch."""
    pickled_context = PickledArgument(context)
    resource_hints = {"accelerator": "type:any;count:1"} if use_gpu else {}
    row_counts = (
        _create_pipeline(engine_name)
        | "Start" >> beam.Impulse()
        | "Plan embed tasks" >> beam.FlatMap(_plan_embed_tasks, pickled_context)
        | "Distribute tasks" >> beam.Reshuffle()
        | "Embed batch"
        >> beam.Map(_execute_embed_task, pickled_context, use_gpu).with_resource_hints(
            **resource_hints
        )
    )
    return _collect_elements(row_counts)


def deduplicate_and_write(
    engine_name: EngineName, context: RunContext, writer: FileGroupWriter
) -> Iterator[WriteResult | SavedState | RunMetrics]:
    """Yield a `WriteResult` for each written file group, one `SavedState` and one `RunMetrics`."""
    pickled_context = PickledArgument(context)
    sources = list(writer.sampler.source_rates) if writer.sampler else []
    outputs = (
        _create_pipeline(engine_name)
        | "Start" >> beam.Impulse()
        | "Deduplicate records" >> beam.FlatMap(_deduplicate_and_plan_writes, pickled_context)
        | "Distribute tasks" >> beam.Reshuffle()
        | "Write files" >> beam.Map(_execute_write_task, pickled_context, writer)
    )
    # The outputs are not split by tag: the `SavedState` keeps the combiner's input non-empty when
    # no file group is written, and a default value for that case would add a stage.
    combiner = beam.CombineGlobally(_MetricsCombiner(pickled_context, sources)).without_defaults()
    metrics = outputs | "Compute metrics" >> combiner
    outputs_without_samples = outputs | "Drop samples" >> beam.Map(_drop_sample)
    return _collect_elements((outputs_without_samples, metrics) | beam.Flatten())


def _enumerate_tasks(
    _impulse: bytes, tasks: PickledArgument[Sequence[Task]]
) -> Iterable[tuple[int, Task]]:
    return enumerate(tasks.value)


def _prepare_task(indexed_task: tuple[int, Task], preparation: Preparation) -> TaskManifest:
    task_index, task = indexed_task
    return preparation.prepare_task(task_index, task)


def _plan_embed_tasks(_impulse: bytes, context: PickledArgument[RunContext]) -> Iterable[EmbedTask]:
    return plan_embed_tasks(context.value)


def _execute_embed_task(
    task: EmbedTask, context: PickledArgument[RunContext], use_gpu: bool
) -> int:
    return execute_embed_task(task, context.value.records, use_gpu)


def _deduplicate_and_plan_writes(
    _impulse: bytes, context: PickledArgument[RunContext]
) -> Iterable[WriteTask]:
    result = deduplicate_records(context.value.records, context.value.shards)
    return plan_write_tasks(context.value, result)


def _execute_write_task(
    task: WriteTask, context: PickledArgument[RunContext], writer: FileGroupWriter
) -> _WriteOutput:
    return execute_write_task(task, context.value, writer)


def _drop_sample(output: _WriteOutput) -> _WriteOutput:
    return output._replace(sample=None) if isinstance(output, WriteResult) else output


class _MetricsCombiner(beam.CombineFn):
    """Computes the metrics on a worker, so that the sampled texts never reach the driver."""

    def __init__(self, context: PickledArgument[RunContext], sources: Sequence[str]) -> None:
        self._context, self._sources = context, sources

    def create_accumulator(self) -> list[WriteResult]:
        return []

    def add_input(self, results: list[WriteResult], output: _WriteOutput) -> list[WriteResult]:
        return [*results, output] if isinstance(output, WriteResult) else results

    def merge_accumulators(self, accumulators: Iterable[list[WriteResult]]) -> list[WriteResult]:
        return [result for results in accumulators for result in results]

    def extract_output(self, results: list[WriteResult]) -> RunMetrics:
        return measure_run(self._context.value, results, self._sources)


def _create_pipeline(engine_name: EngineName) -> beam.Pipeline:
    runner = RayRunner() if engine_name == "ray" else InlineRunner()
    return beam.Pipeline(runner=runner, options=PipelineOptions([], pipeline_type_check=False))


def _collect_elements(collection: beam.PCollection) -> Iterator[Any]:
    """Run the pipeline of `collection` and yield its elements. Undo Beam's wrapping of errors."""
    runner: RayRunner | InlineRunner = collection.pipeline.runner
    try:
        with closing(runner.collect_elements(collection)) as elements:
            yield from elements
    except SieveworkError as error:
        # Beam appends the name of the failed transform to the message.
        raise type(error)(str(error).rpartition(" [while running")[0] or str(error)) from None
    except RuntimeError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise
