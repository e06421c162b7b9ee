"""numba's options, set in one place. What a new numba no longer allows is done without."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

from graphstats_dask.errors import warn
from graphstats_dask.numerics import numba_internals

Function = TypeVar("Function", bound=Callable[..., Any])


def _cache_folder() -> Path:
    """Return a folder for this version of the numerics, of their compiler and of the processor."""
    from llvmlite import binding

    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    options = numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.BOUNDSCHECK
    digest = hashlib.sha256(repr((processor, options, numba.__version__, sys.version)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("graphstats_dask")
    return Path(root, digest.hexdigest()[:16])


def _vectors_work(folder: Path | None) -> bool:
    """Return whether this numba compiles our vector type. The cache's folder says that it did."""
    try:
        from graphstats_dask.numerics import vector_type

        if folder is None or not folder.exists():
            vector_type.self_test()
    except Exception as error:
        warn(
            f"numba {numba.__version__} does not compile graphstats_dask's vector instructions "
            f"({type(error).__name__}), so the tests will run several times more slowly. Upgrade "
            "graphstats_dask, or install an earlier numba."
        )
        return False
    if folder is not None:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    return True


_folder = None
with suppress(Exception):
    _folder = _cache_folder()
HAS_VECTORS = not numba.config.DISABLE_JIT and _vectors_work(_folder)
if _folder is not None and not HAS_VECTORS:
    _folder = _folder.with_name(f"{_folder.name}-scalar")

_INLINING: dict[str, object] = {}
with suppress(Exception):
    _INLINING |= numba_internals.inlining_options()
    _INLINING["pipeline_class"] = numba_internals.step_compiler()


def compiled(function: Function) -> Function:
    """Compile on first call, without the GIL, and keep the result on disk where that is possible.

    Products and sums may fuse, but are never reordered. Dask owns the threads.
    """
    dispatcher = _njit(function, nogil=True, fastmath={"contract"})
    if _folder is not None:
        with suppress(Exception):
            numba_internals.use_shared_cache(dispatcher, _folder)
    return dispatcher


def inlined(function: Function) -> Function:
    """Make a step of a compiled function. It may not allocate, and so need not count references."""
    return _njit(function, **_INLINING)


def _njit(function: Function, **options: object) -> Function:
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    with suppress(Exception):
        numba_internals.ignore_constants(dispatcher)
    return cast(Function, dispatcher)
