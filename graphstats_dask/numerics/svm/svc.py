"""Fit many splits of one kernel, at every value of C, with whichever solver suits each."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from graphstats_dask.numerics.folds import TRAIN, Splits
from graphstats_dask.numerics.svm.active_set import path
from graphstats_dask.numerics.svm.admm import distances as fast_distances
from graphstats_dask.numerics.svm.admm import schedule
from graphstats_dask.numerics.svm.one_vs_one import BinaryProblems, make_problems
from graphstats_dask.numerics.svm.prepared import PreparedKernel, factorized
from graphstats_dask.numerics.svm.projection import StratumMeans
from graphstats_dask.numerics.svm.threshold import UnitPairs, with_centred_threshold

# Past this C, for a mean diagonal of 1, rounding in the kernel would decide the fit.
LARGEST_C = 1e9
# With fewer samples, the exact solver finds distances about as soon as ADMM would.
FEWEST_SAMPLES_FOR_FAST_DISTANCES = 300


class BatchedSVC:
    """Does what scikit-learn's ``SVC`` does, for many splits and ascending values of C at once.

    With ``unit_pairs``, which needs ``balanced``, the threshold of `threshold` takes the place of
    the intercept.
    """

    def __init__(
        self,
        prepared: PreparedKernel,
        C: np.ndarray,
        n_groups: int,
        balanced: bool,
        unit_pairs: UnitPairs | None = None,
    ) -> None:
        self.prepared, self.n_groups = prepared, n_groups
        self.balanced, self.unit_pairs = balanced, unit_pairs
        self.C = np.minimum(C * prepared.scale, LARGEST_C)

    def fit_predict(
        self, splits: Splits, C_index: np.ndarray | None = None
    ) -> tuple[BinaryProblems, np.ndarray]:
        """Return the problems with their decisions, and each split's number of unconverged fits.

        ``C_index`` has for each split the only C that is wanted. By default, all are.
        """
        problems = self._problems(splits, C_index)
        unconverged = self._solve(problems, splits.role, exactly=False)
        return problems, unconverged.reshape(len(splits.role), -1).sum(axis=1)

    def distances(self, splits: Splits, C_index: np.ndarray) -> np.ndarray:
        """Return how far the test samples lie on each group's side, as ``(split, group, place)``.

        That is the decision value over the length of the boundary's normal, averaged over the
        group's pairs. Unlike decision values, distances at different C can be compared.
        """
        problems = self._problems(splits, C_index)
        distances = np.full((len(problems.split), problems.n_test.max()), np.nan)
        is_small = splits.role.shape[1] < FEWEST_SAMPLES_FOR_FAST_DISTANCES
        self._solve(problems._replace(distances=distances), splits.role, exactly=is_small)
        indicators = np.eye(self.n_groups)
        sides = np.transpose([first - second for first, second in combinations(indicators, 2)])
        of_pairs = distances.reshape(len(splits.role), sides.shape[1], -1)
        return np.sqrt(self.prepared.scale) * sides @ of_pairs / (self.n_groups - 1)

    def _problems(self, splits: Splits, C_index: np.ndarray | None) -> BinaryProblems:
        n_splits = len(splits.role)
        if C_index is None:
            C_start, C_stop = np.zeros(n_splits, np.int64), np.full(n_splits, len(self.C))
        else:
            C_start, C_stop = C_index, C_index + 1
        return make_problems(splits, self.n_groups, C_start, C_stop, self.balanced)

    def _solve(self, problems: BinaryProblems, role: np.ndarray, exactly: bool) -> np.ndarray:
        """Solve by ADMM if it may and can, and else by the active set. Return the failures."""
        if not exactly:
            self.prepared = factorized(self.prepared)
        operators, unconverged = None if exactly else self.prepared.admm, []
        for part, kernel, covariates in self._with_their_kernels(problems, role):
            if self.unit_pairs is not None:
                part = with_centred_threshold(part, kernel, covariates, role, self.unit_pairs)
            if operators and len(part.distances):
                unsolved = fast_distances.solve(operators, kernel, part, self.C, role, covariates)
            elif operators:
                unsolved = schedule.solve(operators, part, self.C, role, covariates)
            else:
                unsolved = np.ones(len(part.sign), bool)
            unconverged.append(path.solve(kernel, part, self.C, unsolved, role, covariates))
        return np.concatenate(unconverged)

    def _with_their_kernels(
        self, problems: BinaryProblems, role: np.ndarray
    ) -> Iterator[tuple[BinaryProblems, np.ndarray, np.ndarray]]:
        """Yield the problems that share a kernel and covariates, with those. Mostly all do."""
        kernel, _, covariates, training_strata, _ = self.prepared
        if training_strata is None:
            yield problems, kernel, covariates
            return
        for split, roles in enumerate(role):
            means = StratumMeans(training_strata, roles == TRAIN)
            own = problems.of_split(split)
            yield own, means.out_of_kernel(kernel), means.out_of_covariates(covariates)
