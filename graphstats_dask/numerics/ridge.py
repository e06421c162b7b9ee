"""Kernel ridge regression of many targets at once, with covariates that are not penalised.

The covariates, which include the intercept, are regressed out of the targets and out of the
kernel's features by a fit on the training samples. With U diag(λ) Uᵀ for what is left of the
training kernel, the dual coefficients at the penalty α are U diag(1 / (λ + α)) Uᵀ y. So one
eigendecomposition serves every penalty and every target.

Targets are rows ``(target, sample)``. They may be outcomes, their permutations, or indicators of
groups. `stats.predict.definition` has the same model written plainly.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics import kernel_regression

# The default penalties, in units of the features' variance. Each is a ratio of noise to signal.
RELATIVE_ALPHAS = 10.0 ** np.linspace(-3, 2, 11)
ERROR_TOLERANCE = 1e-9  # Estimated errors that differ by a smaller share than this tie.


@dataclass(frozen=True)
class Split:
    """A training set and a test set, with the regression on the covariates in the first."""

    train: np.ndarray  # the samples' positions
    test: np.ndarray
    train_basis: np.ndarray  # orthonormal columns for the intercept and the covariates
    test_basis: np.ndarray  # the same functions of the test samples' covariates

    @classmethod
    def of(cls, train: np.ndarray, test: np.ndarray, covariates: np.ndarray) -> "Split":
        """Return the split, for ``covariates`` as (sample, column) without an intercept."""
        varying = covariates[:, np.ptp(covariates[train], axis=0) > 1e-9]
        standardised = (varying - varying[train].mean(axis=0)) / varying[train].std(axis=0)
        columns = np.column_stack([np.ones(len(covariates)), standardised])
        left, sizes, right = np.linalg.svd(columns[train], full_matrices=False)
        kept = sizes > 1e-7 * sizes[0]
        return cls(train, test, left[:, kept], columns[test] @ right[kept].T / sizes[kept])

    def baseline(self, train_targets: np.ndarray) -> np.ndarray:
        """Return the test samples' targets as the intercept and the covariates predict them."""
        return train_targets @ self.train_basis @ self.test_basis.T

    def residuals(self, train_targets: np.ndarray) -> np.ndarray:
        """Return what the intercept and the covariates leave of the training samples' targets."""
        return train_targets - train_targets @ self.train_basis @ self.train_basis.T


@dataclass(frozen=True)
class InnerFold:
    """What turns a model's dual coefficients into one inner fold's left-out residuals."""

    directions: np.ndarray  # the rows of U for the fold's samples
    inverses: np.ndarray  # (penalty, sample, sample)


@dataclass(frozen=True)
class RidgePath:
    """The ridge regressions on one kernel in one split, at every penalty."""

    alphas: np.ndarray  # descending
    directions: np.ndarray  # U: (training sample, direction)
    shrinkage: np.ndarray  # 1 / (λ + α): (penalty, direction)
    test_kernel: np.ndarray  # the adjusted kernel of test and training samples, times U
    inner_folds: list[InnerFold]  # Without any, errors are estimated by generalised CV.
    is_constant: bool  # whether the covariates leave nothing of the kernel

    def rotate(self, train_targets: np.ndarray) -> np.ndarray:
        """Return the targets along the eigenvectors, as `errors` and `predict` take them."""
        return train_targets @ self.directions

    def errors(self, rotated: np.ndarray) -> np.ndarray:
        """Return the mean squared error ``(target, penalty)`` to expect in new samples."""
        n_train = len(self.directions)
        if not self.inner_folds:  # Generalised cross-validation (Golub, Heath and Wahba 1979)
            weights = self.shrinkage / self.shrinkage.sum(axis=1, keepdims=True)
            return rotated**2 @ (n_train * weights.T**2)
        squares = np.zeros((len(rotated), len(self.alphas)))
        for penalty, shrinkage in enumerate(self.shrinkage):
            shrunk = rotated * shrinkage
            for fold in self.inner_folds:
                residuals = shrunk @ fold.directions.T @ fold.inverses[penalty]
                squares[:, penalty] += np.einsum("ij,ij->i", residuals, residuals)
        return squares / n_train

    def predict(self, rotated: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """Return what the kernel adds to `Split.baseline`, with each target at its own penalty."""
        return (rotated * self.shrinkage[penalty]) @ self.test_kernel.T


def ridge_path(
    kernel: np.ndarray,
    split: Split,
    alphas: Sequence[float] | None = None,
    inner_fold: np.ndarray | None = None,
) -> RidgePath:
    """Return the path for a kernel of all samples.

    ``inner_fold`` has a code for each training sample. ``alphas`` are in the kernel's own units,
    and by default `RELATIVE_ALPHAS` times the mean eigenvalue.
    """
    basis, training = split.train_basis, kernel.take(split.train, 0).take(split.train, 1)
    kernel_times_basis, size = training @ basis, np.abs(training.diagonal()).mean() or 1.0
    # The covariates' own directions get the eigenvalue −size, which sorts them before all others.
    thin = kernel_regression.correction(basis, kernel_times_basis) + basis * (size / 2)
    training -= np.hstack([basis, thin]) @ np.hstack([thin, basis]).T
    eigenvalues, directions = np.linalg.eigh(training)
    eigenvalues = np.maximum(eigenvalues[basis.shape[1] :], 0)
    directions = np.ascontiguousarray(directions[:, basis.shape[1] :])

    is_constant = bool(eigenvalues.mean() <= 1e-13 * size)
    if alphas is None:
        penalties = RELATIVE_ALPHAS[::-1] * (size if is_constant else eigenvalues.mean())
    else:
        penalties = np.sort(alphas)[::-1]
    shrinkage = 1 / (eigenvalues + penalties[:, None])

    across = kernel.take(split.test, 0).take(split.train, 1)
    test_kernel = (across - split.test_basis @ kernel_times_basis.T) @ directions
    if is_constant:
        test_kernel[:] = 0
    members = [] if inner_fold is None else [inner_fold == code for code in np.unique(inner_fold)]
    inner_folds = [_inner_fold(directions[own], basis[own], shrinkage) for own in members]
    return RidgePath(penalties, directions, shrinkage, test_kernel, inner_folds, is_constant)


def _inner_fold(directions: np.ndarray, basis: np.ndarray, shrinkage: np.ndarray) -> InnerFold:
    """Return the fold whose samples have these rows of U and of the covariates' basis.

    With A = U diag(1 / (λ + α)) Uᵀ, the residuals of a fold F under the model of the other folds
    are (A_FF)⁻¹ (A y)_F. A covariate that only this fold has, such as its site's indicator, makes
    A_FF singular. The residuals are then taken after a fit of that covariate within the fold.
    """
    left, sizes, _ = np.linalg.svd(basis, full_matrices=False)
    only_here = left[:, sizes > 1 - 1e-9]
    projection = only_here @ only_here.T
    blocks = [(directions * own) @ directions.T + own.mean() * projection for own in shrinkage]
    return InnerFold(directions, np.linalg.inv(blocks))


def choose_penalty(errors: np.ndarray, n_together: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the column with the smallest error in each row, and that error. A tie takes the first.

    Each ``n_together`` rows get one choice, by their sum, as the indicators of several groups must.
    """
    if n_together > 1:
        totals = errors.reshape(-1, n_together, errors.shape[1]).sum(axis=1)
        errors = totals.repeat(n_together, axis=0)
    handicap = 1 + ERROR_TOLERANCE * np.arange(errors.shape[1])
    penalty = (errors * handicap).argmin(axis=1)
    return penalty, errors[np.arange(len(errors)), penalty]


@dataclass(frozen=True)
class Tuned:
    """Each target's predictions beyond the baseline, by the model that was chosen for it."""

    added: np.ndarray  # (target, test sample)
    alpha: np.ndarray  # (target,)
    candidate: np.ndarray


class Solution(NamedTuple):
    """What a large study keeps of one outer fold on one candidate kernel."""

    test: np.ndarray  # the samples' positions
    baseline: np.ndarray  # (target, test sample)
    tuned: Tuned
    error: np.ndarray  # (target,): of the chosen penalty, in the inner folds
    is_constant: bool = False
    is_converged: bool = True


def tune_and_predict(
    paths: Sequence[RidgePath], train_targets: np.ndarray, n_together: int = 1
) -> Tuned:
    """Choose one of the candidate kernels and a penalty for each target, and predict it."""

    def fit(number: int) -> tuple[int, Tuned, np.ndarray]:
        path = paths[number]
        rotated = path.rotate(train_targets)
        penalty, error = choose_penalty(path.errors(rotated), n_together)
        added, alpha = path.predict(rotated, penalty), path.alphas[penalty]
        return number, Tuned(added, alpha, np.zeros_like(penalty)), error

    return best_of(map(fit, worth_comparing([path.is_constant for path in paths])))


def worth_comparing(is_constant: Sequence[bool]) -> list[int]:
    """Return the candidates that vary. A constant one would win wherever those do no good."""
    return [number for number, constant in enumerate(is_constant) if not constant] or [0]


def best_of(fits: Iterable[tuple[int, Tuned, np.ndarray]]) -> Tuned:
    """Return each target's best fit, from each candidate's number, fit and errors."""
    remaining = iter(fits)
    number, best, least = next(remaining)
    best = Tuned(best.added, best.alpha, np.full(len(least), number))
    for number, tuned, error in remaining:
        is_better = error < least * (1 - ERROR_TOLERANCE)
        least = np.where(is_better, error, least)
        best = Tuned(
            np.where(is_better[:, None], tuned.added, best.added),
            np.where(is_better, tuned.alpha, best.alpha),
            np.where(is_better, number, best.candidate),
        )
    return best
