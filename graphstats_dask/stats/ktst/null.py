"""The null of a kernel test: what each block of a kernel adds to the statistic of each draw."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from graphstats_dask.design.permutations import Resampler
from graphstats_dask.graphs.chunks import even_sizes
from graphstats_dask.numerics import forms
from graphstats_dask.numerics.simd import padded
from graphstats_dask.stats.ktst.fitting import KernelFit, Placement
from graphstats_dask.stats.ktst.statistics import QuadraticForms, Statistic, is_plain_mmd

CACHED_VALUES = 2**16  # drawn values at a time, so that they stay in the processor's cache


class ResidualBlock(NamedTuple):
    """A block of G, weighted to stand for its mirror image too."""

    values: np.ndarray  # padded with zeros to whole vectors
    diagonal: np.ndarray | None
    placement: Placement
    forms: QuadraticForms


def residual_block(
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


def permute(block: ResidualBlock, resampler: Resampler, start: int, stop: int) -> np.ndarray:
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


def overlaps_with_nuisance(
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
