"""Estimated seconds for one map with each engine, from the shapes alone.

Each engine's work is counted by kind. The seconds for a unit of each kind are a least-squares fit
to 1800 random shapes on one AVX-512 core; only their ratios matter.
"""

import math

import numpy as np

from tnmf.backends.cpu.kernels.compiler import VECTOR_BYTES, lanes
from tnmf.backends.cpu.tiling import correlation_box, correlation_cost, register_tile, tile_cost
from tnmf.backends.fft import tile_counts
from tnmf.contracts.arrays import Shape
from tnmf.contracts.backend import Convolution

Work = list[tuple[float, float]]
"""For each kind of work: the seconds for one unit, and the number of units."""

_HANDICAPS = {"direct": 1.0, "unfold": 1.1, "fft": 1.25}  # the last two gain less from threads


def seconds(engine: str, work: Work) -> float:
    return _HANDICAPS[engine] * sum(unit * count for unit, count in work)


def direct(problem: Convolution) -> Work:
    width, taps, S = lanes(problem.dtype), problem.atom_shape, problem.n_samples
    K, C, T = problem.n_atoms, problem.channels, math.prod(taps)

    def vectors(shape: Shape) -> int:
        return math.prod(shape[:-1]) * math.ceil(shape[-1] / width)

    def correlation(outputs: int, inputs: int, shape: Shape, source: Shape) -> np.ndarray:
        """Its multiply-adds, and the vectors that it packs, packs beyond the cache, and stores."""
        stack, box = correlation_box((outputs, *shape), inputs, taps, problem.dtype)
        boxes = math.prod(-(-n // b) for n, b in zip(shape, box, strict=True))
        met = min(1, source[0] / shape[0]) if len(shape) > 1 else 1  # zeros are skipped
        products = inputs * met * correlation_cost(outputs, box, taps, width, stack)
        packed = inputs * vectors(tuple(b + a - 1 for b, a in zip(box, taps, strict=True)))
        spilled = packed * min(packed * VECTOR_BYTES / 2**20, 1)
        return boxes * np.array([products, packed, spilled, outputs * vectors(box)], float)

    n, p = problem.sample_shape, problem.positions
    products, packed, spilled, stored = S * (correlation(C, K, n, p) + correlation(K, C, p, n))
    sums = tile_cost(K, register_tile(K)[0]) * C * T
    return [
        (4.8e-11, products),
        (7.4e-10, packed),
        (2.3e-10, spilled),
        (3.9e-10, stored),
        (4.7e-11, S * sums * vectors(p)),
        (3.7e-10, S * K * C * T),  # adding up the lanes
        (9.9e-10, S * (K + C) * math.prod(n[:-1])),  # lines
        (5.3e-10, K * C * T),
        (7.0e-6, 1),
    ]


def fft(problem: Convolution, lengths: Shape, dtype: np.dtype) -> Work:
    K, C = problem.n_atoms, problem.channels
    tiles = math.prod(tile_counts(problem, lengths))
    plane = math.prod(lengths) * dtype.itemsize
    pieces, planes = problem.n_samples * tiles, 4 * K + 4 * C
    spill = 1 + (K + C) * plane / 2**23  # a large piece outgrows the cache
    return [
        (3.4e-11, pieces * planes * plane * spill),
        (6.7e-10, pieces * planes * sum(math.prod(lengths) / n for n in lengths)),  # lines
        (7.5e-11, pieces * planes * math.prod(lengths) * len(lengths)),
        (4.2e-11, pieces * K * C * plane),  # products
        (5.4e-9, pieces * K * C),
        (1.9e-10, tiles * K * C * plane),  # their sums
        (2.2e-5, tiles * len(lengths)),
    ]


def unfold(problem: Convolution) -> Work:
    entries = problem.n_samples * math.prod(problem.sample_shape)
    unfolded = entries * problem.n_atoms * math.prod(problem.atom_shape)
    size = problem.dtype.itemsize
    moved = entries * problem.channels * (problem.n_samples > 1)  # to put the channels first
    return [
        (1.8e-10, unfolded * problem.channels / lanes(problem.dtype)),
        (4.9e-11, unfolded * size),
        (3.3e-9, unfolded / problem.sample_shape[-1]),  # rows to copy
        (2.5e-11, entries * problem.channels * size),
        (4.2e-10, problem.n_atoms * problem.channels * math.prod(problem.atom_shape)),
        (4.9e-9, moved / math.prod(problem.sample_shape)),
        (1.4e-11, moved * size),
        (3.6e-11, unfolded * size * min(unfolded * size / 2**22, 1)),  # beyond the cache
        (4.6e-7, sum(problem.atom_shape)),
        (8.3e-6, 1),
    ]


def transpose(problem: Convolution) -> Work:
    entries = problem.n_atoms * math.prod(problem.positions)
    entries += problem.channels * math.prod(problem.sample_shape)
    return [(8e-10, problem.n_samples * entries), (1e-5, 1)]
