"""Runs the kernels of one call: fit, features, comparison and bandwidth, in that order.

The same code describes Dask's tasks and, under an `EagerRunner`, computes a simulated study.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from graphstats_dask.execution.tasks import EagerRunner
from graphstats_dask.kernels.batch import Batch, node_labels
from graphstats_dask.kernels.blocks import Features, Pairs, block_spans
from graphstats_dask.kernels.cache import Result
from graphstats_dask.kernels.samples import GraphData, ReferenceSamples, Samples, Source
from graphstats_dask.kernels.slabs import compare_in_slabs, stream_edges, sum_over_features
from graphstats_dask.kernels.spec import Compare, KernelSpec


@dataclass(frozen=True)
class KernelGroup:
    """Kernels that differ only in their bandwidth, which one task finishes together."""

    specs: list[KernelSpec]
    shape: tuple[int, ...]  # Their chunk in the kernel's dimensions before the samples.


@dataclass(frozen=True)
class GroupResult:
    """The blocks of a `KernelGroup` in one layer, and what computing them finds."""

    blocks: list[Result]
    bandwidths: list[Result]  # NaN for a kernel that has none.
    valid: Result  # The `gaps.Usable` regions and edges.
    n_unconverged: Result | None


@dataclass(frozen=True)
class KernelPlan:
    """All kernels of one call. It holds no weights, so it serves any study of the same shape."""

    groups: list[list[KernelGroup]]  # For each layer, in row-major order of the middle dimensions.
    modes: tuple[Hashable, ...]  # The middle dimensions that the features take in.
    reference: np.ndarray  # A mask of the samples that may shape the kernel.
    prototypes: np.ndarray

    def node_labels(self, graphs: xr.DataArray) -> np.ndarray | None:
        """Return the labels of these graphs' nodes, if the features read any."""
        wanted = (group.specs[0].labels for layer in self.groups for group in layer)
        return node_labels(graphs, next(filter(None, wanted), None))

    def run(self, source: Source, labels: np.ndarray | None) -> list[GroupResult]:
        """Return the result of each group in each layer."""
        results: list[GroupResult] = []
        for samples, groups in zip(source.layers(self.modes), self.groups, strict=True):
            results += map(_LayerRun(self, samples, labels).finish, groups)
        return results

    def in_memory(self, graphs: xr.DataArray) -> np.ndarray:
        """Return the kernels ``(kernel, N, N)`` of symmetric graphs that fit in one block."""
        source = Source(GraphData.as_one_chunk(graphs), EagerRunner())
        blocks = [result.blocks[0] for result in self.run(source, self.node_labels(graphs))]
        return np.concatenate([block.reshape(-1, len(graphs), len(graphs)) for block in blocks])


class _LayerRun:
    """The steps of a plan in one layer. What several of its kernels share is done once."""

    def __init__(self, plan: KernelPlan, samples: Samples, labels: np.ndarray | None) -> None:
        self.plan, self.samples, self.labels = plan, samples, labels
        self.source, self.steps = samples.source, samples.source.steps
        self._features: dict[Hashable, Features] = {}
        # Only the latest is kept: under an `EagerRunner` they are arrays, and can be large.
        self._compared: tuple[Hashable, Pairs] | None = None

    def finish(self, group: KernelGroup) -> GroupResult:
        spec = group.specs[0]
        pairs, bandwidths = self.compared(spec), [np.nan]
        if spec.at_bandwidths is not None:
            bandwidths = [self.bandwidth(each, pairs) for each in group.specs]
            pairs = pairs.at_bandwidths(spec.at_bandwidths, bandwidths)
        n_unconverged = None
        if spec.count_unconverged is not None:
            counts = self.features(spec).map(spec.count_unconverged).chunks
            n_unconverged = self.steps.finished(self.steps.add(_total, list(counts.values())))
        return GroupResult(pairs.blocks(group.shape), bandwidths, self.samples.valid, n_unconverged)

    def bandwidth(self, spec: KernelSpec, squared_distances: Pairs) -> Result:
        if spec.bandwidth is not None:
            return float(spec.bandwidth)
        mask = self.plan.reference
        within = partial(self.source.mask_within, mask=mask, name="reference samples", fewest=2)
        return self.steps.finished(squared_distances.median_distance(within))

    def features(self, spec: KernelSpec) -> Features:
        if spec.features_key not in self._features:
            reference = ReferenceSamples(self.samples, spec, self.plan.reference, self.labels)
            fitted = [] if spec.fit is None else [spec.fit(reference)]
            self._features[spec.features_key] = self.samples.features(spec, self.labels, *fitted)
        return self._features[spec.features_key]

    def compared(self, spec: KernelSpec) -> Pairs:
        """Return ``spec.compare`` between all samples."""
        if self._compared is None or self._compared[0] != spec.comparison_key:
            if spec.dissimilarity is None:
                pairs = self._compare_features(spec, spec.compare)
            else:
                pairs = _compare(self._dissimilarities(spec), spec.compare, spec)
            self._compared = spec.comparison_key, pairs
        return self._compared[1]

    def _dissimilarities(self, spec: KernelSpec) -> Features:
        """Return each sample's dissimilarities to the prototypes."""
        assert spec.dissimilarity is not None
        pairs, mask = self._compare_features(spec, spec.dissimilarity.compare), self.plan.prototypes
        prototypes = {
            span: self.source.mask_within(span, mask, "prototypes", fewest=1)
            for span in pairs.sides
            if mask[slice(*span)].any()
        }
        features = pairs.against(prototypes, int(np.count_nonzero(mask)))
        finish = spec.dissimilarity.finish
        return features if finish is None else features.map(finish)

    def _compare_features(self, spec: KernelSpec, compare: Compare) -> Pairs:
        view = self.source.data.view
        # A sum over the edges themselves needs no features: the store is read a slab at a time.
        summed = sum_over_features(compare) if spec.features is Batch.vectors else None
        if view and view.streams_edges and summed:
            return stream_edges(self.samples, view, summed)
        features = replace(self.features(spec), width=spec.width(self.source.data.shape[-1]))
        if spec.select is not None:
            features = features.map(spec.select)
        return _compare(features, compare, spec)


def _compare(features: Features, compare: Compare, spec: KernelSpec) -> Pairs:
    """Return the comparison in slabs if it is a sum and a block's features are too large."""
    sides, summed = features.sides(), sum_over_features(compare)
    if summed and sides != block_spans(sides[-1][1]):
        return compare_in_slabs(features, summed)
    return features.compare(compare, spec.values_per_pair, is_final=spec.at_bandwidths is None)


def _total(counts: list[int]) -> int:
    return sum(counts)
