import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, false_discovery_control, zscore

from graphstats_dask.numerics import pvalues


@given(st.integers(0, 2**32), st.integers(2, 6))
def test_step_down_follows_its_definition(seed, n_tests):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(200, n_tests)) + rng.normal(size=(200, 1))
    values[0] += rng.uniform(0, 4, n_tests)
    z = zscore(values)
    each = [np.mean(z[:, z[0] <= own].max(axis=1) >= own) for own in z[0]]
    expected = [max(p for p, other in zip(each, z[0], strict=True) if other >= own) for own in z[0]]
    scaled = values * 10.0 ** rng.integers(-5, 5, n_tests)
    assert pvalues.step_down(scaled[0], scaled, np.full(n_tests, 1e-15)).tolist() == expected


def test_a_constant_test_neither_rejects_nor_costs_the_others():
    values = np.c_[np.linspace(5, 0, 100), np.ones(100)]
    assert pvalues.step_down(values[0], values, np.full(2, 1e-12)).tolist() == [0.01, 1.0]


@given(st.lists(st.floats(1e-4, 1), min_size=1, max_size=8))
def test_holm_on_single_tests_is_the_textbook_one(p):
    steps = np.maximum.accumulate(np.sort(p) * np.arange(len(p), 0, -1)).clip(max=1)
    np.testing.assert_allclose(np.sort(pvalues.holm(np.array(p))), steps)


def test_a_family_passes_its_level_on_only_once_it_is_wholly_rejected():
    corrected = pvalues.holm(np.array([[0.01, np.nan], [0.6, 0.03]]))
    np.testing.assert_allclose(corrected, [[0.02, np.nan], [0.6, 0.03]])
    corrected = pvalues.holm(np.array([[0.01, 0.5], [0.6, 0.03]]))
    np.testing.assert_allclose(corrected, [[0.02, 1], [1, 0.06]])


@pytest.mark.parametrize("hits", [0, 3, 50])
def test_the_interval_is_clopper_and_pearsons(hits):
    expected = binomtest(hits, 50).proportion_ci()
    np.testing.assert_allclose(pvalues.binomial_interval(np.array(hits), 50), expected, atol=1e-9)


@given(st.lists(st.sampled_from([np.nan, 0.01, 1.0]) | st.floats(0, 1), max_size=20))
def test_the_false_discovery_rate_is_scipys_among_the_tests_that_were_made(values):
    p = np.array(values, float)
    expected, tested = p.copy(), ~np.isnan(p)
    expected[tested] = false_discovery_control(p[tested])
    np.testing.assert_array_equal(pvalues.false_discovery(p), expected)
