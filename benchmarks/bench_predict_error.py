"""How far the conjugate gradients of a large study lie from eigendecompositions, on smaller ones.

The first row of each study gives both methods the same penalties and inner folds, so it measures
the solver alone. The second leaves each at its defaults, so generalised cross-validation tunes one.
"""

from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import xarray as xr

import graphstats_dask as gs
from benchmarks.harness import Row
from graphstats_dask.numerics.ridge import RELATIVE_ALPHAS
from graphstats_dask.stats.predict import iterative, simplified
from tests.calibration.backgrounds import DATA, abide, gaussian_at_median


def by_both_methods(kernel: xr.DataArray, outcome: np.ndarray, **options) -> list[xr.Dataset]:
    """Return the results of conjugate gradients and of eigendecompositions."""
    # The test gets as large a share of leading features as in the smallest study that it is for.
    results, n_leading = [], simplified.N_LEADING * len(kernel) // iterative.MOST_DIRECT_SAMPLES
    for most_direct in (0, len(kernel)):
        with (
            patch.object(iterative, "MOST_DIRECT_SAMPLES", most_direct),
            patch.object(simplified, "N_LEADING", n_leading),
        ):
            results.append(gs.predict(kernel, outcome, n_repeats=1, **options).compute())
    return results


def rows_for(name: str, kernel: xr.DataArray, outcome: np.ndarray, **design) -> Iterator[Row]:
    alphas = RELATIVE_ALPHAS * (kernel.values.diagonal().mean() - kernel.values.mean())
    same = {"alpha": alphas, "family": np.arange(len(kernel)) // 2, "n_permutations": 1}
    ours, exact = by_both_methods(kernel, outcome, **same, **design)
    error = float(abs(ours.prediction - exact.prediction).max() / outcome.std())
    detail = f"r = {exact.statistic:.3f}, off by {abs(ours.statistic - exact.statistic):.0e}"
    yield Row(name, "largest error of a prediction", error, 1e-3, detail, " SD", at_most=True)

    ours, exact = by_both_methods(kernel, outcome, n_permutations=99, **design)
    z = [(own.tested_statistic - own.chance) / own.null_distribution.std() for own in (ours, exact)]
    agreement = np.corrcoef(ours.null_distribution, exact.null_distribution)[0, 1]
    detail = (
        f"r = {ours.statistic:.3f} against {exact.statistic:.3f}; tested r = "
        f"{ours.tested_statistic:.3f}, z = {z[0]:.1f} against {z[1]:.1f}; the nulls correlate "
        f"{agreement:.2f}"
    )
    loss = float(exact.statistic - ours.statistic)
    yield Row(name, "loss of r with the defaults", loss, 0.01, detail, "", at_most=True)


def rows() -> Iterator[Row]:
    for name, logarithm in [("DCE", False), ("log-Euclidean", True)] if DATA.exists() else []:
        study = abide(logarithm)
        kernel = gs.as_kernel(gaussian_at_median(study.coordinates))
        age, motion, site = (study.table[own].to_numpy() for own in ("age", "motion", "site"))
        yield from rows_for(f"ABIDE, {name}, age", kernel, age)
        adjusted = {"strata": site, "covariates": age}
        yield from rows_for(
            f"ABIDE, {name}, motion beyond age and site", kernel, motion, **adjusted
        )

    graphs = gs.datasets.cohort(2000, 60)
    kernel = gs.as_kernel(gs.kernels.log_euclidean(graphs).values)
    yield from rows_for("2,000 simulated, log-Euclidean, age", kernel, graphs.age.values)
    # A score that is spread over all edges, of which a low-rank kernel would lose most.
    features = gs.estimators.LogEuclidean(base="linear").fit(graphs.values).features_
    rng = np.random.default_rng(0)
    score = features @ rng.normal(size=features.shape[1])
    score = score / score.std() + 0.5 * rng.normal(size=len(score))
    yield from rows_for("2,000 simulated, log-Euclidean, a score of all edges", kernel, score)
