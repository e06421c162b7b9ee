"""The test of a kernel that is quicker to make than to keep, as that of a few hundred features is.

The steps are those of any kernel. But one task goes through all of the blocks, and makes each in
turn. So hundreds of large kernels need few tasks, and no more memory than their features.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from graphstats_dask.design.permutations import Resampler
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import Deferred, Runner, batch_size
from graphstats_dask.graphs.chunks import even_sizes
from graphstats_dask.stats.ktst.costs import KernelTestCosts
from graphstats_dask.stats.ktst.fitting import (
    KernelFit,
    KernelProjections,
    Placement,
    fit_kernel,
    project,
    summed,
    upper_placements,
)
from graphstats_dask.stats.ktst.null import permute, residual_block
from graphstats_dask.stats.ktst.statistics import Statistic

BlockMaker = Callable[[Placement], np.ndarray]


@dataclass(frozen=True)
class RemadeKernel:
    """What makes any block of a kernel, and the cost of making them all, one at a time."""

    maker: Deferred[BlockMaker]
    making: Cost

    def fit_and_sums(
        self,
        run: Runner,
        statistic: Deferred[Statistic],
        resampler: Deferred[Resampler],
        placements: Sequence[Placement],
        n_draws: int,
        costs: KernelTestCosts,
    ) -> tuple[Deferred[KernelFit], list[Deferred[np.ndarray]]]:
        """Return the kernel's fit, and the sum of its blocks' parts of each draw's statistic."""
        n_blocks = len(placements)
        places = run.shared(tuple(place.rows for place in placements if place.is_diagonal))
        cost = self.making + 2 * n_blocks * costs.projection.work + costs.fit
        fit = run.add(_fit_of_all_blocks, self.maker, places, statistic, cost=cost)

        once = self.making + n_blocks * (costs.residual_block + costs.batch).work
        once += Cost(scratch=costs.batch.scratch)
        n_diagonal = sum(place.is_diagonal for place in placements)
        each = n_diagonal * costs.draw(True).work + (n_blocks - n_diagonal) * costs.draw(False).work
        each += Cost(result=costs.draw(True).result)
        size = even_sizes(n_draws, batch_size(each.seconds, n_draws, once.seconds))[0]
        work = _permute_all_blocks, self.maker, places, statistic, fit, resampler
        return fit, [run.batches(*work, count=n_draws, size=size, each=each, once=once)]


def _fit_of_all_blocks(
    make_block: BlockMaker, places: Sequence[np.ndarray], statistic: Statistic
) -> KernelFit:
    totals: dict[int, KernelProjections] = {}  # for each row of blocks, by its first scan
    for place in upper_placements(places):
        block = make_block(place)
        for is_mirrored in (False,) if place.is_diagonal else (False, True):
            part = project(block, place, is_mirrored, statistic)
            row = part.scans[0]
            totals[row] = summed([totals[row], part]) if row in totals else part
    return fit_kernel(list(totals.values()), statistic)


def _permute_all_blocks(
    make_block: BlockMaker,
    places: Sequence[np.ndarray],
    statistic: Statistic,
    fit: KernelFit,
    resampler: Resampler,
    start: int,
    stop: int,
) -> np.ndarray:
    """Return the terms of the statistic for each of these draws."""
    parts = (
        permute(residual_block(make_block(place), place, statistic, fit), resampler, start, stop)
        for place in upper_placements(places)
    )
    return reduce(np.add, parts)
