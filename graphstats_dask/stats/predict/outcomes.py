"""From the user's outcomes and design options to each outcome's samples, folds and null."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from graphstats_dask.design.columns import (
    Column,
    ColumnLike,
    ColumnsLike,
    MissingCodes,
    SampleMetadata,
)
from graphstats_dask.design.cross_validation import NestedCV
from graphstats_dask.design.facts import design_facts
from graphstats_dask.design.holdout import held_out, marked
from graphstats_dask.design.left_out_sites import Sites, sites_of, with_known_sites
from graphstats_dask.design.resolve import Study, resolve
from graphstats_dask.errors import InputError, format_list
from graphstats_dask.numerics.sized import Sized
from graphstats_dask.schema import check_count
from graphstats_dask.stats.predict.null import OutcomeNull
from graphstats_dask.stats.predict.options import MAX_OUTCOMES
from graphstats_dask.stats.predict.regressors import check_training_sets

OUTCOME = "outcome"
FEWEST_HELD_OUT = 4
MOST_FITTED_HERE = 3_000  # With more samples, the covariates' curves take seconds, and have room.


@dataclass(frozen=True)
class Outcome(Sized):
    """One outcome, with the samples that have it."""

    values: np.ndarray
    rows: np.ndarray  # where each sample lies in the kernel
    places: np.ndarray  # and where in the result
    cv: NestedCV  # without labels, so it is the same for all outcomes of these samples
    null: OutcomeNull
    n_outputs = 1

    def targets(self, numbers: np.ndarray) -> np.ndarray:
        """Return the outcomes ``(draw, 1, sample)`` that models are trained on in these draws."""
        if not numbers.any():
            return np.tile(self.values, (len(numbers), 1, 1))
        return self.null.outcomes(numbers)[:, None]


@dataclass(frozen=True)
class Outcomes:
    """All outcomes of one call."""

    each: list[Outcome]
    names: list[str] | None  # None for a single outcome that was not in a list
    everyone: Study  # the samples that have any outcome
    sites: Sites | None  # theirs
    shared_cv: NestedCV  # of everyone

    @property
    def dimension(self) -> dict[Any, int]:
        """The result's dimension for the outcomes, with its size, if it has one."""
        return {} if self.names is None else {OUTCOME: len(self.names)}

    def named(self, result: xr.Dataset) -> xr.Dataset:
        """Return the result with the outcomes' names and their numbers of samples."""
        if self.names is None:
            return result
        result = result.assign(n_observed=(OUTCOME, [len(own.rows) for own in self.each]))
        return result.assign_coords({OUTCOME: np.array(self.names, object)})


def resolve_outcomes(
    array: xr.DataArray,
    outcome: ColumnsLike,
    design: Mapping[str, Any],
    missing: MissingCodes,
    folds: ColumnLike | None,
    holdout: Mapping[str, Any] | None,
    n_folds: int,
    seed: int,
) -> Outcomes:
    """Return the outcomes, or refuse one that cannot be tested. ``design`` is for `resolve`."""
    table = SampleMetadata(array, missing)
    columns = table.many(OUTCOME, outcome)
    check_count("The number of outcomes", len(columns), 1, MAX_OUTCOMES)
    names = [column.name for column in columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The outcomes {format_list(repeated)} are given twice. Give each once.")
    if empty := [column.name for column in columns if column.missing.all()]:
        raise InputError(f"No sample has a value of {format_list(empty)}. Choose another outcome.")

    is_held = None if holdout is None else marked(array, holdout)

    def study_of(column: Column, slopes_only: bool = False) -> Study:
        values = pd.Series(column.values, table.ids.astype(object), object, column.name)
        study = resolve(
            array,
            values,
            **design,
            missing=missing,
            continuous=True,
            held_out=is_held,
            slopes_only=slopes_only,
        )
        return study if folds is None else with_known_sites(array, study, folds, missing)

    def cross_validation(study: Study) -> tuple[NestedCV, Sites | None]:
        held = None if holdout is None else _held_out(array, study, holdout)
        sites = None if folds is None else sites_of(array, study, folds, missing)
        site = None if sites is None else sites.codes
        return NestedCV(study.design, n_folds, seed, held, site), sites

    # In a large study, the workers fit each outcome's curves. Only everyone's are fitted here.
    leaves_curves = len(columns) > 1 and len(table.ids) > MOST_FITTED_HERE
    studies = [study_of(column, leaves_curves) for column in columns]
    everyone = max(studies, key=lambda study: len(study.rows))
    if not all(np.isin(study.rows, everyone.rows).all() for study in studies):
        everyone = study_of(_first_known(columns))
    elif leaves_curves:
        everyone = replace(everyone, names=everyone.names | design_facts(everyone.design))
    shared_cv, sites = cross_validation(everyone)

    each = []
    for study in studies:
        cv, own_sites = (shared_cv, sites) if study is everyone else cross_validation(study)
        if sites and own_sites and (lacking := sorted({*sites.names} - {*own_sites.names})):
            raise InputError(
                f"No sample of {format_list(lacking)} has {study.names['labels']}, but other "
                "outcomes are known there. Predict it on its own, or leave those samples out."
            )
        places = np.searchsorted(everyone.ids, study.ids)  # Both are in the order of their IDs.
        each.append(_outcome(cv, places, shared_cv, everyone.rows))
        _check_outcome(each[-1], study.names["labels"])
    all_names = everyone.names.copy()
    all_names["labels"] = ", ".join(names)
    is_one = len(columns) == 1 and not _is_a_list(outcome, len(table.ids))
    everyone = replace(everyone, names=all_names)
    return Outcomes(each, None if is_one else names, everyone, sites, shared_cv)


def _is_a_list(outcome: ColumnsLike, n_samples: int) -> bool:
    """Return whether what gave one column was a list of columns, and not of that one's values."""
    if isinstance(outcome, list | tuple | set):
        return len(outcome) < n_samples
    return isinstance(outcome, Mapping) or getattr(outcome, "ndim", 1) == 2


def _first_known(columns: list[Column]) -> Column:
    """Return a column that is missing only where all outcomes are."""
    by_sample = zip(*(column.values for column in columns), strict=True)
    known = [next((value for value in own if value is not None), None) for own in by_sample]
    # As ranks, no value of one outcome looks like a code for "missing" among those of another.
    ranks = pd.to_numeric(pd.Series(known, dtype=object), errors="coerce").rank(pct=True)
    return Column("value of every outcome", ranks.tolist())


def _held_out(array: xr.DataArray, study: Study, holdout: Mapping[str, Any]) -> np.ndarray:
    n_held = np.count_nonzero(marked(array, holdout)[study.rows])
    if n_held < FEWEST_HELD_OUT or n_held == len(study.rows):
        raise InputError(
            f"holdout takes {n_held} of the {len(study.rows)} samples that have "
            f"{study.names['labels']}. It must take at least {FEWEST_HELD_OUT}, and leave others."
        )
    return held_out(array, study, holdout)


def _outcome(cv: NestedCV, places: np.ndarray, shared_cv: NestedCV, rows: np.ndarray) -> Outcome:
    """Return the outcome of the samples at ``places`` among everyone, who lie at ``rows``."""
    permuted = places
    if cv.held_out is not None and shared_cv.held_out is not None:
        permuted = np.searchsorted(np.flatnonzero(shared_cv.held_out), places[cv.held_out])
    null = OutcomeNull(cv.permuted_design, shared_cv.permuted_design, permuted, cv.seed)
    assert cv.design.outcome is not None
    return Outcome(cv.design.outcome, rows[places], places, cv.without_labels(), null)


def outcome_from_values(values: np.ndarray, shared_cv: NestedCV, rows: np.ndarray) -> Outcome:
    """Return the outcome that has these values for everyone, with NaN for those who lack it."""
    places = np.flatnonzero(~np.isnan(values))
    design = replace(shared_cv.design, outcome=values).take(places)
    held_out, site = (
        None if own is None else own[places] for own in (shared_cv.held_out, shared_cv.site)
    )
    cv = replace(shared_cv, design=design, held_out=held_out, site=site)
    return _outcome(cv, places, shared_cv, rows)


def _check_outcome(outcome: Outcome, name: str) -> None:
    null = outcome.null
    if (
        len(null.design) <= MOST_FITTED_HERE
        and null.flips_signs
        and null.design.pooled_model.residual_df < 1
    ):
        raise InputError(
            f"The {len(null.design)} samples that are scored are too few for the covariates and "
            "strata. Use fewer of those, or hold out more samples."
        )
    check_training_sets(outcome.cv, name)
