"""Uses Beam's internals on a worker, to run one bundle of a fused stage."""

import atexit
import contextlib
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from apache_beam.coders import Coder, coder_impl
from apache_beam.metrics import monitoring_infos
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_runner_api_pb2 as runner_api
from apache_beam.runners import common, pipeline_context
from apache_beam.runners.portability.fn_api_runner import execution
from apache_beam.runners.worker import bundle_processor, statesampler

from sievework.pipelines.runner.beam_internals import get_buffer_id
from sievework.pipelines.runner.chunks import ChunkWriter
from sievework.pipelines.runner.graph import BundleResult, Partitioning, Stage, is_grouped
from sievework.pipelines.runner.log_filters import suppress_logs

type _SideInputIndex = dict[tuple[bytes, bytes], bytes]  # (key, window) -> encoded values

_MAX_CACHED_HARNESSES = 8
_harnesses: dict[str, _Harness] = {}  # by stage id, least recently used first


def run_bundle(
    stage: Stage,
    partitioning: Partitioning,
    chunks: Iterable[bytes],
    side_chunks: Mapping[str, Iterable[bytes]],
    emit_chunk: Callable[[bytes], None],
) -> BundleResult:
    """Run `stage` on `chunks` in this process, which caches recent stages' harnesses."""
    # Beam logs a DoFn's exception and also raises it. The caller decides what users see.
    with suppress_logs(logging.getLogger(common.__name__), lambda record: bool(record.exc_info)):
        harness = _harnesses.pop(stage.id, None) or _Harness(stage)
        try:
            result = harness.process_bundle(
                _BundleIo(partitioning, chunks, side_chunks, emit_chunk, destinations=[])
            )
        except BaseException:
            with contextlib.suppress(Exception):
                harness.shutdown()
            raise
        _harnesses[stage.id] = harness
        if len(_harnesses) > _MAX_CACHED_HARNESSES:
            _harnesses.pop(next(iter(_harnesses))).shutdown()
        return result


@atexit.register
def shut_down_harnesses() -> None:
    """Tear down the DoFns of all cached stages."""
    while _harnesses:
        _, harness = _harnesses.popitem()
        harness.shutdown()


class _BundleIo(NamedTuple):
    """The inputs and outputs of one bundle."""

    partitioning: Partitioning
    chunks: Iterable[bytes]
    side_chunks: Mapping[str, Iterable[bytes]]
    emit_chunk: Callable[[bytes], None]
    destinations: list[tuple[str, int]]  # see `BundleResult`


class _ChunkOutputStream(coder_impl.create_OutputStream):
    """Passes elements to `writer`. Beam calls `maybe_flush` at the end of each element."""

    writer: ChunkWriter

    def maybe_flush(self) -> None:
        self.writer.add_element(self.get())
        self._clear()

    def close(self) -> None:
        self.writer.close()


class _Harness:
    """A stage's reusable bundle processor, and that processor's data channel and state handler."""

    _io: _BundleIo  # set only during `process_bundle`

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._descriptor = fn_api.ProcessBundleDescriptor.FromString(stage.descriptor)
        self._context = pipeline_context.PipelineContext(self._descriptor)
        self._side_input_indices: dict[tuple[str, str], _SideInputIndex] = {}
        if not RuntimeValueProvider.runtime_options:
            RuntimeValueProvider.set_runtime_options({})
        self._processor = bundle_processor.BundleProcessor(
            frozenset(), self._descriptor, self, self
        )
        # The sampler's thread only times steps, and stopping it delays each bundle by up to 0.2 s.
        # The sampler must still be the current tracker, through which metrics find their step.
        sampler = self._processor.state_sampler
        sampler.start = partial(statesampler.set_current_tracker, sampler)
        sampler.stop = partial(statesampler.set_current_tracker, None)

    def process_bundle(self, bundle_io: _BundleIo) -> BundleResult:
        self._io = bundle_io
        with warnings.catch_warnings(record=True) as caught_warnings:
            residuals, needs_finalization = self._processor.process_bundle("bundle")
        if needs_finalization:
            self._processor.finalize_bundle()
        metrics = [
            info.SerializeToString()
            for info in self._processor.monitoring_infos()
            if monitoring_infos.is_user_monitoring_info(info)
        ]
        self._processor.reset()
        del self._io  # a cached harness must not keep the input in memory
        return BundleResult(
            bundle_io.destinations,
            [residual.application.element for residual in residuals],
            metrics,
            [(str(warning.message), warning.category) for warning in caught_warnings],
        )

    def shutdown(self) -> None:
        self._processor.shutdown()

    # Beam calls the next four methods.

    def create_data_channel(self, *_args: object) -> _Harness:
        return self

    def input_elements(
        self, _instruction_id: str, transform_ids: Sequence[str]
    ) -> Iterator[fn_api.Elements.Data]:
        chunks = self._io.chunks
        if grouping := self._stage.grouping:
            chunks = grouping_buffer = execution.GroupingBuffer(
                self._context.coders[grouping.coder_id],
                self._get_port_coder(transform_ids[0]),
                self._context.windowing_strategies[grouping.windowing_id],
            )
            for chunk in self._io.chunks:
                grouping_buffer.append(chunk)
        for chunk in chunks:
            yield fn_api.Elements.Data(transform_id=transform_ids[0], data=chunk)

    def output_stream(self, _instruction_id: str, transform_id: str) -> _ChunkOutputStream:
        buffer = self._stage.output_buffers[transform_id]

        def emit_chunk(partition: int, chunk: bytes) -> None:
            self._io.destinations.append((buffer, partition))
            self._io.emit_chunk(chunk)

        get_key = (
            _make_key_getter(self._get_port_coder(transform_id)) if is_grouped(buffer) else None
        )
        stream = _ChunkOutputStream()
        stream.writer = ChunkWriter(self._io.partitioning, get_key, emit_chunk)
        return stream

    def blocking_get(self, state_key: fn_api.StateKey, coder: coder_impl.CoderImpl) -> list[Any]:
        request = getattr(state_key, state_key.WhichOneof("type"))
        side_input = request.transform_id, request.side_input_id
        if side_input not in self._side_input_indices:
            self._side_input_indices[side_input] = self._index_side_input(*side_input)
        index = self._side_input_indices[side_input]
        encoded_values = index.get((getattr(request, "key", b""), request.window), b"")
        return list(coder.decode_all(encoded_values))

    def _get_port_coder(self, transform_id: str) -> Coder:
        payload = self._descriptor.transforms[transform_id].spec.payload
        return self._context.coders[fn_api.RemoteGrpcPort.FromString(payload).coder_id]

    def _index_side_input(self, transform_id: str, tag: str) -> _SideInputIndex:
        transform = self._descriptor.transforms[transform_id]
        side_input = runner_api.ParDoPayload.FromString(transform.spec.payload).side_inputs[tag]
        buffer = get_buffer_id(transform.inputs[tag])
        coder = self._context.coders[self._stage.side_inputs[buffer]]
        index = execution.WindowGroupingBuffer(side_input.access_pattern, coder)
        for chunk in self._io.side_chunks[buffer]:
            index.append(chunk)
        return {(key, window): values for key, window, values, _ in index.encoded_items()}


def _make_key_getter(coder: Coder) -> Callable[[bytes], bytes]:
    """Return a function from an encoded key-value element to its encoded key."""
    pair_coder, key_coder = coder.get_impl(), coder.key_coder().get_impl()
    return lambda element: key_coder.encode(next(iter(pair_coder.decode_all(element))).value[0])
