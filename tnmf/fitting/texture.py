"""What the data looks like through windows of an atom's size."""

import math

import attrs
import numpy as np

from tnmf.contracts.arrays import Array, Shape
from tnmf.solvers.model import Model
from tnmf.solvers.point import Samples
from tnmf.solvers.shares import Share, Shares, Sums

WHITE = 2
"""Data with less `structure` than this is white noise."""

_OCTAVES = np.linspace(-24, 2, 105)  # bins for the windows' spread, relative to the data's level
_QUIET = 0.05  # the quantile of the windows that shows the noise and the baseline
_BUSY = 5  # a window with this many times a quiet one's spread holds something
_OUTLYING = 3  # a few windows with this many times the spread of all others are left out


@attrs.frozen
class Texture:
    """Figures of the data without its outliers. Spreads and means are fractions of its level."""

    level: float = 1.0
    """Its `ΣV² / ΣV`, as a fraction of that with the outliers."""
    ceiling: float = math.inf
    """If there are outliers, the largest entry apart from them, in the solver's units."""
    mean: float = 0.0
    contrast: float = 0.0
    """The spread of a typical window, where each counts by its energy: about 0.5 for shapes on a
    dark ground, and less for photographs, which are mostly brightness."""
    faint: float = 0.0
    """The spread at a faint occurrence."""
    noise: float = 0.0
    """The spread of a quiet window."""
    baseline: float = 0.0
    """The mean of a dark window."""
    plateau: bool = False
    """Whether three times as many windows are hardly brighter: occurrences leave gaps."""
    drift: float = 0.0
    """The variance of the windows' means over that within them: below 1 for shapes on an even
    ground, and 3 or more for photographs."""
    structure: float = 0.0
    """The drift over that of independent entries: 1 for white noise, and 3 or more for shapes.
    NaN if there are too few windows to tell."""
    zeros: float = 0.0
    """The fraction of a typical window that is at its very minimum while other channels are not:
    much of it for counts and clipped data, and none for spectra."""


def _tiles(X: Array, tile: Shape) -> Array:
    """`(samples, channels, *size)` as `(windows, channels, entries)`, without what is left over."""
    size = X.shape[2:]
    tile = tuple(map(min, tile, size)) if len(tile) == len(size) else size
    pairs = [(n // a, a) for n, a in zip(size, tile, strict=True)]
    X = X[(..., *(slice(count * a) for count, a in pairs))]
    X = X.reshape(*X.shape[:2], *(n for pair in pairs for n in pair))
    X = X.transpose(0, *range(2, X.ndim, 2), 1, *range(3, X.ndim, 2))
    return X.reshape(-1, X.shape[1 + len(size)], math.prod(tile))


def window_figures(samples: Samples, model: Model, size: Shape) -> dict[str, np.ndarray]:
    """Weighted sums over each window of `size`, of the data divided by its level, and its peak.

    The energy is that about the channels' means.
    """
    backend, units = model.backend, model.units
    V = _tiles(samples.V.array, size)
    empty = V.min(axis=(1, 2), keepdims=True) == V
    empty = empty & ~empty.all(axis=1, keepdims=True)
    peak, V = V.max(axis=(1, 2)), V * (units.quadratic / units.linear)
    weights = None if samples.weights is None else _tiles(samples.weights, size)

    def sums(X: Array) -> Array:
        return (X if weights is None else X * weights).sum(axis=2, keepdims=True)

    count = backend.xp.full_like(V[:, :, :1], V.shape[2]) if weights is None else sums(1)
    total = sums(V)
    means = total / backend.xp.maximum(count, 1e-30)
    V -= means
    energy = sums(V * V)
    figures = {"count": count, "total": total, "energy": energy, "zeros": sums(empty)}
    figures["squares"] = energy + total * means
    figures = {name: X.sum(axis=(1, 2)) for name, X in figures.items()} | {"peak": peak}
    return {name: backend.to_host(X).astype(float) for name, X in figures.items()}


def _bins(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(_OCTAVES[1:-1], np.log2(values + 1e-30))


def _survey(share: Share, model: Model) -> tuple[Share, Sums]:
    """Sums over the windows in each bin of spread. `dark` counts them by their mean instead."""
    from scipy import ndimage

    (n_samples, _, *size), tile = share.samples.V.array.shape, model.binding.atom_map.shape[1:]
    sums = window_figures(share.samples, model, tile)
    peak, count, energy = sums.pop("peak"), np.maximum(sums["count"], 1e-30), sums["energy"]
    spread, mean = np.sqrt(energy / count), sums["total"] / count
    grid = (
        [max(n // a, 1) for n, a in zip(size, tile, strict=True)] if len(size) == len(tile) else []
    )
    nearby = ndimage.maximum_filter(spread.reshape(n_samples, *grid), [1, *[3] * len(grid)])
    sums |= {
        "windows": 1.0 * (sums["count"] > 0),
        "summits": 1.0 * (spread == nearby.ravel()),
        "spread": energy * spread,
        "zeros": energy * sums["zeros"] / count,
        "means": sums["total"] * mean,
    }
    bins, n = _bins(spread), len(_OCTAVES) - 1
    table: dict[str, Array] = {name: np.bincount(bins, values, n) for name, values in sums.items()}
    table |= {"dark": np.bincount(_bins(mean), sums["count"], n), "peak": np.zeros(n)}
    np.maximum.at(table["peak"], bins, peak)
    return share, ([table],)


def _quantile(histogram: np.ndarray, fraction: float) -> float:
    """It is 0 if it lies in the lowest bin."""
    octave = np.interp(fraction * histogram.sum(), np.cumsum([0, *histogram]), _OCTAVES)
    return 2 ** float(octave) if octave > _OCTAVES[1] else 0.0


def texture(model: Model, shares: Shares) -> Texture:
    """One pass over the data."""
    (tables,) = shares.map(_survey, model)[1]
    table = {name: np.sum([each[name] for each in tables], axis=0) for name in tables[0]}
    noise, baseline = _quantile(table["count"], _QUIET), _quantile(table["dark"], _QUIET)
    spreads = 2 ** _OCTAVES[:-1]
    busy = spreads > max(_BUSY * noise, spreads[0])
    usual = np.ones_like(busy)
    if n_busy := table["windows"] @ busy:
        few = min(max(2 ** len(model.binding.atom_map.shape), 0.03 * n_busy), 32, n_busy / 4)
        usual = spreads <= _OUTLYING * _quantile(table["windows"] * busy, 1 - few / n_busy)
    sums = {name: float(values @ usual) for name, values in table.items()}
    if not sums["energy"]:
        return Texture()
    level, mean = sums["squares"] / sums["total"], sums["total"] / sums["count"]
    ceiling = max(float(each["peak"][usual].max()) for each in tables)
    contrast, summits = sums["spread"] / sums["energy"], table["summits"] * busy
    drift = max(sums["means"] - sums["total"] * mean, 0) / sums["energy"]
    return Texture(
        level=level,
        ceiling=ceiling if table["windows"][~usual].any() else math.inf,
        mean=mean / level,
        contrast=contrast / level,
        faint=(_quantile(summits, 2 * _QUIET) if summits.any() else contrast) / level,
        noise=noise / level,
        baseline=baseline / level,
        plateau=_quantile(table["dark"], 3 * _QUIET) < 1.3 * baseline,
        drift=drift,
        structure=drift * sums["count"] / sums["windows"] if sums["windows"] >= 8 else math.nan,
        zeros=sums["zeros"] / sums["energy"],
    )
