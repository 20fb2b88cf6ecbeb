"""Fitting every member in a set of views, and stacking them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from selftrain.checks import BoolArray
from selftrain.learning.fitting.members import Candidate, Response, fit_space, responses
from selftrain.learning.fitting.promoted import (
    PROMOTED,
    choose_columns,
    fit_promoted,
    might_promote,
)
from selftrain.learning.fitting.regression import Records
from selftrain.learning.fitting.space import Space
from selftrain.learning.fitting.stacking import Stack, stack, weigh_whole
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
            for fold in rows.folds(rows.n_groups):
                self._weigh_without(fold, targets, lineups, stacks)
        return stacks

    def _weigh_without(
        self,
        fold: BoolArray,
        targets: list[Labelled],
        lineups: list[Lineup],
        stacks: list[list[Stack]],
    ) -> None:
        """Set the fold's rows of each stack's `weights_without`, from a fit that never saw them."""
        others = [target.without_groups(fold) for target in targets]
        is_kept = ~fold[self.standardised.rows.groups]
        subsets = {
            space: space.subset(others[0].distinct, is_kept)
            for space in {self.standardised, *self.spaces.values()}
        }
        spaces = {view: subsets[space] for view, space in self.spaces.items()}
        tuner = replace(
            self, spaces=spaces, standardised=subsets[self.standardised], look_alike=None
        )
        found = tuner._candidates(others, lineups)
        for rows, candidates, own_stacks in zip(others, found, stacks, strict=True):
            for lineup, whole in zip(lineups, own_stacks, strict=True):
                places = {each.member.name: at for at, each in enumerate(whole.candidates)}
                chosen = [each for each in lineup.select(candidates) if each.member.name in places]
                weights = np.zeros(len(places))
                weights[[places[each.member.name] for each in chosen]] = weigh_whole(
                    rows, chosen, use_evidence=lineup.is_flexible
                )
                whole.weights_without[fold[targets[0].groups]] = weights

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
