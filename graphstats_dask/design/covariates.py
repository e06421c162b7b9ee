"""The columns that stand for the covariates in a linear model.

Neither a kernel nor the chance of being a patient is linear in age or head motion. What a straight
line leaves of a covariate, a large study finds and takes for an effect. But each column costs about
as much power as one participant gives. So every covariate gets a slope, and further columns are
added where they cost little or where they predict the labels: a column that has nothing to do with
the labels cannot confound them. `Covariates.confounder_basis` lists the steps.

The constants were chosen with ``python -m benchmarks.calibration``.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import chdtrc

from graphstats_dask.numerics import regression
from graphstats_dask.numerics.basis import Basis

FEW_VALUES = 10  # A covariate with no more values is taken for a code, such as a site's.
MOST_CODES = 50  # One with up to this many may be a code, or may be age in whole years.
PEOPLE_PER_CODE = 4
PEOPLE_PER_CURVE = 8
PEOPLE_PER_CHEAP_COLUMN = 40
PEOPLE_PER_CUTOFF, MOST_CUTOFFS = 10, 100
MOST_PRODUCTS = 1000
# The p-values at which a covariate's curves, and the indicators of its values, are taken in.
CURVES_LEVEL, CODES_LEVEL = 0.2, 0.05


@dataclass(frozen=True)
class Covariates:
    """A study's covariates. The last three fields hold a code for each scan."""

    values: np.ndarray  # (scan, covariate)
    person: np.ndarray
    unit: np.ndarray
    stratum: np.ndarray

    @cached_property
    def n_people(self) -> int:
        return int(self.person.max()) + 1

    @cached_property
    def n_values(self) -> np.ndarray:
        return np.array([len(np.unique(covariate)) for covariate in self.values.T], int)

    @cached_property
    def is_coded(self) -> np.ndarray:
        """Which covariates always get an indicator for each value. The fewest values come first."""
        coded = self.n_values <= 2
        for most in range(3, FEW_VALUES + 1):
            candidates = self.n_values <= most
            n_indicators = np.sum(self.n_values[candidates & (self.n_values > 2)] - 1)
            if n_indicators * PEOPLE_PER_CODE <= self.n_people:
                coded = candidates
        return coded

    @cached_property
    def ranks(self) -> list[np.ndarray]:
        """The ranks of the other covariates. No extreme value can bend a curve of those."""
        return [_scaled_ranks(covariate) for covariate in self.values.T[~self.is_coded]]

    def linear_terms(self) -> np.ndarray:
        """Return each covariate's slope, and the indicators of the coded ones."""
        coded = self.values.T[self.is_coded & (self.n_values > 2)]
        return self._columns([self.values, *map(_indicators, coded)])

    def confounder_basis(self, strata: Basis, predictors: np.ndarray) -> Basis:
        """Return the basis of the ``strata`` and of every term that matters."""
        basis = strata.extended(self.linear_terms())

        # Curves, for each covariate that shows any sign of a link to the labels.
        n_curves = self._n_curves(len(self.ranks))
        if n_curves == 1:  # A parabola alone leaves too much of a strong effect.
            n_curves = 2
        curves = [
            _curves(ranks, n_curves)
            for ranks in self.ranks
            if self._are_cheap(n_curves * len(self.ranks))
            or self._pvalue(_curves(ranks, max(n_curves, 2)), strata, predictors) < CURVES_LEVEL
        ]
        basis = basis.extended(self._columns(curves))

        # Indicators, for a covariate that may be a code and whose values differ in their labels.
        most_values = min(MOST_CODES, self.n_people / PEOPLE_PER_CODE)
        may_be_coded = self.values.T[~self.is_coded & (self.n_values <= most_values)]
        indicators = [
            columns
            for columns in map(_indicators, may_be_coded)
            if self._are_cheap(columns.shape[1])
            or self._pvalue(columns, basis, predictors) < CODES_LEVEL
        ]
        basis = basis.extended(self._columns(indicators))

        # Products, and whatever else not every study can afford.
        optional = self._optional_terms()
        if not self._are_cheap(optional.shape[1]):
            optional = self._predictive(optional, basis, predictors)
        basis = basis.extended(self._columns([optional]))

        # Age squared, or age times motion: ranks cannot follow these where a covariate is skewed.
        on_own_scale = self._predictive(self._terms_on_own_scale(), basis, predictors)
        basis = basis.extended(self._columns([on_own_scale]))

        # Steps, which no smooth curve follows.
        n_cutoffs = min(self.n_people // PEOPLE_PER_CUTOFF, MOST_CUTOFFS)
        cutoffs = np.linspace(-1, 1, n_cutoffs + 2)[1:-1] + 1e-9  # No rank lies on one.
        steps = [
            self._predictive(self._joined([ranks[:, None] > cutoffs]), basis, predictors)
            for ranks in self.ranks
        ]
        return basis.extended(self._columns(steps))

    def with_propensity(self, basis: Basis, predictors: np.ndarray) -> Basis:
        """Return the basis with curves of the labels as it predicts them.

        Where several covariates add up to a risk, the chance of a label is a curve of their sum,
        and not a sum of their curves.
        """
        contrasts = regression.orthonormal(predictors - predictors.mean(axis=0))
        # Many groups are served by the two directions in which they are predicted best.
        directions = regression.orthonormal(contrasts - basis.residuals(contrasts))[:, :2]
        directions = directions.round(9)  # Equal predictions must tie, whatever the rounding.
        n_curves = self._n_curves(len(self.ranks) + 1)
        curves = [_curves(_scaled_ranks(each), n_curves) for each in directions.T]
        return basis.extended(self._columns(curves))

    def _optional_terms(self) -> np.ndarray:
        """Return the first curves, the products of covariates and strata, and families' means."""
        columns = [_curves(ranks, 3) for ranks in self.ranks] + self._products(self.ranks)
        if self.unit.max() + 1 < self.n_people:
            columns.append(_unit_means(self.linear_terms(), self.unit))
        return self._joined(columns)

    def _terms_on_own_scale(self) -> np.ndarray:
        """Return the squares, cubes and products of the covariates themselves, not their ranks."""
        measurements = regression.standardised(self.values[:, ~self.is_coded])
        products = self._products(list(measurements.T))
        return self._joined([measurements**2, measurements**3, *products])

    def _products(self, measurements: list[np.ndarray]) -> list[np.ndarray]:
        """Return the products of any two among these, the coded covariates and the strata."""
        coded = [_indicators(covariate) for covariate in self.values.T[self.is_coded]]
        factors = measurements + [column for indicators in coded for column in indicators.T]
        columns = []
        if len(factors) ** 2 / 2 <= MOST_PRODUCTS:
            columns += [first * second for first, second in combinations(factors, 2)]
        n_strata = self.stratum.max() + 1
        few_strata = 1 < n_strata <= self.n_people / PEOPLE_PER_CURVE
        if few_strata and n_strata * len(factors) <= MOST_PRODUCTS:
            members = regression.indicators(self.stratum)
            columns += [members * factor[:, None] for factor in factors]
        return columns

    def _n_curves(self, n_covariates: int) -> int:
        """Return the number of curves for each covariate.

        It grows with the study, because a larger one can find a smaller remainder.
        """
        affordable = self.n_people // (PEOPLE_PER_CURVE * max(n_covariates, 1)) - 1
        return max(0, min(round(self.n_people**0.28), affordable))

    def _are_cheap(self, n_columns: int) -> bool:
        return n_columns * PEOPLE_PER_CHEAP_COLUMN <= self.n_people

    def _pvalue(self, columns: np.ndarray, basis: Basis, predictors: np.ndarray) -> float:
        """Return the score test's p-value for what these columns add to the ``basis``."""
        effect, added = basis.added_by(predictors), basis.added_by(columns)
        overlap = effect.T @ added
        chi_squared = np.sum(overlap**2) * max(self.n_people - basis.rank, 0)
        return float(chdtrc(overlap.size, chi_squared)) if overlap.size else 1.0

    def _predictive(
        self, candidates: np.ndarray, basis: Basis, predictors: np.ndarray
    ) -> np.ndarray:
        """Return the candidates that predict the labels, each by the score test on its own.

        One that is taken by chance costs a large study less power, so that asks for less evidence.
        """
        effect, added = basis.added_by(predictors), basis.residuals(candidates)
        squared_lengths = np.maximum(np.sum(added**2, axis=0), 1e-9)
        explained = np.sum((effect.T @ added) ** 2, axis=0) / squared_lengths
        chi_squared = explained * max(self.n_people - basis.rank, 0)
        level = np.clip(self.n_people / 10_000, 0.003, 0.05)
        return candidates[:, chdtrc(max(effect.shape[1], 1), chi_squared) < level]

    def _joined(self, columns: list[np.ndarray]) -> np.ndarray:
        return regression.standardised(np.column_stack([self.values[:, :0], *columns]))

    def _columns(self, columns: list[np.ndarray]) -> np.ndarray:
        """Return the columns side by side, with the people's means of them."""
        joined = self._joined(columns)
        return np.hstack([joined, _unit_means(joined, self.person)])


def _unit_means(columns: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Return the units' means of the columns that vary both within and between units.

    One slope for both kinds of variation would leave some of each behind.
    """
    if unit.max() + 1 == len(unit):
        return columns[:, :0]
    means = regression.group_means(columns, unit)[unit]
    varies_in_both = (np.ptp(means, axis=0) > 1e-9) & (np.ptp(columns - means, axis=0) > 1e-9)
    return regression.standardised(means[:, varies_in_both])


def _indicators(covariate: np.ndarray) -> np.ndarray:
    return regression.indicators(np.unique(covariate, return_inverse=True)[1])[:, 1:]


def _scaled_ranks(values: np.ndarray) -> np.ndarray:
    """Return the ranks, with ties at their mean, scaled to lie from −1 to 1."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - counts / 2
    return 2 * ranks[position] / len(values) - 1


def _curves(ranks: np.ndarray, n_columns: int) -> np.ndarray:
    """Return Legendre polynomials of the ranks. The first is the parabola, which adds most."""
    degrees = [2, 1, *range(3, n_columns + 1)][:n_columns]
    return legvander(ranks, max(n_columns, 2))[:, degrees]
