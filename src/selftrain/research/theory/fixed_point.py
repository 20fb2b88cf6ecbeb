"""The fixed point of docs/fixed-point.md, solved one stage at a time by forward substitution.

Along each direction, a node's error has a mean, a covariance with every other node, and a response to a
push on every earlier node's equation. In shapes, "live" nodes are those that later stages still need.
"""

from collections import defaultdict

import numpy as np

from selftrain.checks import FloatArray, check_memory
from selftrain.parallel import stop_if_interrupted
from selftrain.research.theory.coupling import Coupling, History
from selftrain.research.theory.directions import SharedDirections
from selftrain.research.theory.stages import Stage


class FixedPoint:
    """Solves `stages`, whose first nodes have the errors `fixed_errors`.

    Attributes
    ----------
    means : (nodes, directions)
    scatter : (nodes, nodes), the covariance of the nodes' errors in the metric of `test_variances`
    misfits : the stages whose labels no estimate can match
    """

    def __init__(
        self,
        stages: list[Stage],
        fixed_errors: FloatArray,
        directions: SharedDirections,
        test_variances: FloatArray,
    ) -> None:
        self._directions, self._test_mass = directions, directions.counts * test_variances
        n_fixed, p = fixed_errors.shape
        n_nodes = stages[-1].nodes.stop if stages else n_fixed
        self._n_noises = 1 + max(
            (noise for stage in stages for use in stage.uses for noise in use.noises), default=0
        )
        last_needed = _last_needed(stages, n_fixed)
        capacity = n_fixed + _most_live(stages, last_needed)
        n_uses = sum(len(stage.uses) for stage in stages)
        n_kinds = max((len({use.covariance for use in stage.uses}) for stage in stages), default=1)
        check_memory(
            (2 * capacity + 4 * n_kinds + 8) * n_nodes * p
            + n_uses * (n_nodes + self._n_noises)
            + 5 * n_kinds**2 * capacity * n_nodes,
            f"The theory of {len(stages):,} fits along {p:,} directions",
            "Use fewer fits or features.",
        )
        self.means = np.zeros((n_nodes, p))
        self.means[:n_fixed] = fixed_errors
        self.scatter = np.zeros((n_nodes, n_nodes))
        self.misfits: list[Stage] = []
        self._live = list(range(n_fixed))
        self._responses = np.zeros(
            (capacity, n_nodes, p)
        )  # [v, u]: of node u, to a push on live node v
        self._covariances = np.zeros((capacity, n_nodes, p))  # [v, u]: of live node v with node u
        self._histories: dict[int, History] = defaultdict(lambda: History(n_nodes, self._n_noises))
        for index, stage in enumerate(stages):
            stop_if_interrupted()
            self._add(stage)
            for node in [node for node in self._live if last_needed[node] <= index]:
                self._forget(node)

    def _add(self, stage: Stage) -> None:
        live, n_old = self._live, stage.nodes.start
        responses, covariances = (
            self._responses[: len(live), :n_old],
            self._covariances[: len(live), :n_old],
        )
        coupling = Coupling(stage, self._directions, self._histories, live, responses)
        means = coupling.propagate(self.means[live])
        with_old, own = coupling.covariances(means, self.means[live], covariances)
        if coupling.has_misfit:
            self.misfits.append(stage)
        coupling.record()

        new, old, slots = (
            slice(n_old, stage.nodes.stop),
            slice(n_old),
            slice(len(live), len(live) + len(stage.nodes)),
        )
        self.means[new] = means
        self._responses[: len(live), new] = coupling.propagate_responses().swapaxes(0, 1)
        self._responses[slots, old] = 0
        self._responses[slots, new] = coupling.own_response.swapaxes(0, 1)
        self._covariances[: len(live), new] = with_old[:, live].swapaxes(0, 1)
        self._covariances[slots, old] = with_old
        self._covariances[slots, new] = own
        self.scatter[new, : new.stop] = self._covariances[slots, : new.stop] @ self._test_mass
        self.scatter[: new.stop, new] = self.scatter[new, : new.stop].T
        live.extend(stage.nodes)

    def _forget(self, node: int) -> None:
        """Move the last live node into the place of this one."""
        slot, last = self._live.index(node), len(self._live) - 1
        self._responses[slot], self._covariances[slot] = (
            self._responses[last],
            self._covariances[last],
        )
        self._live[slot] = self._live[last]
        self._live.pop()


def _last_needed(stages: list[Stage], n_fixed: int) -> dict[int, int]:
    """The last stage that needs each node. A matrix remembers its users and their teachers until its last use."""
    last_use = {use.matrix: index for index, stage in enumerate(stages) for use in stage.uses}
    last = dict.fromkeys(range(n_fixed), len(stages))
    for index, stage in enumerate(stages):
        last.update(dict.fromkeys(stage.nodes, index))
        last[stage.prior] = max(last[stage.prior], index)
        for use in stage.uses:
            for node in [*stage.nodes, *use.teachers]:
                last[node] = max(last[node], last_use[use.matrix])
    return last


def _most_live(stages: list[Stage], last_needed: dict[int, int]) -> int:
    n_live = np.zeros(len(stages) + 1, dtype=int)
    for index, stage in enumerate(stages):
        for node in stage.nodes:
            n_live[index : last_needed[node] + 1] += 1
    return int(n_live.max())
