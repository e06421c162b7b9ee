"""The passes over the table that come before the null.

Each ends with something that only all edges together can tell, and that the next pass needs:

1. The weights show which edges are to be ranked.
2. For a score or an interaction, the residuals give the weight of each session.
3. The fit gives the observed statistics, and the variance of each group.

The effect sizes have a pass of their own, for which the null need not wait.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import Deferred
from graphstats_dask.numerics import regression
from graphstats_dask.numerics.f_statistics import Measurements
from graphstats_dask.stats.localize import costs, statistics
from graphstats_dask.stats.localize.effect_sizes import effect_sizes
from graphstats_dask.stats.localize.options import Options, Summary
from graphstats_dask.stats.localize.ranks import needs_ranks, signs_of_counts
from graphstats_dask.stats.localize.statistics import EdgeModel, Fit, Residuals
from graphstats_dask.stats.localize.table import Block, Table, in_table_order

# A block is worked through in chunks, which stay in the processor's cache if the scans are few.
CHUNK_WEIGHTS, FEWEST_CHUNK_COLUMNS = 2**16, 128


class Observed(NamedTuple):
    """What the passes find for each column of the table. One that is not tested has NaN."""

    f: np.ndarray  # For one tail, it is negative in the other direction.
    estimates: Summary  # the variables of the result that need no null


class BlockFit(NamedTuple):
    """A block's edges that are tested, as the null takes them."""

    measurements: Measurements
    columns: np.ndarray  # where each of them lies in the table


class Fitted(NamedTuple):
    """What the null and the summary start from."""

    edges: Deferred[EdgeModel]
    observed: Deferred[Observed]
    blocks: Table  # of a `BlockFit` each


def fit_edges(table: Table, design: Design, flips_signs: bool, options: Options) -> Fitted:
    """Return the fit of each column that varies and has no NaN."""
    run, equal_variance = table.run, options.equal_variance
    model = run.shared(design), equal_variance, flips_signs, options.tail
    edges = run.add(statistics.edge_model, *model, cost=costs.of_model(design))
    regressing = costs.of_regression(design)  # for one column
    gathering = table.n_columns * Cost(steps=30, result=8 * (4 + design.predictors.shape[1]))

    each = regressing.work + Cost(steps=3 * len(design), result=40)
    described = table.results(_estimates, edges, each=each)
    estimates = run.add(_gather_estimates, described, table.n_columns, cost=gathering)

    signs = []
    if statistics.may_rank(design, equal_variance):
        signs = table.results(_signs_of_counts, each=Cost(steps=8 * len(design), result=18))
    is_ranked = run.add(_choose_ranks, signs, table.n_layers, table.n_columns)

    residuals = table.then(_residuals, is_ranked, edges, each=regressing)
    if statistics.is_weighted(design, equal_variance):
        squares = residuals.results(_session_squares, each=Cost(steps=len(design)))
        edges = run.add(_weigh_sessions, edges, squares)
        regressing += regressing.work

    fits = residuals.then(_fits, edges, each=Cost(steps=6 * len(design), result=8 * len(design)))
    found = fits.results(_statistics, edges, each=Cost(steps=len(design), result=24))
    observed = run.add(_gather_statistics, found, estimates, is_ranked, cost=gathering)
    edges = run.add(_compare_variances, edges, found)
    each = regressing + Cost(steps=4 * len(design), scratch=8 * len(design))
    return Fitted(edges, observed, fits.then(_block_fit, edges, each=each))


def _chunks(block: Block) -> Iterator[Block]:
    width = max(CHUNK_WEIGHTS // len(block.weights), FEWEST_CHUNK_COLUMNS)
    for start in range(0, len(block.columns), width):
        own = slice(start, start + width)
        yield Block(np.ascontiguousarray(block.weights[:, own], float), block.columns[own])


def _joined(parts: list[Summary]) -> Summary:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _estimates(block: Block, edges: EdgeModel) -> Summary:
    """Return the effect sizes and the group means of a block's edges."""
    estimates, design = [], edges.design
    members = regression.indicators(design.labels) if design.compares_groups else None
    for weights, columns in _chunks(block):
        is_constant = (weights == weights[0]).all(axis=0)
        own = {"columns": columns, "is_constant": is_constant} | effect_sizes(weights, edges)
        if members is not None:
            own["group_mean"] = weights.T @ (members / members.sum(axis=0))
        estimates.append(own)
    return _joined(estimates)


def _gather_estimates(blocks: list[Summary], n_columns: int) -> Summary:
    estimates = in_table_order(blocks, n_columns)
    estimates["constant_edges"] = estimates.pop("is_constant").sum()
    return estimates


# The first pass


def _signs_of_counts(block: Block) -> Summary:
    chunks = _chunks(block)
    return _joined([{"columns": columns} | signs_of_counts(weights) for weights, columns in chunks])


def _choose_ranks(blocks: list[Summary], n_layers: int, n_columns: int) -> np.ndarray:
    """Return which columns are ranked. Without any blocks, this design ranks none."""
    if not blocks:
        return np.zeros(n_columns, bool)
    signs = in_table_order(blocks, n_columns)
    by_layer = {name: values.reshape(n_layers, -1) for name, values in signs.items()}
    layers = [{name: values[k] for name, values in by_layer.items()} for k in range(n_layers)]
    return np.concatenate([needs_ranks(**layer) for layer in layers])


# The second pass


def _residuals(block: Block, is_ranked: np.ndarray, edges: EdgeModel) -> tuple[Residuals, ...]:
    return tuple(
        statistics.residuals_of(weights, columns, is_ranked[columns], edges)
        for weights, columns in _chunks(block)
    )


def _session_squares(chunks: tuple[Residuals, ...]) -> np.ndarray:
    return np.sum([np.vecdot(chunk.values, chunk.values) for chunk in chunks], axis=0)


def _weigh_sessions(edges: EdgeModel, squares: list[np.ndarray]) -> EdgeModel:
    return statistics.with_weights(edges, np.sum(squares, axis=0))


# The third pass


class _Statistics(NamedTuple):
    of_edges: Summary
    error_shares: np.ndarray


def _fits(chunks: tuple[Residuals, ...], edges: EdgeModel) -> tuple[Fit, ...]:
    return tuple(statistics.fit_of(chunk, edges) for chunk in chunks)


def _statistics(fits: tuple[Fit, ...], edges: EdgeModel) -> _Statistics:
    of_edges = [
        {
            "columns": fit.residuals.columns,
            "f": fit.observed,
            "statistic": statistics.reported_statistic(fit, edges),
        }
        for fit in fits
    ]
    return _Statistics(_joined(of_edges), np.sum([fit.error_shares for fit in fits], axis=0))


def _gather_statistics(
    blocks: list[_Statistics], estimates: Summary, is_ranked: np.ndarray
) -> Observed:
    found = in_table_order([block.of_edges for block in blocks], len(is_ranked))
    f = found.pop("f")
    for name in estimates.keys() & {"effect_size", "difference", "slope"}:
        found[name] = np.where(np.isnan(f), np.nan, estimates[name])
    return Observed(f, estimates | found | {"ranked": is_ranked})


def _compare_variances(edges: EdgeModel, blocks: list[_Statistics]) -> EdgeModel:
    error_shares = np.sum([block.error_shares for block in blocks], axis=0)
    return statistics.with_group_variances(edges, error_shares)


def _block_fit(fits: tuple[Fit, ...], edges: EdgeModel) -> BlockFit:
    """Return the block's edges from the smallest observed statistic to the largest."""
    unsorted = [(fit.residuals.extra_variance, fit.observed, fit.kind) for fit in fits]
    extra_variance, observed, kind = map(np.concatenate, zip(*unsorted, strict=True))
    columns = np.concatenate([fit.residuals.columns for fit in fits])
    order = np.argsort(observed, kind="stable")

    values, place, start = np.empty((len(order), len(edges.labels))), np.argsort(order), 0
    for fit in fits:
        stop = start + len(fit.observed)
        values[place[start:stop]] = statistics.values_to_permute(fit, edges).T
        start = stop
    measurements = Measurements(values, extra_variance[order], observed[order], kind[order])
    return BlockFit(measurements, columns[order])
