"""The null of many F statistics: the fast path of `localize`.

With E a draw's orthonormal effect, x a measurement of unit length and a = Eᵀx, the statistic is

    aᵀ M a / Σᵢ wᵢ (xᵢ − (E a)ᵢ)²

The sum expands into w·x² − 2 aᵀ (wE)ᵀx + aᵀ (Eᵀ wE) a, so a few matrix products give it for all
measurements and draws. A one-tailed test gives F the sign of a.

Two things make those products quick. E is what the nuisance leaves of the drawn labels or signs D,
times a small matrix T. As x has no part in the nuisance, a = Tᵀ Dᵀx, and `subset_sums` gives Dᵀx
by look-up. The two products with w are made in single precision. That is enough to compare nearly
every F with what it is compared with, and the few that lie too close are worked out again.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import compiled, inlined
from graphstats_dask.numerics.simd import LANES, fma, load, splat, total
from graphstats_dask.numerics.subset_sums import DrawMatrix

# Measurements at a time. Look-ups must stay in the processor's cache, and BLAS prefers more.
LOOK_UP_BLOCK, BLAS_BLOCK = 96, 384
LEAST_VARIANCE = 1e-10  # of a measurement's total. A perfect fit leaves only rounding.
FEWEST_FOR_SINGLES = 300  # sessions. With fewer, single precision saves less than it costs.
# Single precision moves F by about one part in 10⁷. It is in doubt this close to a value that it
# could tie with.
DOUBT = 1e-4

# Given a block's F and where it starts, this writes NaN over the values that must be exact.
Doubts = Callable[[np.ndarray, int], None]


class Measurements(NamedTuple):
    """Those that vary, from the smallest observed statistic to the largest."""

    values: np.ndarray  # (measurement, session): what the null permutes, at unit length
    extra_variance: np.ndarray  # added to each squared residual
    observed: np.ndarray
    kind: np.ndarray  # which of several sets of draws is its null


class Draws(NamedTuple):
    """Some draws of the null, in the letters of the formula above."""

    drawn: np.ndarray  # D, as (vector, draw, session)
    mixing: np.ndarray  # T, as (draw, vector of D, vector of E)
    effect: np.ndarray  # E, as (vector, draw, session)
    numerator: np.ndarray  # M, as (draw, vector, vector)
    weights: np.ndarray  # w, as (draw, session), or (draw, 1) if the variance is pooled
    # Whether w is constant within each group and E only tells the groups apart. The middle term
    # of the sum then follows from the last.
    is_one_way: bool


class NullDraws(NamedTuple):
    """The same draws for each kind of measurement."""

    by_kind: dict[int, Draws]
    is_signed: bool
    # For each draw, 1 if it tests the very contrast that was observed, and so must tie with it.
    # It is −1 for the opposite contrast of a one-tailed test, and otherwise 0.
    repeats_observed: np.ndarray


def inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return each draw's LᵀR as ``(draw, vector, vector)``, from ``(vector, draw, session)``."""
    return np.vecdot(left.swapaxes(0, 1)[:, :, None], right.swapaxes(0, 1)[:, None])


def null_statistics(
    measurements: Measurements, draws: NullDraws, doubts: Doubts | None
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield where each block of measurements starts, and their F as ``(draw, measurement)``.

    The values that ``doubts`` leaves alone may be of single precision. Without it, all are exact.
    """
    may_round = doubts is not None and measurements.values.shape[1] >= FEWEST_FOR_SINGLES
    nulls = {kind: _Null(own, draws.is_signed, may_round) for kind, own in draws.by_kind.items()}
    repeats = np.flatnonzero(draws.repeats_observed)
    size = LOOK_UP_BLOCK if all(null.looks_up for null in nulls.values()) else BLAS_BLOCK
    for start in range(0, len(measurements.observed), size):
        block = Measurements(*(array[start : start + size] for array in measurements))
        # The commonest kind's null is worked out for the whole block, and then corrected.
        commonest = int(np.bincount(block.kind).argmax())
        f, places = nulls[commonest].statistics(block.values, block.extra_variance), {}
        for kind in nulls.keys() - {commonest}:
            if len(own := np.flatnonzero(block.kind == kind)):
                f[:, own] = nulls[kind].statistics(block.values[own], block.extra_variance[own])
                places[kind] = own
        if doubts and any(null.rounds for null in nulls.values()):
            doubts(f, start)
            for kind, own in places.items():
                f[:, own] = nulls[kind].make_exact(np.ascontiguousarray(f[:, own]))
            nulls[commonest].make_exact(f)
        if len(repeats):
            f[repeats] = draws.repeats_observed[repeats, None] * block.observed
        yield start, f


class _Terms(NamedTuple):
    """The parts of the formula that no measurement enters, for b = Dᵀx in place of a."""

    numerator: np.ndarray
    quadratic: np.ndarray  # Eᵀ wE, less twice itself if that stands for the middle term
    mean_weight: np.ndarray
    is_signed: bool


class _Null:
    """Gives the F of any measurements, for some draws."""

    def __init__(self, draws: Draws, is_signed: bool, may_round: bool) -> None:
        mixing, n_sessions = draws.mixing, draws.effect.shape[-1]
        is_pooled, weighted = draws.weights.shape[1] == 1, draws.effect * draws.weights
        quadratic = inner_products(weighted, draws.effect)
        self.drawn = DrawMatrix(draws.drawn.reshape(-1, n_sessions))
        self.weights = None if is_pooled else DrawMatrix(draws.weights, may_round)
        self.weighted_effect = None
        if is_pooled or draws.is_one_way:  # The middle term is −2 times the last.
            quadratic = -quadratic
        else:
            weighted = np.einsum("djk,kds->jds", mixing, weighted, order="C")
            self.weighted_effect = DrawMatrix(weighted.reshape(-1, n_sessions), may_round)
        numerator, quadratic = (mixing @ each @ mixing.mT for each in (draws.numerator, quadratic))
        self.terms = _Terms(numerator, quadratic, draws.weights.mean(axis=1), is_signed)
        matrices = [own for own in (self.drawn, self.weights, self.weighted_effect) if own]
        self.looks_up = all(matrix.looks_up for matrix in matrices)
        self.rounds = any(matrix.rounds for matrix in matrices)

    def statistics(self, rows: np.ndarray, extra_variance: np.ndarray) -> np.ndarray:
        """Return F as ``(draw, measurement)``, for measurements that are the rows of an array.

        It is NaN where single precision is too coarse, because the terms of the sum cancel.
        """
        (n_measurements, n_sessions), n_draws = rows.shape, len(self.terms.mean_weight)
        width = n_measurements + -n_measurements % LANES
        values = np.empty((n_sessions, width))  # padded with zeros to whole vectors
        values[:, :n_measurements], values[:, n_measurements:] = rows.T, 0
        singles = values.astype(np.float32) if self.rounds else values

        def times(matrix: DrawMatrix | None, squared: bool) -> np.ndarray:
            if matrix is None:
                return np.empty((0, width), singles.dtype)
            product = matrix.times(singles if matrix.rounds else values, squared)
            return product.astype(singles.dtype, copy=False)

        squares, middle = times(self.weights, True), times(self.weighted_effect, False)
        products = self.drawn.times(values).reshape(-1, n_draws, width)
        self._last = rows, products, extra_variance * n_sessions
        middle = middle.reshape(-1, n_draws, width)
        return _f_statistics(products, middle, squares, self.terms, self._last[2], self.rounds)

    def make_exact(self, f: np.ndarray) -> np.ndarray:
        """Work out again each NaN in what `statistics` last gave, and return that array."""
        rows, products, extra_squares = self._last
        assert self.weights is not None
        weighted = self.weighted_effect.matrix if self.weighted_effect else rows[:0]
        _make_exact(f, rows, products, self.weights.matrix, weighted, self.terms, extra_squares)
        return f


@compiled
def _f_statistics(
    products: np.ndarray,
    middle: np.ndarray,
    squares: np.ndarray,
    terms: _Terms,
    extra_squares: np.ndarray,
    is_rounded: bool,
) -> np.ndarray:
    """Return the formula above from b, (wE)ᵀx and w·x². The last two are empty if not needed."""
    (n_vectors, n_draws, _), n_measurements = products.shape, len(extra_squares)
    f, errors = np.empty((n_draws, n_measurements)), np.empty(n_measurements)
    for draw in range(n_draws):
        explained, weight = f[draw], terms.mean_weight[draw]
        for i in range(n_measurements):
            explained[i] = 0.0
            errors[i] = weight * extra_squares[i] + (squares[draw, i] if len(squares) else weight)
        for j in range(n_vectors):
            for k in range(n_vectors):
                m, q = terms.numerator[draw, j, k], terms.quadratic[draw, j, k]
                for i in range(n_measurements):
                    product = products[j, draw, i] * products[k, draw, i]
                    explained[i] += m * product
                    errors[i] += q * product
            if len(middle):
                for i in range(n_measurements):
                    errors[i] -= 2 * products[j, draw, i] * middle[j, draw, i]
        for i in range(n_measurements):
            explained[i] /= max(errors[i], LEAST_VARIANCE * weight)
        if terms.is_signed:
            for i in range(n_measurements):
                explained[i] = np.copysign(explained[i], products[0, draw, i])
        if is_rounded:
            for i in range(n_measurements):
                explained[i] = explained[i] if 2 * errors[i] > squares[draw, i] else np.nan
    return f


@compiled
def _make_exact(
    f: np.ndarray,
    rows: np.ndarray,
    products: np.ndarray,
    weights: np.ndarray,
    weighted_effect: np.ndarray,
    terms: _Terms,
    extra_squares: np.ndarray,
) -> None:
    """Replace each NaN by the formula above, for that one draw and measurement."""
    n_vectors, n_draws, _ = products.shape
    for draw in range(n_draws):
        for i in range(len(rows)):
            if not np.isnan(f[draw, i]):
                continue
            explained, weight = 0.0, terms.mean_weight[draw]
            errors = weight * extra_squares[i] + _dot(weights[draw], rows[i], True)
            for j in range(n_vectors):
                for k in range(n_vectors):
                    product = products[j, draw, i] * products[k, draw, i]
                    explained += terms.numerator[draw, j, k] * product
                    errors += terms.quadratic[draw, j, k] * product
                if len(weighted_effect):
                    middle = _dot(weighted_effect[j * n_draws + draw], rows[i], False)
                    errors -= 2 * products[j, draw, i] * middle
            explained /= max(errors, LEAST_VARIANCE * weight)
            sign = products[0, draw, i] if terms.is_signed else explained
            f[draw, i] = np.copysign(explained, sign)


@inlined
def _dot(factors: np.ndarray, values: np.ndarray, squared: bool) -> float:
    """Return the sum of the factors times the values, or times their squares."""
    sums, n_whole = splat(0.0), len(values) // LANES * LANES
    for i in range(0, n_whole, LANES):
        lanes = load(values, i)
        sums = fma(load(factors, i), lanes * lanes if squared else lanes, sums)
    result = total(sums)
    for i in range(n_whole, len(values)):
        result += factors[i] * (values[i] ** 2 if squared else values[i])
    return result
