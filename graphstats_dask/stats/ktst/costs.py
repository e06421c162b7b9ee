"""What each task of a kernel test costs."""

from dataclasses import dataclass

from graphstats_dask.design.design import Design
from graphstats_dask.execution.cost import Cost

SOLVER_ROUNDS = 12  # that it takes to find the scans' own variances


@dataclass(frozen=True)
class KernelTestCosts:
    """The sizes of one test. Its blocks are taken to be square, and as large as the first."""

    n_scans: int
    side: int  # of a block
    n_vectors: int  # that a draw has
    n_columns: int  # of the nuisance, without the strata
    looks_up: bool  # whether a draw has only two values, so that tables replace the products

    @classmethod
    def of(cls, design: Design, side: int) -> "KernelTestCosts":
        n_columns = design.model.nuisance.columns.shape[1] if design.is_adjusted else 0
        looks_up = design.compares_groups and not (design.is_adjusted and design.stratum.any())
        return cls(len(design), side, design.predictors.shape[1], n_columns, looks_up)

    @property
    def _bases_bytes(self) -> int:
        return 8 * self.n_scans * (self.n_columns + 2 * self.n_vectors + 1)

    @property
    def statistic(self) -> Cost:
        return Cost(
            products=10 * self.n_scans * self.n_columns**2,
            steps=20 * self._bases_bytes,
            calls=150,
            scratch=2 * self._bases_bytes,
            result=self._bases_bytes,
        )

    @property
    def projection(self) -> Cost:
        n_entries = self.side**2
        return Cost(
            products=n_entries * self.n_columns,
            steps=3 * n_entries,
            calls=60,
            scratch=8 * n_entries if self.n_columns else n_entries,
            result=self.row_of_projections.result,
        )

    @property
    def row_of_projections(self) -> Cost:
        n_bytes = self._bases_bytes * self.side / self.n_scans
        return Cost(steps=n_bytes, result=n_bytes)

    @property
    def fit(self) -> Cost:
        n_rounds = 2 * SOLVER_ROUNDS if self.n_columns else 1
        return Cost(
            products=n_rounds * 2 * self.n_scans * self.n_columns**2,
            steps=n_rounds * self._bases_bytes,
            calls=100 * n_rounds,
            scratch=4 * self._bases_bytes,
            result=self._bases_bytes,
        )

    @property
    def residual_block(self) -> Cost:
        n_entries = self.side**2
        return Cost(
            products=2 * n_entries * self.n_columns,
            steps=3 * n_entries,
            calls=30,
            scratch=8 * n_entries if self.n_columns else n_entries,
            result=8 * n_entries,
        )

    @property
    def batch(self) -> Cost:
        """What a batch of draws costs, however few it has."""
        return Cost(
            steps=self.side**2, calls=40, scratch=512 * (12 * self.n_scans + 24 * self.side)
        )

    def draw(self, is_diagonal: bool) -> Cost:
        """Return the cost of a draw for one block. One on the diagonal is folded in half."""
        products = self.n_vectors * self.side**2 * (0.5 if is_diagonal else 0.8)
        steps = 4.0 * self.n_scans + 2 * self.n_vectors * self.side
        if self.looks_up:
            products, steps = 0.35 * products, 0.7 * steps
        return Cost(products=products, steps=steps, result=8 * (1 if self.n_columns else 3))

    @property
    def overlap(self) -> Cost:
        """The cost of a draw's overlap with the nuisance."""
        n_values = self.n_scans * self.n_vectors
        return Cost(products=n_values * self.n_columns, steps=5 * n_values, result=16)

    def statistics(self, n_draws: int, n_blocks: int) -> Cost:
        """Return the cost of adding up the blocks' parts of one kernel's statistic."""
        n_bytes = n_draws * n_blocks * self.draw(False).result
        return Cost(steps=n_bytes + 50 * n_draws, calls=40, scratch=n_bytes, result=8 * n_draws)

    @staticmethod
    def summary(n_values: int) -> Cost:
        """Return the cost of the p-values, from so many values of all kernels' nulls."""
        return Cost(steps=30 * n_values, calls=150, scratch=24 * n_values, result=8 * n_values)
