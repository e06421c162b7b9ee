"""The outcomes that a study could as well have had, if the graphs told nothing about them.

Without covariates, these are permutations of the outcome. With covariates, a permutation would cut
the outcome's link to them. Whatever the model leaves of that link would then pass for an effect of
the graphs, and so would noise that grows with age or motion. So each draw keeps the outcome's fit
to the covariates, in the rich terms of `design.covariates`, and flips the signs of the residuals of
whole subjects or families. The observed outcome shapes those terms, but only the null uses them.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphstats_dask.design.cross_validation import OBSERVED
from graphstats_dask.design.design import Design
from graphstats_dask.design.exchangeability import PermutationScheme
from graphstats_dask.design.permutations import PERMUTATIONS, SIGN_FLIPS
from graphstats_dask.numerics.basis import Basis
from graphstats_dask.numerics.permutations import draw_coins
from graphstats_dask.numerics.sized import Sized


class Regression(NamedTuple):
    """The outcome's regression on the strata and the covariates' terms."""

    fitted: np.ndarray
    errors: np.ndarray  # the residuals, as large as they were before the fit shrank them
    nuisance: Basis


@dataclass(frozen=True)
class OutcomeNull(Sized):
    """One outcome's draws. Draw 0 is the outcome itself.

    Max-T needs outcomes that are alike to be drawn alike, though each may lack other samples. So
    the draws are made for ``everyone`` who has any outcome, and then cut down to this one's
    samples.
    """

    design: Design
    everyone: Design
    rows: np.ndarray  # where each sample of ``design`` lies in ``everyone``
    seed: int
    regression: Regression | None = field(default=None, compare=False)  # once it is `fitted`

    @property
    def flips_signs(self) -> bool:
        return self.design.is_adjusted or self.design.has_uneven_units

    @property
    def method(self) -> str:
        return SIGN_FLIPS if self.flips_signs else PERMUTATIONS

    @property
    def smallest_pvalue(self) -> float:
        return 2.0**-self.design.n_units if self.flips_signs else self.design.smallest_pvalue

    def outcomes(self, numbers: np.ndarray) -> np.ndarray:
        """Return the outcomes ``(draw, sample)`` of the draws with these numbers."""
        outcome = self.design.outcome
        assert outcome is not None
        if not self.flips_signs:
            return outcome.take(self._permutations(numbers))
        # A coin is 1 for a unit whose sign is flipped, and each sample takes its unit's.
        coins = draw_coins(self.everyone.n_units, self.seed, numbers)
        coins = coins.take(self.everyone.unit[self.rows], axis=1)
        fitted, errors, nuisance = self.regression or self._regression
        flipped = errors * (1 - 2 * coins)
        # Flipped errors go with the covariates by chance. That is removed, to keep the same fit.
        drawn = fitted + nuisance.residuals(flipped.T).T
        # To flip no sign is to draw the observed outcome, and must tie with it.
        drawn[(numbers == OBSERVED) | ~coins.any(axis=1)] = outcome
        return drawn

    def fitted(self) -> "OutcomeNull":
        """Return the null with its ``regression``, which takes seconds in a large study.

        The design is copied, which drops the larger matrices that this leaves in its cache.
        """
        if not self.flips_signs:
            return self
        return replace(self, design=replace(self.design), regression=self._regression)

    @cached_property
    def _regression(self) -> Regression:
        model, outcome = self.design.pooled_model, self.design.outcome
        assert outcome is not None
        # The model's ``effect`` is the outcome's residuals, as one column of length 1.
        length = model.effect.T @ outcome
        residuals = model.effect @ length
        errors = model.effect_before_fitting(self.design.unit) @ length
        return Regression(outcome - residuals, errors, model.nuisance)

    def _permutations(self, numbers: np.ndarray) -> np.ndarray:
        """Return, as (draw, sample), the sample that each one takes its outcome from."""
        if self._shared_scheme is None:
            return self.design.permute(self.seed, numbers)
        source = self._shared_scheme.draw(self.seed, numbers)
        # A sample whose source lacks this outcome takes that one's source instead, and so on.
        # Cutting samples out of the cycles of a uniform permutation leaves a uniform permutation.
        place = np.full(len(self.everyone), -1)
        place[self.rows] = np.arange(len(self.rows))
        own = source[:, self.rows]
        draw, sample = np.nonzero(place[own] < 0)
        while len(draw):
            own[draw, sample] = source[draw, own[draw, sample]]
            still_lacks = place[own[draw, sample]] < 0
            draw, sample = draw[still_lacks], sample[still_lacks]
        return place[own]

    @cached_property
    def _shared_scheme(self) -> PermutationScheme | None:
        """Everyone's permutations. None if these are the same, or if a unit is here in part.

        A part of a family has another shape than the whole, and so other permutations.
        """
        everyone = self.everyone
        n_in_these_units = np.isin(everyone.unit, everyone.unit[self.rows]).sum()
        if len(self.rows) == len(everyone) or n_in_these_units > len(self.rows):
            return None
        return PermutationScheme(everyone.person, everyone.person, everyone.unit, everyone.stratum)
