"""The stand-in refuses what CuPy refuses, and allows what it allows."""

import numpy as np
import pytest

from tnmf.backends import get_backend
from tnmf.backends.strict import StrictBackend

HOST = np.ones(3)


@pytest.mark.parametrize(
    "misuse",
    [
        np.asarray,
        lambda X: X + HOST,
        lambda X: HOST * X,
        lambda X: X @ HOST,
        lambda X: np.maximum(X, [1.0, 2.0, 3.0]),
        lambda X: np.where(HOST > 0, X, 0),
        lambda X: np.concatenate([X, HOST]),
        lambda X: HOST[X > 0],
        lambda X: HOST.copy().__setitem__(..., X),
        lambda X: X.__setitem__(..., HOST),
    ],
)
def test_mixing_and_implicit_conversion_fail(device, misuse):
    with pytest.raises((TypeError, ValueError, IndexError)):
        misuse(device.asarray(HOST))


def test_numpy_functions_dispatch_and_stay_on_the_device(device):
    X = device.asarray(np.arange(4, dtype=np.float32))
    Y = np.where(X > 1, np.sqrt(X), 2 * X[[3, 2, 1, 0]]).sum()
    assert device.owns(Y)
    assert get_backend(like=Y) is device
    assert Y.dtype == np.float32
    assert float(Y) == pytest.approx(10 + 2**0.5 + 3**0.5)


def test_only_reads_on_the_host_count_as_syncs():
    backend = StrictBackend()
    total = (backend.asarray(HOST) * 2).sum()
    assert backend.syncs == 0
    assert (float(total), bool(total > 7), backend.to_host(total)) == (6, False, 6)
    assert backend.syncs == 3


def test_an_upload_shares_no_memory_with_the_host(device):
    source = np.ones(3)
    device.asarray(source)[...] = 0
    assert source.all()


def test_a_recorded_function_may_not_sync():
    backend = StrictBackend()
    arrays = [backend.asarray(HOST)]
    replay = backend.record(lambda arrays, number: [arrays[0] * float(number)], arrays)
    with pytest.raises(RuntimeError, match="on the host"):
        replay(arrays, 2.0)
