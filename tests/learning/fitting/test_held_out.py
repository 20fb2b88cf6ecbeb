"""The held-out residuals, against an oracle that refits and re-tunes without each group."""

import made_up
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax

import selftrain as st
from selftrain.learning.fitting import stacking
from selftrain.learning.fitting.members import fit_view
from selftrain.learning.fitting.penalties import PENALTIES
from selftrain.learning.fitting.promoted import fit_promoted
from selftrain.learning.rows import labelled
from selftrain.learning.rows.labelled import prepare_labelled
from selftrain.learning.rows.pool import Pool
from selftrain.learning.views.scaled import filtered_views, original_coef
from selftrain.learning.views.view import View

VIEW = View("plain", kernels=("linear", "smooth", "local"))
SELF_TUNING = [st.FewLabelRegressor, st.SelfTrainingRegressorCV]


def kernel(name, X):
    if name == "linear":
        return X @ X.T
    r = np.sqrt(
        3
        * cdist(X, X, "sqeuclidean")
        / np.median(pdist(X, "sqeuclidean"))
        / {"smooth": 32, "local": 2}[name]
    )
    return (1 + r) * np.exp(-r)


def generalised_fit(K, free, y, noises):
    """The free coefficients, the weights on the kernel, and the restricted log likelihood."""
    inverse = np.linalg.inv(K + np.diag(noises))
    information = free.T @ inverse @ free
    coef = np.linalg.solve(information, free.T @ inverse @ y)
    dual = inverse @ (y - free @ coef)
    log_dets = np.linalg.slogdet(information).logabsdet - np.linalg.slogdet(inverse).logabsdet
    return (
        coef,
        dual,
        -0.5 * ((len(y) - free.shape[1]) * np.log(dual @ (y - free @ coef)) + log_dets),
    )


def literal_member(K, rows, train):
    """Every row's prediction from the `train` rows: fits for each penalty, averaged by the group means' evidence."""
    centring = np.eye(len(K)) - rows.weights / rows.weights.sum()
    penalties = rows.weights @ (centring @ K @ centring.T).diagonal() * PENALTIES
    free = np.column_stack([np.ones(len(K)), rows.covariates])
    members = (np.unique(rows.groups[train])[:, None] == rows.groups) * rows.weights
    means = members / members.sum(axis=1, keepdims=True)
    predictions, evidence = [], []
    for penalty in penalties:
        coef, dual, _ = generalised_fit(
            K[train][:, train], free[train], rows.y[train], penalty / rows.weights[train]
        )
        predictions.append(free @ coef + K[:, train] @ dual)
        evidence.append(
            generalised_fit(
                means @ K @ means.T, means @ free, means @ rows.y, penalty / members.sum(1)
            )[2]
        )
    return softmax(np.array(evidence) / 3) @ predictions


@pytest.mark.parametrize("n_features", [4, 40], ids=["tall", "wide"])
@pytest.mark.parametrize("n_covariates", [0, 2])
@pytest.mark.parametrize("sizes", [[1] * 16, [1, 2, 3, 1, 2, 3, 1, 2, 1]], ids=["rows", "groups"])
def test_each_member_equals_a_literal_refit(sizes, n_covariates, n_features, rng):
    X, covariates = rng.normal(size=(16, n_features)), rng.normal(size=(16, n_covariates))
    y = X[:, :4].sum(axis=1) + 3 * covariates.sum(axis=1) + rng.normal(size=16)
    groups, weights = np.repeat(np.arange(len(sizes)), sizes), rng.uniform(0.5, 2, size=16)
    rows = prepare_labelled(
        X, y, fit_intercept=True, weights=weights, groups=groups, covariates=covariates
    )
    for member, held_out, _ in fit_view(VIEW, [rows], with_logs=False)[0]:
        K = kernel(member.kernel, rows.X)
        by_group = {
            group: literal_member(K, rows, rows.groups != group) for group in set(rows.groups)
        }
        # The least penalty leaves the oracle's inverses about five digits.
        assert_allclose(
            held_out, [by_group[group][row] for row, group in enumerate(rows.groups)], atol=1e-4
        )
        fitted = member.predict(rows.X if member.kernel == "linear" else K, rows.covariates)
        assert_allclose(fitted, literal_member(K, rows, np.ones(16, dtype=bool)), atol=1e-4)


def test_stacking_weights_are_chosen_without_the_held_out_rows(rng):
    X, y = made_up.curved(rng, 30)
    rows = prepare_labelled(X, y + X[:, 0] + 0.3 * rng.normal(size=30), fit_intercept=True)
    candidates = fit_view(VIEW, [rows], with_logs=False)[0]
    predictions = np.column_stack([each.held_out for each in candidates])

    def weights(train, evidence):
        residuals = (rows.y[:, None] - predictions)[train]
        pull = 0.5 * 3 / 30 * np.square(residuals).sum(axis=0).min()
        best = minimize(
            lambda w: np.square(residuals @ w).sum() + pull * w @ w,
            np.ones(3) / 3,
            bounds=[(0, 1)] * 3,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            tol=1e-14,
        ).x
        losses = np.square(residuals).sum(axis=0)
        by_evidence = (
            0.3 * softmax(np.array(evidence) / 3) * np.minimum(2.5 * losses.min() / losses, 1) ** 2
        )
        kept = np.maximum((1 - by_evidence.sum()) * best + by_evidence - 0.005, 0)
        return kept / kept.sum()

    found = stacking.stack(rows, candidates, use_evidence=True)
    folds = rows.groups % 10
    expected = [
        predictions[row]
        @ weights(folds != folds[row], [each.evidence.without[row] for each in candidates])
        for row in range(30)
    ]
    assert_allclose(found.held_out, expected, atol=1e-6)  # the optimiser's precision
    assert_allclose(
        found.weights, weights(slice(None), [each.evidence.whole for each in candidates]), atol=1e-6
    )


def test_promoted_columns_are_chosen_without_the_held_out_label(rng):
    X, y = made_up.markers(rng, 40, 60)
    changed = y + 5 * (np.arange(40) == 7)
    before, after = (
        fit_promoted(VIEW, [prepare_labelled(X, labels, fit_intercept=True)], ("linear",))[0][
            0
        ].held_out
        for labels in (y, changed)
    )
    assert after[7] == pytest.approx(before[7], abs=1e-8)
    assert np.abs(after - before).max() > 0.1


@pytest.mark.parametrize("estimator", SELF_TUNING)
@pytest.mark.parametrize(
    ("n_groups", "allowed"), [(12, 0.02), (30, 0.1)], ids=["refitted", "by formula"]
)
def test_residuals_match_refits_of_the_whole_estimator(estimator, n_groups, allowed, rng):
    X = rng.normal(size=(200, 8)) * np.arange(1, 9)
    y, groups = (
        made_up.hide(X[:, :4].sum(axis=1) + 3 * rng.normal(size=200), 2 * n_groups),
        np.arange(200) // 2,
    )
    residuals = estimator().fit(X, y, groups=groups).error_.residuals
    refitted = np.concatenate(
        [
            y[held] - estimator().fit(X, np.where(held, np.nan, y), groups=groups).predict(X[held])
            for held in groups == np.arange(n_groups)[:, None]
        ]
    )
    # Penalty grids and kernel widths, which see no label, move a little with the rows. With many groups the
    # stack's weights come from ten folds of residuals, where a refit would recompute those residuals.
    assert np.std(residuals - refitted) < allowed * np.std(refitted)


@pytest.mark.parametrize("estimator", SELF_TUNING)
def test_errors_and_measures_follow_their_formulas(estimator, rng):
    X, y = made_up.curved(rng, 90)
    y = made_up.hide(y + X[:, 0], 60)
    error = estimator().fit(X, y, groups=np.arange(90) // 2).error_
    by_group, labels = np.square(error.residuals).reshape(30, 2).mean(axis=1), y[:60]
    assert_allclose(
        [error.mse, error.standard_error], [by_group.mean(), by_group.std(ddof=1) / np.sqrt(30)]
    )

    model, rmse = error.measures["model"], np.sqrt(error.mse)
    assert_allclose(
        [model.rmse, model.rmse_standard_error], [rmse, error.standard_error / 2 / rmse]
    )
    assert_allclose([model.r2, model.rpd], [1 - error.mse / labels.var(), labels.std() / rmse])
    assert_allclose(model.bias, -error.residuals.mean())
    others = (labels.sum() - labels.reshape(30, 2).sum(axis=1).repeat(2)) / 58
    assert_allclose(error.measures["mean"].mse, made_up.mse(others, labels))

    alone = estimator().fit(X[:60], labels, groups=np.arange(60) // 2).error_
    gains = np.square(alone.residuals).reshape(30, 2).mean(axis=1) - by_group
    assert_allclose(
        [error.gain, error.gain_standard_error], [gains.mean(), gains.std(ddof=1) / np.sqrt(30)]
    )


def test_the_low_rank_form_predicts_as_the_exact_one(monkeypatch, rng):
    X, y = made_up.curved(rng, 700)
    exact = st.FewLabelRegressor().fit(X[:300], y[:300])
    monkeypatch.setattr(labelled, "MAX_REFERENCE_ROWS", 80)
    low_rank = st.FewLabelRegressor().fit(X[:300], y[:300])
    assert len(low_rank._model.targets[0].predictor.reference.rows) == 80
    assert (
        made_up.mse(low_rank.predict(X[300:]), exact.predict(X[300:])) < 0.25 * 0.05**2
    )  # well within the noise
    assert low_rank.error_.mse == pytest.approx(exact.error_.mse, rel=0.1)


def test_evidence_on_the_log_scale_is_a_density_of_the_labels(rng):
    X, y = made_up.skewed(rng, 60)

    def advantage(labels):
        plain, logs = fit_view(
            View("plain"), [prepare_labelled(X, labels, fit_intercept=True)], with_logs=True
        )[0]
        return np.append(
            logs.evidence.without - plain.evidence.without,
            logs.evidence.whole - plain.evidence.whole,
        )

    assert_allclose(advantage(1000 * y), advantage(y))


def test_a_filter_learnt_from_the_labelled_rows_does_not_flatter_them(rng):
    problem, ratios = st.Problem.spiked(1000, [150], [0.3]), []
    for _ in range(10):
        X = problem.covariance.sample(110, rng)
        rows = prepare_labelled(
            X[:100], X[:100] @ problem.coef + 0.3 * rng.normal(size=100), fit_intercept=True
        )
        (view,) = filtered_views([View("plain")], Pool([X], X[0], borrowed=True), rows.X)[0]
        ((member, held_out, _),) = fit_view(view, [rows], with_logs=False)[0]
        true = 0.3**2 + problem.risk(original_coef(view, member.coef)) + member.intercept**2
        ratios.append(made_up.mse(held_out, rows.y) / true)
    assert np.mean(ratios) > 0.9  # a trial's own spread is 0.08, so this is four standard errors
