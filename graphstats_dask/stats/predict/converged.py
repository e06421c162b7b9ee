"""The reported fits of a large study, which `numerics.iterative_ridge` solves step by step.

Each step takes the solvers' vectors, multiplies them by each panel, and advances the solvers. Under
a `DaskRunner` all of those are tasks. A kernel of one panel needs no such thing, and its whole job
is one task, under an `EagerRunner`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from graphstats_dask.execution.cost import FREE, Cost
from graphstats_dask.execution.tasks import Deferred, Runner
from graphstats_dask.numerics.iterative_ridge import KEPT_VECTORS, FoldSolver, Stopping
from graphstats_dask.numerics.ridge import Solution
from graphstats_dask.numerics.sized import Sized
from graphstats_dask.stats.predict import jobs
from graphstats_dask.stats.predict.jobs import Job, Question, Score
from graphstats_dask.stats.predict.panels import (
    Origin,
    Panel,
    PanelKernel,
    PanelKernels,
    Share,
    on_all_samples,
    panel_product,
    whole_product,
)
from graphstats_dask.stats.predict.regressors import Ridge, outer_folds, sparse_split

CONVERGED = Stopping(most_steps=100, tolerance=1e-4)  # A change needs a new NUMERICS_VERSION.
USUAL_STEPS = 25  # until a fit has converged. Only the estimate of its cost depends on this.
IDLE = Cost(calls=20)  # for each task of a later step
VECTORS_AT_A_TIME = 120  # enough for a matrix product to reach its speed

Solvers = list[FoldSolver | Solution]  # A solver that has finished gives way to its solution.


@dataclass(frozen=True)
class FoldGroup(Sized):
    """Some outer folds whose vectors share each product, and what the tasks of one step cost."""

    folds: tuple[tuple[int, int], ...]  # each one's repeat and number
    vectors: Cost
    products: list[Cost]  # of each panel
    advance: Cost


def n_fold_vectors(question: Question, regressor: Ridge) -> int:
    """Return the vectors of one outer fold: one for each output of its own and its inner models."""
    return question.n_outputs * (1 + question.cv.n_inner * regressor.has_choice)


def fold_groups(
    kernels: PanelKernels, question: Question, regressor: Ridge, job: Job
) -> list[FoldGroup]:
    """Return the job's outer folds, in groups that each fill a product."""
    folds = tuple(product(job.repeats, range(question.cv.n_outer)))
    per_fold, n_terms = n_fold_vectors(question, regressor), jobs.n_covariate_terms(question)
    size, groups = max(VECTORS_AT_A_TIME // per_fold, 1), []
    for own in (folds[first : first + size] for first in range(0, len(folds), size)):
        n_values = kernels.n_samples * len(own) * per_fold
        # A solver keeps some vectors of its training set, and two of its test set for each penalty.
        n_held = (0.75 * (KEPT_VECTORS + 2) + 0.4 * regressor.n_penalties) * n_values
        advance = Cost(
            products=6 * n_terms * n_values,
            steps=(25 + regressor.n_penalties) * n_values,
            scratch=8 * 2 * n_values,
            result=8 * (n_held + len(own) * kernels.n_samples * n_terms),
        )
        products = [panel.product_cost(len(own) * per_fold) for panel in kernels.sizes]
        vectors = Cost(steps=4 * n_values, result=8 * n_values)
        groups.append(FoldGroup(own, vectors, products, advance))
    return groups


def cost_as_one_task(groups: list[FoldGroup], n_candidates: int) -> Cost:
    """Return the cost of `converged_job` under an `EagerRunner`."""
    step = sum((sum(own.products, own.vectors + own.advance).work for own in groups), FREE)
    n_steps = USUAL_STEPS + 1  # The start takes about as long as a step.
    scratch = 1.4 * groups[0].advance.result + 4 * groups[0].vectors.result
    return replace(n_candidates * n_steps * step, scratch=scratch)


def converged_job(
    run: Runner,
    candidates: list[list[Any]],
    question: Deferred[Question],
    regressor: Ridge,
    groups: list[FoldGroup],
    score: Score,
    job: Job,
    saved: Deferred[np.ndarray | None],
    ahead: Deferred[object],
) -> Any:
    """Return the job's scores. Each of ``candidates`` holds the fields of a `PanelKernel`."""
    targets = run.add(jobs.job_targets, question, job, saved, ahead)
    solved = [
        [_solve(run, PanelKernel(*kernel), question, regressor, own, targets) for own in groups]
        for kernel in candidates
    ]
    return run.add(jobs.score_job, score, question, job, targets, solved, saved)


def _solve(
    run: Runner,
    kernel: PanelKernel,
    question: Deferred[Question],
    regressor: Ridge,
    group: FoldGroup,
    targets: Deferred[np.ndarray | None],
) -> Any:
    """Return the solutions of some outer folds.

    A graph of tasks cannot stop early, so the steps that follow convergence have nothing to do.
    """
    # Solvers take memory, so they wait for every panel, through a result too small to move it.
    n_blocks = run.add(_total, [run.add(_count_blocks, panel) for panel in kernel.panels])
    places = run.add(_places, question)
    start = question, regressor, group.folds, targets, n_blocks
    solvers = run.add(_start_folds, *start, cost=group.advance)
    idle = FoldGroup(group.folds, IDLE, [IDLE] * len(kernel.panels), IDLE)
    for step in range(CONVERGED.most_steps):
        costs = group if step < USUAL_STEPS else idle
        vectors = run.add(_vectors, solvers, places, kernel.origin, cost=costs.vectors)
        shares = [
            run.add(panel_product, panel, vectors, cost=cost)
            for panel, cost in zip(kernel.panels, costs.products, strict=True)
        ]
        args = solvers, shares, places, kernel.origin, CONVERGED
        solvers = run.add(_advance_folds, *args, cost=costs.advance)
    return solvers


def _count_blocks(panel: Panel) -> int:
    return len(panel)


def _total(counts: list[int]) -> int:
    return sum(counts)


def _places(question: Question) -> np.ndarray:
    return question.places


def _start_folds(
    question: Question,
    regressor: Ridge,
    folds: Sequence[tuple[int, int]],
    targets: np.ndarray | None,
    _: int,
) -> Solvers:
    """Return the solvers of these outer folds."""
    if targets is None:
        return []
    of_repeat = {repeat: outer_folds(question.cv, repeat) for repeat in dict(folds)}
    solvers = Solvers()
    for repeat, fold in folds:
        train, test, inner = of_repeat[repeat][fold]
        inner_folds = [inner == code for code in np.unique(inner)] if regressor.has_choice else []
        split = sparse_split(question.cv.design, train, test)
        solvers.append(FoldSolver.start(split, inner_folds, targets, regressor.alphas))
    return solvers


def _vectors(solvers: Solvers, places: np.ndarray, origin: Origin) -> np.ndarray:
    """Return the rows that the unfinished solvers need times the kernel."""
    rows = [solver.vectors() for solver in solvers if isinstance(solver, FoldSolver)]
    return on_all_samples(np.vstack([np.empty((0, len(places))), *rows]), places, origin)


def _advance_folds(
    solvers: Solvers, shares: list[Share], places: np.ndarray, origin: Origin, stopping: Stopping
) -> Solvers:
    """Return the solvers one step on. Each unfinished one takes the next rows of the product."""
    products, advanced = whole_product(shares, origin, places), Solvers()
    for solver in solvers:
        if isinstance(solver, FoldSolver):
            own, products = np.split(products, [solver.n_vectors])
            advanced.append(solver.advance(own, origin.negligible, stopping))
        else:
            advanced.append(solver)
    return advanced
