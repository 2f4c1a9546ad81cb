"""The tables that steer the direct kernels through a problem, box by box."""

import functools
import math
from typing import NamedTuple

import numpy as np

from tnmf.backends.cpu.kernels.compiler import REGISTERS, lanes
from tnmf.contracts.arrays import Shape

PACKED_BYTES = 1 << 18  # a box with its margin stays in the second-level cache

# The columns of a register tile for each number of rows. An operand of each also needs a register.
_COLUMNS = {1: 8, 2: 8, 3: 6, 4: 6, 5: 4, 6: 4} if REGISTERS == 32 else {1: 8, 2: 4, 3: 3, 4: 3}


def tile_cost(outputs: int, rows: int) -> float:
    """The time for `outputs` rows in tiles of `rows`, in vector multiply-adds for each column."""
    loads = 2.2 + rows / _COLUMNS[rows]  # a shifted load spans two cache lines
    return math.ceil(outputs / rows) * (max(rows, loads) + 0.1)


def register_tile(outputs: int) -> tuple[int, int]:
    """The rows and columns of the best tile."""
    rows = min(_COLUMNS, key=lambda rows: tile_cost(outputs, rows))
    return rows, _COLUMNS[rows]


class Stack(NamedTuple):
    """Neighbouring vectors of a lone output plane that are computed together, to share loads."""

    height: int = 1
    axis: int = -1
    step: int = 0
    """From one to the next, in entries."""

    @property
    def extra_taps(self) -> int:
        return (self.height - 1) * self.step


def grain_of(rank: int, stack: Stack, width: int) -> list[int]:
    """The block of entries that a stack of vectors covers."""
    grain = [1] * (rank - 1) + [width]
    grain[stack.axis] *= stack.height
    return grain


def correlation_cost(outputs: int, shape: Shape, taps: Shape, width: int, stack: Stack) -> float:
    """The time for one input plane, in vector multiply-adds."""
    rows, columns = register_tile(outputs * stack.height)
    blocks = (-(-n // g) for n, g in zip(shape, grain_of(len(shape), stack, width), strict=True))
    depth = math.prod(taps) * (1 + stack.extra_taps / taps[stack.axis])
    return round_up(math.prod(blocks), columns) * tile_cost(outputs * stack.height, rows) * depth


def stacking(outputs: int, shape: Shape, taps: Shape, width: int) -> Stack:
    """The best stack: of lines, or of vectors along a line."""
    ways = [(-1, width), (-2, 1)][: len(shape) if outputs == 1 else 0]
    stacks = [Stack(), *(Stack(height, *way) for way in ways for height in (3, 4))]
    return min(stacks, key=functools.partial(correlation_cost, outputs, shape, taps, width))


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def choose_box(
    shape: Shape, taps: Shape, grain: Shape, max_packed: int, max_size: int, min_boxes: int
) -> Shape:
    """Halve `shape`, in multiples of `grain`, until its boxes are small and numerous enough."""
    splits = [1] * len(shape)
    while True:
        box = [round_up(-(-n // s), g) for n, s, g in zip(shape, splits, grain, strict=True)]
        packed = math.prod(b + a - 1 for b, a in zip(box, taps, strict=True))
        size = math.prod(box)
        fits = packed <= max(max_packed, 3 * math.prod(taps)) or size <= 6 * grain[-1]
        if fits and size <= max_size and (math.prod(splits) >= min_boxes or size <= 16 * grain[-1]):
            return tuple(box)
        # Cut where the margin grows least. Short rows are slow to pack, so they count as margin.
        margins = [*taps[:-1], taps[-1] + 2 * grain[-1]]
        axes = [i for i in range(len(box)) if box[i] > grain[i]]
        if not axes:
            return tuple(box)
        splits[max(axes, key=lambda i: box[i] / margins[i])] *= 2


@functools.lru_cache(maxsize=256)
def correlation_box(
    out: Shape, inputs: int, taps: Shape, dtype: np.dtype, min_boxes: int = 1
) -> tuple[Stack, Shape]:
    """For `(planes, *size)` of output, from so many planes of input."""
    stack = stacking(out[0], out[1:], taps, lanes(dtype))
    grain = grain_of(len(taps), stack, lanes(dtype))
    if math.prod(out[1:-1]) == 1:
        grain[-1] *= register_tile(out[0] * stack.height)[1]
    packed = PACKED_BYTES // (inputs * dtype.itemsize)
    return stack, choose_box(out[1:], taps, tuple(grain), packed, 1 << 20, min_boxes)


def _offsets(ranges: list[np.ndarray], strides: list[int]) -> np.ndarray:
    """The flat offset of each point of a grid."""
    offsets = np.zeros(1, np.intp)
    for values, stride in zip(ranges, strides, strict=True):
        offsets = np.add.outer(offsets, values * stride).ravel()
    return offsets


def _locate(origins: list[np.ndarray], steps: list[np.ndarray], shape: Shape) -> np.ndarray:
    """For each origin and each step from it, the flat index in `shape`, or -1 if outside."""
    index = np.zeros((1, 1), np.intp)
    for origin, step, n in zip(origins, steps, shape, strict=True):
        along = np.add.outer(origin, step)[None, :, None, :]
        before = index[:, None, :, None]
        index = np.where((before >= 0) & (along >= 0) & (along < n), before * n + along, -1)
        index = index.reshape(-1, math.prod(index.shape[2:]))
    return index


class Tiling:
    """Tables for `out[x] = Σ_t w[t] · source[x + t − lead]`, some `planes` at a time."""

    def __init__(
        self,
        shape: Shape,
        source: Shape,
        taps: Shape,
        lead: Shape,
        box: Shape,
        planes: int,
        dtype: np.dtype,
        stack: Stack = Stack(),  # noqa: B008
    ) -> None:
        width = lanes(dtype)
        window = [b + a - 1 for b, a in zip(box, taps, strict=True)]
        window[-1] = round_up(window[-1], width)
        strides = [math.prod(window[i + 1 :]) for i in range(len(window))]
        plane = math.prod(window) | width  # an odd number of vectors spreads over the cache's sets
        self.packed_size = planes * plane
        self.sizes = [math.prod(source), source[-1], plane, window[-1], planes]
        origins = [np.arange(0, n, b) for n, b in zip(shape, box, strict=True)]

        corners = [origin - n for origin, n in zip(origins, lead, strict=True)]
        rows = _locate(corners[:-1], [np.arange(n) for n in window[:-1]], source[:-1])
        rows = np.repeat(np.where(rows < 0, -1, rows * source[-1]), len(corners[-1]), axis=0)
        self.boxes = np.column_stack([np.resize(corners[-1], len(rows)), rows])

        reach, hops = list(taps), grain_of(len(box), stack, width)
        reach[stack.axis] += stack.extra_taps
        self.grid = np.reshape(
            _offsets([np.arange(n) for n in (planes, *reach)], [plane, *strides]), (planes, *reach)
        )
        steps = [np.arange(0, b, hop) for b, hop in zip(box, hops, strict=True)]
        self.vectors = _offsets(steps, strides)
        self.first_lines = corners[0], steps[0], source[0]

        levels = [list(steps) for _ in range(stack.height)]
        for i, level in enumerate(levels):
            level[stack.axis] = steps[stack.axis] + i * stack.step
        targets = np.stack([_locate(origins, level, shape) for level in levels], axis=1)
        self.counts = np.where(targets < 0, 0, np.minimum(shape[-1] - targets % shape[-1], width))
        self.targets = np.maximum(targets, 0)

    def spans(self, columns: int) -> np.ndarray:
        """For each box and tile of vectors, the range of taps that can meet the source.

        Taps are ordered by their first axis, the one along which zeros are skipped.
        """
        (corners, steps, n), reach = self.first_lines, self.grid.shape[1]
        firsts = np.arange(0, len(self.vectors), columns)
        per_step = len(self.vectors) // len(steps)
        top = steps[firsts // per_step]
        bottom = steps[np.minimum(firsts + columns - 1, len(self.vectors) - 1) // per_step]
        corners = corners.repeat(len(self.boxes) // len(corners))[:, None]
        spans = np.stack([-(corners + bottom), n - (corners + top)], axis=-1)
        return spans.clip(0, reach) * (self.grid.size // reach)

    def tables(
        self, taps: np.ndarray, channels: int, tap_multiple: int, vector_multiple: int
    ) -> tuple:
        """The kernels' arguments, padded to whole tiles with entries that have no effect."""

        def padded(table: np.ndarray, multiple: int, dtype: type[np.integer]) -> np.ndarray:
            result = np.zeros((*table.shape[:-1], round_up(table.shape[-1], multiple)), dtype)
            result[..., : table.shape[-1]] = table
            return result

        return (
            np.array([*self.sizes, channels], np.intp),
            np.ascontiguousarray(self.boxes),
            padded(taps.ravel(), tap_multiple, np.int32),
            padded(self.vectors, vector_multiple, np.int32),
            padded(self.targets, vector_multiple, np.intp),
            padded(self.counts, vector_multiple, np.int8),
        )
