"""Eight doubles as one value with arithmetic, so that eight filters learn at the cost of one.

Numba keeps so short an inner loop in memory, and calls exp and log for one number at a time.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from stream_clf.kernels.compiler import helper

Vector: TypeAlias = Any

WIDTH = 8

_DOUBLES, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in reversed(range(10)))
_ATANH_SERIES = tuple(1 / n for n in range(13, 0, -2))
_LOG_2, _ROOT_2 = math.log(2), math.sqrt(2)


@helper
def exp(x: Vector) -> Vector:
    """To 11 digits, for x up to 709. Below -700 it gives exp(-700)."""
    x = larger(x, -700.0)
    n = _floor(x * (1 / _LOG_2) + 0.5)
    return _polynomial(_EXP_SERIES, x - n * _LOG_2) * _power_of_two(n)


@helper
def log(x: Vector) -> Vector:
    """To 11 digits, for x up to 1e300. Below 1e-300 it gives log(1e-300)."""
    x = larger(x, 1e-300)
    n = _exponent(x * _ROOT_2)
    near_one = x * _power_of_two(0.0 - n)
    z = (near_one - 1.0) / (near_one + 1.0)
    return n * _LOG_2 + 2.0 * z * _polynomial(_ATANH_SERIES, z * z)


@helper
def _polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    result = filled(0.0)
    for n in range(len(coefficients)):
        result = result * x + coefficients[n]
    return result


class _VectorType(types.Type):
    pass


_vector = _VectorType("vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _operation(build: Callable[..., Any]) -> Any:
    """A function of vectors, from what builds its code. A number counts as a vector of it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def spread(operand: Any) -> Any:
            if operand.type == _DOUBLES:
                return operand
            first = builder.insert_element(_DOUBLES(None), operand, cgutils.int32_t(0))
            return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)(None))

        return build(builder, *map(spread, args))

    if build.__code__.co_argcount == 2:
        return intrinsic(lambda typing, a: (_vector(a), generate))
    return intrinsic(lambda typing, a, b: (_vector(a, b), generate))


def _define(symbol: Any, instruction: str) -> None:
    apply = _operation(lambda code, a, b: getattr(code, instruction)(a, b, flags=["contract"]))
    overload(symbol, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if _vector in (a, b) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _bits(number: int) -> Any:
    return _BITS([number] * WIDTH)


def _of_llvm(name: str) -> Any:
    def build(code: Any, x: Any) -> Any:
        kind, full = ir.FunctionType(_DOUBLES, [_DOUBLES]), f"llvm.{name}.v{WIDTH}f64"
        return code.call(cgutils.get_or_insert_function(code.module, kind, full), [x])

    return _operation(build)


_floor, sqrt = _of_llvm("floor"), _of_llvm("sqrt")


@_operation
def _power_of_two(code: Any, n: Any) -> Any:
    return code.bitcast(code.shl(code.add(code.fptosi(n, _BITS), _bits(1023)), _bits(52)), _DOUBLES)


@_operation
def _exponent(code: Any, x: Any) -> Any:
    biased = code.lshr(code.bitcast(x, _BITS), _bits(52))
    return code.sitofp(code.sub(biased, _bits(1023)), _DOUBLES)


filled = _operation(lambda code, a: a)
larger = _operation(lambda code, a, b: code.select(code.fcmp_ordered("<", a, b), b, a))
smaller = _operation(lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), b, a))


def _fold(combine: Callable[..., Any]) -> Any:
    """A number from all those of a vector, combined in pairs."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [builder.extract_element(args[0], cgutils.int32_t(n)) for n in range(WIDTH)]
        while len(parts) > 1:
            parts = [combine(builder, *pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    return intrinsic(lambda typing, vector: (types.float64(vector), generate))


total = _fold(lambda code, a, b: code.fadd(a, b))
least = _fold(lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), b, a))


def _place(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = signature.args[0]
    stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
    data = context.make_array(array)(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, stored.as_pointer()), [args[1]]), stored


def _load(typing: Any, array: Any, number: Any) -> Any:
    """A run of `WIDTH` values of a C-ordered float32 or float64 array, counted from its start."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_place(context, builder, signature, args)[0], align=4)
        return builder.fpext(vector, _DOUBLES)

    return _vector(array, number), generate


def _store(typing: Any, array: Any, number: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place, stored = _place(context, builder, signature, args)
        builder.store(builder.fptrunc(args[2], stored), place, align=4)
        return context.get_dummy_value()

    return types.none(array, number, vector), generate


load, store = intrinsic(_load), intrinsic(_store)
