"""One row through a dense layer, in vector registers. Numba's own loops would keep the sums in memory.

Inputs that a ReLU has cut off are skipped, which BLAS cannot do, and a row's result is the same in any batch.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from raycmax.common.arrays import Array

SLACK = 64
"""So many numbers may be read or written past the end of each argument, and must exist."""
_LANES = 96, 64, 32, 16, 8, 0
_REGISTER, _LINE = 16, 64
_INT, _FLOAT = ir.IntType(64), ir.FloatType()


def aligned(count: int) -> Array:
    """Float32 zeros with `SLACK`, which start on a cache line. A load across two takes twice as long."""
    memory = np.zeros(count + SLACK + _LINE, np.float32)
    return memory[-memory.ctypes.data % _LINE // 4 :][: count + SLACK]


def affine(inputs: Array, count: int, least: Any, layer: Array, width: int, sums: Array) -> None:
    """Write `width` sums, leaving out those of the `count` inputs that are no more than `least`.

    `layer` holds the weights (count, width) and then the bias. All three arrays are flat and float32.
    """
    weights = layer[: (count + 1) * width].reshape(count + 1, width)
    sums[:width] = np.where(inputs[:count] <= least, 0, inputs[:count]) @ weights[:-1] + weights[-1]


@overload(affine, jit_options={"_nrt": False, "no_cfunc_wrapper": True})
def _compiled_affine(inputs, count, least, layer, width, sums):  # type: ignore[no-untyped-def]
    return lambda inputs, count, least, layer, width, sums: _affine(inputs, count, least, layer, width, sums)


@intrinsic
def _affine(typing, inputs, count, least, layer, width, sums):  # type: ignore[no-untyped-def]
    row = types.float32[::1]
    return types.void(row, types.int64, types.float32, row, types.int64, row), _generate


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    inputs, count, least, layer, width, sums = (
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    done = cgutils.alloca_once_value(builder, _INT(0))
    for lanes, fewer in pairwise(_LANES):
        end = builder.sub(width, _INT(fewer))  # a block takes the rest if the next could not
        with cgutils.for_range_slice(builder, builder.load(done), end, _INT(lanes)) as (column, _):
            totals = _block(builder, lanes, inputs, count, least, builder.gep(layer, [column]), width)
            for total, place in zip(
                totals, _vectors(builder, builder.gep(sums, [column]), lanes), strict=True
            ):
                builder.store(builder.load(total), place, align=4)
            builder.store(builder.add(column, _INT(lanes)), done)
    return context.get_dummy_value()


def _block(builder: Any, lanes: int, inputs: Any, count: Any, least: Any, layer: Any, width: Any) -> Any:
    """The sums of so many columns. The inputs that count are found 64 at a time, as the bits of a mask."""

    def weights(row: Any) -> Iterator[Any]:
        places = _vectors(builder, builder.gep(layer, [builder.mul(row, width)]), lanes)
        return (builder.load(place, align=4) for place in places)

    totals = [cgutils.alloca_once_value(builder, bias) for bias in weights(count)]
    with cgutils.for_range_slice(builder, _INT(0), count, _INT(64)) as (first, _):
        numbers = builder.load(_vectors(builder, builder.gep(inputs, [first]), 64, 64)[0], align=4)
        above = builder.bitcast(builder.fcmp_unordered(">", numbers, _spread(builder, least, 64)), _INT)
        left = builder.sub(count, first)
        present = builder.select(
            builder.icmp_signed("<", left, _INT(64)), builder.not_(builder.shl(_INT(-1), left)), _INT(-1)
        )
        mask = cgutils.alloca_once_value(builder, builder.and_(above, present))
        test, body, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(builder.icmp_unsigned("!=", bits := builder.load(mask), _INT(0)), body, end)
        builder.position_at_end(body)
        row = builder.add(first, builder.cttz(bits, ir.IntType(1)(1)))
        factor = _spread(builder, builder.load(builder.gep(inputs, [row])), min(lanes, _REGISTER))
        for total, weight in zip(totals, weights(row), strict=True):
            product = builder.fmul(factor, weight, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(builder.and_(bits, builder.sub(bits, _INT(1))), mask)
        builder.branch(test)
        builder.position_at_end(end)
    return totals


def _vectors(builder: Any, numbers: Any, lanes: int, size: int = _REGISTER) -> list[Any]:
    """Pointers to so many numbers, `size` at a time."""
    kind = ir.VectorType(_FLOAT, min(lanes, size)).as_pointer()
    return [builder.bitcast(builder.gep(numbers, [_INT(first)]), kind) for first in range(0, lanes, size)]


def _spread(builder: Any, number: Any, lanes: int) -> Any:
    empty = ir.VectorType(_FLOAT, lanes)(None)
    one = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(one, empty, ir.VectorType(ir.IntType(32), lanes)(None))
