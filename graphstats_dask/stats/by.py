"""The same analysis on each part of a study."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from graphstats_dask.attributes import portable
from graphstats_dask.design.columns import ColumnLike, SampleMetadata
from graphstats_dask.errors import InputError, format_list, warn
from graphstats_dask.graphs.validation import validate_kernel
from graphstats_dask.kernels.for_tests import kernel_for_test
from graphstats_dask.kernels.gram import GAP_PATTERN
from graphstats_dask.schema import PERMUTATION, SAMPLE
from graphstats_dask.stats.results import GROUP, family_wise, holm_corrected

# Attributes that differ between the parts, and so become variables.
PER_PART = ("n_samples", "n_subjects", "n_units", "n_permutations", "exact", "smallest_pvalue")


def by(
    graphs: xr.DataArray, column: ColumnLike, test: Callable[[xr.DataArray], xr.Dataset]
) -> xr.Dataset:
    """Run a test on each site, or each value of another column, as a study of its own.

    Parameters
    ----------
    graphs
        The whole study, as graphs or as a kernel.
    column
        A sample coordinate's name, or one value per sample.
    test
        Takes one part's graphs, builds its kernel and returns a lazy result. A part that it
        refuses is left out, with a warning.

    Returns
    -------
    xarray.Dataset
        The lazy results along a dimension of the column's name. ``pvalue_fwer`` is corrected
        across the parts too, by Holm's method. Shorter nulls are padded with NaN, and the folds of
        another part's samples with −1.

    Examples
    --------
    >>> import graphstats_dask as gs
    >>> result = gs.by(gs.datasets.cohort(), "site", lambda g: gs.ktst(gs.kernels.dce(g), "group"))
    >>> result.site.values.tolist(), result.group_size.values.tolist()
    (['north', 'south'], [[15, 15], [15, 15]])
    """
    table = SampleMetadata(graphs)
    split = table.measured("part", column)
    rows = np.flatnonzero(table.complete([split]))
    codes, names = split.take(rows).groups("covariates", len(rows) // 4)
    if GAP_PATTERN in graphs.coords:  # A kernel, which each part's test will check again.
        graphs = validate_kernel(graphs)
        patterns = graphs.coords.variables[GAP_PATTERN]
        graphs = kernel_for_test(graphs, rows).assign_coords({GAP_PATTERN: patterns})
    results, refusals = {}, {}
    for code, name in enumerate(names):
        try:
            results[name] = test(graphs.isel({SAMPLE: rows[codes == code]}))
        except InputError as error:
            refusals[name] = f"{split.name} {name}: {error}"
    if not results:
        first_refusal = next(iter(refusals.values()), split.name)
        raise InputError(f"No part could be tested. For {first_refusal}")
    for refusal in refusals.values():
        warn(f"No test for {refusal}")
    attrs = {
        "by": split.name,
        "refused": list(refusals.values()),
        "other_methods": _other_methods(results),
    }
    return _joined(results, split.name).assign_attrs(portable(attrs))


def _other_methods(results: dict[str, xr.Dataset]) -> dict[str, str]:
    """Return the statistic and the null of each part that had others than the first part."""
    methods = {}
    for name, result in results.items():
        attrs = result.attrs
        methods[name] = f"{attrs['statistic_name']} with {attrs['resampling']}"
        if attrs.get("paired"):
            methods[name] = f"paired {methods[name]}"
        if attrs.get("n_leading_features"):
            methods[name] += ", by a simplified fit"
        if levels := attrs.get("interaction_levels"):
            methods[name] += f", over {attrs['interaction']} {format_list(levels)}"
    first = next(iter(methods.values()))
    return {name: method for name, method in methods.items() if method != first}


def _joined(results: dict[str, xr.Dataset], dim: str) -> xr.Dataset:
    """Return the parts' results along a new dimension, corrected across it."""
    first = next(iter(results.values()))
    if "by" in first.attrs or "null_distribution" not in first:
        raise InputError(
            "by takes a function that returns one test. To split twice, join the columns."
        )
    _check_same_kernels(results)
    if dim in first.variables or dim in first.dims:
        dim = f"by_{dim}"
    longest = max(result.sizes[PERMUTATION] for result in results.values())
    parts = [_as_part(result, longest) for result in results.values()]
    codes = ["outer_fold", "inner_fold"]
    if first.attrs["method"] == "cbt":
        codes += ["observed", "prediction"]
    joined = xr.concat(
        parts,
        dim,
        data_vars="all",
        coords="minimal",
        compat="override",
        join="outer",
        fill_value=dict.fromkeys(codes, -1) | {"group_size": 0},
    )
    joined.coords[dim] = np.array(list(results), object)
    joined["pvalue_fwer"], joined["pvalue_global"] = holm_corrected(family_wise(joined))
    if "pairwise_pvalue" in joined:
        joined["pairwise_pvalue_fwer"] = holm_corrected(joined.variables["pairwise_pvalue_fwer"])[0]
    every = [result.attrs for result in results.values()]
    not_shared = (*PER_PART, "group_sizes", "held_out_sizes", "reference")
    joined.attrs = {key: value for key, value in first.attrs.items() if key not in not_shared}
    joined.attrs["left_out"] = sorted(sample for attrs in every for sample in attrs["left_out"])
    incomplete = {name for attrs in every for name in attrs.get("incomplete_columns", ())}
    joined.attrs["incomplete_columns"] = sorted(incomplete)
    return joined.chunk(-1).assign_coords(joined.coords)


def _check_same_kernels(results: dict[str, xr.Dataset]) -> None:
    """Refuse parts for which ``kernels.auto`` chose differently. A result has one kernel."""
    kernels = {}
    for part, result in results.items():
        names = result["kernel"].values if "kernel" in result.coords else result.attrs.get("kernel")
        kernels[part] = format_list(np.ravel(np.array(names)), most=1000)
    if len(set(kernels.values())) > 1:
        each = "; ".join(f"{part}: {names}" for part, names in kernels.items())
        raise InputError(
            f"The parts got different kernels ({each}), because their weights differ in kind. "
            "Name one kernel for all (--kernel)."
        )


def _as_part(result: xr.Dataset, n_permutations: int) -> xr.Dataset:
    """Return the result with its own attributes as variables, and its nulls padded to this size."""
    own: dict[Any, Any] = {name: result.attrs[name] for name in PER_PART}
    own["exact"] = bool(own["exact"])
    if sizes := result.attrs["group_sizes"]:
        groups = np.array(list(sizes), object)
        own["group_size"] = xr.DataArray(list(sizes.values()), {GROUP: groups})
    padding = {PERMUTATION: (0, n_permutations - result.sizes[PERMUTATION])}
    own |= {name: null.pad(padding) for name, null in result.items() if PERMUTATION in null.dims}
    return result.drop_dims(PERMUTATION).drop_vars("pvalue_global", errors="ignore").assign(own)
