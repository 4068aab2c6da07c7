"""The two innermost steps, spelled out in vectors of fixed width. Their sums then round alike on every CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 32


def _vectors(context: Any, builder: Any, array_type: Any, array: Any, lanes: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(data, ir.VectorType(ir.FloatType(), lanes).as_pointer())


def _half(builder: Any, vector: Any, which: int) -> Any:
    size = vector.type.count // 2
    places = ir.Constant(ir.VectorType(ir.IntType(32), size), list(range(which * size, (which + 1) * size)))
    return builder.shuffle_vector(vector, vector, places)


@intrinsic
def _dot(_: Any, left: Any, right: Any) -> Any:
    """The dot product of two contiguous float32 arrays of padded length."""

    def build(context: Any, builder: Any, signature: Any, arrays: Any) -> Any:
        starts = [_vectors(context, builder, *each, _LANES) for each in zip(signature.args, arrays, strict=True)]
        length = context.make_array(left)(context, builder, arrays[0]).nitems
        totals = cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(ir.FloatType(), _LANES), None))
        with cgutils.for_range(builder, builder.udiv(length, length.type(_LANES))) as loop:
            factors = (builder.load(builder.gep(start, [loop.index]), align=4) for start in starts)
            builder.store(builder.fadd(builder.load(totals), builder.fmul(*factors)), totals)
        total = builder.load(totals)
        while total.type.count > 1:
            total = builder.fadd(_half(builder, total, 0), _half(builder, total, 1))
        return builder.fpext(builder.extract_element(total, ir.IntType(32)(0)), ir.DoubleType())

    return types.float64(left, right), build


@intrinsic
def _add_to_line(_: Any, histogram: Any, line: Any, a: Any, b: Any, c: Any) -> Any:
    """Add a tuple of float32 to one line of a (lines, 4) array, in one step."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.gep(_vectors(context, builder, histogram, values[0], 4), [values[1]])
        vector = ir.Constant(ir.VectorType(ir.FloatType(), 4), None)
        for lane, amount in enumerate(values[2:]):
            vector = builder.insert_element(vector, amount, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(address, align=4), vector), address, align=4)

    return types.none(histogram, line, a, b, c), build


# Type checkers cannot see that Numba fills in an intrinsic's first argument.
dot: Any = _dot
add_to_bin: Any = _add_to_line
