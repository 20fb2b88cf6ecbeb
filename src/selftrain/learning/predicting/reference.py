"""The labelled rows that a kernel model keeps, and all that is worked out from them alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from selftrain.checks import FloatArray, IntArray
from selftrain.learning.cached import cached
from selftrain.learning.fitting.members import Member
from selftrain.learning.kernels import Comparison
from selftrain.learning.predicting.variance import Process
from selftrain.learning.rows.scales import centre, column_quantiles, reciprocals
from selftrain.learning.views.view import Scale, Step, View, apply

# Times the trace. It is as small as rounding allows, so that novelty sees even faint directions.
NOVELTY_PENALTY = 1e-8


@dataclass(frozen=True, eq=False)
class Reference:
    """The rows are encoded. Targets that are known in the same rows share one.

    What it works out is kept, so that only the first call pays for it.
    """

    features: FloatArray
    covariates: FloatArray
    weights: FloatArray
    has_intercept: bool
    _centred: dict[tuple[Step, ...], tuple[FloatArray, FloatArray]] = field(
        default_factory=dict, init=False
    )
    _own: dict[View, Comparison] = field(default_factory=dict, init=False)
    _processes: dict[tuple[View, str, float], Process] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves out what can be worked out again."""
        return Reference, (self.features, self.covariates, self.weights, self.has_intercept)

    def centred(self, view: View) -> tuple[FloatArray, FloatArray]:
        """The view's transform of the rows less their origin, and that origin."""
        if view.transform not in self._centred:
            rows = apply(view.transform, self.features)
            as_they_are = rows, np.zeros(rows.shape[1])
            self._centred[view.transform] = centre(rows) if self.has_intercept else as_they_are
        return self._centred[view.transform]

    def own(self, view: View) -> Comparison:
        if view not in self._own:
            features = view.rescale(self.centred(view)[0])
            self._own[view] = Comparison.among(features @ features.T)
        return self._own[view]

    def adopt(self, view: View, own: Comparison) -> None:
        """Take over a comparison that the fit has made already."""
        self._own[view] = own

    def keep_only(self, members: Iterable[Member]) -> None:
        """Forget what only other members needed."""
        used = {(member.view, member.kernel, member.penalty) for member in members}
        for key in self._processes.keys() - used:
            del self._processes[key]
        views = {view for view, _, _ in used}
        for view in list(self._own):
            own = self._own.pop(view)
            if view in views:
                self._own[view] = Comparison.among(own.products)

    def process(self, member: Member) -> Process:
        """Members with the same view, kernel and penalty share one."""
        key = member.view, member.kernel, member.penalty
        if key not in self._processes:
            gram = self.own(member.view).gram(member.kernel, member.unit)
            self._processes[key] = Process(
                gram,
                member.penalty / self.weights,
                self.covariates,
                has_intercept=self.has_intercept,
            )
        return self._processes[key]

    def compare(
        self, X: FloatArray, views: Iterable[View]
    ) -> Iterator[tuple[View, FloatArray, Comparison]]:
        """For each view, the centred features of encoded rows, and those beside the reference."""
        by_transform: dict[tuple[Step, ...], list[View]] = {}
        for view in views:
            by_transform.setdefault(view.transform, []).append(view)
        for transform, sharing in by_transform.items():
            reference, origin = self.centred(sharing[0])
            transformed = apply(transform, X) - origin
            for view in sharing:
                features = view.rescale(transformed)
                # Rescaling the new rows twice spares each view its own copy of the reference.
                products = view.pull_back(features) @ reference.T
                lengths = np.vecdot(features, features)
                yield view, features, Comparison(products, lengths, self.own(view).lengths)

    def novelty(self, X: FloatArray) -> FloatArray:
        """How far encoded rows lie from what the reference rows span.

        It is the variance of a fit with nearly no penalty. Unlike the model's own variance, it sees
        a change in directions that the target does not depend on.
        """
        view, process, noise = self._novelty
        ((_, _, comparison),) = self.compare(X, [view])
        return noise + process.variance(comparison.products, comparison.lengths, X[:, :0])

    def held_out_novelty(self, groups: IntArray) -> FloatArray:
        _, process, noise = self._novelty
        return noise + process.held_out_variance(groups)

    @cached
    def _novelty(self) -> tuple[View, Process, float]:
        # A scale that the extreme rows set would make those rows look more ordinary than new ones.
        low, high = column_quantiles(self.features, [0.1, 0.9])
        view = View("novelty", (Scale(reciprocals(high - low, self.features[0])),))
        gram = self.own(view).products
        noise = float(gram.trace() or 1.0) * NOVELTY_PENALTY
        noises = np.full(len(gram), noise)
        return view, Process(gram, noises, gram[:, :0], has_intercept=self.has_intercept), noise
