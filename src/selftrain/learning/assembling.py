"""From a stack to a predictor that knows how far to trust each row. See docs/uncertainty.md."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.members import Candidate
from selftrain.learning.fitting.stacking import Stack
from selftrain.learning.predictor import Part, Predictor, Processes, Reference
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.views.view import View

_N_DONORS = 8


class Assembled(NamedTuple):
    predictor: Predictor
    variances: FloatArray  # of each reference row, when its group is held out


def assemble(reference: Reference, targets: list[Labelled], stacks: list[Stack]) -> list[Assembled]:
    """For targets that share their rows."""
    kept = targets[0].reference
    parts: list[list[Part]] = [[] for _ in targets]
    variances = [stack.disagreement[kept] for stack in stacks]
    for view, users in _by_view(stacks).items():
        processes = Processes(reference, view)
        for index, candidate, weight in users:
            of_process = processes.of(candidate.member).held_out_variance(targets[0].groups[kept])
            part, variance = _scaled_part(targets[index], candidate, weight, of_process)
            parts[index].append(part)
            variances[index] += weight * variance
    middles = ((np.arange(_N_DONORS) + 0.5) / _N_DONORS * len(kept)).astype(int)
    return [
        Assembled(Predictor(reference, each, np.argsort(stack.held_out[kept])[middles]), variance)
        for stack, each, variance in zip(stacks, parts, variances, strict=True)
    ]


def _by_view(stacks: list[Stack]) -> dict[View, list[tuple[int, Candidate, float]]]:
    users: dict[View, list[tuple[int, Candidate, float]]] = {}
    for index, stack in enumerate(stacks):
        for candidate, weight in zip(stack.candidates, stack.weights.tolist(), strict=True):
            if weight:
                users.setdefault(candidate.member.view, []).append((index, candidate, weight))
    return users


def _scaled_part(
    rows: Labelled, candidate: Candidate, weight: float, of_process: FloatArray
) -> tuple[Part, FloatArray]:
    """The part whose held-out variances match its squared residuals on average, and those variances."""
    kept, member = rows.reference, candidate.member
    # Replicates share one label, and so its noise.
    n_labels = rows.n_groups if rows.groups_are_samples else len(rows.y)
    part = Part(member, weight, noise=member.penalty * n_labels / rows.weights.sum(), scale=1.0)
    variances = part.variance(of_process, candidate.held_out[kept])
    scale = np.average(
        np.square(rows.y - candidate.held_out)[kept] / variances, weights=rows.weights[kept]
    )
    return replace(part, scale=float(scale)), scale * variances
