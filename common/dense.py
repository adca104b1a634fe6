"""One row through a dense layer, in vector registers. Numba's own loops would keep the sums in memory.

Inputs that a ReLU has cut off are skipped, which BLAS cannot do, and a row's result is the same in any batch.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from raycmax.common.arrays import Array

SLACK = 64
"""So many numbers may be read or written past the end of each argument, and must exist."""
_LANES = 64, 32, 16, 8
_LINE = 64
_INT, _FLOAT = ir.IntType(64), ir.FloatType()


def aligned(numbers: Array) -> Array:
    """A float32 copy with `SLACK`, which starts on a cache line. A load across two takes twice as long."""
    memory = np.zeros(len(numbers) + SLACK + _LINE, np.float32)
    start = -memory.__array_interface__["data"][0] % _LINE // 4
    memory[start : start + len(numbers)] = numbers
    return memory[start : start + len(numbers) + SLACK]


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
    for lanes in _LANES:
        # A block takes the rest if that would fill more than half of it.
        end = builder.sub(width, _INT(lanes // 2 if lanes > _LANES[-1] else 0))
        with cgutils.for_range_slice(builder, builder.load(done), end, _INT(lanes)) as (column, _):
            total = _block(builder, lanes, inputs, count, least, builder.gep(layer, [column]), width)
            builder.store(total, _vector(builder, sums, column, lanes), align=4)
            builder.store(builder.add(column, _INT(lanes)), done)
    return context.get_dummy_value()


def _block(builder: Any, lanes: int, inputs: Any, count: Any, least: Any, layer: Any, width: Any) -> Any:
    """The sums of so many columns. The inputs that count are found 64 at a time, as the bits of a mask."""

    def weights(row: Any) -> Any:
        return builder.load(_vector(builder, layer, builder.mul(row, width), lanes), align=4)

    total = cgutils.alloca_once_value(builder, weights(count))
    with cgutils.for_range_slice(builder, _INT(0), count, _INT(64)) as (first, _):
        numbers = builder.load(_vector(builder, inputs, first, 64), align=4)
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
        factor = _spread(builder, builder.load(builder.gep(inputs, [row])), lanes)
        product = builder.fmul(factor, weights(row), flags=["contract"])
        builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(builder.and_(bits, builder.sub(bits, _INT(1))), mask)
        builder.branch(test)
        builder.position_at_end(end)
    return builder.load(total)


def _vector(builder: Any, numbers: Any, first: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(numbers, [first]), ir.VectorType(_FLOAT, lanes).as_pointer())


def _spread(builder: Any, number: Any, lanes: int) -> Any:
    empty = ir.VectorType(_FLOAT, lanes)(None)
    one = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(one, empty, ir.VectorType(ir.IntType(32), lanes)(None))
