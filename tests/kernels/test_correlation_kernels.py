"""The log-Euclidean and tangent kernels, against SciPy, nilearn and published reference values."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from nilearn.connectome import ConnectivityMeasure
from sklearn.covariance import ShrunkCovariance

import graphstats_dask as gs
from graphstats_dask import estimators
from graphstats_dask.io.store.chunks import Stored
from graphstats_dask.kernels import log_euclidean, samples, tangent

both_kernels = pytest.mark.parametrize("kernel", [log_euclidean, tangent])


def time_series(n_samples=8, n_times=40, n_nodes=12, seed=0):
    """Return correlated series, each with mean 0 and variance 1."""
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(n_nodes, n_nodes)) + 0.5
    series = rng.normal(size=(n_samples, n_times, n_nodes)) @ mixing
    return (series - series.mean(axis=1, keepdims=True)) / series.std(axis=1, keepdims=True)


def correlations(**options):
    return np.array([np.corrcoef(own.T) for own in time_series(**options)])


def inner_products_of_edges(matrices):
    edges = matrices[:, *np.triu_indices(matrices.shape[-1], 1)]
    return edges @ edges.T


def linear(kernel, matrices, **options):
    return kernel(gs.as_connectomes(matrices), base="linear", **options).values


@given(st.integers(0, 1000), st.integers(3, 30), st.floats(0.01, 0.9))
def test_log_euclidean_is_scipys_logarithm_even_of_singular_matrices(seed, n_times, shrinkage):
    matrices = correlations(n_samples=3, n_times=n_times, n_nodes=7, seed=seed)
    shrunk = (1 - shrinkage) * matrices + shrinkage * np.eye(7)
    expected = inner_products_of_edges(np.array([scipy.linalg.logm(own) for own in shrunk]))
    found = linear(log_euclidean, matrices, shrinkage=shrinkage)
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("n_times", [6, 40])
@pytest.mark.parametrize("n_reference", [8, 5])
def test_tangent_features_are_nilearns(n_times, n_reference):
    series = list(time_series(n_times=n_times))
    measure = ConnectivityMeasure(ShrunkCovariance(shrinkage=0.1), kind="tangent")
    expected = measure.fit(series[:n_reference]).transform(series)
    found = linear(tangent, correlations(n_times=n_times), reference=np.arange(8) < n_reference)
    np.testing.assert_allclose(found, inner_products_of_edges(expected), atol=2e-4)


def mmd(kernel, labels):
    values, first = kernel.values, np.asarray(labels) == np.asarray(labels)[0]
    pairs = ~np.eye(len(first), dtype=bool)
    within = [values[np.outer(group, group) & pairs].mean() for group in (first, ~first)]
    return sum(within) - 2 * values[np.ix_(first, ~first)].mean()


def test_the_reference_value_of_mlsp(mlsp):
    assert mmd(log_euclidean(mlsp), mlsp.diagnosis) == pytest.approx(0.01554535661, abs=1e-11)


def test_the_reference_value_of_cni(data):
    folder = data / "cni2019_training"
    table = pd.read_csv(folder / "participants.csv")
    series = (np.load(folder / "timeseries" / f"{name}.npy") for name in table["Subj"])
    graphs = gs.as_connectomes([np.corrcoef(own.T) for own in series])
    assert mmd(log_euclidean(graphs), table["DX"]) == pytest.approx(0.00100645681, abs=1e-11)


@both_kernels
def test_negative_eigenvalues_count_as_zero(kernel):
    # With r = -0.8 between three nodes, the eigenvalues are 1.8, 1.8 and -0.6, which shrink to
    # 1.72, 1.72 and 0.1. The last belongs to the constant vector, so each edge of the logarithm is
    # a third of their difference. The other graph's is 0, and their mean lies half way.
    edge = (np.log(0.1) - np.log(1.72)) / 3
    features = np.array([edge, 0]) if kernel is log_euclidean else np.array([edge, -edge]) / 2
    found = linear(kernel, [[-0.8, -0.8, -0.8], [0, 0, 0]])
    np.testing.assert_allclose(found, 3 * np.outer(features, features), atol=1e-9)


@both_kernels
@pytest.mark.parametrize("diagonal", [0, 7, np.inf, np.nan])
def test_the_diagonal_does_not_matter(kernel, diagonal):
    changed = np.where(np.eye(12, dtype=bool), diagonal, correlations())
    np.testing.assert_allclose(linear(kernel, changed), linear(kernel, correlations()))


@both_kernels
def test_half_precision_changes_little(kernel):
    matrices = correlations(n_times=6)
    rounded = kernel(gs.as_connectomes(matrices.astype(np.float16)))
    np.testing.assert_allclose(rounded, kernel(gs.as_connectomes(matrices)), atol=2e-3)


@both_kernels
def test_a_region_that_one_sample_lacks_is_left_out_of_all(kernel):
    matrices = correlations()
    matrices[2, 0, :] = matrices[2, :, 0] = np.nan
    np.testing.assert_allclose(linear(kernel, matrices), linear(kernel, matrices[:, 1:, 1:]))


@both_kernels
def test_an_edge_that_one_sample_lacks_counts_in_none(kernel):
    matrices = correlations()
    matrices[2, 0, 1] = matrices[2, 1, 0] = np.nan
    changed = matrices.copy()
    changed[4, 0, 1] = changed[4, 1, 0] = 0.99
    found = linear(kernel, matrices)
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(found, linear(kernel, changed))


@both_kernels
def test_each_layer_of_a_store_is_its_own_study(kernel, tmp_path, no_compute):
    layers = [correlations(seed=0), correlations(seed=1)]
    stored = gs.write_store(gs.as_connectomes(np.stack(layers, axis=1)), tmp_path / "study.zarr")
    with no_compute():
        lazy = kernel(stored, base="linear")
    np.testing.assert_allclose(lazy, [linear(kernel, layer) for layer in layers], atol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "name"), [(log_euclidean, "LogEuclidean"), (tangent, "Tangent")]
)
def test_the_transformer_learns_from_its_training_graphs_as_from_a_reference(kernel, name):
    matrices = correlations()
    expected = kernel(gs.as_connectomes(matrices), reference=np.arange(8) < 5).values[5:, :5]
    found = getattr(estimators, name)().fit(matrices[:5]).transform(matrices[5:])
    np.testing.assert_allclose(found, expected)


@both_kernels
def test_fishers_z_is_refused_with_a_way_out_that_works(kernel):
    graphs = gs.as_connectomes(correlations())
    z_values = gs.preprocess(graphs, transform="fisher_z")
    with pytest.raises(gs.InputError, match="transform='inverse_fisher_z'"):
        kernel(z_values).compute()
    undone = gs.preprocess(z_values, transform="inverse_fisher_z")
    np.testing.assert_allclose(kernel(undone), kernel(graphs))


@both_kernels
def test_differences_of_correlations_are_refused(kernel):
    graphs = gs.as_connectomes(correlations(), subject=np.arange(8) // 2, visit=np.arange(8) % 2)
    with pytest.raises(gs.InputError, match="differences between two conditions"):
        kernel(gs.subject_difference(graphs, "visit", 1, 0))


@both_kernels
def test_singular_matrices_without_shrinkage_are_refused(kernel):
    with pytest.raises(gs.InputError, match=r"singular.*Raise shrinkage"):
        linear(kernel, correlations(n_times=6), shrinkage=0)


@both_kernels
@pytest.mark.parametrize("shrinkage", [-0.1, 1, np.nan, None, "0.1", True])
def test_a_shrinkage_outside_its_range_is_refused(kernel, shrinkage):
    with pytest.raises(gs.InputError, match="shrinkage must be a number from 0 to below 1"):
        kernel(gs.as_connectomes(correlations()), shrinkage=shrinkage)


@both_kernels
def test_chunks_and_the_order_of_samples_change_nothing(kernel):
    graphs = gs.as_connectomes(correlations())
    reordered = kernel(graphs[::-1].chunk(sample=3)).values[::-1, ::-1]
    np.testing.assert_allclose(reordered, kernel(graphs), atol=1e-9)


@both_kernels
def test_the_kernel_is_saved_in_a_checkpoint_and_resumed(kernel, tmp_path):
    stored = gs.write_store(gs.datasets.cohort(12, 8), tmp_path / "study.zarr")
    expected, *checkpointed = (
        gs.ktst(kernel(stored), "group", n_permutations=19, checkpoint=place).statistic.values
        for place in (None, tmp_path / "saved", tmp_path / "saved")
    )
    assert checkpointed == [expected, expected]
    assert any((tmp_path / "saved").rglob("kernel-*/*.npz"))


@both_kernels
def test_a_hold_out_needs_the_training_samples_as_reference(kernel):
    graphs = gs.datasets.cohort(40, 8, effect=4)
    options = {"holdout": {"site": "south"}, "n_permutations": 19}
    with pytest.raises(gs.InputError, match="reference"):
        gs.cbt(kernel(graphs), "group", **options)
    result = gs.cbt(kernel(graphs, reference=graphs.site == "north"), "group", **options)
    assert result.statistic.compute() > 0.7


def test_a_large_store_is_read_only_until_the_tangents_mean_converges(tmp_path, monkeypatch):
    graphs, rows, read = gs.datasets.cohort(8, 6), [], Stored.samples
    stored = gs.write_store(graphs, tmp_path / "study.zarr")
    monkeypatch.setattr(samples, "HOLD_BYTES", 0)
    monkeypatch.setattr(Stored, "samples", lambda store, row: rows.append(row) or read(store, row))
    expected = tangent(graphs).compute()
    np.testing.assert_array_equal(tangent(stored), expected)
    assert 3 < len(rows) < 20
    for _ in range(2):
        saved = gs.ktst(tangent(stored), "group", checkpoint=tmp_path / "saved")
        assert saved.statistic == gs.ktst(expected, "group").statistic
