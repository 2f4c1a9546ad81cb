"""Records a function's kernels once as a CUDA graph, which then runs with one launch."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tnmf.backends.cuda import device
from tnmf.contracts.arrays import Array

_THREADS = 256


def _like(arrays: Sequence[Array]) -> list[Array]:
    return [X if X is None else device.empty(X.shape, X.dtype) for X in arrays]


class _Memory:
    """A graph's temporaries. They are its alone, and a later one may take an earlier's place."""

    def __init__(self, allocate: Callable[[int], Any], stream: Any) -> None:
        self.allocate, self.stream = allocate, stream
        self.blocks: dict[int, tuple[int, Any]] = {}
        self.spare: dict[int, list[int]] = collections.defaultdict(list)

    def take(self, size: int, _device: int) -> int:
        if self.spare[size]:
            return self.spare[size].pop()
        with self.stream:  # CuPy pools memory by stream, and the graph will run on this one
            block = self.allocate(size)
        self.blocks[block.ptr] = size, block
        return block.ptr

    def give_back(self, address: int, _device: int) -> None:
        self.spare[self.blocks[address][0]].append(address)


class _Number:
    """A result on its way to the host. Reading it does not wait for what is launched later."""

    def __init__(self, value: Array) -> None:
        cuda = device.cupy().cuda
        self.host = np.frombuffer(cuda.alloc_pinned_memory(value.nbytes), value.dtype, 1)
        value.data.copy_to_host_async(self.host.ctypes.data, value.nbytes)
        self.arrival = cuda.Event(disable_timing=True)
        self.arrival.record()

    def __float__(self) -> float:
        self.arrival.synchronize()
        return float(self.host[0])

    def __del__(self) -> None:
        self.arrival.synchronize()  # or the copy might land in memory that is used again


class Graph:
    """`Backend.record`. A graph works on arrays of its own, so values are copied in and out."""

    def __init__(self, function: Callable[..., Sequence[Array]], arrays: Sequence[Array]) -> None:
        cuda = device.cupy().cuda
        self.dtype = arrays[0].dtype
        self.inputs, self.number = _like(arrays), device.empty((), self.dtype)
        self.memory = _Memory(cuda.get_allocator(), cuda.get_current_stream())
        allocator = cuda.PythonFunctionAllocator(self.memory.take, self.memory.give_back).malloc
        with cuda.Stream(non_blocking=True) as stream, cuda.using_allocator(allocator):
            stream.begin_capture()
            try:
                outputs = function(self.inputs, self.number)
                self.outputs = [X if X is None else device.contiguous(X) for X in outputs]
            finally:
                self.graph = stream.end_capture()

    def __call__(self, arrays: Sequence[Array], number: float) -> Sequence[Array]:
        pairs = zip(arrays, self.inputs, strict=True)
        arrays = [X if X is None else device.contiguous(X, own.dtype) for X, own in pairs]
        self._copy(self.inputs, arrays, self.number, number)
        self.graph.launch()
        first, results = _Number(self.outputs[0]), _like(self.outputs[1:])
        self._copy(results, self.outputs[1:], None, 0.0)
        return first, *results

    def _copy(self, targets: Sequence, sources: Sequence, place: Array, number: float) -> None:
        copies = []
        for target, source in zip(targets, sources, strict=True):
            if target is not None:
                copies += [target.data.ptr, source.data.ptr, target.nbytes // 4]
        blocks = device.ceil_div(max(copies[2::3]), 4 * _THREADS)
        kernel = device.kernel("copy", self.dtype, False, THREADS=_THREADS, COUNT=len(copies) // 3)
        arguments = (device.struct(copies, np.int64), place, self.dtype.type(number))
        kernel((blocks,), (_THREADS,), arguments)
