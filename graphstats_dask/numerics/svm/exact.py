"""Decide contests with the active-set solver, after removing any covariates in the training set."""

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined
from graphstats_dask.numerics.simd import LANES, load, padded, splat, store
from graphstats_dask.numerics.svm import active_set
from graphstats_dask.numerics.svm.contests import Contests
from graphstats_dask.numerics.svm.covariates import orthonormalise, remove


def decide(
    kernel: np.ndarray,
    c: Contests,
    C: np.ndarray,
    left: np.ndarray,
    role: np.ndarray,
    covariates: np.ndarray,
) -> np.ndarray:
    """Fill the verdicts of the contests that are ``left``.

    ``kernel`` and the rows of ``covariates`` are padded. Returns each contest's unconverged fits.
    """
    n, failures = len(kernel), np.zeros(len(left), np.int64)
    if left.any():
        most = np.count_nonzero(c.sign[left], axis=1).max()
        adjusted = padded(n, n) if len(covariates) else kernel
        memory = padded(most + 1, c.wins.shape[2]), padded(3, len(covariates), n)
        problem, members = active_set.allocate(most), np.empty(n + 1, np.uint32)
        _decide(kernel, c, C, left, role, covariates, adjusted, *memory, problem, members, failures)
    return failures


@compiled
def _decide(
    kernel: np.ndarray,
    c: Contests,
    C: np.ndarray,
    left: np.ndarray,
    role: np.ndarray,
    covariates: np.ndarray,
    adjusted: np.ndarray,
    across: np.ndarray,
    basis: np.ndarray,
    p: active_set.Problem,
    members: np.ndarray,
    failures: np.ndarray,
) -> None:
    peak, adjusted_for = 1e-300, -1
    for i in range(len(kernel)):
        peak = max(peak, kernel[i, i])
    for contest in range(len(left)):
        if left[contest]:
            split = c.split[contest]
            tested = c.tested[split, : c.n_tested[split]]
            if len(covariates) and adjusted_for != split:
                orthonormalise(covariates, role[split], basis)
                remove(kernel, basis, adjusted)
                adjusted_for = split
            n = _gather(adjusted, c.sign[contest], tested, members, p, across)
            # Below this C no margin is reached, so the solution only shrinks and verdicts stay.
            least = 0.25 / (n * peak * max(c.weight[contest, 0], c.weight[contest, 1]))
            failures[contest] = _follow(p, n, across, len(tested), c, contest, C, least)


@inlined
def _gather(
    kernel: np.ndarray,
    sign: np.ndarray,
    tested: np.ndarray,
    members: np.ndarray,
    p: active_set.Problem,
    across: np.ndarray,
) -> int:
    """Copy the kernel among the training samples, and ``across`` to the tested. Returns n."""
    n = 0
    for i in range(len(sign)):
        members[n] = i
        n += sign[i] != 0
    for i in range(n):
        row, square, strip = kernel[members[i]], p.kernel[i], across[i]
        store(square, n // LANES * LANES, splat(0.0))
        for j in range(n):
            square[j] = row[members[j]]
        for j in range(len(tested)):
            strip[j] = row[tested[j]]
    for i in range(len(p.sign)):
        p.sign[i] = sign[members[i]] if i < n else 0.0
    return n


@inlined
def _follow(
    p: active_set.Problem,
    n: int,
    across: np.ndarray,
    places: int,
    c: Contests,
    contest: int,
    C: np.ndarray,
    least: float,
) -> int:
    """Solve for each C in turn, until C no longer matters. Returns how many fits failed."""
    first, needed = 0, c.needed[contest]
    while first + 1 < needed and C[first + 1] <= least:
        first += 1
    now = max(C[first], least)
    for i in range(len(p.sign)):
        p.upper[i] = max(p.sign[i], 0.0) * now * c.weight[contest, 0]
        p.lower[i] = min(p.sign[i], 0.0) * now * c.weight[contest, 1]
        p.beta[i] = 0.0
    active_set.start(p, n)
    m, failures, decision = 0, 0, across[-1]
    for at in range(first, needed):
        following = max(C[at], least)
        active_set.rescale(p, n, following / now)
        now = following
        m, intercept, converged = active_set.solve(p, n, m)
        failures += not converged
        for j in range(0, places, LANES):
            sums = splat(intercept)
            for i in range(n):
                sums = sums + load(across[i], j) * p.beta[i]
            store(decision, j, sums)
        tie = 10 * active_set.precision(p, n)
        for j in range(places):
            c.wins[contest, at, j] = decision[j] > tie
        c.span[contest, 0], c.span[contest, 1] = first, at
        if now == C[-1] or not active_set.at_limit(p, n):
            break
    return failures
