from itertools import combinations

import numpy as np
import pytest
from sklearn.svm import SVC

import graphstats_dask as gs
from graphstats_dask.numerics.folds import TEST, TRAIN, Splits
from graphstats_dask.numerics.svm import one_vs_one
from graphstats_dask.numerics.svm.active_set import path
from graphstats_dask.numerics.svm.prepared import Nuisance, prepare_kernel
from graphstats_dask.numerics.svm.svc import BatchedSVC
from graphstats_dask.numerics.svm.threshold import UnitPairs

N = 330
C = np.array([1e-4, 0.01, 0.3, 3.0, 1e3])
ROLE = np.where((np.arange(N) + np.arange(len(C))[:, None]) % 5, TRAIN, TEST).astype(np.int8)
COVARIATES = np.c_[np.ones(N), np.random.default_rng(0).normal(size=(N, 2))]
CASES = {
    "equal groups": {"sizes": (165, 165)},
    "nearly equal groups": {"sizes": (160, 170)},
    "unequal groups": {"sizes": (250, 80)},
    "unequal groups and covariates": {"sizes": (80, 250), "covariates": COVARIATES},
    "unequal groups and copies": {"sizes": (250, 80), "scans": np.arange(N) % 300},
    "three groups": {"sizes": (110, 110, 110)},
    "covariates": {"sizes": (165, 165), "covariates": COVARIATES},
    "strata": {"sizes": (165, 165), "strata": np.arange(N) % 7},
    "centred threshold": {"sizes": (230, 100), "centred": True, "covariates": COVARIATES},
    "copies": {"sizes": (230, 100), "centred": True, "scans": np.arange(N) % 300},
}


@pytest.fixture(scope="module")
def whole_kernel():
    return gs.kernels.dce(gs.datasets.cohort(N)).values


def residual_kernel(kernel, columns, train):
    rest = np.eye(N)
    rest[:, train] -= columns @ np.linalg.pinv(columns[train])
    return rest @ kernel @ rest.T


def libsvm_distances(kernel, labels, train, penalty, centred):
    """Return each group's mean distance over its pairs, as ``(group, test sample)``."""
    sizes = np.bincount(labels[train])
    weight = train.sum() / (len(sizes) * sizes) if centred else np.ones(len(sizes))
    distances = np.zeros((len(sizes), N))
    for first, second in combinations(range(len(sizes)), 2):
        used, weights = train & np.isin(labels, (first, second)), {1: first, 0: second}
        weights = {y: weight[group] for y, group in weights.items()}
        model = SVC(C=penalty, kernel="precomputed", tol=1e-9, class_weight=weights)
        model.fit(kernel[used][:, used], (labels[used] == first).astype(int))
        beta = np.zeros(N)
        beta[np.flatnonzero(used)[model.support_]] = model.dual_coef_[0]
        values = kernel @ beta + model.intercept_
        if centred:
            without_own = values - beta * kernel.diagonal()
            values -= np.mean([without_own[used & (labels == g)].mean() for g in (first, second)])
        distances[[first, second]] += np.outer([1, -1], values / np.sqrt(beta @ kernel @ beta))
    return distances[:, ~train] / (len(sizes) - 1)


@pytest.mark.parametrize("name", CASES)
def test_a_large_study_gets_libsvms_distances_from_the_fast_solver(whole_kernel, name, monkeypatch):
    case, left_over, solve = CASES[name], [], path.solve
    monkeypatch.setattr(path, "solve", lambda *given: left_over.append(given[3]) or solve(*given))
    scans, strata = case.get("scans", np.arange(N)), case.get("strata")
    kernel, covariates = whole_kernel[np.ix_(scans, scans)], case.get("covariates")
    n_groups, centred = len(case["sizes"]), case.get("centred", False)
    labels = np.repeat(np.arange(n_groups, dtype=np.int8), case["sizes"])
    splits, rows = Splits(np.tile(labels, (len(C), 1)), ROLE), np.arange(len(C))
    prepared = prepare_kernel(kernel, Nuisance(strata, None, covariates), allow_admm=True)
    pairs = UnitPairs(np.arange(N), np.arange(N)) if centred else None
    svc = BatchedSVC(prepared, C, n_groups, centred, pairs)

    ours = svc.distances(splits, rows)
    # At the two smallest C, one of two nearly equal groups wins, with no free coefficient perhaps.
    assert not left_over[0][2 * (name == "nearly equal groups") :].any()
    predicted = np.empty(ROLE.shape, np.int8)
    one_vs_one.predict(svc.fit_predict(splits, rows)[0], n_groups, rows, rows, predicted)
    if strata is not None:
        kernel = residual_kernel(kernel, np.eye(7)[strata], np.ones(N, bool))
    for split, train in enumerate(ROLE == TRAIN):
        own = residual_kernel(kernel, np.ones((N, 1)) if covariates is None else covariates, train)
        expected = libsvm_distances(own, labels, train, C[split], centred)
        np.testing.assert_allclose(ours[split], expected, rtol=0, atol=1e-3 * expected[0].std())
        if n_groups == 2:
            np.testing.assert_array_equal(ours[split, 1] > 0, predicted[split, ~train])
