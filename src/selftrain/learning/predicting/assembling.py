"""From a stack to a blend that knows how far to trust each row. See docs/uncertainty.md."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selftrain.checks import FloatArray
from selftrain.learning.fitting.stacking import Stack
from selftrain.learning.predicting.kernel import Blend, Part
from selftrain.learning.predicting.reference import Reference
from selftrain.learning.predicting.variance import Process
from selftrain.learning.rows.labelled import Labelled

# A member that is unusually unsure of a row loses weight there. Sharper weighing guards better
# against one that extrapolates wildly, but also silences good members on rows that are far out.
SHARPNESS = 0.5
_N_DONORS = 8  # Each costs one more prediction for every row that has a gap.


class Assembled(NamedTuple):
    """The arrays are for each row of the labels, when its group is held out."""

    blend: Blend
    predictions: FloatArray
    variances: FloatArray  # NaN outside the reference rows


class Assembler:
    """For stacks on the same rows, which share their processes."""

    def __init__(self, reference: Reference, rows: Labelled) -> None:
        self._reference, self._groups = reference, rows.distinct.groups[rows.reference]
        places = np.full(len(rows.X), -1)
        places[rows.reference] = np.arange(len(rows.reference))
        self._is_kept = places[rows.X_index] >= 0
        self._places = places[rows.X_index[self._is_kept]]  # of those rows in the reference
        self._variances: dict[Process, FloatArray] = {}

    def assemble(self, rows: Labelled, stack: Stack) -> Assembled:
        kept, predictions = self._is_kept, stack.held_out
        used = np.flatnonzero(stack.weights + stack.weights_without.max(axis=0))
        parts, doubts = zip(*(self._part(rows, stack, at) for at in used.tolist()), strict=True)
        by_part, variances = stack.predictions[kept][:, used], np.full(len(rows.y), np.nan)
        predictions[kept], variances[kept] = Blend(list(parts), SHARPNESS, used[:0]).mix(
            stack.weights_without[kept][:, used], by_part, np.column_stack(doubts)
        )
        middles = ((np.arange(_N_DONORS) + 0.5) / _N_DONORS * kept.sum()).astype(int)
        donors = self._places[np.argsort(predictions[kept])[middles]]
        blend = Blend([part for part in parts if part.weight], SHARPNESS, donors)
        return Assembled(blend, predictions, variances)

    def _part(self, rows: Labelled, stack: Stack, at: int) -> tuple[Part, FloatArray]:
        """One whose held-out variances match its squared residuals on average, and its doubts."""
        member, space, held_out, _ = stack.candidates[at]
        self._reference.adopt(member.view, space.own)
        process = self._reference.process(member)
        if process not in self._variances:
            self._variances[process] = process.held_out_variance(self._groups)[self._places]
        # Replicates share one label, and so its noise.
        n_labels = rows.n_groups if rows.groups_are_samples else len(rows.y)
        noise = member.penalty * n_labels / rows.weights.sum()
        doubts = noise + self._variances[process]
        usual = float(np.sort(doubts)[len(doubts) // 2])
        part = Part(member, float(stack.weights[at]), noise, 1.0, usual)
        squares = np.square(rows.y - held_out)[self._is_kept]
        scale = np.mean(squares / part.variance(doubts, held_out[self._is_kept]))
        return replace(part, scale=float(scale)), doubts
