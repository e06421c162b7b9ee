"""The level "edge": p-values for each edge, or for any other measurement."""

from typing import NamedTuple

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.design.permutations import NullPlan
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import Deferred
from graphstats_dask.graphs.chunks import merged
from graphstats_dask.numerics import exceedances, pvalues
from graphstats_dask.numerics.exceedances import N_BINS
from graphstats_dask.numerics.f_statistics import NullDraws
from graphstats_dask.stats.localize.fitting import BlockFit, Observed, fit_edges
from graphstats_dask.stats.localize.null import Arrays, BlockTest, null_of_edges
from graphstats_dask.stats.localize.options import Options, Summary, global_test
from graphstats_dask.stats.localize.statistics import EdgeModel
from graphstats_dask.stats.localize.table import Table, placed

BYTES_PER_DRAW = 64  # of its maximum and its intervals


class _Tally(NamedTuple):
    """The `exceedances.Counts` of some columns and some draws, with the columns in table order."""

    columns: np.ndarray
    own: np.ndarray
    pooled: np.ndarray
    maxima: np.ndarray
    reached: np.ndarray


def edge_tests(table: Table, design: Design, null: NullPlan, options: Options) -> Deferred[Summary]:
    """Return the summary of a test of each column. One that is constant or has a NaN gives NaN."""
    run, fitted = table.run, fit_edges(table, design, null.flips_signs, options)

    test = BlockTest(_exceed, None, _over_draws, _over_blocks)
    tallies = list(null_of_edges(fitted, design, null, test, _cost_of_counting).values())
    n_bytes = _cost_of_counting(table.n_columns, null.size).result
    total = merged(run.add, _over_draws, tallies, Cost(steps=n_bytes / 4, result=n_bytes))
    cost = table.n_columns * Cost(steps=600, scratch=100, result=72) + Cost(result=16 * null.size)
    return run.add(_summarise_edges, total, fitted.observed, fitted.edges, null.exact, cost=cost)


def _cost_of_counting(n_columns: int, n_draws: int) -> Cost:
    n_bytes = 8 * (n_columns + N_BINS) + BYTES_PER_DRAW * n_draws
    return Cost(steps=1.5 * n_columns * n_draws, result=n_bytes)


def _exceed(fit: BlockFit, draws: NullDraws, first_draw: int, _: None) -> _Tally:
    """Return how often some draws exceed the observed statistics of one block."""
    counts, order = exceedances.count_exceedances(fit.measurements, draws), np.argsort(fit.columns)
    counts.reached[:, 0] += first_draw
    return _Tally(fit.columns[order].astype(np.int32), counts.own[order], *counts[1:])


def _over_draws(parts: list[Arrays]) -> _Tally:
    """Return the tally of the same columns over several runs of draws."""
    columns, own, pooled, maxima, reached = zip(*parts, strict=True)
    sums = sum(own[1:], own[0]), sum(pooled[1:], pooled[0])
    return _Tally(columns[0], *sums, np.concatenate(maxima), np.concatenate(reached))


def _over_blocks(parts: list[Arrays]) -> _Tally:
    """Return the tally of the same draws over several blocks of columns."""
    columns, own, pooled, maxima, reached = zip(*parts, strict=True)
    return _Tally(
        np.concatenate(columns),
        np.concatenate(own),
        np.sum(pooled, axis=0),
        np.max(maxima, axis=0),
        exceedances.united(np.concatenate(reached)),
    )


def _summarise_edges(tally: _Tally, found: Observed, edges: EdgeModel, exact: bool) -> Summary:
    """Return the variables of the edges. Here they go from the smallest F to the largest."""
    order = np.argsort(found.f[tally.columns], kind="stable")
    columns, own = tally.columns[order], tally.own[order]
    observed = found.f[columns]
    thresholds, n_tested = exceedances.less_rounding(observed), len(observed)

    # An enumerated null holds the observed data already. A sampled one gets them as one more draw.
    n_added = 0 if exact else 1
    n_draws = len(tally.maxima) + n_added
    pvalue = (own + n_added) / n_draws

    # Step-down max-T. No edge gets a smaller p-value than one with a larger F.
    step_down = exceedances.count_step_down(tally.reached, thresholds)
    pvalue_fwer = np.maximum.accumulate((step_down[::-1] + n_added) / n_draws)[::-1]

    # The false discovery rate starts from p-values under the null that is pooled over the edges.
    observed_bins = np.bincount(exceedances.bin_of(observed), minlength=N_BINS + 1)
    histogram = tally.pooled + n_added * observed_bins
    n_reaching = np.cumsum(histogram[::-1])[::-1][exceedances.bin_of(thresholds)]
    pvalue_fdr = pvalues.false_discovery(n_reaching / (n_draws * max(n_tested, 1)))

    # The test of an effect anywhere, on the scale of t if the statistic is that.
    largest = observed[-1] if n_tested else np.zeros(())
    least_tie = edges.as_reported(exceedances.less_rounding(largest))
    null = edges.as_reported(tally.maxima if n_tested else np.zeros(len(tally.maxima)))
    return {
        **found.estimates,
        **global_test(edges.as_reported(largest), null, least_tie, exact),
        "pvalue": placed(pvalue, columns, len(found.f)),
        "pvalue_fwer": placed(pvalue_fwer, columns, len(found.f)),
        "pvalue_fdr": placed(np.maximum(pvalue_fdr, pvalue), columns, len(found.f)),
        "null_distribution": null,
    }
