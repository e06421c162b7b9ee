"""Samples that the kernel cannot tell apart, such as a scan that was entered twice.

Where copies have opposite labels, no boundary separates them, and their coefficients grow with C
for ever. That growth cancels: it is Cu for a vector u with Ku = 0 and Σu = 0. So ADMM solves for
β − Cu, which has the same decision values and stops growing. Only the bounds move.
"""

from typing import NamedTuple

import numpy as np

from graphstats_dask.numerics.jit import inlined


class Copies(NamedTuple):
    """The sets of two or more equal samples. Set k is ``samples[starts[k] : starts[k + 1]]``."""

    samples: np.ndarray
    starts: np.ndarray

    @property
    def n_redundant(self) -> int:
        """How many samples repeat an earlier one. Each gives the kernel an eigenvalue of zero."""
        return len(self.samples) - (len(self.starts) - 1)


NO_COPIES = Copies(np.empty(0, np.int64), np.zeros(1, np.int64))


def find_copies(kernel: np.ndarray, covariates: np.ndarray) -> Copies:
    """Return the samples that have equal rows in a rounded kernel, and equal covariates."""
    original = np.argmax(kernel == kernel.diagonal()[:, None], axis=1)
    for sample in np.flatnonzero(original != np.arange(len(kernel))):
        earlier = original[sample]
        same_covariates = np.abs(covariates[sample] - covariates[earlier]).max() < 1e-12
        if not (same_covariates and np.array_equal(kernel[sample], kernel[earlier])):
            original[sample] = sample
    sizes = np.bincount(original)
    samples = np.flatnonzero(sizes[original] > 1)
    in_sets = samples[np.argsort(original[samples], kind="stable")]
    return Copies(in_sets, np.append(0, sizes[sizes > 1].cumsum()))


@inlined
def cancelled_part(copies: Copies, b: np.ndarray, u: np.ndarray) -> None:
    """Write the part of b that cancels within each set of copies to ``u``, which was zero."""
    for k in range(len(copies.starts) - 1):
        members = copies.samples[copies.starts[k] : copies.starts[k + 1]]
        positive = negative = 0.0
        for i in members:
            positive, negative = positive + max(b[i], 0), negative + max(-b[i], 0)
        cancelled = min(positive, negative)
        if cancelled > 0:
            for i in members:
                u[i] = b[i] * (cancelled / (positive if b[i] > 0 else negative))
