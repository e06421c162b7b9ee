"""Linear regression in a kernel's feature space, where a kernel K stands for the data X Xᵀ.

Regressing orthonormal columns Q out of the data gives the kernel R K R, with R = I − Q Qᵀ. That is
K − Q Cᵀ − C Qᵀ for a thin matrix C, so a block of it needs only the same block of K. Strata can be
too many for a thin matrix, so they are taken out only at the few places where that is needed.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphstats_dask.numerics.basis import Basis
from graphstats_dask.numerics.jit import compiled


def correction(basis: np.ndarray, kernel_times_basis: np.ndarray) -> np.ndarray:
    """Return C for this basis Q, from K Q."""
    result = basis @ (basis.T @ kernel_times_basis / -2)
    result += kernel_times_basis
    return result


class KernelSummary(NamedTuple):
    """As much of a symmetric matrix K as a regression on one basis needs."""

    entries: np.ndarray  # at the places of a `WithinUnits`
    stratum_sums: np.ndarray  # for each of its cells
    times_columns: np.ndarray  # K times the columns of the basis that are not strata


class WithinUnits:
    """The places in a kernel between scans of one person or family, the diagonal included.

    To centre the entry (i, j) within strata takes the sum of row i over the stratum of j, and the
    same sum for all other rows of i's stratum. Each such row and stratum is a cell.
    """

    def __init__(self, unit: np.ndarray, stratum: np.ndarray) -> None:
        self.n_scans, self.stratum_sizes = len(unit), np.bincount(stratum)
        self.stratum, n_strata = stratum, len(self.stratum_sizes)
        self.rows, self.columns = _with_each_member(unit, unit)
        self._places = self.rows * self.n_scans + self.columns

        links = np.unique(stratum[self.rows] * n_strata + stratum[self.columns])
        row_stratum, column_stratum = np.divmod(links, n_strata)
        self._link_of_cell, self.cell_rows = _with_each_member(row_stratum, stratum)
        self.cell_strata = column_stratum[self._link_of_cell]
        cells = self._link_of_cell * self.n_scans + self.cell_rows
        link = np.searchsorted(links, stratum[self.rows] * n_strata + stratum[self.columns])
        self._cell = np.searchsorted(cells, link * self.n_scans + self.rows)
        self.mirrored = self.find(self.columns, self.rows)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return which of the places these are."""
        return np.searchsorted(self._places, rows * self.n_scans + columns)

    def diagonal(self, entries: np.ndarray) -> np.ndarray:
        """Return those of the ``entries`` at these places that are of a scan with itself."""
        return entries[self.rows == self.columns]

    def stratum_sums(self, block: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return what a block of K, at these rows and columns, adds to the sum of each cell."""
        present, stratum = np.unique(self.stratum[columns], return_inverse=True)
        members = sparse.csc_array((np.ones(len(columns)), stratum, np.arange(len(columns) + 1)))
        # A sparse product first copies the block, which takes as long as 32 dense rows do.
        sums = (members.toarray() if len(present) <= 32 else members) @ block.T
        row = _positions(rows, self.n_scans)[self.cell_rows]
        column = _positions(present, len(self.stratum_sizes))[self.cell_strata]
        return np.where((row >= 0) & (column >= 0), sums[column, row], 0)

    def summary(self, entries: np.ndarray, basis: Basis) -> KernelSummary:
        """Return the summary of the matrix with ``entries`` at these places, and 0 elsewhere."""
        sums = np.bincount(self._cell, entries, len(self.cell_rows))
        return KernelSummary(entries, sums, self.times(entries, basis.columns))

    def times(self, entries: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """Return S @ matrix, where S has ``entries`` at these places and zeros elsewhere."""
        return _sparse_product(self.rows, self.columns, entries, np.ascontiguousarray(matrix))

    def of_product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the entries of ``left @ right.T`` at these places."""
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        return _entries_of_product(self.rows, self.columns, left, right)

    def after_regression(self, kernel: KernelSummary, basis: Basis) -> np.ndarray:
        """Return the entries of R K R at these places. The basis has these strata, or none."""
        columns = np.ascontiguousarray(basis.columns)
        thin = correction(columns, kernel.times_columns)
        half = self.of_product(columns, thin)
        if basis.n_strata:
            row_means = kernel.stratum_sums / self.stratum_sizes[self.cell_strata]
            link = self._link_of_cell
            overall_means = np.bincount(link, row_means) / np.bincount(link)
            half += (row_means - overall_means[link] / 2)[self._cell]
            # C is to be centred within the strata too. This takes its means out without a copy.
            thin_means = basis.strata.T @ thin / np.sqrt(self.stratum_sizes)[:, None]
            half -= _entries_of_product(self.rows, self.stratum[self.columns], columns, thin_means)
        return kernel.entries - half - half[self.mirrored]

    def own_covariance(self, kernel: KernelSummary, basis: Basis) -> np.ndarray:
        """Return an unbiased estimate Σ of each unit's own noise, at these places.

        R K R has the expectation R Σ R, in which the regression has spread each unit's noise over
        all the others. So Σ is solved for: it makes the two agree within every unit. With one scan
        for each unit, that is the linear system (R ∘ R) σ = diag(R K R).
        """
        from scipy.sparse.linalg import LinearOperator, minres

        def spread_out(covariance: np.ndarray) -> np.ndarray:
            return self.after_regression(self.summary(covariance, basis), basis)

        n_entries = len(self.rows)
        system = LinearOperator((n_entries, n_entries), spread_out, dtype=float)
        observed = self.after_regression(kernel, basis)
        size = np.linalg.norm(observed)
        if size <= 1e-13 * np.linalg.norm(kernel.entries):  # The regression leaves only rounding.
            return np.zeros(n_entries)
        # The system is singular if some unit is fitted perfectly. Any of its solutions will do.
        return size * minres(system, observed / size, rtol=1e-12, maxiter=1000)[0]


def _with_each_member(wanted: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every i and j for which ``wanted[i] == codes[j]``, in order."""
    members, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    counts = sizes[wanted]
    which = np.repeat(np.arange(len(wanted)), counts)
    turn = np.arange(len(which)) - (np.cumsum(counts) - counts)[which]
    return which, members[(np.cumsum(sizes) - sizes)[wanted[which]] + turn]


def _positions(some: np.ndarray, n_in_all: int) -> np.ndarray:
    """Return where each number below ``n_in_all`` stands in ``some``, or −1."""
    positions = np.full(n_in_all, -1)
    positions[some] = np.arange(len(some))
    return positions


@compiled
def _sparse_product(
    rows: np.ndarray, columns: np.ndarray, entries: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    product = np.zeros(matrix.shape)
    for place in range(len(rows)):
        for k in range(matrix.shape[1]):
            product[rows[place], k] += entries[place] * matrix[columns[place], k]
    return product


@compiled
def _entries_of_product(
    rows: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    entries = np.zeros(len(rows))
    for place in range(len(rows)):
        for k in range(left.shape[1]):
            entries[place] += left[rows[place], k] * right[columns[place], k]
    return entries
