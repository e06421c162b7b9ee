"""How often `predict`, and `cbt` with left-out sites, reject studies of confounded real graphs.

The outcome comes from the people's real site, age and motion, which all show in their graphs, and
from noise. So the graphs add nothing to those columns. To save time, one draw of people mostly
serves several studies, each with noise of its own.
"""

import warnings
import zlib
from functools import partial
from itertools import count

import numpy as np
import xarray as xr

import graphstats_dask as gs
from graphstats_dask.execution.threads import one_blas_thread
from tests.calibration.backgrounds import abide, gaussian_at_median
from tests.calibration.cases import (
    BOTH,
    Study,
    draw_labels,
    logarithms,
    longitudinal_score,
    square_and_product,
    standard,
    twins,
)

ALPHA = 0.05
PERMUTATIONS, CBT_PERMUTATIONS, REPEATS = 99, 19, 1
STUDIES = [f"study {number}" for number in range(10)]  # the columns of one draw of people


def confounded(rng, n, covariates=BOTH, shape="linear", source=abide, **options):
    """Sites differ in their mean and their spread, if the options name them."""
    table, edges, coordinates = source().draw(rng, n)
    risk = sum((standard(table[name]) for name in covariates), np.zeros(n))
    noise = rng.normal(size=(len(STUDIES), n))
    if shape == "skewed":
        risk, noise = 0, np.exp(0.5 * risk + noise)
    elif shape == "curved":  # Children and adults differ from teenagers, and motion adds noise.
        age, motion = (standard(np.log(table[name])) for name in ("age", "motion"))
        risk = 1.5 * standard(age**2) + motion + 0.5 * age * motion
        noise *= np.exp(0.4 * motion)
    elif shape == "product":
        risk = square_and_product(table)
    elif shape == "step":
        risk = 2.0 * (table.age.to_numpy() > 14) + 2.0 * (table.motion.to_numpy() > 0.1)
    if "strata" in options or "folds" in options:
        sizes = table.groupby("site").site.transform("size")
        table["site"] = table.site.where(sizes >= 6, table.site.mode()[0])
        site = table.site.factorize()[0]
        risk, noise = risk + rng.normal(size=8)[site], noise * rng.uniform(0.7, 1.4, 8)[site]
    table[STUDIES], table["held"] = (risk + noise).T, np.arange(n) % 2
    options |= {"covariates": list(covariates), "outcome": STUDIES}
    return Study(table, edges, coordinates, options)


def diagnosis_by_site(rng, n, covariates):
    while True:
        study = confounded(rng, n, covariates, folds="site")
        table = study.table
        table["tested"] = draw_labels(rng, 0.8 * standard(table[STUDIES[0]]), 0.5)
        del study.options["outcome"]
        if table.groupby("site").tested.nunique().min() == 2:
            return study


def score_of_twins(rng, with_age):
    """The score runs in families as the graphs do. Everyone has two scans."""
    study = twins(rng, 2, with_age)
    table = study.table
    for column in STUDIES:
        parts = (rng.normal(size=300)[table[name]] for name in ("family", "genes", "person"))
        table[column] = sum(parts) + 2 * with_age * table.age
    study.options["outcome"] = STUDIES
    return study


def several_outcomes(rng, covariates):
    """Four outcomes that correlate, each missing in another tenth of the people."""
    study = confounded(rng, 80, covariates)
    names = [f"outcome {number}" for number in range(4)]
    for name in names:
        values = study.table[STUDIES[0]] + 0.5 * rng.normal(size=80)
        study.table[name] = values.where(rng.random(80) > 0.1)
    study.options["outcome"] = names
    return study


def case(function, *args, **options):
    return lambda rng: function(rng, *args, **options)


CASES = {
    "Skewed score, no covariates, N = 40": case(confounded, 40, (), "skewed"),
    "Motion and age, N = 40": case(confounded, 40),
    "Motion and age, skewed, N = 100": case(confounded, 100, shape="skewed"),
    "Motion and age, curved, N = 60": case(confounded, 60, shape="curved"),
    "Motion and age, curved, N = 430": case(confounded, 430, shape="curved"),
    "The same on logarithms, N = 200": case(confounded, 200, shape="curved", source=logarithms),
    "Age² and age × motion, N = 200": case(confounded, 200, shape="product", source=logarithms),
    "Motion and age, steps, N = 200": case(confounded, 200, shape="step"),
    "Sites as strata, motion and age, N = 150": case(
        confounded, 150, shape="curved", strata="site"
    ),
    "Sites left out, N = 120": case(confounded, 120, (), folds="site"),
    "Sites left out, motion and age, N = 200": case(confounded, 200, shape="curved", folds="site"),
    "The same with sites as strata, N = 120": case(
        confounded, 120, shape="curved", folds="site", strata="site"
    ),
    "Hold-out, motion and age, N = 200": case(confounded, 200, shape="curved", holdout={"held": 1}),
    "Twins with 2 scans each": case(score_of_twins, False),
    "Twins with 2 scans each, and age": case(score_of_twins, True),
    "A score at each of three visits": case(longitudinal_score),
    "Four outcomes with gaps": case(several_outcomes, ()),
    "Four outcomes with gaps, motion and age": case(several_outcomes, BOTH),
    "CBT, sites left out, N = 120": case(diagnosis_by_site, 120, ()),
    "CBT, sites left out, motion and age, N = 120": case(diagnosis_by_site, 120, BOTH),
}


def pvalues(name, study, seed):
    """Return one p-value for each study of a draw."""
    ids = np.array([f"{i:04}" for i in range(len(study.table))], object)
    columns = {key: ("sample", column.to_numpy()) for key, column in study.table.items()}
    coords = columns | {"sample": ids, "sample_2": ids}
    kernel = xr.DataArray(gaussian_at_median(study.coordinates), coords, ("sample", "sample_2"))
    options = {"subject": None, "seed": seed, "n_repeats": REPEATS} | study.options
    if "holdout" in options:  # The bandwidth saw no outcome, which is all that the level needs.
        kernel = gs.as_kernel(kernel)
    test = partial(gs.predict, n_permutations=PERMUTATIONS)
    if name.startswith("CBT"):
        test = partial(gs.cbt, n_permutations=CBT_PERMUTATIONS)
    outcome = options.pop("outcome", "tested")
    result = test(kernel, outcome, **options)
    is_family = isinstance(outcome, list) and outcome != STUDIES
    return result["pvalue_global" if is_family else "pvalue"].data.compute(scheduler="sync").ravel()


def rejection_rate(name, n_studies, first_seed=0, naive=False):
    """Return the share of studies with p ≤ 0.05. A ``naive`` analysis ignores the design."""
    found, seeds = [], count(first_seed)
    with one_blas_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.GraphstatsWarning)
        while len(found) < n_studies:
            seed = next(seeds)
            study = CASES[name](np.random.default_rng([seed, zlib.crc32(name.encode())]))
            if naive:
                study.options = {"outcome": study.options.get("outcome", "tested")}
            found.extend(pvalues(name, study, seed))
    return np.mean(np.array(found) <= ALPHA)
