"""SIMD intrinsics for Numba kernels, for the two loops where they save over 5% of a run.

They use LLVM's portable vector types, so they run on any little-endian CPU. None checks bounds.
Each function below receives Numba types, and returns a signature and a code generator. A kernel
calls it without the first parameter.
"""

from collections.abc import Callable, Sequence

from llvmlite import binding, ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

VECTOR_BYTES = 32  # the bytes in one vector
# The permutations that `compute_permuted_minima` holds in registers. More would double its time.
LANE_COUNT = 64 if binding.get_host_cpu_features().get("avx512f") else 32
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_BYTE_VECTOR = ir.VectorType(ir.IntType(8), VECTOR_BYTES)
_INT32_VECTOR = ir.VectorType(_INT32, LANE_COUNT)

type _Definition = tuple[Signature, Callable[..., ir.Value | None]]


class _Emitter:
    """Wraps an LLVM builder with the operations that the intrinsics share."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def load_value(self, array: ir.Value, offset: ir.Value, value_type: ir.Type) -> ir.Value:
        """Emit an unaligned load of a `value_type` from item `offset` of `array`."""
        pointer = self._get_pointer(array, offset, value_type)
        return self.builder.load(pointer, align=1, typ=value_type)

    def store_value(self, array: ir.Value, offset: ir.Value, value: ir.Value) -> None:
        """Emit an unaligned store of `value` at item `offset` of `array`."""
        self.builder.store(value, self._get_pointer(array, offset, value.type), align=1)

    def _get_pointer(self, array: ir.Value, offset: ir.Value, value_type: ir.Type) -> ir.Value:
        return self.builder.bitcast(self.builder.gep(array.data, [offset]), value_type.as_pointer())


def _broadcast_constant(vector: ir.Value, value: int) -> ir.Constant:
    """Return a constant of the type of `vector`, with `value` in each lane."""
    return ir.Constant(vector.type, [value] * vector.type.count)


def _define_intrinsic(signature: Signature, emit: Callable[..., ir.Value | None]) -> _Definition:
    """Adapt `emit(emitter, *arguments)` to the protocol of Numba's `intrinsic`."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence[ir.Value]
    ) -> ir.Value | None:
        arguments = [
            context.make_array(value_type)(context, builder, value)
            if isinstance(value_type, types.Array)
            else value
            for value_type, value in zip(signature.args, values, strict=True)
        ]
        return emit(_Emitter(builder), *arguments)

    return signature, generate_code


@intrinsic
def count_equal_bytes(
    _: Context, matrix: types.Array, left_offset: types.Integer, right_offset: types.Integer
) -> _Definition:
    """Count the equal bytes in the two vectors at these flat offsets of the contiguous `matrix`."""

    def emit_code(emitter: _Emitter, matrix: ir.Value, *offsets: ir.Value) -> ir.Value:
        builder = emitter.builder
        left, right = (emitter.load_value(matrix, offset, _BYTE_VECTOR) for offset in offsets)
        is_equal = builder.icmp_unsigned("==", left, right)
        return builder.zext(
            builder.ctpop(builder.bitcast(is_equal, ir.IntType(VECTOR_BYTES))), _INT64
        )

    return _define_intrinsic(types.int64(matrix, types.int64, types.int64), emit_code)


@intrinsic
def compute_permuted_minima(
    _: Context,
    minima: types.Array,
    start: types.Integer,
    multipliers: types.Array,
    increments: types.Array,
    hashes: types.Array,
) -> _Definition:
    """Set `minima[i]` to the minimum of `multipliers[i] * hashes + increments[i]`, in uint32.

    One call covers `LANE_COUNT` values of `i`, from `start`.
    """

    def emit_code(
        emitter: _Emitter,
        minima: ir.Value,
        start: ir.Value,
        multipliers: ir.Value,
        increments: ir.Value,
        hashes: ir.Value,
    ) -> None:
        from numba.core import cgutils

        builder = emitter.builder
        multiplier = emitter.load_value(multipliers, start, _INT32_VECTOR)
        increment = emitter.load_value(increments, start, _INT32_VECTOR)
        accumulator = cgutils.alloca_once_value(builder, _broadcast_constant(increment, 0xFFFFFFFF))
        with cgutils.for_range(builder, hashes.nitems) as loop:
            value = emitter.load_value(hashes, loop.index, _INT32)
            first_lane = builder.insert_element(multiplier, value, _INT32(0))
            lane_indices = _broadcast_constant(multiplier, 0)
            all_lanes = builder.shuffle_vector(first_lane, multiplier, lane_indices)
            permuted_hashes = builder.add(builder.mul(all_lanes, multiplier), increment)
            minimum = builder.load(accumulator)
            is_smaller = builder.icmp_unsigned("<", permuted_hashes, minimum)
            builder.store(builder.select(is_smaller, permuted_hashes, minimum), accumulator)
        emitter.store_value(minima, start, builder.load(accumulator))

    signature = types.void(minima, types.int64, multipliers, increments, hashes)
    return _define_intrinsic(signature, emit_code)
