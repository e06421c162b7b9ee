import pickle

import pytest
from dask.callbacks import Callback
from dask.sizeof import sizeof
from dask.utils import key_split

import graphstats_dask as gs
from graphstats_dask.stats.predict import iterative

DESIGN = {"strata": "site", "covariates": "age", "n_permutations": 3}


def large_ridge(graphs, monkeypatch):
    monkeypatch.setattr(iterative, "MOST_DIRECT_SAMPLES", 0)
    return gs.predict(gs.kernels.dce(graphs), "age", strata="site", n_repeats=1, n_permutations=3)


ANALYSES = {
    "ktst": lambda graphs, _: gs.ktst(gs.kernels.tangent(graphs), "group", **DESIGN),
    "svm": lambda graphs, _: gs.cbt(gs.kernels.dce(graphs), "group", n_repeats=1, **DESIGN),
    "ridge": lambda graphs, _: gs.predict(
        gs.kernels.dce(graphs), "age", n_repeats=1, n_permutations=3
    ),
    "large ridge": large_ridge,
    "edges": lambda graphs, _: gs.localize(graphs, "group", **DESIGN),
    "nodes": lambda graphs, _: gs.localize(graphs[:, :4, :4], "group", level="node", **DESIGN),
    "harmonize": lambda graphs, _: gs.harmonize(graphs.chunk(sample=100), "site"),
}


@pytest.mark.parametrize("analysis", ANALYSES)
def test_dask_knows_the_size_of_every_large_result(analysis, monkeypatch):
    sizes = []

    def weigh(key, result, *_):
        sizes.append((key_split(key), len(pickle.dumps(result)), sizeof(result)))

    lazy = ANALYSES[analysis](gs.datasets.cohort(300, 30), monkeypatch)
    with Callback(posttask=weigh):
        lazy.compute(scheduler="sync", optimize_graph=False)
    large = [(name, real, known) for name, real, known in sizes if real > 20_000]
    assert large
    assert not {name for name, real, known in large if known < real / 3}
