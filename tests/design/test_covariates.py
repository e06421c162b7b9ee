import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphstats_dask as gs
from graphstats_dask.design.design import Design


def left_over(design, values):
    """The share of the values' variance that the design's nuisance does not take out."""
    return design.model.residuals(values[:, None].astype(float)).var() / values.var()


@pytest.mark.parametrize("test", [gs.ktst, gs.cbt, gs.localize])
def test_sites_coded_as_numbers_are_adjusted_for_as_sites_named_in_text(test):
    graphs = gs.datasets.cohort(50, 8)
    data, site = graphs if test is gs.localize else gs.kernels.dce(graphs), np.arange(50) % 5 + 1
    coded, named = (
        test(data, "group", covariates=values, n_permutations=40).compute()
        for values in (site, [f"site {code}" for code in site])
    )
    np.testing.assert_allclose(coded.statistic, named.statistic, atol=1e-9)
    np.testing.assert_allclose(coded.pvalue, named.pvalue)


@given(st.integers(0, 2**32), st.floats(-6, 6), st.floats(-1000, 1000))
def test_a_covariates_unit_and_sign_change_nothing(seed, exponent, offset):
    rng = np.random.default_rng(seed)
    kernel, motion = gs.kernels.dce(gs.datasets.cohort(40, 6)), rng.gamma(2, size=40)
    first, second = (
        gs.ktst(kernel, "group", covariates={"motion": own, "age": "age"}, n_permutations=20)
        for own in (motion, -(10**exponent) * (motion + offset))
    )
    np.testing.assert_allclose(first.null_distribution, second.null_distribution, atol=1e-8)


@pytest.mark.parametrize("shape", [np.log, np.sqrt, lambda x: np.abs(np.log(x)), np.tanh])
def test_a_large_study_takes_out_curved_effects_of_a_skewed_covariate(shape):
    motion = np.exp(np.random.default_rng(0).normal(size=1000))
    design = Design.of(np.arange(1000) % 2, covariates=motion)
    assert left_over(design, shape(motion)) < 0.02


@pytest.mark.parametrize("term", ["square", "product", "slope of one sex", "slope of one site"])
def test_terms_of_skewed_covariates_on_their_own_scale_are_taken_out_whole(term):
    rng = np.random.default_rng(0)
    (age, motion), sex, site = np.exp(rng.normal(size=(2, 300))), *rng.integers(0, 2, (2, 300))
    risk = {
        "square": age**2,
        "product": age * motion,
        "slope of one sex": sex * motion,
        "slope of one site": site * motion,
    }[term]
    score = 3 * risk / risk.std() + rng.normal(size=300)
    covariates = np.column_stack([age, motion, sex])
    design = Design.of(score, stratum=site, covariates=covariates, continuous=True)
    assert left_over(design, risk) < 1e-12


def test_a_small_study_spends_columns_only_on_what_predicts_the_labels():
    noise = np.random.default_rng(0).normal(size=(50, 4))
    assert Design.of(np.arange(50) % 2, covariates=noise).model.nuisance.rank == 1 + 4
    extreme = np.abs(noise[:, 0]) > 0.7
    assert left_over(Design.of(extreme, covariates=noise), np.abs(noise[:, 0])) < 0.2


def test_a_covariate_that_is_constant_within_people_leaves_a_paired_t_alone():
    graphs, person = gs.datasets.cohort(40, 6), np.arange(40) // 2
    plain, adjusted = (
        gs.localize(graphs, np.arange(40) % 2, subject=person, n_permutations=9, **more).statistic
        for more in ({}, {"covariates": np.cos(person)})
    )
    np.testing.assert_allclose(adjusted, plain)


def test_whole_numbers_keep_their_slope_and_get_indicators_only_if_they_are_linked():
    rng = np.random.default_rng(0)
    scores = rng.integers(20, 45, (100, 4))
    assert Design.of(np.arange(100) % 2, covariates=scores).model.nuisance.rank < 20
    site = np.arange(200) % 20
    patient = rng.random(200) < rng.choice([0.1, 0.7], 20)[site]
    assert left_over(Design.of(patient, covariates=site), rng.normal(size=20)[site]) < 1e-12


def test_a_holdout_of_older_people_is_adjusted_along_the_slope():
    rng, age, patient = np.random.default_rng(0), 20 + np.arange(160) // 4, np.arange(160) % 2
    weights = rng.normal(size=(160, 10)) + (1.5 * patient + 0.2 * age)[:, None]
    kernel = gs.kernels.dce(gs.as_connectomes(weights, older=age >= 40), base="linear")
    options = {"covariates": age, "holdout": {"older": True}, "n_permutations": 9}
    assert gs.cbt(kernel, patient, **options).statistic > 0.85


def test_the_names_of_three_groups_change_nothing():
    rng = np.random.default_rng(3)
    kernel, covariates = gs.kernels.dce(gs.datasets.cohort(60, 8)), rng.normal(size=(60, 2))
    group = (np.c_[covariates, np.zeros(60)] + rng.gumbel(size=(60, 3))).argmax(axis=1)
    options = {"covariates": covariates, "n_permutations": 50, "pairwise": False}
    nulls = [gs.ktst(kernel, (group + k) % 3, **options).null_distribution for k in range(3)]
    np.testing.assert_allclose(nulls[1:], [nulls[0]] * 2, atol=1e-9)


@given(st.integers(0, 2**32))
def test_four_pairs_give_no_pvalue_below_what_their_sixteen_flips_allow(seed):
    rng = np.random.default_rng(seed)
    graphs = gs.as_connectomes(rng.normal(size=(8, 10)), subject=np.arange(8) // 2)
    options = {"labels": np.arange(8) % 2, "covariates": rng.normal(size=8), "n_permutations": 999}
    kernel_test = gs.ktst(gs.kernels.dce(graphs), **options).compute()
    least = 2 / 16 - 0.03  # less three standard errors of sampling
    assert min(kernel_test.pvalue, kernel_test.spread_pvalue) > least
    assert (kernel_test.spread >= 0).all()
    assert gs.localize(graphs, **options).pvalue_global > least
