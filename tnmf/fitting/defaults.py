"""The choices that follow from the model and the data. docs/recovery.md gives the reasons."""

import math
from typing import Literal

import attrs

from tnmf.contracts.regularizer import Regularizer
from tnmf.fitting.texture import Texture, texture
from tnmf.regularizers.log_sparsity import LogSparsity
from tnmf.regularizers.sparsity import Sparsity
from tnmf.solvers.base import Solver
from tnmf.solvers.hals import HALS
from tnmf.solvers.model import Model
from tnmf.solvers.multiplicative import Multiplicative
from tnmf.solvers.shares import Shares
from tnmf.transforms.background import Background


def _beta(model: Model) -> int:
    """Which of Itakura-Saito, Kullback-Leibler and Frobenius the divergence is most like."""
    degree = model.divergence.degree
    return 2 if degree is None else int(degree >= 0.5) + int(degree >= 1.5)


def _entries_per_activation(model: Model) -> float:
    shape = model.binding.geometry.sample_shape
    return math.prod(shape) / math.prod(model.binding.operator(shape).activation_shape)


def _is_spectrogram(model: Model, seen: Texture) -> bool:
    """Many channels and no zeros. Dots cannot explain it, and sparsity would merge its sources.

    Kullback-Leibler is for counts, which have zeros, and for spectra, so there it takes fewer.
    """
    return seen.zeros < 0.05 and _entries_per_activation(model) >= (6 if _beta(model) == 1 else 32)


def _is_photograph(model: Model, seen: Texture) -> bool:
    """Mostly regions of brightness. They hold no occurrences, and spikes would tile them."""
    background = model.binding.background
    return seen.drift > 2.5 and not (background and background.spacing)


def _penalty(model: Model, seen: Texture, strength: float, *shape: float) -> Regularizer:
    """`Sparsity`, or with a knee and slack `LogSparsity`, as it would be without the outliers.

    Two digits read well, and keep round-off in the data from reaching the settings.
    """
    level = seen.level if seen.ceiling < math.inf else 1.0
    factors = (level ** (_beta(model) - 1), level, 1)
    values = (value * factor for value, factor in zip((strength, *shape), factors, strict=False))
    return (LogSparsity if shape else Sparsity)(*(float(f"{value:.2g}") for value in values))


def sparsity(model: Model, seen: Texture) -> Regularizer:
    """The lightest penalty under which whole parts beat dots and noise gets no activations."""
    shape = model.binding.geometry.atom_shape
    n, contrast = math.prod(shape), max(seen.contrast, 1e-3)
    if _is_photograph(model, seen):  # more flattens the atoms, and less leaves them grainy
        return _penalty(model, seen, 0.07 * contrast)
    gentle = min(max(2.5 * seen.faint / contrast, 0.02), 1)  # below 1 if amplitudes vary widely
    if _beta(model) == 2:  # a threshold above the noise and below the faint occurrences
        strength = min(max(4 * seen.noise / math.sqrt(n), 0.1 * contrast * gentle), 0.2 * contrast)
        knee = 0.1 * contrast
    elif _beta(model) == 1:  # steep at first, so that a lone count is not worth an activation
        if not seen.noise:  # the faintest things are such counts
            gentle = 1
        elif model.binding.background and seen.baseline > 0.8 * seen.noise:  # none is lone
            gentle = min(gentle, 0.5)
        strength, knee = 3.2 * contrast**2 * gentle, 0.015
    else:  # like the divergence, logarithmic down to the baseline: λε is a price for each event
        variance = (seen.noise / seen.baseline) ** 2 if seen.baseline else 0.0
        price = min(max(5 * variance / math.sqrt(n * shape[0]), 0.002), 0.06 / shape[0])
        knee = min(max(0.6 * seen.baseline / math.sqrt(n), 0.002 * contrast), 0.1 * contrast)
        strength = price / knee * seen.mean
    # Evenly spread activations of a fifth of this would make up the baseline.
    even = 0 if model.binding.background else 9 * seen.baseline * _entries_per_activation(model) / n
    return _penalty(model, seen, strength, knee, min(even / knee, 0.5) if even > 1e-3 * knee else 0)


def bold_sparsity(model: Model, seen: Texture) -> Regularizer:
    """A penalty that pulls random atoms together into whole parts, though it loses faint ones."""
    if _is_photograph(model, seen):
        return sparsity(model, seen)
    contrast = max(seen.contrast, 1e-3)
    return _penalty(model, seen, (0.3 if _beta(model) == 2 else 0.6) * contrast, 0.15 * contrast)


def _needs_background(model: Model, seen: Texture) -> bool:
    """Separate occurrences on a baseline, which would bend the atoms and pass for occurrences."""
    gaps = seen.plateau and seen.contrast > 2 * seen.noise and not _is_photograph(model, seen)
    if model.fixed or not gaps:
        return False
    if _beta(model) == 0 and model.binding.geometry.sample_shape[0] > 1:
        return True  # the lowest floor counts, and no activations make it flat in all channels
    # Gaussian noise that was clipped at zero has a mean too, but less than twice its spread.
    return seen.baseline > 0.1 * seen.mean and (_beta(model) < 2 or seen.baseline > 2 * seen.noise)


def choose(
    model: Model, shares: Shares, background: Background | Literal[False] | None
) -> tuple[tuple[Regularizer, ...], Background | None]:
    """The penalties and the background, given the one that was asked for; False is none.

    Plain NMF, constant data and spectrograms get no penalty.
    """
    if axes := model.binding.operator(model.binding.geometry.sample_shape).axes:
        seen = texture(model, shares)
    if not axes or seen.contrast < 1e-4 or _is_spectrogram(model, seen):
        return (), background or None
    if background is None and axes[-1].is_position and _needs_background(model, seen):
        background = Background()
        model = attrs.evolve(model, binding=model.binding.evolved(background=background))
    return (sparsity(model, seen),), background or None


def solver(model: Model, weighted: bool) -> Solver:
    return Multiplicative() if HALS().refusal(model, weighted) else HALS()
