"""A target with few labels learns from related targets that have more. See docs/estimator.md."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.members import Candidate
from selftrain.learning.fitting.stacking import Stack, weigh
from selftrain.learning.rows.labelled import Labelled

# A trait can teach only through rows that the target lacks. With fewer such rows than this share of
# the target's own, the gain is lost in the noise of one more coefficient.
MIN_EXTRA_LABELS = 0.5
_MAX_TRAITS = (
    3  # Each is fitted with no penalty, so more would cost few labels more than they give.
)
# A few dozen labels weigh the three fits poorly, so most of the weight is fixed at what suits the
# benchmark's pairs. The rest lets a trait that only seemed related be weighed down.
_USUAL_SHARES, _FIXED = np.array([0.1, 0.35, 0.55]), 0.8
_MIN_T = 2.0  # A lower bar lets weaker relations help, and more unrelated traits add their noise.


class Trait(NamedTuple):
    """Another target, in the given rows of the one that is being fitted."""

    target: int
    measured: FloatArray  # Where it was not measured, this is `predicted`.
    predicted: FloatArray  # by a model that never saw this row's value of it


def learn_from_traits(
    rows: Labelled, alone: Stack, traits: list[Trait], fit: Callable[[Labelled], Stack]
) -> Stack:
    """Fit again with the traits as covariates, as predicted and as measured, and mix all three.

    A new row has no measured traits, so held-out rows are predicted without theirs too.
    """
    if not (traits := _related(rows, traits)):
        return alone
    predicted = np.column_stack([rows.merge_given(trait.predicted) for trait in traits])
    measured = np.column_stack([rows.merge_given(trait.measured) for trait in traits])
    stacks = [alone]
    for how, values in [("predicted", predicted), ("measured", measured)]:
        helped = fit(replace(rows, covariates=np.hstack([rows.covariates, values])))
        candidates = [
            _with_traits(candidate, traits, how, predicted - values)
            for candidate in helped.candidates
        ]
        stacks.append(helped._replace(candidates=candidates))
    found = weigh(rows, np.column_stack([each.held_out for each in stacks]))
    shares, shares_without = ((1 - _FIXED) * each + _FIXED * _USUAL_SHARES for each in found)
    return Stack(
        [candidate for each in stacks for candidate in each.candidates],
        np.concatenate([share * each.weights for share, each in zip(shares, stacks, strict=True)]),
        np.hstack(
            [shares_without[:, [at]] * each.weights_without for at, each in enumerate(stacks)]
        ),
    )


def _with_traits(
    candidate: Candidate, traits: list[Trait], how: str, change: FloatArray
) -> Candidate:
    """`change` takes the traits from the values that were fitted to those that are predicted."""
    member = candidate.member
    covariate_coef, coef = np.split(member.covariate_coef, [-len(traits)])
    member = replace(
        member,
        name=f"{member.name}, with {how} traits",
        covariate_coef=covariate_coef,
        trait_coef=dict(zip([trait.target for trait in traits], coef.tolist(), strict=True)),
    )
    return candidate._replace(member=member, held_out=candidate.held_out + change @ coef)


def _related(rows: Labelled, traits: list[Trait]) -> list[Trait]:
    """One at a time, the trait that explains most of the labels beyond those before it."""
    if not traits:
        return []
    values = np.column_stack([rows.y, *(rows.merge_given(trait.measured) for trait in traits)])
    # One far label can hide a relation from so few rows, so the tails are drawn in.
    scaled = rows.scaled(np.clip(values, *np.quantile(values, [0.05, 0.95], axis=0)))
    known, chosen = rows.white_covariates, list[Trait]()
    while len(chosen) < min(_MAX_TRAITS, len(traits)):
        freedom = min(rows.n_groups - 1, rows.n_free - known.shape[1]) - len(chosen) - 1
        left = scaled - known @ (known.T @ scaled)
        lengths = np.linalg.norm(left, axis=0)
        left /= np.where(lengths > 1e-8 * np.linalg.norm(scaled, axis=0), lengths, np.inf)
        squares = np.square(left[:, 0] @ left[:, 1:])
        best = int(squares.argmax())
        if freedom < 4 or freedom * squares[best] <= _MIN_T**2 * (1 - squares[best]):
            break
        chosen.append(traits[best])
        known = np.column_stack([known, left[:, 1 + best]])
    return chosen
