"""``harmonize``: ComBat on the edges of graphs, as passes over chunks of samples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from graphstats_dask.design.columns import (
    Column,
    ColumnLike,
    ColumnsLike,
    MissingCodes,
    SampleMetadata,
)
from graphstats_dask.design.harmonized import Harmonization, is_harmonized
from graphstats_dask.errors import InputError, format_list
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.digest import digest
from graphstats_dask.execution.tasks import DaskRunner, TaskResult
from graphstats_dask.graphs.chunks import chunk_cost, lazy_samples, merged, symmetric_chunks
from graphstats_dask.graphs.history import with_step_recorded
from graphstats_dask.graphs.validation import validate_graphs
from graphstats_dask.graphs.views import Place, view_behind, with_view
from graphstats_dask.kernels.parameters import sample_mask
from graphstats_dask.numerics import combat
from graphstats_dask.numerics.combat import Predictors
from graphstats_dask.schema import N_NODES, SAMPLE

# So many chunks may stay in memory between the passes. More are read again for each pass.
MOST_HELD_CHUNKS = 8


def harmonize(
    graphs: xr.DataArray,
    batch: ColumnLike,
    *,
    covariates: ColumnsLike = (),
    reference: ArrayLike | None = None,
    missing: MissingCodes = (),
) -> xr.DataArray:
    """Remove the differences between sites or scanners from each edge, with ComBat.

    Each batch's mean and variance are moved to those of the whole study. A later test must still
    take the batch as ``strata``, and these ``covariates`` as its own. It is refused otherwise,
    because it would find differences that are not there.

    Parameters
    ----------
    graphs
        Graphs with node correspondence. Each position in their middle dimensions, such as a
        frequency band, is harmonised alone.
    batch
        The site or scanner: a sample coordinate's name, or one value per sample.
    covariates
        Columns, such as age, whose linear effect is kept, and not mistaken for a difference
        between batches. Never give the column that you are going to test.
    reference
        The samples to fit the model on, as IDs or one boolean per sample. It is then applied to
        all samples. Use the training samples if you hold others out. Each batch needs at least two
        reference samples. By default all samples are used.
    missing
        Codes, such as −9999, that mean a missing value. Samples that lack their batch or a
        covariate are left out, with a warning.

    Returns
    -------
    xarray.DataArray
        Lazy graphs. The diagonal, missing weights and edges that vary within no batch stay as they
        are. Three sample coordinates whose names begin with ``harmonized`` tell tests what was
        done.

    References
    ----------
    Johnson, Li and Rabinovic (2007). Adjusting batch effects in microarray expression data using
    empirical Bayes methods. Biostatistics 8, 118–127.

    Fortin et al. (2017). Harmonization of multi-site diffusion tensor imaging data. NeuroImage
    161, 149–170.

    Examples
    --------
    >>> import graphstats_dask as gs
    >>> graphs = gs.harmonize(gs.datasets.cohort(), "site", covariates="age")
    >>> result = gs.ktst(gs.kernels.dce(graphs), "group", strata="site", covariates="age")
    >>> bool(result.pvalue < 0.05)
    True
    """
    graphs = _check_graphs(graphs)
    table = SampleMetadata(graphs, missing)
    batch_column, kept_columns = table.measured("batch", batch), table.many("covariate", covariates)
    rows = np.flatnonzero(table.complete([batch_column, *kept_columns]))
    is_reference = sample_mask(graphs, "reference", reference)[rows]
    if len(rows) < len(graphs):
        graphs = graphs.isel({SAMPLE: rows})

    codes, batch_names = _batches(batch_column.take(rows), is_reference)
    kept = _covariates([column.take(rows) for column in kept_columns], is_reference)
    predictors = Predictors(codes, kept, len(batch_names))
    record = Harmonization(
        batch=batch_column.name,
        covariates=[column.name for column in kept_columns],
        reference_digest=digest(np.sort(table.ids[rows][is_reference]))[:8],
    )
    _check_identifiable(predictors.take(is_reference), record)

    result = _lazy_combat(graphs, predictors, is_reference)
    result = record.attached(result, np.take(batch_names, codes), is_reference)
    step = {"step": "harmonize", "batch": record.batch, "covariates": record.covariates}
    description = _description(record, is_reference, len(table.ids))
    return with_step_recorded(result, step | {"description": description})


def _check_graphs(graphs: xr.DataArray) -> xr.DataArray:
    graphs = validate_graphs(graphs)
    if N_NODES in graphs.coords:
        raise InputError(
            "Graphs without node correspondence have no common edges to harmonise. Give the site "
            "to the test as strata instead."
        )
    if is_harmonized(graphs):
        raise InputError(
            "These graphs are harmonised already. Start from the original ones. For two sources "
            "of differences, such as site and scanner, make one column of their combinations."
        )
    return graphs


def _batches(column: Column, is_reference: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return each sample's batch as a code, and the names of the batches."""
    if not column.values:
        raise InputError(f"No sample has both its {column.name} and all the covariates.")
    codes, names = column.groups("covariates", most=len(column.values))
    if len(names) < 2:
        raise InputError(
            f"{column.name} is {names[0]} for every sample, so there is nothing to harmonise."
        )
    sizes = np.bincount(codes[is_reference], minlength=len(names))
    if too_small := [f"{name} has {n}" for name, n in zip(names, sizes, strict=True) if n < 2]:
        raise InputError(
            f"Each {column.name} needs at least 2 samples to fit on, but {format_list(too_small)}. "
            "Leave those samples out, or if you gave a reference, add some of them to it. A site "
            "that is held out whole cannot be harmonised."
        )
    return codes, names


def _covariates(columns: Sequence[Column], is_reference: np.ndarray) -> np.ndarray:
    """Return the covariates as numbers, with mean 0 and variance 1 among the reference samples."""
    parts = [np.empty((len(is_reference), 0))]
    for column in columns:
        values = column.regressors()
        # The indicators of all categories add up to the intercept, so the first is left out.
        parts.append(values if column.measurements() is not None else values[:, 1:])
    values = np.hstack(parts)
    spread = values[is_reference].std(axis=0)
    return (values - values[is_reference].mean(axis=0)) / np.where(spread > 0, spread, 1)


def _check_identifiable(reference: Predictors, record: Harmonization) -> None:
    n_samples, n_columns = reference.matrix.shape
    if n_samples <= n_columns:
        raise InputError(
            f"{n_samples} samples are too few to fit {reference.n_batches} batches and the "
            f"covariates ({format_list(record.covariates)}). Use fewer covariates."
        )
    if np.linalg.matrix_rank(reference.matrix, rtol=1e-5) < n_columns:
        raise InputError(
            f"The effects of {record.batch} and of the covariates "
            f"({format_list(record.covariates)}) cannot be told apart in the samples to fit on. "
            f"Drop the covariate that copies another, or that varies within no {record.batch}."
        )


def _description(record: Harmonization, is_reference: np.ndarray, n_given: int) -> str:
    clause = f"edges were harmonised across {record.batch} with ComBat (Johnson et al., 2007)"
    if record.covariates:
        clause += f", keeping the effects of {format_list(record.covariates, 100)}"
    if not is_reference.all():
        clause += f", fitted on {is_reference.sum():,} reference samples"
    if len(is_reference) < n_given:
        clause += f" (left out for a missing value: {n_given - len(is_reference):,})"
    return clause


def _lazy_combat(
    graphs: xr.DataArray, predictors: Predictors, is_reference: np.ndarray
) -> xr.DataArray:
    """Return the harmonised graphs: a pass for the slopes, one for the batches, one to apply."""
    runner, weights = DaskRunner(), symmetric_chunks(graphs)
    view = view_behind(graphs, whole_matrices=True)
    model, sizes = _fitted_model(runner, weights, predictors, is_reference), weights.chunks[0]
    if view is not None:
        dtype = weights.dtype
        change = partial(_harmonize_edges, predictors=predictors, shape=graphs.shape, dtype=dtype)
        view = view.changed(change, dtype, steps=10, fitted=(runner, model))
    cost = chunk_cost(weights, steps=10, copies=2)
    parts = [
        runner.add(_harmonize_chunk, chunk, predictors.take(span), model, cost=cost)
        for chunk, span in zip(_chunks_after(runner, weights, model), _spans(sizes), strict=True)
    ]
    values = lazy_samples(runner, parts, sizes, weights.shape, weights.dtype, "harmonize")
    return graphs.copy(data=values) if view is None else with_view(graphs.copy(data=values), view)


def _fitted_model(
    runner: DaskRunner, weights: da.Array, predictors: Predictors, is_reference: np.ndarray
) -> TaskResult:
    shape = math.prod(weights.shape[1:-2]), math.comb(weights.shape[-1], 2)
    # What it costs to make one number for each edge. The sums are some tens of those.
    per_edge = math.prod(shape) * Cost(steps=2, scratch=8, result=8)

    def summed(
        chunks: np.ndarray,
        summarise: Callable[..., object],
        merge: Callable[..., object],
        size: int,
        *args: object,
    ) -> TaskResult:
        cost = size * per_edge + replace(chunk_cost(weights, steps=6, copies=2), result=0)
        parts = [
            runner.add(
                summarise, chunk, is_reference[span], predictors.take(span), *args, cost=cost
            )
            for chunk, span in zip(chunks, _spans(weights.chunks[0]), strict=True)
            if is_reference[span].any()
        ]
        return merged(runner.add, merge, parts, size * per_edge)

    chunks, n_columns = runner.chunks_of(weights).ravel(), predictors.matrix.shape[1]
    slopes: np.ndarray | TaskResult = np.empty((0, *shape))
    if predictors.covariates.size:
        sums = summed(chunks, _cross_products, combat.merge_cross_products, n_columns)
        reference = predictors.take(is_reference)
        slopes = runner.add(combat.fit_slopes, sums, reference, cost=n_columns * per_edge)
        chunks = _chunks_after(runner, weights, slopes)
    size = 3 * predictors.n_batches
    moments = summed(chunks, _residual_moments, combat.merge_moments, size, slopes)
    return runner.add(combat.fit_model, moments, slopes, cost=size * per_edge)


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(stop - size, stop) for size, stop in zip(sizes, np.cumsum(sizes), strict=True)]


def _chunks_after(runner: DaskRunner, weights: da.Array, earlier: TaskResult) -> np.ndarray:
    if weights.numblocks[0] <= MOST_HELD_CHUNKS:
        return runner.chunks_of(weights).ravel()
    return runner.chunks_again(weights, earlier).ravel()


def _edges(chunk: np.ndarray) -> np.ndarray:
    """Return the upper triangles of ``(n, ..., V, V)`` matrices, as ``(n, layer, edge)``."""
    n_nodes = chunk.shape[-1]
    above_diagonal = np.flatnonzero(~np.tri(n_nodes, dtype=bool))
    flat = chunk.reshape(len(chunk), -1, n_nodes**2)
    return flat.take(above_diagonal, axis=-1).astype(float, copy=False)


def _cross_products(
    chunk: np.ndarray, is_reference: np.ndarray, predictors: Predictors
) -> combat.CrossProducts:
    return combat.cross_products(_edges(chunk)[is_reference], predictors.take(is_reference))


def _residual_moments(
    chunk: np.ndarray, is_reference: np.ndarray, predictors: Predictors, slopes: np.ndarray
) -> combat.Moments:
    edges = _edges(chunk)[is_reference]
    return combat.residual_moments(edges, predictors.take(is_reference), slopes)


def _harmonize_chunk(chunk: np.ndarray, predictors: Predictors, model: combat.Model) -> np.ndarray:
    edges = model.harmonized(_edges(chunk), predictors).reshape(*chunk.shape[:-2], -1)
    result = chunk.copy()
    first, second = np.triu_indices(chunk.shape[-1], 1)
    result[..., first, second] = result[..., second, first] = edges
    return result


def _harmonize_edges(
    weights: np.ndarray,
    place: Place,
    model: combat.Model,
    predictors: Predictors,
    shape: tuple[int, ...],
    dtype: np.dtype,
) -> None:
    """Harmonise, in place, some weights of graphs that have this ``shape`` and ``dtype``."""
    layer = np.ravel_multi_index(place.layer, shape[1:-2])
    # An edge's number in the upper triangle: the edges of all earlier rows, and then its own.
    edges = place.first * (2 * shape[-1] - place.first - 1) // 2 + place.second - place.first - 1
    fields = (values[..., layer, :].take(edges, axis=-1) for values in vars(model).values())
    harmonized = combat.Model(*fields).harmonized(weights, predictors.take(place.samples))
    weights[:] = harmonized.astype(dtype, copy=False)
