"""Aligned arrays whose memory is reused, because fresh pages cost as much as a pass over them."""

import contextlib
import math
import mmap
import weakref
from collections.abc import Iterator

import numpy as np

from tnmf.contracts.arrays import Shape

_ALIGNMENT = 64
_SMALL = 1 << 15  # the allocator already reuses blocks below this size

MAPPED = range(1 << 18, 1 << 25)
"""Blocks of these sizes come straight from the system, as the allocator may never return them."""

# Every change to these is one atomic operation, as any thread may free an array at any moment.
_idle: dict[int, list[memoryview]] = {}
_lent: dict[int, tuple[weakref.ref, memoryview]] = {}
_users: list[None] = []


def _give_back(reference: weakref.ref) -> None:
    _, block = _lent.pop(id(reference))
    if _users:
        _idle.setdefault(len(block), []).append(block)


def _make_room(size: int) -> None:
    """Drop the oldest sizes until no more memory lies idle than is in use."""
    idle = {each: each * len(blocks) for each, blocks in _idle.copy().items()}
    if (excess := sum(idle.values()) - size) > 0:
        excess -= sum(len(block) for _, block in _lent.copy().values())
    for each, nbytes in idle.items():
        if excess <= 0:
            break
        _idle.pop(each, None)
        excess -= nbytes


def _new(size: int) -> memoryview:
    if size in MAPPED:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        with contextlib.suppress(AttributeError, OSError):  # Linux has this, and faults less
            pages.madvise(mmap.MADV_HUGEPAGE)
        return memoryview(pages)
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].data


def empty(shape: Shape, dtype: np.dtype, aligned: bool = False) -> np.ndarray:
    """Like `np.empty`. The memory returns to the pool when the last view of it is gone."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALL and not aligned:
        return np.empty(shape, dtype)
    try:
        block = _idle[size].pop()
    except (KeyError, IndexError):
        _make_room(size)
        block = _new(size)
    owner = np.frombuffer(block, dtype)
    reference = weakref.ref(owner, _give_back)
    _lent[id(reference)] = reference, block
    return owner.reshape(shape)


@contextlib.contextmanager
def pooling() -> Iterator[None]:
    """Keep freed blocks for reuse until the last such context ends."""
    _users.append(None)
    try:
        yield
    finally:
        _users.pop()
        if not _users:
            trim()


def trim() -> None:
    _idle.clear()
