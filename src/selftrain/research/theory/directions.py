"""The eigendirections that a problem and its fits share."""

from dataclasses import dataclass

import numpy as np

from selftrain.checks import FloatArray, check_memory
from selftrain.research.settings.bases import Axes, Basis, Directions
from selftrain.research.settings.covariance import Covariance, zero_rounding
from selftrain.research.settings.graph import FitGraph
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.reduced import distinct_covariances, reduce_problem, shared_basis


@dataclass(frozen=True, eq=False)
class SharedDirections:
    """Arrays with an entry for each direction, which stands for `counts` that are all alike."""

    counts: FloatArray
    coef: FloatArray
    vectors: dict[int, FloatArray]  # the graph's fixed vectors
    variances: dict[Covariance, FloatArray]


def shared_directions(problem: Problem, graph: FitGraph) -> SharedDirections:
    covariances = distinct_covariances(problem, graph.covariances)
    basis = shared_basis(covariances)
    if graph.has_ridge_by_feature and not isinstance(basis, Axes):
        raise ValueError(
            "The theory takes a ridge for each feature only with diagonal covariances. "
            "Use simulate_risk."
        )
    if basis and not graph.vectors and not graph.has_ridge_by_feature:
        reduced = reduce_problem(problem, covariances)
        exists = reduced.counts > 0
        variances = {each: spectrum.variances[exists] for each, spectrum in reduced.spectra.items()}
        return SharedDirections(reduced.counts[exists], reduced.coef[exists], {}, variances)

    if basis:
        variances = {each: each.eigenvalues for each in covariances}
    else:
        basis, variances = _diagonalise_together(covariances)
    vectors = {number: basis.to_eigen(vector) for number, vector in graph.vectors.items()}
    return SharedDirections(
        np.ones(problem.n_features), basis.to_eigen(problem.coef), vectors, variances
    )


def _diagonalise_together(
    covariances: list[Covariance],
) -> tuple[Basis, dict[Covariance, FloatArray]]:
    """Matrices that share eigenvectors share them with a blend too, in which ties are unlikely."""
    p = covariances[0].n_features
    remedy = "Use simulate_risk, or a Schedule if every fit has fresh rows."
    check_memory(
        (len(covariances) + 6) * p * p,
        "Comparing covariances that were built on different directions",
        remedy,
    )
    matrices = {each: each.multiply(np.eye(p)) for each in covariances}
    blend = sum(
        np.exp(0.1 * index) * each / (each.max() or 1)
        for index, each in enumerate(matrices.values())
    )
    axes = np.linalg.eigh(blend).eigenvectors
    variances = {}
    for covariance, matrix in matrices.items():
        rotated = axes.T @ matrix @ axes
        variances[covariance] = zero_rounding(rotated.diagonal())
        stds = np.sqrt(np.abs(rotated.diagonal()))
        # This allows for a negligible correlation, and for rounding.
        allowed = 1e-6 * np.outer(stds, stds) + 1e-12 * rotated.max()
        if (np.abs(rotated - np.diag(rotated.diagonal())) > allowed).any():
            raise ValueError(
                f"The theory of fits needs covariances that share their eigenvectors. {remedy}"
            )
    return Directions(axes), variances
