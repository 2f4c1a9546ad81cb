"""The target machine, and compilation with a disk cache that cannot go stale."""

import contextlib
import functools
import hashlib
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, codegen, config

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

if "+avx512f" in _FEATURES:
    VECTOR_BYTES, REGISTERS = 64, 32
elif "+avx" in _FEATURES:
    VECTOR_BYTES, REGISTERS = 32, 16
else:  # NEON or SSE
    VECTOR_BYTES, REGISTERS = 16, 32 if platform.machine().lower() in ("arm64", "aarch64") else 16


def lanes(dtype: np.dtype) -> int:
    """The values in one vector."""
    return VECTOR_BYTES // dtype.itemsize


def array(dtype: Any, ndim: int = 1, layout: str = "C", writable: bool = False) -> Any:
    """The numba type of an array argument. A read-only type also accepts writable arrays."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, layout, readonly=not writable)


@functools.cache
def _stamp() -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return sources + f"{config.CPU_NAME}{_FEATURES}".encode()


class _Cache(caching.FunctionCache):
    """numba's own, but it loads a kernel without first importing the whole compiler (0.25 s)."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)


def compiled(signature: tuple, variant: Any = None, **options: Any) -> Callable[[Any], Any]:
    """Compile the decorated function for one signature and one `variant` of its closure.

    Each gets cache files of its own: numba numbers the entries under one name without a lock, and
    does not notice that a callee in another file has changed.
    """

    def decorate(function: Any) -> Any:
        digest = hashlib.sha256(_stamp() + f"{signature}{variant}".encode()).hexdigest()
        function.__qualname__ = f"{function.__name__}_{digest[:20]}"
        lean = {"_nrt": False, "no_cfunc_wrapper": True}  # no allocation, and less to compile
        kernel = numba.njit(nogil=True, error_model="numpy", **lean, **options)(function)
        with contextlib.suppress(RuntimeError, OSError):  # nowhere to write the cache
            kernel._cache = _Cache(function)
        with contextlib.suppress(OSError):  # or no room for it: the kernel itself is there by then
            kernel.compile(signature)
        kernel.disable_compile()
        return kernel

    return decorate
