"""The tested fits of a large study, which `numerics.simplified_ridge` solves.

The kernel's leading features are found once, for all outcomes. Each outcome then has a model in
each split of its first repeat, for all draws. What is left for a job of some draws is one pass over
the panels, which reads only the rows of each split's test samples.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import DaskRunner, Deferred, Runner, TaskResult
from graphstats_dask.numerics import simplified_ridge
from graphstats_dask.numerics.ridge import Solution
from graphstats_dask.numerics.simplified_ridge import LeadingFeatures, Model
from graphstats_dask.numerics.sparse_split import SparseSplit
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
    panel_trace,
    partial_product,
    whole_product,
)
from graphstats_dask.stats.predict.regressors import Ridge, outer_folds, sparse_split

# A change to either of these two changes the results, and needs a new NUMERICS_VERSION.
N_LEADING = 128
TUNED_ON_EVERY = 5  # One in so many inner folds, taken together, choose the penalty.

TARGETS_AT_A_TIME = 128
FOLDS_AT_A_TIME = 5


class Folds(NamedTuple):
    """A group of outer folds of one question."""

    splits: list[list[SparseSplit]]  # each fold's own, and any that chooses its penalty
    places: np.ndarray  # where the question's samples lie among those of the panels


class Models(NamedTuple):
    """The models of `Folds` on one kernel."""

    features: LeadingFeatures
    of_each_split: list[list[Model]]
    alphas: Sequence[float] | None


class Costs(NamedTuple):
    """What the tasks of one job cost. All but the first are for one kernel and group of folds."""

    targets: Cost
    products: list[Cost]  # of each panel
    solving: Cost


def leading_features(runner: DaskRunner, kernels: PanelKernels, kernel: PanelKernel) -> TaskResult:
    """Return the kernel's `LeadingFeatures`, from two products with it."""
    n_values = N_LEADING * kernels.n_samples
    cost = n_values * Cost(products=8 * N_LEADING, steps=20, scratch=24, result=8)

    def times_kernel(vectors: TaskResult) -> list[TaskResult]:
        return [
            runner.add(panel_product, panel, vectors, cost=size.product_cost(N_LEADING))
            for panel, size in zip(kernel.panels, kernels.sizes, strict=True)
        ]

    shape, drawing = (N_LEADING, kernels.n_samples), n_values * Cost(steps=15, result=8)
    start = runner.add(simplified_ridge.random_directions, *shape, cost=drawing)
    directions = runner.add(_improved_directions, times_kernel(start), kernel.origin, cost=cost)
    traces = [runner.add(panel_trace, panel, kernel.origin) for panel in kernel.panels]
    args = directions, times_kernel(directions), traces, kernel.origin
    return runner.add(_leading_features, *args, cost=cost)


def _improved_directions(shares: list[Share], origin: Origin) -> np.ndarray:
    return simplified_ridge.improved_directions(whole_product(shares, origin))


def _leading_features(
    directions: np.ndarray, shares: list[Share], traces: list[float], origin: Origin
) -> LeadingFeatures:
    product = whole_product(shares, origin)
    return LeadingFeatures.of(directions, product, sum(traces), origin.negligible)


def set_up(
    runner: DaskRunner,
    kernels: PanelKernels,
    candidates: list[PanelKernel],
    question: Question,
    shared_question: TaskResult,
    regressor: Ridge,
) -> tuple[list[TaskResult], list[list[TaskResult]]]:
    """Return the `Folds` of each group of outer folds, and their `Models` on each candidate."""
    n_samples, n_terms = len(question.places), jobs.n_covariate_terms(question)
    n_splits, tested_share = _splits_of_group(question, regressor)
    n_values = min(question.cv.n_outer, FOLDS_AT_A_TIME) * n_samples * n_terms
    splitting = n_values * Cost(products=8 * n_terms, steps=100, scratch=8, result=8)
    modelling = (N_LEADING * n_samples) * Cost(
        products=n_splits * (N_LEADING + 2 * n_terms),
        steps=n_splits * 15,
        scratch=40,
        result=8 * (1 + n_splits * tested_share),
    )
    groups = [
        runner.add(_folds, shared_question, first, regressor.has_choice, cost=splitting)
        for first in range(0, question.cv.n_outer, FOLDS_AT_A_TIME)
    ]
    models = [
        [runner.add(_models, features, own, regressor.alphas, cost=modelling) for own in groups]
        for features in (leading_features(runner, kernels, kernel) for kernel in candidates)
    ]
    return groups, models


def _splits_of_group(question: Question, regressor: Ridge) -> tuple[float, float]:
    """Return the mean number of splits in a group, and the mean share of samples that one tests."""
    n_outer = question.cv.n_outer
    n_folds = n_outer / np.ceil(n_outer / FOLDS_AT_A_TIME)
    shares = [1 / n_outer]
    if regressor.has_choice:
        shares.append((1 - 1 / n_outer) / min(question.cv.n_inner, TUNED_ON_EVERY))
    return float(n_folds * len(shares)), float(np.mean(shares))


def _folds(question: Question, first: int, is_tuned: bool) -> Folds:
    splits = []
    for train, test, inner in outer_folds(question.cv, repeat=0)[first : first + FOLDS_AT_A_TIME]:
        outer = sparse_split(question.cv.design, train, test)
        splits.append([outer, outer.inner(inner % TUNED_ON_EVERY == 0)] if is_tuned else [outer])
    return Folds(splits, question.places)


def _models(features: LeadingFeatures, folds: Folds, alphas: Sequence[float] | None) -> Models:
    features = features.take(folds.places)
    models = [[Model.of(features, split) for split in splits] for splits in folds.splits]
    return Models(features, models, alphas)


def job_costs(kernels: PanelKernels, question: Question, regressor: Ridge, job: Job) -> Costs:
    """Return the costs of the tasks of `simplified_job`."""
    n_targets, n_terms = len(job.draws) * question.n_outputs, jobs.n_covariate_terms(question)
    n_values = n_targets * len(question.places)
    n_splits, tested_share = _splits_of_group(question, regressor)
    residuals = n_values * Cost(products=2 * n_terms * n_splits, steps=16 * n_splits, scratch=40)
    products = []
    for size in kernels.sizes:
        one = size.partial_product_cost(n_targets, tested_share)
        kept = Cost(scratch=one.scratch, result=n_splits * one.result)
        products.append(residuals + n_splits * one.work + kept)
    # The leading features meet each training set once, and each tuning set once for each penalty.
    n_meetings = n_splits * (1 + tested_share * regressor.n_penalties / 2)
    solving = n_values * Cost(products=n_meetings * N_LEADING, steps=3 * n_meetings, result=16)
    targets = n_values * Cost(products=20 * n_terms, steps=20, scratch=32, result=8)
    return Costs(targets, products, residuals + solving)


def simplified_job(
    run: Runner,
    candidates: list[list[Any]],
    question: Deferred[Question],
    groups: list[Deferred[Folds]],
    models: list[list[Deferred[Models]]],
    costs: Costs,
    score: Score,
    job: Job,
    saved: Deferred[np.ndarray | None],
    ahead: Deferred[object],
) -> Any:
    """Return the job's scores. Each of ``candidates`` holds the fields of a `PanelKernel`."""
    # Products that came before the models would pile up, so the job waits for those too.
    waited_for = [ahead, run.add(_count_models, models, cost=Cost(calls=1))]
    targets = run.add(jobs.job_targets, question, job, saved, waited_for, cost=costs.targets)

    def solve(kernel: PanelKernel, folds: Deferred[Folds], own_models: Deferred[Models]) -> Any:
        shares = [
            run.add(_residual_products, panel, kernel.origin, folds, targets, cost=cost)
            for panel, cost in zip(kernel.panels, costs.products, strict=True)
        ]
        args = own_models, folds, targets, shares, kernel.origin
        return run.add(_solve_folds, *args, cost=costs.solving)

    solved = [
        [solve(PanelKernel(*kernel), *group) for group in zip(groups, of_kernel, strict=True)]
        for kernel, of_kernel in zip(candidates, models, strict=True)
    ]
    return run.add(jobs.score_job, score, question, job, targets, solved, saved)


def _count_models(models: list[list[Models]]) -> int:
    return sum(map(len, models))


def _residual_products(
    panel: Panel, origin: Origin, folds: Folds, targets: np.ndarray | None
) -> list[list[Share]]:
    """Return the panel's share of K e at the test samples, for each fold and each of its splits.

    Each panel finds the residuals e for itself, as they would be ten times the targets to send.
    """
    if targets is None:
        return []
    rows = targets.reshape(-1, targets.shape[-1])

    def share(split: SparseSplit) -> Share:
        residuals = split.residuals(rows.take(split.train, axis=1))
        vectors = on_all_samples(residuals, folds.places[split.train], origin)
        return partial_product(panel, vectors, folds.places[split.test])

    return [list(map(share, splits)) for splits in folds.splits]


def _solve_folds(
    models: Models,
    folds: Folds,
    targets: np.ndarray | None,
    shares: list[list[list[Share]]],
    origin: Origin,
) -> list[Solution]:
    """Return each fold's solution, from the `_residual_products` of each panel."""
    if targets is None:
        return []
    solutions = []
    for fold, splits in enumerate(folds.splits):
        products = [
            whole_product([panel[fold][at] for panel in shares], origin, folds.places[split.test])
            for at, split in enumerate(splits)
        ]
        args = splits, models.of_each_split[fold], products, targets, models.alphas
        solutions.append(simplified_ridge.solve_fold(models.features, *args))
    return solutions
