"""Estimated seconds for one map with each engine, from the shapes alone.

Each engine's work is counted by kind. The seconds for a unit of each kind are a least-squares fit
to 900 random shapes on one AVX-512 core; only their ratios matter.
"""

import math

import numpy as np

from tnmf.backends.cpu.kernels.compiler import lanes
from tnmf.backends.cpu.tiling import correlation_cost, register_tile, round_up, stacking, tile_cost
from tnmf.backends.fft import tile_counts
from tnmf.contracts.arrays import Shape
from tnmf.contracts.backend import Convolution

Work = list[tuple[float, float]]
"""For each kind of work: the seconds for one unit, and the number of units."""


def seconds(engine: str, work: Work) -> float:
    handicap = 1.0 if engine == "direct" else 1.15  # the others spread less evenly over threads
    return handicap * sum(unit * count for unit, count in work)


def direct(problem: Convolution) -> Work:
    width, taps, S = lanes(problem.dtype), problem.atom_shape, problem.n_samples
    K, C, T = problem.n_atoms, problem.channels, math.prod(taps)

    def vectors(shape: Shape) -> int:
        return math.prod(shape[:-1]) * math.ceil(shape[-1] / width)

    def correlation(outputs: int, inputs: int, shape: Shape, source: Shape) -> float:
        plane = (outputs, shape, taps, width)
        met = min(1, source[0] / shape[0]) if len(shape) > 1 else 1  # zeros are skipped
        return inputs * met * correlation_cost(*plane, stacking(*plane))

    def stored(outputs: int, shape: Shape) -> int:
        return outputs * round_up(vectors(shape), register_tile(outputs)[1])

    n, p = problem.sample_shape, problem.positions
    sums = tile_cost(K, register_tile(K)[0]) * C * T
    padded = vectors(tuple(ni + a - 1 for ni, a in zip(n, taps, strict=True)))
    return [
        (4.6e-11, S * (correlation(C, K, n, p) + correlation(K, C, p, n))),
        (5.5e-11, S * sums * vectors(p)),
        (3.2e-10, S * K * C * T),  # adding up the lanes
        (6.2e-10, S * (K + C) * padded),  # packing
        (9.4e-10, S * (K + C) * math.prod(n[:-1])),  # lines
        (1.1e-9, S * (stored(C, n) + stored(K, p))),
        (5.1e-10, K * C * T),  # arranging the weights
        (6.3e-6, 1),
    ]


def fft(problem: Convolution, lengths: Shape, dtype: np.dtype) -> Work:
    K, C = problem.n_atoms, problem.channels
    tiles = math.prod(tile_counts(problem, lengths))
    plane = math.prod(lengths) * dtype.itemsize
    pieces, planes = problem.n_samples * tiles, 4 * K + 4 * C
    spill = 1 + (K + C) * plane / 2**23  # a large piece outgrows the cache
    alone = 1.4 if pieces == 1 else 1  # and threads share only the transforms of a lone one
    return [
        (5.3e-11, pieces * planes * plane * spill * alone),
        (1.0e-9, pieces * planes * sum(math.prod(lengths) / n for n in lengths)),  # lines
        (5.2e-11, K * C * plane),  # the atoms' spectra
        (2.4e-11, pieces * K * C * plane),  # products
        (4.1e-9, pieces * K * C),
        (1.7e-10, tiles * K * C * plane),  # their sums
        (1.9e-5, tiles * len(lengths)),
    ]


def unfold(problem: Convolution) -> Work:
    entries = problem.n_samples * math.prod(problem.sample_shape)
    unfolded = entries * problem.n_atoms * math.prod(problem.atom_shape)
    size = problem.dtype.itemsize
    return [
        (1.9e-10, unfolded * problem.channels / lanes(problem.dtype)),
        (6.0e-11, unfolded * size),
        (3.1e-9, unfolded / problem.sample_shape[-1]),  # rows to copy
        (3.0e-11, entries * problem.channels * size),
        (3.7e-10, problem.n_atoms * problem.channels * math.prod(problem.atom_shape)),
        (3.9e-7, sum(problem.atom_shape)),
        (7.1e-6, 1),
    ]


def transpose(problem: Convolution) -> Work:
    entries = problem.n_atoms * math.prod(problem.positions)
    entries += problem.channels * math.prod(problem.sample_shape)
    return [(8e-10, problem.n_samples * entries), (1e-5, 1)]
