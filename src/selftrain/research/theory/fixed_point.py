"""The fixed point of docs/fixed-point.md, solved one stage at a time by forward substitution.

Along each direction, a node's error has a mean, a covariance with every other node, and a response
to a push on every earlier node's equation. "Live" nodes are those that later stages still need.
Each has a row in the tables. Live nodes and reported ones also have a column.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from selftrain.checks import FloatArray, check_memory
from selftrain.parallel import stop_if_interrupted
from selftrain.research.theory.coupling import Coupling, History
from selftrain.research.theory.directions import SharedDirections
from selftrain.research.theory.stages import Stage, SumStage


class FixedPoint:
    """Solves `stages`, whose first nodes have the errors `fixed_errors`.

    Attributes
    ----------
    means
        Of the errors of the `reported` nodes, with shape (reported, directions).
    scatter
        Their covariance in the metric of `test_variances`, with shape (reported, reported).
    misfits
        The stages whose labels no estimate can match.
    """

    def __init__(
        self,
        stages: Sequence[Stage | SumStage],
        fixed_errors: FloatArray,
        directions: SharedDirections,
        test_variances: FloatArray,
        reported: list[int],
    ) -> None:
        self._directions, self._test_mass = directions, directions.counts * test_variances
        n_fixed, p = fixed_errors.shape
        n_nodes = stages[-1].nodes.stop if stages else n_fixed
        fits = [stage for stage in stages if isinstance(stage, Stage)]
        uses = [use for stage in fits for use in stage.uses]
        n_noises = 1 + max((noise for use in uses for noise in use.noises), default=0)
        last_needed = _last_needed(stages, n_fixed)
        last_kept = last_needed | dict.fromkeys(reported, len(stages))
        n_rows, n_columns = (
            n_fixed + _most_at_once(stages, last) for last in (last_needed, last_kept)
        )
        n_kinds = max((len({use.covariance for use in stage.uses}) for stage in fits), default=1)
        check_memory(
            (2 * n_rows + 4 * n_kinds + 8) * n_columns * p
            + len(uses) * (n_nodes + n_noises)
            + 5 * n_kinds**2 * n_rows * n_columns,
            f"The theory of {len(fits):,} ridge fits along {p:,} directions",
            "Use fewer fits or features.",
        )
        self.misfits: list[Stage] = []
        self._live = list(range(n_fixed))
        self._column_of = {node: node for node in self._live}
        self._free_columns = list(range(n_columns - 1, n_fixed - 1, -1))  # the lowest is last
        self._width = n_fixed  # the columns that have been in use
        self._means = np.zeros((n_columns, p))
        self._means[:n_fixed] = fixed_errors
        self._scatter = np.zeros((n_columns, n_columns))
        self._responses = np.zeros((n_rows, n_columns, p))  # [v, u]: of u, to a push on v
        self._covariances = np.zeros((n_rows, n_columns, p))
        self._histories: dict[int, History] = defaultdict(lambda: History(n_nodes, n_noises))

        for index, stage in enumerate(stages):
            stop_if_interrupted()
            if isinstance(stage, Stage):
                self._add_fit(stage)
            else:
                self._add_sum(stage)
            for node in [node for node in self._live if last_needed[node] <= index]:
                self._free_row(node)
                if last_kept[node] <= index:
                    self._free_column(node)
        columns = [self._column_of[node] for node in reported]
        self.means, self.scatter = self._means[columns], self._scatter[np.ix_(columns, columns)]

    def _add_fit(self, stage: Stage) -> None:
        live, in_use = self._live, np.s_[: len(self._live), : self._width]
        columns = [self._column_of[node] for node in live]
        coupling = Coupling(
            stage, self._directions, self._histories, live, columns, self._responses[in_use]
        )
        live_means = self._means[columns]
        means = coupling.propagate(live_means)
        with_old, own = coupling.covariances(means, live_means, self._covariances[in_use])
        if coupling.has_misfit:
            self.misfits.append(stage)
        coupling.record()
        responses = coupling.propagate_responses()
        self._store(stage.nodes, means, responses, coupling.own_response, with_old, own)

    def _add_sum(self, stage: SumStage) -> None:
        weights = np.array(list(stage.terms.values()))
        rows = [self._live.index(node) for node in stage.terms]
        columns = [self._column_of[node] for node in stage.terms]
        mean = weights @ self._means[columns]
        responses = weights @ self._responses[: len(self._live), columns]
        with_old = np.tensordot(weights, self._covariances[rows, : self._width], 1)
        own = (weights @ with_old[columns])[None, None]
        # No random matrix pushes on a sum, so its response to its own equation is never read.
        self._store(stage.nodes, mean[None], responses[None], 0 * own, with_old[None], own)

    def _store(
        self,
        nodes: range,
        means: FloatArray,
        responses: FloatArray,
        own_responses: FloatArray,
        with_old: FloatArray,
        own_covariances: FloatArray,
    ) -> None:
        """Give the nodes their rows and columns. Each array's first axis runs over these nodes."""
        old_rows, old_width = slice(len(self._live)), self._width
        rows = slice(old_rows.stop, old_rows.stop + len(nodes))
        live_columns = [self._column_of[node] for node in self._live]
        columns = [self._free_columns.pop() for _ in nodes]
        self._live.extend(nodes)
        self._column_of.update(zip(nodes, columns, strict=True))
        self._width = width = max(old_width, max(columns) + 1)

        self._means[columns] = means
        self._responses[old_rows, columns] = responses.swapaxes(0, 1)
        self._responses[rows, :old_width] = 0
        self._responses[rows, columns] = own_responses.swapaxes(0, 1)
        self._covariances[old_rows, columns] = with_old[:, live_columns].swapaxes(0, 1)
        self._covariances[rows, :old_width] = with_old
        self._covariances[rows, columns] = own_covariances
        scatter = self._covariances[rows, :width] @ self._test_mass
        self._scatter[columns, :width], self._scatter[:width, columns] = scatter, scatter.T

    def _free_row(self, node: int) -> None:
        """Move the last live node into the row of this one."""
        row, last = self._live.index(node), len(self._live) - 1
        for table in (self._responses, self._covariances):
            table[row, : self._width] = table[last, : self._width]
        self._live[row] = self._live[last]
        self._live.pop()

    def _free_column(self, node: int) -> None:
        """Until it is used again, the column holds a node that is always 0."""
        column = self._column_of.pop(node)
        for table in (self._responses, self._covariances):
            table[: len(self._live), column] = 0
        self._free_columns.append(column)


def _last_needed(stages: Sequence[Stage | SumStage], n_fixed: int) -> dict[int, int]:
    """The last stage that needs each node.

    A matrix remembers its users and their teachers until its own last use.
    """
    fits = {index: stage for index, stage in enumerate(stages) if isinstance(stage, Stage)}
    last_use = {use.matrix: index for index, stage in fits.items() for use in stage.uses}
    last = dict.fromkeys(range(n_fixed), len(stages))
    for index, stage in enumerate(stages):
        last.update(dict.fromkeys(stage.nodes, index))
        if isinstance(stage, SumStage):
            needs = [(node, index) for node in stage.terms]
        else:
            needs = [(stage.prior, index)]
            for use in stage.uses:
                needs += [(node, last_use[use.matrix]) for node in [*stage.nodes, *use.teachers]]
        for node, until in needs:
            last[node] = max(last[node], until)
    return last


def _most_at_once(stages: Sequence[Stage | SumStage], last: dict[int, int]) -> int:
    """The most nodes that are held at one time, if each is held until its `last` stage."""
    n_held = np.zeros(len(stages) + 1, dtype=int)
    for index, stage in enumerate(stages):
        for node in stage.nodes:
            n_held[index : last[node] + 1] += 1
    return int(n_held.max())
