"""The t or F statistic of each edge, and the data as its null takes them.

The levels "edge", "component" and "tfnbs" all start from these. `f_statistic` is the definition,
and `numerics.f_statistics` the fast path. The runs of a session are averaged first, so each row
here is one person in one condition.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.design.linear_model import LinearModel
from graphstats_dask.numerics import regression
from graphstats_dask.numerics.f_statistics import LEAST_VARIANCE
from graphstats_dask.numerics.sized import Sized
from graphstats_dask.stats.localize.ranks import ranks_and_tie_variance
from graphstats_dask.stats.localize.weighting import session_scales, weighted_model

AS_THEY_ARE, RESCALED = range(2)  # how an edge's values are permuted
MOST_KURTOSIS, MOST_TIE_VARIANCE = 10, 0.02  # of an edge that is rescaled


def f_statistic(
    residuals: np.ndarray, effect: np.ndarray, weights: np.ndarray, extra_variance: np.ndarray
) -> np.ndarray:
    """Return F, which is t² for two groups, for each column of the nuisance's ``residuals``.

    It is what the orthonormal ``effect`` explains, over a weighted sum of the squared errors. See
    `EdgeModel.error_weights` for the weights, and `ranks_and_tie_variance` for the extra variance.
    """
    explained = np.sum((effect.T @ residuals) ** 2, axis=0)
    variance = weights @ _squared_errors(residuals, effect) + extra_variance * weights.sum()
    least = LEAST_VARIANCE * weights.mean() * _lengths(residuals) ** 2
    return explained / np.maximum(variance, least)


def _errors(residuals: np.ndarray, effect: np.ndarray) -> np.ndarray:
    fitted = np.dot(effect, effect.T @ residuals)
    return np.subtract(residuals, fitted, out=fitted)


def _squared_errors(residuals: np.ndarray, effect: np.ndarray) -> np.ndarray:
    errors = _errors(residuals, effect)
    return np.square(errors, out=errors)


@dataclass(frozen=True)
class EdgeModel(Sized):
    """The design's linear model for the sessions' means."""

    design: Design
    model: LinearModel
    is_pooled: bool  # see `pools_variance`
    tail: str
    # What only a pass over all edges tells: see `with_weights` and `with_group_variances`.
    scale: np.ndarray | None = None
    group_variance: np.ndarray | None = None

    @property
    def contrast(self) -> np.ndarray:
        """For a t test, the weights of the sessions that give the difference or the slope."""
        design, (predictor,) = self.design, self.model.residual_predictors.T
        # The predictor marks the first group, not the second, and has numbers standardised.
        unit = -1 if design.outcome is None else design.outcome.std()
        if design.moderator is not None:
            unit *= design.moderator.std()
        return predictor / (predictor @ predictor) / unit

    @property
    def tail_sign(self) -> float:
        """The factor that makes an edge rise with ``model.effect`` if it lies in the tail."""
        direction = float(np.sign(self.contrast @ self.model.effect[:, 0]))
        return -direction if self.tail == "less" else direction

    def as_reported(self, f: np.ndarray) -> np.ndarray:
        """Return F as it is, or for a t test its root. One tail's F has a sign, which is kept."""
        return np.copysign(np.sqrt(np.abs(f)), f) if is_t_test(self.design) else f

    @property
    def labels(self) -> np.ndarray:
        return self.design.scheme.labels

    @property
    def session_variance(self) -> np.ndarray:
        assert self.group_variance is not None
        return self.group_variance[self.labels]

    def session_means(self, weights: np.ndarray) -> np.ndarray:
        """Return a row for each session, from a row for each scan."""
        session = self.design.scheme.session
        is_averaged = session.max() + 1 < len(session)
        return regression.group_means(weights, session) if is_averaged else weights

    def error_weights(self, effect: np.ndarray) -> np.ndarray:
        """Return the weights of the squared errors, for an ``effect`` of (vector, ..., session).

        Equal weights give Student's t and Fisher's F. Otherwise a session counts as much as it
        moves the estimate, raised for its leverage (the HC2 estimator of MacKinnon and White 1985).
        For independent groups, that gives Welch's t, or the F of Brown and Forsythe.
        """
        if self.is_pooled:
            weight = len(effect) / max(self.model.residual_df, 1)
            return np.full((*effect.shape[1:-1], 1), weight)
        influence = np.einsum("v...,v...->...", effect, effect)
        share_left = (1 - self.model.nuisance.leverage) - influence
        influence /= np.maximum(share_left, 1e-6, out=share_left)
        return influence


def edge_model(design: Design, equal_variance: bool, flips_signs: bool, tail: str) -> EdgeModel:
    """Return the model of the sessions. With ``equal_variance`` it is the textbook linear model."""
    if equal_variance:
        slopes = design.covariates
        if design.moderator is not None:
            slopes = np.hstack([slopes, design.main_effect, design.moderator])
        nuisance = design.strata_basis.extended(regression.standardised(slopes))
    else:
        nuisance = design.model.nuisance
    scheme, blocks = design.scheme, design.paired_by
    model = LinearModel.fit(
        design.predictors[scheme.first_scans],
        nuisance.averaged(scheme.session),
        None if blocks is None else blocks[scheme.first_scans],
    )
    is_pooled = pools_variance(design, equal_variance, flips_signs) or has_matched_pairs(design)
    return EdgeModel(design, model, is_pooled, tail)


def needs_sign_flips(design: Design) -> bool:
    """Return whether permuting the labels would give the wrong null for an edge."""
    if not design.compares_groups:
        return True
    return design.has_uneven_units or (design.is_adjusted and design.paired_by is not None)


def pools_variance(design: Design, equal_variance: bool, flips_signs: bool) -> bool:
    """Return whether the statistic takes one variance for all sessions.

    The changes in a paired test have only one. A sign flip leaves each session its own variance,
    so its null is right although the statistic pools them.
    """
    return equal_variance or flips_signs or design.paired_by is not None


def has_matched_pairs(design: Design) -> bool:
    """Return whether each stratum is one person of each of two groups, without covariates.

    The two residuals of a pair are then opposite, so Welch's t is the pooled one, which is quicker.
    """
    has_two_groups = design.compares_groups and design.n_groups == 2
    if not has_two_groups or design.is_adjusted or design.n_people < len(design):
        return False
    n_cells = 2 * (design.stratum.max() + 1)
    return bool((np.bincount(2 * design.stratum + design.labels, minlength=n_cells) == 1).all())


def may_rank(design: Design, equal_variance: bool) -> bool:
    """Return whether edges may be ranked.

    A change between two like sessions is not skewed. And two effects that add up in the weights do
    not add up in their ranks, which would look like an interaction.
    """
    is_symmetric = design.paired_by is not None and not design.has_uneven_units
    return not (equal_variance or is_symmetric or design.moderator is not None)


def is_weighted(design: Design, equal_variance: bool) -> bool:
    """Return whether noisier sessions count for less. `weighting` says how and why."""
    return not (equal_variance or design.compares_groups or design.paired_by is not None)


def is_t_test(design: Design) -> bool:
    """Return whether one contrast is tested, so that the statistic is t and has a sign."""
    return design.predictors.shape[1] == 1


class Residuals(NamedTuple):
    """Some of the edges that vary."""

    values: np.ndarray  # (session, edge): what the nuisance leaves, at unit length
    extra_variance: np.ndarray  # that ties took from the ranks, on the same scale
    columns: np.ndarray  # where they lie in the table


def residuals_of(
    weights: np.ndarray, columns: np.ndarray, is_ranked: np.ndarray, edges: EdgeModel
) -> Residuals:
    """Return the residuals of those ``(scan, edge)`` weights that vary and have no NaN."""
    extra_variance = np.zeros(len(columns))
    if is_ranked.any():  # Before averaging, since a mean of more runs is less skewed.
        ranks, extra_variance[is_ranked] = ranks_and_tie_variance(weights[:, is_ranked])
        weights = weights.copy()
        weights[:, is_ranked] = ranks
    values = edges.session_means(weights)
    residuals = edges.model.residuals(values)
    lengths = _lengths(residuals)
    rounding = max(1e-12, len(values) * np.finfo(float).eps)  # Each term of a mean can add to it.
    varies = lengths > rounding * _lengths(values)
    residuals, lengths = residuals if varies.all() else residuals[:, varies], lengths[varies]
    residuals /= lengths
    return Residuals(residuals, extra_variance[varies] / lengths**2, columns[varies])


def _lengths(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("se,se->e", columns, columns))


def with_weights(edges: EdgeModel, squares: np.ndarray) -> EdgeModel:
    """Return the model of the rescaled sessions, given their squared residuals over all edges."""
    if not squares.any():
        return edges
    scale = session_scales(squares, edges.design, edges.model)
    return replace(edges, model=weighted_model(edges.model, scale), scale=scale)


class Fit(NamedTuple):
    """Some edges with their observed statistics."""

    residuals: Residuals  # For one tail, they are turned so that it is the upper one.
    observed: np.ndarray  # F. For one tail, it is negative in the other direction.
    kind: np.ndarray
    # For each session, its share of the squared errors, summed over the edges that are rescaled.
    error_shares: np.ndarray


def fit_of(residuals: Residuals, edges: EdgeModel) -> Fit:
    """Return the fit of these edges, whose sessions are first weighted if the model says so."""
    (values, extra_variance, columns), effect = residuals, edges.model.effect
    if edges.scale is not None:
        values = edges.model.residuals(values * edges.scale[:, None])
        lengths = _lengths(values)
        values /= lengths
        extra_variance = extra_variance * (np.mean(edges.scale**2) / lengths**2)
    weights = np.broadcast_to(edges.error_weights(effect.T), len(values))
    observed = f_statistic(values, effect, weights, extra_variance)
    if edges.tail != "both":
        values = values * edges.tail_sign
        observed = np.copysign(observed, effect[:, 0] @ values)

    kind, error_shares = np.full(len(observed), AS_THEY_ARE), np.zeros(len(values))
    if not edges.is_pooled:
        kind[_has_smooth_null(values, extra_variance)] = RESCALED
        squares = _squared_errors(values, effect)
        totals = np.maximum(squares.sum(axis=0), LEAST_VARIANCE)
        error_shares = squares @ ((kind == RESCALED) / totals)
    return Fit(Residuals(values, extra_variance, columns), observed, kind, error_shares)


def reported_statistic(fit: Fit, edges: EdgeModel) -> np.ndarray:
    """Return F, or t with the sign of the difference or the slope."""
    if not is_t_test(edges.design):
        return fit.observed
    estimate = edges.contrast @ fit.residuals.values
    sign = 1 if edges.tail == "both" else edges.tail_sign
    return np.copysign(np.sqrt(np.abs(fit.observed)), estimate * sign)


def _has_smooth_null(residuals: np.ndarray, extra_variance: np.ndarray) -> np.ndarray:
    """Return which columns, of unit length, are ruled neither by an outlier nor by ties.

    The null of those others takes a few values only. Rescaling would move them all a little, and
    so could put the observed value above every draw that should tie with it.
    """
    n_sessions = len(residuals)
    kurtosis = n_sessions * _lengths(residuals**2) ** 2
    few_ties = n_sessions * extra_variance < MOST_TIE_VARIANCE
    return few_ties & (kurtosis < min(MOST_KURTOSIS, n_sessions / 2))


def with_group_variances(edges: EdgeModel, error_shares: np.ndarray) -> EdgeModel:
    """Return the model with each group's error variance, as a share of the largest.

    One variance serves all edges: each edge's own would be too uncertain, and Welch's statistic
    takes care of what differs among them.
    """
    if edges.is_pooled:
        return edges
    leverage = np.sum(edges.model.effect**2, axis=1) + edges.model.nuisance.leverage
    degrees_of_freedom = np.maximum(np.bincount(edges.labels, 1 - leverage), 1e-6)
    variance = np.bincount(edges.labels, error_shares) / degrees_of_freedom
    return replace(edges, group_variance=np.maximum(variance / max(variance.max(), 1e-300), 1e-4))


def values_to_permute(fit: Fit, edges: EdgeModel) -> np.ndarray:
    """Return the residuals ``(session, edge)`` as the null takes them."""
    values, is_rescaled = fit.residuals.values, fit.kind == RESCALED
    if not is_rescaled.any():
        return values
    rescaled = _with_equal_variances(values, edges)
    rescaled[:, ~is_rescaled] = values[:, ~is_rescaled]
    return rescaled


def _with_equal_variances(residuals: np.ndarray, edges: EdgeModel) -> np.ndarray:
    """Return the residuals as they would be if all groups varied alike, at unit length.

    Only such data may be permuted. The null then gives each session the variance of its new group,
    so that a small and noisy group stays small and noisy.
    """
    effect, variance = edges.model.effect, edges.session_variance[:, None]
    coefficients = effect.T @ residuals
    errors = _errors(residuals, effect)
    errors /= np.sqrt(variance)
    rescaled = edges.model.residuals(errors)
    standard_coefficients = inverse_root(effect.T @ (variance * effect)) @ coefficients
    rescaled += np.dot(effect, standard_coefficients - effect.T @ rescaled)
    rescaled /= _lengths(rescaled)
    return rescaled


def inverse_root(matrices: np.ndarray) -> np.ndarray:
    """Return the inverse square root of each symmetric matrix, with 0 where that has none."""
    eigenvalues, vectors = np.linalg.eigh(matrices)
    roots = np.where(eigenvalues > 1e-9, np.maximum(eigenvalues, 1e-9) ** -0.5, 0)
    return (vectors * roots[..., None, :]) @ vectors.mT
