"""The work of the kernel tests: a regression on each kernel, and then batches of the null.

A kernel K comes in blocks, and `_kernel_test` lists what is done with them. One pass fits the
nuisance (`fitting.py`). Each block of G, which is K less that fit, then gives its part of the
statistic for every draw of the null (`null.py`), and the parts are added up.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.design.permutations import NullPlan, Resampler, plan_null
from graphstats_dask.execution.tasks import Deferred, Runner, batch_size
from graphstats_dask.numerics import pvalues, regression
from graphstats_dask.stats.ktst.costs import KernelTestCosts
from graphstats_dask.stats.ktst.fitting import (
    KERNEL_RTOL,
    KernelFit,
    Placement,
    fit_kernel,
    project,
    summed,
    upper_placements,
)
from graphstats_dask.stats.ktst.null import overlaps_with_nuisance, permute, residual_block
from graphstats_dask.stats.ktst.remade import RemadeKernel
from graphstats_dask.stats.ktst.statistics import (
    Statistic,
    is_plain_mmd,
    needs_sign_flips,
    statistic_name,
    statistic_of,
)
from graphstats_dask.stats.results import significance

Kernel = Sequence[Deferred[np.ndarray]] | RemadeKernel
Outcome = dict[str, Any]  # one kernel's statistic for each draw, and what else it has by itself


@dataclass(frozen=True)
class Plan:
    """How the work is cut up. It is the same for all kernels of one call."""

    placements: list[Placement]
    n_draws: int  # with the observed data, which are draw 0
    batch_size: int
    exact: bool
    overlaps_nuisance: bool  # whether a drawn effect can lie partly in the nuisance
    costs: KernelTestCosts


def plan_kernel_null(run: Runner, design: Design, n_permutations: int, seed: int) -> NullPlan:
    return plan_null(run, design, needs_sign_flips(design), n_permutations, seed)


def plan_statistic(run: Runner, design: Design, null: NullPlan) -> Deferred[Statistic]:
    cost = KernelTestCosts.of(design, side=len(design)).statistic
    return run.add(statistic_of, run.shared(design), null.flips_signs, cost=cost)


def kernel_tests(
    run: Runner,
    kernels: Sequence[Kernel],
    places: Sequence[np.ndarray],
    design: Design,
    null: NullPlan,
) -> tuple[Any, dict[str, Any]]:
    """Return the result's variables for these kernels, and its attributes.

    Each kernel is its blocks on and above the diagonal, row by row, or what makes them. ``places``
    has, for each row of blocks, its samples' places in the design.
    """
    outcomes = outcomes_of_kernels(run, kernels, places, design, null)
    cost = KernelTestCosts.summary(len(kernels) * (null.size + 1))
    summary = run.add(summarise_ktst, outcomes, null.exact, cost=cost)
    return summary, {"statistic_name": statistic_name(design)}


def outcomes_of_kernels(
    run: Runner,
    kernels: Sequence[Kernel],
    places: Sequence[np.ndarray],
    design: Design,
    null: NullPlan,
) -> list[Deferred[Outcome]]:
    """Return each kernel's statistics, from which `summarise_ktst` makes the p-values of all."""
    costs = KernelTestCosts.of(design, side=len(places[0]))
    placements = upper_placements(places)
    n_items = null.size * len(kernels) * len(placements)
    plan = Plan(
        placements=placements,
        n_draws=null.size + 1,
        batch_size=batch_size(costs.draw(is_diagonal=False).seconds, n_items),
        exact=null.exact,
        overlaps_nuisance=null.flips_signs or design.is_adjusted,
        costs=costs,
    )
    statistic = plan_statistic(run, design, null)
    is_small = len(places) == 1 and null.size < plan.batch_size
    return [
        run.steps(_kernel_test, kernel, statistic, null.resampler, plan, small=is_small)
        for kernel in kernels
    ]


def _kernel_test(
    run: Runner,
    kernel: Kernel,
    statistic: Deferred[Statistic],
    resampler: Deferred[Resampler],
    plan: Plan,
) -> Deferred[Outcome]:
    costs, n_draws = plan.costs, plan.n_draws
    if isinstance(kernel, RemadeKernel):
        fit, sums = kernel.fit_and_sums(run, statistic, resampler, plan.placements, n_draws, costs)
    else:
        fit, sums = _fit_and_sums(run, kernel, statistic, resampler, plan)
    overlaps = None
    if plan.overlaps_nuisance:
        draws = partial(run.batches, count=n_draws, size=plan.batch_size, once=costs.batch)
        overlaps = draws(overlaps_with_nuisance, fit, statistic, resampler, each=costs.overlap)
    cost = costs.statistics(n_draws, len(sums))
    return run.add(_statistics, sums, overlaps, fit, statistic, plan.exact, cost=cost)


def _fit_and_sums(
    run: Runner,
    blocks: Sequence[Deferred[np.ndarray]],
    statistic: Deferred[Statistic],
    resampler: Deferred[Resampler],
    plan: Plan,
) -> tuple[Deferred[KernelFit], list[Deferred[np.ndarray]]]:
    """Return the kernel's fit, and each block's part of the statistic for every draw."""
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
        residual = run.add(residual_block, block, place, statistic, fit, cost=costs.residual_block)
        each = costs.draw(place.is_diagonal)
        partial_sums.append(draws(permute, residual, resampler, each=each))
    return fit, partial_sums


def _statistics(
    partial_sums: Sequence[np.ndarray],
    overlaps: np.ndarray | None,
    fit: KernelFit,
    statistic: Statistic,
    exact: bool,
) -> Outcome:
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


def summarise_ktst(outcomes: list[Outcome], exact: bool) -> dict[str, np.ndarray]:
    """Return the result's variables, with p-values that are corrected over these kernels."""
    summary = {name: np.array([outcome[name] for outcome in outcomes]) for name in outcomes[0]}
    return summary | significance(summary.pop("values").T, summary.pop("tolerance"), exact)
