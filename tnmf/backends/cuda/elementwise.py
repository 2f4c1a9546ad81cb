"""Runs a formula over broadcast arrays in one kernel."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import attrs
import numpy as np

from tnmf.backends.cuda import device
from tnmf.backends.cuda.product import Product, Promise
from tnmf.backends.cuda.sums import add_up
from tnmf.backends.trace import Program, Step, broadcast_strides, trace
from tnmf.contracts.arrays import Shape

_THREADS, _ITEMS = 256, 4
_NUMBERS = (float, int, np.generic)
_EXPRESSIONS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "divide({0}, {1})",
    "maximum": "{0} < {1} ? {1} : {0}",  # a NaN in the first argument survives
    "minimum": "{0} > {1} ? {1} : {0}",
    "where": "{0} ? {1} : {2}",
    "absolute": "fabs({0})",
    "sqrt": "sqrt({0})",
    "log": "log({0})",
    "exp": "exp({0})",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
}


class Pass:
    """A formula, compiled for operands of given shapes; `float` is a number and None is absent.

    With a `product`, the first operand is a promise of it, and the formula joins its kernel.
    """

    def __init__(
        self,
        formula: Callable[..., Any],
        shapes: tuple[Any, ...],
        dtype: np.dtype,
        constants: tuple[tuple[str, Hashable], ...],
        product: Product | None,
    ) -> None:
        program = trace(formula, [shape is not None for shape in shapes], dict(constants))
        self.program = program = _storing_first(program) if product else program
        self.inputs = [i for i, shape in enumerate(shapes) if isinstance(shape, tuple)]
        self.numbers = [i for i, shape in enumerate(shapes) if shape is float]
        self.dtype, self.shape, self.product = dtype, shapes[0], product
        self.constants = [dtype.type(each) for each in program.constants]
        self.launch = None
        if product:
            self.launch = product.followed_by(self._code(dict.fromkeys(self.inputs[1:], "i")))
        elif program.arrays or program.total is not None:
            self.launch = self._alone([shapes[i] for i in self.inputs])

    def _alone(self, shapes: list[Shape]) -> device.Launch:
        size = math.prod(self.shape)
        lengths, strides = broadcast_strides(shapes)
        sizes, walks, places = [size], [], dict.fromkeys(self.inputs, "i")
        for i, shape, own in zip(self.inputs, shapes, strides, strict=True):
            if math.prod(shape) != size:
                loops = device.merged(zip(lengths, own, strict=True))
                sizes += device.walk(loops)
                walks.append(f"Walk<{len(loops)}> walk{i};")
                places[i] = f"n.walk{i}(i)"
        blocks = device.ceil_div(size, _THREADS * _ITEMS)
        if self.program.total is not None:
            blocks = min(blocks, 16 * device.PROCESSORS)
        code = self._code(places) | {"THREADS": _THREADS, "ITEMS": _ITEMS, "WALKS": " ".join(walks)}
        return device.Launch("elementwise", self.dtype, blocks, sizes, size, **code)

    def _code(self, places: dict[int, str]) -> dict[str, Any]:
        """What a kernel needs of the formula. `places` has the index into each operand to read."""
        program = self.program
        body = [f"T v{i} = {self._expression(step)};" for i, step in enumerate(program.steps)]
        body += [f"out{j}[i] = v{i};" for j, i in enumerate(program.arrays)]
        body += [] if program.total is None else [f"total += v{program.total};"]
        parameters = [
            *(f"const T* in{i}," for i in places),
            *(f"T* out{j}," for j in range(len(program.arrays))),
            *(f"T number{j}," for j in range(len(self.numbers) + len(self.constants))),
        ]
        loads = (f"x[{self.inputs.index(i)}] = in{i}[{place}];" for i, place in places.items())
        return {
            "PARAMETERS": " ".join(parameters),
            "INPUTS": len(self.inputs),
            "LOAD": " ".join(loads),
            "APPLY": " ".join(body),
            "PREFETCH": " ".join(f"prefetch(in{i} + i);" for i in places),
            "SUMS": program.total is not None,
        }

    def _expression(self, step: Step) -> str:
        name, *arguments = step
        if name == "constant":
            return f"number{len(self.numbers) + arguments[0]}"
        if name != "operand":
            return _EXPRESSIONS[name].format(*(f"v{i}" for i in arguments))
        if arguments[0] in self.numbers:
            return f"number{self.numbers.index(arguments[0])}"
        return f"x[{self.inputs.index(arguments[0])}]"

    def __call__(self, operands: tuple[Any, ...], out: Any) -> Any:
        program, dtype, launch = self.program, self.dtype, self.launch
        if launch is None:
            return program.results(operands, (), None)
        outputs = program.outputs(operands, out, self.shape, lambda n: device.empty(n, dtype))
        totals = None if program.total is None else device.empty(launch.grid, np.float64)
        factors = (operands[0].A, operands[0].B) if self.product else ()
        inputs = [device.contiguous(operands[i], dtype) for i in self.inputs[bool(factors) :]]
        numbers = [dtype.type(operands[i]) for i in self.numbers]
        launch(*inputs, *outputs, *numbers, *self.constants, totals, *factors)
        return program.results(operands, outputs, None if totals is None else add_up(totals))


def _storing_first(program: Program) -> Program:
    """If the formula returns its first operand, the kernel has to store it."""
    first = ("operand", 0)
    if first not in program.returns:
        return program
    returns = (("array", len(program.arrays)) if r == first else r for r in program.returns)
    arrays = (*program.arrays, program.steps.index(first))
    return attrs.evolve(program, arrays=arrays, returns=tuple(returns))


_compiled = functools.lru_cache(maxsize=1024)(Pass)


def elementwise(
    formula: Callable[..., Any], operands: tuple[Any, ...], out: Any, constants: dict[str, Hashable]
) -> Any:
    """`Backend.elementwise`"""
    first, product = operands[0], None
    shapes = tuple(
        [x if x is None else float if isinstance(x, _NUMBERS) else x.shape for x in operands]
    )
    if isinstance(first, Promise):
        out = None
        if {*shapes} <= {first.shape, float, None}:
            product = first.product
        else:
            operands = (first.keep(), *operands[1:])
    return _compiled(formula, shapes, first.dtype, tuple(constants.items()), product)(operands, out)
