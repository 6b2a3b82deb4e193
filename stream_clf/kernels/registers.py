"""A block of a Gram matrix, summed in vector registers. Numba cannot find this loop by itself."""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Twelve vectors of four sums, and their operands, fill the sixteen registers of AVX2.
BLOCK_HEIGHT, BLOCK_WIDTH = 4, 12
_VECTOR_LENGTH = 4
_VECTOR = ir.VectorType(ir.DoubleType(), _VECTOR_LENGTH)


@intrinsic
def add_block(typing: Any, tile: Any, out: Any, top: Any, left: Any) -> Any:
    """out += tile.T @ tile, in the block with this corner. Both must be C-ordered float64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tile, out = (
            context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 1)
        )
        top, left = args[2:]

        def address(array: Any, row: Any, column: Any, further: int, kind: Any) -> Any:
            first = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
            element = builder.gep(array.data, [builder.add(first, first.type(further))])
            return builder.bitcast(element, kind.as_pointer())

        def splat(number: Any) -> Any:
            vector = builder.insert_element(_VECTOR(None), number, cgutils.int32_t(0))
            zeros = ir.VectorType(cgutils.int32_t, _VECTOR_LENGTH)(None)
            return builder.shuffle_vector(vector, vector, zeros)

        def add(target: Any, vector: Any) -> None:
            total = builder.fadd(builder.load(target, align=8), vector, flags=["contract"])
            builder.store(total, target, align=8)

        places = list(itertools.product(range(BLOCK_HEIGHT), range(0, BLOCK_WIDTH, _VECTOR_LENGTH)))
        sums = {place: cgutils.alloca_once_value(builder, _VECTOR(None)) for place in places}
        with cgutils.for_range(builder, builder.extract_value(tile.shape, 0)) as loop:
            for a, b in places:
                factor = splat(builder.load(address(tile, loop.index, top, a, ir.DoubleType())))
                vector = builder.load(address(tile, loop.index, left, b, _VECTOR), align=8)
                add(sums[a, b], builder.fmul(factor, vector, flags=["contract"]))
        for a, b in places:
            row = builder.add(top, top.type(a))
            add(address(out, row, left, b, _VECTOR), builder.load(sums[a, b]))
        return context.get_dummy_value()

    return types.none(tile, out, types.intp, types.intp), generate
