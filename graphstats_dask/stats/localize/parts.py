"""The levels "node" and "network": a kernel test on the edges of each part of the graphs.

Each part has a kernel of its own, which is tested as in `ktst`. All parts get the same draws, so
the largest statistic of each draw corrects for having tested them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tlz import merge

from graphstats_dask.design.design import Design
from graphstats_dask.design.permutations import NullPlan, plan_null
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import Deferred, Runner
from graphstats_dask.numerics import pvalues, regression
from graphstats_dask.stats.ktst.costs import KernelTestCosts
from graphstats_dask.stats.ktst.statistics import needs_sign_flips, statistic_name
from graphstats_dask.stats.ktst.tasks import (
    Outcome,
    outcomes_of_kernels,
    plan_statistic,
    summarise_ktst,
)
from graphstats_dask.stats.localize.effect_sizes import effect_sizes
from graphstats_dask.stats.localize.options import Summary, global_test
from graphstats_dask.stats.localize.part_kernels import PartKernels, kernel_of_part
from graphstats_dask.stats.localize.pieces import (
    Piece,
    cut_for_parts,
    pieces_in_groups,
    pieces_of_parts,
)
from graphstats_dask.stats.localize.statistics import edge_model
from graphstats_dask.stats.localize.table import Atlas, Block, Table

LOWEST_SCORE = -1e6  # stands for the largest statistic where no part could be tested


def plan_part_null(run: Runner, design: Design, n_permutations: int, seed: int) -> NullPlan:
    """Return the null of a kernel test. A score flips signs, so that variances may change."""
    flips_signs = needs_sign_flips(design) or not design.compares_groups
    return plan_null(run, design, flips_signs, n_permutations, seed)


def part_tests(
    table: Table, atlas: Atlas, design: Design, null: NullPlan
) -> tuple[Deferred[Summary], dict[str, object]]:
    """Return the summary of a test of each part, and the attributes of the tests.

    The table's blocks are those of `cut_for_parts`.
    """
    run, n_scans = table.run, len(design)
    needed_by_all = plan_statistic(run, design, null), null.resampler
    blocks = table.results(_read, *needed_by_all, each=Cost(result=8 * n_scans))
    parts = pieces_of_parts(atlas, cut_for_parts(atlas, n_scans))
    common = PartKernels(atlas, n_scans, is_linear=not design.compares_groups)
    kernels = [
        kernel_of_part(run, [blocks[piece.block] for piece in pieces], pieces, common)
        for pieces in parts
    ]
    places = [np.arange(*span) for span in common.spans]
    outcomes = outcomes_of_kernels(run, kernels, places, design, null)
    groups = _grouped(table, blocks, parts, outcomes, atlas, null.size)

    cost = 2 * KernelTestCosts.summary(len(parts) * null.size)
    cost += len(parts) * n_scans * Cost(steps=10, scratch=24)
    summary = run.add(_summarise_parts, groups, run.shared(design), null.exact, cost=cost)
    kernel_name = "linear" if common.is_linear else "gaussian"
    return summary, {"statistic_name": statistic_name(design), "part_kernel": kernel_name}


def _grouped(
    table: Table,
    blocks: list[Deferred[Block]],
    parts: list[list[Piece]],
    outcomes: list[Deferred[Outcome]],
    atlas: Atlas,
    n_draws: int,
) -> list[Deferred["_Group"]]:
    """Return the outcomes of the parts that share some blocks, with those blocks' totals.

    Dask finishes such a group before it starts another. Without them, it takes the parts in any
    order, and keeps most of the blocks for parts that it has put off.
    """
    run, n_scans, groups = table.run, table.n_scans, []
    for pieces_by_block in pieces_in_groups(parts, len(blocks)):
        totals = []
        for number, pieces in pieces_by_block.items():
            cost = n_scans * Cost(steps=5 * table.blocks[number].n_columns, result=8 * len(pieces))
            totals.append(run.add(_totals, blocks[number], pieces, atlas, cost=cost))
        own = sorted({piece.part for pieces in pieces_by_block.values() for piece in pieces})
        cost = Cost(result=8 * len(own) * (n_scans + n_draws))
        groups.append(run.add(_group, tuple(own), [outcomes[k] for k in own], totals, cost=cost))
    return groups


def _read(block: Block, *needed_by_all: object) -> Block:
    """Return the block. As the result of a task, it is read once for all parts in it.

    It waits for what every test needs. Dask would otherwise make all of the kernels before that.
    """
    return block


class _Totals(NamedTuple):
    """What describes the pieces in one block."""

    pieces: list[tuple[int, np.ndarray, int]]  # each one's part, sum for each scan, and edges
    constant_columns: np.ndarray


def _totals(block: Block, pieces: Sequence[Piece], atlas: Atlas) -> _Totals:
    weights = ((piece.part, piece.weights(block, atlas)) for piece in pieces)
    sums = [(part, own.sum(axis=1), own.shape[1]) for part, own in weights]
    return _Totals(sums, block.columns[(block.weights == block.weights[0]).all(axis=0)])


class _Group(NamedTuple):
    """The parts that share some blocks."""

    outcomes: dict[int, Outcome]  # by the number of the part
    totals: list[_Totals]


def _group(parts: Sequence[int], outcomes: list[Outcome], totals: list[_Totals]) -> _Group:
    return _Group(dict(zip(parts, outcomes, strict=True)), totals)


def _part_estimates(blocks: list[_Totals], n_parts: int, design: Design) -> Summary:
    """Return the group means of each part's mean weight, or its slope and correlation."""
    sums, n_edges = np.zeros((len(design), n_parts)), np.zeros(n_parts)
    for part, own_sums, own_edges in (piece for block in blocks for piece in block.pieces):
        sums[:, part] += own_sums
        n_edges[part] += own_edges
    means = sums / np.where(n_edges > 0, n_edges, np.nan)
    constant = np.unique(np.concatenate([block.constant_columns for block in blocks]))
    counts = {"constant_edges": np.array(len(constant))}
    if design.compares_groups:
        return counts | {"group_mean": regression.group_means(means, design.labels).T}
    return counts | effect_sizes(means, edge_model(design, False, True, "both"))


def _summarise_parts(groups: list[_Group], design: Design, exact: bool) -> Summary:
    """Return the variables of the parts. One with no edge that varies was not tested."""
    outcomes = merge(group.outcomes for group in groups)
    totals = [block for group in groups for block in group.totals]
    summary = summarise_ktst([outcomes[part] for part in sorted(outcomes)], exact)
    tested = ~summary["constant_kernel"]
    names = ("statistic", "pvalue", "pvalue_fwer", "r_squared", "r_squared_chance")
    found = {name: np.where(tested, summary[name], np.nan) for name in names}
    observed, null = summary["statistic"][tested], summary["null_distribution"][tested].T
    reference = null if exact else np.vstack([observed, null])

    # The false discovery rate starts from p-values under the null that is pooled over the parts.
    pooled = np.full(len(tested), np.nan)
    pooled[tested] = pvalues.pooled(observed, reference)
    found["pvalue_fdr"] = np.maximum(pvalues.false_discovery(pooled), found["pvalue"])

    # Max-T compares the parts in standard deviations of their own nulls.
    centre, spread = reference.mean(axis=0), reference.std(axis=0)
    spread[spread <= 1e-9 * np.abs(centre)] = np.inf
    largest = np.max((observed - centre) / spread, initial=LOWEST_SCORE)
    largest_of_draws = np.max((null - centre) / spread, axis=1, initial=LOWEST_SCORE)
    anywhere = global_test(largest, largest_of_draws, largest - 1e-7, exact)
    return summary | found | anywhere | _part_estimates(totals, len(tested), design)
