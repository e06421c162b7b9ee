"""ComBat (Johnson, Li and Rabinovic 2007), fitted from sums over a few samples at a time.

For sample i of batch b, the weight of one edge is modelled as

    y = α + xᵢβ + σ (γ_b + δ_b ε),

where ε is standard normal. The batch's shift γ and scale δ are estimated for each edge, and then
shrunk towards their means over all edges (empirical Bayes). The harmonised weight is α + xᵢβ + σε.

The fit takes two passes over the samples: `cross_products` for β, and `residual_moments` for the
rest. Weights are ``(sample, layer, edge)`` arrays, in which NaN is a missing weight.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphstats_dask.numerics.sized import Sized

# An edge is constant if its standard deviation is below this share of its mean.
CONSTANT_RTOL = 1e-10
POSTERIOR_TOLERANCE = 1e-9
MAX_ITER = 1_000


@dataclass(frozen=True)
class Predictors:
    """The batch and the covariates of some samples."""

    batch: np.ndarray  # (sample,) codes from 0
    covariates: np.ndarray  # (sample, covariate)
    n_batches: int

    def take(self, rows: np.ndarray | slice) -> "Predictors":
        return Predictors(self.batch[rows], self.covariates[rows], self.n_batches)

    @property
    def matrix(self) -> np.ndarray:
        """The design matrix: an indicator of each batch, and then the covariates."""
        indicators = self.batch[:, None] == np.arange(self.n_batches)
        return np.hstack([indicators, self.covariates])


@dataclass(frozen=True)
class CrossProducts(Sized):
    """The right-hand sides of the least-squares problems, and where they lack a sample."""

    products: np.ndarray  # (column of the design matrix, layer, edge)
    is_missing: sparse.csr_array  # (sample, layer and edge)


@dataclass(frozen=True)
class Moments(Sized):
    """The weights less the covariates' effect. Each field is ``(batch, layer, edge)``."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # the sum of squared deviations from that mean


@dataclass(frozen=True)
class Model(Sized):
    """What harmonising does: y becomes (y − xβ − batch_mean) / batch_scale + grand_mean + xβ."""

    slopes: np.ndarray  # β: (covariate, layer, edge)
    grand_mean: np.ndarray  # α: (layer, edge)
    batch_mean: np.ndarray  # α + σγ: (batch, layer, edge)
    batch_scale: np.ndarray  # δ: (batch, layer, edge)

    def harmonized(self, weights: np.ndarray, predictors: Predictors) -> np.ndarray:
        """Return the weights of these samples without the effect of their batch."""
        kept = np.tensordot(predictors.covariates, self.slopes, axes=1)
        deviations = weights - kept - self.batch_mean[predictors.batch]
        return deviations / self.batch_scale[predictors.batch] + self.grand_mean + kept


def cross_products(weights: np.ndarray, predictors: Predictors) -> CrossProducts:
    """Return the products of the design matrix with the weights that are not missing."""
    is_missing = np.isnan(weights)
    products = np.tensordot(predictors.matrix.T, np.where(is_missing, 0, weights), axes=1)
    return CrossProducts(products, sparse.csr_array(is_missing.reshape(len(weights), -1)))


def merge_cross_products(parts: Sequence[CrossProducts]) -> CrossProducts:
    """Return the cross-products of consecutive runs of samples, taken together."""
    products = np.sum([part.products for part in parts], axis=0)
    return CrossProducts(products, sparse.vstack([part.is_missing for part in parts], "csr"))


def fit_slopes(sums: CrossProducts, predictors: Predictors) -> np.ndarray:
    """Return β, by least squares on the samples that have each edge."""
    matrix = predictors.matrix
    gram, products = matrix.T @ matrix, sums.products.reshape(matrix.shape[1], -1)
    coefficients = np.empty(products.shape)
    for absent, edges in _edges_by_absent_samples(sums.is_missing).items():
        lost = matrix[list(absent)]
        # The matrix is singular where a whole batch lacks the edge.
        inverse = np.linalg.pinv(gram - lost.T @ lost, rtol=1e-12, hermitian=True)
        coefficients[:, edges] = inverse @ products[:, edges]
    return coefficients.reshape(sums.products.shape)[predictors.n_batches :]


def _edges_by_absent_samples(is_missing: sparse.csr_array) -> dict[tuple[int, ...], list[int]]:
    by_edge = is_missing.tocsc()
    starts, samples = by_edge.indptr, by_edge.indices
    has_gaps = np.diff(starts) > 0
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    groups[()] = np.flatnonzero(~has_gaps).tolist()
    for edge in np.flatnonzero(has_gaps).tolist():
        groups[tuple(samples[starts[edge] : starts[edge + 1]].tolist())].append(edge)
    return groups


def residual_moments(weights: np.ndarray, predictors: Predictors, slopes: np.ndarray) -> Moments:
    """Return the moments of y − xβ in each batch."""
    residuals = weights - np.tensordot(predictors.covariates, slopes, axes=1)
    count, mean, squares = np.zeros((3, predictors.n_batches, *weights.shape[1:]))
    for batch in np.unique(predictors.batch):
        own = residuals[predictors.batch == batch]
        count[batch], mean[batch], squares[batch] = _moments(own, ~np.isnan(own))
    return Moments(count, mean, squares)


def merge_moments(parts: Sequence[Moments]) -> Moments:
    """Return the moments of several sets of samples, taken together."""
    count = np.sum([part.count for part in parts], axis=0)
    mean = sum(part.count * part.mean for part in parts) / np.maximum(count, 1)
    squares = [part.squares + part.count * (part.mean - mean) ** 2 for part in parts]
    return Moments(count, mean, np.sum(squares, axis=0))


def fit_model(moments: Moments, slopes: np.ndarray) -> Model:
    """Return the fitted model. It leaves alone an edge that varies within no batch."""
    n_samples = np.maximum(moments.count.sum(axis=0), 1)
    grand_mean = np.sum(moments.count * moments.mean, axis=0) / n_samples
    pooled_sd = np.sqrt(moments.squares.sum(axis=0) / n_samples)
    varies = pooled_sd > CONSTANT_RTOL * np.abs(moments.mean).max(axis=0)

    batch_mean, batch_scale = np.zeros(moments.mean.shape), np.ones(moments.mean.shape)
    for batch, layer in np.ndindex(moments.mean.shape[:2]):
        edges = varies[layer]
        alpha, sigma = grand_mean[layer, edges], pooled_sd[layer, edges]
        gamma, delta_squared = _posterior(
            count=moments.count[batch, layer, edges],
            gamma_hat=(moments.mean[batch, layer, edges] - alpha) / sigma,
            squares=moments.squares[batch, layer, edges] / sigma**2,
        )
        batch_mean[batch, layer, edges] = alpha + sigma * gamma
        batch_scale[batch, layer, edges] = np.sqrt(delta_squared)
    return Model(slopes * varies, grand_mean * varies, batch_mean, batch_scale)


def _posterior(
    count: np.ndarray, gamma_hat: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return γ and δ² for each edge of one batch, from the moments of its standardised weights.

    γ has a normal prior, and δ² an inverse gamma one, each with the mean and the variance of the
    edges' own estimates. The two posterior means depend on each other, so they are iterated.
    """
    delta_hat_squared = squares / np.maximum(count - 1, 1)
    gamma_mean, gamma_variance = _mean_and_variance(gamma_hat, count > 0)
    delta_mean, delta_variance = _mean_and_variance(delta_hat_squared, count > 1)
    if delta_mean < CONSTANT_RTOL**2:  # The batch's samples are all alike, so they have no scale.
        return np.where(count > 0, gamma_hat, gamma_mean), np.ones(len(count))

    # The prior's θ and λ − 1 are multiplied by its variance, which is 0 if there is one edge.
    prior_count = delta_mean**2 + delta_variance
    prior_squares = delta_mean * prior_count
    delta_squared = np.full(len(count), delta_mean)
    for _ in range(MAX_ITER):
        own_share = count * gamma_variance / (count * gamma_variance + delta_squared)
        gamma = own_share * gamma_hat + (1 - own_share) * gamma_mean
        squares_about_gamma = squares + count * (gamma_hat - gamma) ** 2
        previous = delta_squared
        delta_squared = (prior_squares + delta_variance * squares_about_gamma / 2) / (
            prior_count + delta_variance * count / 2
        )
        if np.abs(delta_squared / previous - 1).max() < POSTERIOR_TOLERANCE:
            break
    return gamma, delta_squared


def _mean_and_variance(values: np.ndarray, is_known: np.ndarray) -> tuple[float, float]:
    count, mean, squares = _moments(values, is_known)
    return float(mean), float(squares) / max(int(count) - 1, 1)


def _moments(values: np.ndarray, is_known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the count, mean and sum of squared deviations of the known values, or 0 for none."""
    count = is_known.sum(axis=0)
    mean = values.sum(axis=0, where=is_known) / np.maximum(count, 1)
    return count, mean, np.sum((values - mean) ** 2, axis=0, where=is_known)
