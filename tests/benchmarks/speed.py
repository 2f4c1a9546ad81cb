"""How much sooner than the peers is their fit reached? `python -m tests.benchmarks.speed [NAME..]`

A peer runs 200 iterations without penalties from its own start. We time a whole call of `tnmf.fit`
that reaches the same divergence. A ratio is the median over three seeds, and the smallest over the
peers. Needs Linux, for the memory figures.
"""

import argparse
import contextlib
import math

import numpy as np

import tnmf
from tests.benchmarks import measure
from tests.benchmarks.peers import Contestant
from tests.benchmarks.workloads import WORKLOADS

ITERATIONS, SEEDS = 200, (0, 1, 2)
GIVE_UP = 400  # of our iterations
HOPELESS = 4  # a peer whose iteration is this many times slower than another's is not run in full


def candidates(workload):
    """Each peer that can fit the workload, with its variants."""
    if workload.atom_shape is None:
        return {"sklearn": [{}], "torchnmf": [{}]}
    backends = ["numpy_caching_fft", "numpy_fft", "pytorch_fft"]
    backends += ["pytorch"] * (math.prod(workload.atom_shape) < 100)
    peers = {"torchnmf": [{}], "tnmf_020": [{"backend": each} for each in backends]}
    return peers if workload.beta == 2 else {"torchnmf": [{}]}


def probe(contestant, V, model, options):
    """The seconds of one iteration, and the peak memory, from some short runs."""
    short = min(contestant.fit(V, *model, 1, **options).seconds for _ in range(3))
    count = int(np.clip(1 / short, 3, 50))
    long = contestant.fit(V, *model, 1 + count, **options)
    return max(long.seconds - short, 1e-6) / count, long.memory


def race(ours, peer, options, V, model, seed):
    """The peer's run, ours, and how many times sooner we are: 0 if we never get there."""
    beta = model[-1]
    theirs = peer.fit(V, *model, ITERATIONS, seed, **options)
    goal = theirs.divergence(V, beta)
    assert math.isfinite(goal), f"{peer.name} has failed"
    mine = ours.fit(V, *model, GIVE_UP, seed, goal=goal * (1 - 1e-5))
    return theirs, mine, theirs.seconds / mine.seconds * (mine.divergence(V, beta) <= goal)


def flops(workload):
    """Of one iteration by direct convolution. Kullback-Leibler and HALS need fewer maps."""
    samples, channels, *size = workload.shape
    if workload.atom_shape is None:
        return (2 if workload.beta == 2 else 4) * 2 * samples * channels * workload.n_atoms
    taps = (a * (n - a + 1) for n, a in zip(size, workload.atom_shape, strict=True))
    return (
        (4 if workload.beta == 1 else 6)
        * 2
        * samples
        * channels
        * workload.n_atoms
        * math.prod(taps)
    )


def contest(name, contestants, peak, every_peer):
    workload, ours = WORKLOADS[name], contestants["ours"]
    model, planted = (workload.n_atoms, workload.atom_shape, workload.beta), workload.planted(100)
    probes = {}
    for peer, variants in candidates(workload).items():
        timed = [(*probe(contestants[peer], planted, model, each), each) for each in variants]
        probes[peer] = min(timed, key=lambda each: each[0])
    fastest = min(seconds for seconds, _, _ in probes.values())
    if workload.atom_shape is None:  # its first iterations take too little time to be told apart
        peers = ["sklearn"]
    else:
        peers = [p for p in probes if every_peer or probes[p][0] < HOPELESS * fastest]
    ours.fit(planted, *model, GIVE_UP, goal=math.inf)  # compiles
    boundary = {"transform": tnmf.Shift("inside")} if workload.atom_shape else {}
    divergence = tnmf.Beta(workload.beta)

    def our_iteration():
        return measure.iteration_seconds(planted, *model[:2], 30, divergence=divergence, **boundary)

    for kind, V in (("planted", planted), ("real", workload.real())):
        if V is None:
            continue
        races, iteration = {p: [] for p in peers}, math.inf
        for seed in SEEDS:  # for an iteration, each side counts its quickest of these rounds
            for p in peers:
                races[p].append(race(ours, contestants[p], probes[p][2], V, model, seed))
            iteration = min(iteration, our_iteration())
        medians = {
            p: sorted(runs, key=lambda run: run[2])[len(runs) // 2] for p, runs in races.items()
        }
        closest = min(medians, key=lambda p: medians[p][2])
        theirs, mine, ratio = medians[closest]
        their_iteration = (
            min(run[0].seconds for runs in races.values() for run in runs) / ITERATIONS
        )
        memory = np.median([run[1].memory for run in races[closest]])
        torch = np.median(
            [run[0].memory for run in races.get("torchnmf", [])] or probes["torchnmf"][1]
        )
        measure.row(
            f"{name}, {kind}",
            " ".join([closest, *probes[closest][2].values()]),
            f"{theirs.seconds:.2f}",
            f"{mine.seconds:.3f} ({mine.iterations})",
            measure.at_least(ratio, workload.fit_target),
            f"{their_iteration * 1e3:.1f} / {iteration * 1e3:.1f}",
            measure.at_least(their_iteration / iteration, workload.iteration_target),
            f"{flops(workload) / iteration / peak:.0%}",
            f"{torch / 2**20:.0f} / {memory / 2**20:.0f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--every-peer", action="store_true", help="also the far slower ones")
    arguments = parser.parse_args()
    measure.describe_machine()
    peak = measure.peak_flops()
    print(f"matrix-product peak {peak / 1e9:.0f} GFLOP/s")
    measure.heading(
        "Workload", "Closest peer", "Its fit, s", "Ours, s (iterations)", "Sooner",
        "Iteration, ms: fastest peer / ours", "Faster", "Of peak", "MiB: torchnmf / ours",
    )  # fmt: skip
    for name in arguments.names or WORKLOADS:
        with contextlib.ExitStack() as stack:
            names = ["ours", *candidates(WORKLOADS[name])]
            contestants = {each: stack.enter_context(Contestant(each)) for each in names}
            contest(name, contestants, peak, arguments.every_peer)


if __name__ == "__main__":
    main()
