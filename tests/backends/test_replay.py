"""Recorded iterations are the ordinary ones, at one sync each."""

import numpy as np
import pytest

import tnmf
from tests.backends.parity import random
from tnmf.backends.strict import StrictBackend

MODELS = [
    {"atom_shape": 5},
    {"atom_shape": 5, "divergence": "kullback-leibler", "regularizers": ["sparsity", "inhibition"]},
    {"atom_shape": 5, "transform": ["mirror", tnmf.Shift("wrap")], "background": "constant"},
    {"atom_shape": 5, "W": random((2, 2, 5)), "fixed": [0], "weights": random(30)},
    {},
]


def fit(V, **options):
    options = {"regularizers": [], "max_iter": 60, "tol": 0, "progress": False} | options
    return tnmf.fit(V, 3, **options)


@pytest.mark.parametrize("options", MODELS)
def test_replaying_changes_nothing(device, options, monkeypatch):
    V, record, recordings = device.asarray(random((6, 2, 30)) ** 4), device.record, []

    def spy(*arguments):
        recordings.append(record(*arguments))
        return recordings[-1]

    monkeypatch.setattr(device, "record", spy)
    replayed = fit(V, **options)
    assert recordings
    assert all(recordings)
    monkeypatch.setattr(device, "record", lambda *_: None)
    plain = fit(V, **options)
    np.testing.assert_allclose(replayed.history, plain.history, rtol=1e-12)
    np.testing.assert_allclose(device.to_host(replayed.H), device.to_host(plain.H), atol=1e-9)


def test_a_later_replay_leaves_earlier_factors_alone(device):
    V, steps = device.asarray(random((6, 2, 30))), []
    fit(V, atom_shape=5, callback=steps.append, max_iter=9)
    shorter = fit(V, atom_shape=5, max_iter=5)
    np.testing.assert_array_equal(device.to_host(steps[4].H), device.to_host(shorter.H))


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("options", MODELS)
def test_an_iteration_syncs_once(options, recorded):
    backend, syncs = StrictBackend(), []
    if not recorded:
        backend.record = lambda *_: None
    options = options | {"max_iter": 6, "callback": lambda _: syncs.append(backend.syncs)}
    fit(backend.asarray(random((6, 2, 30))), **options)
    assert np.diff(syncs).tolist() == [1] * 5
    assert bool(backend.replays) == recorded


@pytest.mark.parametrize("noise", [0.1, 0])
def test_replaying_a_large_plain_fit_changes_nothing_however_exact_it_gets(
    device, noise, monkeypatch
):
    V = random((300, 3)) ** 4 @ random((3, 256)) ** 4 + noise * random((300, 256))
    V = device.asarray(V, np.float32)
    replayed = fit(V, max_iter=20)
    monkeypatch.setattr(device, "record", lambda *_: None)
    np.testing.assert_allclose(replayed.history, fit(V, max_iter=20).history, rtol=1e-3)
