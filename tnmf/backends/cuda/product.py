"""Matrix products whose rows, columns and inner index may each stand for several strided axes.

One kernel serves plain products and convolutions over many channels. Unlike cuBLAS through CuPy
it can be recorded in a graph and joined with a formula, and it never drops to TF32.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from tnmf.backends.cuda import device, tiles
from tnmf.backends.cuda.device import Loop, ceil_div, merged
from tnmf.backends.cuda.sums import add_up
from tnmf.contracts.arrays import Array, Shape

_STORE = {
    "PARAMETERS": "T* out,",
    "INPUTS": 1,
    "PREFETCH": "",
    "LOAD": "",
    "APPLY": "out[i] = x[0];",
    "SUMS": False,
}


class Matrix(NamedTuple):
    """An array, seen as a matrix."""

    rows: Sequence[Loop]
    columns: Sequence[Loop]
    origin: int = 0

    @property
    def T(self) -> "Matrix":
        return Matrix(self.columns, self.rows, self.origin)

    @property
    def shape(self) -> Shape:
        return tuple(math.prod(n for n, _ in loops) for loops in (self.rows, self.columns))

    @property
    def reach(self) -> int:
        return sum(n * abs(stride) for n, stride in (*self.rows, *self.columns))


def _hop(loops: Sequence[Loop]) -> float:
    """How far apart neighbouring entries lie."""
    return abs(loops[-1][1]) or math.inf


class Product:
    """`out = A B` for fixed layouts, where `out` is a new array of `shape`."""

    def __init__(
        self, A: Matrix, B: Matrix, out: Matrix, shape: Shape, dtype: np.dtype, aligned: bool = True
    ) -> None:
        """`out` has one loop of rows. `aligned` operands begin on a multiple of 16 bytes."""
        (M, K), N, ((_, row),) = A.shape, B.shape[1], out.rows
        tile, depth = tiles.best(M, N, K, dtype.itemsize)[1:]
        parts, size = ceil_div(K, depth), math.prod(shape)
        self.shape, self.dtype = (parts, *shape), dtype
        across, down, columns = ceil_div(N, tile.BN), ceil_div(M, tile.BM), merged(out.columns)
        sizes = [M, N, K, depth, size, *device.divisor(across), *device.divisor(down)]
        names = tile._asdict() | {"THREADS": tile.threads, "STAGES": tile.stages(dtype.itemsize)}
        for name, X in [("A", A), ("B", B.T)]:
            outer, inner = merged(X.rows), merged(X.columns)
            along_k = _hop(inner) < _hop(outer)
            *others, (length, hop) = outer + inner if along_k else inner + outer
            whole = hop == 1 and not math.gcd(length, X.origin, *(s for _, s in others)) % 4
            runs = aligned and whole and dtype.itemsize == 4 and (tile.TENSOR or not along_k)
            sizes += [X.origin, *device.walk(outer), *device.walk(inner)]
            names |= {f"{name}_OUTER": len(outer), f"{name}_INNER": len(inner)}
            names |= {f"{name}_ALONG_K": along_k, f"{name}_RUN": 4 if runs else 1}
        self._launch = functools.partial(
            device.Launch, "product", dtype, across * down * parts,
            [*sizes, row, *device.walk(columns)], max(A.reach, B.reach, parts * size),
            OUT_COLUMNS=len(columns), **names,
        )  # fmt: skip
        self.launch = self.followed_by(_STORE)

    def followed_by(self, formula: dict[str, Any]) -> device.Launch:
        return self._launch(**formula)

    def __call__(self, A: Array, B: Array) -> Array:
        parts = device.empty(self.shape, self.dtype)
        self.launch(parts, None, A, B)
        return add_up(parts)

    def lazily(self, A: Array, B: Array) -> Any:
        """A promise, unless the product is summed from parts."""
        parts, *shape = self.shape
        return self(A, B) if parts > 1 else Promise(self, A, B, tuple(shape), self.dtype)


@attrs.frozen(eq=False)
class Promise:
    """A product that is yet to be computed, in the kernel of the formula that uses it."""

    product: Product
    A: Array
    B: Array
    shape: Shape
    dtype: np.dtype

    def reshape(self, *shape: int) -> "Promise":
        return Promise(self.product, self.A, self.B, shape, self.dtype)

    def keep(self) -> Array:
        return self.product(self.A, self.B).reshape(self.shape)


@functools.lru_cache(maxsize=256)
def _plain(
    shapes: tuple[Shape, ...], strides: tuple[Shape, ...], dtype: np.dtype, aligned: bool
) -> Product:
    A, B = (
        Matrix([(rows, down // dtype.itemsize)], [(columns, across // dtype.itemsize)])
        for (rows, columns), (down, across) in zip(shapes, strides, strict=True)
    )
    M, N = shapes[0][0], shapes[1][1]
    return Product(A, B, Matrix([(M, N)], [(N, 1)]), (M, N), dtype, aligned)


def matmul(A: Array, B: Array, lazily: bool) -> Any:
    """`A @ B`. Transposed and sliced matrices are read where they lie."""
    floats = A.dtype == B.dtype and A.dtype.char in "fd"
    if not (floats and A.ndim == B.ndim == 2 and A.shape[1] == len(B) and A.size and B.size):
        return A @ B
    aligned = device.is_aligned(A) and device.is_aligned(B)
    product = _plain((A.shape, B.shape), (A.strides, B.strides), A.dtype, aligned)
    return product.lazily(A, B) if lazily else product(A, B)
