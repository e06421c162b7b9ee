"""The method of large studies, forced on small ones, whose kernels are cut into many panels."""

import cloudpickle
import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import graphstats_dask as gs
from graphstats_dask.design.design import Design
from graphstats_dask.execution.estimate import LOADING, Work
from graphstats_dask.execution.machine import Workers
from graphstats_dask.kernels import blocks
from graphstats_dask.numerics import simplified_ridge
from graphstats_dask.numerics.iterative_ridge import FoldSolver, Stopping
from graphstats_dask.numerics.ridge import Split
from graphstats_dask.numerics.sparse_split import SparseSplit
from graphstats_dask.stats.cbt import api as cbt_api
from graphstats_dask.stats.predict import converged, iterative, lanes, panels, simplified
from graphstats_dask.stats.predict.definition import nested_cv_predictions, ridge_weights

N = 60
ALPHAS = [0.03, 0.3, 3, 30]
HOME, CENTRE = np.arange(N) // 2, np.arange(N) // 20
RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(N, 28))
AGE, NOISE = RNG.normal(size=(2, N))
SCORE = 100 + FEATURES[:, :3].sum(axis=1) + AGE + CENTRE + RNG.normal(size=N)
GRAPHS = gs.as_connectomes(FEATURES, score=SCORE, noise=NOISE, age=AGE, centre=CENTRE)


@pytest.fixture(autouse=True)
def iterative_at_any_size(monkeypatch):
    monkeypatch.setattr(iterative, "MOST_DIRECT_SAMPLES", 0)
    monkeypatch.setattr(converged, "CONVERGED", Stopping(40, 1e-5))
    monkeypatch.setattr(simplified, "N_LEADING", 6)


def cut_into_panels(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 25)
    monkeypatch.setattr(panels, "BLOCKS_IN_PANEL", 4)
    monkeypatch.setattr(panels, "ROWS_AT_A_TIME", 7)
    monkeypatch.setattr(converged, "VECTORS_AT_A_TIME", 30)
    monkeypatch.setattr(simplified, "TARGETS_AT_A_TIME", 5)


@pytest.fixture(scope="module")
def kernel():
    return gs.kernels.dce(GRAPHS, bandwidth=7).compute()


def run(*args, test=gs.predict, **options):
    options = {"n_repeats": 1, "n_permutations": 5, "n_folds": 3} | options
    return test(*args, **options).compute(scheduler="sync")


@pytest.mark.parametrize(
    "design",
    [{}, {"family": HOME, "strata": "centre"}, {"folds": "centre"}],
)
def test_kernel_and_penalty_are_chosen_as_in_the_definition(design):
    kernels = gs.kernels.dce(GRAPHS, bandwidth=[4, 9]).compute()
    result = run(kernels, "score", alpha=ALPHAS, select="bandwidth", n_repeats=2, **design)
    result = result.sel(sample=GRAPHS["sample"].values).isel(repeat=-1)
    columns = np.eye(3)[CENTRE] if "strata" in design else np.ones((N, 1))
    folds = result.outer_fold.values, result.inner_fold.values
    expected = nested_cv_predictions(kernels.values, SCORE, columns, ALPHAS, *folds)
    np.testing.assert_allclose(result.prediction, expected, rtol=0, atol=1e-4)
    assert (result.solver, result.unconverged_fits) == ("conjugate gradients", 0)


@pytest.mark.parametrize(
    "design",
    [
        {"family": HOME, "covariates": "age", "strata": "centre"},
        {"folds": "centre", "covariates": "age", "strata": "centre"},
        {"family": HOME, "covariates": "age", "holdout": {"centre": 1}},
    ],
)
def test_it_gives_what_eigendecompositions_give(kernel, design, monkeypatch):
    cut_into_panels(monkeypatch)
    table = pd.DataFrame({"score": SCORE, "noise": NOISE})
    table.loc[[0, 3], "score"] = table.loc[[0, 41], "noise"] = np.nan
    with pytest.warns(gs.GraphstatsWarning, match="Left out"):
        found = run(kernel, table, alpha=ALPHAS, **design)
    monkeypatch.setattr(iterative, "MOST_DIRECT_SAMPLES", N)
    with pytest.warns(gs.GraphstatsWarning, match="Left out"):
        expected = run(kernel, table, alpha=ALPHAS, **design)
    assert expected.solver == "eigendecomposition"
    for name in ("prediction", "baseline_prediction", "selected_alpha", "statistic_interval"):
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=1e-4)


@pytest.mark.parametrize("design", [{"strata": "centre"}, {"folds": "centre"}])
def test_with_all_features_leading_the_null_is_that_of_eigendecompositions(
    kernel, design, monkeypatch
):
    monkeypatch.setattr(simplified, "N_LEADING", N)
    monkeypatch.setattr(simplified, "FOLDS_AT_A_TIME", 2)
    options = {"alpha": 0.1, "covariates": "age", "n_permutations": 19, **design}
    found = run(kernel, "noise", **options)
    monkeypatch.setattr(iterative, "MOST_DIRECT_SAMPLES", N)
    expected = run(kernel, "noise", **options)
    for name in ("null_distribution", "tested_statistic", "pvalue"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-6)


def test_at_a_large_penalty_the_other_features_count_as_in_eigendecompositions(kernel, monkeypatch):
    cut_into_panels(monkeypatch)
    options = {"alpha": 1e5, "strata": "centre", "folds": "centre"}
    found = run(kernel, "noise", **options)
    monkeypatch.setattr(iterative, "MOST_DIRECT_SAMPLES", N)
    expected = run(kernel, "noise", **options)
    np.testing.assert_allclose(found.null_distribution, expected.null_distribution, atol=1e-4)


def test_the_tested_fit_is_its_formula_at_the_penalty_that_the_first_inner_fold_prefers(kernel):
    kernel = kernel.sortby("sample").sortby("sample_2")
    result, outcome = run(kernel, "score", alpha=ALPHAS), kernel["score"].values
    matrix = kernel.values - kernel.values[0] - kernel.values[:, :1] + kernel.values[0, 0]
    sketch = np.column_stack([np.ones(N), matrix @ simplified_ridge.random_directions(6, N).T])
    leading = matrix @ sketch @ np.linalg.solve(sketch.T @ matrix @ sketch, sketch.T @ matrix)
    smallest = np.linalg.eigvalsh(leading)[-7]

    def predictions(train, alpha):
        exact = ridge_weights(leading, np.ones((N, 1)), train, alpha) @ outcome[train]
        others = (matrix - leading)[:, train] @ (outcome[train] - outcome[train].mean())
        return exact + others / (smallest * train.mean() + alpha)

    expected = np.zeros(N)
    for inner in result.inner_fold.values[0]:
        errors = [np.sum((predictions(inner > 0, a) - outcome)[inner == 0] ** 2) for a in ALPHAS]
        expected[inner < 0] = predictions(inner >= 0, ALPHAS[np.argmin(errors)])[inner < 0]
    assert result.tested_statistic == pytest.approx(np.corrcoef(expected, outcome)[0, 1], abs=1e-6)


def test_a_further_outcome_adds_little_more_than_its_values_to_the_graph():
    rng = np.random.default_rng(0)
    features, covariates, table = rng.normal(size=(3, 1000, 10))
    table[rng.random(table.shape) < 0.05] = np.nan
    kernel, sizes = gs.as_kernel(features @ features.T), []
    for n_outcomes in (2, 4):
        outcomes = pd.DataFrame(table[:, :n_outcomes]).add_prefix("score")
        options = {"covariates": pd.DataFrame(covariates).add_prefix("x"), "n_repeats": 1}
        with pytest.warns(gs.GraphstatsWarning, match="Left out"):
            result = gs.predict(kernel, outcomes, n_permutations=1, **options)
        sizes.append(len(cloudpickle.dumps(dict(result.__dask_graph__()))))
    assert sizes[1] - sizes[0] < 2 * 3 * table[:, 0].nbytes


def test_each_null_value_is_the_tested_statistic_of_a_permuted_outcome(kernel):
    result, ordered = run(kernel, "score"), np.argsort(kernel["sample"].values.astype(str))
    source = Design.of(SCORE[ordered], continuous=True).permute(0, np.array([4]))[0]
    permuted = SCORE[ordered][source][np.argsort(ordered)]
    assert run(kernel, permuted).tested_statistic == pytest.approx(result.null_distribution[3])


def test_held_out_outcomes_do_not_shape_the_model(kernel):
    before = run(kernel, "score", covariates="age").sel(sample=kernel["sample"].values)
    test = before.outer_fold.values[0] == 0
    after = run(kernel, np.where(test, 90 * NOISE, SCORE), covariates="age")
    after = after.sel(sample=kernel["sample"].values)
    np.testing.assert_allclose(after.prediction[0, test], before.prediction[0, test], 1e-10)
    assert not np.allclose(after.prediction[0, ~test], before.prediction[0, ~test])


def test_panels_batches_order_and_checkpoints_change_nothing(kernel, monkeypatch, tmp_path):
    options = {"covariates": "age", "strata": "centre", "n_permutations": 11}
    expected = run(kernel, "noise", **options)
    cut_into_panels(monkeypatch)
    order = np.random.default_rng(0).permutation(N)
    shuffled = kernel.isel(sample=order, sample_2=order)
    lazy = gs.predict(shuffled, "noise", n_repeats=1, n_folds=3, checkpoint=tmp_path, **options)
    found = lazy.compute(scheduler="threads")
    xr.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(found.null_distribution, expected.null_distribution, atol=1e-10)

    monkeypatch.delattr(FoldSolver, "start")  # Nothing can be fitted any more.
    monkeypatch.delattr(simplified_ridge, "solve_fold")
    xr.testing.assert_equal(run(shuffled, "noise", checkpoint=tmp_path, **options), found)


def test_the_units_and_the_mean_of_the_kernel_change_nothing(kernel):
    expected, found = run(kernel, "noise"), run(1e-40 * (kernel + 1e4), "noise")
    np.testing.assert_allclose(found.prediction, expected.prediction, atol=1e-4)
    np.testing.assert_allclose(found.null_distribution, expected.null_distribution, atol=1e-5)


@pytest.mark.parametrize("values", [np.ones((N, N)), np.outer(AGE, AGE)])
def test_a_kernel_of_which_the_covariates_leave_nothing_is_constant(kernel, values):
    result = run(kernel.copy(data=values), "score", covariates="age")
    assert (result.constant_kernel, result.statistic, result.pvalue) == (True, 0, 1)


def test_a_fit_that_runs_out_of_steps_is_counted(kernel, monkeypatch):
    monkeypatch.setattr(converged, "CONVERGED", Stopping(2, 1e-5))
    assert run(kernel, "score").unconverged_fits == 3


def test_jobs_in_one_lane_never_hold_their_solvers_at_the_same_time(kernel, monkeypatch):
    cut_into_panels(monkeypatch)
    monkeypatch.setattr(converged, "CONVERGED", Stopping(3, 1e-5))
    monkeypatch.setattr(lanes, "SECONDS_OF_ONE_LANE", 1e-9)

    def peak_bytes(n_repeats, most_workers):
        with dask.config.set({"graphstats.most-workers": most_workers}):
            result = gs.predict(kernel, "score", n_repeats=n_repeats, n_permutations=1)
        return Work.of(result).on(Workers(threads=100)).peak_bytes - LOADING.result

    assert peak_bytes(8, most_workers=1) < 1.2 * peak_bytes(1, most_workers=1)
    assert peak_bytes(8, most_workers=100) > 3 * peak_bytes(1, most_workers=100)


def test_too_many_tasks_or_penalties_are_refused(kernel, monkeypatch):
    cut_into_panels(monkeypatch)
    with pytest.raises(gs.InputError, match="Lower n_repeats"):
        gs.predict(kernel, "score", n_repeats=10_000)
    with pytest.raises(gs.InputError, match="at most 50 values"):
        gs.predict(kernel, "score", alpha=np.arange(1, 60))


@pytest.mark.parametrize("n_groups", [2, 3])
def test_the_classifiers_decisions_are_those_of_scikit_learn(n_groups):
    labels, linear = np.argsort(np.argsort(SCORE)) * n_groups // N, FEATURES @ FEATURES.T
    kernel, options = gs.as_kernel(linear), {"test": gs.cbt, "classifier": "ridge"}
    result = run(kernel, labels, **options).sel(sample=kernel["sample"].values).isel(repeat=0)
    for fold in range(3):
        train = result.outer_fold.values != fold
        indicators = np.eye(n_groups)[labels[train]]
        model = Ridge(result.selected_alpha[fold].item()).fit(FEATURES[train], indicators)
        gains = model.predict(FEATURES[~train]) / indicators.mean(axis=0) - 1
        expected = gains[:, 1] if n_groups == 2 else gains
        np.testing.assert_allclose(result.decision[~train], expected, atol=1e-4)
        np.testing.assert_array_equal(result.prediction[~train], gains.argmax(axis=1))

    ordered = np.argsort(kernel["sample"].values.astype(str))
    source = Design.of(labels[ordered]).permute(0, np.array([2]))[0]
    again = run(kernel, labels[ordered][source][np.argsort(ordered)], **options)
    assert again.tested_statistic == pytest.approx(result.null_distribution[1])


@pytest.mark.parametrize("design", [{"folds": "centre"}, {"holdout": {"centre": 1}}])
def test_the_classifier_leaves_out_sites_as_eigendecompositions_do(kernel, design, monkeypatch):
    options = {"test": gs.cbt, "classifier": "ridge", "family": HOME, **design}
    labels = FEATURES[:, 0] > 0
    # The default penalties differ a little, as one method only estimates the mean eigenvalue.
    monkeypatch.setattr(cbt_api, "ridge_for", lambda n, _, k: iterative.ridge_for(n, ALPHAS, k))
    found = run(kernel, labels, **options)
    monkeypatch.setattr(iterative, "MOST_DIRECT_SAMPLES", N)
    expected = run(kernel, labels, **options)
    for name in ("decision", "statistic", "auc"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 20), st.integers(0, 4))
def test_sparse_strata_give_the_fit_of_their_indicators(seed, n_strata, n_covariates):
    rng = np.random.default_rng(seed)
    stratum, covariates = rng.integers(n_strata, size=50), rng.normal(size=(50, n_covariates))
    train, test = np.split(rng.permutation(50), [35])
    values = rng.normal(size=(2, 35))
    dense = Split.of(train, test, np.hstack([np.eye(n_strata)[stratum], covariates]))
    found = SparseSplit.of(train, test, stratum, covariates)
    np.testing.assert_allclose(found.fitted(values)[:, test], dense.baseline(values), atol=1e-9)
    assert found.n_fitted == dense.train_basis.shape[1]


def test_a_part_with_a_simplified_fit_is_named(monkeypatch):
    monkeypatch.setattr(iterative, "MOST_DIRECT_SAMPLES", 35)
    graphs = gs.datasets.cohort(70, 6).assign_coords(wave=("sample", ["a"] * 30 + ["b"] * 40))
    few = {"n_repeats": 1, "n_permutations": 3}
    result = gs.by(graphs, "wave", lambda part: gs.predict(gs.kernels.dce(part), "age", **few))
    assert list(result.other_methods) == ["b"]
    assert result.other_methods["b"].endswith("by a simplified fit")
