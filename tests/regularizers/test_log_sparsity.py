import numpy as np
import pytest

import tnmf
import tnmf.testing

V = tnmf.datasets.planted("textures", 2, 6, n_samples=2, sample_shape=100).V.astype(float)


@pytest.mark.parametrize(("slack", "cap"), [(0, 0), (0.3, 0.5)])
def test_it_keeps_the_contract(slack, cap):
    assert tnmf.testing.check_regularizer(tnmf.LogSparsity(0.1, 0.2, slack, cap)) is None


@pytest.mark.parametrize("cap", [0, 0.5])
def test_the_objective_is_the_formula(cap):
    result = tnmf.fit(V, 2, 6, regularizers=tnmf.LogSparsity(0.1, 0.2, 0.3, cap), max_iter=5)
    unit = np.sqrt(6) * (V**2).sum() / V.sum()
    H = result.H / (1 + result.H / (cap * unit)) if cap else result.H
    knee, slack = 0.2 * unit, 0.3 * 0.2 * unit
    penalty = 0.1 * unit * (knee * np.log1p(H / knee) - slack * np.log1p(H / slack)).sum()
    assert result.history[-1] == pytest.approx(
        0.5 * ((V - result.reconstruct()) ** 2).sum() + penalty
    )


@pytest.mark.parametrize("arguments", [{"knee": 0}, {"slack": 1}, {"strength": -1}])
def test_bad_parameters_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        tnmf.LogSparsity(**arguments)
