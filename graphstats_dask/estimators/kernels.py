"""The kernels as transformers.

A kernel's transformer remembers its training graphs, and turns any graphs into their kernel with
those, for ``SVC(kernel="precomputed")``. It learns from the training graphs alone. Each class is
made from the kernel's registration, so it has the parameters and defaults of the kernel's function.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field, make_dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from graphstats_dask.errors import warn
from graphstats_dask.estimators.graphs import GraphInput, GraphTransformer, Requirements
from graphstats_dask.estimators.memory import FeatureMemory
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.blocks import mirrored
from graphstats_dask.kernels.spec import Definition, KernelSpec
from graphstats_dask.numerics.median import median_distance
from graphstats_dask.schema import N_NODES, diagnostic_messages

_memory = FeatureMemory()  # One for the process, because each fold has a new transformer.


@dataclass(frozen=True)
class _TrainingGraphs:
    """The `ReferenceGraphs` of a transformer, which are all in memory."""

    batch: Batch

    def mean(self, function: Callable[..., np.ndarray], *args: Any, needless: Any = None) -> Any:
        return function(self.batch, *args).mean(axis=0, dtype=float)

    def apply(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args)


class KernelTransformer(GraphTransformer):
    """What the transformers of all kernels do. `transformer_class` adds each one's parameters."""

    _definition: ClassVar[Definition]
    _parameters: ClassVar[list[str]]

    def __init__(self, **parameters: Any) -> None:
        raise TypeError("Use the transformer of a kernel, such as estimators.DCE.")

    def fit(self, X: GraphInput, y: ArrayLike | None = None) -> Self:
        """Learn the features and the bandwidth from the graphs ``X``, and return the transformer.

        ``y`` is not used.
        """
        self._fit(X)
        return self

    def transform(self, X: GraphInput) -> np.ndarray:
        """Return the kernel between the graphs ``X`` (rows) and the training graphs (columns)."""
        check_is_fitted(self)
        features = self._embedded(self._features(self._unseen(X)))
        return self._kernel(self.spec_.compare(features, self.features_))

    def fit_transform(self, X: GraphInput, y: ArrayLike | None = None) -> np.ndarray:
        """Return the kernel between the training graphs ``X``. ``y`` is not used."""
        compared = self._fit(X)
        if compared is None:
            compared = self.spec_.compare(self.features_, self.features_)
        return mirrored(self._kernel(compared))

    def _fit(self, X: GraphInput) -> np.ndarray | None:
        """Return the training graphs' squared distances, if the bandwidth needed them."""
        spec = self._definition.define(**{name: getattr(self, name) for name in self._parameters})
        if not isinstance(spec, KernelSpec):  # The kernel is chosen from the weights.
            is_ragged = isinstance(X, list | tuple) and len(set(map(len, X))) > 1
            is_padded = isinstance(X, xr.DataArray) and N_NODES in X.coords
            aligned = not (is_ragged or is_padded)
            spec = spec(self._training(X, Requirements(aligned)), aligned)
        self.spec_ = spec
        batch = self._training(X, Requirements(spec.aligned, spec.labels, spec.max_modes))
        self.fitted_ = () if spec.fit is None else (spec.fit(_TrainingGraphs(batch)),)
        features = self._features(batch)
        if spec.dissimilarity is not None:
            self.prototypes_ = features
        self.features_, self.bandwidth_ = self._embedded(features), spec.bandwidth
        if not spec.needs_median:
            return None
        squared_distances = spec.compare(self.features_, self.features_)
        self.bandwidth_ = median_distance(squared_distances)
        return squared_distances

    def _features(self, batch: Batch) -> np.ndarray:
        spec = self.spec_
        if self.fitted_ or spec.features is Batch.vectors:  # Not reusable, or quicker to redo.
            features = spec.features(batch, *self.fitted_)
        else:
            features = _memory.features(spec, batch)
        if spec.count_unconverged is not None and (count := spec.count_unconverged(features)):
            warn(diagnostic_messages(xr.Dataset({"unconverged_graphs": count}))[0])
        return features if spec.select is None else spec.select(features)

    def _embedded(self, features: np.ndarray) -> np.ndarray:
        """Return the features or, for a kernel with prototypes, the dissimilarities to those."""
        dissimilarity = self.spec_.dissimilarity
        if dissimilarity is None:
            return features
        compared = dissimilarity.compare(features, self.prototypes_)
        return compared if dissimilarity.finish is None else dissimilarity.finish(compared)

    def _kernel(self, compared: np.ndarray) -> np.ndarray:
        if self.spec_.at_bandwidths is None:
            return compared
        assert self.bandwidth_ is not None
        return self.spec_.at_bandwidths(compared, [self.bandwidth_])[0]


@cache
def transformer_class(definition: Definition) -> type[KernelTransformer]:
    """Return the scikit-learn transformer of a registered kernel."""
    defined = inspect.signature(definition.define).parameters
    fields = [
        (name, defined[name].annotation, field(default=parameter.default))
        for name, parameter in inspect.signature(definition.function).parameters.items()
        if name in defined
    ]
    names = [name for name, _, _ in fields]
    transformer = make_dataclass(
        definition.estimator,
        fields,
        bases=(KernelTransformer,),
        namespace={"_definition": definition, "_parameters": names},
        kw_only=True,
        repr=False,
        eq=False,
    )
    transformer.__doc__ = _docstring(definition, names)
    transformer.__module__ = "graphstats_dask.estimators"  # Where pickle finds it.
    return transformer


_DOCSTRING = """{summary}

This is `kernels.{function}` between any graphs (rows) and the training graphs (columns), which
are its reference samples.
{parameters}
Attributes
----------
features_ : numpy.ndarray
    The training graphs' features, with one row for each.
bandwidth_ : float or None
    The bandwidth in use, if the kernel has one.
regions_ : list or None
    The names of the training graphs' regions, if they have any.
{references}
Examples
--------
>>> from graphstats_dask import datasets, estimators
>>> graphs = datasets.cohort(20, 12)
>>> estimators.{estimator}({example}).fit(graphs[:15]).transform(graphs[15:]).shape
(5, 15)
"""


def _docstring(definition: Definition, names: list[str]) -> str:
    """Return a numpydoc with the summary, parameters and references of the kernel's function."""
    text = inspect.getdoc(definition.function) or ""
    summary, *parts = re.split(r"\n\n(\w+)\n-+\n", text)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    entries = re.split(r"\n(?=\S)", sections.get("Parameters", ""))
    parameters = "\n".join(entry for entry in entries if entry.partition(" ")[0] in names)
    # A transformer takes one value of each.
    parameters = parameters.replace(", callable or list", " or callable").replace(" or list", "")
    references = sections.get("References")
    return _DOCSTRING.format(
        summary=summary.partition("\n\n")[0],
        function=definition.function.__name__,
        parameters=f"\nParameters\n----------\n{parameters}\n" if parameters else "",
        references=f"\nReferences\n----------\n{references}\n" if references else "",
        estimator=definition.estimator,
        example="density=0.2" if "density" in names else "",
    )
