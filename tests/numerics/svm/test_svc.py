import pickle
from itertools import product

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import graphstats_dask as gs
from graphstats_dask.numerics.folds import TEST, TRAIN, Splits
from graphstats_dask.numerics.svm import one_vs_one
from graphstats_dask.numerics.svm.active_set import dual, path
from graphstats_dask.numerics.svm.prepared import Nuisance, factorized, prepare_kernel
from graphstats_dask.numerics.svm.svc import BatchedSVC
from graphstats_dask.numerics.svm.threshold import UnitPairs

GRID = np.logspace(-5, 5, 25)
KERNELS = {
    "full rank": lambda rng, n: rbf_kernel(rng.normal(size=(n, 60))),
    "smooth": lambda rng, n: rbf_kernel(rng.normal(size=(n, 2)), gamma=0.1),
    "low rank": lambda rng, n: (x := rng.normal(size=(n, 3))) @ x.T,
    "duplicated": lambda rng, n: rbf_kernel(rng.normal(size=(n // 3 + 2, 9))[np.arange(n) // 3]),
    "lattice": lambda rng, n: (x := np.c_[np.arange(n) % 2, rng.integers(0, 3, (n, 2))]) @ x.T,
}


def prepare(kernel, covariates=None, fast=True):
    return factorized(prepare_kernel(kernel, Nuisance(covariates=covariates), fast))


@numba.njit
def follow(problem, n, grid, betas, intercepts):
    dual.start(problem, n)
    m, failures = 0, 0
    for at in range(len(grid)):
        if at == 0 or dual.is_held_back_by_C(problem, n):  # Else the last solution must still hold.
            dual.rescale(problem, n, grid[at] / grid[max(at - 1, 0)])
        m, intercepts[at], converged = dual.optimise(problem, n, m)
        failures += not converged
        for i in range(n):
            betas[at, i] = problem.beta[i]
    return failures


@settings(max_examples=150)
@given(
    kind=st.sampled_from(list(KERNELS)),
    n=st.integers(4, 90),
    share=st.floats(0.05, 0.5),
    scale=st.sampled_from([1e-12, 1e-3, 1.0, 1e4, 1e12]),
    weighted=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_the_exact_solver_meets_the_optimality_conditions(kind, n, share, scale, weighted, seed):
    rng = np.random.default_rng(seed)
    kernel = KERNELS[kind](rng, n) * scale
    y = rng.permutation(np.where(np.arange(n) <= share * (n - 1), 1.0, -1.0))
    weight = np.where(y > 0, n / (y > 0).sum(), n / (y < 0).sum()) if weighted else np.ones(n)
    prepared, problem = prepare(kernel, fast=False), dual.allocate(n)
    problem.kernel[:, :n], problem.sign[:n] = prepared.kernel[:, :n], y
    problem.upper[:n], problem.lower[:n] = (GRID[0] * weight * y * (y == s) for s in (1, -1))
    betas, intercepts = np.empty((len(GRID), n)), np.empty(len(GRID))
    assert follow(problem, n, GRID, betas, intercepts) == 0

    for C, beta, b in zip(GRID / prepared.scale, betas / prepared.scale, intercepts, strict=True):
        alpha, tiny = beta * y, 1e-11 * np.abs(beta).sum()
        fitted = kernel @ beta  # On the kernel as given: centring moves only the intercept.
        margin = y * (fitted - fitted.mean() + b)
        assert abs(beta.sum()) <= tiny
        assert np.all((alpha >= -tiny) & (alpha <= C * weight + tiny))
        assert np.all(margin[alpha < C * weight - tiny] >= 1 - 1e-6)
        assert np.all(margin[alpha > tiny] <= 1 + 1e-6)


def random_splits(rng, sizes, count):
    labels = np.array([rng.permutation(np.repeat(range(len(sizes)), sizes)) for _ in range(count)])
    role = np.full(labels.shape, TRAIN, np.int8)
    for own, row in zip(labels, role, strict=True):
        for group in range(len(sizes)):
            row[np.flatnonzero(own == group)[: sizes[group] // 4]] = TEST
    return Splits(labels.astype(np.int8), role)


def predictions(kernel, splits, grid, balanced=False, fast=True, covariates=None, unit_pairs=None):
    """(C, split, sample), with −1 for the training samples."""
    n_splits, n = splits.role.shape
    prepared, n_groups = prepare(kernel, covariates, fast), int(splits.labels.max()) + 1
    problems, failures = BatchedSVC(prepared, grid, n_groups, balanced, unit_pairs).fit_predict(
        splits
    )
    assert not failures.any()
    out, rows = np.full((len(grid), n_splits, n), -1, np.int8), np.arange(n_splits)
    for at in range(len(grid)):
        one_vs_one.predict(problems, n_groups, np.full(n_splits, at), rows, out[at])
    return out


def svc_predictions(kernel, labels, role, C):
    train = role == TRAIN
    model = SVC(C=C, kernel="precomputed", tol=1e-6).fit(kernel[train][:, train], labels[train])
    return np.where(train, -1, model.predict(kernel[:, train]))


@pytest.mark.parametrize("kind", ["full rank", "smooth"])
@pytest.mark.parametrize("sizes", [(24, 24), (40, 10), (20, 16, 12)])
def test_predictions_are_those_of_libsvm(kind, sizes):
    rng = np.random.default_rng(0)
    kernel, splits, grid = KERNELS[kind](rng, sum(sizes)), random_splits(rng, sizes, 4), GRID[6:18]
    theirs = [
        [svc_predictions(kernel, *split, C) for split in zip(*splits, strict=True)] for C in grid
    ]
    assert np.array_equal(predictions(kernel, splits, grid), theirs)


@pytest.mark.parametrize("kind", ["full rank", "smooth"])
def test_balanced_weights_are_those_of_libsvm(kind):
    """With all coefficients at their bounds the intercept is an interval, and we take its middle.

    So does libsvm, unless rounding in its sum of weights leaves one of them barely free.
    """
    rng = np.random.default_rng(0)
    kernel, splits, grid = KERNELS[kind](rng, 50), random_splits(rng, (40, 10), 4), GRID[6:18]
    ours = predictions(kernel, splits, grid, balanced=True)
    for (split, (labels, role)), (at, C) in product(
        enumerate(zip(*splits, strict=True)), enumerate(grid)
    ):
        train = role == TRAIN
        model = SVC(C=C, kernel="precomputed", tol=1e-8, class_weight="balanced")
        decision = model.fit(kernel[train][:, train], labels[train]).decision_function(
            kernel[:, train]
        )
        if np.abs(model.dual_coef_).sum() == pytest.approx(C * train.sum()):
            decision -= (
                decision[train & (labels == 1)].max() + decision[train & (labels == 0)].min()
            ) / 2
        assert np.array_equal(ours[at, split, ~train], decision[~train] > 0)


@pytest.mark.parametrize("sizes", [(43, 43), (46, 40), (70, 16), (30, 28, 28)])
def test_the_fast_solver_decides_as_the_exact_one(mlsp, sizes):
    splits = random_splits(np.random.default_rng(1), sizes, 300)
    for kernel in (gs.kernels.dce(mlsp), gs.kernels.wl(mlsp, threshold=0.2)):
        assert prepare(kernel.values).admm is not None
        fast, exact = (predictions(kernel.values, splits, GRID, fast=f) for f in (True, False))
        assert (fast != exact).any(axis=(0, 2)).sum() <= 1


@pytest.mark.parametrize("kind", list(KERNELS))
@pytest.mark.parametrize("scale", [1e-20, 1e-6, 1e9, 1e20])
def test_the_scale_of_a_kernel_only_shifts_c(kind, scale):
    rng = np.random.default_rng(2)
    kernel, splits = KERNELS[kind](rng, 50), random_splits(rng, (25, 25), 10)
    expected = predictions(kernel, splits, GRID)
    assert np.mean(predictions(kernel * scale, splits, GRID / scale) != expected) < 1e-3
    assert predictions(kernel * scale, splits, GRID).max() == 1  # Extreme C converges too.


def test_covariates_are_regressed_out_of_each_training_set():
    rng = np.random.default_rng(3)
    z = np.c_[np.ones(40), rng.normal(size=(40, 2))]
    x = rng.normal(size=(40, 30)) + z @ rng.normal(size=(3, 30))
    splits, grid = random_splits(rng, (20, 20), 5), np.array([0.01, 1.0])
    ours = predictions(x @ x.T, splits, grid, covariates=z)
    for split, (labels, role) in enumerate(zip(*splits, strict=True)):
        rest = x - z @ np.linalg.lstsq(z[role == TRAIN], x[role == TRAIN])[0]
        for at, C in enumerate(grid):
            assert np.array_equal(ours[at, split], svc_predictions(rest @ rest.T, labels, role, C))


@pytest.mark.parametrize("sizes", [(43, 43), (60, 26), (30, 28, 28)])
def test_the_fast_solver_removes_covariates_as_the_exact_one(mlsp, sizes):
    """The last covariate marks one sample, so that some training sets do not have it."""
    rng, kernel = np.random.default_rng(4), gs.kernels.dce(mlsp).values
    z = np.c_[np.ones(86), kernel.mean(0), rng.normal(size=86), np.arange(86) == 0]
    assert prepare(kernel, z).admm is not None
    splits = random_splits(rng, sizes, 300)
    fast, exact = (predictions(kernel, splits, GRID, fast=f, covariates=z) for f in (True, False))
    assert (fast != exact).any(axis=(0, 2)).sum() <= 1
    assert (fast != predictions(kernel, splits, GRID)).any(axis=(0, 2)).mean() > 0.5


@pytest.mark.parametrize("kernel", [gs.kernels.dre, gs.kernels.clustering])
def test_the_fast_solver_is_as_careful_as_a_wide_spectrum_needs(kernel):
    counts = np.exp(9 * gs.datasets.cohort(200, 60)).round()
    matrix, splits = kernel(counts).values, random_splits(np.random.default_rng(5), (100, 100), 100)
    assert prepare(matrix).admm is not None
    fast, exact = (predictions(matrix, splits, GRID, fast=f) for f in (True, False))
    assert (fast != exact).any(axis=(0, 2)).sum() <= 1


@pytest.mark.parametrize("seed", [2, 3, 10])
def test_the_fast_solver_is_as_careful_as_outlying_samples_need(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(80, 160)) * rng.lognormal(0, 0.8, (80, 1))
    splits = random_splits(rng, (40, 40), 1000)
    order = np.argsort(rng.random(splits.role.shape))
    splits = Splits(*(np.take_along_axis(part, order, 1) for part in splits))
    assert prepare(x @ x.T).admm is not None
    fast, exact = (predictions(x @ x.T, splits, GRID, fast=f) for f in (True, False))
    # The exact solver calls a decision value below 1e-7 a tie. There, libsvm must side with us.
    for at, split in np.argwhere((fast != exact).any(axis=2)):
        theirs = svc_predictions(x @ x.T, splits.labels[split], splits.role[split], GRID[at])
        assert np.array_equal(fast[at, split], theirs)


@pytest.mark.parametrize("sizes", [(43, 43), (60, 26), (30, 28, 28)])
def test_a_fit_at_one_c_decides_as_the_exact_path_does(mlsp, sizes):
    rng, kernel = np.random.default_rng(7), gs.kernels.wl(mlsp, threshold=0.2).values
    splits, rows, at = random_splits(rng, sizes, 500), np.arange(500), rng.integers(8, 20, 500)
    svc = BatchedSVC(prepare(kernel), GRID, len(sizes), False)
    ours = np.full((500, 86), -1, np.int8)
    one_vs_one.predict(svc.fit_predict(splits, at)[0], len(sizes), at, rows, ours)
    assert np.array_equal(ours, predictions(kernel, splits, GRID, fast=False)[at, rows])


def test_the_shared_matrices_reach_another_process_whole_and_aligned(mlsp):
    sent = prepare(gs.kernels.dce(mlsp).values).admm
    arrived = pickle.loads(pickle.dumps(sent))
    np.testing.assert_equal(tuple(arrived), tuple(sent))
    assert not any(matrix.ctypes.data % 64 for matrix in (arrived.kernel, arrived.matrix))


@pytest.mark.parametrize("n_covariates", [0, 2])
@pytest.mark.parametrize("sizes", [(66, 20), (46, 24, 16)])
def test_the_fast_solver_centres_the_threshold_as_the_exact_one(mlsp, sizes, n_covariates):
    rng, kernel = np.random.default_rng(8), gs.kernels.dce(mlsp).values
    covariates = np.c_[np.ones(86), rng.normal(size=(86, 2))] if n_covariates else None
    splits, alone = random_splits(rng, sizes, 300), UnitPairs(np.arange(86), np.arange(86))
    fast, exact = (
        predictions(kernel, splits, GRID, True, fast, covariates, alone) for fast in (True, False)
    )
    assert (fast != exact).any(axis=(0, 2)).sum() <= 1


@pytest.fixture
def left_to_the_exact_solver(monkeypatch):
    """The share of the problems of each call that the active set had to solve."""
    shares, solve = [], path.solve

    def counting(kernel, problems, C, unsolved, *others):
        shares.append(unsolved.mean())
        return solve(kernel, problems, C, unsolved, *others)

    monkeypatch.setattr(path, "solve", counting)
    return shares


@pytest.mark.parametrize("weights", [None, "balanced", "centred"])
@pytest.mark.parametrize("sizes", [(43, 43), (60, 26), (30, 28, 28)])
def test_copies_with_opposite_labels_stay_on_the_fast_solver(
    mlsp, sizes, weights, left_to_the_exact_solver
):
    rng = np.random.default_rng(9)
    scans = rng.permutation(np.r_[:60, rng.integers(0, 30, 26)])
    kernel, splits = (
        gs.kernels.dce(mlsp).values[np.ix_(scans, scans)],
        random_splits(rng, sizes, 100),
    )
    pairs = UnitPairs(np.arange(86), np.arange(86)) if weights == "centred" else None
    fast, exact = (
        predictions(kernel, splits, GRID, bool(weights), fast, unit_pairs=pairs)
        for fast in (True, False)
    )
    assert left_to_the_exact_solver[0] < 0.05
    assert (fast != exact).any(axis=(0, 2)).sum() <= 1


@pytest.mark.parametrize("case", ["rank below N", "covariates", "centred threshold"])
def test_accelerated_fits_decide_as_the_exact_solver(case, left_to_the_exact_solver):
    rng, n = np.random.default_rng(10), 320
    x = rng.normal(size=(n, 230 if case == "rank below N" else 600))
    splits, options = random_splits(rng, (180, 140), 20), {}
    if case == "covariates":
        options = {"covariates": np.c_[np.ones(n), rng.normal(size=(n, 3))]}
    if case == "centred threshold":
        options = {"balanced": True, "unit_pairs": UnitPairs(np.arange(n), np.arange(n))}
    fast, exact = (predictions(x @ x.T, splits, GRID, fast=f, **options) for f in (True, False))
    assert left_to_the_exact_solver[0] == 0
    assert np.array_equal(fast, exact)
    alone = Splits(splits.labels[7:8], splits.role[7:8])
    assert np.array_equal(predictions(x @ x.T, alone, GRID, **options), fast[:, 7:8])


@pytest.mark.parametrize("case", ["equal", "unequal", "covariates", "centred threshold"])
def test_trades_alone_decide_as_the_exact_solver(mlsp, case, left_to_the_exact_solver):
    """ADMM's matrix is spoilt, so any fit that reached it would be wrong or left over."""
    rng, kernel = np.random.default_rng(12), gs.kernels.wl(mlsp, threshold=0.2).values
    splits = random_splits(rng, (43, 43) if case == "equal" else (54, 32), 200)
    covariates = np.c_[np.ones(86), rng.normal(size=(86, 2))] if case == "covariates" else None
    pairs = UnitPairs(np.arange(86), np.arange(86)) if case == "centred threshold" else None
    prepared, rows = prepare(kernel, covariates), np.arange(200)
    prepared.admm.matrix[:] = np.nan
    grid = prepared.admm.largest_traded_C / prepared.scale * np.array([0.03, 0.1, 0.3, 0.99])
    problems, _ = BatchedSVC(prepared, grid, 2, bool(pairs), pairs).fit_predict(splits)
    exact = predictions(kernel, splits, grid, bool(pairs), False, covariates, pairs)
    assert left_to_the_exact_solver[0] == 0
    assert np.any(exact[0] != exact[-1])
    for at, expected in enumerate(exact):
        ours = np.full_like(expected, -1)
        one_vs_one.predict(problems, 2, np.full(200, at), rows, ours)
        assert np.array_equal(ours, expected)


def test_a_kernel_on_which_the_fast_solver_stalls_goes_to_the_exact_one():
    """A third of the samples lie halfway between two others, so few labellings can be separated."""
    x = np.random.default_rng(11).normal(size=(200, 400))
    x = np.r_[x, (x[:100] + x[100:]) / 2]
    assert prepare_kernel(x @ x.T, Nuisance(), allow_admm=True).admm is not None
    assert prepare(x @ x.T).admm is None
