"""Each operation of a device backend gives what its definition gives on the host."""

import numpy as np
import pytest
from scipy import signal, sparse

from tests.backends.parity import assert_matches, random
from tnmf.backends import get_backend
from tnmf.contracts.backend import Accuracy, Backend, Convolution

both_precisions = pytest.mark.parametrize("dtype", [np.dtype(np.float32), np.dtype(np.float64)])

CONVOLUTIONS = [  # samples, atoms, channels, atom, positions
    (1, 1, 1, (1,), (1,)),
    (3, 5, 2, (37,), (700,)),
    (2, 3, 70, (6,), (150,)),
    (1, 2, 1, (1100,), (1300,)),
    (2, 19, 3, (5, 4), (21, 45)),
    (1, 2, 1, (35, 34), (36, 40)),
    (5, 1, 1, (9, 1), (30, 17)),
    (2, 3, 2, (3, 4, 2), (9, 6, 11)),
    (1, 2, 2, (2, 3, 2, 2), (4, 3, 5, 4)),
]


def by_definition(W, H, G, window):
    """The three maps, where the sample is `window` of the full convolution."""
    full = np.zeros((*G.shape[:2], *np.add(H.shape[2:], W.shape[2:]) - 1))
    full[window] = G
    R, of_H, of_W = np.zeros_like(full), np.zeros_like(H), np.zeros_like(W)
    for s, k, c in np.ndindex(len(H), *W.shape[:2]):
        R[s, c] += signal.convolve(H[s, k], W[k, c])
        of_H[s, k] += signal.correlate(full[s, c], W[k, c], "valid")
        of_W[k, c] += signal.correlate(full[s, c], H[s, k], "valid")
    return R[window], of_H, of_W


def check_engines(device, case, dtype, trim):
    """`trim` is the share of the atom's overhang that is cut off at each end."""
    S, K, C, atom, positions = case
    offset = tuple(int(trim * (a - 1)) for a in atom)
    size = tuple(p + a - 1 - 2 * o for p, a, o in zip(positions, atom, offset, strict=True))
    shapes = (K, C, *atom), (S, K, *positions), (S, C, *size)
    arrays = [random(shape, seed=seed) - 0.6 for seed, shape in enumerate(shapes)]
    window = (..., *(slice(o, o + n) for o, n in zip(offset, size, strict=True)))
    expected = by_definition(*arrays, window)
    W, H, G = (device.asarray(X, dtype) for X in arrays)
    problem = Convolution(2, K, C, atom, size, positions, offset, dtype, Accuracy.ABSOLUTE)
    engines = device.engines(problem)
    assert len(engines) >= 2
    for make in engines.values():
        engine = make()
        found = engine.reconstruct(W, H), engine.adjoint_H(W, G), engine.adjoint_W(H, G)
        for X, Y in zip(found, expected, strict=True):
            assert_matches(device, X, Y, dtype)


@both_precisions
@pytest.mark.parametrize("case", CONVOLUTIONS, ids=str)
def test_every_engine_computes_the_three_maps(device, case, dtype):
    for trim in (0, 0.5, 1):
        check_engines(device, case, dtype, trim)


def test_no_fft_is_offered_where_quiet_values_count(device):
    problem = Convolution(1, 2, 1, (900,), (4000,), (4000,), (0,), np.dtype(np.float32))
    assert all(make().noise == 0 for make in device.engines(problem).values())


def formula(X, rows, columns, absent, number, *, power):
    assert absent is None
    mixed = np.where(rows < X, np.log(X), np.exp(-columns)) * (X <= 0.9) + abs(X - number)
    return np.maximum(mixed, 0.3) / np.minimum(X, rows) ** power, 1.0, mixed.sum(dtype=np.float64)


@both_precisions
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 7, 5), (4, 33, 130)])
def test_a_formula_broadcasts_and_totals_in_float64(device, shape, dtype):
    shapes = shape, (shape[1], 1), (shape[0], 1, shape[2])
    arrays = [random(each, dtype, seed) for seed, each in enumerate(shapes)]
    expected = formula(*arrays, None, 0.5, power=1.5)
    X, *others = map(device.asarray, arrays)
    array, literal, total = device.elementwise(formula, X, *others, None, 0.5, out=X, power=1.5)
    assert_matches(device, array, expected[0])
    assert literal == 1
    assert total.dtype == np.float64
    assert float(total) == pytest.approx(expected[2], rel=10 * float(np.finfo(dtype).eps))


@both_precisions
@pytest.mark.parametrize("sizes", [(1, 1, 1), (300, 7, 270), (9, 3000, 33), (500, 130, 20)])
def test_matrices_multiply_in_any_layout(device, sizes, dtype):
    A, B = random(sizes[:2], dtype) - 0.6, random(sizes[1:], dtype, 1) - 0.6
    on_device = device.asarray
    assert_matches(device, device.matmul(on_device(A), on_device(B.T).T), A @ B)
    assert_matches(device, device.matmul(on_device(A.T).T[::-2], on_device(B)), A[::-2] @ B)


def residual(R, V):
    return V / R, R, ((V - R) ** 2).sum(dtype=np.float64)


@both_precisions
@pytest.mark.parametrize(("inner", "rows"), [(7, 300), (7, 1), (3000, 300)])
def test_a_formula_takes_a_promised_product(device, inner, rows, dtype):
    A, B, V = random((300, inner), dtype), random((inner, 70), dtype), random((rows, 7, 10), dtype)
    promise = device.matmul_lazily(device.asarray(A), device.asarray(B)).reshape(300, 7, 10)
    found = device.elementwise(residual, promise, device.asarray(V), out=promise)
    expected = residual((A @ B).reshape(300, 7, 10), V)
    assert_matches(device, found[0], expected[0])
    assert_matches(device, found[1], expected[1])
    assert float(found[2]) == pytest.approx(expected[2], rel=1e-5)


def test_float32_products_keep_every_bit(device):
    A = random((200, 200), np.float32)
    product = device.matmul(device.asarray(A), device.asarray(np.eye(200), np.float32))
    np.testing.assert_array_equal(device.to_host(product), A)


@both_precisions
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_dots_sum_over_the_other_axes(device, axis, dtype):
    X = random((3, 70, 200), dtype)
    for Y in (X[::-1], X[:1, :, :1], 2.0):
        found = device.dots(device.asarray(X), device.asarray(Y) if np.ndim(Y) else Y, axis)
        assert_matches(device, found, Backend.dots(device, X.astype(float), Y, axis), dtype)


@both_precisions
@pytest.mark.parametrize("shape", [(1, 5, 1), (3, 70, 200), (9000, 1, 11), (2, 20000, 1)])
def test_any_axis_is_summed_over(device, shape, dtype):
    X = random(shape, dtype)
    for axis in range(3):
        expected = X.sum(axis, float, keepdims=True)
        assert_matches(device, device.sum_over(device.asarray(X), axis), expected, dtype)


@both_precisions
@pytest.mark.parametrize("rows", [1, 13, 70])
def test_coordinate_descent_takes_the_hosts_steps(device, rows, dtype):
    X, basis = random((rows, 90), dtype), random((rows, 200), dtype, 1) ** 4
    cross, gram = basis @ random((200, 90), dtype, 2), basis @ basis.T
    gram[1:2] = 0
    expected = get_backend("numpy").coordinate_descent(X / 9, cross, gram, 2)
    for start in (device.asarray(X / 9), device.asarray(X.T / 9).T):
        found = device.coordinate_descent(start, device.asarray(cross), device.asarray(gram), 2)
        assert_matches(device, found, expected)


@both_precisions
@pytest.mark.parametrize(("shape", "density"), [((300, 40), 0.1), ((2, 3000), 0.9)])
def test_a_sparse_matrix_applies_both_ways(device, shape, density, dtype):
    A = random(shape) * (random(shape, seed=1) < 0.1 + density)
    both = device.linear_map(sparse.csr_array(A), dtype)
    X, Y = random((5, shape[1])), random((3, shape[0]))
    assert_matches(device, both.forward(device.asarray(X, dtype)), X @ A.T, dtype)
    assert_matches(device, both.transpose(device.asarray(Y, dtype)), Y @ A, dtype)
