"""The work of the kernel tests: a regression on each kernel, and then batches of the null.

A kernel K comes in blocks, and `_kernel_test` lists what is done with them. One pass fits the
nuisance (`fitting.py`). Each block of G, which is K less that fit, then gives its part of the
statistic for every draw of the null, and the parts are added up.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.design.permutations import NullPlan, Resampler, plan_null
from graphstats_dask.execution.tasks import Deferred, Runner, batch_size
from graphstats_dask.graphs.chunks import even_sizes
from graphstats_dask.numerics import forms, pvalues, regression
from graphstats_dask.numerics.simd import padded
from graphstats_dask.stats.ktst.costs import KernelTestCosts
from graphstats_dask.stats.ktst.fitting import (
    KERNEL_RTOL,
    KernelFit,
    Placement,
    fit_kernel,
    project,
    summed,
)
from graphstats_dask.stats.ktst.statistics import (
    QuadraticForms,
    Statistic,
    is_plain_mmd,
    needs_sign_flips,
    statistic_name,
    statistic_of,
)
from graphstats_dask.stats.results import significance

CACHED_VALUES = 2**16  # drawn values at a time, so that they stay in the processor's cache


@dataclass(frozen=True)
class Plan:
    """How the work is cut up. It is the same for all kernels of one call."""

    placements: list[Placement]
    n_draws: int  # with the observed data, which are draw 0
    batch_size: int
    exact: bool
    overlaps_nuisance: bool  # whether a drawn effect can lie partly in the nuisance
    costs: KernelTestCosts


class ResidualBlock(NamedTuple):
    """A block of G, weighted to stand for its mirror image too."""

    values: np.ndarray  # padded with zeros to whole vectors
    diagonal: np.ndarray | None
    placement: Placement
    forms: QuadraticForms


def plan_kernel_null(run: Runner, design: Design, n_permutations: int, seed: int) -> NullPlan:
    return plan_null(run, design, needs_sign_flips(design), n_permutations, seed)


def kernel_tests(
    run: Runner,
    kernels: Sequence[Sequence[Deferred[np.ndarray]]],
    places: Sequence[np.ndarray],
    design: Design,
    null: NullPlan,
) -> tuple[Any, dict[str, Any]]:
    """Return the result's variables for these kernels, and its attributes.

    Each kernel is its blocks on and above the diagonal, row by row. ``places`` has, for each row
    of blocks, its samples' places in the design.
    """
    costs = KernelTestCosts.of(design, side=len(places[0]))
    n_items = null.size * len(kernels) * len(kernels[0])
    upper_blocks = combinations_with_replacement(range(len(places)), 2)
    plan = Plan(
        placements=[Placement(places[i], places[j], i == j) for i, j in upper_blocks],
        n_draws=null.size + 1,
        batch_size=batch_size(costs.draw(is_diagonal=False).seconds, n_items),
        exact=null.exact,
        overlaps_nuisance=null.flips_signs or design.is_adjusted,
        costs=costs,
    )
    statistic = run.add(statistic_of, run.shared(design), null.flips_signs, cost=costs.statistic)
    is_small = len(places) == 1 and null.size < plan.batch_size
    outcomes = [
        run.steps(_kernel_test, list(blocks), statistic, null.resampler, plan, small=is_small)
        for blocks in kernels
    ]
    cost = costs.summary(len(kernels) * plan.n_draws)
    summary = run.add(_summarise_ktst, outcomes, null.exact, cost=cost)
    return summary, {"statistic_name": statistic_name(design)}


def _kernel_test(
    run: Runner,
    blocks: Sequence[Deferred[np.ndarray]],
    statistic: Deferred[Statistic],
    resampler: Deferred[Resampler],
    plan: Plan,
) -> Deferred[dict[str, Any]]:
    placed, costs = list(zip(blocks, plan.placements, strict=True)), plan.costs
    parts = defaultdict(list)  # for each row of blocks
    for block, place in placed:
        for is_mirrored in (False,) if place.is_diagonal else (False, True):
            part = run.add(project, block, place, is_mirrored, statistic, cost=costs.projection)
            parts[(place.columns if is_mirrored else place.rows)[0]].append(part)
    projections = [
        run.add(summed, own, cost=costs.row_of_projections) if own[1:] else own[0]
        for own in parts.values()
    ]
    fit = run.add(fit_kernel, projections, statistic, cost=costs.fit)

    draws = partial(run.batches, count=plan.n_draws, size=plan.batch_size, once=costs.batch)
    partial_sums = []
    for block, place in placed:
        residual = run.add(_residual_block, block, place, statistic, fit, cost=costs.residual_block)
        each = costs.draw(place.is_diagonal)
        partial_sums.append(draws(_permute, residual, resampler, each=each))
    overlaps = None
    if plan.overlaps_nuisance:
        overlaps = draws(_overlaps, fit, statistic, resampler, each=costs.overlap)
    cost = costs.statistics(plan.n_draws, len(blocks))
    return run.add(_statistics, partial_sums, overlaps, fit, statistic, plan.exact, cost=cost)


def _residual_block(
    block: np.ndarray, place: Placement, statistic: Statistic, fit: KernelFit
) -> ResidualBlock:
    design, whole_rows = statistic.design, padded(len(place.rows), len(place.columns))
    values = whole_rows[:, : len(place.columns)]
    values[:] = place.shaped(block)
    if design.stratum.any() or not is_plain_mmd(design):  # A constant cancels in MMD²ᵤ.
        left = np.hstack([statistic.taken_out(place.rows), fit.correction[place.rows]])
        right = np.hstack([fit.correction[place.columns], statistic.taken_out(place.columns)])
        values -= left @ right.T
    diagonal = values.diagonal().copy() if place.is_diagonal else None
    i, j = place.within_units(design)
    values[i, j] = fit.within_units[statistic.within.find(place.rows[i], place.columns[j])]
    if diagonal is None:
        values *= 2
    else:
        diagonal -= values.diagonal()
        forms.fold_to_upper(values)
    return ResidualBlock(whole_rows, diagonal, place, statistic.forms)


def _draw_counts(vectors: np.ndarray, n_scans: int, start: int, stop: int) -> list[int]:
    """Return how many of these draws are made at each time."""
    most = max(CACHED_VALUES // n_scans, 512) // len(vectors) + 1
    return even_sizes(stop - start, most)


def _draws(resampler: Resampler, counts: list[int], start: int) -> Iterator[np.ndarray]:
    for first, count in zip(accumulate(counts, initial=start), counts, strict=False):
        yield resampler.draws(first, first + count)


def _permute(block: ResidualBlock, resampler: Resampler, start: int, stop: int) -> np.ndarray:
    """Return one block's part of each term of the statistic, for each of these draws."""
    (vectors, between_units, on_diagonal, stratum), place = block.forms, block.placement
    counts = _draw_counts(vectors, len(resampler.design), start, stop)
    weights = np.stack([between_units, on_diagonal])
    block_forms = forms.BlockForms(
        block.values, len(place.columns), block.diagonal, weights, most=counts[0]
    )
    sums = [
        block_forms.partial_sums(vectors, indices, place.rows, place.columns, stratum)
        for indices in _draws(resampler, counts, start)
    ]
    return np.concatenate(sums)


def _overlaps(
    fit: KernelFit, statistic: Statistic, resampler: Resampler, start: int, stop: int
) -> np.ndarray:
    """Return two sums of squares for each draw, which need no more of the kernel.

    A drawn effect overlaps with the nuisance, and only the rest of it is tested. The first sum is
    the squared length of that rest. The second is the drawn effect's overlap with the scans' own
    variances, which tests the spread as Levene's test does.
    """
    model, vectors = statistic.model, statistic.forms.vectors
    own_variance = model.residuals(fit.own_variance[:, None])[:, 0] / max(fit.variance, 1e-300)
    sums = []
    for indices in _draws(resampler, _draw_counts(vectors, len(own_variance), start, stop), start):
        drawn = vectors.take(indices, axis=1)  # (vector, draw, scan)
        in_nuisance = [np.sum(model.nuisance.coefficients(own.T) ** 2, axis=0) for own in drawn]
        squared_rest = np.vecdot(drawn, drawn) - in_nuisance
        squared_overlap = (drawn @ own_variance) ** 2
        sums.append(np.column_stack([squared_rest.sum(axis=0), squared_overlap.sum(axis=0)]))
    return np.concatenate(sums)


def _statistics(
    partial_sums: Sequence[np.ndarray],
    overlaps: np.ndarray | None,
    fit: KernelFit,
    statistic: Statistic,
    exact: bool,
) -> dict[str, Any]:
    """Return one kernel's statistic for each draw, its effect size and its test of the spread."""
    design, terms = statistic.design, np.sum(partial_sums, axis=0)
    values, tolerance = terms[:, 0], KERNEL_RTOL * fit.peak
    if not is_plain_mmd(design):
        scale = statistic.forms.between_units.max()
        tolerance = scale * (tolerance * len(design) + 1e-8 * fit.variance)
    if overlaps is not None:  # Each drawn effect is brought back to the observed one's length.
        squared_rest, squared_overlap = overlaps.T
        share_left = np.maximum(squared_rest / squared_rest[0], 1e-3)
        values = values / share_left
    outcome = {
        "values": np.zeros(len(values)) if fit.is_constant else values,
        "tolerance": tolerance,
        "constant_kernel": fit.is_constant,
        "r_squared": fit.r_squared,
        "r_squared_chance": fit.r_squared_chance,
    }
    if not design.compares_groups:
        return outcome

    if overlaps is None:
        shares = np.bincount(design.labels) / len(design)
        spreads = terms[:, 1:]
        deviations = spreads - (spreads @ shares)[:, None]
        spread, unevenness = spreads[0], np.sqrt(deviations**2 @ shares)
    else:
        spread = regression.group_means(fit.own_variance[:, None], design.labels).ravel()
        spread = np.maximum(spread, 0)  # An unbiased estimate can fall below zero in a tiny study.
        unevenness, tolerance = squared_overlap / share_left, 1e-10
    reference = unevenness[1:] if exact else unevenness
    spread_pvalue = pvalues.pvalues(unevenness[0], reference, tolerance)
    return outcome | {"spread": spread, "spread_pvalue": spread_pvalue}


def _summarise_ktst(outcomes: list[dict[str, Any]], exact: bool) -> dict[str, np.ndarray]:
    summary = {name: np.array([outcome[name] for outcome in outcomes]) for name in outcomes[0]}
    return summary | significance(summary.pop("values").T, summary.pop("tolerance"), exact)
