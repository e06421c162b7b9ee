"""The sentences on what was tested: the samples, their preprocessing and the kernels."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from graphstats_dask.reporting.methods.settings import alternatives, parts_dimension, recorded, span
from graphstats_dask.reporting.text import joined

MOST_KERNELS = 11
STEPS = {
    "zero": "negative weights were set to zero",
    "abs": "weights were replaced by their absolute values",
    "log1p": "weights were transformed by log(1 + w)",
    "fisher_z": "weights were Fisher z-transformed",
    "rank": "weights were replaced by their ranks within the network",
    "binary": "weights were set to 1 if positive and 0 otherwise",
    "minmax": "each network's weights were scaled to [0, 1]",
    "total": "each network was scaled so that its absolute weights sum to 1",
}
KERNELS = {
    "dce": "the direct connection embedding (Olivetti et al., 2015)",
    "dre": "the dissimilarity representation embedding (Richiardi et al., 2010)",
    "wl": "the cosine-normalised Weisfeiler–Lehman kernel (Shervashidze et al., 2011)",
    "sp": "the cosine-normalised shortest-path kernel (Borgwardt and Kriegel, 2005)",
    "ssgk": "the structure-preserving symmetric graph kernel (Yu et al., 2022)",
    "dusk": "the dual structure-preserving kernel (He et al., 2014)",
    "clustering": "the nodes' clustering coefficients (Rubinov and Sporns, 2010)",
    "path_length": "the characteristic path length (Rubinov and Sporns, 2010)",
    "precomputed": "a precomputed kernel",
}
# How a kernel's parameter reads when it is given, and when it is not.
PARAMETERS = {
    "base": ("{} base kernel", ""),
    "bandwidth": ("bandwidth {}", "the median distance as bandwidth"),
    "threshold": ("edges above a weight of {}", ""),
    "density": ("the strongest edges up to a density of {}", ""),
    "iterations": ("iterations to depth {}", ""),
    "labels": ("node labels from {}", "no node labels given"),
    "metric": ("{} dissimilarity", ""),
    "prototypes": ("prototypes {}", "each sample as a prototype"),
}


def samples(result: xr.Dataset) -> Iterator[str]:
    attrs = result.attrs
    sizes = attrs.get("group_sizes", {})
    if "group_size" in result:
        counts = result["group_size"].transpose("group", ...)
        sizes = {own["group"].item(): int(own.sum()) for own in counts}
    total = int(np.sum(recorded(result, "n_samples")))
    if sizes:
        groups = joined(f"{group} (n = {n:,})" for group, n in sizes.items())
        yield f"We compared {total:,} networks by {attrs['labels']}: {groups}."
    else:
        yield f"We related {total:,} networks to {attrs['labels']}."
    if left := len(attrs["left_out"]):
        yield f"Samples that lacked a value which the design needs were left out (n = {left:,})."
    if "by" in attrs:
        parts = alternatives(result[parts_dimension(result)])
        yield (
            f"Each {attrs['by']} ({parts}) was analysed as a study of its own, of "
            f"{span(recorded(result, 'n_samples'))} networks."
        )


def graphs(result: xr.Dataset) -> Iterator[str]:
    """The preprocessing and the kernels, which a stack records for each member."""
    attrs = result.attrs
    members = attrs["parameters"] if attrs.get("kernel") == "stack" else {"": attrs}
    if "" not in members and "kernel" in result.coords:  # Some may have been selected out.
        labels = np.ravel(result["kernel"]).tolist()
        # A member's name is followed by its swept parameters, if it has any.
        names = {x[: end.start()] for x in labels for end in re.finditer("[:,]|$", x)}
        members = {name: own for name, own in members.items() if name in names} or members
    steps = {name: _steps(own) for name, own in members.items()}
    if len(set(steps.values())) > 1:
        yield from (f"For {name}, {own}." for name, own in steps.items() if own)
    elif shared := steps.popitem()[1]:
        yield f"First, {shared}."
    if "kernel" in attrs:
        first, *others = dict.fromkeys(_kernel(own, result) for own in members.values())
        yield f"Networks were compared through {first}."
        yield from (f"They were also compared through {other}." for other in others[:MOST_KERNELS])
        if len(others) > MOST_KERNELS:
            yield f"There were {len(others) - MOST_KERNELS:,} further kernels."
    used = np.ravel(result.get("bandwidth_used", np.nan))
    if len(used := used[np.isfinite(used)]):
        yield f"The bandwidth σ was {span(used, '.4g')}."


def _steps(attrs: Mapping[str, Any]) -> str:
    steps = [
        STEPS.get(value, value)
        for step in attrs.get("preprocessing", ())
        for value in (
            [step] if isinstance(step, str) else map(step.get, ("negative", "transform", "scale"))
        )
        if value not in ("keep", None)
    ]
    return ", then ".join(steps)


def _kernel(attrs: Mapping[str, Any], result: xr.Dataset) -> str:
    parameters, parts = attrs.get("parameters", {}), []
    for name, value in parameters.items() if attrs.get("kernel") != "stack" else ():
        given, default = PARAMETERS.get(name, (f"{name} {{}}", ""))
        if isinstance(value, list) and name in result.coords:
            value = result[name].to_numpy()
        if name != "bandwidth" or parameters.get("base") != "linear":
            unset = value is None or not np.size(value)
            parts.append(default if unset else given.format(alternatives(value)))
    if "reference" in attrs:
        parts.append("only the reference samples informing these choices")
    name = KERNELS.get(attrs.get("kernel", "precomputed"), f"the kernel {attrs.get('kernel')}")
    parts = list(filter(None, parts))
    listed = "; ".join if any(", " in part for part in parts) else joined
    return f"{name}, with {listed(parts)}" if parts else name
