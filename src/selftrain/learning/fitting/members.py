"""The stack's members: ridge in one view, with one kernel, on the labels or their logarithm."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.penalties import Averaged, Evidence, PenaltyAverage
from selftrain.learning.fitting.regression import Records
from selftrain.learning.fitting.space import Space
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.views.view import RAW, View
from selftrain.parallel import stop_if_interrupted

# Below this skewness the logarithm is nearly a straight line, so it would only repeat each member.
_MIN_SKEWNESS = 1.0


@dataclass(frozen=True)
class LogScale:
    """``log(y - origin)``, for a long upper tail. `low` and `high` are the labels' range on it."""

    origin: float
    low: float
    high: float

    @classmethod
    def if_skewed(cls, rows: Labelled) -> Self | None:
        """Never with covariates, whose effects are promised to add on the target's own scale."""
        centred = rows.y - np.average(rows.y, weights=rows.weights)
        std = np.sqrt(np.average(centred**2, weights=rows.weights))
        if rows.covariates.size or not std > 1e-9 * np.abs(rows.y).max():
            return None
        if np.average((centred / std) ** 3, weights=rows.weights) < _MIN_SKEWNESS:
            return None
        origin = rows.y.min() - std / 2
        return cls(float(origin), *np.log([rows.y.min() - origin, rows.y.max() - origin]).tolist())

    def to_labels(self, logs: FloatArray) -> FloatArray:
        """Beyond the largest label it goes straight on, so that a far row stays modest."""
        inside, slope_of_mid_range = np.minimum(logs, self.high), np.exp((self.low + self.high) / 2)
        return np.asarray(self.origin + np.exp(inside) + slope_of_mid_range * (logs - inside))

    def slope(self, labels: FloatArray) -> FloatArray:
        """How far the label moves for a small step on the log scale, within the labels' range."""
        return np.clip(labels - self.origin, np.exp(self.low), np.exp(self.high))


@dataclass(frozen=True, eq=False)
class Member:
    """`coef` multiplies the view's centred features, or else its kernel with each reference row."""

    name: str
    view: View
    kernel: str
    unit: float  # of the kernel; see `Comparison.gram`
    on_features: bool
    log_scale: LogScale | None
    coef: FloatArray
    covariate_coef: FloatArray
    intercept: float
    penalty: float
    # The coefficient on the prediction of each related target, by its position.
    trait_coef: Mapping[int, float] = field(default_factory=dict)

    def predict(self, design: FloatArray, covariates: FloatArray, traits: FloatArray) -> FloatArray:
        values: FloatArray = design @ self.coef + self.intercept
        if len(self.covariate_coef):
            values += covariates @ self.covariate_coef
        for trait, coef in self.trait_coef.items():
            values += coef * traits[:, trait]
        return values if self.log_scale is None else self.log_scale.to_labels(values)


class Candidate(NamedTuple):
    """A member, with what the stack needs to weigh it."""

    member: Member
    space: Space
    held_out: FloatArray  # each row's prediction, from fitting and tuning without its group
    evidence: Evidence | None


class Response(NamedTuple):
    """What a member is fitted to: one target's labels, or their logarithm."""

    target: int
    log_scale: LogScale | None
    values: FloatArray


def responses(targets: list[Labelled], *, with_logs: bool) -> list[Response]:
    found = [Response(index, None, rows.y) for index, rows in enumerate(targets)]
    for index, rows in enumerate(targets):
        if with_logs and (log_scale := LogScale.if_skewed(rows)):
            found.append(Response(index, log_scale, np.log(rows.y - log_scale.origin)))
    return found


def fit_space(
    space: Space, records: Records, responses: list[Response]
) -> Iterator[tuple[int, Candidate]]:
    """Each kernel's candidates in this space, with the positions of their targets."""
    plain = [response for response in responses if response.log_scale is None]
    for kernel in space.view.kernels:
        stop_if_interrupted()
        design = space.design(kernel)
        average = PenaltyAverage(records, design.basis, design.added)
        name = space.view.name if kernel == "linear" else f"{space.view.name}, {kernel} kernel"
        fits = average.fit(_side_by_side(responses))
        yield from _candidates(name, space, kernel, records.rows, responses, fits)
        if space.view.name == RAW.name and records.rows.groups_are_samples:
            # The evidence misleads when the signal favours strong directions. This member is
            # noisier, but is not misled.
            fits = average.fit(_side_by_side(plain), by_evidence=False)
            name += ", by held-out error"
            yield from _candidates(name, space, kernel, records.rows, plain, fits)


def _side_by_side(responses: list[Response]) -> FloatArray:
    return np.column_stack([response.values for response in responses])


def _candidates(
    name: str, space: Space, kernel: str, rows: Labelled, responses: list[Response], fits: Averaged
) -> Iterator[tuple[int, Candidate]]:
    design, labels = space.design(kernel), _side_by_side(responses)
    intercepts = rows.offset(labels) - design.means @ fits.coef
    intercepts -= rows.offset(rows.covariates) @ fits.covariate_coef
    held_outs = rows.predictions(labels, fits.held_out)
    if kernel == "linear" and (step := space.view.filter):
        along = step.directions if design.on_features else space.along_filter
        own_effect = step.own_effect(space.along_filter, along.T @ fits.coef)[rows.X_index]
        held_outs -= own_effect - rows.offset(own_effect)

    for index, (target, log_scale, values) in enumerate(responses):
        member = Member(
            name=name if log_scale is None else f"{name}, log target",
            view=space.view,
            kernel=kernel,
            unit=design.unit,
            on_features=design.on_features,
            log_scale=log_scale,
            coef=fits.coef[:, index].copy(),
            covariate_coef=fits.covariate_coef[:, index].copy(),
            intercept=float(intercepts[index]),
            penalty=float(fits.penalty[index]),
        )
        held_out, evidence = held_outs[:, index], None
        if fits.evidence:
            evidence = Evidence(fits.evidence.whole[index], fits.evidence.without[:, index])
        if log_scale:
            held_out = log_scale.to_labels(held_out)
            evidence = evidence and _per_label(evidence, values, rows)
        yield target, Candidate(member, space, held_out, evidence)


def _per_label(evidence: Evidence, logs: FloatArray, rows: Labelled) -> Evidence:
    """The logarithms' evidence as a density of the labels, so that the two can be compared."""
    means = np.bincount(rows.groups, rows.weights * logs) / np.bincount(rows.groups, rows.weights)
    freedom = rows.n_groups - rows.has_intercept
    others = (means.sum() - means[rows.groups]) / (rows.n_groups - 1)
    whole = evidence.whole - freedom * means.mean()
    return Evidence(whole, evidence.without - (freedom - 1) * others)
