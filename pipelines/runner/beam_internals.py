"""Uses Beam's internals on the driver, to fuse a pipeline and to merge its metrics.

`beam_harness` is the only other module that uses them.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from functools import cached_property, partial, reduce
from typing import Any, cast

from apache_beam import PCollection, Pipeline
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.metrics import monitoring_infos
from apache_beam.options import pipeline_options
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_runner_api_pb2 as runner_api
from apache_beam.portability.api import metrics_pb2
from apache_beam.runners import common, pipeline_context, pipeline_utils
from apache_beam.runners.portability.fn_api_runner import fn_runner, translations
from apache_beam.runners.runner import PipelineResult, PipelineState
from apache_beam.runners.worker import bundle_processor
from apache_beam.transforms import environments

from sievework.pipelines.runner.graph import (
    COLLECTED_BUFFER,
    IMPULSE_BUFFER,
    Grouping,
    Stage,
    is_grouped,
)

IMPULSE_ELEMENT: bytes = common.ENCODED_IMPULSE_VALUE
_READ_URN, _WRITE_URN = bundle_processor.DATA_INPUT_URN, bundle_processor.DATA_OUTPUT_URN
_RESHUFFLE_URN = common_urns.composites.RESHUFFLE.urn
_RUNNER_URNS = frozenset(
    [common_urns.primitives.FLATTEN.urn, common_urns.primitives.GROUP_BY_KEY.urn, _RESHUFFLE_URN]
)
_UNSUPPORTED_FEATURES = {
    common_urns.requirements.REQUIRES_STATEFUL_PROCESSING.urn: "state and timers",
    common_urns.requirements.REQUIRES_STABLE_INPUT.urn: "stable input",
    common_urns.requirements.REQUIRES_TIME_SORTED_INPUT.urn: "time-sorted input",
    common_urns.primitives.TEST_STREAM.urn: "streaming (TestStream)",
}


class PickledArgument[T]:
    """A large DoFn argument, pickled once. Beam would pickle it many times, each with bzip2."""

    def __init__(self, value: T) -> None:
        self._data = zstd.compress(cloudpickle.dumps(value), 1)

    @cached_property
    def value(self) -> T:
        return cast("T", cloudpickle.loads(zstd.decompress(self._data)))


def fuse_pipeline(
    pipeline: Pipeline, collected_output: PCollection | None = None
) -> tuple[list[Stage], Callable[[bytes], list[Any]]]:
    """Return the sorted stages of `pipeline`, and a decoder for chunks of `collected_output`."""
    type_options = pipeline.options.view_as(pipeline_options.TypeOptions)
    needs_deterministic_keys = not type_options.allow_non_deterministic_key_coders
    pipeline.visit(pipeline_utils.group_by_key_input_visitor(needs_deterministic_keys))
    proto, proto_context = pipeline.to_runner_api(
        return_context=True, default_environment=environments.EmbeddedPythonEnvironment.default()
    )
    _check_features(proto)
    collected_ids = (
        [] if collected_output is None else [proto_context.pcollections.get_id(collected_output)]
    )
    context, beam_stages = translations.create_and_optimize_stages(
        pipeline_utils.merge_common_environments(proto),
        phases=[
            partial(_add_collector_stages, collected_ids),
            translations.annotate_downstream_side_inputs,
            translations.fix_side_input_pcoll_coders,
            translations.pack_combiners,
            translations.lift_combiners,
            _replace_reshuffles,
            _expand_splittable_dofns,
            translations.expand_gbk,
            translations.sink_flattens,
            translations.greedily_fuse,
            translations.read_to_impulse,
            translations.impulse_to_input,
            translations.sort_stages,
            translations.add_impulse_to_dangling_transforms,
            translations.populate_data_channel_coders,
        ],
        known_runner_urns=_RUNNER_URNS,
    )
    stages = [_convert_stage(stage, context) for stage in beam_stages]

    def decode_chunk(chunk: bytes) -> list[Any]:
        return [element.value for element in coder.decode_all(chunk)]

    if collected_ids:
        coders = pipeline_context.PipelineContext(context.components).coders
        coder = coders[context.data_channel_coders[collected_ids[0]]].get_impl()
    return stages, decode_chunk


def _check_features(proto: runner_api.Pipeline) -> None:
    """Raise `NotImplementedError` if the pipeline `proto` needs a feature that the runner lacks."""
    transforms = proto.components.transforms.values()
    urns = {*proto.requirements, *(transform.spec.urn for transform in transforms)}
    if features := sorted(name for urn, name in _UNSUPPORTED_FEATURES.items() if urn in urns):
        raise NotImplementedError(f"This batch runner does not support {' or '.join(features)}.")


def _add_collector_stages(
    pcollection_ids: list[str],
    stages: list[translations.Stage],
    _context: translations.TransformContext,
) -> Iterator[translations.Stage]:
    """Add a stage that writes each of `pcollection_ids` to `COLLECTED_BUFFER`."""
    yield from stages
    for pcollection_id in pcollection_ids:
        spec = runner_api.FunctionSpec(urn=_WRITE_URN, payload=COLLECTED_BUFFER.encode())
        transform = runner_api.PTransform(
            unique_name=COLLECTED_BUFFER, inputs={"in": pcollection_id}, spec=spec
        )
        yield translations.Stage(COLLECTED_BUFFER, [transform])


def _replace_reshuffles(
    stages: list[translations.Stage], _context: translations.TransformContext
) -> Iterator[translations.Stage]:
    """Turn each Reshuffle into a stage boundary, which spreads elements without a GroupByKey."""
    for stage in stages:
        transform = stage.transforms[0]
        if transform.spec.urn == _RESHUFFLE_URN:
            transform.spec.CopyFrom(runner_api.FunctionSpec(urn=bundle_processor.IDENTITY_DOFN_URN))
            del transform.subtransforms[:]
            stage.forced_root, stage.environment = True, None
        yield stage


def _expand_splittable_dofns(
    stages: list[translations.Stage], context: translations.TransformContext
) -> Iterator[translations.Stage]:
    """Run Beam's `expand_sdf` without its Reshuffle, since it already adds a stage boundary."""
    context.known_runner_urns -= {_RESHUFFLE_URN}
    return cast("Iterator[translations.Stage]", translations.expand_sdf(stages, context))


def _convert_stage(stage: translations.Stage, context: translations.TransformContext) -> Stage:
    """Convert Beam's `stage` into a `Stage` that a worker can run without the pipeline."""
    components = context.components
    input_buffer, output_buffers, grouping = "", {}, None
    for transform in stage.transforms:
        if transform.spec.urn not in (_READ_URN, _WRITE_URN):
            continue
        buffer = transform.spec.payload.decode()
        (pcollection_id,) = (transform.inputs or transform.outputs).values()
        port = fn_api.RemoteGrpcPort(coder_id=context.data_channel_coders[pcollection_id])
        transform.spec.payload = port.SerializeToString()
        if transform.spec.urn == _WRITE_URN:
            output_buffers[transform.unique_name] = buffer
            continue
        is_impulse = buffer == translations.IMPULSE_BUFFER.decode()
        input_buffer = IMPULSE_BUFFER if is_impulse else buffer
        if is_grouped(buffer):
            _, _, group_transform_id = buffer.partition(":")
            (input_id,) = components.transforms[group_transform_id].inputs.values()
            windowing_id = components.pcollections[input_id].windowing_strategy_id
            grouping = Grouping(context.data_channel_coders[input_id], windowing_id)
    descriptor = fn_api.ProcessBundleDescriptor(
        id=uuid.uuid4().hex,
        transforms={transform.unique_name: transform for transform in stage.transforms},
        pcollections=dict(components.pcollections),
        coders=dict(components.coders),
        windowing_strategies=dict(components.windowing_strategies),
        environments=dict(components.environments),
    )
    hints = components.environments[stage.environment].resource_hints if stage.environment else {}
    return Stage(
        id=descriptor.id,
        name=stage.transforms[len(stage.transforms) // 2].unique_name,
        descriptor=descriptor.SerializeToString(),
        input_buffer=input_buffer,
        side_inputs={
            get_buffer_id(side_input_id): context.data_channel_coders[side_input_id]
            for side_input_id in stage.side_inputs()
        },
        output_buffers=output_buffers,
        resources=_to_ray_resources(hints),
        grouping=grouping,
    )


def get_buffer_id(pcollection_id: str) -> str:
    return str(translations.create_buffer_id(pcollection_id).decode())


def _to_ray_resources(hints: Mapping[str, bytes]) -> dict[str, float]:
    """Convert Beam's resource `hints` into the options of a Ray task."""
    urns = common_urns.resource_hints
    resources = {"num_cpus": float(hints.get(urns.CPU_COUNT.urn, 1))}
    if urns.MIN_RAM_BYTES.urn in hints:
        resources["memory"] = float(hints[urns.MIN_RAM_BYTES.urn])
    if urns.ACCELERATOR.urn in hints:
        fields = (field.partition(":") for field in hints[urns.ACCELERATOR.urn].decode().split(";"))
        resources["num_gpus"] = float({key: value for key, _, value in fields}.get("count", 1))
    return resources


def make_pipeline_result(metrics: Mapping[str, list[bytes]]) -> PipelineResult:
    """Return a successful result. `metrics` has each stage's serialised `MonitoringInfo`s."""
    infos_by_stage = {}
    for stage_id, encoded_infos in metrics.items():
        infos_by_metric = defaultdict(list)
        for info in map(metrics_pb2.MonitoringInfo.FromString, encoded_infos):
            infos_by_metric[monitoring_infos.to_key(info)].append(info)
        infos_by_stage[stage_id] = [
            _merge_metric(metric_infos) for metric_infos in infos_by_metric.values()
        ]
    return fn_runner.RunnerResult(PipelineState.DONE, infos_by_stage)


def _merge_metric(metric_infos: list[metrics_pb2.MonitoringInfo]) -> metrics_pb2.MonitoringInfo:
    """Merge one metric's `metric_infos`. Beam's `consolidate` supports only the numeric types."""
    merged_info = metric_infos[0]
    if monitoring_infos.is_string_set(merged_info):
        strings = set().union(*map(monitoring_infos.extract_string_set_value, metric_infos))
        merged_info.payload = monitoring_infos.user_set_string("", "", list(strings)).payload
    elif monitoring_infos.is_bounded_trie(merged_info):
        tries = map(monitoring_infos.extract_bounded_trie_value, metric_infos)
        merged_trie = reduce(lambda left, right: left.combine(right), tries)
        merged_info.payload = merged_trie.to_proto().SerializeToString()
    else:
        *_, merged_info = monitoring_infos.consolidate(metric_infos)
    return merged_info
