"""The self-tuning methods: which views each one fits, and which stacks it makes of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from selftrain.learning.data import Data
from selftrain.learning.finishing import Fitted, Stacks, finish
from selftrain.learning.fitting.members import Candidate, Member, fit_view
from selftrain.learning.fitting.penalties import PENALTIES
from selftrain.learning.fitting.promoted import fit_promoted
from selftrain.learning.fitting.rounds import BestRound
from selftrain.learning.fitting.stacking import Stack, stack
from selftrain.learning.model import Target
from selftrain.learning.predictor import split_covariates
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.pool import Pool
from selftrain.learning.views import flexible_views, linear_views
from selftrain.learning.views.scaled import RAW, labelled_views, original_coef, standardised_view
from selftrain.learning.views.view import LINEAR, View
from selftrain.parallel import run_tasks

# Multiplications in one view, above which threads pay, and above which a fit takes seconds.
_PARALLEL_WORK, _LONG_WORK = 1e7, 1e9


@dataclass(frozen=True)
class Method:
    """Views are learnt without labels, so a method can be fitted again to any subset of the labelled rows."""

    views: list[View]
    labelled_only_views: list[View]
    ridge_views: (
        list[View] | None
    )  # None for a linear method, whose labelled-only fit is ridge alone
    n_jobs: int

    def fit(self, targets: list[Labelled]) -> list[Stacks]:
        rows, is_linear = targets[0], self.ridge_views is None
        views = list(
            dict.fromkeys(self.views + self.labelled_only_views + (self.ridge_views or []))
        )
        tasks: list[Callable[[], list[list[Candidate]]]]
        tasks = [
            partial(
                fit_promoted,
                standardised_view(rows),
                targets,
                LINEAR if is_linear else (*LINEAR, "smooth"),
            )
        ]
        tasks += [partial(fit_view, view, targets, with_logs=not is_linear) for view in views]
        n, p = rows.X.shape
        work = n * (p * min(n, p) + len(rows.reference) ** 2)
        n_jobs, progress = (
            self.n_jobs if work > _PARALLEL_WORK else 1,
            "Fitting" if work > _LONG_WORK else None,
        )
        promoted, *in_views = run_tasks(tasks, n_jobs=n_jobs, progress=progress)
        return [
            self._stack(
                target,
                {view: found[index] for view, found in zip(views, in_views, strict=True)},
                promoted[index],
            )
            for index, target in enumerate(targets)
        ]

    def _stack(
        self, rows: Labelled, found: dict[View, list[Candidate]], promoted: list[Candidate]
    ) -> Stacks:
        def candidates(views: list[View]) -> list[Candidate]:
            return [candidate for view in views for candidate in found[view]]

        is_flexible = self.ridge_views is not None
        model = labelled_only = ridge = stack(
            rows, candidates(self.labelled_only_views) + promoted, use_evidence=is_flexible
        )
        if self.views != self.labelled_only_views:
            model = stack(rows, candidates(self.views) + promoted, use_evidence=is_flexible)
        if self.ridge_views is not None:
            plain = [each for each in candidates(self.ridge_views) if each.member.log_scale is None]
            ridge = stack(rows, plain, use_evidence=False)
        return Stacks(model, labelled_only, ridge)


def fit_flexible(data: Data, n_jobs: int) -> list[Fitted]:
    rows = data.targets[0]
    unlabelled = split_covariates(data.unlabelled.values, data.reference.covariate_columns)[0]
    views, own = flexible_views(rows, unlabelled)
    method = Method(views, own, labelled_views(rows), n_jobs)
    return finish(data, method.fit(data.targets), method.fit)


def fit_linear(data: Data, pool: Pool | None, n_jobs: int) -> list[Fitted]:
    rows = data.targets[0]
    own = labelled_views(rows)
    method = Method(own if pool is None else linear_views(rows, pool), own, None, n_jobs)
    fits = finish(data, method.fit(data.targets), method.fit)
    return [Fitted(_with_coef(target, data.wants_intercept), weights) for target, weights in fits]


def fit_best_round(data: Data, best: BestRound) -> Fitted:
    """The paper's choice, as a stack of one. Its variances are those of its teacher, which is plain ridge."""
    (rows,) = data.targets
    least_penalty = (np.vdot(rows.scaled_X, rows.scaled_X) or 1.0) * PENALTIES[0]
    member = Member(
        name=RAW.name,
        view=RAW,
        kernel="linear",
        unit=1.0,
        log_scale=None,
        coef=best.coef,
        covariate_coef=np.zeros(0),
        intercept=float(rows.intercept(best.coef)),
        penalty=float(max(best.ridge * rows.weights.sum(), least_penalty)),
    )
    model = Stack(
        [Candidate(member, best.held_out, None)], np.ones(1), best.held_out, np.zeros(len(rows.y))
    )
    teacher = model._replace(held_out=best.teacher_held_out)
    (fitted,) = finish(data, [Stacks(model, teacher, teacher)], None)
    return Fitted(_with_coef(fitted.target, data.wants_intercept), None)


def _with_coef(target: Target, wants_intercept: bool) -> Target:
    """Add up the members of a linear stack into one coefficient for each column."""
    assert target.predictor is not None
    is_covariate = target.predictor.reference.is_covariate
    coef, intercept = np.zeros(len(is_covariate)), 0.0
    for part in target.predictor.parts:
        coef[~is_covariate] += part.weight * original_coef(part.member.view, part.member.coef)
        coef[is_covariate] += part.weight * part.member.covariate_coef
        intercept += part.weight * part.member.intercept
    return replace(target, coef=coef, intercept=intercept if wants_intercept else 0.0)
