"""The design of a study: who was scanned, what is tested and what is adjusted for.

Every test takes its model, its permutations and its folds from here.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from graphstats_dask.design import interaction
from graphstats_dask.design.covariates import Covariates
from graphstats_dask.design.exchangeability import PermutationScheme
from graphstats_dask.design.linear_model import LinearModel
from graphstats_dask.numerics import folds, logistic, regression
from graphstats_dask.numerics.basis import Basis
from graphstats_dask.numerics.sized import Sized

# The share of the labels' variance that must lie within people, or families, for a paired analysis.
# A person's scans are far more alike than relatives are, so pairing them gains more.
PAIRED_PEOPLE, PAIRED_FAMILIES = 0.5, 0.9
FEWEST_FLIPPED_FAMILIES = 10


@dataclass(frozen=True)
class Design(Sized):
    """The scans that take part, in ID order. The first four fields are codes from 0.

    A unit is independent of all others: a family if there are relatives, or else a person.
    """

    labels: np.ndarray
    person: np.ndarray
    unit: np.ndarray
    stratum: np.ndarray
    covariates: np.ndarray  # (scan, covariate), with indicators for a categorical one
    outcome: np.ndarray | None = None  # A continuous outcome; ``labels`` are then its ranks.
    # For an interaction, the other column: indicators of all its values but one, or one number.
    moderator: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        labels: ArrayLike,
        person: ArrayLike | None = None,
        stratum: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        family: ArrayLike | None = None,
        continuous: bool = False,
        moderator: ArrayLike | None = None,
    ) -> "Design":
        """Return the design of plain arrays. By default, scans are independent."""
        n_scans = np.size(labels)
        people = np.arange(n_scans) if person is None else _codes(person)
        return cls(
            _codes(labels),
            people,
            people if family is None else _codes(family),
            np.zeros(n_scans, np.int64) if stratum is None else _codes(stratum),
            np.empty((n_scans, 0)) if covariates is None else np.column_stack([covariates]),
            np.asarray(labels, float) if continuous else None,
            None if moderator is None else np.column_stack([moderator]).astype(float),
        )

    def take(self, rows: np.ndarray) -> "Design":
        """Return the design of these scans alone."""
        tested = self.labels if self.outcome is None else self.outcome
        return Design.of(
            tested[rows],
            self.person[rows],
            self.stratum[rows],
            self.covariates[rows],
            self.unit[rows],
            continuous=self.outcome is not None,
            moderator=None if self.moderator is None else self.moderator[rows],
        )

    def __getstate__(self) -> dict[str, object]:
        """Send workers the fields, and the one derived value that is small but slow to find."""
        names = [*(field.name for field in fields(self)), "log_odds"]
        return {name: vars(self)[name] for name in names if name in vars(self)}

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def compares_groups(self) -> bool:
        """Whether the test is of a difference between groups, not of a slope or an interaction."""
        return self.outcome is None and self.moderator is None

    @cached_property
    def n_groups(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def n_people(self) -> int:
        return int(self.person.max()) + 1

    @cached_property
    def n_units(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def units_per_group(self) -> list[int]:
        return [len(np.unique(self.unit[self.labels == group])) for group in range(self.n_groups)]

    @cached_property
    def unit_kinds(self) -> np.ndarray:
        """For each scan, a code for the labels and strata in its unit. Folds balance these."""
        return folds.unit_kinds(self.labels, self.unit, self.stratum)

    # The linear model

    @cached_property
    def predictors(self) -> np.ndarray:
        """What is tested, as columns: `main_effect`, or its products with the moderator."""
        if self.moderator is None:
            return self.main_effect
        return interaction.products(self.main_effect, self._moderator_columns)

    @cached_property
    def main_effect(self) -> np.ndarray:
        """The outcome in standard deviations, or indicators of all groups but the last."""
        if self.outcome is not None:
            return regression.standardised(self.outcome[:, None])
        return regression.indicators(self.labels)[:, :-1]

    @cached_property
    def _moderator_columns(self) -> np.ndarray:
        assert self.moderator is not None
        return regression.standardised(self.moderator)

    @cached_property
    def strata_basis(self) -> Basis:
        """The basis of the intercept and the strata."""
        return Basis.of_strata(self.stratum)

    @cached_property
    def _terms(self) -> Covariates:
        return Covariates(self.covariates, self.person, self.unit, self.stratum)

    @cached_property
    def linear_terms(self) -> np.ndarray:
        """The covariates' slopes and indicators. No label shapes these, as a classifier needs."""
        return self._terms.linear_terms()

    @cached_property
    def covariate_basis(self) -> np.ndarray:
        """Orthonormal columns for what ``linear_terms`` add to the strata."""
        if not self.covariates.size:
            return np.empty((len(self), 0))
        return self.strata_basis.added_by(self.linear_terms)

    @property
    def is_adjusted(self) -> bool:
        """Whether some covariate varies within the strata. An interaction's main effects do."""
        return self.moderator is not None or self.covariate_basis.size > 0

    @cached_property
    def confounder_basis(self) -> Basis:
        """The basis of the strata, and of every term of the covariates that matters."""
        if not self.is_adjusted:
            return self.strata_basis
        if self.moderator is not None:
            return interaction.interaction_nuisance(
                self._terms, self.strata_basis, self.main_effect, self._moderator_columns
            )
        return self._terms.confounder_basis(self.strata_basis, self.predictors)

    @cached_property
    def pooled_model(self) -> LinearModel:
        """The model of all scans, in which nobody has a mean of their own."""
        basis = self.confounder_basis
        has_several_terms = self.covariates.shape[1] + self.stratum.max() > 1
        if self.is_adjusted and has_several_terms and self.moderator is None:
            basis = self._terms.with_propensity(basis, self.predictors)
        return LinearModel(self.predictors, basis)

    @cached_property
    def paired_by(self) -> np.ndarray | None:
        """The people, or the families, within which the groups are compared. None if unpaired."""
        if self.outcome is not None and self.moderator is None:
            return None
        for blocks, least_share in ((self.person, PAIRED_PEOPLE), (self.unit, PAIRED_FAMILIES)):
            if blocks.max() + 1 < len(self) and self._contrasts.size:
                within = regression.centred_within(self._contrasts, blocks)
                if np.linalg.eigvalsh(within.T @ within).min() > least_share + 1e-9:
                    return blocks
        return None

    @cached_property
    def _contrasts(self) -> np.ndarray:
        """Orthonormal columns for what is tested, before any strata and covariates."""
        untested = Basis.of_strata(np.zeros_like(self.stratum))
        if self.moderator is not None:
            main_effects = np.hstack([self.main_effect, self._moderator_columns])
            untested = untested.extended(main_effects)
        return untested.added_by(self.predictors)

    @cached_property
    def model(self) -> LinearModel:
        """The model that is tested: ``pooled_model``, with each pair's mean taken out if paired."""
        if self.paired_by is None:
            return self.pooled_model
        return LinearModel.fit(self.predictors, self.confounder_basis, self.paired_by)

    # Permutations

    @cached_property
    def scheme(self) -> PermutationScheme:
        conditions = self.labels
        if self.moderator is not None:  # A person's visits are sessions of their own.
            conditions = _codes(np.column_stack([self.labels, self.moderator]))
        return PermutationScheme(conditions, self.person, self.unit, self.stratum)

    @cached_property
    def n_permutations(self) -> float:
        """How many distinct assignments of the labels the design allows."""
        return self.scheme.count()

    @cached_property
    def smallest_pvalue(self) -> float:
        """Permutations that only rename the groups always tie with the observed labels."""
        few = self.outcome is None and self.n_groups <= 6 and self.n_permutations < math.inf
        return (self.scheme.count_renamings() if few else 1) / self.n_permutations

    @cached_property
    def has_uneven_units(self) -> bool:
        """Whether the test rests on comparisons within units whose parts cannot be swapped."""
        return self._has_uneven_visits() or self._has_uneven_families()

    def _has_uneven_families(self) -> bool:
        """Of three relatives, two may be twins. Too few families have too few signs to flip."""
        if not FEWEST_FLIPPED_FAMILIES <= self.n_units < self.n_people:
            return False
        n_members = np.bincount(self.unit[regression.first_rows(self.person)])
        return bool(np.mean(((n_members > 2) & self._has_several_labels)[self.unit]) > 0.5)

    @cached_property
    def _has_several_labels(self) -> np.ndarray:
        """For each unit, whether its scans differ in their labels."""
        first_label = self.labels[regression.first_rows(self.unit)]
        return np.bincount(self.unit, self.labels != first_label[self.unit]) > 0

    def _has_uneven_visits(self) -> bool:
        """Of three visits, two may lie closer together and so be more alike.

        Two sessions with unequal numbers of runs are unequally noisy, and an outcome's change goes
        with the time between scans.
        """
        if self.n_people == len(self):
            return False
        owner = self.person[self.scheme.first_scans]
        n_sessions, n_scans = np.bincount(owner), np.bincount(self.person)
        if self.outcome is not None:
            return bool(n_sessions.max() > 1)
        uneven = (n_sessions[owner] > 2) | (
            self.scheme.n_runs * n_sessions[owner] != n_scans[owner]
        )
        mostly_repeated = np.mean(n_sessions[self.person] > 1) > 0.5
        return bool(uneven.any() and (mostly_repeated or self.paired_by is self.person))

    @cached_property
    def log_odds(self) -> np.ndarray:
        """How strongly each session's strata and covariates favour each group."""
        first = self.scheme.first_scans
        basis = self.confounder_basis.averaged(self.scheme.session)
        log_odds = logistic.log_odds(basis, self.labels[first])
        # The fit takes each session to have drawn its own label. Where m of them share a set of
        # labels, the last follows from the others, which inflates the fit by m / (m − 1).
        sets = (self.stratum if self.paired_by is None else self.paired_by)[first]
        n_sharing = np.bincount(sets)[sets, None]
        log_odds *= np.maximum(n_sharing - 1, 1) / n_sharing
        # Where each family has one label, it drew that label once for all of its members.
        unit = self.unit[first]
        if not self._has_several_labels.any():
            log_odds /= np.bincount(unit)[unit, None]
        return log_odds

    def permute(self, seed: int, numbers: np.ndarray) -> np.ndarray:
        """Return, for each number, where each scan's label comes from. Number 0 changes nothing.

        With covariates, the permutations keep the labels' link to them. KTST flips signs instead.
        """
        if numbers.any() and self.is_adjusted:
            return self.scheme.draw_conditional(self.log_odds, seed, numbers)
        return self.scheme.draw(seed, numbers)


def _codes(values: ArrayLike) -> np.ndarray:
    """Return a code from 0 for each value, or for each row of a matrix."""
    axis = 0 if np.ndim(values) == 2 else None
    return np.unique(values, return_inverse=True, axis=axis)[1].ravel()
