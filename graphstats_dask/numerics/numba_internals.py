"""Every use of numba's undocumented names. Each may fail with a new release, and costs only speed.

The callers in `jit` catch that. So numba's internals are imported where they are used.
"""

import gc
import hashlib
import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import locket

LOCK_TIMEOUT = 60  # seconds that a process waits for another's compilation
CHECKSUM_BYTES = 32


def use_shared_cache(dispatcher: Any, folder: Path) -> None:
    """Keep a function's compiled code in a folder that processes can share.

    Each signature has one checksummed file, which appears whole or not at all. numba's own cache
    shares an unlocked index among signatures, needs a folder that it can write to, and does not
    notice edits to the functions that a function calls.
    """
    from numba.core.caching import NullCache
    from numba.core.compiler_lock import global_compiler_lock

    name = f"{dispatcher.__module__}.{dispatcher.__qualname__}"
    compile_unlocked: Callable[[Any], Any] = dispatcher.compile

    def file_of(signature: Any) -> Path:
        return folder / hashlib.sha256(repr((name, signature)).encode()).hexdigest()[:32]

    class SharedCache(NullCache):
        def load_overload(self, signature: Any, context: Any) -> Any:
            return _load(file_of(signature), context)

        def save_overload(self, signature: Any, result: Any) -> None:
            _save(file_of(signature), result)

    def compile_in_turn(signature: Any) -> Any:
        """Where the file system has locks, one process compiles and the others load its result."""
        file = file_of(signature)
        with global_compiler_lock, ExitStack() as turn:
            with suppress(OSError, locket.LockError):
                if not file.exists():
                    folder.mkdir(parents=True, exist_ok=True)
                    turn.enter_context(locket.lock_file(f"{file}.lock", timeout=LOCK_TIMEOUT))
            turn.enter_context(_without_garbage_collection())
            return compile_unlocked(signature)

    dispatcher._cache, dispatcher.compile = SharedCache(), compile_in_turn


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A compiler makes millions of objects, which the collector would search again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _load(file: Path, context: Any) -> Any:
    with suppress(Exception):  # Missing, or not to be rebuilt by this numba: it is compiled again.
        from numba.core.compiler import CompileResult

        content = file.read_bytes()
        checksum, pickled = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if hashlib.sha256(pickled).digest() == checksum:
            context.refresh()
            return CompileResult._rebuild(context, *pickle.loads(pickled))
    return None


def _save(file: Path, result: Any) -> None:
    with suppress(Exception):  # Read-only, full, or a new numba: the next process compiles too.
        from numba.core.serialize import dumps

        if not result.library.has_dynamic_globals:  # Addresses mean nothing to another process.
            pickled, draft = dumps(result._reduce()), file.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(hashlib.sha256(pickled).digest() + pickled)
            draft.replace(file)


def inlining_options() -> dict[str, bool]:
    """Return those options for a small inner function that this numba knows.

    Without them it counts references to its arrays and gets wrappers, which take time to compile.
    """
    from numba.core.cpu import CPUTargetOptions

    wanted = {
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "_nrt": False,
    }
    return {name: value for name, value in wanted.items() if hasattr(CPUTargetOptions, name)}


def step_compiler() -> type:
    """Return a numba pipeline that leaves a function's machine code to its callers.

    numba optimises each function and turns it into machine code, and then does both again for
    every function that it is inlined in. For steps within steps, that is over a third of the time.
    """
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler

    class StepLibrary(JITCodeLibrary):
        def _optimize_final_module(self) -> None:
            with suppress(Exception):  # A step that is not marked gets machine code of its own.
                for function in self._final_module.functions:
                    is_step = b"alwaysinline" in b" ".join(function.attributes).split()
                    if is_step and not function.is_declaration:
                        function.linkage = "available_externally"  # LLVM's "only to be inlined".

    class StepCompiler(Compiler):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options)
            with suppress(Exception):
                self.state.library = StepLibrary(self.state.targetctx.codegen(), "step")

    return StepCompiler


def ignore_constants(dispatcher: Any) -> None:
    """Stop numba from compiling a function once more for each constant, such as 0, that it gets."""
    from numba.core.types import unliteral

    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)


def element_pointer(context: Any, builder: Any, kind: Any, row: Any, start: Any, count: int) -> Any:
    """Return the address of ``row[start]``. ``NUMBA_BOUNDSCHECK=1`` checks ``count`` elements."""
    array = context.make_array(kind)(context, builder, row)
    if context.enable_boundscheck:
        from numba.core.cgutils import do_boundscheck

        for index in (start, builder.add(start, start.type(count - 1))):
            do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [start])
