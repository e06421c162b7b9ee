"""Cross-validated ridge regression in a study that is too large for eigendecompositions.

The model is the same, but it is solved from products with a kernel that no worker has to hold
(`panels`). This file cuts the work into jobs, each of a few repeats or of some draws (`jobs`).

The reported predictions are solved until they converge, which takes dozens of products
(`converged`). The null cannot afford that. So the test has a simplified fit, which takes one
(`simplified`). It ranks the simplified fit of the observed outcome among those of the draws, and
so treats them all alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphstats_dask.design.cross_validation import OBSERVED, NestedCV
from graphstats_dask.errors import InputError
from graphstats_dask.execution.cost import FREE
from graphstats_dask.execution.digest import digest
from graphstats_dask.execution.tasks import DaskRunner, EagerRunner, TaskResult
from graphstats_dask.stats.predict import converged, jobs, simplified
from graphstats_dask.stats.predict.jobs import Job, Question, Score
from graphstats_dask.stats.predict.lanes import Lanes
from graphstats_dask.stats.predict.panels import PanelKernel, PanelKernels
from graphstats_dask.stats.predict.regressors import Ridge

MOST_DIRECT_SAMPLES = 3_000  # A larger study takes this method.
MAX_TASKS = 500_000
MAX_PENALTIES = 50


@dataclass(frozen=True)
class IterativeRidge(Ridge):
    """Always tunes on inner folds, as generalised cross-validation needs every eigenvalue."""

    def __post_init__(self) -> None:
        if self.n_penalties > MAX_PENALTIES:
            raise InputError(
                f"With over {MOST_DIRECT_SAMPLES:,} samples, alpha takes at most {MAX_PENALTIES} "
                "values. Use fewer."
            )

    def uses_inner_folds(self, cv: NestedCV) -> bool:
        return self.has_choice


def ridge_for(n_samples: int, alphas: Sequence[float] | None, n_candidates: int) -> Ridge:
    """Return the regressor of a study. Its size alone decides, so all machines give one result."""
    return (IterativeRidge if n_samples > MOST_DIRECT_SAMPLES else Ridge)(alphas, n_candidates)


def solver_attrs(regressor: Ridge) -> dict[str, Any]:
    """Return what a result says of how its ridge regressions were solved."""
    if not isinstance(regressor, IterativeRidge):
        return {"solver": "eigendecomposition"}
    return {
        "solver": "conjugate gradients",
        "solver_tolerance": converged.CONVERGED.tolerance,
        "n_leading_features": simplified.N_LEADING,
        "n_tested_repeats": 1,
    }


def lanes_for(
    kernels: PanelKernels,
    questions: Sequence[Question],
    regressor: Ridge,
    n_repeats: int,
    n_permutations: int,
) -> Lanes:
    """Return the lanes that all jobs on these kernels share, by the time of their products."""
    n_vectors = 0
    for question in questions:
        per_repeat = question.cv.n_outer * converged.n_fold_vectors(question, regressor)
        n_vectors += n_repeats * per_repeat * converged.USUAL_STEPS
        if question.cv.held_out is None:  # A draw takes about as long as three whole products.
            n_vectors += 3 * n_permutations * question.n_outputs
    products = sum((size.product_cost(n_vectors) for size in kernels.sizes), FREE)
    n_kernels = len(kernels.of_each_test) * regressor.n_candidates
    return Lanes.for_work(n_kernels * products.seconds, len(kernels.sizes))


@dataclass(frozen=True)
class IterativeFits:
    """Describes the work for one question on the candidate kernels of one test."""

    runner: DaskRunner
    lanes: Lanes
    kernels: PanelKernels
    test: int
    question: Question
    shared_question: TaskResult
    regressor: Ridge

    def observed(self, score: Score, n_repeats: int) -> TaskResult:
        """Return the scores of the converged fits, with a row for each repeat."""
        runner, question, regressor = self.runner, self.question, self.regressor
        n_vectors = question.cv.n_outer * converged.n_fold_vectors(question, regressor)
        parts = _in_parts(n_repeats, converged.VECTORS_AT_A_TIME // n_vectors)

        def scores_of(job: Job, saved: TaskResult | None) -> TaskResult:
            groups = converged.fold_groups(self.kernels, question, regressor, job)
            args = self._kernel_lists, self.shared_question, regressor, groups, score, job
            if not self._is_one_panel:
                return converged.converged_job(runner, *args, saved, self.lanes.ahead)
            cost = converged.cost_as_one_task(groups, regressor.n_candidates)
            return runner.add(converged.converged_job, EagerRunner(), *args, saved, None, cost=cost)

        only_observed = range(OBSERVED, OBSERVED + 1)
        return self._run(score, scores_of, [Job(repeats, only_observed) for repeats in parts])

    def tested(self, score: Score, n_permutations: int) -> TaskResult:
        """Return the scores of the simplified fits of the first repeat. Row 0 is the observed."""
        runner, question, regressor = self.runner, self.question, self.regressor
        groups, models = simplified.set_up(
            runner, self.kernels, self._candidates, question, self.shared_question, regressor
        )
        parts = _in_parts(1 + n_permutations, simplified.TARGETS_AT_A_TIME // question.n_outputs)

        def scores_of(job: Job, saved: TaskResult | None) -> TaskResult:
            costs = simplified.job_costs(self.kernels, question, regressor, job)
            args = self._kernel_lists, self.shared_question, groups, models, costs, score, job
            ahead, is_one_task = self.lanes.ahead, self._is_one_panel
            return runner.steps(simplified.simplified_job, *args, saved, ahead, small=is_one_task)

        return self._run(score, scores_of, [Job(range(1), draws) for draws in parts])

    @property
    def _candidates(self) -> list[PanelKernel]:
        return self.kernels.of_each_test[self.test]

    @property
    def _kernel_lists(self) -> list[list[Any]]:
        """The candidates as plain lists, which is where a runner looks for earlier tasks."""
        return [list(kernel) for kernel in self._candidates]

    @property
    def _is_one_panel(self) -> bool:
        return len(self.kernels.sizes) == 1

    def _run(
        self,
        score: Score,
        scores_of: Callable[[Job, TaskResult | None], TaskResult],
        all_jobs: list[Job],
    ) -> TaskResult:
        """Return the joined ``scores_of`` each job, which is given what a checkpoint has of it."""
        runner, folder, results = self.runner, self._checkpoint_folder(score), []
        for job in all_jobs:
            n_tasks = len(runner.tasks)
            if folder is None:
                results.append(scores_of(job, None))
            else:
                place = runner.checkpoint, folder, job
                saved = runner.add(jobs.saved_scores, *place)
                results.append(runner.add(jobs.save_scores, *place, scores_of(job, saved), saved))
            self.lanes.jobs.append(results[-1])
            if len(results) == 1:
                self._check_size(n_tasks + (len(runner.tasks) - n_tasks) * len(all_jobs))
        return runner.add(_join_scores, results)

    def _checkpoint_folder(self, score: Score) -> TaskResult | None:
        if not self.runner.checkpoint:
            return None
        parts = [part for own in self._candidates for part in (*own.panels, own.origin)]
        contents = [self.runner.add(digest, part) for part in parts]
        args = score, digest(self.question), self.regressor.alphas, contents
        return self.runner.add(jobs.checkpoint_folder, *args)

    def _check_size(self, n_tasks: int) -> None:
        if n_tasks > MAX_TASKS:
            raise InputError(
                f"Ridge regression on {self.kernels.n_samples:,} samples would take over "
                f"{MAX_TASKS:,} tasks, which is too many for Dask. Lower n_repeats (--repeats), as "
                "a few are enough in so large a study, and n_permutations (--permutations), or run "
                "fewer outcomes or kernels at once."
            )


def _in_parts(count: int, size: int) -> list[range]:
    """Return the numbers below ``count``, in parts of this size, or one by one if that is 0."""
    size = max(size, 1)
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def _join_scores(scores: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(scores)
