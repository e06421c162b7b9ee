"""The ridge regression of `numerics.ridge`, from products with the kernel alone.

The dual coefficients solve (R K R + α I) c = R y, where R regresses out the strata and covariates
in the training set. Conjugate gradients look for c among combinations of R y, R K R y,
(R K R)² y, and so on. That space is the same for every α, so one Lanczos recursion serves all
penalties, at one product with K for each step (Frommer and Maass 1999).

A vector is zero outside its training set. So every fold multiplies by the same kernel of all
samples, and the other entries of that product are what the predictions are made of.

The caller makes the products: it multiplies `FoldSolver.vectors` by the kernel, and gives the
result to `FoldSolver.advance`, until that returns a `Solution`. Targets are rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.ridge import RELATIVE_ALPHAS, Solution, Tuned, choose_penalty
from graphstats_dask.numerics.sparse_split import SparseSplit

# Each Lanczos vector is made orthogonal to so many of the first ones. For that many steps, rounding
# errors do not grow. After them they can delay convergence, but do not change its limit.
KEPT_VECTORS = 8
N_PROBES = 8  # random vectors, which estimate the mean eigenvalue (Hutchinson 1990)


class Lanczos(NamedTuple):
    """The regressions of some targets in one split, at every penalty, after some steps.

    The vectors v turn R K R into a tridiagonal matrix T. Each step adds a row to the factors L D Lᵀ
    of T + α I, and with it a term to the predictions (Saad 2003, section 6.7.1).
    """

    split: SparseSplit
    baseline: np.ndarray  # (target, test sample): by the strata and covariates alone
    length: np.ndarray  # (target, 1): of R y
    vector: np.ndarray  # (target, training sample)
    previous: np.ndarray  # the vector before it
    kept: tuple[np.ndarray, ...]  # the first vectors
    off_diagonal: np.ndarray  # (target, 1): T between the two vectors
    pivot: np.ndarray  # (penalty, target, 1): the last entry of D
    remainder: np.ndarray  # (penalty, target, 1): the equations' residual, as a multiple of v
    direction: np.ndarray  # (penalty, target, test sample): in which the predictions last moved
    added: np.ndarray  # (penalty, target, test sample): what the kernel adds to the baseline

    @classmethod
    def start(cls, split: SparseSplit, targets: np.ndarray) -> "Lanczos":
        """Return the state before the first step, whose vector is R y at length 1."""
        train_targets = targets.take(split.train, axis=1)
        fitted = split.fitted(train_targets)
        residuals = train_targets - fitted.take(split.train, axis=1)
        vector, length = _normalised(residuals, 1e-13 * _lengths(train_targets))
        zero = np.zeros(1)  # The first step broadcasts it to each field's shape.
        return cls(
            split,
            baseline=fitted.take(split.test, axis=1),
            length=length,
            vector=vector,
            previous=zero,
            kept=(),
            off_diagonal=zero,
            pivot=np.ones(1),
            remainder=length,
            direction=zero,
            added=zero,
        )

    def advance(self, product: np.ndarray, alphas: np.ndarray) -> "Lanczos":
        """Return the state one step on, from the kernel times ``vector``, along all samples."""
        split, vector = self.split, self.vector
        # The next vector is what the earlier ones, the strata and the covariates leave of K v.
        following = product.take(split.train, axis=1)
        rounding = 1e-7 * _lengths(following)
        diagonal = np.vecdot(vector, following)[:, None]
        following -= diagonal * vector + self.off_diagonal * self.previous
        for earlier in self.kept:
            following -= np.vecdot(earlier, following)[:, None] * earlier
        fitted = split.fitted(following)
        following -= fitted.take(split.train, axis=1)
        following, off_diagonal = _normalised(following, rounding)

        # The next row of L D Lᵀ, and the term that it adds to the predictions, at each penalty.
        pivot = diagonal + alphas[:, None, None] - self.off_diagonal**2 / self.pivot
        test_product = product.take(split.test, axis=1) - fitted.take(split.test, axis=1)
        direction = (test_product - self.off_diagonal * self.direction) / pivot
        return self._replace(
            vector=following,
            previous=vector,
            kept=(*self.kept, vector)[:KEPT_VECTORS],
            off_diagonal=off_diagonal,
            pivot=pivot,
            remainder=-off_diagonal * self.remainder / pivot,
            direction=direction,
            added=self.added + self.remainder * direction,
        )

    def is_converged(self, penalty: np.ndarray, tolerance: float) -> bool:
        """Return whether every target's equations hold, at the penalty with its number."""
        remainder = self.remainder[penalty, np.arange(len(penalty))]
        return bool(np.all(np.abs(remainder) <= tolerance * self.length))


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(rows, rows))[:, None]


def _normalised(rows: np.ndarray, rounding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows at length 1, and their lengths. A row that is only rounding becomes zero."""
    lengths = _lengths(rows)
    is_real = lengths > rounding
    return rows / np.where(is_real, lengths, np.inf), lengths * is_real


class Stopping(NamedTuple):
    most_steps: int
    tolerance: float  # for the residual of the equations, relative to R y


class FoldSolver(NamedTuple):
    """One outer fold's model, and those of the inner folds that choose its penalty."""

    targets: np.ndarray  # (target, sample)
    n_together: int  # so many targets in a row get one choice
    outer: Lanczos
    inner: list[Lanczos]
    alphas: np.ndarray | None  # descending; the first step finds the default ones
    n_steps: int = 0

    @classmethod
    def start(
        cls,
        split: SparseSplit,
        inner_folds: Sequence[np.ndarray],
        targets: np.ndarray,
        alphas: Sequence[float] | None,
    ) -> "FoldSolver":
        """Return the solver of ``targets``, which are (draw, output, sample).

        Each inner fold is a mask of the training samples. A draw's outputs share one penalty.
        """
        rows = targets.reshape(-1, targets.shape[-1])
        inner = [Lanczos.start(split.inner(is_tested), rows) for is_tested in inner_folds]
        descending = None if alphas is None else np.sort(alphas)[::-1]
        return cls(rows, targets.shape[1], Lanczos.start(split, rows), inner, descending)

    def vectors(self) -> np.ndarray:
        """Return the rows, along all samples, that the next step needs times the kernel."""
        rows = [model.split.padded(model.vector) for model in (self.outer, *self.inner)]
        return np.vstack(rows if self.n_steps else [*rows, self._probes()])

    @property
    def n_vectors(self) -> int:
        return len(self.targets) * (1 + len(self.inner)) + (0 if self.n_steps else N_PROBES)

    def advance(
        self, products: np.ndarray, negligible: float, stopping: Stopping
    ) -> "FoldSolver | Solution":
        """Return the solver one step on, or its solution.

        A kernel whose mean eigenvalue is no more than ``negligible`` is taken as constant.
        """
        alphas = self.alphas
        if not self.n_steps:
            products, times_probes = np.split(products, [-N_PROBES])
            probes = self._probes()
            mean_eigenvalue = np.vdot(probes, times_probes) / np.vdot(probes, probes)
            if alphas is None:
                alphas = RELATIVE_ALPHAS[::-1] * max(mean_eigenvalue, negligible)
            if mean_eigenvalue <= negligible:
                return self._constant_solution(alphas[0])
        assert alphas is not None
        models = zip(
            (self.outer, *self.inner), np.split(products, 1 + len(self.inner)), strict=True
        )
        outer, *inner = (model.advance(product, alphas) for model, product in models)
        solver = self._replace(outer=outer, inner=inner, alphas=alphas, n_steps=self.n_steps + 1)
        if solver.n_steps == stopping.most_steps or solver._is_settled(stopping.tolerance):
            return solver._solution(stopping.tolerance)
        return solver

    def _probes(self) -> np.ndarray:
        """Return random rows z, for which z K zᵀ / z zᵀ estimates the mean eigenvalue."""
        split = self.outer.split
        noise = np.random.default_rng(0).normal(size=(N_PROBES, len(split.train)))
        return split.padded(split.residuals(noise))

    def _choice(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the penalty that the inner folds so far prefer for each target, and its error."""
        squares = np.zeros(self.outer.added.shape[:2])
        for model in self.inner:
            errors = self.targets.take(model.split.test, axis=1) - model.baseline - model.added
            errors = model.split.without_new_intercepts(errors)
            squares += np.vecdot(errors, errors)
        return choose_penalty(squares.T, self.n_together)

    def _is_settled(self, tolerance: float) -> bool:
        """Return whether all models have converged at the chosen penalty and the next smaller one.

        The smallest penalties converge most slowly, and so hold nothing up unless they are of use.
        """
        next_smaller = np.minimum(self._choice()[0] + 1, len(self.outer.added) - 1)
        return all(own.is_converged(next_smaller, tolerance) for own in (self.outer, *self.inner))

    def _solution(self, tolerance: float) -> Solution:
        assert self.alphas is not None
        (penalty, error), outer = self._choice(), self.outer
        added = outer.added[penalty, np.arange(len(penalty))]
        tuned = Tuned(added, self.alphas[penalty], np.zeros_like(penalty))
        is_converged = outer.is_converged(penalty, tolerance)
        return Solution(outer.split.test, outer.baseline, tuned, error, is_converged=is_converged)

    def _constant_solution(self, alpha: float) -> Solution:
        outer, zeros = self.outer, np.zeros(len(self.targets))
        tuned = Tuned(np.zeros_like(outer.baseline), zeros + alpha, zeros.astype(int))
        return Solution(outer.split.test, outer.baseline, tuned, zeros, is_constant=True)
