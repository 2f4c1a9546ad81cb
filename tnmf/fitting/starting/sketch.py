"""Starting atoms for data with many channels, learned first on a few merged ones.

When each atom is active shows almost as well in an eighth of the channels, so the slow first part
of the descent can be done at an eighth of the cost.
"""

import attrs
import numpy as np

from tnmf.contracts.arrays import Array, Held, per_atom
from tnmf.fitting.problem import Problem
from tnmf.fitting.starting.activations import flat_activations
from tnmf.fitting.starting.excerpt import excerpt
from tnmf.fitting.starting.guess import guess_atoms
from tnmf.solvers import descent
from tnmf.solvers.model import Binding, Model
from tnmf.solvers.point import Samples
from tnmf.solvers.replay import Stepper
from tnmf.solvers.shares import Share, Sums

_MERGED = 8  # neighbouring channels in one
_MIN_CHANNELS = 256
_ITERATIONS = 60
_ENTRIES = 1 << 22


def can_sketch(problem: Problem) -> bool:
    binding = problem.model.binding
    simple = not (binding.atom_map.stages or binding.background or problem.model.regularizers)
    many = binding.geometry.atom_shape[0] == binding.geometry.sample_shape[0] >= _MIN_CHANNELS
    return simple and many and problem.settings.max_iter >= _ITERATIONS


def _merge(share: Share, model: Model, groups: int) -> tuple[Share, Sums]:
    """Channels that do not fill a group are left out."""

    def mean(X: Array) -> Array:
        return X[:, : groups * _MERGED].reshape(len(X), groups, _MERGED, *X.shape[2:]).mean(axis=2)

    V, weights, count = share.samples.V.array, share.samples.weights, share.samples.count
    if weights is None:
        return Share(Samples(Held(mean(V)), None, count), share.first), ([share],)
    V, weights = mean(V * weights), mean(weights)
    V = V / model.backend.xp.maximum(weights, 1e-30)
    return Share(Samples(Held(V), weights, count), share.first), ([share],)


def _unmerge(share: Share, originals: dict[int, Share]) -> tuple[Share, Sums]:
    return descent.restarted(originals[share.first], share.current), ()


def sketched_atoms(problem: Problem, rng: np.random.Generator) -> Array:
    """Positive atoms of any norm."""
    part = excerpt(problem, _ENTRIES, rng)
    model, solver, geometry = part.model, part.solver, part.model.binding.geometry
    channels, groups = geometry.atom_shape[0], geometry.atom_shape[0] // _MERGED
    atom, sample = ((groups, *shape[1:]) for shape in (geometry.atom_shape, geometry.sample_shape))
    geometry = attrs.evolve(geometry, atom_shape=atom, sample_shape=sample)
    merged = attrs.evolve(model, binding=Binding(model.binding.transforms, None, geometry))

    W = guess_atoms(attrs.evolve(part, model=merged), rng)
    W = W / per_atom(merged.norms(W), W, 0)
    shares, (originals,) = part.shares.map(_merge, model, groups)
    shares, _ = shares.map(flat_activations, merged, Held(W))
    state = descent.begin(merged, solver, W, shares, rough=True)
    step = Stepper(merged, solver)
    for _ in range(_ITERATIONS):
        state = step(state)

    W = state.W.array
    W = W + 0.02 * W.mean(axis=(0, *range(2, W.ndim)), keepdims=True)  # room for each entry to grow
    W = W[:, model.backend.asarray(np.minimum(np.arange(channels) // _MERGED, groups - 1))]
    shares, _ = state.shares.map(_unmerge, {share.first: share for share in originals})
    for _ in range(2):
        shares, sums = shares.map(descent.sweep, model, solver, Held(model.backend.asarray(W)), 1.0)
        W = descent.update_atoms(model, solver, W, sums, 1.0)
    return W
