"""A kernel's eigenvalues, as far as the choice of the step size needs them."""

import numpy as np

MOST_EXACT = 1000  # samples. Past that, all eigenvalues would cost more than ADMM's matrix.
LANCZOS_STEPS = 120


def eigenvalues_of(kernel: np.ndarray) -> np.ndarray:
    """Return the eigenvalues in ascending order, or for a large kernel an estimate of them."""
    if len(kernel) <= MOST_EXACT:
        return np.linalg.eigvalsh(kernel.astype(float))
    return estimated_eigenvalues(kernel)


def estimated_eigenvalues(kernel: np.ndarray) -> np.ndarray:
    """Return N numbers that are distributed about as the eigenvalues are, by Lanczos quadrature.

    A vector of random signs has about 1 / N of its squared length along each eigenvector. So the
    share of it that lies along each eigenvector of the small tridiagonal matrix is the share of
    the kernel's eigenvalues that this one stands for (Lin, Saad and Yang 2016).
    """
    n = len(kernel)
    nodes, vectors = np.linalg.eigh(_tridiagonal(kernel))
    shares = vectors[0] ** 2
    return nodes[np.searchsorted(shares.cumsum(), np.arange(n) / n)]


def _tridiagonal(kernel: np.ndarray) -> np.ndarray:
    """Return the kernel in an orthonormal basis of v, Kv, K²v and so on, for random signs v."""
    n = len(kernel)
    basis, diagonal, beside = np.zeros((LANCZOS_STEPS + 1, n)), [], []
    basis[0] = np.random.default_rng(0).choice([-1, 1], n) / np.sqrt(n)
    for step in range(LANCZOS_STEPS):
        product = (kernel @ basis[step].astype(kernel.dtype)).astype(float)
        diagonal.append(product @ basis[step])
        for _ in range(2):  # Once would leave it off the right angle by rounding.
            product -= basis @ product @ basis
        beside.append(np.linalg.norm(product))
        if beside[-1] < 1e-6:  # The kernel has no more distinct eigenvalues.
            break
        basis[step + 1] = product / beside[-1]
    return np.diag(diagonal) + np.diag(beside[:-1], 1) + np.diag(beside[:-1], -1)
