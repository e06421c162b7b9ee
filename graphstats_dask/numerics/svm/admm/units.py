"""A unit for each sample's coefficient, in which one step size suits all samples.

A sample that the others predict well lies in a crowd, where the dual problem is nearly flat, and
its coefficient must take long steps. That of an outlying sample must take short ones. So ADMM
solves for β / d, where d is one over the standard deviation that the others leave unexplained.
This is a diagonal preconditioner: any positive d gives the same SVM.
"""

import math

import numpy as np

RIDGE = 0.4  # of the regression on the other samples, for a mean diagonal of 1
LEAST_VARIANCE = 0.03
MOST_PREDICTORS = 300  # In a larger study, a sample is predicted from only so many others.


def choose_units(kernel: np.ndarray) -> np.ndarray:
    """Return d in single precision, such that the kernel dᵢKᵢⱼdⱼ has the trace of K."""
    unexplained, n_blocks = np.empty(len(kernel)), math.ceil(len(kernel) / MOST_PREDICTORS)
    for first in range(n_blocks):
        block = kernel[first::n_blocks, first::n_blocks]
        precision = np.linalg.inv(block + RIDGE * np.eye(len(block)))
        unexplained[first::n_blocks] = 1 / precision.diagonal() - RIDGE
    squared = 1 / (unexplained.clip(0) + LEAST_VARIANCE)
    squared /= np.average(squared, weights=kernel.diagonal().clip(LEAST_VARIANCE))
    return np.sqrt(squared, dtype=np.float32)
