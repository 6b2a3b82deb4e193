"""Memory addresses: alignment, prefetching, and reading or copying without any check."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from stream_clf.kernels.compiler import helper

_LINE_BYTES = 64


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """Zeros that begin on a cache line, so that no vector lies across two."""
    return _aligned(np.zeros, shape, np.dtype(dtype))


def aligned_copy(array: NDArray[Any], dtype: type | None = None) -> NDArray[Any]:
    copy = _aligned(np.empty, array.shape, np.dtype(dtype or array.dtype))
    copy[:] = array
    return copy


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = dtype.itemsize * math.prod(shape)
    spare: NDArray[Any] = allocate(size + _LINE_BYTES, np.uint8)
    first = -spare.ctypes.data % _LINE_BYTES
    return spare[first : first + size].view(dtype).reshape(shape)


@helper
def address(matrix: NDArray[Any], row: Any, column: Any) -> Any:
    """The address of an entry of a C-ordered matrix. Slices would take much longer to compile."""
    entry = row * np.uint64(matrix.shape[1]) + np.uint64(column)
    return matrix.ctypes.data + np.uint64(matrix.itemsize) * entry


@helper
def prefetch(first: int, size: int) -> None:
    """Start loading these bytes into the cache. A wrong address does no harm."""
    start: Any = np.int64(first)
    for address in range(start & -_LINE_BYTES, start + size, _LINE_BYTES):
        _prefetch(address)


@helper
def prefetch_row(matrix: NDArray[Any], row: Any) -> None:
    """The same for an aligned row of one or two cache lines, without a loop."""
    first, size = np.int64(matrix.ctypes.data), matrix.strides[0]
    _prefetch(first + size * np.int64(row))
    _prefetch(first + size * np.int64(row) + size - 1)


@intrinsic
def pointer(typing: Any, address: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(like.dtype)(address, like), generate


@intrinsic
def word_at(typing: Any, address: Any) -> Any:
    """The eight bytes there, which need not be aligned."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(address), generate


@intrinsic
def memcpy(typing: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2]]
        cgutils.raw_memcpy(builder, *pointers, args[2], 1)
        return context.get_dummy_value()

    return types.none(target, source, size), generate


@intrinsic
def prefetch_item(typing: Any, items: Any, n: Any) -> Any:
    """Start loading item n of an array, which may be shorter. A pointer's items are left alone."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(items, types.Array):
            data = context.make_array(items)(context, builder, args[0]).data
            _emit_prefetch(builder, builder.gep(data, [args[1]]))
        return context.get_dummy_value()

    return types.none(items, n), generate


@intrinsic
def _prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _emit_prefetch(builder, builder.inttoptr(args[0], cgutils.voidptr_t))
        return context.get_dummy_value()

    return types.none(address), generate


def _emit_prefetch(builder: Any, place: Any) -> None:
    flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, to keep, data
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
    builder.call(function, [builder.bitcast(place, cgutils.voidptr_t), *flags])
