"""Several numbers as one value with arithmetic: eight filters, or a stack of sixteen problems.

Numba keeps so short an inner loop in memory, and calls exp and log for one number at a time. All
functions here take plain numbers too, so one loop serves a stack and a single problem. Beside a
vector, a number counts as a vector of it. Float32 and float64 together give float64.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from stream_clf.kernels.compiler import by_types, either, helper, implemented

Vector: TypeAlias = Any

WIDTH = 8  # of `load`, `store` and `filled`
STACK = 16  # of `get` and `put`: as float32, that is one cache line

_EXP_SERIES = tuple(1 / math.factorial(n) for n in reversed(range(14)))
_ATANH_SERIES = tuple(1 / n for n in range(19, 0, -2))
_LOG_2, _ROOT_2 = math.log(2), math.sqrt(2)


class _VectorType(types.Type):
    def __init__(self, bits: int, width: int) -> None:
        self.bits, self.width = bits, width
        super().__init__(f"vector of {width} float{bits}")


@register_model(_VectorType)
def _model(manager: Any, kind: _VectorType) -> Any:
    number = ir.FloatType() if kind.bits == 32 else ir.DoubleType()
    return models.PrimitiveModel(manager, kind, ir.VectorType(number, kind.width))


def _common_type(*kinds: Any) -> Any:
    vectors = [kind for kind in kinds if isinstance(kind, _VectorType)]
    number = types.float32 if set(kinds) == {types.float32} else types.float64
    return max(vectors, key=lambda kind: kind.bits, default=number)


def _converted(context: Any, code: Any, value: Any, given: Any, wanted: Any) -> Any:
    if not isinstance(wanted, _VectorType):
        return context.cast(code, value, given, wanted)
    target = context.get_value_type(wanted)
    if isinstance(given, _VectorType):
        return (code.fpext if given.bits < wanted.bits else code.fptrunc)(value, target)
    number = context.cast(code, value, given, getattr(types, f"float{wanted.bits}"))
    first = code.insert_element(target(None), number, cgutils.int32_t(0))
    return code.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, wanted.width)(None))


def _operation(build: Callable[..., Any], result: Callable[..., Any] = _common_type) -> Any:
    """A function of vectors, from what builds its code. Its arguments get the `result`'s type."""

    def generate(context: Any, code: Any, signature: Any, args: Any) -> Any:
        typed = zip(args, signature.args, strict=True)
        return build(code, *(_converted(context, code, *x, signature.return_type) for x in typed))

    typings = (
        lambda typing, a: (result(a)(a), generate),
        lambda typing, a, b: (result(a, b)(a, b), generate),
        lambda typing, a, b, c: (result(a, b, c)(a, b, c), generate),
    )
    return intrinsic(typings[build.__code__.co_argcount - 2])


def _define(symbol: Any, instruction: str) -> None:
    apply = _operation(lambda code, a, b: getattr(code, instruction)(a, b, flags=["contract"]))
    implemented(symbol, lambda a, b: (lambda a, b: apply(a, b)) if _is_vector(a, b) else None)


def _is_vector(*kinds: Any) -> bool:
    return isinstance(_common_type(*kinds), _VectorType)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _of_llvm(name: str) -> Any:
    def build(code: Any, x: Any) -> Any:
        if isinstance(x.type, ir.VectorType):
            suffix = f"v{x.type.count}{x.type.element.intrinsic_name}"
        else:
            suffix = x.type.intrinsic_name
        kind, full = ir.FunctionType(x.type, [x.type]), f"llvm.{name}.{suffix}"
        return code.call(cgutils.get_or_insert_function(code.module, kind, full), [x])

    return _operation(build)


def _larger(code: Any, a: Any, b: Any) -> Any:
    return code.select(code.fcmp_ordered("<", a, b), b, a)


def _smaller(code: Any, a: Any, b: Any) -> Any:
    return code.select(code.fcmp_ordered(">", a, b), b, a)


def _as_float(bits: int) -> Any:
    """The function that gives a vector this precision. Plain numbers are always float64."""
    return _operation(
        lambda code, a: a, lambda a: _VectorType(bits, a.width) if _is_vector(a) else types.float64
    )


_floor, sqrt, absolute = _of_llvm("floor"), _of_llvm("sqrt"), _of_llvm("fabs")
larger, smaller = _operation(_larger), _operation(_smaller)
filled = _operation(lambda code, a: a, lambda a: _VectorType(64, WIDTH))
single, double = _as_float(32), _as_float(64)


@_operation
def if_positive(code: Any, x: Any, then: Any, otherwise: Any) -> Any:
    return code.select(code.fcmp_ordered(">", x, x.type(None)), then, otherwise)


def _format(x: Any) -> tuple[Any, int, int]:
    """Integers of the size of these floats, the bits of their fraction, and the exponent's bias."""
    is_vector = isinstance(x.type, ir.VectorType)
    is_single = is_vector and x.type.element == ir.FloatType()
    bits, fraction, bias = (32, 23, 127) if is_single else (64, 52, 1023)
    word = ir.IntType(bits)
    return ir.VectorType(word, x.type.count) if is_vector else word, fraction, bias


@_operation
def _power_of_two(code: Any, n: Any) -> Any:
    """0 if n is below the least exponent."""
    words, fraction, bias = _format(n)
    biased = code.add(code.fptosi(n, words), words(bias))
    biased = code.select(code.icmp_signed("<", biased, words(0)), words(0), biased)
    return code.bitcast(code.shl(biased, words(fraction)), n.type)


@_operation
def _exponent(code: Any, x: Any) -> Any:
    words, fraction, bias = _format(x)
    biased = code.lshr(code.bitcast(x, words), words(fraction))
    return code.sitofp(code.sub(biased, words(bias)), x.type)


@helper
def _polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    """Of an odd degree. Horner's rule in x^2 halves the time that a lone result takes."""
    square, result = x * x, coefficients[0] * x + coefficients[1]
    for n in range(2, len(coefficients), 2):
        result = result * square + (coefficients[n] * x + coefficients[n + 1])
    return result


@helper
def exp(x: Vector) -> Vector:
    """For results that are finite. Unlike `math.exp`, it lets a loop over numbers vectorise."""
    x = larger(x, -750.0)
    n = _floor(x * (1 / _LOG_2) + 0.5)
    return _polynomial(_EXP_SERIES, x - n * _LOG_2) * _power_of_two(n)


@helper
def log(x: Vector) -> Vector:
    """For x up to 1e300. Below 1e-300 it gives log(1e-300)."""
    x = larger(x, 1e-300)
    n = _exponent(x * _ROOT_2)
    near_one = x * _power_of_two(0.0 - n)
    return n * _LOG_2 + _twice_atanh((near_one - 1.0) / (near_one + 1.0))


@helper
def log1p(x: Vector) -> Vector:
    """For x from 0 to 1."""
    halved = if_positive(x - (_ROOT_2 - 1), 1.0, 0.0)
    return halved * _LOG_2 + _twice_atanh((x - halved) / (2.0 + x + halved))


@helper
def _twice_atanh(z: Vector) -> Vector:
    """log((1 + z) / (1 - z)), for a ratio within a factor of sqrt(2) of 1."""
    return 2.0 * z * _polynomial(_ATANH_SERIES, z * z)


def _fold(combine: Callable[..., Any]) -> Any:
    """A number from all those of a vector, combined in pairs."""

    def generate(context: Any, code: Any, signature: Any, args: Any) -> Any:
        [vector] = args
        while isinstance(vector.type, ir.VectorType) and vector.type.count > 1:
            count = vector.type.count
            places = ir.VectorType(cgutils.int32_t, count // 2)
            evens, odds = (places(list(range(first, count, 2))) for first in (0, 1))
            pair = (code.shuffle_vector(vector, vector, picks) for picks in (evens, odds))
            vector = combine(code, *pair)
        if isinstance(vector.type, ir.VectorType):
            vector = code.extract_element(vector, cgutils.int32_t(0))
        return code.fpext(vector, ir.DoubleType())

    return intrinsic(lambda typing, vector: (types.float64(vector), generate))


total = _fold(lambda code, a, b: code.fadd(a, b))
least, most = _fold(_smaller), _fold(_larger)


@intrinsic
def count_below(typing: Any, vector: Any, x: Any) -> Any:
    """How many numbers of the vector are less than x."""

    def generate(context: Any, code: Any, signature: Any, args: Any) -> Any:
        below = code.fcmp_ordered("<", args[0], _converted(context, code, args[1], x, vector))
        return code.ctpop(code.zext(code.bitcast(below, ir.IntType(vector.width)), ir.IntType(64)))

    return types.int64(vector, x), generate


def _access(width: int, least_bits: int) -> tuple[Any, Any]:
    """How to read and write run number n of `width` values, in a C-ordered array."""

    def place(context: Any, code: Any, signature: Any, args: Any) -> tuple[Any, Any]:
        array = signature.args[0]
        stored = ir.VectorType(context.get_data_type(array.dtype), width)
        data = context.make_array(array)(context, code, args[0]).data
        number = context.cast(code, args[1], signature.args[1], types.uint64)
        return code.gep(code.bitcast(data, stored.as_pointer()), [number]), array.dtype

    def generate_read(context: Any, code: Any, signature: Any, args: Any) -> Any:
        pointer, dtype = place(context, code, signature, args)
        widen = code.fpext
        if isinstance(dtype, types.Integer):
            widen = code.sitofp if dtype.signed else code.uitofp
        return widen(code.load(pointer, align=1), context.get_value_type(signature.return_type))

    def generate_write(context: Any, code: Any, signature: Any, args: Any) -> Any:
        pointer, dtype = place(context, code, signature, args)
        stored = _VectorType(dtype.bitwidth, width)
        code.store(_converted(context, code, args[2], signature.args[2], stored), pointer, align=1)
        return context.get_dummy_value()

    def read(typing: Any, array: Any, n: Any) -> Any:
        return _VectorType(max(array.dtype.bitwidth, least_bits), width)(array, n), generate_read

    def write(typing: Any, array: Any, n: Any, vector: Any) -> Any:
        return (types.none(array, n, vector), generate_write) if array.mutable else None

    return read, write


load, store = map(intrinsic, _access(WIDTH, 64))
_get_row, _put_row = _access(STACK, 32)


def _sized(access: int) -> Any:
    """`_access` to a run of as many float32 as the third argument, a tuple, is long."""

    def choose(array: Any, n: Any, sized: Any, *vector: Any) -> Any:
        own = intrinsic(_access(len(sized), 32)[access])
        if vector:
            return lambda array, n, sized, vector: own(array, n, vector)
        return lambda array, n, sized: own(array, n)

    return by_types(choose)


read_run, write_run = _sized(0), _sized(1)


def _is_stack(array: Any, *_: Any) -> bool:
    return bool(array.ndim == 2)


def _builtin(symbol: Any, signature: Any) -> tuple[Any, Any]:
    """Numba's own code for an operator. Unlike a helper, it takes no time to compile."""

    def generate(context: Any, code: Any, signature: Any, args: Any) -> Any:
        return context.get_function(symbol, signature)(code, args)

    return signature, generate


@intrinsic
def get(typing: Any, array: Any, n: Any) -> Any:
    """Entry n of an array of one problem, or row n of one with a column for each of a stack."""
    if _is_stack(array):
        return _get_row(typing, array, n)
    return _builtin(operator.getitem, array.dtype(array, n))


@intrinsic
def put(typing: Any, array: Any, n: Any, value: Any) -> Any:
    if _is_stack(array):
        return _put_row(typing, array, n, value)
    return _builtin(operator.setitem, types.none(array, n, value)) if array.mutable else None


_fill_stack = _operation(lambda code, a: a, lambda a: _VectorType(64, STACK))
zero_like = either(_is_stack, lambda array: _fill_stack(0.0), lambda array: 0.0)
_like_stack = either(
    lambda array, x: array.dtype == types.float32,
    lambda array, x: single(x),
    lambda array, x: double(x),
)
# A value in the precision of such an array.
like = either(
    _is_stack, lambda array, x: _like_stack(array, x), lambda array, x: array.dtype.type(x)
)
