import os
import subprocess
import sys

# Takes away, after numba has loaded, what a new release might rename.
WITHOUT_INTERNALS = """
import warnings
import numba, numba.extending
import numpy as np
from numba.core import compiler

numba.njit(lambda: 0)()
del compiler.CompileResult._rebuild, compiler.CompileResult._reduce, numba.extending.type_callable

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    from graphstats_dask.numerics import jit, simd

@jit.compiled
def squared_length(row):
    return simd.dot(row, row, len(row))

print(squared_length(np.array([3.0, 4.0])), *(warning.message for warning in caught))
"""


def test_compiled_code_still_runs_without_numbas_internals_and_says_that_it_is_slower(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", WITHOUT_INTERNALS]
    printed = subprocess.check_output(command, env=environment, text=True)
    assert printed.startswith("25.0 ")
    assert "more slowly" in printed


NESTED_STEPS = """
from graphstats_dask.numerics import jit

@jit.inlined
def square(x):
    return x * x

@jit.compiled
def fourth_power(x):
    return square(square(x))

@jit.inlined
def eighth_power(x):
    return square(fourth_power(x))

@jit.compiled
def ninth_power(x):
    return x * eighth_power(x)

print(ninth_power(2), fourth_power(3), sum(ninth_power.stats.cache_hits.values()))
"""


def test_saved_code_brings_its_steps_along_to_another_process(tmp_path):
    (script := tmp_path / "powers.py").write_text(NESTED_STEPS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, script]
    printed = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
    assert printed == ["512 81 0\n", "512 81 1\n"]
