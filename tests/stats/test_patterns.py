import numpy as np
import pandas as pd
import pytest
import xarray as xr

import graphstats_dask as gs
from graphstats_dask.execution.estimate import LOADING, Work
from graphstats_dask.execution.machine import Workers
from tests.calibration.backgrounds import abide

QUICK = {"n_repeats": 2, "n_permutations": 1}


@pytest.fixture(scope="module")
def graphs():
    return gs.datasets.cohort(50, 8).compute()


@pytest.fixture(scope="module")
def fit(graphs):
    return gs.predict(gs.kernels.dce(graphs), "age", **QUICK).compute()


def test_the_maps_equal_those_worked_out_for_one_edge(graphs, fit):
    found = gs.patterns(fit, graphs[::-1]).compute()
    covariances, correlations, by_fold = [], [], []
    for added, fold in zip(fit.prediction - fit.baseline_prediction, fit.outer_fold, strict=True):
        table = pd.DataFrame({"edge": graphs.values[:, 1, 5], "added": added, "fold": fold})
        centred = table.added - table.groupby("fold").added.transform("mean")
        covariances.append(table.edge.cov(centred, ddof=0) / centred.std(ddof=0))
        correlations.append(table.edge.corr(centred))
        by_fold += [part.edge.cov(part.added) for _, part in table.groupby("fold")]
    assert found.pattern[1, 5] == pytest.approx(np.mean(covariances))
    assert found.correlation[5, 1] == pytest.approx(np.mean(correlations))
    assert found.stability[1, 5] == np.mean(np.sign(by_fold) == np.sign(np.mean(covariances)))
    matrix, default = found.correlation.values, graphs.network.values == "default"
    assert found.node_correlation[2] == pytest.approx(np.nanmean(np.abs(matrix[2])))
    summary = found.network_correlation.sel(network="default", network_2="default")
    assert summary == pytest.approx(np.nanmean(matrix[default][:, default]))


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("kernel", [gs.kernels.dce, gs.kernels.dre])
def test_edges_planted_in_real_graphs_lead_the_map(kernel):
    rng = np.random.default_rng(0)
    _, edges, _ = abide().draw(rng, 200)
    score, planted = rng.normal(size=200), rng.permutation(edges.shape[1])[:20]
    edges[:, planted] += 1.5 * np.outer(score, rng.choice([-1, 1], 20) * edges.std(axis=0)[planted])
    graphs = gs.as_connectomes(edges)
    found = gs.patterns(gs.predict(kernel(graphs), score, **QUICK), graphs).compute()
    upper = np.triu_indices(40, 1)
    for name in ("pattern", "correlation"):
        assert set(np.argsort(-np.abs(found[name].values[upper]))[:20]) == set(planted)
    assert found.stability.values[upper][planted].min() == 1


def test_it_is_lazy_and_can_be_saved(graphs, no_compute, tmp_path):
    with no_compute():
        lazy = gs.patterns(gs.predict(gs.kernels.dce(graphs), "age", **QUICK), graphs)
    gs.save_results({"map": lazy}, tmp_path / "map.zarr")
    xr.testing.assert_allclose(gs.open_results(tmp_path / "map.zarr")["map"].to_dataset(), lazy)


def test_each_outcome_and_band_has_its_own_map_and_its_own_gaps(graphs):
    bands = xr.concat([graphs, graphs**2], pd.Index(["low", "high"], name="band"))
    outcomes = {"age": graphs.age.values, "partly": np.r_[np.nan, graphs.age.values[1:]]}
    with pytest.warns(gs.GraphstatsWarning, match="Left out"):
        fit = gs.predict(gs.kernels.dce(bands), outcomes, **QUICK).compute()
    bands[:, 0, 1, 2] = bands[:, 0, 2, 1] = np.nan
    found = gs.patterns(fit, bands.isel(band=[1, 0])).compute()
    one = gs.patterns(fit.sel(outcome="partly", band="high"), bands)
    xr.testing.assert_allclose(found.pattern.sel(outcome="partly", band="high"), one.pattern)
    assert found.pattern[:, 0, 1, 2].isnull().values.tolist() == [True, False]


def test_leaving_single_samples_out_gives_much_the_same_map(graphs):
    kernel, score = gs.kernels.dce(graphs), graphs.values[:, 0, 1]
    maps = [gs.patterns(gs.predict(kernel, score, n_folds=k, **QUICK), graphs) for k in (5, 50)]
    assert xr.corr(*(found.correlation.compute() for found in maps)) > 0.9


def test_chunks_change_nothing(graphs, fit, monkeypatch):
    expected = gs.patterns(fit, graphs).compute()
    monkeypatch.setattr("graphstats_dask.graphs.chunks.CHUNK_BYTES", 7 * 8 * 64)
    xr.testing.assert_allclose(gs.patterns(fit, graphs.chunk(sample=3)).compute(), expected)


def test_a_store_streams_whatever_the_order_of_its_samples(monkeypatch, tmp_path):
    monkeypatch.setattr("graphstats_dask.graphs.chunks.CHUNK_BYTES", 10 * 8 * 30**2)
    graphs, peaks = gs.datasets.cohort(200, 30).compute(), []
    fit = gs.predict(gs.kernels.dce(graphs), "age", n_repeats=1, n_permutations=1).compute()
    for name, order in [("a", np.arange(200)), ("b", np.random.default_rng(0).permutation(200))]:
        store = gs.write_store(graphs[order], tmp_path / f"{name}.zarr")
        peaks.append(Work.of(gs.patterns(fit, store)).on(Workers()).peak_bytes - LOADING.result)
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize("options", [{}, {"classifier": "ridge"}, {"folds": "site"}])
def test_a_classifier_points_to_the_edges_that_the_second_group_has_more_of(options):
    rng, second = np.random.default_rng(0), np.arange(60) % 2
    edges = rng.normal(size=(60, 28))
    edges[:, :2] += np.outer(second, [2, -2])
    graphs = gs.as_connectomes(edges, group=second, site=np.arange(60) // 20)
    found = gs.patterns(gs.cbt(gs.kernels.dce(graphs), "group", **QUICK, **options), graphs)
    pattern = found.pattern.values[np.triu_indices(8, 1)]
    assert (pattern.argmax(), pattern.argmin()) == (0, 1)


def test_what_cannot_be_mapped_is_refused(graphs, fit):
    with pytest.raises(gs.InputError, match="result of predict"):
        gs.patterns(graphs, fit)
    with pytest.raises(gs.InputError, match="lack the result's sample"):
        gs.patterns(fit, graphs[1:])
    with pytest.raises(gs.InputError, match="no node column 'lobe'"):
        gs.patterns(fit, graphs, network="lobe")


def test_chunks_change_no_map_and_many_sums_only_cost_repeats_of_stability(graphs, monkeypatch):
    outcomes = {"age": graphs.age, "square": graphs.age.values**2}
    fit = gs.predict(gs.kernels.dce(graphs), outcomes, **QUICK).compute()
    expected = gs.patterns(fit, graphs).compute()
    monkeypatch.setattr("graphstats_dask.graphs.chunks.CHUNK_BYTES", 8 * 64 * 11)
    xr.testing.assert_allclose(gs.patterns(fit, graphs), expected)
    monkeypatch.setattr("graphstats_dask.stats.patterns.USUAL_SUMS", 2 * 28 * 9)
    found = gs.patterns(fit, graphs)
    assert (found.n_folds, expected.n_folds) == (5, 10)
    xr.testing.assert_allclose(found.pattern, expected.pattern)
