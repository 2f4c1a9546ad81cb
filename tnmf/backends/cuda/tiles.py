"""The ways to cut a matrix product into blocks and threads, each with its estimated seconds."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from tnmf.backends.cuda import costs, device
from tnmf.backends.cuda.device import ceil_div

_SLAB = 16


class Tile(NamedTuple):
    """As named in kernels/product.cu."""

    BM: int
    BN: int
    TM: int
    TN: int
    TENSOR: bool = False

    @property
    def threads(self) -> int:
        return self.BM * self.BN // (self.TM * self.TN)

    def slab_bytes(self, itemsize: int) -> int:
        return _SLAB * (self.BM + self.BN + 8) * itemsize

    def stages(self, itemsize: int) -> int:
        return max(2, min(4, (44 << 10) // self.slab_bytes(itemsize)))


Way = tuple[float, Tile, int]
"""The seconds, the tile, and the depth of the parts that the inner index is cut into."""

ORDINARY = [Tile(*each) for each in [
    (128, 128, 8, 8), (64, 128, 8, 8), (128, 64, 8, 8), (64, 64, 4, 8), (32, 128, 4, 8),
    (128, 32, 8, 4), (64, 64, 4, 4), (32, 64, 4, 4), (64, 32, 4, 4), (32, 32, 4, 4),
    (16, 128, 4, 4), (128, 16, 4, 4),
]]  # fmt: skip
TENSOR = [Tile(*each, TENSOR=True) for each in [
    (128, 64, 8, 8), (64, 128, 8, 8), (64, 64, 4, 8), (128, 32, 4, 8), (32, 128, 4, 8),
]]  # fmt: skip


def ways(M: int, N: int, K: int, itemsize: int) -> Iterator[Way]:
    for tile in ORDINARY + TENSOR if device.has_fast_tensor_cores() else ORDINARY:
        BM, BN, TM, TN, tensor = tile
        shared, threads = tile.stages(itemsize) * tile.slab_bytes(itemsize), tile.threads
        if shared > device.SHARED_BYTES or TM * TN * itemsize > 256:
            continue
        count = ceil_div(M, BM) * ceil_div(N, BN)
        for per_processor in (0, 1, 2, 3, 4, 6, 8):
            parts = max(1, per_processor * device.PROCESSORS // count)
            depth = device.round_up(ceil_div(K, parts), _SLAB)
            parts, steps = ceil_div(K, depth), threads * depth
            seconds = costs.kernel_seconds(
                count * parts, threads, shared, TM * TN * (8 if tensor else itemsize) // 4 + 56,
                itemsize,
                products=steps * TM * TN * (3 / itemsize if tensor else 1),
                others=steps * (TM + TN) / 4 + 4 * depth * (BM + BN) + 150 * threads + 4 * BM * BN,
                words=steps * (TM + TN) / (4 if tensor else 2) + 2 * depth * (BM + BN),
                waits=2,
                traffic=M * K + K * N + parts * M * N,
            )  # fmt: skip
            yield seconds + costs.adding_seconds(parts, M * N * itemsize), tile, depth


@functools.lru_cache(maxsize=1024)
def best(M: int, N: int, K: int, itemsize: int) -> Way:
    return min(ways(M, N, K, itemsize))
