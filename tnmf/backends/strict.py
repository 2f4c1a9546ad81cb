"""A stand-in for a GPU backend, so that code can be checked for one without having one.

Its arrays hold NumPy arrays but behave as CuPy's do. NumPy's ufuncs and array functions dispatch
to them, and reductions give 0-d arrays. Mixing them with host arrays fails, and so does any
implicit conversion.
"""

import functools
import math
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from tnmf.backends.fft import FFTEngine, fft_dtype, tile_lengths
from tnmf.backends.unfold import UnfoldEngine
from tnmf.contracts.arrays import Array, Shape
from tnmf.contracts.backend import Backend, Convolution, Engine, LinearMap

_UPLOADS = {"array", "asarray", "asanyarray", "ascontiguousarray"}
_METADATA = {"shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags"}
_HOST_ONLY = {"result_type", "broadcast_shapes", "promote_types", "can_cast"}


def _mixing(what: str) -> TypeError:
    return TypeError(
        f"a device array met {what} from the host, which fails on a GPU. Move it with "
        "backend.asarray, make it with backend.xp, or fetch the other with backend.to_host"
    )


def _inside(value: Any, host_allowed: bool = False) -> Any:
    """`value` with each device array in it replaced by its contents."""
    if isinstance(value, StrictArray):
        return value._values
    if isinstance(value, np.ndarray) and not host_allowed:
        raise _mixing("a NumPy array")
    if type(value) in (tuple, list):
        return type(value)(_inside(each, host_allowed) for each in value)
    return value


def _fetching(convert: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: "StrictArray", *args: Any) -> Any:
        return convert(self.get(), *args)

    return method


class StrictArray(np.lib.mixins.NDArrayOperatorsMixin):
    """An array on the pretend device."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, values: np.ndarray, backend: "StrictBackend") -> None:
        self._values, self.tnmf_backend = values, backend

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError(
            "a device array cannot become a NumPy array implicitly; use backend.to_host"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _Ufunc(ufunc, self.tnmf_backend).apply(method, *args, **kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ in _HOST_ONLY:
            return function(*_inside(args, host_allowed=True), **kwargs)
        return self.tnmf_backend.run(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("data", "ctypes", "base", "flat"):
            raise AttributeError(name)
        found, backend = getattr(self._values, name), self.tnmf_backend
        if name in _METADATA:
            return found
        return functools.partial(backend.run, found) if callable(found) else backend.wrap(found)

    # Indices may come from the host, as on CuPy.

    def __getitem__(self, index: Any) -> Any:
        return self.tnmf_backend.wrap(self._values[_inside(index, host_allowed=True)])

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(value, list | tuple):
            raise _mixing("a list")
        self._values[_inside(index, host_allowed=True)] = _inside(value)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"StrictArray({self._values!r})"

    def get(self) -> np.ndarray:
        """A copy on the host. A real device would have to finish its work first."""
        self.tnmf_backend.syncs += 1
        return self._values.copy()

    __bool__, __int__, __float__ = _fetching(bool), _fetching(int), _fetching(float)
    __format__ = _fetching(format)
    item, tolist = _fetching(np.ndarray.item), _fetching(np.ndarray.tolist)
    tobytes = _fetching(np.ndarray.tobytes)


class _Ufunc:
    def __init__(self, ufunc: np.ufunc, backend: "StrictBackend") -> None:
        self.ufunc, self.backend = ufunc, backend

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply("__call__", *args, **kwargs)

    def __getattr__(self, method: str) -> Any:
        return functools.partial(self.apply, method)

    def apply(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and any(isinstance(each, list | tuple) for each in args):
            raise _mixing("a list")
        result = self.backend.run(getattr(self.ufunc, method), *args, **kwargs)
        out = kwargs.get("out")
        return result if out is None else out[0] if isinstance(out, tuple) else out


class _Namespace:
    """A module of array functions, for the pretend device."""

    def __init__(self, module: types.ModuleType, backend: "StrictBackend") -> None:
        self._module, self._backend = module, backend

    def __getattr__(self, name: str) -> Any:
        found, backend = getattr(self._module, name), self._backend
        if isinstance(found, types.ModuleType):
            return _Namespace(found, backend)
        if isinstance(found, np.ufunc):
            return _Ufunc(found, backend)
        if name in _UPLOADS:
            return functools.partial(backend.upload, found)
        if name == "ndarray":
            return StrictArray
        if isinstance(found, type) or name in _HOST_ONLY or not callable(found):
            return found
        return functools.partial(backend.run, found)


class StrictBackend(Backend):
    """The backend of `StrictArray`s. Pass it as `backend=`, or pass its arrays as data."""

    name = "strict"

    def __init__(self) -> None:
        self.syncs = 0
        """How often the host has asked for a value, and so would have waited for the device."""
        self.replays = 0
        """How often a recorded function has run."""

    @property
    def xp(self) -> Any:
        return _Namespace(np, self)

    @property
    def fft(self) -> Any:
        import scipy.fft

        return _Namespace(scipy.fft, self)

    def wrap(self, value: Any) -> Any:
        """What NumPy returned, as the device would have returned it."""
        if isinstance(value, np.ndarray | np.generic):
            return StrictArray(np.asarray(value), self)
        if isinstance(value, tuple | list):
            return (list if isinstance(value, list) else tuple)(map(self.wrap, value))
        return value

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a NumPy function on the contents of device arrays."""
        kwargs = {key: _inside(value) for key, value in kwargs.items()}
        with np.errstate(all="ignore"):  # a device does not warn
            return self.wrap(function(*_inside(args), **kwargs))

    def upload(self, convert: Callable[..., Any], array: Any, /, *args: Any, **kwargs: Any) -> Any:
        """An explicit conversion, which shares no memory with the host."""
        if not self.owns(array):
            array = self.wrap(np.array(_inside(array, host_allowed=True)))
        result = self.run(convert, array, *args, **kwargs)
        return array if result._values is array._values else result

    def owns(self, array: Any) -> bool:
        return isinstance(array, StrictArray)

    def asarray(self, array: Array, dtype: Any = None) -> Array:
        return self.upload(np.asarray, array, dtype, order="C")

    def to_host(self, array: Array) -> np.ndarray:
        return array.get() if self.owns(array) else np.asarray(array)

    def free_memory(self) -> int:
        import psutil

        return psutil.virtual_memory().available

    def record(
        self, function: Callable[..., Sequence[Array]], arrays: Sequence[Array]
    ) -> Callable[[Sequence[Array], float], Sequence[Array]]:
        def replay(arrays: Sequence[Array], number: float) -> Sequence[Array]:
            self.replays += 1
            syncs = self.syncs
            results = function(arrays, self.asarray(number, arrays[0].dtype))
            if self.syncs != syncs:
                raise RuntimeError("a recorded function read a device value on the host")
            return results

        return replay

    def empty(self, shape: Shape, dtype: np.dtype) -> Array:
        # NaN shows up any entry that is read before it is written.
        return self.xp.full(shape, math.nan if np.dtype(dtype).kind in "fc" else 0, dtype)

    def engines(self, problem: Convolution) -> dict[str, Callable[[], Engine]]:
        options: dict[str, Callable[[], Engine]] = {"unfold": lambda: UnfoldEngine(problem, self)}
        if fft_dtype(problem):
            options["fft"] = lambda: FFTEngine(problem, self, tile_lengths(problem, 1 << 14))
        return options

    def linear_map(self, matrix: Any, dtype: np.dtype) -> LinearMap:
        A = matrix.astype(dtype).tocsr()
        return LinearMap(
            functools.partial(self.run, lambda X: np.ascontiguousarray(X @ A.T)),
            functools.partial(self.run, lambda Y: np.ascontiguousarray(Y @ A)),
        )

    def elementwise(
        self, formula: Callable[..., Any], *operands: Any, out: Array = None, **constants: Hashable
    ) -> Any:
        # A ufunc turns Python floats into float64, which would promote float32 arrays.
        scalar = operands[0].dtype.type
        typed = [scalar(x) if isinstance(x, int | float) else x for x in operands]
        return formula(*typed, **constants)
