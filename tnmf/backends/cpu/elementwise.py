"""Runs a formula over broadcast arrays in one pass."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tnmf.backends.cpu import memory, threads
from tnmf.backends.cpu.kernels.fused import fused_kernel
from tnmf.backends.trace import Step, broadcast_strides, trace
from tnmf.contracts.arrays import Shape


class Pass:
    """A formula, compiled for operands of given shapes; `()` is a float and None is absent."""

    def __init__(
        self,
        formula: Callable[..., Any],
        shapes: tuple[Shape | None, ...],
        dtype: np.dtype,
        constants: tuple[tuple[str, Hashable], ...],
    ) -> None:
        self.program = program = trace(formula, [s is not None for s in shapes], dict(constants))
        self.inputs = [i for i, shape in enumerate(shapes) if shape]
        self.scalars = [i for i, shape in enumerate(shapes) if shape == ()]
        self.dtype, self.empty = dtype, functools.partial(memory.empty, dtype=dtype)
        arrays = [shape for shape in shapes if shape]
        self.shape, self.size = arrays[0], math.prod(arrays[0])
        lengths, strides = broadcast_strides(arrays + [self.shape] * len(program.arrays))
        rows = [lengths, *strides] if lengths else [[1]] * (1 + len(strides))
        self.loops = np.array([row[::-1] for row in rows], np.intp)
        self.seconds = (
            self.size * dtype.itemsize * (len(strides) * 2e-11 + len(program.steps) * 2e-12)
        )
        text = repr(([self._place(step) for step in program.steps], program.arrays, program.total))
        idle = not program.arrays and program.total is None
        self.kernel = None if idle else fused_kernel(text, len(strides), dtype)

    def _place(self, step: Step) -> Step:
        """Tell the kernel where an operand or constant is found."""
        if step[0] == "constant":
            return "scalar", len(self.scalars) + step[1]
        if step[0] != "operand":
            return step
        if step[1] in self.scalars:
            return "scalar", self.scalars.index(step[1])
        i = self.inputs.index(step[1])
        return "array" if self.loops[1 + i, 0] else "row", i

    def __call__(self, operands: tuple[Any, ...], out: Any) -> Any:
        program, dtype, kernel = self.program, self.dtype, self.kernel
        if kernel is None:
            return program.results(operands, (), None)
        outputs = program.outputs(operands, out, self.shape, self.empty)
        inputs = [np.asarray(operands[i], dtype) for i in self.inputs]
        arrays = tuple([array.ravel() for array in inputs + outputs])
        scalars = np.array([*[operands[i] for i in self.scalars], *program.constants], dtype)
        run = functools.partial(kernel, arrays, scalars, self.loops)
        return program.results(operands, outputs, sum(threads.spread(run, self.size, self.seconds)))


compiled_pass = functools.lru_cache(maxsize=1024)(Pass)
