"""The statistics of the kernel tests.

Each is first defined in plain NumPy, for one set of labels. The classes below are the fast paths,
which the tests check against those definitions. They write a statistic as a sum of quadratic forms
vᵀ G v, where G is the kernel without its nuisance and v runs over the draws of the null. Such sums
add up over the blocks of a kernel, and one matrix product gives them for many draws.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.design.linear_model import LinearModel
from graphstats_dask.design.permutations import drawn_vectors
from graphstats_dask.numerics import regression
from graphstats_dask.numerics.kernel_regression import WithinUnits
from graphstats_dask.numerics.sized import Sized


def mmd2_unbiased(kernel: np.ndarray, labels: np.ndarray, unit: np.ndarray) -> float:
    """Return the unbiased squared maximum mean discrepancy, MMD²ᵤ (Gretton et al. 2012).

    Pairs of scans from one unit are left out. With several groups, it is the mean over each two of
    them, weighted by the product of their sizes.
    """

    def mean_between(a: int, b: int) -> float:
        return kernel[np.outer(labels == a, labels == b) & (unit[:, None] != unit)].mean()

    pairs = list(combinations(np.unique(labels), 2))
    each = [mean_between(a, a) + mean_between(b, b) - 2 * mean_between(a, b) for a, b in pairs]
    weights = [np.sum(labels == a) * np.sum(labels == b) for a, b in pairs]
    return float(np.average(each, weights=weights))


def adjusted_mmd2(kernel: np.ndarray, predictor: np.ndarray, nuisance: np.ndarray) -> float:
    """Return the squared length of the graphs' slope on one predictor, for independent scans.

    If the predictor marks one of two groups, that is MMD² after adjustment for the ``nuisance``
    columns. If it is a standardised outcome, it is the Hilbert–Schmidt independence criterion
    (HSIC). If it is the product of two groupings that are both among the nuisance, it is the
    squared difference of differences. Each scan's own variance is taken out, so that the mean is
    zero without an effect.
    """
    residual_maker = np.eye(len(kernel)) - nuisance @ np.linalg.pinv(nuisance)
    residual_kernel = residual_maker @ kernel @ residual_maker
    own_variance = np.linalg.solve(residual_maker**2, residual_kernel.diagonal())
    residual = residual_maker @ predictor
    return float(
        residual @ (kernel - np.diag(own_variance)) @ residual / (residual @ residual) ** 2
    )


def is_plain_mmd(design: Design) -> bool:
    """Return whether the design's statistic is MMD²ᵤ, and not its adjusted form."""
    return design.compares_groups and not needs_sign_flips(design)


def needs_sign_flips(design: Design) -> bool:
    """Return whether permuting the labels would give the wrong null for a kernel test."""
    return design.is_adjusted or design.has_uneven_units


def statistic_name(design: Design) -> str:
    if design.moderator is not None:
        return "interaction MMD²"
    if design.outcome is not None:
        return "HSIC"
    return "MMD²ᵤ" if is_plain_mmd(design) else "adjusted MMD²"


class QuadraticForms(NamedTuple):
    """How the terms of a statistic are made from a draw's vectors, with a vector of ones last.

    Term 0 is the statistic. Each weight is indexed by the vectors a and b, and by the term.
    """

    vectors: np.ndarray  # (vector, index): what the indices of a draw point into
    between_units: np.ndarray  # the weight of aᵀ G b, summed over scans of distinct units
    on_diagonal: np.ndarray  # the weight of the same sum over G's diagonal
    centred_within: np.ndarray | None = None  # each scan's stratum, if draws are centred first


class Bases(NamedTuple):
    """The sets of columns that the first pass multiplies a kernel with, or those products."""

    stratum_means: np.ndarray
    pooled_nuisance: np.ndarray
    pooled_effect: np.ndarray
    tested_effect: np.ndarray
    paired_nuisance: np.ndarray  # without columns, unless the test is paired


@dataclass(frozen=True)
class Statistic(Sized):
    """A design's statistic, and the orthonormal columns that a kernel is multiplied with first.

    They are kept here so that every task works with the very same ones.

    Strata can be too many to regress out of a kernel, and need not be. A permutation keeps a
    vector's mean in each stratum, so it is enough to take out those ``stratum_means``. A sign flip
    does not, so its vector is centred within the strata instead.
    """

    design: Design
    forms: QuadraticForms
    within: WithinUnits
    model: LinearModel  # what is tested
    pooled: LinearModel  # what R² measures: the same, unless the test is paired
    stratum_means: np.ndarray  # with the intercept
    tested_effect: np.ndarray  # what the test measures, made orthogonal to the pooled nuisance

    @property
    def bases(self) -> Bases:
        pooled = self.pooled.nuisance.columns
        paired = pooled[:, :0] if self.model.blocks is None else self.model.nuisance.columns
        return Bases(self.stratum_means, pooled, self.pooled.effect, self.tested_effect, paired)

    def taken_out(self, scans: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return these scans' rows of the columns that are regressed out of the kernel's blocks."""
        return np.hstack([self.stratum_means[scans], self.model.nuisance.columns[scans]])


def statistic_of(design: Design, flips_signs: bool) -> Statistic:
    """Return the fast form of the statistic that this design calls for."""
    pooled = design.pooled_model
    if is_plain_mmd(design):
        model, forms, tested = pooled, _mmd_forms(design), pooled.effect
    else:
        model, forms = design.model, _adjusted_forms(design, flips_signs)
        tested = pooled.nuisance.added_by(model.effect)

    means = np.ones((len(design), min(model.nuisance.n_strata, 1)))
    if model.nuisance.n_strata > 1 and flips_signs:
        forms = forms._replace(centred_within=design.stratum)
    elif model.nuisance.n_strata > 1:
        vectors = forms.vectors.T / np.sqrt(np.mean(forms.vectors**2, axis=1))
        means = np.hstack([means, vectors - model.nuisance.centred(vectors)])
    return Statistic(
        design=design,
        forms=forms,
        within=WithinUnits(design.unit, design.stratum),
        model=model,
        pooled=pooled,
        stratum_means=regression.orthonormal(means),
        tested_effect=tested,
    )


def _mmd_forms(design: Design) -> QuadraticForms:
    """Return the terms MMD²ᵤ, and then each group's spread: mean k(x, x) less mean k(x, y)."""
    n_groups, sizes = design.n_groups, np.bincount(design.labels)
    # Each group's indicator as a mix of the vectors. The last group is the ones less the others.
    members = np.eye(n_groups)
    members[:-1, -1] = -1
    # The ordered pairs of scans from different units, for each two groups. No draw changes them.
    per_unit = np.zeros((design.n_units, n_groups))
    np.add.at(per_unit, (design.unit, design.labels), 1)
    n_pairs = np.outer(sizes, sizes) - per_unit.T @ per_unit

    pair_weights = np.outer(sizes, sizes) * (1 - np.eye(n_groups))
    contrast = (np.diag(pair_weights.sum(axis=1)) - pair_weights) / (pair_weights.sum() / 2)
    between_units, on_diagonal = np.zeros((2, n_groups, n_groups, 1 + n_groups))
    between_units[:, :, 0] = members @ (contrast / n_pairs) @ members.T
    for group, member in enumerate(members.T):
        between_units[:, :, 1 + group] = -np.outer(member, member) / n_pairs[group, group]
        on_diagonal[:, :, 1 + group] = np.outer(member, member) / sizes[group]
    return QuadraticForms(design.predictors.T.copy(), between_units, on_diagonal)


def _adjusted_forms(design: Design, flips_signs: bool) -> QuadraticForms:
    """Return one term: Σ vᵀ G v over the model's effect, on the scale of ``adjusted_mmd2``."""
    model = design.model
    if design.compares_groups:
        groups = model.residuals(regression.indicators(design.labels))
        scale = 2 / np.sum(groups**2)
    else:
        scale = 1 / np.sum(model.residual_predictors**2)
    if design.moderator is not None:  # from its standard deviations back to its own units
        scale /= design.moderator.var(axis=0).mean()
    n_vectors = model.effect.shape[1]
    between_units, on_diagonal = np.zeros((2, n_vectors + 1, n_vectors + 1, 1))
    between_units[:-1, :-1, 0] = scale * np.eye(n_vectors)
    vectors = drawn_vectors(model, design.unit, design.is_adjusted, flips_signs)
    return QuadraticForms(vectors.T.copy(), between_units, on_diagonal)
