"""What a result recorded of its own run. No other file of the reporting reads its attributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from graphstats_dask.attributes import structured
from graphstats_dask.design.permutations import SIGN_FLIPS
from graphstats_dask.graphs.history import (
    PREPROCESSING,
    Difference,
    Step,
    recorded_differences,
    recorded_steps,
)
from graphstats_dask.reporting import released
from graphstats_dask.schema import N_AVERAGED, NODE
from graphstats_dask.stats.localize.options import COMPONENT, EDGE_LEVELS

Attributes = Mapping[Any, Any]  # Plain JSON.

# The tests that the report has words for. Any other is described by what it recorded.
BUILT_IN_TESTS = ("ktst", "cbt", "association", "localize", "omnibus", "predict")
# The page gives each test these attributes, from what its command or its graphs recorded.
SELECTION, SOURCE = "selection", "source_digests"
# The attributes that change when one analysis is run again, or taken further.
_EXTENT = {"n_permutations", "exact", "smallest_pvalue", "core_seconds", "versions"}
_TFNBS_CONSTANTS = ("extent_exponent", "height_exponent", "step")


@dataclass(frozen=True)
class KernelSettings:
    """One kernel. A parameter that was swept is a list."""

    name: str
    parameters: dict[str, Any]
    preprocessing: list[Step]
    has_reference: bool  # whether only some samples informed what it learnt
    chosen_because: str | None  # why `kernels.auto` chose it, if it did

    @classmethod
    def of(cls, attrs: Attributes) -> Self:
        return cls(
            name=attrs.get("kernel") or "precomputed",
            parameters=_dict(attrs, "parameters"),
            preprocessing=recorded_steps(attrs),
            has_reference="reference" in attrs,
            chosen_because=attrs.get("chosen_because") or None,
        )


@dataclass(frozen=True)
class StackEntry:
    """What one label of a stack of kernels stands for."""

    member: str  # its key in `Settings.kernels`
    position: dict[str, Any]  # the value of each of that member's dimensions, such as a band


@dataclass(frozen=True)
class ModelSettings:
    """The options of a cross-validated model: the classifier of `cbt`, or that of `predict`."""

    n_repeats: int
    n_folds: int
    n_tested_repeats: int
    null: str | None
    C: list[float]
    alpha: list[float]  # empty for the default penalties
    tuning: str | None
    solver_tolerance: float | None  # only of ridge regression by conjugate gradients
    n_leading_features: int | None
    classifier: str
    class_weight: str | None
    estimator: str | None
    select: list[str]
    holdout: dict[str, Any]
    held_out_sizes: dict[str, int]
    leave_out: str | None  # the column whose values were the folds
    fold_sizes: dict[str, int]
    shared_across_folds: list[str]

    @classmethod
    def of(cls, attrs: Attributes) -> Self:
        return cls(
            n_repeats=int(attrs["n_repeats"]),
            n_folds=int(attrs["n_folds"]),
            n_tested_repeats=int(attrs.get("n_tested_repeats", attrs["n_repeats"])),
            null=attrs.get("null"),
            alpha=_list(attrs, "alpha"),
            tuning=attrs.get("tuning") or None,
            solver_tolerance=attrs.get("solver_tolerance"),
            n_leading_features=attrs.get("n_leading_features"),
            C=_list(attrs, "C"),
            classifier=attrs.get("classifier", "svm"),
            class_weight=attrs.get("class_weight") or None,
            estimator=attrs.get("estimator") or None,
            select=_list(attrs, "select"),
            holdout=_dict(attrs, "holdout"),
            held_out_sizes=_dict(attrs, "held_out_sizes"),
            leave_out=attrs.get("folds") or None,
            fold_sizes=_dict(attrs, "fold_sizes"),
            shared_across_folds=_list(attrs, "shared_across_folds"),
        )


@dataclass(frozen=True)
class Settings:
    """The method, the data and the design of any result. What does not apply is empty or None."""

    method: str
    seed: int
    versions: dict[str, str]

    labels: str
    group_sizes: dict[str, int]  # empty for an outcome, and for a study that was split
    has_groups: bool  # or else `labels` is an outcome
    interaction: str | None
    interaction_levels: list[str]  # empty if that column is a measurement
    selection: list[dict[str, Any]]  # the steps before the test, which `account` describes
    source: list[str]  # digests of the store and the columns that a command tested
    left_out: list[str]
    incomplete_columns: list[str]  # those in which the samples that were left out lack a value
    subject: str | None
    family: str | None
    strata: list[str]
    covariates: list[str]
    single_group_strata: list[str]
    runs_kept_together: bool
    # See `design.facts`. Results that did not record these have nothing, None and False.
    exchanges: list[str]
    subjects_per_group: dict[str, int]
    n_further_terms: int | None
    has_split_slopes: bool

    preprocessing: list[Step]
    kernel_name: str | None
    kernels: dict[str, KernelSettings]  # the members of a stack by name, or one kernel
    stack: dict[str, StackEntry]  # by label, for the labels that the result still has

    statistic_name: str
    resampling: str | None  # None in the first release, whose designs had other nulls
    model: ModelSettings | None

    kernel_statistic_name: str  # In an omnibus test, `statistic_name` is the localisation's.
    level: str | None
    tail: str
    thresholds: list[float]
    measure: str
    enhancement: dict[str, float]  # the constants of TFNBS
    paired: bool
    pooled_variance: bool
    equal_variance: bool
    weighted: bool
    part_kernel: str  # of each node or pair of networks

    passed_over: dict[str, str]  # the columns that `balance` did not compare, and why
    n_sampled_edges: int  # on which it screened them
    patterns_of: str | None  # the method of the model that `patterns` describes

    by: str | None
    by_dim: str | None
    refused: list[str]
    other_methods: dict[str, str]

    # Each of these has one value, or one for each part of a study that was split.
    n_samples: np.ndarray
    n_subjects: np.ndarray
    n_units: np.ndarray
    n_permutations: np.ndarray
    exact: np.ndarray
    smallest_pvalue: np.ndarray

    @classmethod
    def of(cls, result: xr.Dataset) -> Self:
        """Return the settings of a result of any method and release, lazy or computed."""
        attrs, by = result.attrs, result.attrs.get("by") or None
        kernels, stack = _kernels(result)
        statistic_name = attrs.get("statistic_name", "")
        return cls(
            method=attrs["method"],
            seed=int(attrs.get("seed", 0)),
            versions=_dict(attrs, "versions"),
            labels=attrs["labels"],
            group_sizes=_dict(attrs, "group_sizes"),
            has_groups=bool(attrs.get("group_sizes")) or "group_size" in result,
            interaction=attrs.get("interaction") or None,
            interaction_levels=_list(attrs, "interaction_levels"),
            selection=list(structured(attrs.get(SELECTION)) or []),
            source=_list(attrs, SOURCE),
            left_out=_list(attrs, "left_out"),
            incomplete_columns=_list(attrs, "incomplete_columns"),
            subject=attrs.get("subject") or None,
            family=attrs.get("family") or None,
            strata=_list(attrs, "strata"),
            covariates=_list(attrs, "covariates"),
            single_group_strata=_list(attrs, "single_group_strata"),
            runs_kept_together=bool(attrs.get("runs_kept_together")),
            exchanges=_list(attrs, "exchanges"),
            subjects_per_group=_subjects_per_group(attrs),
            n_further_terms=attrs.get("n_further_terms"),
            has_split_slopes=bool(attrs.get("has_split_slopes")),
            preprocessing=recorded_steps(attrs),
            kernel_name=attrs.get("kernel") or None,
            kernels=kernels,
            stack=stack,
            statistic_name=statistic_name,
            resampling=attrs.get("resampling"),
            model=ModelSettings.of(attrs) if attrs["method"] in ("cbt", "predict") else None,
            kernel_statistic_name=attrs.get("kernel_statistic_name", statistic_name),
            level=attrs.get("level") or None,
            tail=attrs.get("tail", "both"),
            thresholds=_list(attrs, "threshold"),
            measure=attrs.get("measure", "extent"),
            enhancement={name: attrs[name] for name in _TFNBS_CONSTANTS if name in attrs},
            paired=bool(attrs.get("paired")),
            pooled_variance=bool(attrs.get("pooled_variance")),
            equal_variance=bool(attrs.get("equal_variance")),
            weighted=bool(attrs.get("weighted")),
            part_kernel=attrs.get("part_kernel", "gaussian"),
            passed_over=_dict(attrs, "passed_over"),
            n_sampled_edges=int(attrs.get("n_sampled_edges", 0)),
            patterns_of=attrs.get("model"),
            by=by,
            # `by` puts a prefix before a column's name if the result has another use for it.
            by_dim=f"by_{by}" if f"by_{by}" in result.coords else by,
            refused=_list(attrs, "refused"),
            other_methods=_dict(attrs, "other_methods"),
            n_samples=_for_each_part(result, "n_samples"),
            n_subjects=_for_each_part(result, "n_subjects"),
            n_units=_for_each_part(result, "n_units"),
            n_permutations=_for_each_part(result, "n_permutations"),
            exact=_for_each_part(result, "exact").astype(bool),
            smallest_pvalue=_for_each_part(result, "smallest_pvalue"),
        )

    @property
    def is_built_in(self) -> bool:
        return self.method in BUILT_IN_TESTS

    @property
    def is_first_release(self) -> bool:
        return self.resampling is None

    @property
    def n_offered(self) -> int:
        """How many samples the test was given, with those that it left out."""
        return int(self.n_samples.sum()) + len(self.left_out)

    @property
    def has_repeated_scans(self) -> bool:
        return bool(self.n_subjects.size and (self.n_subjects < self.n_samples).any())

    @property
    def flips_signs(self) -> bool:
        return self.resampling == SIGN_FLIPS

    @property
    def draws(self) -> str:
        """What one calls the draws of the null, in the plural."""
        if SIGN_FLIPS in (self.resampling or ""):  # Several outcomes can have both kinds.
            return str(self.resampling)
        return "permutations"

    @property
    def histories(self) -> list[list[Step]]:
        """What was done to the graphs: one list of steps for each kernel, or else their own."""
        return [kernel.preprocessing for kernel in self.kernels.values()] or [self.preprocessing]

    @property
    def differences(self) -> list[Difference]:
        """What `subject_difference` subtracted. Of a stack, only what all its members share."""
        first, *others = map(_differences, self.histories)
        return [each for each in first if all(each in other for other in others)]

    @property
    def moderators(self) -> list[str]:
        """The columns whose interaction with the labels was tested, directly or as a change."""
        direct = [self.interaction] if self.interaction else []
        return direct + [difference.condition for difference in self.differences]

    @property
    def tested(self) -> str:
        """The effect under test, such as ``group`` or ``the interaction group × visit``."""
        if not self.moderators:
            return self.labels
        return f"the interaction {' × '.join([self.labels, *self.moderators])}"

    @property
    def compares_groups(self) -> bool:
        """Whether the mean graphs of the whole study's groups show what was tested."""
        return bool(self.group_sizes) and not self.interaction and bool(self.statistic_name)

    @property
    def is_nbs(self) -> bool:
        return self.method == "localize" and self.level == COMPONENT

    @property
    def directed_statistic(self) -> str:
        """The edges' statistic, written so that a large value is evidence."""
        if self.statistic_name != "t":
            return self.statistic_name
        return {"both": "|t|", "greater": "t", "less": "−t"}[self.tail]

    @property
    def adjusted_for(self) -> list[str]:
        """The strata and the covariates, for a sentence."""
        strata = [
            "the number of averaged scans" if name == N_AVERAGED else name for name in self.strata
        ]
        return [*strata, *self.covariates]

    @property
    def selected_dims(self) -> list[str]:
        """The kernel's dimensions along which a model chose in each training set."""
        return self.model.select if self.model else []

    @property
    def network_column(self) -> str | None:
        """The column of the nodes whose values were tested in pairs, if that is the level."""
        return None if self.level in (NODE, *EDGE_LEVELS) else self.level


@dataclass(frozen=True)
class SimulationSettings:
    """Where the studies of a simulation came from, and how each was tested."""

    source: str  # a generator's name, or "pilot"
    keywords: dict[str, str]  # of the generator
    pilot_units: int | None
    n_datasets: int
    alpha: float
    n_permutations: dict[str, int]  # by method
    localize_options: dict[str, dict[str, Any]]  # by level: those that were set
    model: ModelSettings | None

    @classmethod
    def of(cls, result: xr.Dataset) -> Self:
        attrs, tests = result.attrs, _dict(result.attrs, "tests")
        return cls(
            source=attrs["source"],
            keywords=_dict(attrs, "keywords"),
            pilot_units=attrs.get("pilot_units") or None,
            n_datasets=int(attrs["n_datasets"]),
            alpha=float(attrs["alpha"]),
            n_permutations={method: own["n_permutations"] for method, own in tests.items()},
            localize_options={
                level: {name: value for name, value in own.items() if name != "n_permutations"}
                for level, own in tests.items()
                if level in EDGE_LEVELS
            },
            model=ModelSettings.of(tests["cbt"]) if "cbt" in tests else None,
        )

    @property
    def is_pilot(self) -> bool:
        return self.pilot_units is not None


def method_of(result: object) -> str | None:
    """Return the name of the function that made a result, or None if this is no result."""
    return result.attrs.get("method") if isinstance(result, xr.Dataset) else None


def is_test(result: object) -> bool:
    """Return whether this is a result with a statistic, its null and a p-value."""
    if not isinstance(result, xr.Dataset) or method_of(result) is None:
        return False
    return {"statistic", "null_distribution", "pvalue"} <= set(result.data_vars)


def identifying_attributes(result: xr.Dataset) -> dict[Any, Any]:
    """Return the attributes that stay the same when an analysis gets more permutations."""
    return {name: value for name, value in result.attrs.items() if name not in _EXTENT}


def _kernels(result: xr.Dataset) -> tuple[dict[str, KernelSettings], dict[str, StackEntry]]:
    """Return the kernels of a result, and the entries of its stack if it has one."""
    attrs = result.attrs
    if not attrs.get("kernel"):
        return {}, {}
    if attrs["kernel"] != "stack":
        return {attrs["kernel"]: KernelSettings.of(attrs)}, {}
    members = _dict(attrs, "parameters")
    labels = np.ravel(result["kernel"]).tolist() if "kernel" in result.coords else []
    entries = _dict(attrs, "stack") or released.stack_entries(labels, members)
    stack = {label: StackEntry(**entries[label]) for label in labels if label in entries}
    # The user may have selected a part of the stack.
    used = {entry.member for entry in stack.values()} or set(members)
    return {name: KernelSettings.of(own) for name, own in members.items() if name in used}, stack


def _subjects_per_group(attrs: Attributes) -> dict[str, int]:
    if attrs.get("folds") and _list(attrs, "left_out"):  # Samples without a site went afterwards.
        return {}
    return dict(zip(_dict(attrs, "group_sizes"), _list(attrs, "subjects_per_group"), strict=False))


def _differences(steps: list[Step]) -> list[Difference]:
    return recorded_differences({PREPROCESSING: [released.step_as_data(step) for step in steps]})


def _for_each_part(result: xr.Dataset, name: str) -> np.ndarray:
    return np.ravel(result[name] if name in result else result.attrs.get(name, []))


def _dict(attrs: Attributes, name: str) -> dict[str, Any]:
    return dict(structured(attrs.get(name)) or {})


def _list(attrs: Attributes, name: str) -> list[Any]:
    """Return a flat list. A netCDF file gives back a list of one value as that value."""
    return [value for value in np.ravel(attrs.get(name, [])).tolist() if value not in ("", None)]
