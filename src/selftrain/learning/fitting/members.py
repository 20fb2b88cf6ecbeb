"""The members of the stack: ridge in one view, with one kernel, on the labels or on their logarithm."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.penalties import Evidence, PenaltyAverage, decompose
from selftrain.learning.fitting.ridge_path import Basis, basis_of_gram
from selftrain.learning.kernels import Comparison
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.views.scaled import RAW, Filter
from selftrain.learning.views.view import View
from selftrain.parallel import stop_if_interrupted

_MIN_SKEWNESS = 1.0


@dataclass(frozen=True)
class LogScale:
    """``log(y - origin)``, for a target with a long upper tail. `low` and `high` are the labels' own range on it."""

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
        """Beyond the largest label it goes straight on, at the slope of mid-range, so that a far row stays modest."""
        inside = np.minimum(logs, self.high)
        return np.asarray(
            self.origin + np.exp(inside) + np.exp((self.low + self.high) / 2) * (logs - inside)
        )

    def slope(self, labels: FloatArray) -> FloatArray:
        """How far the label moves for a small step on the log scale, within the labels' range."""
        return np.clip(labels - self.origin, np.exp(self.low), np.exp(self.high))


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    view: View
    kernel: str
    unit: float  # of the kernel; see `Comparison.gram`
    log_scale: LogScale | None
    coef: FloatArray
    covariate_coef: FloatArray
    intercept: float
    penalty: float

    def predict(self, design: FloatArray, covariates: FloatArray) -> FloatArray:
        values = design @ self.coef + covariates @ self.covariate_coef + self.intercept
        return np.asarray(values) if self.log_scale is None else self.log_scale.to_labels(values)


class Candidate(NamedTuple):
    """A member, with what the stack needs to weigh it."""

    member: Member
    held_out: FloatArray  # each row's prediction, from fitting and tuning without its group
    evidence: Evidence | None


class _Decomposed(NamedTuple):
    """One view and kernel, ready for any labels."""

    view: View
    kernel: str
    unit: float
    design: FloatArray
    average: PenaltyAverage


class _Response(NamedTuple):
    """What a member is fitted to: one target's labels, or their logarithm."""

    target: int
    log_scale: LogScale | None
    values: FloatArray


def fit_view(view: View, targets: list[Labelled], *, with_logs: bool) -> list[list[Candidate]]:
    """Each target's candidates in this view. The targets share their rows, and so every decomposition."""
    plain = [_Response(index, None, rows.y) for index, rows in enumerate(targets)]
    logs = [
        _Response(index, log_scale, np.log(rows.y - log_scale.origin))
        for index, rows in enumerate(targets)
        if with_logs and (log_scale := LogScale.if_skewed(rows))
    ]
    rows = targets[0]
    candidates: list[list[Candidate]] = [[] for _ in targets]
    for decomposed in _decompose_view(view, rows):
        stop_if_interrupted()
        found = list(_fit(decomposed, rows, plain + logs, by_evidence=True))
        if view.name == RAW.name and rows.groups_are_samples:
            # The evidence misleads when the signal favours strong directions. This noisier member does not.
            found += _fit(decomposed, rows, plain, by_evidence=False)
        for target, candidate in found:
            candidates[target].append(candidate)
    return candidates


def _fit(
    decomposed: _Decomposed, rows: Labelled, responses: list[_Response], *, by_evidence: bool
) -> Iterator[tuple[int, Candidate]]:
    view, kernel, unit, design, average = decomposed
    name = (
        view.name
        + f", {kernel} kernel" * (kernel != "linear")
        + ", by held-out error" * (not by_evidence)
    )
    labels = np.column_stack([response.values for response in responses])
    fits = average.fit(labels, by_evidence=by_evidence)
    coefs, covariate_coefs = (
        np.array([fit.coef for fit in fits]),
        np.array([fit.covariate_coef for fit in fits]),
    )
    intercepts = (
        rows.offset(labels)
        - coefs @ rows.offset(design)
        - covariate_coefs @ rows.offset(rows.covariates)
    )
    held_outs = rows.predictions(labels, np.column_stack([fit.held_out for fit in fits]))
    if view.steps and isinstance(view.steps[-1], Filter):
        own_effect = view.steps[-1].own_effect(design, coefs)
        held_outs -= own_effect - rows.offset(own_effect)

    for (target, log_scale, values), fit, intercept, held_out in zip(
        responses, fits, intercepts.tolist(), held_outs.T, strict=True
    ):
        full_name = name + ", log target" * (log_scale is not None)
        member = Member(
            full_name,
            view,
            kernel,
            unit,
            log_scale,
            fit.coef,
            fit.covariate_coef,
            intercept,
            fit.penalty,
        )
        if log_scale is None:
            yield target, Candidate(member, held_out, fit.evidence)
        else:
            evidence = fit.evidence and _per_label(fit.evidence, values, rows)
            yield target, Candidate(member, log_scale.to_labels(held_out), evidence)


def _decompose_view(view: View, rows: Labelled) -> Iterator[_Decomposed]:
    features, kept = view.features(rows.X), rows.reference
    reference = features if len(kept) == len(features) else features[kept]
    own = Comparison(reference, reference, centre=rows.has_intercept)
    everything = (
        own if reference is features else Comparison(features, reference, centre=rows.has_intercept)
    )
    for kernel in view.kernels:
        if kernel == "linear":
            yield _Decomposed(
                view,
                kernel,
                1.0,
                features,
                PenaltyAverage(rows, decompose(rows.scaled(features), rows)),
            )
            continue
        unit = own.median_squared_distance
        gram = everything.gram(kernel, unit)
        if everything is own:
            left, squares, _ = basis_of_gram(rows.scaled(rows.scaled(gram).T), rows)
            to_coef: tuple[FloatArray, ...] = (left * rows.roots[:, None],)
        else:  # Nystrom's low-rank form: ridge on features whose products match the kernel on the reference rows
            values, vectors = np.linalg.eigh(own.gram(kernel, unit))
            real = values > 1e-11 * values[-1]
            whitening = vectors[:, real] / np.sqrt(values[real])
            left, squares, to_coef = decompose(rows.scaled(gram) @ whitening, rows)
            to_coef = (*to_coef, whitening)
        yield _Decomposed(
            view, kernel, unit, gram, PenaltyAverage(rows, Basis(left, squares, to_coef))
        )


def _per_label(evidence: Evidence, logs: FloatArray, rows: Labelled) -> Evidence:
    """The evidence of the logarithms as a density of the labels, so that it can be compared with theirs."""
    means = rows.sum_groups(rows.weights * logs) / rows.sum_groups(rows.weights)
    freedom = rows.n_groups - rows.has_intercept
    others = (means.sum() - means[rows.groups]) / (rows.n_groups - 1)
    return Evidence(
        evidence.whole - freedom * means.mean(), evidence.without - (freedom - 1) * others
    )
