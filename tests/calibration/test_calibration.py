"""A quick form of ``python -m benchmarks.calibration``: each fault that a null has had, once."""

import pytest
from scipy.stats import binom

from tests.calibration.rates import rejections

STUDIES, MOST_REJECTED = 270, 25
SEEDS = range(10_000, 10_000 + STUDIES)  # Others than the full table has.
SIMULATED = [
    ("Simulated, linear age, N = 200", ["KTST", "spread"]),
    ("Streamline counts, 15 and 45", ["localize", "FDR"]),
]
REAL = [
    ("ABIDE, motion, N = 200", ["KTST", "spread"]),
    ("ABIDE, motion and age, N = 30", ["localize", "CBT"]),
    ("ABIDE, the same from motion and age, N = 40", ["association"]),
    ("ABIDE, a score from age² and age × motion, N = 430", ["association"]),
    ("MLSP, 20 with 1.5 times the SD", ["localize"]),
    ("Visits at 0, 1 and 12 months", ["KTST", "localize"]),
    ("Paired, some runs lost", ["CBT"]),
    ("Identical twins against their sibling", ["KTST"]),
]


def test_the_bound_catches_a_level_of_12_percent_and_passes_one_of_5():
    assert binom.sf(MOST_REJECTED, STUDIES, 0.12) > 0.9
    assert binom.sf(MOST_REJECTED, STUDIES, 0.05) < 0.002


@pytest.mark.parametrize(("case", "tests"), SIMULATED + REAL)
def test_each_case_keeps_its_level_and_has_power(case, tests, request):
    if (case, tests) in REAL:
        request.getfixturevalue("data")
    rejected = rejections(case, tests, SEEDS)
    assert rejected.notna().all(axis=None)
    assert rejected.sum().max() <= MOST_REJECTED
    assert rejections(case, tests, SEEDS[:20], "effect").sum().min() >= 6


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(
    ("case", "test"),
    [
        ("ABIDE, motion, N = 200", "KTST"),
        ("MLSP, 20 with 1.5 times the SD", "localize"),
        ("1 to 3 scans each", "CBT"),
    ],
)
def test_the_cases_do_mislead_a_naive_analysis(case, test):
    assert rejections(case, [test], SEEDS[:40], "naive")[test].sum() >= 8
