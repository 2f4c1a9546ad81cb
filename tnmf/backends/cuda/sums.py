"""Sums in a fixed order. Nothing here uses atomics, so a fit repeats bit for bit."""

import functools
import math
from typing import Any

import numpy as np

from tnmf.backends.cuda.device import PROCESSORS, Launch, ceil_div, contiguous, divisor, empty
from tnmf.contracts.arrays import Array, Shape

_THREADS = 256


def _columns(terms: float, count: int) -> int:
    """How many of `count` sums of so many `terms` a block takes. The fewer, the more share one."""
    if terms <= 8 or count >= 2 * PROCESSORS * _THREADS:
        return _THREADS
    return 32 if terms <= 64 or count >= 32 * PROCESSORS else 8 if count >= 8 else 1


@functools.lru_cache(maxsize=256)
def _adder(shape: Shape, dtype: np.dtype, paired: bool, precise: bool) -> tuple[Launch, int]:
    """For sums over the second and the last of four axes, in float64 if `precise`."""
    outer, middle, planes, inner = shape
    terms, count = middle * inner, outer * planes
    columns = _columns(terms, count) if inner < 8 else 1  # neighbouring threads read neighbours
    blocks = ceil_div(count, columns)
    parts = min(ceil_div(terms * columns, 32 * _THREADS), ceil_div(8 * PROCESSORS, blocks))
    sizes = (terms, count, parts, *divisor(blocks), *divisor(planes), *divisor(inner))
    return Launch(
        "add_up", dtype, blocks * parts, sizes, terms * count,
        THREADS=_THREADS, COLUMNS=columns, PAIRED=paired, SUM="double" if precise else "T",
    ), parts  # fmt: skip


def _around(shape: Shape, axis: int) -> Shape:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def add_up(X: Array, axis: int = 0) -> Array:
    """`X.sum(axis)` for a contiguous array. With one term, it is a view."""
    shape = X.shape[:axis] + X.shape[axis + 1 :]
    if X.shape[axis] == 1:
        return X.reshape(shape)
    if not X.size:
        return X.sum(axis)
    launch, parts = _adder((*_around(X.shape, axis), 1), X.dtype, False, False)
    out = empty((parts, *shape), X.dtype)
    launch(out, X, None, X.dtype.type(1))
    return add_up(out)


def dots(X: Array, Y: Array, axis: int) -> Array:
    """`Backend.dots`"""
    X, dtype, paired = contiguous(X), X.dtype, not np.isscalar(Y)
    launch, parts = _adder((1, *_around(X.shape, axis)), dtype, paired, True)
    out = empty((parts, X.shape[axis]), dtype)
    if paired:
        Y = Y if Y.shape == X.shape else np.broadcast_to(Y, X.shape)
        launch(out, X, contiguous(Y, dtype), dtype.type(1))
    else:
        launch(out, X, None, dtype.type(Y))
    return add_up(out)


class SparseProduct:
    """`X ↦ X Aᵀ` for a SciPy sparse matrix `A`."""

    def __init__(self, matrix: Any, dtype: np.dtype) -> None:
        A = matrix.tocsr()
        self.dtype, self.shape, self.terms = dtype, A.shape, A.nnz / A.shape[0]
        self.arrays = (
            contiguous(A.data, dtype),
            contiguous(A.indices, np.int64),
            contiguous(A.indptr, np.int64),
        )

    def __call__(self, X: Array) -> Array:
        rows, width = self.shape
        out = empty((len(X), rows), self.dtype)
        columns = 1 if self.terms >= 512 else _columns(self.terms, out.size)
        sizes, reach = (out.size, width, *divisor(rows)), max(out.size, X.size)
        blocks = ceil_div(out.size, columns)
        launch = Launch(
            "sparse", self.dtype, blocks, sizes, reach, THREADS=_THREADS, COLUMNS=columns
        )
        launch(out, contiguous(X, self.dtype), *self.arrays)
        return out
