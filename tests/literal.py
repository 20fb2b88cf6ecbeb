"""The algorithm, written slowly and literally, with nothing from selftrain."""

import numpy as np
from scipy.special import exprel


def fit(X, y, penalty):
    """Ridge as least squares on extra rows, by the pseudo-inverse. Works on stacks of designs."""
    p = X.shape[-1]
    if np.any(penalty):
        X = np.concatenate(
            [X, np.broadcast_to(np.sqrt(penalty) * np.eye(p), (*X.shape[:-2], p, p))], axis=-2
        )
        y = np.concatenate([y, np.zeros((*y.shape[:-1], p))], axis=-1)
    return np.matvec(np.linalg.pinv(X, rtol=1e-13), y)


def flow(X, y, penalty, time):
    """Gradient flow from 0 on half of ``|y - Xb|^2 + penalty |b|^2``, in its eigenbasis."""
    curvatures, vectors = np.linalg.eigh(X.mT @ X + penalty * np.eye(X.shape[-1]))
    gains = time * exprel(-time * curvatures)  # (1 - exp(-time x)) / x
    return np.matvec(vectors, gains * np.vecmat(np.vecmat(y, X), vectors))


def root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.where(values > 1e-14 * values.max(), values, 0)) @ vectors.T


def risks(test, coef, noise, sizes, ridges, trains, label_noises, weights, n_trials, rng):
    estimates, history = np.zeros((n_trials, len(coef))), []
    for round_, (n, ridge, train) in enumerate(zip(sizes, ridges, trains, strict=True)):
        label_noise, weight = label_noises[round_], weights[round_]
        X = rng.normal(size=(n_trials, n, len(coef))) @ root(train)
        real = X @ coef + noise * rng.normal(size=(n_trials, n))
        pseudo = np.matvec(X, estimates) + label_noise * rng.normal(size=(n_trials, n))
        estimates = fit(X, weight * real + (1 - weight) * pseudo if round_ else real, n * ridge)
        history.append(np.vecdot((estimates - coef) @ test, estimates - coef))
    return np.array(history).T


def estimates_of_rounds(problem, schedule, n_trials, rng):
    """Each round's coefficients, (trials, rounds, p). It reads the attributes and nothing more."""
    p, n_rounds = problem.n_features, schedule.n_rounds
    sizes, ridges, trains, hard = (
        np.broadcast_to(getattr(schedule, name), n_rounds + 1)
        for name in ("n_samples", "ridge", "covariance", "hard_labels")
    )
    label_noises = [0, *np.broadcast_to(schedule.label_noise_std, n_rounds)]
    weights = [1, *np.broadcast_to(schedule.real_weight, n_rounds)]
    history = [np.zeros((n_trials, p))]
    for t, n in enumerate(sizes):
        matrix = (trains[t] or problem.covariance).multiply(np.eye(p))
        X = rng.normal(size=(n_trials, n, p)) @ root(matrix)
        real = X @ problem.coef + problem.noise_std * rng.normal(size=(n_trials, n))
        pseudo = np.matvec(X, history[-1]) + label_noises[t] * rng.normal(size=(n_trials, n))
        y = weights[t] * real + (1 - weights[t]) * pseudo
        history.append(fit(X, np.sign(y) if hard[t] else y, n * ridges[t]))
    return np.stack(history[1:], axis=1)


def error_rates(problem, estimates):
    """The angle between the whitened estimates and the whitened truth, over pi."""
    whiten = root(problem.covariance.multiply(np.eye(problem.n_features)))
    whitened, truth = estimates @ whiten, problem.coef @ whiten
    cosines = whitened @ truth / np.linalg.norm(whitened, axis=-1) / np.linalg.norm(truth)
    return np.arccos(np.clip(cosines, -1, 1)) / np.pi


def path(X, y, weights, batches, penalty, student_ridge, intercept):
    """Each round's coefficients and intercept."""
    x_mean = np.average(X, axis=0, weights=weights) * intercept
    y_mean = np.average(y, weights=weights) * intercept
    coefs = [
        fit((X - x_mean) * np.sqrt(weights)[:, None], (y - y_mean) * np.sqrt(weights), penalty)
    ]
    for batch in batches:
        centred = batch - batch.mean(axis=0) * intercept
        coefs.append(fit(centred, centred @ coefs[-1], len(batch) * student_ridge))
    return np.array(coefs), y_mean - np.array(coefs) @ x_mean


def held_out_error(X, y, weights, groups, batches, ridge, student_ridge, intercept):
    total = 0
    for group in np.unique(groups):
        held = groups == group
        coefs, intercepts = path(
            X[~held],
            y[~held],
            weights[~held],
            batches,
            weights.sum() * ridge,
            student_ridge,
            intercept,
        )
        total += weights[held] @ (y[held, None] - X[held] @ coefs.T - intercepts) ** 2
    return total / weights.sum()


def estimates_of_fits(problem, fits, n_trials, rng):
    """Each listed fit's coefficients, (trials, fits, p). It reads attributes and nothing more."""
    p, drawn = problem.n_features, {}

    def once(key, make):
        if key not in drawn:
            drawn[key] = make()
        return drawn[key]

    def rows_of(rows):
        matrix = (rows.covariance or problem.covariance).multiply(np.eye(p))
        return once(rows, lambda: rng.normal(size=(n_trials, rows.n_samples, p)) @ root(matrix))

    def labels_of(rows, labelling):
        coef = problem.coef if labelling.teacher is None else estimate(labelling.teacher)
        std = problem.noise_std if labelling.noise_std is None else labelling.noise_std
        noise = once(labelling, lambda: rng.normal(size=(n_trials, rows.n_samples)))
        return np.matvec(rows_of(rows), coef) + std * noise

    def solve(each):
        X = np.concatenate([rows_of(batch.rows) for batch in each.batches], axis=1)
        y = np.hstack(
            [sum(w * labels_of(b.rows, key) for key, w in b.weights.items()) for b in each.batches]
        )
        weights = np.repeat(each.weights, [batch.rows.n_samples for batch in each.batches])
        start = np.zeros(p) if each.toward is None else estimate(each.toward)
        roots = np.sqrt(weights / weights.sum())
        X, y = X * roots[:, None], (y - np.matvec(X, start)) * roots
        minimise = fit if each.time is None else lambda *given: flow(*given, each.time)
        if each.features:
            m = each.features.n_features
            F = once(each.features, lambda: rng.normal(size=(n_trials, m, p)) / np.sqrt(m))
            return start + np.vecmat(minimise(X @ F.mT, y, each.ridge), F)
        shown = np.isfinite(np.broadcast_to(each.ridge, p))
        return start + minimise(X * shown, y, np.where(shown, each.ridge, 0))

    def estimate(each):
        if isinstance(each, np.ndarray):
            return each
        if hasattr(each, "batches"):
            return once(each, lambda: solve(each))
        return sum(weight * estimate(term) for term, weight in each.weights.items())

    return np.stack([estimate(each) for each in fits], axis=1)


def fixed_point(problem, fits, least_ridge=0.0):
    """The cross-risks by plain iteration of the equations in docs/fixed-point.md.

    Covariances must be diagonal, and teachers must be listed before their students.
    """
    p, beta = problem.n_features, problem.coef
    labellings = list(
        dict.fromkeys(key for each in fits for batch in each.batches for key in batch.weights)
    )
    vectors = [key for key in labellings if not hasattr(key.teacher, "batches")]
    names = [*vectors, *fits, *(("inner", each) for each in fits if each.features)]
    node, T = {name: index for index, name in enumerate(names)}, len(names)
    Lam, j, L, E = np.zeros((p, T, T)), np.zeros((p, T)), {}, {}
    for key in vectors:
        Lam[:, node[key], node[key]], j[:, node[key]] = (
            1,
            beta if key.teacher is None else key.teacher,
        )
    for each in fits:
        b, v = node[each], node.get(("inner", each), node[each])
        Lam[:, b, b] = 1
        Lam[:, v, v] = np.clip(each.ridge, least_ridge, 1e12)
        if each.features:
            L.setdefault(each.features, np.zeros((T, T)))[b, v] = -1 / each.features.n_features
            E.setdefault(each.features, np.zeros((T, 1)))
        w = 1 / sum(batch.rows.n_samples for batch in each.batches)
        for batch in each.batches:
            L.setdefault(batch.rows, np.zeros((T, T)))[v, b] += w
            noise = E.setdefault(batch.rows, np.zeros((T, len(labellings))))
            for key, c in batch.weights.items():
                L[batch.rows][v, node[key if key in vectors else key.teacher]] -= w * c
                std = problem.noise_std if key.noise_std is None else key.noise_std
                noise[v, labellings.index(key)] += w * c * std
    n = np.array([getattr(a, "n_samples", None) or a.n_features for a in L])
    s = np.array(
        [
            (a.covariance or problem.covariance).eigenvalues if hasattr(a, "n_samples") else [1] * p
            for a in L
        ]
    )
    N, L = np.array([E[a] @ E[a].T for a in L]), np.array(list(L.values()))

    def settle(update, value):
        for _ in range(20_000):
            previous, value = value, update(value)
            if np.abs(value - previous).max() <= 1e-11 * np.abs(value).max():
                return value
        raise AssertionError("The plain iteration did not converge.")

    def gains(G):
        return np.linalg.inv(np.eye(T) + L @ np.tensordot(s, G, 1))

    G = settle(
        lambda G: np.linalg.inv(Lam + np.tensordot(s.T * n, gains(G) @ L, 1)), np.zeros((p, T, T))
    )
    K, m = gains(G), np.matvec(G, j)

    def variances(V):
        D = K @ (N + L @ np.tensordot(s, m[:, :, None] * m[:, None] + V, 1) @ L.mT) @ K.mT
        return G @ np.tensordot(s.T * n, D, 1) @ G.mT

    errors = m - beta[:, None]
    moments = errors[:, :, None] * errors[:, None] + settle(variances, np.zeros((p, T, T)))
    listed = [node[each] for each in fits]
    return np.tensordot(problem.covariance.eigenvalues, moments, 1)[np.ix_(listed, listed)]
