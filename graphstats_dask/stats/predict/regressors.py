"""The models of `predict`: kernel ridge regression on a kernel, or the user's on graphs.

Each makes one model for each outer fold. No outcome shapes the folds, so such a model then takes
any outcomes and permutations as its targets.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from graphstats_dask.design.covariates import FEW_VALUES
from graphstats_dask.design.cross_validation import OBSERVED, NestedCV
from graphstats_dask.design.design import Design
from graphstats_dask.errors import InputError
from graphstats_dask.execution.cost import Cost
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.numerics import regression, ridge
from graphstats_dask.numerics.sized import Sized
from graphstats_dask.numerics.sparse_split import SparseSplit
from graphstats_dask.stats.model_input import are_all_alike, at_mean_covariates, fitted_copy
from graphstats_dask.stats.results import check_kernel_block

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

CURVE_DEGREES = (2, 1, 3)  # The parabola adds most to a slope, so it comes first.
PEOPLE_PER_CURVE = 25  # A useless curve then adds at most 4% to the squared error, in all.


class RepeatCost(NamedTuple):
    """What one cross-validation costs."""

    set_up: Cost  # Its result is the models of all outer folds.
    per_target: Cost


@dataclass
class Predictions(Sized):
    """One cross-validation of some targets. Samples that no fold tests have NaN."""

    baseline: np.ndarray  # (target, sample): by the intercept and the covariates alone
    added: np.ndarray  # (target, sample): what the graphs add to that
    alpha: np.ndarray  # (target, fold)
    candidate: np.ndarray  # (target, fold)
    is_constant: bool = True
    unconverged_fits: int = 0

    @classmethod
    def blank(cls, n_targets: int, cv: NestedCV) -> "Predictions":
        baseline, added = np.full((2, n_targets, len(cv.design)), np.nan)
        alpha, candidate = np.zeros((2, n_targets, cv.n_outer))
        return cls(baseline, added, alpha, candidate)

    def fill(self, fold: int, test: np.ndarray, baseline: np.ndarray, tuned: ridge.Tuned) -> None:
        """Write in one outer fold, whose samples are ``test``."""
        self.baseline[:, test], self.added[:, test] = baseline, tuned.added
        self.alpha[:, fold], self.candidate[:, fold] = tuned.alpha, tuned.candidate


def covariate_terms(design: Design, train: np.ndarray) -> np.ndarray:
    """Return the columns of the covariates, for a model fitted on the rows ``train``.

    A measurement has a slope and, if the training set can afford them, curves of its rank in that
    set. Those level off past its range, where polynomials of the values would run away.
    """
    columns = [design.linear_terms]
    measured = [own for own in design.covariates.T if len(np.unique(own[train])) > FEW_VALUES]
    n_people = len(np.unique(design.person[train]))
    degrees = CURVE_DEGREES[: n_people // (PEOPLE_PER_CURVE * max(len(measured), 1))]
    for covariate in measured:
        values, counts = np.unique(covariate[train], return_counts=True)
        ranks = np.interp(covariate, values, (np.cumsum(counts) - counts / 2) / len(train))
        columns.append(legvander(2 * ranks - 1, max(CURVE_DEGREES))[:, list(degrees)])
    return np.hstack(columns)


def sparse_split(design: Design, train: np.ndarray, test: np.ndarray) -> SparseSplit:
    return SparseSplit.of(train, test, design.stratum, covariate_terms(design, train))


def check_training_sets(cv: NestedCV, outcome: str) -> None:
    """Refuse folds that cannot all be filled, or that leave too few people to fit a model."""
    design = cv.design
    if cv.held_out is None and cv.site is None and design.n_units < cv.n_folds:
        raise InputError(
            f"{design.n_units} independent samples or subjects have {outcome}, which cannot fill "
            f"{cv.n_folds} folds. Lower n_folds (--folds), or use association."
        )
    outer = cv.runs([OBSERVED], 0).outer[0]
    train = np.flatnonzero(outer != np.bincount(outer[outer >= 0]).argmax())
    n_columns = sparse_split(design, train, train[:0]).n_fitted
    if len(train) < n_columns + 3 or len(np.unique(design.unit[train])) < 2:
        raise InputError(
            f"A training set for {outcome} has {len(train)} samples, which is too few for a model "
            f"whose intercept, strata and covariates take {n_columns}. Use fewer covariates and "
            "strata, or more folds (n_folds, --folds)."
        )


def outer_folds(cv: NestedCV, repeat: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return each outer fold's training samples, its test samples, and the first's inner folds."""
    run = cv.runs([OBSERVED], repeat)
    is_tested = run.outer[0] == np.arange(cv.n_outer)[:, None]
    return [
        (np.flatnonzero(~own), np.flatnonzero(own), inner[~own])
        for own, inner in zip(is_tested, run.inner[0], strict=True)
    ]


@dataclass(frozen=True)
class RidgeFold(Sized):
    split: ridge.Split
    paths: list[ridge.RidgePath]  # one for each candidate kernel

    def predict(self, train_targets: np.ndarray, permutations: np.ndarray) -> ridge.Tuned:
        return ridge.tune_and_predict(self.paths, train_targets)

    @property
    def is_constant(self) -> bool:
        return all(path.is_constant for path in self.paths)


@dataclass(frozen=True)
class Ridge:
    """Chooses the penalty, and one of the candidate kernels, in each training set."""

    alphas: Sequence[float] | None
    n_candidates: int = 1

    @property
    def has_choice(self) -> bool:
        return self.n_candidates > 1 or self.alphas is None or len(self.alphas) > 1

    def uses_inner_folds(self, cv: NestedCV) -> bool:
        """Return whether there is a choice that generalised cross-validation cannot make.

        That stands for leaving out single samples, whose relatives or site would stay behind.
        """
        return self.has_choice and (cv.tunes_by_site or cv.design.n_units < len(cv.design))

    @property
    def n_penalties(self) -> int:
        return len(ridge.RELATIVE_ALPHAS if self.alphas is None else self.alphas)

    def cost(self, cv: NestedCV) -> RepeatCost:
        n = len(cv.design)
        n_train = n * (1 - 1 / cv.n_outer) if cv.held_out is None else np.sum(~cv.held_out)
        # Inner folds take one more product for each penalty, and an inverse of each fold for it.
        n_inner_products = self.n_penalties * self.uses_inner_folds(cv)
        n_inner_values = bool(n_inner_products) + n_inner_products / cv.n_inner
        path = Cost(
            products=(2.6 + 0.25 * n_inner_products) * n_train**3,
            steps=60 * n_train**2,
            calls=150,
            result=8 * (n * n_train + n_inner_values * n_train**2),
        )
        target = (1 + n_inner_products) * Cost(products=0.75 * n**2, steps=4 * n)
        n_paths = cv.n_outer * self.n_candidates
        return RepeatCost(n_paths * path + Cost(scratch=8 * 4 * n_train**2), n_paths * target)

    def prepare(self, kernels: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        """Return the candidates among ``kernels``, for the samples at ``rows``."""
        candidates = kernels.reshape(-1, *kernels.shape[-2:])
        return [check_kernel_block(kernel.take(rows, 0).take(rows, 1)) for kernel in candidates]

    def folds(self, kernels: list[np.ndarray], cv: NestedCV, repeat: int) -> Iterator[RidgeFold]:
        strata = regression.indicators(cv.design.stratum)  # These are smaller than the kernel.
        for train, test, inner in outer_folds(cv, repeat):
            columns = np.hstack([strata, covariate_terms(cv.design, train)])
            split = ridge.Split.of(train, test, columns)
            inner_fold = inner if self.uses_inner_folds(cv) else None
            paths = [ridge.ridge_path(kernel, split, self.alphas, inner_fold) for kernel in kernels]
            yield RidgeFold(split, paths)


@dataclass(frozen=True)
class EstimatorFold(Sized):
    split: SparseSplit
    template: "BaseEstimator"
    graphs: np.ndarray
    cv: NestedCV
    repeat: int
    fold: int

    def predict(self, train_targets: np.ndarray, permutations: np.ndarray) -> ridge.Tuned:
        """Fit a fresh copy to what the covariates leave of each target, about the target's mean."""
        split, n_targets = self.split, len(train_targets)
        adjusted = at_mean_covariates(self.graphs, self.cv.design, split.train)
        training, tested = adjusted[split.train], adjusted[split.test]
        means = train_targets.mean(axis=1, keepdims=True)
        predicted = np.empty((n_targets, len(tested)))
        for row, target in enumerate(split.residuals(train_targets) + means):
            seeds = self.cv.seed, permutations[row], self.repeat, self.fold
            model = fitted_copy(self.template, training, target, *seeds)
            predicted[row] = np.ravel(model.predict(tested))
        if not np.isfinite(predicted).all():
            raise InputError("The estimator predicted NaN or infinite values. Check its settings.")
        return ridge.Tuned(predicted - means, np.zeros(n_targets), np.zeros(n_targets, int))

    @property
    def is_constant(self) -> bool:
        return are_all_alike(self.graphs)


@dataclass(frozen=True)
class Estimator:
    """Fits a fresh copy of a scikit-learn regressor in each outer fold."""

    template: "BaseEstimator"

    def uses_inner_folds(self, cv: NestedCV) -> bool:
        return False

    def cost(self, cv: NestedCV) -> RepeatCost:
        """Return a guess, as nothing is known of the estimator."""
        return RepeatCost(Cost(calls=500 * cv.n_outer), Cost(calls=5000 * cv.n_outer))

    def prepare(self, graphs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return Batch.of(graphs[rows]).weights()

    def folds(self, graphs: np.ndarray, cv: NestedCV, repeat: int) -> Iterator[EstimatorFold]:
        for fold, (train, test, _) in enumerate(outer_folds(cv, repeat)):
            split = sparse_split(cv.design, train, test)
            yield EstimatorFold(split, self.template, graphs, cv, repeat, fold)


Regressor = Ridge | Estimator
Fold = RidgeFold | EstimatorFold
