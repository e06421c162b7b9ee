"""P-values from permutation distributions, and their corrections for many tests.

``reference`` is (draws, tests) and includes the observed labels: it is either the observed
value followed by the sampled null, or the whole enumerated null. Values within ``tolerance`` tie.
"""

import numpy as np
from scipy.special import betaincinv


def pvalues(
    observed: np.ndarray, reference: np.ndarray, tolerance: np.ndarray | float
) -> np.ndarray:
    """Return the share of the reference that is at least as large as the observed value."""
    return (reference >= observed - tolerance).mean(axis=0)


def step_down(
    observed: np.ndarray,
    reference: np.ndarray,
    tolerance: np.ndarray,
    centre_and_spread: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """Return Westfall and Young's step-down max-T.

    Each test is standardised, by default with the mean and standard deviation of its reference.
    """
    centre, spread = centre_and_spread or (reference.mean(axis=0), reference.std(axis=0))
    varies = spread > tolerance
    scale = np.where(varies, spread, 1)
    threshold = np.where(varies, (observed - tolerance - centre) / scale, -np.inf)
    corrected, maxima = np.ones(len(observed)), np.full(len(reference), -np.inf)
    order = np.argsort(threshold, kind="stable")
    for test in order[varies[order]]:
        np.maximum(maxima, (reference[:, test] - centre[test]) / scale[test], out=maxima)
        corrected[test] = (maxima >= threshold[test]).mean()
    corrected[order[::-1]] = np.maximum.accumulate(corrected[order[::-1]])
    return np.maximum(corrected, pvalues(observed, reference, tolerance))


def pvalue_of_each(values: np.ndarray, reference: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Return the p-value that each row of ``values`` would have, had it been the observed one."""
    ordered = np.sort(reference, axis=0)
    n_below = [
        np.searchsorted(ordered[:, test], values[:, test] - tolerance[test])
        for test in range(values.shape[1])
    ]
    return (len(reference) - np.column_stack(n_below)) / len(reference)


def step_down_min_p(observed: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return Westfall and Young's step-down correction, from every draw's own p-values.

    Unlike max-T, it gives tests whose nulls have different shapes the same share of the level.
    """
    order = np.argsort(observed, kind="stable")
    smallest_of_the_rest = np.minimum.accumulate(reference[:, order[::-1]], axis=1)[:, ::-1]
    corrected = np.empty(len(observed))
    corrected[order] = np.maximum.accumulate((smallest_of_the_rest <= observed[order]).mean(axis=0))
    return corrected


def pooled(observed: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return p-values against the references of all tests together, each standardised.

    A test's own p-value stops at 1 / draws, which among many tests no false discovery rate accepts.
    """
    centre, spread = reference.mean(axis=0), np.maximum(reference.std(axis=0), 1e-300)
    everything = np.sort((reference - centre) / spread, axis=None)
    below = np.searchsorted(everything, (observed - centre) / spread - 1e-9)
    return (len(everything) - below) / max(len(everything), 1)


def holm(p: np.ndarray) -> np.ndarray:
    """Return Holm's correction across families, along the first axis, each corrected in itself.

    A family passes its share of the level on once all of its tests are rejected. NaN is no test.

    >>> holm(np.array([0.01, 0.04, 0.03])).tolist()
    [0.03, 0.06, 0.06]
    """
    worst = np.fmax.reduce(p.reshape(len(p), -1), axis=1)
    worst, corrected, level = np.sort(worst[~np.isnan(worst)]), np.ones(p.shape), 0.0
    for remaining, largest in zip(range(len(worst), 0, -1), worst, strict=True):
        corrected = np.minimum(corrected, np.maximum(level, remaining * p))
        level = max(level, remaining * largest)
    return corrected


def binomial_interval(hits: np.ndarray, trials: int) -> np.ndarray:
    """Return the 95% Clopper–Pearson interval of a proportion, along a new last axis."""
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1), trials - hits + 1, 0.025), 0)
    high = np.where(hits < trials, betaincinv(hits + 1, np.maximum(trials - hits, 1), 0.975), 1)
    return np.stack([low, high], axis=-1)


def false_discovery(p: np.ndarray) -> np.ndarray:
    """Return Benjamini and Hochberg's adjusted p-values. NaN is no test.

    SciPy has this too, but importing its statistics adds a tenth to a short command's time.
    """
    n_tests, adjusted = np.count_nonzero(~np.isnan(p)), p.copy()
    rising = np.argsort(p, axis=None)[:n_tests]  # NaN sorts last.
    scaled = p.flat[rising] * (n_tests / np.arange(1, n_tests + 1))
    adjusted.flat[rising] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
