"""How often a test rejects the studies of one case, through the public functions."""

import warnings
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import partial

import dask
import numpy as np
import pandas as pd
import xarray as xr

import graphstats_dask as gs
from graphstats_dask.execution.threads import one_blas_thread
from tests.calibration.backgrounds import gaussian_at_median
from tests.calibration.cases import CASES

ALPHA = 0.05
# A p-value of at most 0.05 has that very level with these numbers of permutations.
PERMUTATIONS, CBT_PERMUTATIONS, CBT_REPEATS = 199, 19, 3
SUITED_TO = {"focal": "localize", "diffuse": "KTST"}


def pvalues(test, study, seed):
    """Return the p-value by which a user would judge the study, for each test of the same call."""
    ids = np.array([f"{i:04}" for i in range(len(study.table))], object)
    columns = {name: ("sample", column.to_numpy()) for name, column in study.table.items()}
    options = {"subject": None, "seed": seed, "n_permutations": PERMUTATIONS} | study.options
    graphs = partial(gs.as_connectomes, study.edges, **columns, sample=ids)
    points = study.edges if study.coordinates is None else study.coordinates
    coords = columns | {"sample": ids, "sample_2": ids}

    def kernel():
        values = xr.DataArray(gaussian_at_median(points), coords, ("sample", "sample_2"))
        # The bandwidth saw no label, which is all that the level of a hold-out needs.
        return gs.as_kernel(values) if "holdout" in options else values

    variables = {test: "pvalue"}
    if test in ("localize", "FDR"):
        result = gs.localize(graphs(), "tested", **options)
        variables = {"localize": "pvalue_global", "FDR": "pvalue_fdr"}
    elif test == "overall":
        result = gs.omnibus(graphs(), "tested", kernel=kernel(), **options)
        variables = {test: "pvalue_global"}
    elif test == "CBT":
        options |= {"n_permutations": CBT_PERMUTATIONS, "n_repeats": CBT_REPEATS}
        options |= {"class_weight": "balanced", "null": "single"} | study.cbt_options
        result = gs.cbt(kernel(), "tested", **options)
    elif test == "association":
        result = gs.association(kernel(), "tested", **options)
    else:
        result = gs.ktst(kernel(), "tested", pairwise=False, **options)
        variables = {"KTST": "pvalue", "spread": "spread_pvalue"}
    variables = {name: variable for name, variable in variables.items() if variable in result}
    found = dask.compute(*(result[name].data for name in variables.values()), scheduler="sync")
    return {name: np.nanmin(values) for name, values in zip(variables, found, strict=True)}


def with_effect(rng, test, study):
    """Return the study with an effect in its last group, or along its outcome.

    The effect shrinks as the study grows, so that powers can be compared down the table.
    """
    tested = study.table["tested"].to_numpy(float)
    marked = tested if test == "association" else (tested == tested.max()).astype(float)
    if "interaction" in study.options:
        other = study.table[study.options["interaction"]].to_numpy(float)
        main_effects = np.column_stack([np.ones(len(other)), marked, other])
        marked = marked * other - main_effects @ np.linalg.lstsq(main_effects, marked * other)[0]
    size = np.linalg.norm(marked - marked.mean())
    edges = study.edges.copy()
    if test == "NBS":  # Ten edges of the first node, with t about 4 each.
        edges[:, :10] += 4 * np.outer(marked / size, edges[:, :10].std(axis=0))
        return replace(study, edges=edges)
    if test in ("localize", "FDR"):  # Three edges that most people have, with t about 5 each.
        common = np.flatnonzero(np.mean(edges != 0, axis=0) >= 0.9)
        binary, counts = np.isin(edges, (0, 1)).all(), (edges % 1 == 0).all()
        for edge in rng.permutation(common)[:3]:
            if binary:
                edges[marked == 1, edge] = 0
            elif counts:
                edges[marked == 1, edge] *= 2.5
            else:
                edges[:, edge] += 5 * edges[:, edge].std() * marked / size
        return replace(study, edges=edges)

    points = edges if study.coordinates is None else study.coordinates
    points = points - points.mean(axis=0)
    if test == "spread":
        return replace(study, coordinates=points * (1 + 0.6 * marked / size)[:, None])
    # MMD²'s standard error goes with the root of the summed squared eigenvalues of the covariance.
    covariance_norm = np.linalg.norm(points.T @ points) / len(points)
    direction = rng.normal(size=points.shape[1])
    direction *= np.sqrt(6 * covariance_norm) / np.linalg.norm(direction)
    return replace(study, coordinates=points + np.outer(marked / size, direction))


def ignoring_the_design(test, study):
    options = {"equal_variance": True} if test in ("localize", "FDR") else {}
    return replace(study, options=options)


def rejections(case, tests, seeds, variant="null", cases=CASES):
    """Return whether each test rejects each study, or NaN where it refused the study.

    The variant is ``"null"``, ``"effect"``, or ``"naive"`` for a test that ignores the design.
    ``"focal"`` and ``"diffuse"`` give every test the effect that suits the edges, or the kernel.
    """
    rows = []
    with one_blas_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.GraphstatsWarning)
        for seed in seeds:
            rng = np.random.default_rng([seed, zlib.crc32(case.encode())])
            study, found = cases[case][1](rng), {}
            for test in tests:
                own = study
                if variant == "effect":
                    own = with_effect(rng, test, study)
                elif variant in SUITED_TO:
                    own = with_effect(np.random.default_rng(seed), SUITED_TO[variant], study)
                elif test in found:
                    continue
                elif variant == "naive":
                    own = ignoring_the_design(test, study)
                with suppress(gs.InputError):
                    new = pvalues(test, own, seed)
                    found |= {test: new[test]} if variant != "null" else new
            rows.append({test: float(p <= ALPHA) for test, p in found.items()})
    return pd.DataFrame(rows, columns=list(tests))
