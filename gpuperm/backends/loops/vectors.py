"""Short vectors inside loops, where Numba would not find them by itself, and formulas of them.

Widths must be constants. Arrays must be contiguous, and places count from their first element.
"""

import ast
import operator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from gpuperm.backends.loops.common import intrinsic

FLOAT = ir.DoubleType()
INDEX = ir.IntType(32)
ON_INTEGERS = {
    operator.add: "add",
    operator.mul: "mul",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
    operator.lshift: "shl",
    operator.rshift: "lshr",
}
"""The operators of unsigned vectors, as LLVM names them. A number on the right stands for a vector of it."""


class Vector(numba.types.Type):
    """Numba's type for so many numbers in registers."""

    def __init__(self, width: int, element: Any = numba.float64) -> None:
        self.width = width
        self.element = element
        super().__init__(f"Vector({width}, {element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """How it is held."""

    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), kind.width))


@intrinsic(prefer_literal=True)
def load(context: Any, width: Any, array: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return _load(builder, kind, _data(context, builder, array, arguments[1]), arguments[2])

    return Vector(width.literal_value, array.dtype)(width, array, numba.intp), build


@intrinsic(prefer_literal=True)
def repeated(context: Any, width: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, context.get_value_type(signature.return_type), arguments[1])

    return Vector(width.literal_value, value)(width, value), build


@intrinsic
def store(context: Any, array: Any, place: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, at, stored = arguments
        builder.store(stored, _address(builder, stored.type, _data(context, builder, array, values), at), align=4)

    return numba.void(array, numba.intp, vector), build


@intrinsic
def add(context: Any, first: Any, second: Any) -> Any:
    return first(first, second), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@intrinsic
def low_halves(context: Any, words: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.trunc(arguments[0], context.get_value_type(signature.return_type))

    return Vector(words.width, numba.uint32)(words), build


@intrinsic
def in_order(context: Any, first: Any, second: Any) -> Any:
    """The lesser and the greater of each pair of unsigned integers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_less = builder.icmp_unsigned("<", *arguments)
        pair = [builder.select(is_less, *arguments), builder.select(is_less, *arguments[::-1])]
        return context.make_tuple(builder, signature.return_type, pair)

    return numba.types.UniTuple(first, 2)(first, second), build


@intrinsic
def any_at_most(context: Any, vector: Any, limit: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, most = arguments
        flags = builder.icmp_unsigned("<=", values, _spread(builder, values.type, most))
        return cgutils.is_true(builder, builder.bitcast(flags, ir.IntType(vector.width)))

    return numba.boolean(vector, vector.element), build


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def _(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(operation, Vector, numba.types.Any)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        vector, other = signature.args
        if other != vector:
            right = _spread(builder, left.type, context.cast(builder, right, other, vector.element))
        return getattr(builder, instruction)(left, right)


for operation, instruction in ON_INTEGERS.items():
    _define(operation, instruction)


@intrinsic(prefer_literal=True)
def evaluate(context: Any, program: Any, width: Any, sums: Any, at: Any, constants: Any, column: Any) -> Any:
    """A formula of `width` neighbouring scores.

    `program` is the text of (its steps, its number of sums, its number of constants, whether those are
    shared by neighbours). `at` and `column` are each a (place of the first, step to the next) pair.
    """
    steps, n_sums, n_constants, are_shared = ast.literal_eval(program.literal_value)
    kind = ir.VectorType(FLOAT, width.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def loaded(array_type: Any, array: Any, pair: Any, count: int, shared: bool) -> list[Any]:
            data = _data(context, builder, array_type, array)
            first, stride = cgutils.unpack_tuple(builder, pair)
            places = (builder.add(first, builder.mul(stride, stride.type(i))) for i in range(count))
            return [(_repeated if shared else _load)(builder, kind, data, place) for place in places]

        values = loaded(sums, arguments[2], arguments[3], n_sums, False)
        values += loaded(constants, arguments[4], arguments[5], n_constants, are_shared)
        for name, *inputs in steps:
            values.append(
                kind(inputs * kind.count) if name == "number" else _apply(builder, name, [values[i] for i in inputs])
            )
        return values[-1]

    pair = numba.types.UniTuple(numba.intp, 2)
    return Vector(kind.count)(program, width, sums, pair, constants, pair), build


def _apply(builder: Any, name: str, inputs: list[Any]) -> Any:
    """One of the ufuncs in `formulas.IN_C`."""
    kind = inputs[0].type
    if name in ("sqrt", "copysign"):
        signature = ir.FunctionType(kind, [kind] * len(inputs))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f64"), inputs
        )
    if name in ("maximum", "less"):
        outcomes = inputs[::-1] if name == "maximum" else [kind([value] * kind.count) for value in (1.0, 0.0)]
        return builder.select(builder.fcmp_ordered("<", *inputs), *outcomes)
    if name == "positive":
        return inputs[0]
    instruction = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "negative": "fneg"}[name]
    return getattr(builder, instruction)(*inputs, flags=("contract",))


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _address(builder: Any, kind: Any, data: Any, place: Any) -> Any:
    return builder.bitcast(builder.gep(data, [place]), kind.as_pointer())


def _load(builder: Any, kind: Any, data: Any, place: Any) -> Any:
    return builder.load(_address(builder, kind, data, place), align=4)


def _repeated(builder: Any, kind: Any, data: Any, place: Any) -> Any:
    return _spread(builder, kind, builder.load(builder.gep(data, [place])))


def _spread(builder: Any, kind: Any, value: Any) -> Any:
    single = builder.insert_element(kind(ir.Undefined), value, INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(INDEX, kind.count)([0] * kind.count))
