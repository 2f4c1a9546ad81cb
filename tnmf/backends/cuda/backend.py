"""The CuPy backend."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from tnmf.backends import get_backend
from tnmf.backends.cuda import costs, device, product, sums
from tnmf.backends.cuda.direct import DirectEngine, direct_seconds
from tnmf.backends.cuda.elementwise import elementwise
from tnmf.backends.cuda.graph import Graph
from tnmf.backends.cuda.unfold import UnfoldEngine, unfold_seconds, unfolded_bytes
from tnmf.backends.fft import FFTEngine, fft_dtype, tile_lengths
from tnmf.contracts.arrays import Array, Shape
from tnmf.contracts.backend import Backend, Convolution, Engine, LinearMap

_FFT_TILE = 1 << 26  # the engine launches its kernels for each tile in turn
_MAX_UNFOLDED = 1 << 30
_MAX_RECORDED = 96 << 20  # bytes that a replay copies in and out; with more, Python is quicker
_MAX_DESCENT_ROWS = 4096


class CupyBackend(Backend):
    """Runs on CuPy's current device and stream."""

    name = "cupy"

    def __init__(self) -> None:
        self.xp = device.cupy()

    @property
    def fft(self) -> Any:
        """It keeps its latest cuFFT plans for reuse."""
        import cupyx.scipy.fft

        if (stream := self.xp.cuda.get_current_stream()).ptr and stream.is_capturing():
            raise NotImplementedError("a plan could be dropped while the graph still needs it")
        return cupyx.scipy.fft

    def __reduce__(self) -> tuple:
        return get_backend, (self.name,)

    def owns(self, array: Any) -> bool:
        return isinstance(array, self.xp.ndarray)

    def asarray(self, array: Array, dtype: Any = None) -> Array:
        if not self.owns(array):
            array = np.asarray(array, dtype, order="C")
        return device.contiguous(array, dtype)

    def to_host(self, array: Array) -> np.ndarray:
        return array.get() if self.owns(array) else np.asarray(array)

    def free_memory(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def engines(self, problem: Convolution) -> dict[str, Callable[[], Engine]]:
        options: dict[str, tuple[float, Callable[[], Engine]]] = {}
        if len(problem.atom_shape) <= 3:
            options["direct"] = direct_seconds(problem), lambda: DirectEngine(problem)
        if not options or unfolded_bytes(problem) <= _MAX_UNFOLDED:
            options["unfold"] = unfold_seconds(problem), lambda: UnfoldEngine(problem)
        if dtype := fft_dtype(problem):
            lengths = tile_lengths(problem, _FFT_TILE)
            seconds = costs.fft_seconds(problem, lengths, dtype)
            options["fft"] = seconds, lambda: FFTEngine(problem, self, lengths)
        return {name: options[name][1] for name in sorted(options, key=lambda n: options[n][0])}

    def linear_map(self, matrix: Any, dtype: np.dtype) -> LinearMap:
        return LinearMap(*(sums.SparseProduct(A, np.dtype(dtype)) for A in (matrix, matrix.T)))

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        try:
            yield
        except self.xp.cuda.memory.OutOfMemoryError as error:
            raise MemoryError(
                f"the GPU ran out of memory ({error}). Fit in parts with batch_size=, or a smaller "
                "one, or use float32, fewer atoms or fewer variants"
            ) from error

    def record(
        self, function: Callable[..., Sequence[Array]], arrays: Sequence[Array]
    ) -> Graph | None:
        copied = sum(X.nbytes for X in arrays if X is not None)
        try:
            return Graph(function, arrays) if copied <= _MAX_RECORDED else None
        except NotImplementedError:  # how CuPy refuses to record a call to a library
            return None

    def empty(self, shape: Shape, dtype: np.dtype) -> Array:
        return device.empty(shape, dtype)

    def elementwise(
        self, formula: Callable[..., Any], *operands: Any, out: Array = None, **constants: Hashable
    ) -> Any:
        return elementwise(formula, operands, out, constants)

    def matmul(self, A: Array, B: Array) -> Array:
        return product.matmul(A, B, lazily=False)

    def matmul_lazily(self, A: Array, B: Array) -> Any:
        return product.matmul(A, B, lazily=True)

    def dots(self, X: Array, Y: Array, axis: int) -> Array:
        return sums.dots(X, Y, axis)

    def sum_over(self, X: Array, axis: int) -> Array:
        total = sums.add_up(device.contiguous(X), axis)
        return total.reshape(*X.shape[:axis], 1, *X.shape[axis + 1 :])

    def mix(self, A: Array, B: Array) -> Array:
        A, B = (X if X.strides[2] == X.itemsize else device.contiguous(X) for X in (A, B))
        (rows, inner, bins), columns, tile = A.shape, B.shape[1], 4
        out = device.empty((rows, columns, bins), A.dtype)
        across = device.ceil_div(columns, tile)
        count = device.ceil_div(rows, tile) * across * bins
        hops = [stride // X.itemsize for X in (A, B) for stride in X.strides[:2]]
        sizes = [count, rows, columns, inner, *hops, *device.divisor(bins), *device.divisor(across)]
        reach = max(out.size, A.size, B.size)
        blocks, real = device.ceil_div(count, 128), np.dtype(A.dtype.char.lower())
        device.Launch("mix", real, blocks, sizes, reach, THREADS=128, TILE=tile)(out, A, B)
        return out

    def coordinate_descent(self, X: Array, cross: Array, gram: Array, passes: int) -> Array:
        (rows, columns), dtype = X.shape, X.dtype
        if rows > _MAX_DESCENT_ROWS:
            return super().coordinate_descent(X, cross, gram, passes)
        turned = X.flags.f_contiguous  # transposed activations are used where they lie
        X, cross = (device.contiguous(each.T if turned else each, dtype) for each in (X, cross))
        out = device.empty(X.shape, dtype)
        sizes = (columns, passes, *((1, rows) if turned else (columns, 1)))
        blocks = device.ceil_div(columns, 64)
        launch = device.Launch("descend", dtype, blocks, sizes, X.size, THREADS=64, ROWS=rows)
        launch(out, X, cross, device.contiguous(gram, dtype))
        return out.T if turned else out
