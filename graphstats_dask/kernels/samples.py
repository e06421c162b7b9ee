"""From graphs to features: chunks of whole samples, without the weights that any sample lacks."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from graphstats_dask.errors import InputError
from graphstats_dask.execution.checkpoint import Checkpoint
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.digest import digest
from graphstats_dask.execution.tasks import DaskRunner, Runner
from graphstats_dask.graphs.chunks import chunk_sizes, merged, symmetric_chunks, symmetric_copy
from graphstats_dask.graphs.validation import real_nodes
from graphstats_dask.graphs.views import StoreView, view_behind
from graphstats_dask.kernels.batch import Batch
from graphstats_dask.kernels.blocks import Features, Span, length, spans
from graphstats_dask.kernels.cache import CachedSteps, Result, Steps
from graphstats_dask.kernels.spec import KernelSpec
from graphstats_dask.numerics import gaps
from graphstats_dask.numerics.gaps import NO_GAPS, Gaps
from graphstats_dask.schema import N_NODES, sample_ids

# Lazy graphs above this size are read again for each pass, rather than held in between.
HOLD_BYTES = 2**28

# A position in each middle dimension, or None for one that the features take in whole.
Layer = tuple[int | None, ...]


@dataclass(frozen=True)
class GraphData:
    """What kernels read of validated graphs."""

    weights: np.ndarray | da.Array | StoreView  # Symmetric floats.
    chunk_sizes: Sequence[int]
    content: str | None  # A digest of the weights, if it is known without reading them.
    view: StoreView | None  # Where these weights lie in a store.
    gaps: Gaps | None  # The missing weights, if they are known without a search.
    ids: np.ndarray
    nodes: np.ndarray  # (N, V): False for padding.
    middle_dims: tuple[Hashable, ...]
    aligned: bool

    @classmethod
    def of(cls, graphs: xr.DataArray) -> "GraphData":
        """Return the graphs in chunks, which no later edit in place can reach."""
        if not isinstance(graphs.data, da.Array):
            weights, content, has_nan = symmetric_copy(graphs, None)
            data = cls._with(graphs, weights, chunk_sizes(graphs.shape), content)
            return data if has_nan else replace(data, gaps=NO_GAPS)
        view = view_behind(graphs, whole_matrices=True)
        if view and (sizes := view.chunk_sizes):
            return cls._with(graphs, view, sizes, view.content, view)
        lazy = symmetric_chunks(graphs)
        return cls._with(graphs, lazy, lazy.chunks[0], view.content if view else None, view)

    @classmethod
    def as_one_chunk(cls, graphs: xr.DataArray) -> "GraphData":
        """Return symmetric graphs in memory as they are, for an `EagerRunner`."""
        return cls._with(graphs, np.ascontiguousarray(graphs.to_numpy()), [len(graphs)], "")

    @classmethod
    def _with(
        cls,
        graphs: xr.DataArray,
        weights: np.ndarray | da.Array | StoreView,
        sizes: Sequence[int],
        content: str | None = None,
        view: StoreView | None = None,
    ) -> "GraphData":
        ids, nodes, aligned = sample_ids(graphs), real_nodes(graphs), N_NODES not in graphs.coords
        known, middle_dims = view.gaps if view else None, graphs.dims[1:-2]
        return cls(weights, tuple(sizes), content, view, known, ids, nodes, middle_dims, aligned)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weights.shape

    @property
    def bytes_per_sample(self) -> int:
        return math.prod(self.shape[1:]) * self.weights.dtype.itemsize

    def may_have_gaps(self, samples: np.ndarray) -> bool:
        """Return False if the marked samples are in memory and have no NaN. Nothing is read."""
        if not isinstance(self.weights, np.ndarray):
            return bool(samples.any())
        return bool(np.isnan(self.weights[samples]).any())


class Source:
    """The chunks of the graphs and their gaps, as results of one runner.

    The gaps of the samples that are ``left_out`` take nothing from the others.
    """

    def __init__(self, data: GraphData, runner: Runner, left_out: np.ndarray | None = None) -> None:
        self.data, self.runner, self.steps = data, runner, Steps(runner)
        self.left_out = np.zeros(len(data.ids), bool) if left_out is None else left_out
        self.spans = spans(data.chunk_sizes)
        self.gaps = self._find_gaps()
        self._first_pass = self.gaps  # What the first pass over the chunks ends with.

    def use_cache(self, checkpoint: Checkpoint, token: str) -> None:
        """Send all further steps through the checkpoint. ``token`` tells them from any others."""
        assert isinstance(self.runner, DaskRunner)
        add, data = self.runner.add, self.data
        weights = data.content or add(digest, [add(digest, chunk) for chunk in self._chunks])
        content = add(digest, weights, data.chunk_sizes, self.left_out)
        self.steps = CachedSteps(self.runner, checkpoint, content, token)
        self.steps.given(self.gaps, "gaps")
        self._first_pass = self.steps.survey

    def chunks(self, after: Result = None, is_likely: bool = True) -> list[Result]:
        """Return the chunks for a pass that can start only once ``after`` is known.

        If that turns out to be `_Pass.NEEDLESS`, a chunk may be None. Estimates count
        only the reading for a pass that ``is_likely`` to be needed.
        """
        weights, wait = self.data.weights, None
        is_large = len(self.data.ids) * self.data.bytes_per_sample > HOLD_BYTES
        if is_large and (after is not None or self._recorded_gaps is None):
            wait = self._first_pass if after is None else after
        if isinstance(weights, StoreView):
            # As steps, the reads are skipped when the checkpoint makes them needless.
            return self._read(self.steps, wait, is_likely or wait is None)
        chunks = self._chunks
        if isinstance(weights, da.Array) and wait is not None:
            assert isinstance(self.runner, DaskRunner)
            chunks = list(self.runner.chunks_again(weights, wait).flat)
        return [self.steps.given(chunk, "chunk", row) for row, chunk in enumerate(chunks)]

    @property
    def view(self) -> Result:
        """The view of the store, for tasks to read from."""
        return self.steps.given(self._view, "store")

    @cached_property
    def gap_patterns(self) -> Result:
        """Each sample's `gaps.gap_patterns`: an array if the gaps are known, and else a task."""
        known, add = self.data.gaps, self.runner.add
        if known is not None and not len(known.edges):
            return gaps.region_patterns(known.nodes, len(self.data.ids))
        return add(_join_patterns, [add(gaps.gap_patterns, chunk) for chunk in self._chunks])

    def mask_within(self, span: Span, mask: np.ndarray, name: str, fewest: int) -> Result:
        """Return a span of a mask, without left-out samples that have gaps of their own."""
        if not self.left_out.any():
            return mask[slice(*span)]
        patterns = self.steps.given(self.gap_patterns, "gap patterns")
        return self.steps.add(_remaining, span, mask, patterns, self.left_out, name, fewest)

    def layers(self, modes: Sequence[Hashable] = ()) -> Iterator["Samples"]:
        """Yield the samples at each position in the middle dimensions that are not ``modes``."""
        data, shape = self.data, self.data.shape
        numbers = np.arange(math.prod(shape[1:-2])).reshape(shape[1:-2])
        is_mode = [dim in modes for dim in data.middle_dims]
        for position in np.ndindex(*np.where(is_mode, 1, numbers.shape).tolist()):
            layer = tuple(None if whole else i for whole, i in zip(is_mode, position, strict=True))
            flat = numbers[_index_of(layer)].ravel()
            valid = self.runner.add(gaps.usable, self.gaps, flat, shape[-1], data.ids, data.aligned)
            yield Samples(self, layer, self.steps.given(valid, "valid", layer, data.aligned))

    @cached_property
    def _chunks(self) -> list[Result]:
        weights, sizes = self.data.weights, self.data.chunk_sizes
        if isinstance(weights, StoreView):
            return self._read(Steps(self.runner), None)
        if isinstance(weights, da.Array):
            assert isinstance(self.runner, DaskRunner)
            return list(self.runner.chunks_of(weights).flat)
        return [
            self.runner.shared(weights[slice(*span)], digest(self.data.content, sizes, row))
            for row, span in enumerate(self.spans)
        ]

    @cached_property
    def _view(self) -> Result:
        assert self.data.view is not None
        assert isinstance(self.runner, DaskRunner)
        return self.data.view.in_tasks(self.runner)

    def _read(self, steps: Steps, wait: Result, is_likely: bool = True) -> list[Result]:
        assert self.data.view is not None
        each = self.data.view.cost_of_reading(math.prod(self.data.shape[1:]))
        each += Cost(result=self.data.bytes_per_sample)
        return [
            steps.read(_read_chunk, self.view, span, wait, cost=is_likely * length(span) * each)
            for span in self.spans
        ]

    @cached_property
    def _recorded_gaps(self) -> Gaps | None:
        """A store records which sample lacks a region, but not which lacks a single edge."""
        recorded = self.data.gaps
        if recorded is None or (self.left_out.any() and len(recorded.edges)):
            return None
        return recorded._replace(nodes=recorded.nodes[~self.left_out[recorded.nodes[:, 1]]])

    def _find_gaps(self) -> Result:
        if self._recorded_gaps is not None:
            return self.runner.shared(self._recorded_gaps)
        add, rows = self.runner.add, np.flatnonzero(~self.left_out) if self.left_out.any() else None
        found = [
            add(gaps.find_gaps, chunk, start, rows)
            for (start, _), chunk in zip(self.spans, self._chunks, strict=True)
        ]
        return found[0] if len(found) == 1 else add(gaps.merge_gaps, found)


@dataclass(frozen=True)
class Samples:
    """One graph for each sample, such as those of one frequency band."""

    source: Source
    layer: Layer
    valid: Result  # The `gaps.Usable` regions and edges.

    def batches(
        self, labels: np.ndarray | None, after: Result = None, is_likely: bool = True
    ) -> dict[Span, list[Result]]:
        """Return, for each chunk, the arguments from which `_batch` makes its `Batch`."""
        source, arguments = self.source, {}
        for span, chunk in zip(source.spans, source.chunks(after, is_likely), strict=True):
            rows = slice(*span)
            left_out = np.flatnonzero(source.left_out[rows])
            own_labels = None if labels is None else labels[rows]
            nodes = source.data.nodes[rows]
            arguments[span] = [chunk, self.layer, self.valid, left_out, nodes, own_labels]
        return arguments

    def features(
        self, spec: KernelSpec, labels: np.ndarray | None = None, *fitted: Result
    ) -> Features:
        """Return ``spec.features(batch, *fitted)`` for each chunk."""
        steps, data = self.source.steps, self.source.data
        width = spec.width(data.shape[-1])
        # Features for each edge keep the precision of the weights.
        itemsize = data.weights.dtype.itemsize if spec.features_per_node is None else 8
        each = self.work_per_sample(spec) + Cost(result=width * itemsize)
        chunks = {
            span: steps.add(
                _graph_features, batch, spec.features, *fitted, cost=length(span) * each
            )
            for span, batch in self.batches(labels, *fitted).items()
        }
        return Features(steps, chunks, width, itemsize)

    def work_per_sample(self, spec: KernelSpec) -> Cost:
        """Return the work of one sample's features."""
        shape = self.source.data.shape
        modes = [size for size, i in zip(shape[1:-2], self.layer, strict=True) if i is None]
        return math.prod(modes) * spec.cost(shape[-1]).work


class ReferenceSamples:
    """The `spec.ReferenceGraphs` among some samples. Each mean is one pass over the chunks."""

    def __init__(
        self, samples: Samples, spec: KernelSpec, mask: np.ndarray, labels: np.ndarray | None
    ) -> None:
        self._samples, self._spec, self._mask, self._labels = samples, spec, mask, labels
        self._last_pass: Result = None
        self._n_passes = 0

    def mean(
        self, function: Callable[..., np.ndarray], *args: Any, needless: Result = None
    ) -> Result:
        source, sums, masks = self._samples.source, [], []
        add, n_bytes = source.steps.add, 8 * source.data.shape[-1] ** 2
        self._n_passes += 1
        is_costly = self._n_passes <= self._spec.costly_passes
        each = is_costly * self._samples.work_per_sample(self._spec) + Cost(scratch=2 * n_bytes)
        after = self._last_pass if needless is None else self.apply(_next_pass, needless)
        is_likely = is_costly or needless is None
        for span, batch in self._samples.batches(self._labels, after, is_likely).items():
            if n_samples := int(np.count_nonzero(self._mask[slice(*span)])):
                masks.append(source.mask_within(span, self._mask, "reference samples", fewest=2))
                cost = n_samples * each + Cost(result=n_bytes)
                sums.append(add(_sum_of_rows, batch, masks[-1], function, *args, cost=cost))
        total = merged(add, _add_sums, sums, Cost(steps=n_bytes / 8, result=n_bytes))
        self._last_pass = add(_mean_of_sum, total, masks)
        return self._last_pass

    def apply(self, function: Callable[..., Any], *args: Any) -> Result:
        return self._samples.source.steps.add(function, *args)


def _index_of(layer: Layer) -> tuple[int | slice, ...]:
    return tuple(slice(None) if i is None else i for i in layer)


class _Pass(Enum):
    """Whether a pass over the graphs must still be made."""

    NEEDED = "needed"
    NEEDLESS = "needless"


def _next_pass(is_needless: bool) -> _Pass:
    return _Pass.NEEDLESS if is_needless else _Pass.NEEDED


def _read_chunk(view: StoreView, span: Span, after: object) -> np.ndarray | None:
    return None if after is _Pass.NEEDLESS else view.matrices(*span)


def _join_patterns(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts)


def _remaining(
    span: Span, mask: np.ndarray, patterns: np.ndarray, left_out: np.ndarray, name: str, fewest: int
) -> np.ndarray:
    remaining = mask & ~gaps.has_own_gaps(patterns, left_out)
    if np.count_nonzero(remaining) < fewest:
        raise InputError(
            f"Too few {name} remain without those that the test leaves out and that have missing "
            f"weights. Choose the {name} among the samples that are tested."
        )
    return remaining[slice(*span)]


def _batch(
    chunk: np.ndarray,
    layer: Layer,
    valid: gaps.Usable,
    left_out: np.ndarray,
    nodes: np.ndarray,
    labels: np.ndarray | None,
) -> Batch:
    """Return one layer of a chunk, with zeros in the gaps of left-out samples."""
    matrices = chunk[slice(None), *_index_of(layer)]
    if len(left_out) and np.isnan(matrices[left_out].max()):
        matrices = matrices.copy()
        matrices[left_out] = np.nan_to_num(matrices[left_out])
    return Batch(matrices, nodes & valid.nodes, valid.edges, labels)


def _graph_features(
    batch: list[Any], function: Callable[..., np.ndarray], *args: Any
) -> np.ndarray:
    return function(_batch(*batch), *args)


def _sum_of_rows(
    batch: list[Any], mask: np.ndarray, function: Callable[..., np.ndarray], *args: Any
) -> np.ndarray | float:
    if batch[0] is None or not mask.any():
        return 0.0
    return function(_batch(*batch).take(mask), *args).sum(axis=0, dtype=float)


def _add_sums(sums: list[np.ndarray]) -> np.ndarray:
    return sum(sums[1:], sums[0])


def _mean_of_sum(total: np.ndarray, masks: list[np.ndarray]) -> np.ndarray:
    return total / sum(map(np.count_nonzero, masks))
