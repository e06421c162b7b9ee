"""The fast solver: many SVMs on one well-conditioned kernel, by one matrix product an iteration.

A sample that is not trained on is one whose bounds are both zero, so every fold and relabelling
shares the same few matrices. No contest's result depends on which others iterate beside it.
"""

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined
from graphstats_dask.numerics.svm import covariates, iteration
from graphstats_dask.numerics.svm.contests import Contests
from graphstats_dask.numerics.svm.covariates import Corrections
from graphstats_dask.numerics.svm.iteration import DONE, State
from graphstats_dask.numerics.svm.operators import Operators, product

GROUP = 256  # contests that iterate together: their state stays in the cache
NOISE = 5e-8  # of a residual in single precision, over √N / ρ
PATIENCE = 300  # iterations at one C, and one more for each sample


def decide(
    o: Operators, c: Contests, C: np.ndarray, role: np.ndarray, adjusted: np.ndarray
) -> np.ndarray:
    """Fill the verdicts. Returns which contests are left to the exact solver."""
    n, left = c.sign.shape[1], np.zeros(len(c.sign), bool)
    state, corrections = (
        iteration.allocate(GROUP, n),
        covariates.corrections(adjusted, GROUP + 1, n),
    )
    _decide(o, c, C, role, state, corrections, left)
    return left


@compiled
def _decide(
    o: Operators,
    c: Contests,
    C: np.ndarray,
    role: np.ndarray,
    s: State,
    z: Corrections,
    left: np.ndarray,
) -> None:
    """Keep the rows full, and serve the busiest rung: a product is quickest with many rows."""
    waiting, started = np.empty(len(o.rho) + 1, np.int64), 0
    while True:
        for rung in range(len(waiting)):
            waiting[rung] = 0
        for row in range(GROUP):
            waiting[s.rung[row]] += 1
        # The free rows count as one more rung, for as long as there are contests to give them.
        waiting[DONE] = min(waiting[DONE], len(c.sign) - started)
        rung = 0
        for other in range(len(waiting)):
            rung = other if waiting[other] > waiting[rung] else rung
        count = waiting[rung]
        if count == 0:
            return
        if rung == len(o.rho):
            _list(s, DONE)
            _start(o, c, C, role, s, z, started, count, left)
            started += count
            continue
        if len(z.e):
            _factor(o, s, z, rung, c.sign.shape[1])
        _list(s, rung)
        while 2 * count > waiting[rung]:
            count = _sweep(o, c, C, s, z, count, rung, left)


@inlined
def _list(s: State, rung: int) -> None:
    count = 0
    for row in range(GROUP):
        s.active[count] = row
        count += s.rung[row] == rung


@inlined
def _start(
    o: Operators,
    c: Contests,
    C: np.ndarray,
    role: np.ndarray,
    s: State,
    z: Corrections,
    first: int,
    count: int,
    left: np.ndarray,
) -> None:
    """Give the active rows new contests, each at the first C at which it must iterate."""
    n = c.sign.shape[1]
    for k in range(count):
        row, contest = s.active[k], first + k
        iteration.enter(s, row, c, contest)
        if len(z.e) and not covariates.enter(z, row, role[c.split[contest]]):
            left[contest] = True
    _multiply(s.w, o.kernel, s.x, s.active, count, n)
    for k in range(len(z.e)):
        _multiply(z.f[k], o.kernel, z.u[k], s.active, count, n)
    for row in s.active[:count]:
        spread = o.spread + covariates.correct_kernel(z, row, s.w[row], s.x[row], n)
        iteration.begin(o, s, row, c, C, spread)
        if left[s.contest[row]]:
            s.rung[row] = DONE


@inlined
def _factor(o: Operators, s: State, z: Corrections, rung: int, n: int) -> None:
    """Renew the covariates' corrections of the contests that are new on this rung."""
    count = 0
    for row in range(GROUP):
        s.active[count] = row
        count += s.rung[row] == rung != s.factored[row]
    for k in range(len(z.e)):
        _multiply(z.f[k], o.matrices[rung], z.u[k], s.active, count, n)
    for row in s.active[:count]:
        covariates.factor(z, row, n)
        s.factored[row] = rung


@inlined
def _sweep(
    o: Operators,
    c: Contests,
    C: np.ndarray,
    s: State,
    z: Corrections,
    count: int,
    rung: int,
    left: np.ndarray,
) -> int:
    """One iteration of the active contests. Returns how many of them stay on their rung."""
    n, staying = c.sign.shape[1], 0
    noise = np.float32(NOISE * np.sqrt(n) / o.rho[rung])
    _multiply(s.w, o.matrices[rung], s.x, s.active, count, n)
    # These two loops have no branch, so the processor works on several rows at once.
    for row in s.active[:count]:
        covariates.correct_step(z, row, s.w[row], s.x[row], n)
        iteration.update(s, row, n)
    for row in s.active[:count]:
        iteration.shift(s, row, n, o.rho[rung], iteration.newton(s, row))
    for row in s.active[:count]:
        iteration.judge(o, s, row, c, C, noise)
        if s.age[row] > PATIENCE + n:
            left[s.contest[row]], s.rung[row] = True, DONE
        s.active[staying] = row
        staying += s.rung[row] == rung
    return staying


@inlined
def _multiply(
    rows: np.ndarray, panels: np.ndarray, out: np.ndarray, active: np.ndarray, count: int, n: int
) -> None:
    for k in range(count, count + 3):
        active[k] = GROUP  # a row of zeros
    product(rows, panels, out, active, count, n)
