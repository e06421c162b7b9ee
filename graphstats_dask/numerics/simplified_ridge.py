"""A ridge regression that takes only one product with the kernel, for the test of a large study.

Along an eigenvector of the kernel, ridge regression divides the targets by λ + α. That matters for
the few eigenvalues λ that are large. So the kernel is cut in two, K = FᵀF + E, where the rows of F
are its leading features (the Nyström approximation; Tropp et al. 2017). The regression on F is
solved exactly. All other directions are divided by one number, as if each had the smallest of the
leading eigenvalues. For the targets' residuals e, the predictions are then

    Fᵀ (F Fᵀ + α I)⁻¹ F e  +  E e / (λ_smallest + α),

in which E e = K e − Fᵀ F e. Nothing of the kernel is dropped, and K e serves every penalty. The
first term takes F after the strata and covariates are regressed out of it in the training set.

Targets and features are rows. The caller makes the products with the kernel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.ridge import RELATIVE_ALPHAS, Solution, Tuned, choose_penalty
from graphstats_dask.numerics.sparse_split import SparseSplit


def random_directions(n_directions: int, n_samples: int) -> np.ndarray:
    """Return the rows that the search for the leading features starts from."""
    return np.random.default_rng(0).normal(size=(n_directions, n_samples))


def improved_directions(product: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span the kernel times `random_directions`, and a constant.

    With the constant among them, E has no part that is the same for all samples.
    """
    return np.linalg.qr(np.column_stack([np.ones(product.shape[1]), product.T])).Q.T


class LeadingFeatures(NamedTuple):
    """F, and what the models need to know of E."""

    values: np.ndarray  # (feature, sample)
    smallest_eigenvalue: float  # of F Fᵀ, for each sample, as it grows with their number
    other_variance: float  # the mean of E's diagonal
    negligible: float  # A kernel with no larger a mean eigenvalue is taken as constant.

    @classmethod
    def of(
        cls, directions: np.ndarray, product: np.ndarray, trace: float, negligible: float
    ) -> "LeadingFeatures":
        """Return the features, from the kernel times `improved_directions`, and its trace."""
        n_samples = directions.shape[1]
        eigenvalues, rotation = np.linalg.eigh(product @ directions.T)
        # Rounding errors in the kernel add up to eigenvalues of this size, and of either sign.
        rounding = max(negligible * np.sqrt(n_samples), -eigenvalues[0])
        kept = eigenvalues > rounding
        values = (rotation[:, kept] / np.sqrt(eigenvalues[kept])).T @ product
        smallest = np.linalg.eigvalsh(values @ values.T)[0] if kept.any() else 0.0
        other_variance = max(trace - np.vdot(values, values), 0) / n_samples
        return cls(values, smallest / n_samples, other_variance, negligible)

    def take(self, samples: np.ndarray) -> "LeadingFeatures":
        """Return the features of these samples alone."""
        return self._replace(values=self.values.take(samples, axis=1))


class Model(NamedTuple):
    """The regression on the leading features in one split, for any targets and penalty."""

    eigenvalues: np.ndarray  # of F Fᵀ in the training set
    rotation: np.ndarray  # its eigenvectors, as columns
    test_features: np.ndarray  # (eigenvector, test sample)
    other_eigenvalue: float  # which is assumed for all other directions
    mean_eigenvalue: float  # of the whole training kernel

    @classmethod
    def of(cls, features: LeadingFeatures, split: SparseSplit) -> "Model":
        adjusted = features.values - split.fitted(features.values.take(split.train, axis=1))
        training, n_train = adjusted.take(split.train, axis=1), len(split.train)
        eigenvalues, rotation = np.linalg.eigh(training @ training.T)
        return cls(
            np.maximum(eigenvalues, 0),
            rotation,
            rotation.T @ adjusted.take(split.test, axis=1),
            n_train * features.smallest_eigenvalue,
            eigenvalues.sum() / max(n_train - split.n_fitted, 1) + features.other_variance,
        )


class Fit(NamedTuple):
    """A `Model` that has seen some targets."""

    model: Model
    baseline: np.ndarray  # (target, test sample): by the strata and covariates alone
    along_leading: np.ndarray  # F e: (target, eigenvector)
    from_others: np.ndarray  # E e: (target, test sample)

    @classmethod
    def of(
        cls,
        model: Model,
        features: LeadingFeatures,
        split: SparseSplit,
        targets: np.ndarray,
        product: np.ndarray,
    ) -> "Fit":
        """Return the fit. ``product`` is K e at the test samples."""
        train_targets = targets.take(split.train, axis=1)
        fitted = split.fitted(train_targets)
        residuals = train_targets - fitted.take(split.train, axis=1)
        along_leading = residuals @ features.values.take(split.train, axis=1).T
        from_others = product - along_leading @ features.values.take(split.test, axis=1)
        baseline = fitted.take(split.test, axis=1)
        return cls(model, baseline, along_leading @ model.rotation, from_others)

    def added(self, alpha: float | np.ndarray) -> np.ndarray:
        """Return what the kernel adds to the baseline, at one penalty or a column of them."""
        model = self.model
        from_leading = (self.along_leading / (model.eigenvalues + alpha)) @ model.test_features
        return from_leading + self.from_others / (model.other_eigenvalue + alpha)


def solve_fold(
    features: LeadingFeatures,
    splits: Sequence[SparseSplit],
    models: Sequence[Model],
    products: Sequence[np.ndarray],
    targets: np.ndarray,
    alphas: Sequence[float] | None,
) -> Solution:
    """Return one outer fold's predictions of ``targets``, which are (draw, output, sample).

    The first of ``splits`` is the outer one. Any others choose the penalty, which a draw's outputs
    share. ``models`` and ``products`` have an entry for each split.
    """
    rows = targets.reshape(-1, targets.shape[-1])
    outer, *inner = (
        Fit.of(model, features, split, rows, product)
        for model, split, product in zip(models, splits, products, strict=True)
    )
    is_constant = bool(outer.model.mean_eigenvalue <= features.negligible)
    unit = max(outer.model.mean_eigenvalue, features.negligible)
    descending = np.sort(RELATIVE_ALPHAS * unit if alphas is None else alphas)[::-1]

    squares = np.zeros((len(rows), len(descending)))
    for fit, split in zip(inner, splits[1:], strict=True):
        beyond_baseline = rows.take(split.test, axis=1) - fit.baseline
        for penalty, alpha in enumerate(descending):
            errors = split.without_new_intercepts(beyond_baseline - fit.added(alpha))
            squares[:, penalty] += np.vecdot(errors, errors)
    chosen, error = choose_penalty(squares, n_together=targets.shape[1])
    added = np.zeros_like(outer.baseline) if is_constant else outer.added(descending[chosen, None])
    tuned = Tuned(added, descending[chosen], np.zeros_like(chosen))
    return Solution(splits[0].test, outer.baseline, tuned, error, is_constant)
