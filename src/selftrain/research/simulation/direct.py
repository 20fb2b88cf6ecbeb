"""The direct sampler: the literal algorithm, on explicit rows of any kind."""

from functools import cached_property

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.settings.bases import Axes, Basis
from selftrain.research.settings.covariance import Covariance
from selftrain.research.settings.schedule import Round
from selftrain.research.simulation.chunk import Chunk
from selftrain.research.simulation.columns import AllColumns
from selftrain.research.simulation.designs import RowSource
from selftrain.research.simulation.experiment import Experiment
from selftrain.research.simulation.explicit import ExplicitSampler
from selftrain.research.simulation.trials import Cost


class DirectSampler(ExplicitSampler):
    """Draws every row from `source`, in the features' own coordinates."""

    name = "direct"

    def __init__(self, experiment: Experiment, source: RowSource) -> None:
        super().__init__(experiment)
        self._source = source

    @cached_property
    def basis(self) -> Basis:
        return Axes()

    @property
    def is_continuous(self) -> bool:
        return self._source.kind in ("gaussian", "student-t")

    def n_rows(self, rows: int) -> int:
        return self.graph.sizes[rows]

    def draw(
        self, count: int, n_samples: int, covariance: Covariance, rng: np.random.Generator
    ) -> FloatArray:
        return self._source.draw(count, n_samples, covariance, rng)

    def drawn_columns(self, covariance: Covariance) -> AllColumns:
        return AllColumns(self.problem.n_features)

    def take_signs(self, predictions: FloatArray, round_: Round, chunk: Chunk) -> FloatArray:
        noise = round_.noise_std * chunk.rng.standard_normal(predictions.shape)
        return np.asarray(np.sign(predictions + noise))

    def fresh_cost(self, round_: Round) -> Cost:
        cost = self.explicit_cost(round_.n_samples, self.problem.n_features)
        return cost._replace(n_floats=2 * cost.n_floats)  # correlating the entries makes copies

    def error_rates(self, estimates: FloatArray, rng: np.random.Generator) -> FloatArray:
        gaussian, X = super().error_rates(estimates, rng), self._source.test_rows(rng)
        if X is None:
            return gaussian
        true_signs = np.sign(X @ self.coef)
        rates = [(np.sign(each @ X.T) != true_signs).mean(axis=1) for each in estimates]
        return np.where(np.isnan(gaussian), np.nan, rates)
