"""How large each edge's effect is."""

import numpy as np

from graphstats_dask.design.design import Design
from graphstats_dask.numerics.f_statistics import LEAST_VARIANCE
from graphstats_dask.stats.localize.statistics import EdgeModel, is_t_test


def estimate_names(design: Design) -> list[str]:
    """Return the names of what `effect_sizes` gives."""
    return ["effect_size", _estimate_name(design)] if is_t_test(design) else ["effect_size"]


def _estimate_name(design: Design) -> str:
    return "difference" if design.outcome is None else "slope"


def effect_sizes(table: np.ndarray, edges: EdgeModel) -> dict[str, np.ndarray]:
    """Return the effect sizes of the weights themselves, also where their ranks are tested.

    Two groups get their difference and Cohen's d, and more get partial η². An outcome gets the
    slope and the partial correlation, and an interaction its coefficient and the same.
    """
    model = edges.model
    residuals = model.residuals(edges.session_means(table))
    total = np.maximum(np.einsum("se,se->e", residuals, residuals), 1e-300)
    explained = np.sum((model.effect.T @ residuals) ** 2, axis=0)
    if not is_t_test(edges.design):
        return {"effect_size": explained / total}
    estimate = edges.contrast @ residuals
    if not edges.design.compares_groups:
        correlation = np.copysign(np.sqrt(explained / total), estimate)
        return {_estimate_name(edges.design): estimate, "effect_size": correlation}
    variance = np.maximum(total - explained, LEAST_VARIANCE * total) / max(model.residual_df, 1)
    if model.blocks is not None:  # d_z takes the variance of a change between two sessions.
        variance *= 2
    return {"difference": estimate, "effect_size": estimate / np.sqrt(variance)}
