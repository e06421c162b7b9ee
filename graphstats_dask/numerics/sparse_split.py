"""The regression on strata and covariates in a training set, for any number of strata.

Values are rows ``(target, sample)``.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphstats_dask.numerics import regression
from graphstats_dask.numerics.sized import Sized


@dataclass(frozen=True)
class SparseSplit(Sized):
    """A training set and a test set, with the regression on strata and covariates in the first.

    Unlike `ridge.Split`, it has no column for a stratum, so thousands of them cost nothing.
    """

    train: np.ndarray  # the samples' positions
    test: np.ndarray
    stratum: np.ndarray  # of all samples
    columns: np.ndarray  # (sample, column): the covariates
    whitening: np.ndarray  # makes those orthonormal in the training set, once centred in strata

    @classmethod
    def of(
        cls, train: np.ndarray, test: np.ndarray, stratum: np.ndarray, covariates: np.ndarray
    ) -> "SparseSplit":
        varying = covariates[:, np.ptp(covariates[train], axis=0) > 1e-9]
        standardised = (varying - varying[train].mean(axis=0)) / varying[train].std(axis=0)
        whitening = _whitening(standardised[train], stratum[train], 1e-11 * len(train))
        columns = standardised @ whitening
        # A second round removes the rounding errors that nearly collinear columns leave.
        return cls(train, test, stratum, columns, _whitening(columns[train], stratum[train], 1e-9))

    def inner(self, is_tested: np.ndarray) -> "SparseSplit":
        """Return the split of this one's training set, for a mask of those samples."""
        train, test = self.train[~is_tested], self.train[is_tested]
        whitening = _whitening(self.columns[train], self.stratum[train], 1e-9)
        return SparseSplit(train, test, self.stratum, self.columns, whitening)

    @property
    def n_fitted(self) -> int:
        """The number of intercepts and slopes."""
        return len(np.unique(self.stratum[self.train])) + self.whitening.shape[1]

    def fitted(self, train_values: np.ndarray) -> np.ndarray:
        """Return the values of all samples, as the strata and covariates predict them."""
        means = self._stratum_means(train_values)
        centred = self.padded(train_values - means.take(self.train, axis=1))
        slopes = centred @ self.columns @ self.whitening @ self.whitening.T
        along_columns = slopes @ self.columns.T
        return means + along_columns - self._stratum_means(along_columns.take(self.train, axis=1))

    def baseline(self, train_values: np.ndarray) -> np.ndarray:
        return self.fitted(train_values).take(self.test, axis=1)

    def residuals(self, train_values: np.ndarray) -> np.ndarray:
        return train_values - self.fitted(train_values).take(self.train, axis=1)

    def padded(self, train_values: np.ndarray) -> np.ndarray:
        """Return the values along all samples, with zeros outside the training set."""
        values = np.zeros((len(train_values), len(self.stratum)))
        values[:, self.train] = train_values
        return values

    def without_new_intercepts(self, test_values: np.ndarray) -> np.ndarray:
        """Return values ``(..., test sample)`` centred in each stratum that has no training set."""
        is_new = ~np.isin(self.stratum[self.test], self.stratum[self.train])
        if not is_new.any():
            return test_values
        codes = np.unique(self.stratum[self.test][is_new], return_inverse=True)[1]
        rows = test_values.reshape(-1, len(self.test)).copy()
        rows[:, is_new] = regression.centred_within(rows[:, is_new].T, codes).T
        return rows.reshape(test_values.shape)

    def _stratum_means(self, train_values: np.ndarray) -> np.ndarray:
        """Return the training mean of each sample's stratum."""
        codes, n_train = self.stratum[self.train], len(self.train)
        sizes = np.bincount(codes, minlength=self.stratum.max() + 1)
        averaging = 1 / sizes[codes], codes, np.arange(n_train + 1)
        means = train_values @ sparse.csr_array(averaging, shape=(n_train, len(sizes)))
        # A new stratum gets the average that `ridge.Split` gives it: by the indicators' variances.
        weights = sizes * np.maximum(n_train - sizes, 1)
        means[:, sizes == 0] = (means @ weights / weights.sum())[:, None]
        return means.take(self.stratum, axis=1)


def _whitening(columns: np.ndarray, stratum: np.ndarray, smallest: float) -> np.ndarray:
    """Return the matrix that makes the columns orthonormal, once they are centred in the strata."""
    centred = regression.centred_within(columns, np.unique(stratum, return_inverse=True)[1])
    sums_of_squares, directions = np.linalg.eigh(centred.T @ centred)
    kept = sums_of_squares > smallest
    return directions[:, kept] / np.sqrt(sums_of_squares[kept])
