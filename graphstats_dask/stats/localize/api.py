"""Where the graphs differ: at which edges, connected components, nodes or pairs of networks."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from graphstats_dask.design.columns import ColumnLike, ColumnsLike, MissingCodes
from graphstats_dask.design.design import Design
from graphstats_dask.design.resolve import Study, labels_or_outcome, resolve
from graphstats_dask.errors import InputError, check_choice
from graphstats_dask.execution.checkpoint import Checkpoint
from graphstats_dask.execution.cost import Cost
from graphstats_dask.execution.tasks import DaskRunner
from graphstats_dask.execution.urls import PathOrURL
from graphstats_dask.graphs.validation import validate_graphs
from graphstats_dask.numerics import gaps
from graphstats_dask.numerics.components import Enhancement
from graphstats_dask.schema import N_NODES, NODE, NODE_2, PERMUTATION, SAMPLE
from graphstats_dask.stats.localize.edges import BYTES_PER_DRAW
from graphstats_dask.stats.localize.effect_sizes import estimate_names
from graphstats_dask.stats.localize.options import COMPONENT, EDGE, EDGE_LEVELS, TFNBS, Options
from graphstats_dask.stats.localize.reading import node_tiles, read_table
from graphstats_dask.stats.localize.table import Atlas
from graphstats_dask.stats.localize.tasks import cuts_of, localisation, plan_localisation_null
from graphstats_dask.stats.results import (
    GROUP,
    Layout,
    build_result,
    check_permutations,
    to_zarr_dtype,
    variable_specs,
)

THRESHOLD = "threshold"  # the dimension of a sweep
MAX_KERNEL_SAMPLES = 50_000  # The number of tasks grows with its square.
MAX_TESTS = 50_000_000  # thresholds × layers × edges; the result holds some 120 bytes for each


def localize(
    graphs: xr.DataArray,
    labels: ColumnLike | None = None,
    *,
    outcome: ColumnLike | None = None,
    interaction: ColumnLike | None = None,
    level: str = "edge",
    tail: str = "both",
    equal_variance: bool = False,
    threshold: float | Sequence[float] | None = None,
    measure: str = "extent",
    extent_exponent: float = 0.4,
    height_exponent: float = 3.0,
    step: float = 0.1,
    n_permutations: int = 10_000,
    subject: ColumnLike | None = "auto",
    family: ColumnLike | None = None,
    strata: ColumnsLike = None,
    covariates: ColumnsLike = (),
    missing: MissingCodes = (),
    seed: int = 0,
    checkpoint: PathOrURL | None = None,
) -> xr.Dataset:
    """Find where the graphs differ between groups or change with a score.

    The p-values are corrected for having looked everywhere, also in every position of the middle
    dimensions, such as bands.

    Parameters
    ----------
    graphs
        ``(sample, ..., node, node_2)``, with the same nodes in every graph.
    labels
        The groups: a sample coordinate's name, or one value per sample. So are ``outcome`` and the
        design options. Groups are taken in sorted order.
    outcome
        A number for each sample, such as age or a score, to be tested in place of ``labels``.
    interaction
        A second column, such as visit, sex or age. The test is then of whether the difference or
        the slope depends on it, with both main effects taken out. See `ktst`.
    level
        What is tested.

        - ``"edge"``: each edge, by a t test, or by an F test for three or more groups.
        - ``"component"``: each connected set of edges whose t or F exceeds ``threshold``. This is
          the network-based statistic (NBS). **Its p-value speaks of the component as a whole.** It
          does not show that any one of the component's edges differs.
        - ``"tfnbs"``: threshold-free NBS, which scores each edge by the components that hold it at
          all thresholds. A small p-value says that there is an effect in one of those components.
        - ``"node"``: each node, by a kernel test on its own edges.
        - The name of a node coordinate, such as ``"network"``: the edges between each two of its
          values, and within each, by a kernel test.
    tail
        ``"greater"`` looks only for weights that are higher in the second group or rise with the
        outcome, and ``"less"`` for the opposite. With ``"both"``, a component may join edges of
        either sign. This is not for nodes, networks or F tests.
    equal_variance
        By default an edge's test allows its variance to change with the group or the score, and
        sparse or very skewed weights are ranked. True gives the textbook linear model instead, for
        those who must match another tool: the pooled t on the weights, with one slope for each
        covariate.
    threshold
        For NBS, the t or F that an edge must exceed. The default is t = 3.1, or the F that is as
        rare by chance. Several thresholds make a sweep, which is corrected as a whole.
    measure
        For NBS, a component's size: ``"extent"`` counts its edges, and ``"intensity"`` adds up how
        far their statistics exceed the threshold.
    extent_exponent, height_exponent, step
        For TFNBS, E, H and dh in an edge's score: the sum of extentᴱ × hᴴ × dh over the thresholds
        h = dh, 2 dh, … that its t, or the root of its F, exceeds.
    n_permutations
        The size of the null. Without covariates, a design that allows no more than this is
        enumerated.
    subject
        The person whom each scan is of. ``"auto"`` takes the coordinate ``subject`` if there is
        one, and None declares that each scan is of another person.
    family
        Groups of relatives, such as twins.
    strata
        Columns, such as site, whose means are taken out and within which labels are permuted.
    covariates
        Columns, such as age, that are regressed out, curved effects included.
    missing
        Codes, such as −9999, that mean a missing value. Samples with one are left out.
    seed
        Fixes the permutations.
    checkpoint
        A path or fsspec URL where finished batches are kept, and found again.

    Returns
    -------
    xarray.Dataset
        A lazy result. Edges and pairs of networks come as symmetric matrices, with NaN for what
        was not tested. Every level has ``statistic``, ``pvalue_fwer``, which controls the
        family-wise error rate, and ``pvalue_global`` for an effect anywhere.

        Edges, nodes and networks also have the uncorrected ``pvalue``, and ``pvalue_fdr``, which
        controls the false discovery rate. NBS has ``component``, which numbers the components from
        the largest and is 0 elsewhere, and ``component_size``. Each edge carries its component's
        p-value. TFNBS has ``score``.

        An edge's ``effect_size`` is Cohen's d for two groups, beside their adjusted ``difference``
        (second less first). It is partial η² for more groups, and for an outcome the partial
        correlation, beside the ``slope``. An interaction with one contrast has the partial
        correlation too, beside the change in the ``difference`` or ``slope`` for one unit of its
        column. ``ranked`` marks the edges whose ranks were tested. Nodes and networks have
        ``r_squared``, and for an outcome or an interaction these sizes of their mean weight.
        ``group_mean`` holds the mean weights of groups that are compared.

    References
    ----------
    Zalesky A, Fornito A, Bullmore ET (2010). Network-based statistic: identifying differences in
    brain networks. NeuroImage 53, 1197–1207.

    Baggio HC et al. (2018). Statistical inference in brain graphs using threshold-free
    network-based statistics. Human Brain Mapping 39, 2289–2302.

    Examples
    --------
    >>> import graphstats_dask as gs
    >>> graphs = gs.datasets.cohort(effect=2)
    >>> networks = gs.localize(graphs, "group", level="network").compute()
    >>> bool(networks.pvalue_fwer.sel(network="default", network_2="default") < 0.05)
    True
    >>> nbs = gs.localize(graphs, "group", level="component", threshold=3.1).compute()
    >>> bool(nbs.pvalue_fwer.where(nbs.component == 1).min() < 0.05)
    True
    """
    graphs = validate_graphs(graphs)
    tested, is_continuous = labels_or_outcome(labels, outcome)
    study = resolve(
        graphs, tested, subject, family, strata, covariates, missing, is_continuous, interaction
    )
    enhancement = Enhancement(extent_exponent, height_exponent, step)
    options = Options(level, tail, bool(equal_variance), threshold, measure, enhancement)
    return lazy_localisation(graphs, study, options, n_permutations, seed, checkpoint)


def lazy_localisation(
    graphs: xr.DataArray,
    study: Study,
    options: Options,
    n_permutations: int,
    seed: int,
    checkpoint: PathOrURL | None,
) -> xr.Dataset:
    """Return the result of `localize`, for graphs that are validated and a design that is read."""
    design, level = study.design, options.level
    places = _places(graphs, level)
    options.check(design)
    layers = {dim: graphs.sizes[dim] for dim in graphs.dims[1:-2]}
    atlas = Atlas(math.prod(layers.values()), graphs.shape[-1], places.network)
    n_values = _check_size(design, atlas, places, options)
    n_permutations, seed = check_permutations(n_permutations, seed, n_values)

    tests = layers | dict(zip(places.dims, places.shape, strict=True))
    sweep = {THRESHOLD: options.thresholds(design)} if options.is_sweep else {}
    placed, others = _variables(design, level, tuple(tests), tuple(sweep))
    if clash := {*placed, *others, *sweep} & {*graphs.dims, *places.coords, *_scalars(graphs)}:
        raise InputError(f"The result needs the name {clash.pop()!r}. Rename that coordinate.")

    run = DaskRunner(Checkpoint.at(checkpoint))
    cuts = cuts_of(atlas, len(design), level, node_tiles(graphs))
    table, usable = read_table(run, graphs, study.rows, atlas, cuts)
    null = plan_localisation_null(run, design, level, n_permutations, seed)
    summary, facts = localisation(table, atlas, design, null, options)
    n_places = math.prod(tests.values()) * len(options.thresholds(design))
    arranging = n_places * len(placed) * Cost(steps=3, result=8)
    result = build_result(
        run,
        run.add(
            _arrange, summary, list(placed), places._replace(coords={}), usable, cost=arranging
        ),
        placed | others,
        source=graphs,
        tests={dim: len(values) for dim, values in sweep.items()} | tests,
        sizes={PERMUTATION: null.size},
        study=study,
        attrs={"method": "localize", "level": level, **facts},
    )
    return result.assign_coords(places.coords | sweep)


class _Places(NamedTuple):
    """Where the tests of one layer lie in the result."""

    dims: list[str]
    length: int  # of each of them
    coords: dict[str, tuple[str, np.ndarray]]
    network: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,) * len(self.dims)

    @property
    def numbers(self) -> np.ndarray:
        """The number of the test at each place, or −1. Only networks are tested on the diagonal."""
        if len(self.dims) == 1:
            return np.arange(self.length)
        return _numbered_triangle(self.length, offset=1 if self.network is None else 0)


def _numbered_triangle(n: int, offset: int) -> np.ndarray:
    """Return a symmetric matrix that numbers the entries of its upper triangle, and else has −1.

    >>> _numbered_triangle(3, offset=1).tolist()
    [[-1, 0, 1], [0, -1, 2], [1, 2, -1]]
    """
    numbers, (rows, columns) = np.full((n, n), -1), np.triu_indices(n, offset)
    numbers[rows, columns] = numbers[columns, rows] = np.arange(len(rows))
    return numbers


def _places(graphs: xr.DataArray, level: str) -> _Places:
    if N_NODES in graphs.coords:
        raise InputError("These graphs have no node correspondence, so nothing has a place.")
    columns = {
        str(name): column.to_numpy()
        for name, column in graphs.coords.variables.items()
        if column.dims == (NODE,)
    }
    check_choice("level", level, dict.fromkeys([*EDGE_LEVELS, NODE, *columns]))
    coords = {name: (NODE, to_zarr_dtype(values)) for name, values in columns.items()}
    n_nodes = graphs.shape[-1]
    if level == NODE:
        return _Places([NODE], n_nodes, coords)
    if level in EDGE_LEVELS:
        if NODE in coords:
            coords[NODE_2] = NODE_2, coords[NODE][1]
        return _Places([NODE, NODE_2], n_nodes, coords)
    network, names = pd.factorize(columns[level], sort=True)
    dims = [level, f"{level}_2"]
    coords = {dim: (dim, to_zarr_dtype(names)) for dim in dims}
    return _Places(dims, len(names), coords, network)


def _scalars(graphs: xr.DataArray) -> list[Hashable]:
    """Return the names of the coordinates that describe neither samples nor nodes."""
    variables = graphs.coords.variables.items()
    return [name for name, column in variables if not {SAMPLE, NODE, NODE_2} & set(column.dims)]


def _check_size(design: Design, atlas: Atlas, places: _Places, options: Options) -> int:
    """Refuse a study that is too large, and return how many values the null keeps of each draw."""
    if options.level not in EDGE_LEVELS:
        if len(design) > MAX_KERNEL_SAMPLES:
            raise InputError(
                f"Each node or pair of networks has a kernel of its own, for at most "
                f"{MAX_KERNEL_SAMPLES:,} samples; got {len(design):,}. Test edges or components, "
                "which have no such limit, or give ktst the graphs of the nodes that you ask about."
            )
        return atlas.n_layers * math.prod(places.shape)
    n_thresholds = len(options.thresholds(design))
    n_maps, most_maps = n_thresholds * atlas.n_layers, MAX_TESTS // atlas.n_edges
    if n_maps > most_maps:
        raise InputError(
            f"A result holds at most {MAX_TESTS:,} tests, but thresholds × layers × edges is "
            f"{n_thresholds:,} × {atlas.n_layers:,} × {atlas.n_edges:,}. What fits is "
            f"{math.isqrt(2 * MAX_TESTS // n_maps):,} nodes, or with these nodes {most_maps:,} for "
            "thresholds × layers. Select fewer nodes or layers (such as bands), or sweep less."
        )
    return BYTES_PER_DRAW // 8 if options.level == EDGE else n_thresholds


def _variables(
    design: Design, level: str, tests: tuple[Hashable, ...], sweep: tuple[str, ...]
) -> tuple[Layout, Layout]:
    """Return the variables that have a value for each test, and then the others."""
    placed = variable_specs("statistic", "pvalue", "pvalue_fwer")
    others: Layout = {
        "global_statistic": ((), float),
        "global_null": ((PERMUTATION,), float),
        **dict.fromkeys(("constant_edges", "dropped_nodes", "dropped_edges"), ((), int)),
    }
    # What describes a test and needs no null. No threshold changes that.
    if design.compares_groups:
        placed["group_mean"] = (*tests, GROUP), float
    if level in EDGE_LEVELS or not design.compares_groups:
        placed |= dict.fromkeys(estimate_names(design), (tests, float))
    if level in EDGE_LEVELS:
        placed |= {"statistic": (tests, float), "ranked": (tests, bool)}
        others["null_distribution"] = (*sweep, PERMUTATION), float
    else:
        placed |= variable_specs("r_squared", "r_squared_chance", "null_distribution")
    if level == COMPONENT:
        placed |= {"component": ((...,), np.int32), "component_size": ((...,), float)}
    elif level == TFNBS:
        placed["score"] = (...,), float
    else:
        placed |= variable_specs("pvalue_fdr")
    return placed, others


def _arrange(
    summary: dict[str, np.ndarray], placed: list[str], places: _Places, usable: gaps.Usable
) -> dict[str, object]:
    """Return the summary with each test's values in its places, and counts of what was left out."""
    arranged, numbers = {}, places.numbers
    for name in placed:
        n_each = summary[name].shape[-1] if name in ("group_mean", "null_distribution") else 1
        values = summary[name].reshape(-1, numbers.max() + 1, n_each)
        arranged[name] = values.take(numbers, axis=1)
        arranged[name][:, numbers < 0] = np.nan if values.dtype == float else 0
    return {**summary, **arranged, **usable._asdict()}
