import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space
from sklearn.metrics.pairwise import rbf_kernel

from graphstats_dask.numerics.simd import padded
from graphstats_dask.numerics.svm.admm.inverse import invert
from graphstats_dask.numerics.svm.admm.product import unpack
from graphstats_dask.numerics.svm.admm.spectrum import estimated_eigenvalues
from graphstats_dask.numerics.svm.prepared import Nuisance, factorized, prepare_kernel
from graphstats_dask.numerics.svm.projection import StratumMeans


@settings(max_examples=20)
@given(n=st.integers(24, 210), n_covariates=st.integers(0, 2), seed=st.integers(0, 2**32))
def test_the_shared_matrix_is_the_inverse_within_the_constraints(n, n_covariates, seed):
    rng = np.random.default_rng(seed)
    kernel, z = rbf_kernel(rng.normal(size=(n, 40))), np.ones((n, 1))
    z = np.c_[z, rng.normal(size=(n, n_covariates))]
    prepared = prepare_kernel(kernel, Nuisance(covariates=z if n_covariates else None), True)
    operators, residuals = factorized(prepared).admm, np.eye(n) - z @ np.linalg.pinv(z)
    projected = residuals @ kernel @ residuals / prepared.scale
    np.testing.assert_allclose(unpack(operators.kernel, n), projected, atol=2e-7)
    unit = operators.unit.astype(float)
    allowed = null_space(z.T * unit)
    curvature = allowed.T @ (projected * np.outer(unit, unit) / operators.rho + np.eye(n)) @ allowed
    expected = allowed @ np.linalg.inv(curvature) @ allowed.T
    np.testing.assert_allclose(unpack(operators.matrix, n), expected, atol=5e-7)


@pytest.mark.parametrize("n", [7, 64, 500])
def test_the_inverse_is_accurate_beside_a_dominant_eigenvalue(n):
    x = np.random.default_rng(0).normal(size=(n, 50)) * np.r_[30, np.ones(49)]
    matrix = 10 * x @ x.T + np.eye(n)
    expected = np.linalg.inv(matrix)
    invert(matrix)
    np.testing.assert_allclose(matrix, expected, atol=1e-8)


@pytest.mark.parametrize("n", [60, 1050])
def test_a_kernel_with_a_negative_eigenvalue_is_left_to_the_exact_solver(n):
    direction = np.r_[1, -1, np.zeros(n - 2)]
    kernel = np.eye(n) - np.outer(direction, direction) * 2
    assert factorized(prepare_kernel(kernel, Nuisance(), True)).admm is None


@pytest.mark.parametrize("n_features", [5, 400, 1500])
def test_the_estimated_eigenvalues_lie_among_the_true_ones(n_features):
    x = (
        np.random.default_rng(0).normal(size=(600, n_features))
        / np.arange(1, n_features + 1) ** 0.3
    )
    kernel = x @ x.T / np.mean(np.sum(x**2, axis=1))
    true, estimate = np.linalg.eigvalsh(kernel), estimated_eigenvalues(kernel.astype(np.float32))
    # One probe misplaces a rank by up to √(N / 2) = 17 in standard deviation.
    assert np.all(estimate[60:] > true[:-60] - 1e-3)
    assert np.all(estimate[:-60] < true[60:] + 1e-3)


@settings(max_examples=20)
@given(n=st.integers(2, 150), n_strata=st.integers(1, 80), seed=st.integers(0, 2**32))
def test_stratum_means_are_a_regression_on_the_counted_samples(n, n_strata, seed):
    rng = np.random.default_rng(seed)
    stratum, counted = rng.integers(n_strata, size=n), rng.random(n) < 0.7
    x, members = rng.normal(size=(n, 3)), np.eye(n_strata)[stratum]
    rest = x - members @ np.linalg.lstsq(members * counted[:, None], x * counted[:, None])[0]
    means, rows = StratumMeans(stratum, counted), padded(3, n)
    rows[:, :n] = x.T
    np.testing.assert_allclose(means.out_of_kernel(x @ x.T)[:, :n], rest @ rest.T, atol=1e-12)
    np.testing.assert_allclose(means.out_of_covariates(rows)[:, :n], rest.T, atol=1e-11)
