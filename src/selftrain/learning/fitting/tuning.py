"""Fitting every member in a set of views, and stacking them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from selftrain.checks import BoolArray
from selftrain.learning.fitting.members import Candidate, Member, Response, fit_space, responses
from selftrain.learning.fitting.promoted import (
    PROMOTED,
    choose_columns,
    fit_enlarged,
    fit_promoted,
    might_promote,
)
from selftrain.learning.fitting.regression import Records
from selftrain.learning.fitting.space import Enlarged, Space
from selftrain.learning.fitting.stacking import Stack, stack, weigh_whole
from selftrain.learning.kernels import Comparison
from selftrain.learning.rows.labelled import MAX_REFERENCE_ROWS, Labelled
from selftrain.learning.views.view import View
from selftrain.parallel import run_tasks

# A stack's weights come from the other groups' residuals, and those have seen the held-out labels.
# With this many groups or fewer that flatters the error, so the members are really fitted again.
# That takes one more fit for each group.
MAX_REFITTED_GROUPS = 19
# Multiplications in one view, above which threads pay, and above which a fit takes seconds.
_PARALLEL_WORK, _LONG_WORK = 5e6, 1e9


class Lineup(NamedTuple):
    """The members of one stack."""

    views: list[View]
    with_promoted: bool
    # Among many unlike members, logarithms compete and the evidence helps to choose.
    is_flexible: bool

    def select(self, candidates: list[Candidate]) -> list[Candidate]:
        views = set(self.views)
        return [
            each
            for each in candidates
            if (
                self.with_promoted
                if each.member.view.name == PROMOTED
                else each.member.view in views
            )
            and (self.is_flexible or each.member.log_scale is None)
        ]


@dataclass(frozen=True)
class Tuner:
    """Views are learnt without labels, so it can fit any labels, and any subset of the rows."""

    spaces: dict[View, Space]
    standardised: Space  # Columns are promoted in this one.
    promoted_kernels: tuple[str, ...]
    n_jobs: int
    # A space of the stack whose scales are nearly those of `standardised`. If no column stands out
    # in it, the standardised one need never be decomposed.
    look_alike: Space | None = None

    def stacks(self, targets: list[Labelled], lineups: list[Lineup]) -> list[list[Stack]]:
        """For each of some targets that share their rows, a stack for each lineup."""
        rows, found = targets[0], self._candidates(targets, lineups)
        stacks = []
        for target, candidates in zip(targets, found, strict=True):
            made: list[Stack] = []
            for index, lineup in enumerate(lineups):
                if (first := lineups.index(lineup)) < index:
                    made.append(made[first])
                else:
                    chosen = lineup.select(candidates)
                    made.append(stack(target, chosen, use_evidence=lineup.is_flexible))
            stacks.append(made)
        if rows.n_groups <= MAX_REFITTED_GROUPS and len(rows.y) <= MAX_REFERENCE_ROWS:
            return self._with_real_refits(targets, lineups, stacks)
        return stacks

    def _with_real_refits(
        self, targets: list[Labelled], lineups: list[Lineup], stacks: list[list[Stack]]
    ) -> list[list[Stack]]:
        """Each group's held-out predictions and weights come from members fitted without it."""
        rows, records = targets[0], Records.of(targets[0])
        stacks = [
            [each._replace(weights_without=0 * each.weights_without) for each in own]
            for own in stacks
        ]
        promoted: dict[tuple[int, bytes], list[Candidate]] = {}

        def on_all_rows(index: int, candidate: Candidate, whole: Stack) -> Candidate | None:
            """The same member in the fit to all rows, if it is there."""
            view, twins = candidate.member.view, whole.candidates
            if isinstance(candidate.space, Enlarged):  # Its columns may not be those of the whole.
                scales = candidate.space.scales
                if (key := (index, scales.tobytes())) not in promoted:
                    promoted[key] = fit_enlarged(
                        self.standardised, records, targets[index], scales, view.kernels
                    )
                twins = promoted[key]
            return next((each for each in twins if each.member.name == candidate.member.name), None)

        for fold in rows.folds(rows.n_groups):
            others = [target.without_groups(fold) for target in targets]
            found = self._subset(others[0], fold)._candidates(others, lineups)
            for index, at in np.ndindex(len(targets), len(lineups)):
                whole, lineup = stacks[index][at], lineups[at]
                if (first := lineups.index(lineup)) < at:
                    stacks[index][at] = stacks[index][first]
                    continue
                pairs = [
                    (each, on_all_rows(index, each, whole)) for each in lineup.select(found[index])
                ]
                chosen, twins = zip(*((each, twin) for each, twin in pairs if twin), strict=True)
                for candidate, twin in zip(chosen, twins, strict=True):
                    _predict_fold(candidate.member, twin, rows, fold)
                weights = weigh_whole(others[index], list(chosen), use_evidence=lineup.is_flexible)
                stacks[index][at] = whole.weighed_in(fold[rows.groups], list(twins), weights)
        return stacks

    def _subset(self, others: Labelled, fold: BoolArray) -> "Tuner":
        is_kept = ~fold[self.standardised.rows.groups]
        spaces = {view: each.subset(others.distinct, is_kept) for view, each in self.spaces.items()}
        return Tuner(spaces, spaces[self.standardised.view], self.promoted_kernels, self.n_jobs)

    def _candidates(self, targets: list[Labelled], lineups: list[Lineup]) -> list[list[Candidate]]:
        records = Records.of(targets[0])
        wanted = responses(targets, with_logs=any(lineup.is_flexible for lineup in lineups))
        views = dict.fromkeys(view for lineup in lineups for view in lineup.views)
        others = [self.spaces[view] for view in views if self.spaces[view] is not self.standardised]

        def in_standardised() -> Any:
            """The choice of columns and this view's own member need the same basis."""
            promotions = []
            if self.look_alike is None or might_promote(self.look_alike, targets):
                promotions = choose_columns(self.standardised, targets)
            is_used = self.standardised.view in views
            return promotions, list(
                fit_space(self.standardised, records, wanted)
            ) if is_used else []

        tasks: list[Callable[[], Any]] = [in_standardised]
        tasks += [partial(_fit_and_release, space, records, wanted) for space in others]
        progress = "Fitting" if _work(*self.standardised.shape) > _LONG_WORK else None
        (promotions, first), *rest = run_tasks(tasks, n_jobs=self.n_jobs, progress=progress)
        found = fit_promoted(
            self.standardised, records, targets, promotions, self.promoted_kernels, self.n_jobs
        )
        candidates: list[list[Candidate]] = [[] for _ in targets]
        for target, candidate in (pair for pairs in (*rest, first) for pair in pairs):
            candidates[target].append(candidate)
        return [own + promoted for own, promoted in zip(candidates, found, strict=True)]


def _predict_fold(member: Member, twin: Candidate, rows: Labelled, fold: BoolArray) -> None:
    """Put the predictions of `member`, which never saw the fold, among its twin's held-out ones."""
    held, space = fold[rows.groups], twin.space
    places = rows.X_index[held]
    if member.on_features:
        design = space.features(places)
    else:
        lengths, kept = space.gram.diagonal(), ~fold[space.rows.groups]
        comparison = Comparison(space.gram[places][:, kept], lengths[places], lengths[kept])
        design = comparison.gram(member.kernel, member.unit)
    twin.held_out[held] = member.predict(design, rows.covariates[held], design[:, :0])


def threads_for(rows: Labelled, n_jobs: int) -> int:
    return n_jobs if _work(*rows.X.shape) > _PARALLEL_WORK else 1


def _work(n_rows: int, n_features: int) -> int:
    return n_rows * (n_features * min(n_rows, n_features) + min(n_rows, MAX_REFERENCE_ROWS) ** 2)


def _fit_and_release(
    space: Space, records: Records, wanted: list[Response]
) -> list[tuple[int, Candidate]]:
    found = list(fit_space(space, records, wanted))
    space.release()
    return found
