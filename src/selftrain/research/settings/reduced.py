"""The fewest coordinates that describe a problem and its training covariances."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray, check_memory
from selftrain.research.settings.bases import Axes, Basis, same_basis
from selftrain.research.settings.covariance import Covariance, zero_rounding
from selftrain.research.settings.problem import Problem


class Spectrum(NamedTuple):
    """The covariance ``rotation diag(variances) rotation'``. A rotation of None is the identity."""

    variances: FloatArray
    rotation: FloatArray | None


@dataclass(frozen=True, eq=False)
class ReducedProblem:
    """A problem in coordinates in which the test covariance is diagonal.

    The last coordinate stands for all ``counts[-1]`` remaining directions, on which every
    covariance is isotropic and the true coefficients are zero. Each of the others is one direction.
    """

    coef: FloatArray
    counts: FloatArray
    test_variances: FloatArray
    spectra: dict[Covariance, Spectrum]

    @property
    def rotates(self) -> bool:
        return any(spectrum.rotation is not None for spectrum in self.spectra.values())


def distinct_covariances(problem: Problem, training: Iterable[Covariance]) -> list[Covariance]:
    """The test covariance, then each other training covariance once."""
    return list(dict.fromkeys([problem.covariance, *training]))


def shared_basis(covariances: Iterable[Covariance]) -> Basis | None:
    """The eigenbasis that all were built in, if there is one. An isotropic covariance fits any."""
    bases = [covariance.basis for covariance in covariances if len(covariance.leading)] or [Axes()]
    return bases[0] if all(same_basis(bases[0], basis) for basis in bases[1:]) else None


def reduce_problem(problem: Problem, training: Iterable[Covariance]) -> ReducedProblem:
    covariances = distinct_covariances(problem, training)
    basis = shared_basis(covariances)
    coef, spectra = (
        _joint_span(problem, covariances)
        if basis is None
        else _aligned(problem, covariances, basis)
    )
    counts = np.ones(len(coef) + 1)
    counts[-1] = problem.n_features - len(coef)
    return ReducedProblem(
        np.append(coef, 0.0), counts, spectra[problem.covariance].variances, spectra
    )


def _aligned(
    problem: Problem, covariances: list[Covariance], basis: Basis
) -> tuple[FloatArray, dict[Covariance, Spectrum]]:
    """The leading eigendirections, then the direction of the true coefficients within the bulk."""
    k = max(len(covariance.leading) for covariance in covariances)
    rotated = problem.leading_coef if isinstance(basis, Axes) else basis.to_eigen(problem.coef)
    coef = np.zeros(k + 1)
    coef[: min(k, len(rotated))] = rotated[:k]
    coef[k] = np.linalg.norm(rotated[k:])
    coef = coef[: problem.n_features]
    return coef, {
        each: Spectrum(each.first_eigenvalues(len(coef) + 1), None) for each in covariances
    }


def _joint_span(
    problem: Problem, covariances: list[Covariance]
) -> tuple[FloatArray, dict[Covariance, Spectrum]]:
    """The test covariance's leading directions, then those that the others and the signal add."""
    test, *others = covariances
    p, k = problem.n_features, len(test.leading)
    size = min(p, 1 + sum(len(covariance.leading) for covariance in covariances))
    check_memory(
        (6 * p + len(others) * size) * size,
        f"Relating covariances with different eigenvectors in {size:,} dimensions",
        "Use fewer features, or covariances that share their directions.",
    )
    axes = np.eye(size, p)
    if size < p:
        added = np.vstack(
            [problem.coef, *(each.basis.from_eigen(axes[: len(each.leading)]) for each in others)]
        )
        axes[k:, k:] = np.linalg.qr(test.basis.to_eigen(added)[:, k:].T).Q.T
    axes = test.basis.from_eigen(axes)

    spectra = {test: Spectrum(test.first_eigenvalues(size + 1), None)}
    for covariance in others:
        rotation = np.eye(size + 1)
        variances, rotation[:size, :size] = np.linalg.eigh(covariance.multiply(axes) @ axes.T)
        spectra[covariance] = Spectrum(
            np.append(zero_rounding(variances), covariance.bulk), rotation
        )
    return axes @ problem.coef, spectra
