"""numba's options, set in one place, and a cache of compiled code that processes can share."""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import locket
import numba
import platformdirs
from llvmlite import binding
from numba.core import caching, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.types import unliteral

F = TypeVar("F", bound=Callable[..., Any])

PATIENCE = 60  # seconds that a process waits for another's compilation


@cache
def _cache_folder() -> Path:
    """One folder for each version of these numerics, of their compiler and of the processor."""
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    options = numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.BOUNDSCHECK
    digest = hashlib.sha256(repr((processor, options, numba.__version__, sys.version)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("graphstats_dask")
    return Path(root, digest.hexdigest()[:16])


class _Cache(caching.NullCache):
    """One checksummed file for each signature, which appears whole or not at all.

    numba's own cache shares an unlocked index among signatures, needs a folder that it can write
    to, and does not notice edits to the functions that a function calls.
    """

    def __init__(self, dispatcher: Any) -> None:
        self.name = f"{dispatcher.__module__}.{dispatcher.__qualname__}"
        self.unlocked = dispatcher.compile

    def _file(self, signature: Any) -> Path:
        key = hashlib.sha256(repr((self.name, signature)).encode()).hexdigest()
        return _cache_folder() / key[:32]

    def compile(self, signature: Any) -> Any:
        """Where the file system has locks, one process compiles and the others load its result."""
        file = self._file(signature)
        with global_compiler_lock, ExitStack() as turn:
            with suppress(OSError, locket.LockError):
                if not file.exists():
                    file.parent.mkdir(parents=True, exist_ok=True)
                    turn.enter_context(locket.lock_file(f"{file}.lock", timeout=PATIENCE))
            return self.unlocked(signature)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            content = self._file(signature).read_bytes()
            if hashlib.sha256(content[32:]).digest() == content[:32]:
                context.refresh()
                return compiler.CompileResult._rebuild(context, *pickle.loads(content[32:]))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # Addresses mean nothing to another process.
            return
        file, content = self._file(signature), serialize.dumps(result._reduce())
        draft = file.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):  # Read-only or full: the next process compiles for itself.
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(file)


def compiled(function: F) -> F:
    """Compile on first call, without the GIL, and keep the result on disk where that is possible.

    Products and sums may fuse, but are never reordered. Dask owns the threads.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"})(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = _Cache(dispatcher)
        dispatcher.compile = dispatcher._cache.compile
    return cast(F, _by_type(dispatcher))


def inlined(function: F) -> F:
    """A step of a compiled function. It may not allocate, and so need not count references."""
    step = numba.njit(
        error_model="numpy",
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    return cast(F, _by_type(step(function)))


def _by_type(dispatcher: Any) -> Any:
    """numba would compile a function once more for each constant, such as 0, that it is passed."""
    if template := getattr(dispatcher, "get_call_template", None):
        dispatcher.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    return dispatcher
