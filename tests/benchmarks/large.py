"""Memory, mini-batches, Dask and killed fits. `python -m tests.benchmarks.large [NAME..]`

Needs Linux, and 2.5 GB of room for temporary files. Memory is the rise of a fresh process's
resident set, mapped files included, over what it took after a small fit.
"""

import argparse
import concurrent.futures
import contextlib
import itertools
import logging
import multiprocessing
import os
import signal
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import tnmf
from tests.benchmarks import measure
from tests.benchmarks.peer_worker import _status
from tests.benchmarks.peers import Contestant
from tnmf.backends import get_backend
from tnmf.datasets import planted

SPAWN = multiprocessing.get_context("spawn")
CAP = 100e6
PEER_MODES = ["Cyclic_MU", "ASG_MU", "GSG_MU", "ASAG_MU", "GSAG_MU"]


def glyphs(n_samples):
    return planted("glyphs", 4, (7, 7), n_samples=n_samples, sample_shape=(24, 24)).V


def photographs():
    from skimage import data

    images = data.astronaut(), data.immunohistochemistry()
    corners = np.random.default_rng(0).integers(488, size=(2000, 2))
    crops = [images[i % 2][y : y + 24, x : x + 24] for i, (y, x) in enumerate(corners)]
    return np.moveaxis(crops, -1, 1).astype(np.float32) / 255


def _rise(job, *args):
    tnmf.fit(glyphs(8), 8, (7, 7), max_iter=10, progress=False)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    return job(*args), _status("VmHWM") - before


def in_fresh_process(job, *args):
    with concurrent.futures.ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(_rise, job, *args).result()


def _fit_file(path):
    result = tnmf.fit(np.load(path, "r"), 8, (7, 7), batch_size=64, max_iter=2, progress=False)
    return result.H.nbytes, result.explained


def _fit_stream(path, n_samples):
    samples = itertools.islice(itertools.cycle(np.load(path)), n_samples)
    tnmf.fit_stream(samples, 8, (7, 7), progress=False)


def memory():
    with tempfile.TemporaryDirectory() as folder:
        path, V = Path(folder, "V.npy"), glyphs(500)
        np.save(path, V)
        short, long = (in_fresh_process(_fit_stream, path, n)[1] for n in (1000, 10000))
        np.save(path, np.tile(V, (int(5 * CAP / (8 * V.nbytes)) + 1, 1, 1, 1)))
        (size, explained), rise = in_fresh_process(_fit_file, path)
    measure.heading("H, MB", "Cap, MB", "Fit in batches, MB", "Of the cap", "Explained")
    megabytes = (f"{each / 1e6:.0f}" for each in (size, CAP, rise))
    measure.row(*megabytes, measure.at_most(rise / CAP, 1), f"{explained:.1%}")
    measure.heading("Stream of 1,000, MB", "Of 10,000, MB", "Ratio")
    measure.row(f"{short / 1e6:.1f}", f"{long / 1e6:.1f}", measure.at_most(long / short, 1.2))


def until(goal, **options):
    """The seconds and iterations of a whole call that stops at `goal`, or infinity."""
    began = time.perf_counter()
    result = tnmf.fit(**options, callback=lambda progress: progress.objective <= goal)
    return time.perf_counter() - began if result.history[-1] <= goal else np.inf, result.n_iter


def schedules():
    """The goal is 1% above where the batch solver is after at most 200 iterations."""
    free = {"transform": tnmf.Shift("inside"), "regularizers": []}
    problems = {
        "photographs": {"V": photographs(), "n_atoms": 8, "atom_shape": (5, 5), **free},
        "glyphs, default penalty": {"V": glyphs(2000), "n_atoms": 4, "atom_shape": (7, 7)},
    }
    measure.heading("2,000 images", "Schedule", "Seconds", "Iterations", "Sooner than batch")
    goals = {}
    for name, options in problems.items():
        options |= {"progress": False}
        tnmf.fit(**options | {"V": options["V"][:128], "max_iter": 1}, batch_size=64)
        goal = 1.01 * tnmf.fit(**options, callback=lambda p: p.iteration == 200).history[-1]
        batch, iterations = until(goal, **options)
        measure.row(name, "no batches", f"{batch:.2f}", iterations, "")
        for schedule, target in {"averaged": 3, "stochastic": None}.items():
            seconds, passes = until(goal, **options, batch_size=64, schedule=schedule)
            goals[name, schedule] = goal, seconds
            sooner = measure.at_least(batch / seconds, target)
            measure.row(name, schedule, f"{seconds:.2f}", passes, sooner)
    return problems["photographs"]["V"], *goals["photographs", "averaged"]


def minibatch():
    """tnmf 0.2.0 gets over ten times the default schedule's time, on its fastest backend."""
    V, goal, seconds = schedules()
    measure.heading("tnmf 0.2.0", "Seconds", "Of ours", "Passes", "Its objective over the goal")
    with Contestant("tnmf_020", backend="pytorch", batch_size=16) as peer:
        peer.fit(V[:32], 8, (5, 5), 2, 1, algorithm="ASG_MU")
        for mode in PEER_MODES:
            one = peer.fit(V[:256], 8, (5, 5), 2, 4, algorithm=mode).seconds * len(V) / 256 / 4
            outcome = peer.fit(V, 8, (5, 5), 2, int(12 * seconds / one) + 1, algorithm=mode)
            measure.row(
                mode, f"{outcome.seconds:.1f}", measure.at_least(outcome.seconds / seconds, 10),
                outcome.iterations, measure.at_least(outcome.divergence(V, 2) / goal, 1),
            )  # fmt: skip


@contextlib.contextmanager
def local_cluster(n_workers):
    from distributed import Client, LocalCluster

    with (
        mock.patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS, which later processes would get
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        yield client


def dask():
    import dask.array as da

    rng = da.random.default_rng(0)
    V = rng.random((64, 3, 256, 256), dtype=np.float32, chunks=(8, -1, -1, -1))
    with local_cluster(1):
        one = measure.iteration_seconds(V, 16, (9, 9), iterations=8)
    with local_cluster(2) as client:
        two = measure.iteration_seconds(V, 16, (9, 9), iterations=8)

        def kill(progress):
            if progress.iteration == 20:
                os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

        small, options = glyphs(40).astype(float), {"max_iter": 40, "tol": 0, "progress": False}
        killed = tnmf.fit(da.from_array(small, 7), 4, (7, 7), callback=kill, **options)
    error = np.abs(killed.W - tnmf.fit(small, 4, (7, 7), **options).W).max()
    measure.heading("Iteration on one worker, s", "On two", "Faster", "Atoms' error after a kill")
    verdict = f"{error:.0e}" + " (miss)" * bool(error > 1e-6)
    measure.row(f"{one:.2f}", f"{two:.2f}", measure.at_least(one / two, 1.6), verdict)


def _checkpointed(path, running=None):
    return tnmf.fit(
        glyphs(200), 4, (7, 7), regularizers=[], max_iter=300, tol=0, progress=False,
        checkpoint=path, checkpoint_every=path and 1,
        callback=running and (lambda _: running.set()),
    )  # fmt: skip


def kills(count=6):
    """One fit is killed again and again, each time at a random moment."""
    rng, writing = np.random.default_rng(0), 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fit.npz")
        for _ in range(count):
            running = SPAWN.Event()
            process = SPAWN.Process(target=_checkpointed, args=(path, running))
            process.start()
            running.wait(120)
            time.sleep(rng.uniform(0, 0.3))
            process.kill()
            process.join()
            writing += len(os.listdir(folder)) > 1
        same = np.array_equal(_checkpointed(path).H, _checkpointed(None).H)
    measure.heading("Kills", "While writing", "Result of the resumed fit")
    measure.row(count, writing, "identical" if same else "different (miss)")


def main():
    parts = {each.__name__: each for each in (memory, minibatch, dask, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(parts)}; by default all")
    names = parser.parse_args().names or parts
    measure.describe_machine()
    get_backend()  # counts its threads now, and not under a cluster's OMP_NUM_THREADS
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
