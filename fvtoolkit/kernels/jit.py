"""The decorators that compile kernels with Numba, and 64-byte SIMD vectors for their inner loops.

A vector holds several numbers, called lanes, and an operation acts on all lanes at once. These are
LLVM's portable vectors: a CPU with narrower registers, or none, gets the same result from more
instructions. `load` and `store` do not check bounds, so callers must pad their arrays.
"""

import contextlib
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from fvtoolkit.kernels.compiler import Cache, Compiler

BYTES = 64
FLOATS = BYTES // 4

Function = TypeVar("Function", bound=Callable[..., Any])


_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}


def kernel(function: Function) -> Function:
    """Compile a serial function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        compiled._cache = Cache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a function as part of its callers. It cannot allocate or return an array."""
    # Without Numba's run-time library it counts no references, which halves its code.
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


def _allocator(cleared: bool) -> Any:
    @intrinsic
    def allocate(_: Any, shape: Any, dtype: Any) -> Any:
        kind = types.Array(dtype.instance_type, getattr(shape, "count", 1), "C")

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            from numba.np import arrayobj  # slow to import, and needed only for compiling

            sides = arrayobj._parse_shape(context, builder, shape, args[0])
            array = arrayobj._empty_nd_impl(context, builder, kind, sides)
            if cleared:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()

        return kind(shape, dtype), build

    return allocate


# In a kernel these do what NumPy's functions of the same names do, and compile far more quickly.
empty, zeros = _allocator(cleared=False), _allocator(cleared=True)


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
    """Return an array of zeros that starts on a cache line, where vectors load twice as fast."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + BYTES, np.uint8)
    start = -memory.ctypes.data % BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def round_up(value: int, step: int) -> int:
    """Round up to a multiple of `step`."""
    return -(-value // step) * step


class Vector(types.Type):
    """Numba's type for 64 bytes of one scalar type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = signature.args[0]
    first = context.make_array(array)(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    vector = context.get_value_type(Vector(array.dtype))
    return builder.bitcast(builder.gep(first, [index]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read the vector that starts at a flat index of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=1)

    return Vector(array.dtype)(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector at a flat index of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=1)
        return context.get_dummy_value()

    return types.void(array, index, Vector(array.dtype)), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the processor to bring the memory at a flat index into its cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, signature, args), pointer)
        builder.call(function, [address, word(0), word(3), word(1)])  # data, to read and to keep
        return context.get_dummy_value()

    return types.void(array, index), build


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Return a vector with the scalar in every lane."""
    vector = Vector(scalar)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        unset = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(unset, args[0], ir.IntType(32)(0))
        lanes = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)
        return builder.shuffle_vector(first, unset, lanes)

    return vector(scalar), build


@inline
def broadcast(array: np.ndarray, index: int) -> Any:
    """Return a vector with the number at a flat index of a contiguous array in every lane."""
    return splat(array.flat[index])


def _compare_lanes(builder: Any, symbol: str, vector: Vector, args: Any) -> Any:
    floats = isinstance(vector.dtype, types.Float)
    return (builder.fcmp_ordered if floats else builder.icmp_unsigned)(symbol, *args)


def _bits_of(symbol: str) -> Any:
    """Make a function that compares two vectors lane by lane, with the operator `symbol`."""

    @intrinsic
    def compare(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            lanes = _compare_lanes(builder, symbol, left, args)
            bits = builder.bitcast(lanes, ir.IntType(left.lanes))
            return builder.zext(bits, ir.IntType(64))

        return types.int64(left, left), build

    return compare


# Comparisons give an integer with one bit per lane. Integer lanes are taken as unsigned.
above = _bits_of(">")
at_least = _bits_of(">=")


@intrinsic
def where(_: Any, bits: Any, chosen: Any, other: Any) -> Any:
    """Take each lane from `chosen` if its bit in `bits` is set, and from `other` if not."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low = builder.trunc(args[0], ir.IntType(chosen.lanes))
        lanes = builder.bitcast(low, ir.VectorType(ir.IntType(1), chosen.lanes))
        return builder.select(lanes, args[1], args[2])

    return chosen(types.int64, chosen, chosen), build


def _llvm(name: str, reduces: bool = False) -> Any:
    """Wrap an LLVM intrinsic of one vector. It returns a vector, or a scalar if it `reduces`."""

    @intrinsic
    def call(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = "f" if isinstance(vector.dtype, types.Float) else "i"
            full_name = f"llvm.{name}.v{vector.lanes}{kind}{vector.dtype.bitwidth}"
            shape = ir.FunctionType(context.get_value_type(signature.return_type), [args[0].type])
            function = cgutils.get_or_insert_function(builder.module, shape, full_name)
            return builder.call(function, args)

        return (vector.dtype if reduces else vector)(vector), build

    return call


sqrt = _llvm("sqrt")
count_ones = _llvm("ctpop")
sum_lanes = _llvm("vector.reduce.add", reduces=True)
highest_unsigned = _llvm("vector.reduce.umax", reduces=True)
highest_lane = _llvm("vector.reduce.fmax", reduces=True)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit of a non-zero integer."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), build


def _define_operator(symbol: Any, for_integers: str, for_floats: str = "") -> None:
    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    @lower_builtin(symbol, Vector, Vector)
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(signature.return_type.dtype, types.Float):
            return getattr(builder, for_floats)(*args, flags=("contract",))
        return getattr(builder, for_integers)(*args)


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.sub, "sub", "fsub")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, "udiv", "fdiv")
_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "lshr")


def _extreme(symbol: str) -> Any:
    @intrinsic
    def choose(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.select(_compare_lanes(builder, symbol, left, args), *args)

        return left(left, left), build

    return choose


larger, smaller = _extreme(">"), _extreme("<")
