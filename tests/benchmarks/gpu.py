"""The backend tests and the benchmark against torchnmf, on a GPU: `python -m tests.benchmarks.gpu`.

It needs CuPy, PyTorch for CUDA, torchnmf and pytest-xdist. The project need not be installed.

torchnmf runs 200 iterations from its own start, with PyTorch's defaults (which allow TF32 in
convolutions). Only its `fit` is timed, and not the making of its start. Against that stands a whole
`tnmf.fit` call that reaches the same divergence, recomputed here in float64. Both are warm and get
data that is on the card already. Figures are medians over three seeds.
"""

import argparse
import importlib.metadata
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import tnmf
from tests.benchmarks.workloads import WORKLOADS
from tnmf.backends import get_backend

ROOT = Path(__file__).parents[2]
PEER_ITERATIONS, MAX_ITERATIONS = 200, 1000
ITERATION_TARGET, FIT_TARGET = 2, 8
WARM_UP = 60  # iterations; a shorter fit takes another start, with other kernels
HEADER = (
    "| Workload | Data | torchnmf, ms/iteration | tnmf, ms/iteration | Ratio | Iterations | "
    "tnmf's fit, ms | Ratio | Of peak | Of bandwidth |\n|---|" + "--:|" * 9
)


def run_tests():
    """With the bundled plugins registered, whether or not they are installed."""
    installed = {point.name for point in importlib.metadata.entry_points(group="tnmf")}
    with tempfile.TemporaryDirectory() as folder:
        paths = [folder, str(ROOT)]
        for file in sorted(ROOT.glob("plugins/*/pyproject.toml")):
            project = tomllib.loads(file.read_text("utf-8"))["project"]
            points = project["entry-points"]["tnmf"]
            if not installed >= set(points):
                record = Path(folder, f"{project['name'].replace('-', '_')}-0.dist-info")
                record.mkdir()
                (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
                lines = ["[tnmf]", *(f"{name} = {value}" for name, value in points.items())]
                (record / "entry_points.txt").write_text("\n".join(lines))
                paths.append(str(file.parent))
        path = os.pathsep.join([*paths, *filter(None, [os.environ.get("PYTHONPATH")])])
        options = ["-q", "--tb=short", "-n", "logical", "--maxprocesses=8", "-k", "cupy or cuda"]
        options += ["-p", "no:benchmark"]  # where that plugin is installed, it warns of xdist
        return subprocess.run(
            [sys.executable, "-m", "pytest", "tests/backends", *options],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "MPLBACKEND": "Agg"},
        ).returncode


def timed(work):
    import cupy

    cupy.cuda.Device().synchronize()
    began, result = time.perf_counter(), work()
    cupy.cuda.Device().synchronize()
    return time.perf_counter() - began, result


def ceilings():
    """FLOP/s of a large float32 product by cuBLAS, and bytes/s read and written by a large copy."""
    import cupy

    A, X = (cupy.random.random(shape, np.float32) for shape in [(8192, 8192), 1 << 28])
    Y = cupy.empty_like(X)
    works = (lambda: A @ A, lambda: Y.data.copy_from_device_async(X.data, X.nbytes))
    product, copy = (min(timed(work)[0] for _ in range(5)) for work in works)
    return 2 * len(A) ** 3 / product, 2 * X.nbytes / copy


def divergence(V, W, H, beta):
    """In float64 through PyTorch's FFT, which neither contestant uses."""
    import torch

    V, W, H = (torch.as_tensor(X, device="cuda").double() for X in (V, W, H))
    if H.ndim == 2:
        R = H @ W
    else:
        spectra = (torch.fft.rfftn(X, V.shape[2:]) for X in (H, W))
        R = torch.fft.irfftn(torch.einsum("sk...,kc...->sc...", *spectra), V.shape[2:])
    if beta == 2:
        return float(((V - R) ** 2).sum() / 2)
    ratio = V / R.clamp(min=1e-30)
    return float((V * ratio.log() - V + R if beta == 1 else ratio - ratio.log() - 1).sum())


def peer(V, workload, iterations, seed):
    """The seconds that torchnmf takes, and the divergence that it reaches."""
    import torch
    from torchnmf import nmf

    torch.manual_seed(seed)
    V, size = torch.as_tensor(V, device="cuda"), workload.atom_shape or ()
    kind = [nmf.NMF, nmf.NMFD, nmf.NMF2D, nmf.NMF3D][len(size)]
    with torch.device("cuda"):
        model = kind(V.shape, workload.n_atoms, *([size] if size else []))
    seconds, _ = timed(lambda: model.fit(V, workload.beta, tol=-np.inf, max_iter=iterations))
    return seconds, divergence(V, model.W.detach().swapaxes(0, 1), model.H.detach(), workload.beta)


def ours(V, workload, iterations, seed, goal=0.0):
    """The seconds of the whole call and of an iteration, and the result."""
    clock = []

    def reached(progress):
        clock.append(time.perf_counter())
        return progress.objective <= goal

    seconds, result = timed(
        lambda: tnmf.fit(
            V, workload.n_atoms, workload.atom_shape,
            transform=tnmf.Shift("inside") if workload.atom_shape else None,
            divergence=tnmf.Beta(workload.beta), regularizers=[],
            max_iter=iterations, tol=0, seed=seed, callback=reached, progress=False,
        )
    )  # fmt: skip
    return seconds, np.diff(clock).mean() if len(clock) > 1 else math.nan, result


def prepare(name, times):
    """The data. A first fit leaves its kernels compiled on disk."""
    import cupy

    V = WORKLOADS[name].planted(times=times)
    ours(cupy.asarray(V), WORKLOADS[name], WARM_UP, 0)
    return V


def least_work(V, workload, result):
    """An iteration's arithmetic, and its bytes if it passed over V twice and H three times."""
    products = 4 if workload.beta == 1 else 2 if result.settings.solver == tnmf.HALS() else 6
    return products * 2 * result.H.size * result.W[0].size, 2 * V.nbytes + 3 * result.H.nbytes


def compare(V, workload, seeds, peak, bandwidth):
    """The figures of one row of the table."""
    peer(V, workload, 3, 0)
    ours(V, workload, WARM_UP, 0)
    rows = []
    for seed in range(seeds):
        peer_seconds, goal = peer(V, workload, PEER_ITERATIONS, seed)
        seconds, _, result = ours(V, workload, MAX_ITERATIONS, seed, goal)
        if divergence(V, result.W, result.H, workload.beta) > goal * (1 + 1e-4):
            seconds = math.inf
        mine, theirs = ours(V, workload, 50, seed)[1], peer_seconds / PEER_ITERATIONS
        flops, traffic = least_work(V, workload, result)
        shares = flops / mine / peak, traffic / mine / bandwidth
        per_iteration = 1e3 * theirs, 1e3 * mine, theirs / mine
        rows.append([*per_iteration, result.n_iter, 1e3 * seconds, peer_seconds / seconds, *shares])
    return np.median(rows, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), help="workloads; default: all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-tests", action="store_true")
    arguments = parser.parse_args()
    cupy = get_backend("cupy").xp
    cases = [(name, times) for times in (1, 16) for name in arguments.names]
    workers = min(8, os.cpu_count())
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        pending = pool.map(prepare, *zip(*cases, strict=True))
        failed = 0 if arguments.no_tests else run_tests()
        data = list(pending)

    peak, bandwidth = ceilings()
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    print(f"{card}: {peak / 1e12:.1f} TFLOP/s in float32, {bandwidth / 1e12:.2f} TB/s\n\n{HEADER}")
    misses = []
    for (name, times), V in zip(cases, data, strict=True):
        row = compare(cupy.asarray(V), WORKLOADS[name], arguments.seeds, peak, bandwidth)
        cells = "{:.2f} | {:.3f} | {:.1f}x | {:.0f} | {:.1f} | {:.1f}x | {:.0%} | {:.0%}".format(
            *row
        )
        print(f"| {name} | {times}x | {cells} |", flush=True)
        misses += [f"{name} at {times}x, per iteration"] * bool(row[2] < ITERATION_TARGET)
        misses += [f"{name} at {times}x, time to the fit"] * bool(row[5] < FIT_TARGET)
    print(f"\nTargets ({ITERATION_TARGET}x, {FIT_TARGET}x) missed: {'; '.join(misses) or 'none'}")
    if not arguments.no_tests:
        print("The tests", "failed" if failed else "passed")
    return 1 if failed or misses else 0


if __name__ == "__main__":
    sys.exit(main())
