"""A test's null: whether it permutes labels or flips signs, and whether it samples or enumerates.

Either way, a draw is an array of indices. A permutation's indices point at scans. Those of a sign
flip point into three copies of the scans: as observed, ready to be flipped, and flipped.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.design.linear_model import LinearModel
from graphstats_dask.execution.tasks import Deferred, Runner
from graphstats_dask.numerics.permutations import draw_coins
from graphstats_dask.numerics.sized import Sized

PERMUTATIONS = "permutations"
CONDITIONAL_PERMUTATIONS = "conditional permutations"
SIGN_FLIPS = "sign flips"


@dataclass(frozen=True)
class Resampler(Sized):
    """Gives any draws of one null. Draw 0 is the observed data."""

    design: Design
    flipped_units: np.ndarray | None  # those whose sign matters; None if labels are permuted
    seed: int
    enumerated: np.ndarray | None = None  # draw 0, and then every possible draw

    def draws(self, start: int, stop: int) -> np.ndarray:
        """Return the indices ``(draw, scan)`` of the draws from ``start`` up to ``stop``."""
        if self.enumerated is not None:
            return self.enumerated[start:stop]
        numbers = np.arange(start, stop)
        if self.flipped_units is None:
            return self.design.permute(self.seed, numbers)
        coins = draw_coins(self.design.n_units, self.seed, numbers)
        indices = _flip_indices(self.design, coins)
        # To flip every unit or none changes nothing, so those draws are the observed data too.
        is_observed = (numbers == 0) | (np.ptp(coins[:, self.flipped_units], axis=1) == 0)
        indices[is_observed] = np.arange(len(self.design))
        return indices


def flippable(model: LinearModel, unit: np.ndarray, is_adjusted: bool) -> np.ndarray:
    """Return the three copies of the model's effect that the indices of a sign flip point into."""
    ready = model.effect_before_fitting(unit) if is_adjusted else model.effect
    return np.vstack([model.effect, ready, -ready])


def drawn_vectors(
    model: LinearModel, unit: np.ndarray, is_adjusted: bool, flips_signs: bool
) -> np.ndarray:
    """Return the columns that a draw's indices point into, to give that draw's effect."""
    if flips_signs:
        return flippable(model, unit, is_adjusted)
    if not is_adjusted:
        return model.effect
    # The permuted labels go through the whole regression again, which turns these into the effect.
    contrasts = np.linalg.lstsq(model.residual_predictors, model.effect)[0]
    return model.predictors @ contrasts


class NullPlan(NamedTuple):
    resampler: Deferred[Resampler]
    flips_signs: bool
    size: int
    exact: bool  # whether it is enumerated
    facts: dict[str, Any]  # for the result's attributes


def permutation_method(design: Design) -> str:
    """Return the name of what `Design.permute` draws."""
    return CONDITIONAL_PERMUTATIONS if design.is_adjusted else PERMUTATIONS


def plan_null(
    run: Runner, design: Design, flips_signs: bool, n_permutations: int, seed: int
) -> NullPlan:
    """Return a null that is enumerated if that is no more work than sampling it.

    With covariates it is always sampled.
    """
    flipped_units = _informative_units(design) if flips_signs else None
    if flipped_units is not None:
        method, n_possible = SIGN_FLIPS, 2.0 ** min(len(flipped_units), 1000)
        smallest_pvalue = min(1, 2 / n_possible)  # Flipping every sign changes no statistic.
    else:
        method = permutation_method(design)
        n_possible, smallest_pvalue = design.n_permutations, design.smallest_pvalue
    exact = bool(not design.is_adjusted and n_possible <= n_permutations)
    size = int(n_possible) if exact else n_permutations
    facts = {
        "seed": seed,
        "resampling": method,
        "n_permutations": size,
        "exact": exact,
        "smallest_pvalue": max(smallest_pvalue, 0 if exact else 1 / (1 + size)),
    }
    resampler = run.add(_resampler, run.shared(design), flipped_units, seed, exact)
    return NullPlan(resampler, flips_signs, size, exact, facts)


def _informative_units(design: Design) -> np.ndarray:
    """Return the units whose sign matters. In a paired test, one with a single visit has none."""
    return np.unique(design.unit[np.abs(design.model.effect).max(axis=1, initial=0) > 1e-9])


def _flip_indices(design: Design, coins: np.ndarray) -> np.ndarray:
    """Return the indices of the draws that flip each unit whose coin is 1."""
    n_scans = np.int32(len(design))
    return np.arange(n_scans, 2 * n_scans, dtype=np.int32) + n_scans * coins.take(design.unit, 1)


def _resampler(
    design: Design, flipped_units: np.ndarray | None, seed: int, exact: bool
) -> Resampler:
    if not exact:
        if flipped_units is None and design.is_adjusted:
            _ = design.log_odds  # This regression is done once here, and travels with the design.
        return Resampler(design, flipped_units, seed)
    if flipped_units is None:
        every = design.scheme.enumerate()
    else:
        n_flipped = len(flipped_units)
        coins = np.zeros((2**n_flipped, design.n_units), np.int8)
        coins[:, flipped_units] = (np.arange(len(coins))[:, None] >> np.arange(n_flipped)) & 1
        every = _flip_indices(design, coins)
    observed = np.arange(len(design), dtype=every.dtype)
    return Resampler(design, flipped_units, seed, np.vstack([observed, every]))
