"""Studies in which the labels have no effect of their own. Each takes a random generator."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import graphstats_dask as gs
from tests.calibration.backgrounds import abide, cni, mlsp, white_matter

N_EDGES = 66  # of a simulated graph, which has 12 nodes
PATTERN = (np.arange(N_EDGES) < 11).astype(float)  # A confounder moves the first node's edges.


@dataclass
class Study:
    table: pd.DataFrame  # with the column "tested"
    edges: np.ndarray
    coordinates: np.ndarray | None = None  # what the kernel compares, if not the edges
    options: dict = field(default_factory=dict)  # the design, as every test takes it
    cbt_options: dict = field(default_factory=dict)


def standard(values):
    values = np.asarray(values, float)
    return (values - values.mean()) / values.std()


def draw_labels(rng, risk, share, fewest=8):
    """Return labels whose log-odds rise with ``risk``, and of which this share is 1."""
    offset = brentq(lambda offset: expit(risk + offset).mean() - share, -100, 100)
    while True:
        labels = (rng.random(len(risk)) < expit(risk + offset)).astype(int)
        if fewest <= labels.sum() <= len(labels) - fewest:
            return labels


# Real graphs and real covariates, with labels that are drawn from the covariates alone


def real_confounders(rng, n, covariates, share=0.25, source=abide, site=None, **cbt_options):
    table, edges, coordinates = source().draw(rng, n)
    numbers = table.apply(lambda c: c if c.dtype.kind in "if" else pd.factorize(c, sort=True)[0])
    risk = 1.5 * sum((standard(numbers[name]) for name in covariates), np.zeros(n))
    options = {"covariates": list(covariates)}
    if site:
        risk += rng.normal(size=8)[numbers["site"]]
        table["site"] = numbers["site"] + 1
        options[site] = [*options.get(site, []), "site"]
    table["tested"] = draw_labels(rng, risk, share)
    table["held"] = np.arange(n) % 2
    return Study(table, edges, coordinates, options, cbt_options)


def heavy_tailed_outcome(rng, n, covariates):
    study = real_confounders(rng, n, covariates)
    score = sum(standard(study.table[name]) for name in covariates)
    study.table["tested"] = np.exp(0.5 * score + rng.normal(size=n))
    return study


def square_and_product(table):
    """Return a risk with a square and a product of two covariates, which are both skewed."""
    age, motion = standard(table.age), standard(table.motion)
    return 1.5 * standard(age**2) + age * motion


def nonlinear_risk(rng, n, as_score=False):
    study = real_confounders(rng, n, BOTH, source=logarithms)
    risk = square_and_product(study.table)
    study.table["tested"] = risk + rng.normal(size=n) if as_score else draw_labels(rng, risk, 0.35)
    return study


def slope_by_site(rng, n):
    """Motion raises the score at some sites, and lowers it at others."""
    study = real_confounders(rng, n, BOTH, source=logarithms, site="strata")
    slopes = rng.normal(size=9)[study.table.site]
    study.table["tested"] = slopes * standard(study.table.motion) + rng.normal(size=n)
    return study


def many_sites(rng):
    """Each real site is split into its younger and older half, and the 16 are coded at random."""
    study = real_confounders(rng, 160, [])
    table = study.table
    older = table.age > table.groupby("site").age.transform("median")
    table["code"] = rng.permutation(16)[2 * pd.factorize(table.site)[0] + older]
    table["tested"] = draw_labels(rng, 0.8 * rng.normal(size=16)[table.code], 0.4)
    table["years"] = table.age.round()
    study.options["covariates"] = ["code", "years"]
    return study


def unequal_groups(rng, source, sizes, spread=1.0):
    """The first group's edges vary ``spread`` times as much about the same mean."""
    table, edges, coordinates = source().draw(rng, sum(sizes))
    table["tested"] = np.repeat(np.arange(len(sizes))[::-1], sizes)
    present = np.ma.masked_equal(edges, 0)
    mean = present.mean(axis=0) if source is white_matter else 0
    edges[: sizes[0]] = (mean + spread * (present[: sizes[0]] - mean)).filled(0)
    return Study(table, edges, coordinates)


# Repeated scans and relatives, each a sum of real graphs that are drawn for it


def shared_noise(rng, table, parts, **options):
    """``parts`` has pairs of a variance, and codes that are equal for the scans that share it."""
    codes = [pd.factorize(np.asarray(shared))[0] for _, shared in parts]
    _, edges, coordinates = abide().draw(rng, sum(own.max() + 1 for own in codes))
    mixing = np.hstack(
        [
            np.sqrt(share) * np.eye(own.max() + 1)[own]
            for (share, _), own in zip(parts, codes, strict=True)
        ]
    )
    return Study(table, mixing @ edges, mixing @ coordinates, options)


def scans_of(n_scans):
    """Return a table with a row for each scan of each person."""
    person = np.repeat(np.arange(len(n_scans)), n_scans)
    turn = np.concatenate([np.arange(n) for n in n_scans])
    return pd.DataFrame({"person": person, "turn": turn})


def shifted(rng, study, amount):
    """Move each scan's graph along one of the background's own patterns."""
    for values in (study.edges, study.coordinates):
        values += np.outer(amount, values[rng.integers(len(values))]) / 2
    return study


def several_scans(rng, two_sites=False):
    table = scans_of(rng.integers(1, 4, 50))
    age, home = rng.normal(size=50), rng.integers(0, 2, 50)
    table["tested"] = draw_labels(rng, two_sites * (age + 2 * home), 0.35)[table.person]
    study = shared_noise(rng, table, [(0.6, table.person), (0.4, table.index)], subject="person")
    if two_sites:  # Everyone's second scan is at the other site.
        table["site"] = home[table.person] ^ (table.turn == 1)
        table["age"] = age[table.person]
        study.options |= {"strata": "site", "covariates": "age"}
        shifted(rng, shifted(rng, study, 2 * table.site), table.age)
    return study


def runs(rng, n_runs=(2, 2), lost=0.0):
    """Runs of one condition share their session's noise."""
    table = scans_of([sum(n_runs)] * 20)
    table["tested"] = (table.turn >= n_runs[0]).astype(int)
    session = 2 * table.person + table.tested
    table = table[~session.duplicated() | (rng.random(len(table)) >= lost)].reset_index(drop=True)
    parts = [(0.4, table.person), (0.4, 2 * table.person + table.tested), (0.2, table.index)]
    return shared_noise(rng, table, parts, subject="person")


def visits(rng, months, dropouts=0.0, n_people=24):
    """Visits within a month of the first share most of its noise. Those who drop out differ."""
    leaves = rng.random(n_people) < dropouts
    table = scans_of(np.where(leaves, rng.integers(1, len(months), n_people), len(months)))
    month = np.array(months)[table.turn]
    table["tested"] = table.turn
    period = 100 * table.person + np.where(month <= 1, 0, month)
    parts = [(0.3, table.person), (0.63, period), (0.07, table.index)]
    study = shared_noise(rng, table, parts, subject="person")
    return shifted(rng, study, 2 * leaves[table.person])


def motion_in_pairs(rng):
    """People move more in the second condition, and only motion shows in the graphs."""
    study = runs(rng, (1, 1))
    table = study.table
    table["motion"] = np.exp(
        0.4 * (rng.normal(0.7 * table.tested) + rng.normal(size=20)[table.person])
    )
    study.options["covariates"] = "motion"
    return shifted(rng, study, 2 * np.log(table.motion))


def longitudinal_score(rng):
    """A score that drifts over uneven visits, as the graphs do, but independently of them."""
    study = visits(rng, (0, 1, 12), dropouts=0.3)
    drift = rng.normal(size=(24, 3)) * [1, 0.2, 1]
    study.table["tested"] = drift.cumsum(axis=1)[study.table.person, study.table.turn]
    return study


def twins(rng, n_scans=1, with_age=False, as_subject=False):
    """Twins, some of them identical and some with a sibling. The label runs in families too."""
    people = scans_of(rng.choice([1, 2, 2, 3], 30)).rename(columns={"person": "family"})
    identical = (rng.random(30) < 0.5)[people.family] & (people.turn < 2)
    people["genes"] = 10 * people.family + np.where(identical, 0, people.turn)
    people["age"] = rng.normal(size=30)[people.family] + 0.5 * (people.turn == 2)
    risk = rng.normal(size=30)[people.family] + rng.normal(size=300)[people.genes]
    people["tested"] = draw_labels(rng, 2 * risk + 2 * with_age * people.age, 0.4, fewest=16)
    table = people.loc[people.index.repeat(n_scans)].reset_index(names="person")
    parts = [(0.35, table.family), (0.35, table.genes), (0.2, table.person), (0.1, table.index)]
    units = {"subject": "family"} if as_subject else {"subject": "person", "family": "family"}
    study = shared_noise(rng, table, parts, **units)
    if with_age:
        study.options["covariates"] = "age"
        shifted(rng, study, table.age)
    return study


def trios(rng):
    """In each family, identical twins share one label and their sibling has the other."""
    table = scans_of([3] * 20).rename(columns={"person": "family"})
    table["tested"] = (table.turn == 2).astype(int)
    parts = [(0.2, table.family), (0.7, 2 * table.family + table.tested), (0.1, table.index)]
    return shared_noise(rng, table, parts, family="family")


def change_with_age(rng):
    """Older people change more between two visits, and the gap between them is random."""
    study = runs(rng, (1, 1))
    table, age = study.table, rng.normal(size=20)
    table["visit"] = table.tested
    table["tested"] = draw_labels(rng, 2 * age, 0.5, fewest=5)[table.person]
    table["age"] = 40 + 10 * age[table.person] + table.visit * rng.uniform(1, 2, 20)[table.person]
    shifted(rng, study, 3 * table.visit * age[table.person])
    columns = {name: column.to_numpy() for name, column in table.items()}
    changes = gs.subject_difference(
        gs.as_connectomes(study.edges, **columns), "visit", 1, 0, "person"
    )
    table = pd.DataFrame({name: changes[name].to_numpy() for name in ("tested", "age")})
    edges, coordinates = (x[1::2] - x[::2] for x in (study.edges, study.coordinates))
    return Study(table, edges, coordinates, {"covariates": "age"})


# Simulated graphs


def simulated(rng, n, n_covariates=1, shape="linear", share=0.2):
    values = rng.normal(size=(n, n_covariates))
    risk, noise = values.sum(axis=1) / np.sqrt(n_covariates), rng.normal(size=(n, N_EDGES))
    effect = risk
    if shape == "skewed":
        values = np.exp(values)
    elif shape == "U-shaped":
        risk = effect = standard(values[:, 0] ** 2)
    elif shape == "step":
        risk = effect = standard(values[:, 0] > 0.5)
    elif shape == "product":
        risk = effect = risk + values[:, 0] * values[:, 1]
    elif shape == "noisier":
        noise *= np.exp(0.3 * risk)[:, None]
    table = pd.DataFrame(values).add_prefix("covariate ")
    options = {"covariates": list(table)}
    table["tested"] = draw_labels(rng, 1.5 * risk, share)
    return Study(table, noise + np.outer(effect, PATTERN), options=options)


def simulated_outcome(rng, n, n_covariates):
    study = simulated(rng, n, n_covariates, "noisier")
    score = standard(study.table[study.options["covariates"]].sum(axis=1))
    study.table["tested"] = score + np.exp(0.3 * score) * rng.standard_t(3, n)
    return study


def streamlines(rng, sizes=(15, 45), binary=False):
    """Most edges are absent in most people, and the rest span orders of magnitude."""
    typical = np.exp(rng.normal(-1, 3, 780))
    counts = rng.poisson(typical * np.exp(0.8 * rng.normal(size=(sum(sizes), 780))))
    table = pd.DataFrame({"tested": np.repeat([1, 0], sizes)})
    edges = (counts > 0 if binary else counts).astype(float)
    return Study(table, edges, np.log1p(edges))


logarithms = partial(abide, True)
BOTH = ("motion", "age")
RIDGE = {"classifier": "ridge", "null": "adaptive", "class_weight": "auto"}
ALL, FAST = ("KTST", "spread", "localize", "CBT"), ("KTST", "spread", "localize")
KERNEL, EDGES, SCORE = ("KTST", "spread"), ("localize",), ("association",)


def case(tests, function, *args, **options):
    return tests, lambda rng: function(rng, *args, **options)


def adaptive(function, *args, **options):
    """Return a case for CBT's defaults, with enough repeats for permutations to stop early."""
    cbt_options = {"null": "adaptive", "n_repeats": 8, "class_weight": "auto"}
    return ["CBT"], lambda rng: replace(function(rng, *args, **options), cbt_options=cbt_options)


CASES = {
    "ABIDE, motion, N = 200": case(ALL, real_confounders, 200, ["motion"], 0.5),
    "ABIDE, motion, N = 430": case(FAST, real_confounders, 430, ["motion"], 0.5),
    "ABIDE, motion and age, N = 30": case(ALL, real_confounders, 30, BOTH, 0.35),
    "ABIDE, motion and age, N = 430": case(ALL, real_confounders, 430, BOTH),
    "ABIDE logarithms, motion and age, N = 60": case(
        ALL, real_confounders, 60, BOTH, source=logarithms
    ),
    "ABIDE, sites, motion and age, N = 150": case(ALL, real_confounders, 150, BOTH, site="strata"),
    "ABIDE, sites coded 1 to 8, N = 80": case(
        ALL, real_confounders, 80, [], 0.4, site="covariates"
    ),
    "ABIDE, 16 coded sites and age in years, N = 160": case(ALL, many_sites),
    "ABIDE, motion and age, hold-out, N = 200": case(
        ["CBT"], real_confounders, 200, BOTH, 0.35, holdout={"held": 1}
    ),
    "ABIDE, motion and age, repeated null, N = 80": case(
        ["CBT"], real_confounders, 80, BOTH, 0.35, null="repeated"
    ),
    "ABIDE, heavy-tailed score, N = 40": case(SCORE, heavy_tailed_outcome, 40, []),
    "ABIDE, the same from motion and age, N = 40": case(SCORE, heavy_tailed_outcome, 40, BOTH),
    "ABIDE, the same, N = 430": case(SCORE, heavy_tailed_outcome, 430, BOTH),
    "ABIDE, age² and age × motion, N = 200": case(ALL, nonlinear_risk, 200),
    "ABIDE, a score from age² and age × motion, N = 60": case(SCORE, nonlinear_risk, 60, True),
    "ABIDE, a score from age² and age × motion, N = 200": case(SCORE, nonlinear_risk, 200, True),
    "ABIDE, a score from age² and age × motion, N = 430": case(SCORE, nonlinear_risk, 430, True),
    "ABIDE, a score from motion × site, N = 200": case(SCORE, slope_by_site, 200),
    "CNI, sex, age and IQ, N = 120": case(
        ALL, real_confounders, 120, ["sex", "age", "iq"], source=cni
    ),
    "MLSP, 20 and 60": case([*ALL, "FDR"], unequal_groups, mlsp, (20, 60)),
    "MLSP, 20 with 1.2 times the SD": case(EDGES, unequal_groups, mlsp, (20, 60), 1.2),
    "MLSP, 20 with 1.5 times the SD": case([*EDGES, "FDR"], unequal_groups, mlsp, (20, 60), 1.5),
    "MLSP, 12, 24 and 48; 12 with 1.5 times the SD": case(
        EDGES, unequal_groups, mlsp, (12, 24, 48), 1.5
    ),
    "MS white matter, 18 and 125": case(ALL, unequal_groups, white_matter, (18, 125)),
    "MS white matter, 18 with 1.5 times the SD": case(
        EDGES, unequal_groups, white_matter, (18, 125), 1.5
    ),
    "Paired": case(ALL, runs, (1, 1)),
    "Paired, with drop-outs": case(ALL, visits, (0, 12), 0.3),
    "Paired, with motion": case(ALL, motion_in_pairs),
    "Paired, 2 runs each": case(ALL, runs),
    "Paired, some runs lost": case(ALL, runs, lost=0.4),
    "Paired, always 2 runs and 1": case(("KTST", "localize"), runs, (2, 1)),
    "Visits at 0, 1 and 12 months": case(ALL, visits, (0, 1, 12)),
    "Four such visits, with drop-outs": case(ALL, visits, (0, 1, 12, 24), 0.4),
    "A score at each of three visits": case(SCORE, longitudinal_score),
    "1 to 3 scans each": case(ALL, several_scans),
    "The same at two sites, with age": case(ALL, several_scans, two_sites=True),
    "Twins and siblings": case(ALL, twins),
    "The same with 2 scans each, and age": case(ALL, twins, 2, with_age=True),
    "The same families given as subject": case(ALL, twins, as_subject=True),
    "Identical twins against their sibling": case(ALL, trios),
    "Change between visits, with age": case(FAST, change_with_age),
    "Simulated, linear age, N = 200": case(FAST, simulated, 200),
    "Simulated, linear age, N = 1,000": case(FAST, simulated, 1000),
    "Simulated, three covariates, N = 1,000": case(FAST, simulated, 1000, 3),
    "Simulated, two skewed covariates, N = 2,000": case(FAST, simulated, 2000, 2, "skewed"),
    "Simulated, two skewed covariates, N = 600": case(["CBT"], simulated, 600, 2, "skewed"),
    "Simulated, U-shaped effect, N = 100": case(ALL, simulated, 100, 3, "U-shaped", 0.3),
    "Simulated, a step, N = 600": case(FAST, simulated, 600, 1, "step"),
    "Simulated, a product of two, N = 300": case(FAST, simulated, 300, 2, "product"),
    "Simulated, motion adds noise, N = 600": case(FAST, simulated, 600, 1, "noisier"),
    "Simulated, heavy-tailed score, N = 1,000": case(SCORE, simulated_outcome, 1000, 2),
    "Streamline counts, 15 and 45": case(("KTST", "localize", "FDR"), streamlines),
    "Binary graphs, 10 and 10": case(EDGES, streamlines, (10, 10), binary=True),
    "Default kernel: ABIDE logarithms, sites, motion and age, N = 150": case(
        KERNEL, real_confounders, 150, BOTH, source=logarithms, site="strata"
    ),
    "Default kernel: ABIDE logarithms, motion and age, N = 430": case(
        KERNEL, real_confounders, 430, BOTH, source=logarithms
    ),
    "Default kernel: MS white matter scaled, 18 and 125": case(
        KERNEL, unequal_groups, partial(white_matter, True), (18, 125)
    ),
    "Tangent kernel: CNI, sex, age and IQ, N = 120": case(
        KERNEL, real_confounders, 120, ["sex", "age", "iq"], source=partial(cni, True)
    ),
    "Adaptive null: MLSP, 15 and 45": adaptive(unequal_groups, mlsp, (15, 45)),
    "Adaptive null: ABIDE logarithms, motion and age, N = 60": adaptive(
        real_confounders, 60, BOTH, 0.35, source=logarithms
    ),
    "Ridge classifier: ABIDE logarithms, motion and age, N = 60": case(
        ["CBT"], real_confounders, 60, BOTH, 0.35, logarithms, **RIDGE
    ),
    "Adaptive null: paired, with motion": adaptive(motion_in_pairs),
    "Adaptive null: twins and siblings, with age": adaptive(twins, with_age=True),
}
