"""Single precision only screens the null. Every count is that of double precision."""

import numpy as np
import pytest

from graphstats_dask.design.design import Design
from graphstats_dask.numerics import f_statistics
from graphstats_dask.stats.localize.tasks import localize_now

CASES = {
    "edges": (2, {}),
    "one tail": (2, {"tail": "less"}),
    "three groups": (3, {}),
    "nbs": (2, {"level": "component", "threshold": [2.2, 3], "measure": "intensity"}),
    "tfnbs": (3, {"level": "tfnbs"}),
}


@pytest.mark.parametrize(("n_groups", "options"), CASES.values(), ids=CASES)
def test_screening_changes_nothing(monkeypatch, n_groups, options):
    rng, n_scans = np.random.default_rng(0), f_statistics.FEWEST_FOR_SINGLES + 3
    labels, site = rng.integers(n_groups, size=n_scans), rng.integers(3, size=n_scans)
    design = Design.of(labels, stratum=site, covariates=rng.normal(labels))
    weights = rng.normal(size=(n_scans, 780))
    weights[:, ::7] = rng.poisson(0.02, (n_scans, 112))  # These are ranked, and are not rescaled.
    weights[0, 1] = 1e6
    screened = localize_now(weights, design, 500, **options)
    monkeypatch.setattr(f_statistics, "FEWEST_FOR_SINGLES", n_scans + 1)
    for name, expected in localize_now(weights, design, 500, **options).items():
        np.testing.assert_allclose(screened[name], expected, rtol=1e-11, atol=1e-13, err_msg=name)
