"""The first pass of a kernel test, which regresses the nuisance out of a kernel K.

It needs only K's products with a few columns, and its entries between scans of one unit. Each block
gives its part of those in `project`, and `fit_kernel` does the regression with their sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.numerics.basis import Basis
from graphstats_dask.numerics.kernel_regression import KernelSummary, correction
from graphstats_dask.stats.ktst.statistics import Bases, Statistic, is_plain_mmd
from graphstats_dask.stats.results import check_kernel_block

KERNEL_RTOL = 1e-13  # the rounding in a kernel, relative to its largest entry


@dataclass(frozen=True)
class Placement:
    """Which scans of the design a block's rows and columns stand for."""

    rows: np.ndarray
    columns: np.ndarray
    is_diagonal: bool

    def shaped(self, block: np.ndarray) -> np.ndarray:
        return block.reshape(len(self.rows), len(self.columns))

    def within_units(self, design: Design) -> tuple[np.ndarray, ...]:
        """Return the places in the block at which both scans are from one unit."""
        if design.n_units < len(design):
            return np.nonzero(design.unit[self.rows, None] == design.unit[self.columns])
        return np.diag_indices(len(self.rows) if self.is_diagonal else 0)


def upper_placements(places: Sequence[np.ndarray]) -> list[Placement]:
    """Return the blocks on and above the diagonal, given the scans of each row of blocks."""
    pairs = combinations_with_replacement(range(len(places)), 2)
    return [Placement(places[i], places[j], i == j) for i, j in pairs]


class KernelProjections(NamedTuple):
    """What some rows of a kernel, or a part of them, give in the first pass."""

    kernel_times_bases: np.ndarray  # for some of the scans
    scans: np.ndarray
    entries: np.ndarray  # within units; zero for those of other blocks
    stratum_sums: np.ndarray


class KernelFit(NamedTuple):
    """What the first pass over a kernel K finds."""

    correction: np.ndarray  # C in G = K − Q Cᵀ − C Qᵀ, for the columns Q that are taken out
    within_units: np.ndarray  # G's entries there, which cancel those pairs' part in each form
    is_constant: bool
    peak: float  # K's largest diagonal entry, which sets the size of its rounding errors
    own_variance: np.ndarray  # each scan's squared distance from its fit; 0 if nothing needs that
    variance: float = 0.0  # what the nuisance leaves, for each scan
    r_squared: float = 0.0
    r_squared_chance: float = 0.0


def project(
    block: np.ndarray, place: Placement, is_mirrored: bool, statistic: Statistic
) -> KernelProjections:
    """Return what a block, or its mirror image below the diagonal, gives in the first pass."""
    block = check_kernel_block(place.shaped(block), place.is_diagonal)
    if is_mirrored:
        block, place = block.T, replace(place, rows=place.columns, columns=place.rows)
    within, (i, j) = statistic.within, place.within_units(statistic.design)
    entries = np.zeros(len(within.rows))
    entries[within.find(place.rows[i], place.columns[j])] = block[i, j]
    return KernelProjections(
        kernel_times_bases=block @ np.hstack([basis[place.columns] for basis in statistic.bases]),
        scans=place.rows,
        entries=entries,
        stratum_sums=within.stratum_sums(block, place.rows, place.columns),
    )


def summed(parts: Sequence[KernelProjections]) -> KernelProjections:
    """Return the sum of the parts from one row of blocks."""
    products, scans, entries, stratum_sums = zip(*parts, strict=True)
    return KernelProjections(_sum(products), scans[0], _sum(entries), _sum(stratum_sums))


def _sum(parts: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.add, parts)


def fit_kernel(projections: Sequence[KernelProjections], statistic: Statistic) -> KernelFit:
    """Return the regression of a kernel on the nuisance, from all its rows' projections."""
    design, within, pooled = statistic.design, statistic.within, statistic.pooled
    kernel, kernel_times = _joined(projections, statistic)
    peak = float(np.abs(within.diagonal(kernel.entries)).max())
    residual_entries = within.after_regression(kernel, pooled.nuisance)
    total = float(within.diagonal(residual_entries).sum())  # the residual sum of squares
    own_variance: np.ndarray = np.zeros(len(design))
    if total <= KERNEL_RTOL * peak * len(design):
        return KernelFit(0 * statistic.taken_out(), 0 * kernel.entries, True, peak, own_variance)

    # With independent scans, each of the residual directions holds an equal share of the noise.
    chance = pooled.effect.shape[1] / (len(design) - pooled.nuisance.rank)
    has_relatives_or_repeats = design.n_units < len(design)
    if has_relatives_or_repeats or design.is_adjusted:
        noise = _noise_about_the_full_model(kernel, kernel_times, statistic)
        own_variance = within.diagonal(noise)
        if has_relatives_or_repeats:  # Scans that are alike count for less than so many people.
            noise_in_effect = noise @ within.of_product(pooled.effect, pooled.effect)
            chance = float(np.clip(noise_in_effect / total, 0, 1))

    tested, left_out = _kernel_to_test(kernel, kernel_times, residual_entries, statistic)
    return KernelFit(
        correction=correction(statistic.taken_out(), tested.times_columns),
        within_units=_entries_within_units(tested, left_out, statistic),
        is_constant=False,
        peak=peak,
        variance=total / len(design),
        r_squared=float(np.vdot(pooled.effect, kernel_times.pooled_effect)) / total,
        r_squared_chance=chance,
        own_variance=own_variance,
    )


def _joined(
    projections: Sequence[KernelProjections], statistic: Statistic
) -> tuple[KernelSummary, Bases]:
    """Return the whole kernel's summary for the pooled nuisance, and K times each of the bases."""
    products, scans, entries, stratum_sums = zip(*projections, strict=True)
    ends = np.cumsum([basis.shape[1] for basis in statistic.bases])
    in_design_order = np.empty((len(statistic.design), ends[-1]))
    for own_scans, product in zip(scans, products, strict=True):
        in_design_order[own_scans] = product
    kernel_times = Bases(*np.hsplit(in_design_order, ends[:-1]))
    summary = KernelSummary(_sum(entries), _sum(stratum_sums), kernel_times.pooled_nuisance)
    return summary, kernel_times


def _noise_about_the_full_model(
    kernel: KernelSummary, kernel_times: Bases, statistic: Statistic
) -> np.ndarray:
    """Return each unit's own covariance, once both the nuisance and the effect are fitted."""
    nuisance = statistic.pooled.nuisance
    full = replace(nuisance, columns=np.hstack([nuisance.columns, statistic.tested_effect]))
    times_full = np.hstack([kernel_times.pooled_nuisance, kernel_times.tested_effect])
    return statistic.within.own_covariance(kernel._replace(times_columns=times_full), full)


def _kernel_to_test(
    kernel: KernelSummary, kernel_times: Bases, residual_entries: np.ndarray, statistic: Statistic
) -> tuple[KernelSummary, np.ndarray]:
    """Return the kernel that the statistic is of, and the entries of its R K R within units.

    MMD²ᵤ is of K itself. The adjusted statistics are of K less each unit's own noise, since a
    kernel of many edges is nearly diagonal. Left in, that diagonal would be spread over all pairs
    by the regression, and its chance overlap with each draw would swamp the null.
    """
    within, model = statistic.within, statistic.model
    is_paired = model.blocks is not None
    times_nuisance = kernel_times.paired_nuisance if is_paired else kernel_times.pooled_nuisance
    times_taken_out = np.hstack([kernel_times.stratum_means, times_nuisance])
    if is_plain_mmd(statistic.design):
        return kernel._replace(times_columns=times_taken_out), residual_entries

    noise = within.own_covariance(kernel._replace(times_columns=times_nuisance), model.nuisance)
    times_taken_out -= within.times(noise, statistic.taken_out())
    without_noise = kernel._replace(entries=kernel.entries - noise, times_columns=times_taken_out)
    return without_noise, np.zeros(len(noise))  # The noise was chosen to leave nothing there.


def _entries_within_units(
    tested: KernelSummary, left_out: np.ndarray, statistic: Statistic
) -> np.ndarray:
    """Return G's entries between scans of one unit, given those of R K R, which are ``left_out``.

    Without strata, G is R K R, so they are zero. With strata, only a few means are taken out of G.
    It keeps the part of these entries that belongs to the strata, which cancels in every draw.
    """
    if statistic.model.nuisance.n_strata <= 1:
        return np.zeros(len(left_out))
    taken_out = Basis.of_columns(statistic.taken_out())
    return statistic.within.after_regression(tested, taken_out) - left_out
