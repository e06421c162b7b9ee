"""The null of the edges' statistics, in tasks that each take one block and one range of draws.

A task fits its block, and then goes through its range in runs of a few hundred draws. It never
returns their statistics, but only what the level keeps of them, such as each draw's largest. What
the blocks keep of one range is then merged.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from tlz import partition_all

from graphstats_dask.design.design import Design
from graphstats_dask.design.permutations import NullPlan, Resampler, drawn_vectors, plan_null
from graphstats_dask.execution.checkpoint import BatchCache
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import Deferred, Runner, batch_size
from graphstats_dask.numerics import regression
from graphstats_dask.numerics.f_statistics import Draws, NullDraws, inner_products
from graphstats_dask.stats.localize import costs
from graphstats_dask.stats.localize.fitting import BlockFit, Fitted
from graphstats_dask.stats.localize.statistics import (
    RESCALED,
    EdgeModel,
    inverse_root,
    needs_sign_flips,
)
from graphstats_dask.stats.localize.table import Step, Table, in_turn, made

MOST_DRAWS, MOST_DRAWN_VALUES = 500, 5_000_000  # that are made, counted and saved together
MOST_RANGE_BYTES = 2**25  # that are kept of one range of draws, if it has more than those
MERGED_BLOCKS = 6  # at a time

Arrays = tuple[np.ndarray, ...]


class BlockTest(NamedTuple):
    """What a level keeps of the null of one block."""

    # Given a `BlockFit`, some `NullDraws`, the number of the first of them, and the settings.
    of_draws: Callable[..., Arrays]
    settings: Any
    over_draws: Callable[[list[Any]], Arrays]  # It joins what several runs of draws gave.
    over_blocks: Callable[[list[Any]], Arrays]


def plan_edge_null(run: Runner, design: Design, n_permutations: int, seed: int) -> NullPlan:
    return plan_null(run, design, needs_sign_flips(design), n_permutations, seed)


def _draws_at_a_time(design: Design) -> int:
    return max(min(MOST_DRAWN_VALUES // design.predictors.size, MOST_DRAWS), 1)


def _runs(start: int, stop: int, design: Design) -> list[tuple[int, int]]:
    """Return where each run of draws starts and stops. A run is made and counted together."""
    return list(pairwise([*range(start, stop, _draws_at_a_time(design)), stop]))


def null_of_edges(
    fitted: Fitted,
    design: Design,
    null: NullPlan,
    test: BlockTest,
    cost_of_test: Callable[[int, int], Cost],
) -> dict[range, Deferred[Arrays]]:
    """Return what the test keeps of all blocks, for each range of draws.

    ``cost_of_test`` gives its own cost, for so many columns and so many draws.
    """
    table, edges = fitted.blocks, fitted.edges
    run, blocks, at_a_time = table.run, table.blocks, _draws_at_a_time(design)
    # Permutations with covariates are slow to draw, so several blocks share them.
    shares_draws = len(blocks) > 1 and design.is_adjusted and not null.flips_signs
    drawing = costs.of_drawing(design, null.flips_signs)

    @cache
    def cost_of_draws(n_columns: int, n_draws: int) -> Cost:
        each = costs.of_statistics(design, null.flips_signs, n_columns)
        if not shares_draws:
            each += drawing.work
        one_run = at_a_time * each + cost_of_test(n_columns, at_a_time)
        scratch = one_run.scratch * min(n_draws / at_a_time, 1)
        return replace(n_draws * each + cost_of_test(n_columns, n_draws), scratch=scratch)

    size = at_a_time * _runs_per_task(table, null.size, at_a_time, cost_of_draws)
    caches = [
        run.cache(test.of_draws, block.value, edges, null.resampler, test.settings)
        for block in blocks
    ]
    results = {}
    source: Any
    for start in range(0, null.size, size):
        draws, source = range(start, min(start + size, null.size)), null.resampler
        if shares_draws:
            source = [
                run.add(_draw_ahead, null.resampler, low, high, cost=(high - low) * drawing)
                for low, high in _runs(start, draws.stop, design)
            ]
        parts = []
        for block, saved in zip(blocks, caches, strict=True):
            work = block.value, edges, source, null.flips_signs, test, saved, start, draws.stop
            cost = in_turn(block.cost, cost_of_draws(block.n_columns, len(draws)))
            parts.append(Step(run.add(_null_of_block, *work, cost=cost), block.n_columns, cost))
        results[draws] = _over_blocks(run, test, parts, len(draws), cost_of_test)
    return results


def _runs_per_task(
    table: Table, n_draws: int, at_a_time: int, cost_of_draws: Callable[[int, int], Cost]
) -> int:
    """Return enough runs of draws to take twice as long as fitting the block, if there is room."""
    widest = max(table.blocks, key=lambda block: block.n_columns)
    seconds_each = cost_of_draws(widest.n_columns, at_a_time).seconds
    n_runs = len(table.blocks) * (n_draws // at_a_time + 1)
    enough = batch_size(seconds_each, n_runs, seconds_to_start=widest.cost.seconds / 2)
    of_none, of_one = (cost_of_draws(table.n_columns, n).result for n in (0, at_a_time))
    return max(min(enough, int(MOST_RANGE_BYTES / (of_one - of_none))), 1)


def _over_blocks(
    run: Runner,
    test: BlockTest,
    parts: list[Step],
    n_draws: int,
    cost_of_test: Callable[[int, int], Cost],
) -> Deferred[Arrays]:
    """Return the parts merged in a tree, so that no task holds more than a few of them."""

    def merged(few: tuple[Step, ...]) -> Step:
        n_columns = sum(part.n_columns for part in few)
        n_bytes = sum(part.cost.result for part in few)
        kept = cost_of_test(n_columns, n_draws).result
        cost = Cost(steps=4 * n_bytes, scratch=3 * n_bytes, result=kept)
        value = run.add(test.over_blocks, [part.value for part in few], cost=cost)
        return Step(value, n_columns, cost)

    while len(parts) > 1:
        parts = [merged(few) for few in partition_all(MERGED_BLOCKS, parts)]
    return parts[0].value


def _draw_ahead(resampler: Resampler, start: int, stop: int) -> np.ndarray:
    """Return which scans these permutations put into each group but the first, in one bit each.

    Nothing else of them matters, and they travel to many workers.
    """
    design = resampler.design
    labels = design.labels.astype(np.min_scalar_type(design.n_groups))
    drawn = labels[resampler.draws(start + 1, stop + 1)]
    return np.array([np.packbits(drawn == group, axis=1) for group in range(1, design.n_groups)])


def _indices_of(members: np.ndarray, design: Design) -> np.ndarray:
    """Return draws that give the same labels as those of `_draw_ahead`."""
    is_member = np.unpackbits(members, axis=2, count=len(design))
    labels = np.einsum("g,gds->ds", np.arange(1, design.n_groups, dtype=np.int16), is_member)
    return regression.first_rows(design.labels).take(labels)


def _null_of_block(
    block: Any,
    edges: EdgeModel,
    source: Resampler | list[np.ndarray],
    flips_signs: bool,
    test: BlockTest,
    saved: BatchCache | None,
    start: int,
    stop: int,
) -> Arrays:
    """Return what the test keeps of one block. Its draws may have been drawn ahead, run by run."""
    fitted: Callable[[], BlockFit] = cache(partial(made, block))  # Saved draws need no fit.
    spans = _runs(start, stop, edges.design)

    def of_draws(low: int, high: int) -> Arrays:
        if isinstance(source, Resampler):
            indices = source.draws(low + 1, high + 1)  # Draw 0 is the observed one.
        else:
            indices = _indices_of(source[spans.index((low, high))], edges.design)
        draws = null_draws(edges, fitted().measurements.kind, indices, flips_signs)
        return test.of_draws(fitted(), draws, low, test.settings)

    runs = [saved.arrays(of_draws, *span) if saved else of_draws(*span) for span in spans]
    return test.over_draws(runs)


def null_draws(
    edges: EdgeModel, kinds: np.ndarray, indices: np.ndarray, flips_signs: bool
) -> NullDraws:
    """Return the draws that have these indices, in the form that the fast path takes.

    The letters are those of `numerics.f_statistics`. There is a set for each of the ``kinds``.
    """
    indices = _of_sessions(indices, edges.design)
    drawn, mixing, effect = _drawn_effects(edges, indices, flips_signs)
    weights, by_kind = edges.error_weights(effect), {}
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        # A rescaled edge gets, for each session, the variance of the group that it is drawn into.
        variance = edges.session_variance.take(indices) if kind == RESCALED else np.ones((1, 1))
        own_weights = weights * variance
        by_kind[kind] = Draws(
            drawn=drawn,
            mixing=mixing,
            effect=effect,
            numerator=inner_products(effect * variance, effect),
            weights=np.maximum(own_weights, 1e-100, out=own_weights),
            is_one_way=edges.model.nuisance.rank == 1,
        )

    # A draw repeats the observed data if its effect spans the same space.
    overlap = effect @ edges.model.effect  # (vector, draw, vector)
    repeats_observed = 1.0 * (np.sum(overlap**2, axis=(0, 2)) > len(effect) - 1e-9)
    is_signed = edges.tail != "both"
    if is_signed:
        repeats_observed *= np.sign(overlap[0, :, 0])
    return NullDraws(by_kind, is_signed, repeats_observed)


def _of_sessions(indices: np.ndarray, design: Design) -> np.ndarray:
    """Return the draws as indices of sessions. Those of a sign flip point into several copies."""
    scheme = design.scheme
    if len(scheme.first_scans) < len(design):
        copy, scan = np.divmod(indices[:, scheme.first_scans].astype(int), len(design))
        indices = copy * len(scheme.first_scans) + scheme.session[scan]
    return indices.astype(np.intp, copy=False)


def _drawn_effects(
    edges: EdgeModel, indices: np.ndarray, flips_signs: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return D, T and E: the drawn vectors, and the mixing that makes their residuals orthonormal.

    D and E are ``(vector, draw, session)``.
    """
    design, model = edges.design, edges.model
    unit = design.unit[design.scheme.first_scans]
    vectors = drawn_vectors(model, unit, design.is_adjusted, flips_signs)
    n_vectors, mixing = vectors.shape[1], np.eye(vectors.shape[1])
    if n_vectors > 1 and design.is_adjusted and not flips_signs:
        # The groups' indicators have two values each, which makes their products quick.
        vectors, mixing = model.predictors, np.linalg.lstsq(model.predictors, vectors)[0]
    drawn = np.ascontiguousarray(vectors.T).take(indices, axis=1)

    effect = drawn  # A permutation within strata leaves the effect orthonormal.
    if flips_signs or design.is_adjusted:
        columns = np.ascontiguousarray(drawn.reshape(-1, drawn.shape[-1]).T)
        residuals = np.ascontiguousarray(model.residuals(columns).T).reshape(drawn.shape)
        mixing = mixing @ inverse_root(mixing.T @ inner_products(residuals, residuals) @ mixing)
        effect = np.einsum("djk,jds->kds", mixing, residuals)
    return drawn, np.broadcast_to(mixing, (len(indices), len(drawn), n_vectors)), effect
