"""Is any shape slow? `python -m tests.benchmarks.sweep [COUNT] [SEED]`

For random shapes, an iteration is timed with each engine and with each peer.
"""

import math
import sys

import numpy as np

import tnmf
from tests.benchmarks import measure
from tests.benchmarks.peers import Contestant, PeerError
from tnmf.backends.cpu.backend import NumpyBackend


class WithEngine(NumpyBackend):
    """Takes the engine of one rank in the backend's order, and notes the names."""

    def __init__(self, rank):
        self.rank, self.names, self.channels = rank, [], 0

    def engine(self, problem):
        engines = self.engines(problem)
        names = list(engines)
        if problem.channels >= self.channels:  # not the one that sums the atoms over channels
            self.names, self.channels = names, problem.channels
        return engines[names[min(self.rank, len(engines) - 1)]]()


def random_problem(rng):
    def between(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    while True:
        ndim = rng.choice([1, 1, 2, 2, 3])
        size = [between(*[(20, 50000), (8, 400), (6, 50)][ndim - 1]) for _ in range(ndim)]
        atom = [min(n, between(2, [400, 30, 10][ndim - 1])) for n in size]
        samples = 1 if rng.random() < 0.5 else between(2, 4000)
        channels, n_atoms = between(1, 1000 if rng.random() < 0.4 else 4), between(1, 40)
        entries = samples * math.prod(size)
        work = entries * channels * n_atoms * math.prod(atom)
        if 1e4 < entries * (channels + n_atoms) < 3e6 and work < 3e8:
            V = rng.random((samples, channels, *size), rng.choice([np.float32, np.float64])) ** 3
            return V, n_atoms, atom


def peer_seconds(peer, V, n_atoms, atom, **options):
    try:
        first = peer.fit(V, n_atoms, atom, 2, 1, **options).seconds
    except PeerError:  # tnmf 0.2.0 fails on some shapes
        return math.inf
    count = int(np.clip(0.3 / first, 2, 50))
    return peer.fit(V, n_atoms, atom, 2, count, **options).seconds / count


def main(count=40, seed=1):
    rng = np.random.default_rng(seed)
    measure.describe_machine()
    measure.heading("V", "Atoms", "Engine", "ms", "Over the best engine", "Faster than the peers")
    regrets, leads = [], []
    with Contestant("torchnmf") as torch, Contestant("tnmf_020") as old:
        peers = [
            (torch, {}),
            *((old, {"backend": b}) for b in ("numpy_caching_fft", "pytorch_fft")),
        ]
        for _ in range(count):
            V, n_atoms, atom = random_problem(rng)
            backends = [WithEngine(rank) for rank in range(3)]
            ours = [
                measure.iteration_seconds(
                    V, n_atoms, atom, 8, transform=tnmf.Shift("inside"), backend=each
                )
                for each in backends
            ]
            theirs = min(peer_seconds(peer, V, n_atoms, atom, **options) for peer, options in peers)
            regrets.append(ours[0] / min(ours))
            leads.append(theirs / ours[0])
            measure.row(
                f"{V.shape} {V.dtype}",
                f"{n_atoms} of {atom}",
                backends[0].names[0],
                f"{ours[0] * 1e3:.2f}",
                measure.at_most(regrets[-1], 1.25),
                measure.at_least(leads[-1], 1),
            )
    print(f"\nover the best engine: median {np.median(regrets):.2f}, worst {max(regrets):.2f}")
    print(f"faster than the peers: median {np.median(leads):.1f}, worst {min(leads):.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
