"""How one stage depends on the nodes before it: a new row of the fixed point's matrices.

Uses with the same covariance act together, and form a "kind". Axes in comments and subscripts:
k and l are kinds, u and v live nodes, a and b the stage's own nodes, and i directions.
"""

import numpy as np

from selftrain.checks import FloatArray
from selftrain.research.theory.directions import SharedDirections
from selftrain.research.theory.stages import Stage

_LEAST_SPARE = 1e-10  # nearer to a threshold than this, rounding error would reach the sixth digit


class History:
    """The residuals of a matrix's earlier uses, as weights on the nodes' errors and on noise."""

    def __init__(self, n_nodes: int, n_noises: int) -> None:
        self.nodes: list[int] = []  # the one that each residual pushes on
        self.on_nodes = np.zeros((0, n_nodes))
        self.on_noises = np.zeros((0, n_noises))

    def append(self, node: int, on_nodes: FloatArray, on_noises: FloatArray) -> None:
        self.nodes.append(node)
        self.on_nodes = np.vstack([self.on_nodes, on_nodes])
        self.on_noises = np.vstack([self.on_noises, on_noises])


class _Residual:
    """One use's residual: `scale` times the stage's own error, plus live nodes and noise."""

    def __init__(
        self, kind: int, size: float, gain: float, history: History, slots: dict[int, int]
    ) -> None:
        self.kind, self.size, self.gain, self.scale = kind, size, gain, gain / size
        self.history = history
        self.earlier = [slots[node] for node in history.nodes]
        self.earlier_on_live = history.on_nodes[:, list(slots)]
        self.on_live, self.on_noises = np.zeros(len(slots)), np.zeros(history.on_noises.shape[1])

    def remove_echo(self, echo: FloatArray) -> None:
        """Earlier residuals come back, by `echo` (v), through the nodes that they pushed on."""
        self.on_live -= echo[self.earlier] @ self.earlier_on_live
        self.on_noises -= echo[self.earlier] @ self.history.on_noises


class Coupling:
    """Construction solves equation (1). `propagate` is then (2), and `covariances` is (3)."""

    def __init__(
        self,
        stage: Stage,
        directions: SharedDirections,
        histories: dict[int, History],
        live: list[int],
        columns: list[int],
        responses: FloatArray,
    ) -> None:
        """`responses` has a row for each `live` node, and `columns` are their columns in it."""
        self._stage, self._live, self._columns, self._responses = stage, live, columns, responses
        self.has_misfit = False
        kinds = list(dict.fromkeys(use.covariance for use in stage.uses))
        ones = np.ones(len(directions.counts))
        variances = [directions.variances[kind] if kind else ones for kind in kinds]
        self._variances = np.array(variances)  # (k, i)
        self._mass = self._variances * directions.counts  # the variance that each entry stands for
        # Rows act on the stage's first node, its error. Features act on the second, its gradient.
        self._sides = [0 if kind else 1 for kind in kinds]

        slots = {node: slot for slot, node in enumerate(live)}
        self._residuals = []
        for use in stage.uses:
            residual = _Residual(
                kinds.index(use.covariance), use.size, use.gain, histories[use.matrix], slots
            )
            for node, weight in use.teachers.items():
                residual.on_live[slots[node]] -= residual.scale * weight
            for noise, weight in use.noises.items():
                residual.on_noises[noise] -= residual.scale * weight
            self._residuals.append(residual)

        pull = sum(
            use.gain * directions.variances[use.covariance] for use in stage.uses if use.covariance
        )
        self.own_response, self._lost = _own_response(np.asarray(pull), stage)
        self._prior = slots[stage.prior]
        self._prior_responses = responses[:, columns[self._prior]]
        by_kind = self.own_response[:, self._sides].swapaxes(0, 1)
        self._reach = by_kind * self._variances[:, None]  # (k, a, i)
        self._solve_residuals()

    def _solve_residuals(self) -> None:
        """A residual depends on the stage's response to earlier ones, which is linear in them."""
        n_kinds, n_live = len(self._sides), len(self._live)
        # (k, l, v, u): a push on v moves u, which moves the stage through kind l, as kind k sees.
        self._paths = self._sum_responses(
            self._mass[:, None] * self._reach[:, self._sides].swapaxes(0, 1)
        )
        self._memory = np.zeros((n_kinds, n_live, n_live))  # (k, v, u)
        direct = self._sum_responses(self._mass)
        for residual in self._residuals:
            residual.remove_echo(direct[residual.kind] @ residual.on_live)
            self._memory[residual.kind, residual.earlier] += (
                residual.gain * residual.earlier_on_live
            )

        if self._memory.any():
            through_prior = (self._mass * self._lost[self._sides]) @ self._prior_responses.T
            known = through_prior - np.einsum("klvu,lu->kv", self._paths, self._total_pushes())
            echoes = _solve_feedback(self._paths @ self._memory.mT, known)
            for residual in self._residuals:
                residual.remove_echo(residual.scale * echoes[residual.kind])
        self._pushes = self._total_pushes()

    def _sum_responses(self, weights: FloatArray) -> FloatArray:
        """Weights (..., i) give sums (..., v, u)."""
        sums = (self._responses @ weights.reshape(-1, weights.shape[-1]).T)[:, self._columns]
        return np.asarray(sums.transpose(2, 0, 1).reshape(*weights.shape[:-1], *sums.shape[:2]))

    def _total_pushes(self) -> FloatArray:
        pushes = np.zeros(self._memory.shape[:2])  # (k, u)
        for residual in self._residuals:
            pushes[residual.kind] += residual.size * residual.on_live
        return pushes

    def propagate(self, values: FloatArray) -> FloatArray:
        """What the stage inherits (a, ..., i) of anything linear in the live errors (u, ..., i)."""
        pushed = (self._pushes @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
        return self._inherit(values[self._prior], pushed)

    def propagate_responses(self) -> FloatArray:
        """The stage's response (a, v, i) to a push on each live node."""
        pushes = np.zeros((len(self._pushes), self._responses.shape[1]))
        pushes[:, self._columns] = self._pushes  # wider weights spare a copy of the responses
        return self._inherit(self._prior_responses, (pushes @ self._responses).swapaxes(0, 1))

    def _inherit(self, of_prior: FloatArray, pushed: FloatArray) -> FloatArray:
        return np.asarray(
            np.einsum("ai,...i->a...i", self._lost, of_prior)
            - np.einsum("kai,k...i->a...i", self._reach, pushed)
        )

    def covariances(
        self, means: FloatArray, live_means: FloatArray, live_covariances: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The stage's covariance with all earlier nodes (a, nodes, i), and with itself (a, b, i).

        Each is first found without the stage's own residuals, which then feed back.
        """
        live, sides = self._columns, self._sides
        among_live = (live_covariances @ self._mass.T)[:, live].transpose(2, 0, 1)
        # Adding the means turns the covariances into second moments (k, u, v).
        among_live = among_live + (self._mass[:, None] * live_means) @ live_means.T

        def moments_with_live(with_old: FloatArray) -> FloatArray:
            scatter = np.matvec(with_old[sides], self._mass)[:, live]
            return np.asarray(scatter + (self._mass * means[sides]) @ live_means.T)

        with_old = self.propagate(live_covariances)
        fresh = np.zeros(with_old.shape)  # of the stage's new scatter with the earlier nodes
        if self._memory.any():
            shared = self._residual_covariances(among_live, moments_with_live(with_old))
            fresh = np.einsum("kai,nki->ani", self._reach, shared @ self._responses.swapaxes(0, 1))
            with_old += fresh

        own = self.propagate(with_old[:, live].swapaxes(0, 1))
        own += self.propagate(fresh[:, live].swapaxes(0, 1)).swapaxes(0, 1)
        own_moments = np.vecdot(own[sides, sides] + np.square(means[sides]), self._mass)
        with_live = moments_with_live(with_old)
        misfits = []
        for each in self._residuals:
            squares = (
                each.on_live @ among_live[each.kind] @ each.on_live
                + each.scale**2 * own_moments[each.kind]
            )
            if len(self._residuals) == 1:
                misfits.append(self._lone_misfit(live_means, live_covariances, fresh[0, live]))
            else:
                misfits.append(squares + 2 * each.scale * (each.on_live @ with_live[each.kind]))
            if sides[each.kind] == 0 and (each.on_noises.any() or misfits[-1] > 1e-12 * squares):
                self.has_misfit = True
        variances = self._residual_variances(misfits)
        own += np.einsum("k,kai,bki->abi", variances, self._reach, self.own_response[:, sides])
        return with_old, own

    def _residual_covariances(self, among_live: FloatArray, with_live: FloatArray) -> FloatArray:
        """Of each kind's residuals with those that push on each live node, over all rows (k, v)."""
        known = np.zeros(with_live.shape)
        for each in self._residuals:
            moments = each.on_live @ among_live[each.kind] + each.scale * with_live[each.kind]
            covariances = each.earlier_on_live @ moments + each.history.on_noises @ each.on_noises
            known[each.kind, each.earlier] += each.size * covariances
        return _solve_feedback(self._memory[:, None] @ self._paths.mT, known)

    def _lone_misfit(
        self, live_means: FloatArray, live_covariances: FloatArray, fresh: FloatArray
    ) -> float:
        """The mean square of what a stage with one use fails to copy from its labels.

        That is the share `lost` of them. Written so, it cannot cancel, however steep the spectrum.
        """
        (each,), (mass,), (lost,) = self._residuals, self._mass, self._lost
        copied = each.on_live.copy()
        copied[self._prior] += each.scale
        squared = mass * lost * lost
        scatter = copied @ (live_covariances @ squared)[:, self._columns] @ copied
        echo = 2 * each.scale * (mass * lost) @ (copied @ fresh)
        return float(squared @ np.square(copied @ live_means) + scatter + echo)

    def _residual_variances(self, misfits: list[float]) -> FloatArray:
        """Of each kind's residuals, summed over rows: (k,)."""
        known, squared_gains = np.zeros((2, len(self._sides)))
        for each, misfit in zip(self._residuals, misfits, strict=True):
            known[each.kind] += each.size * (misfit + each.on_noises @ each.on_noises)
            squared_gains[each.kind] += each.gain * each.scale
        responses = self.own_response[self._sides][:, self._sides]
        spreads = np.einsum(
            "kli,lki->kl", self._mass[:, None] * responses, self._reach[:, self._sides]
        )
        feedback = squared_gains[:, None] * spreads
        if np.abs(np.linalg.eigvals(feedback)).max() > 1 - _LEAST_SPARE:
            raise ValueError(
                "A fit is within rounding error of the interpolation threshold, where the theory "
                "gives no number. Add more ridge, or change n_samples."
            )
        return np.asarray(np.linalg.solve(np.eye(len(known)) - feedback, known))

    def record(self) -> None:
        """Add the stage's residuals to the histories of their matrices."""
        for each in self._residuals:
            node = self._stage.nodes[self._sides[each.kind]]
            on_nodes = np.zeros(each.history.on_nodes.shape[1])
            on_nodes[self._live], on_nodes[node] = each.on_live, each.scale
            each.history.append(node, on_nodes, each.on_noises)


def _own_response(pull: FloatArray, stage: Stage) -> tuple[FloatArray, FloatArray]:
    """The stage's response to a push on its own equations (a, b, i), and to its prior (a, i)."""
    active = np.isfinite(stage.ridge)
    response = 1 / (stage.ridge + pull)
    lost = np.multiply(stage.ridge, response, out=np.ones(len(response)), where=active)
    if len(stage.nodes) == 1:
        return response[None, None], lost[None]
    kept = pull * response
    # Along a pinned direction, the gradient takes up the whole of any push from the features.
    to_features = np.where(stage.pinned, 0.0, lost), np.where(stage.pinned, 1.0, kept)
    own = np.array([[response, to_features[0]], [-response, to_features[1]]])
    return own, np.array([lost, kept])


def _solve_feedback(feedback: FloatArray, known: FloatArray) -> FloatArray:
    """Solve ``x[k, v] = known[k, v] + sum(feedback[k, l, v, u] x[l, u])``."""
    matrix = np.eye(known.size) - feedback.swapaxes(1, 2).reshape(known.size, known.size)
    return np.asarray(np.linalg.solve(matrix, known.ravel()).reshape(known.shape))
