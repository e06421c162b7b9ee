"""What defines a kernel, and the register of all kernels.

A kernel is two NumPy functions: ``features`` describes each graph, and ``compare`` turns two sets
of features into a matrix. Dask and the simulations (`kernels.plan`) and scikit-learn
(`estimators.kernels`) all call these same functions.
"""

import inspect
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import numpy as np
import xarray as xr

from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.digest import digest
from graphstats_dask.kernels.batch import Batch

# From the features of n and of m samples to an (n, m) matrix. For a set with itself, both
# arguments are the same array, and only the upper triangle of the result is read.
Compare = Callable[[np.ndarray, np.ndarray], np.ndarray]
KernelFunction = TypeVar("KernelFunction", bound=Callable[..., xr.DataArray])


class ReferenceGraphs(Protocol):
    """The graphs that a kernel may learn from, which need not fit in memory together.

    Under Dask, both methods return a placeholder. So pass their results on as arguments, and do
    not compute with them or branch on them.
    """

    def mean(self, function: Callable[..., np.ndarray], *args: Any, needless: Any = None) -> Any:
        """Return the mean, over these graphs, of the rows of ``function(batch, *args)``.

        ``needless`` may be a result of the last mean. If it is True, a large store is not read
        again, and this mean must not be used.
        """

    def apply(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return ``function(*args)``, where the arguments may be earlier results."""


@dataclass(frozen=True)
class Dissimilarity:
    """How far two samples' features are apart: ``compare(x, y)``, then ``finish`` if given."""

    compare: Compare
    finish: Callable[[np.ndarray], np.ndarray] | None = None


def one_look(n_nodes: int) -> Cost:
    """Return the cost of features that look at each weight once or twice."""
    return Cost(steps=2 * n_nodes**2)


@dataclass(frozen=True)
class KernelSpec:
    """One kernel, with one value for each of its parameters.

    Most kernels need only the first two fields, and `bases.vector_kernel` fills in the next two.
    Give parameters to a function with ``functools.partial``: kernels whose functions and
    parameters are equal then share that work.

    Attributes
    ----------
    features
        From a `Batch` to an array with one row for each graph. A row depends on its graph alone.
    compare
        The kernel between two sets of features or, if there is ``at_bandwidths``, their squared
        distances.
    at_bandwidths
        From squared distances and a list of bandwidths to one kernel matrix for each.
    bandwidth
        The bandwidth. None stands for the median distance between the reference samples.
    fit
        Learns something from the `ReferenceGraphs`, which ``features`` gets as a second argument.
    select
        Takes this kernel's part of features that several kernels of a sweep share.
    dissimilarity
        If given, ``compare`` sees each sample's dissimilarities to the prototypes.
    count_unconverged
        From the features of some graphs to the number of those whose solver did not converge.
    base
        The name of the base kernel, if the kernel is just that on one vector for each sample.
    aligned
        Whether node i must be the same region in all graphs.
    labels
        The coordinate of node labels that ``features`` reads. True is ``node_label``, if present.
    max_modes
        The most axes that one sample may have. A matrix has two.
    features_per_node, values_per_pair
        Roughly how many numbers ``features`` gives for each node, and ``compare`` for each pair of
        samples. They limit the memory of a task. None stands for one feature for each edge.
    cost, costly_passes
        For estimates of time: from the number of nodes to the work of ``features`` for one matrix,
        and how many passes of ``fit`` take as much work. Any later ones count as free.
    """

    features: Callable[..., np.ndarray]
    compare: Compare
    at_bandwidths: Callable[[np.ndarray, list[float]], np.ndarray] | None = None
    bandwidth: float | None = None
    fit: Callable[[ReferenceGraphs], Any] | None = None
    select: Callable[[np.ndarray], np.ndarray] | None = None
    dissimilarity: Dissimilarity | None = None
    count_unconverged: Callable[[np.ndarray], int] | None = None
    base: str = "other"
    aligned: bool = True
    labels: str | bool | None = None
    max_modes: int = 2
    features_per_node: int | None = None
    values_per_pair: int = 1
    cost: Callable[[int], Cost] = one_look
    costly_passes: int = 2

    def width(self, n_nodes: int) -> int:
        """Return roughly how many numbers ``features`` gives for a graph of this size."""
        if self.features_per_node is None:
            return math.comb(n_nodes, 2)
        return self.features_per_node * n_nodes

    @property
    def needs_median(self) -> bool:
        """Whether the bandwidth is still to be found."""
        return self.at_bandwidths is not None and self.bandwidth is None

    @property
    def is_data_independent(self) -> bool:
        """Whether the kernel between two samples depends on no third one."""
        return self.fit is None and self.dissimilarity is None and not self.needs_median

    @cached_property
    def features_key(self) -> Hashable:
        """A value that is equal for kernels that have the same features."""
        return _hashable([self.features, self.fit, self.labels])

    @cached_property
    def comparison_key(self) -> Hashable:
        """A value that is equal for kernels that are the same up to and including ``compare``."""
        dissimilarity = self.dissimilarity and list(vars(self.dissimilarity).values())
        return self.features_key, _hashable([self.select, dissimilarity, self.compare])

    def differs_only_in_bandwidth(self, other: "KernelSpec") -> bool:
        """Return whether both kernels have a bandwidth, and are otherwise the same."""
        return (
            self.at_bandwidths is not None
            and self.comparison_key == other.comparison_key
            and _hashable(self.at_bandwidths) == _hashable(other.at_bandwidths)
        )


def _hashable(step: object) -> Hashable:
    """Return a function with its parameters in a form that is equal where those are."""
    if isinstance(step, partial):
        return step.func, *step.keywords, _hashable([*step.args, *step.keywords.values()])
    if isinstance(step, (list, tuple)):
        return tuple(
            [item if type(item) in (int, float, str) else _hashable(item) for item in step]
        )
    return step if type(step).__hash__ is not None else digest(step)


# From one value of each parameter to the kernel. A kernel that is chosen from the weights returns
# a function that makes this choice, from some graphs and whether their nodes correspond.
Define = Callable[..., KernelSpec | Callable[[Batch, bool], KernelSpec]]


@dataclass(frozen=True)
class Definition:
    """A registered kernel: its public function, its `Define` and the name of its transformer."""

    function: Callable[..., xr.DataArray]
    define: Define
    estimator: str


DEFINITIONS: dict[str, Definition] = {}
KERNELS: dict[str, Callable[..., xr.DataArray]] = {}


def register(define: Define, *, estimator: str) -> Callable[[KernelFunction], KernelFunction]:
    """Return a decorator that offers a kernel function everywhere under its own name.

    The command, the accessor and `simulate` then know it, and ``estimators`` gains a transformer
    with the name ``estimator`` and the parameters of ``define``. The function stays as it is.
    """

    def add(function: KernelFunction) -> KernelFunction:
        DEFINITIONS[function.__name__] = Definition(function, define, estimator)
        KERNELS[function.__name__] = function
        return function

    return add


def parameter_names(name: str) -> list[str]:
    """Return the names of what the kernel function takes after the graphs."""
    return list(inspect.signature(KERNELS[name]).parameters)[1:]
