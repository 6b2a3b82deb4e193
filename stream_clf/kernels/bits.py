"""Machine instructions on 64-bit words that numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def eight_bytes(typing: Any, text: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, args[0])
        address = builder.gep(array.data, [args[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(text, types.uint64), generate


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    return types.uint64(word), lambda c, builder, s, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def leading_zeros(typing: Any, word: Any) -> Any:
    return types.uint64(word), lambda c, builder, s, args: builder.ctlz(args[0], ir.IntType(1)(0))


@intrinsic
def high_product(typing: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def float_of_bits(typing: Any, word: Any) -> Any:
    return types.float64(word), lambda c, builder, s, args: builder.bitcast(*args, ir.DoubleType())
