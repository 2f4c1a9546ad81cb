"""Turns an elementwise NumPy formula into a list of steps that a backend can compile."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tnmf.contracts.arrays import Shape

Step = tuple[Any, ...]
"""`("operand", i)`, `("constant", i)`, or a ufunc's name and the steps that it takes."""

OPERATIONS = frozenset(
    {"add", "subtract", "multiply", "divide", "maximum", "minimum", "where"}
    | {"absolute", "sqrt", "log", "exp", "less", "less_equal", "equal"}
)
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}


@attrs.frozen
class Program:
    """A traced formula. Its steps do not depend on the constants' values, so kernels are shared."""

    steps: tuple[Step, ...]
    constants: tuple[float, ...]
    arrays: tuple[int, ...]
    """The steps whose values are stored."""
    total: int | None
    """The step whose values are summed."""
    returns: tuple[tuple[str, Any], ...]
    single: bool

    def outputs(
        self, operands: Sequence[Any], out: Any, shape: Shape, empty: Callable
    ) -> list[Any]:
        """Where the kernel stores: new arrays of `shape`, but `out` first if it is free to use."""
        free = getattr(out, "shape", None) == shape and out.flags.c_contiguous
        free = free and not any(operands[i] is out for kind, i in self.returns if kind == "operand")
        return [out if free and i == 0 else empty(shape) for i in range(len(self.arrays))]

    def results(self, operands: Sequence[Any], arrays: Sequence[Any], total: Any) -> Any:
        """What the formula returns, put together from what the kernel computed."""
        sources = {"operand": operands, "array": arrays, "total": (total,)}
        values = tuple(sources[kind][i] if kind in sources else i for kind, i in self.returns)
        return values[0] if self.single else values


class _Tape:
    def __init__(self) -> None:
        self.steps: dict[Step, int] = {}
        self.constants: dict[float, int] = {}

    def record(self, *step: Any) -> "_Symbol":
        return _Symbol(self, self.steps.setdefault(step, len(self.steps)), step)

    def apply(self, name: str, *values: Any) -> "_Symbol":
        if name not in OPERATIONS:
            raise TypeError(f"a fused formula cannot use {name}; it may use {sorted(OPERATIONS)}")
        return self.record(name, *(self._index(value) for value in values))

    def _index(self, value: Any) -> int:
        if isinstance(value, _Symbol):
            return value.position
        slot = self.constants.setdefault(float(value), len(self.constants))
        return self.record("constant", slot).position


@attrs.frozen
class _Total:
    position: int


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, tape: _Tape, position: int, step: Step) -> None:
        self.tape, self.position, self.step = tape, position, step

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **_: Any) -> Any:
        match name := ufunc.__name__:
            case "power":
                return _power(*values)
            case "square":
                return self * self
            case "negative":
                return self * -1.0
            case "greater" | "greater_equal":
                return self.tape.apply(_MIRRORED[name], *reversed(values))
        return self.tape.apply(name, *values)

    def __array_function__(self, function: Any, types: Any, values: Any, kwargs: Any) -> Any:
        return self.tape.apply(function.__name__, *values)

    def __bool__(self) -> bool:
        raise TypeError("a fused formula cannot branch on values; use np.where")

    def sum(self, dtype: Any) -> _Total:
        return _Total(self.position)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, _Symbol) or 2 * exponent % 1 or abs(exponent) > 4:
        return np.exp(exponent * np.log(base))
    if exponent < 0:
        return 1.0 / _power(base, -exponent)
    if exponent <= 1:
        return base if exponent == 1 else np.sqrt(base) if exponent else 1.0
    return base * _power(base, exponent - 1)


def trace(
    formula: Callable[..., Any], present: Sequence[bool], constants: Mapping[str, Hashable]
) -> Program:
    """Run `formula` on symbols, with None for each operand that is not `present`."""
    tape = _Tape()
    symbols = [tape.record("operand", i) if given else None for i, given in enumerate(present)]
    values = formula(*symbols, **constants)
    single = not isinstance(values, tuple)
    arrays: list[int] = []
    returns: list[tuple[str, Any]] = []
    total = None
    for value in (values,) if single else values:
        if isinstance(value, _Total):
            total = value.position
            returns.append(("total", 0))
        elif not isinstance(value, _Symbol):
            returns.append(("literal", value))
        elif value.step[0] == "operand":
            returns.append(value.step)
        else:
            returns.append(("array", len(arrays)))
            arrays.append(value.position)
    return Program(
        tuple(tape.steps), tuple(tape.constants), tuple(arrays), total, tuple(returns), single
    )


def broadcast_strides(shapes: Sequence[tuple[int, ...]]) -> tuple[list[int], list[list[int]]]:
    """The fewest loops that walk C-contiguous arrays broadcast to the first one's shape.

    Returns the length of each loop, outermost first, and each array's stride in each loop.
    """
    full = shapes[0]
    padded = [(1,) * (len(full) - len(shape)) + shape for shape in shapes]
    if np.broadcast_shapes(*shapes) != full:
        raise ValueError(f"shapes {shapes[1:]} do not broadcast to {full}")
    lengths: list[int] = []
    patterns: list[list[bool]] = []
    for axis, length in enumerate(full):
        pattern = [shape[axis] != 1 for shape in padded]
        if patterns and pattern == patterns[-1]:
            lengths[-1] *= length
        elif length != 1:
            lengths.append(length)
            patterns.append(pattern)
    strides = []
    for i in range(len(shapes)):
        stride, own = 1, []
        for length, pattern in zip(reversed(lengths), reversed(patterns), strict=True):
            own.append(stride if pattern[i] else 0)
            stride *= length if pattern[i] else 1
        strides.append(own[::-1])
    return lengths, strides
