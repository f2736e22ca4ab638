"""Vector instructions that numba does not expose. LLVM supplies them on any target.

A vector is 16 int32 or 16 float32 as one value. It takes + and -, and if of floats * and /.
Nothing here checks bounds.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # callers leave out the first parameter, which mypy cannot see

WIDTH = 16
CUT_TAGS = np.arange(255, -1, -1, dtype=np.int32)  # for `tagged`: of equal cuts, the lowest wins
_INT, _WORD = ir.IntType(32), ir.IntType(64)
_ZEROS = ir.Constant(ir.VectorType(_INT, WIDTH), None)


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector of {dtype}")


@extending.register_model(_Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH)
        )


_INTS, _FLOATS = _Vector(types.int32), _Vector(types.float32)


def _define(operation: Any, instructions: dict[_Vector, str]) -> None:
    @extending.type_callable(operation)
    def typing(context: Any) -> Any:
        return lambda one, other: one if one == other and one in instructions else None

    @extending.lower_builtin(operation, _Vector, _Vector)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instructions[signature.return_type])(*arguments)


_define(operator.add, {_INTS: "add", _FLOATS: "fadd"})
_define(operator.sub, {_INTS: "sub", _FLOATS: "fsub"})
_define(operator.mul, {_FLOATS: "fmul"})
_define(operator.truediv, {_FLOATS: "fdiv"})


def _address(context: Any, builder: Any, kind: Any, place: Any, length: int) -> Any:
    """Of `array[start:start + length]` as one vector, where `place` is (array, start)."""
    array, start = place[:2]
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    vector = ir.VectorType(context.get_data_type(kind.dtype), length)
    return builder.bitcast(first, vector.as_pointer())


def _shuffled(builder: Any, one: Any, other: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(one, other, ir.Constant(ir.VectorType(_INT, len(places)), places))


def _repeated(builder: Any, value: Any, length: int) -> Any:
    vector = ir.Constant(ir.VectorType(value.type, length), None)
    vector = builder.insert_element(vector, value, _INT(0))
    return _shuffled(builder, vector, vector, [0] * length)


def _below(builder: Any, kind: _Vector, values: Any, limits: Any) -> Any:
    return (builder.fcmp_ordered if kind == _FLOATS else builder.icmp_signed)("<", values, limits)


def _count_true(builder: Any, truths: Any) -> Any:
    bits = builder.bitcast(truths, ir.IntType(truths.type.count))
    return builder.ctpop(builder.zext(bits, _WORD))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments, WIDTH), align=4)

    return _Vector(array.dtype)(array, types.int64), generate


@intrinsic
def load_halves(typing_context: Any, words: Any, start: Any) -> Any:
    """The high and the low halves of 16 int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lows = builder.load(_address(context, builder, words, arguments, WIDTH), align=8)
        highs = builder.lshr(lows, _repeated(builder, _WORD(32), WIDTH))
        halves = [builder.trunc(each, _ZEROS.type) for each in (highs, lows)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_INTS, 2)(words, types.int64), generate


@intrinsic
def load_bytes(typing_context: Any, array: Any, start: Any) -> Any:
    """16 uint8, as int32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, array, arguments, WIDTH), align=1)
        return builder.zext(values, _ZEROS.type)

    return _INTS(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, start: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments, WIDTH)
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.int64, _Vector(array.dtype)), generate


@intrinsic
def spread(typing_context: Any, value: Any) -> Any:
    """Broadcast one number to a vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[0], WIDTH)

    vector = _FLOATS if isinstance(value, types.Float) else _INTS
    return vector(vector.dtype), generate


@intrinsic
def as_floats(typing_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(_FLOATS))

    return _FLOATS(_INTS), generate


@intrinsic
def running_sums(typing_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for shift in (1, 2, 4, 8):
            earlier = _shuffled(
                builder, _ZEROS, sums, list(range(WIDTH - shift, 2 * WIDTH - shift))
            )
            sums = builder.add(sums, earlier)
        return sums

    return _INTS(_INTS), generate


@intrinsic
def spread_last(typing_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffled(builder, arguments[0], arguments[0], [WIDTH - 1] * WIDTH)

    return values(values), generate


@intrinsic
def tagged(typing_context: Any, values: Any, tags: Any) -> Any:
    """Whole numbers that sort as the floats do, with `tags` as their last byte. NaN gives 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, last_bytes = arguments
        bits = builder.and_(
            builder.bitcast(floats, _ZEROS.type), _repeated(builder, _INT(~255), WIDTH)
        )
        is_number = builder.fcmp_ordered("==", floats, floats)
        return builder.select(is_number, builder.or_(bits, last_bytes), _ZEROS)

    return _INTS(_FLOATS, _INTS), generate


@intrinsic
def if_below(typing_context: Any, values: Any, limits: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(_below(builder, values, *arguments[:2]), *arguments[2:])

    return then(values, values, then, then), generate


@intrinsic
def pick(typing_context: Any, values: Any, places: Any) -> Any:
    """`values[places % 16]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        picked = table = arguments[0]
        within = builder.and_(arguments[1], _repeated(builder, _INT(WIDTH - 1), WIDTH))
        for lane in map(_INT, range(WIDTH)):  # LLVM makes one instruction of these
            value = builder.extract_element(table, builder.extract_element(within, lane))
            picked = builder.insert_element(picked, value, lane)
        return picked

    return values(values, _INTS), generate


@intrinsic
def highest(typing_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.smax.v{WIDTH}i32", _INT, *arguments)

    return types.int32(_INTS), generate


@intrinsic
def count_below(typing_context: Any, values: Any, limits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _count_true(builder, _below(builder, values, *arguments))

    return types.int64(values, values), generate


@intrinsic
def regroup(
    typing_context: Any, groups: Any, row: Any, codes: Any, start: Any, old: Any, new: Any, cut: Any
) -> Any:
    """Of 64 rows, move those of group `old` whose code is above `cut` to `new`. Returns how many.

    The rows' groups are the bytes at `groups[row:]`, and their codes those at `codes[start:]`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, groups, arguments, 64)
        values = builder.load(_address(context, builder, codes, arguments[2:], 64), align=1)
        olds, news, cuts = (_repeated(builder, each, 64) for each in arguments[4:])
        before = builder.load(address, align=1)
        moves = builder.and_(
            builder.icmp_unsigned("==", before, olds), builder.icmp_unsigned(">", values, cuts)
        )
        builder.store(builder.select(moves, news, before), address, align=1)
        return _count_true(builder, moves)

    return types.int64(groups, types.int64, codes, types.int64, *[types.uint8] * 3), generate


@intrinsic
def unequal_bits(typing_context: Any, array: Any, start: Any, value: Any) -> Any:
    """A bit for each of the 64 bytes at `array[start:]` that is not `value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, array, arguments, 64), align=1)
        unequal = builder.icmp_unsigned("!=", values, _repeated(builder, arguments[2], 64))
        return builder.bitcast(unequal, _WORD)

    return types.int64(array, types.int64, types.uint8), generate


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def short_loop(typing_context: Any) -> Any:
    """Keeps LLVM from unrolling or vectorising the loop around it. In a loop of a few turns,
    choosing among the versions would cost more than the work."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), generate


@intrinsic
def store_word(typing_context: Any, array: Any, start: Any, word: Any) -> Any:
    """As the 8 bytes at `array[start:]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments, 8)
        builder.store(builder.bitcast(arguments[2], ir.VectorType(ir.IntType(8), 8)), address, 1)

    return types.void(array, types.int64, types.uint64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, place: Any) -> Any:
    """Start to bring `array[place]` into the cache. Any place is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments, 1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.int64), generate
