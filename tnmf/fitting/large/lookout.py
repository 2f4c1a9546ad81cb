"""Tells when a stream holds much more, or much less, than the samples that gave its atoms.

Batches only refine atoms that are near the true ones, and noise wears them away.
"""

import math

import attrs
import numpy as np

from tnmf.backends import to_host
from tnmf.contracts.arrays import Array
from tnmf.fitting.data.layout import Layout
from tnmf.fitting.data.sources import ArraySource, ListSource, Source
from tnmf.fitting.problem import Problem
from tnmf.fitting.texture import WHITE, texture

_RICHER = 2


def richness(problem: Problem) -> tuple[float, float]:
    """The divergence of an entry from the mean, in the user's units, and the data's structure.

    Occurrences raise the first if the gain stays the same, and the second if the noise is white.
    """
    model, units = problem.model, problem.model.units
    placed = model.binding.operator(model.binding.geometry.sample_shape).axes
    structure = texture(model, problem.shares).structure if placed else math.nan
    return units.baseline * problem.scale.objective / units.count, structure


@attrs.frozen(eq=False)
class Lookout:
    searched: tuple[float, ...] = (0.0, 0.0)
    """The highest richness of the samples in which atoms were searched for."""
    kept: tuple[tuple[np.ndarray, Array | None], ...] = ()
    """Data and weights since a batch was much richer."""

    def is_richer(self, seen: tuple[float, float]) -> bool:
        return any(new > _RICHER * old for new, old in zip(seen, self.searched, strict=True))

    def is_noise(self, seen: tuple[float, float]) -> bool:
        return seen[1] < WHITE < self.searched[1] / _RICHER

    def after_search(self, seen: tuple[float, float]) -> "Lookout":
        return Lookout(tuple(np.fmax(self.searched, seen).tolist()))

    def after_batch(self, batch: Source, seen: tuple[float, float]) -> "Lookout":
        if not (self.kept or self.is_richer(seen)):
            return self
        copies = map(ListSource([batch], batch.layout).read, batch.parts(batch.shape[0]))
        blocks = (
            (to_host(each.V), None if each.weights is None else to_host(each.weights))
            for each in copies
        )
        return attrs.evolve(self, kept=(*self.kept, *blocks))

    @property
    def entries(self) -> int:
        return sum(V.size for V, _ in self.kept)

    def source(self) -> Source:
        layout = Layout(self.kept[0][0].ndim, 0, 1)
        return ListSource([ArraySource(*block, layout) for block in self.kept], layout)
