"""What the tasks of the edges' tests cost."""

from graphstats_dask.design.design import Design
from graphstats_dask.execution.cost import Cost
from graphstats_dask.stats.localize.statistics import has_matched_pairs


def _n_terms(design: Design) -> int:
    """Return the number of the nuisance's columns. Strata only cost their means."""
    return int(design.model.nuisance.columns.shape[1])


def of_model(design: Design) -> Cost:
    """Return the cost of the sessions' model. That of the scans was fitted with the design."""
    size = len(design) * (_n_terms(design) + 8)
    cost = Cost(steps=size, calls=200, result=8 * size)
    if len(design.scheme.first_scans) < len(design) or design.paired_by is not None:
        cost += size * Cost(products=10 * _n_terms(design), steps=30, scratch=32)
    return cost


def of_regression(design: Design) -> Cost:
    """Return the cost of the residuals of one column."""
    return len(design) * Cost(products=2 * _n_terms(design), steps=4, result=8)


def of_drawing(design: Design, flips_signs: bool) -> Cost:
    """Return the cost of the indices of one draw."""
    n_bits = design.n_groups - 1
    cost = len(design) * Cost(steps=3, scratch=6, result=n_bits / 8)
    if design.is_adjusted and not flips_signs:  # A Markov chain sweeps over each pool many times.
        cost += Cost(steps=100 * len(design) + 450 * len(design.scheme.pools))
    return cost


def of_statistics(design: Design, flips_signs: bool, n_columns: int) -> Cost:
    """Return the cost of one draw's statistics for so many columns."""
    n_vectors = design.predictors.shape[1]
    n_products = 2 * n_vectors + 1
    if flips_signs or design.paired_by is not None or has_matched_pairs(design):
        n_products = n_vectors
    elif not design.is_adjusted and not design.stratum.any():
        n_products = n_vectors + 1
    preparing = n_vectors * (of_regression(design).work + len(design) * Cost(steps=12, scratch=48))
    return preparing + n_columns * n_products * Cost(products=0.4 * len(design), steps=0.5)
