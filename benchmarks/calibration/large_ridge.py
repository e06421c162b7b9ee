"""The level and power of ridge regression's test in a large study, forced on ABIDE's real graphs.

``python -m benchmarks.calibration.large_ridge [STUDIES]``. Each study has 19 permutations.
"""

import sys
from unittest.mock import patch

import numpy as np

import graphstats_dask as gs
from graphstats_dask.numerics.iterative_ridge import Stopping
from graphstats_dask.stats.predict import converged, iterative, simplified
from tests.calibration import prediction
from tests.calibration.backgrounds import abide, gaussian_at_median
from tests.calibration.cases import standard

# With all 128 leading features, so small a study would leave the simplified fit little to simplify.
N_LEADING = 12
CASES = [
    "The same on logarithms, N = 200",
    "Sites as strata, motion and age, N = 150",
    "Twins with 2 scans each, and age",
    "CBT, sites left out, motion and age, N = 120",
]


def power(n_studies: int, n_repeats: int) -> float:
    """Return how often a faint trace of age is found in the log-Euclidean kernel."""
    study, rng = abide(logarithm=True), np.random.default_rng(0)
    kernel = gs.as_kernel(gaussian_at_median(study.coordinates))
    scores = 0.25 * standard(study.table["age"]) + rng.normal(size=(n_studies, len(kernel)))
    outcomes = {f"score {number}": values for number, values in enumerate(scores)}
    result = gs.predict(kernel, outcomes, n_repeats=n_repeats, n_permutations=19)
    return float(np.mean(result.pvalue.data.compute(scheduler="sync") <= 0.05))


def main(n_studies: int = 1000) -> None:
    print(f"Power with eigendecompositions and 10 repeats: {power(n_studies // 2, 10):.3f}")
    print(f"The same with one repeat: {power(n_studies // 2, 1):.3f}", flush=True)
    cbt = gs.cbt
    with (
        patch.object(iterative, "MOST_DIRECT_SAMPLES", 0),
        patch.object(simplified, "N_LEADING", N_LEADING),
        patch.object(converged, "CONVERGED", Stopping(1, 0.0)),  # No p-value rests on this fit.
        patch.object(prediction, "PERMUTATIONS", 19),
        patch.object(gs, "cbt", lambda *args, **given: cbt(*args, classifier="ridge", **given)),
    ):
        print(f"Power with the simplified fit: {power(n_studies // 2, 1):.3f}", flush=True)
        for name in CASES:
            print(f"{name}: level {prediction.rejection_rate(name, n_studies):.3f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
