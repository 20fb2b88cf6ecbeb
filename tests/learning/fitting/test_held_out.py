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
from selftrain.learning.fitting.members import fit_space, responses
from selftrain.learning.fitting.penalties import PENALTIES
from selftrain.learning.fitting.promoted import choose_columns, fit_promoted
from selftrain.learning.fitting.regression import Records
from selftrain.learning.fitting.space import Enlarged, Space
from selftrain.learning.rows import labelled
from selftrain.learning.rows.labelled import prepare_labelled
from selftrain.learning.rows.pool import Pool
from selftrain.learning.views.scaled import find_directions
from selftrain.learning.views.view import Scale, View

VIEW = View("plain", kernels=("linear", "smooth", "local"))
SELF_TUNING = [st.FewLabelRegressor, st.SelfTrainingRegressorCV]


def space_of(view, rows):
    return Space(view, rows.distinct, rows.X - rows.X.mean(axis=0))


def fit_in(space, rows, with_logs=False):
    found = fit_space(space, Records.of(rows), responses([rows], with_logs=with_logs))
    return [candidate for _, candidate in found]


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
    """Every row's prediction from the `train` rows, averaged by the group means' evidence."""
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
    for member, _, held_out, _ in fit_in(space_of(VIEW, rows), rows):
        X = rows.X - rows.X.mean(axis=0)
        K = kernel(member.kernel, X)
        by_group = {
            group: literal_member(K, rows, rows.groups != group) for group in set(rows.groups)
        }
        # The least penalty leaves the oracle's inverses about five digits.
        assert_allclose(
            held_out, [by_group[group][row] for row, group in enumerate(rows.groups)], atol=1e-4
        )
        fitted = member.predict(X if member.on_features else K, rows.covariates, None)
        assert_allclose(fitted, literal_member(K, rows, np.ones(16, dtype=bool)), atol=1e-4)


@pytest.mark.parametrize("n_features", [4, 40], ids=["tall", "wide"])
@pytest.mark.parametrize(("n_lines", "in_family"), [(12, 1), (20, 2), (60, 1)])
def test_records_that_share_their_features_equal_a_literal_refit(
    n_lines, in_family, n_features, rng
):
    lines, trials = np.nonzero(rng.random((n_lines, 3)) < [1, 0.8, 0.5])
    features, covariates = rng.normal(size=(n_lines, n_features)), np.eye(3)[trials, 1:]
    # The first line holds most of what is known of this covariate, so its solve is the direct one.
    covariates = np.column_stack([covariates, rng.normal(size=len(lines)) * np.where(lines, 1, 40)])
    y = features[lines, :4].sum(axis=1) + 5 * trials + rng.normal(size=len(lines))
    rows = prepare_labelled(
        features[lines],
        y,
        fit_intercept=True,
        weights=rng.uniform(0.5, 2, size=len(y)),
        groups=lines // in_family,
        covariates=covariates,
    )
    assert len(rows.X) == n_lines < len(rows.y)
    ((member, _, held_out, _),) = fit_in(space_of(View("plain"), rows), rows)
    X = rows.X - rows.X.mean(axis=0)
    K = kernel("linear", X[rows.X_index])
    for group in {0, 1, rows.groups[0]}:
        held = rows.groups == group
        # The least penalty leaves the oracle's inverses about four digits.
        assert_allclose(held_out[held], literal_member(K, rows, ~held)[held], atol=1e-3)
    fitted = member.predict(
        (X if member.on_features else X @ X.T)[rows.X_index], rows.covariates, None
    )
    assert_allclose(fitted, literal_member(K, rows, rows.groups >= 0), atol=1e-3)


@pytest.mark.parametrize("n_features", [6, 40], ids=["tall", "wide"])
@pytest.mark.parametrize("size", [1, 2], ids=["rows", "groups"])
def test_a_low_rank_update_equals_a_new_decomposition(size, n_features, rng):
    X, scales = rng.normal(size=(20, n_features)), np.ones(n_features)
    scales[[1, 4]] = 8, 2
    y, covariates = 3 * X[:, 1] + rng.normal(size=20), rng.normal(size=(20, 1))
    rows = prepare_labelled(
        X, y, fit_intercept=True, groups=np.arange(20) // size, covariates=covariates
    )
    updated = fit_in(Enlarged("big", space_of(VIEW, rows), scales, VIEW.kernels), rows)
    anew = fit_in(space_of(View("big", (Scale(scales),), VIEW.kernels), rows), rows)
    for one, other in zip(updated, anew, strict=True):
        assert_allclose(one.held_out, other.held_out, atol=1e-6)  # The least penalty costs digits.
        assert_allclose(one.member.coef, other.member.coef, rtol=1e-4, atol=1e-6)
        assert_allclose(one.member.intercept, other.member.intercept, atol=1e-6)
        assert_allclose(one.evidence.without, other.evidence.without, atol=1e-5)


def test_stacking_weights_are_chosen_without_the_held_out_rows(rng):
    X, y = made_up.curved(rng, 30)
    rows = prepare_labelled(X, y + X[:, 0] + 0.3 * rng.normal(size=30), fit_intercept=True)
    candidates = fit_in(space_of(VIEW, rows), rows)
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
            0.4 * softmax(np.array(evidence) / 3) * np.minimum(2.5 * losses.min() / losses, 1) ** 2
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

    def held_out(labels):
        rows = prepare_labelled(X, labels, fit_intercept=True)
        space = space_of(View("plain"), rows)
        chosen = choose_columns(space, [rows])
        return fit_promoted(space, Records.of(rows), [rows], chosen, ("linear",), 1)[0][0].held_out

    before, after = held_out(y), held_out(changed)
    assert after[7] == pytest.approx(before[7], abs=1e-8)
    assert np.abs(after - before).max() > 0.1


@pytest.mark.parametrize("estimator", SELF_TUNING)
@pytest.mark.parametrize(("n_groups", "allowed"), [(12, 0.03), (30, 0.1)], ids=["refit", "formula"])
def test_residuals_match_refits_of_the_whole_estimator(estimator, n_groups, allowed, rng):
    X, groups = rng.normal(size=(2 * n_groups, 8)) * np.arange(1, 9), np.arange(2 * n_groups) // 2
    y = X[:, :4].sum(axis=1) + 3 * rng.normal(size=len(X))
    residuals = estimator().fit(X, y, groups=groups).error_.residuals
    refitted = np.concatenate(
        [
            y[held] - estimator().fit(X[~held], y[~held], groups=groups[~held]).predict(X[held])
            for held in groups == np.arange(n_groups)[:, None]
        ]
    )
    # Scales, penalty grids and kernel widths, which see no label, move a little with the rows. With
    # many groups the weights come from ten folds of residuals, which a refit would work out anew.
    # A column that barely pays its price may be promoted in only one of the two, hence the median.
    assert np.median(np.abs(residuals - refitted)) < allowed * np.median(np.abs(refitted))


@pytest.mark.parametrize("estimator", SELF_TUNING)
def test_with_few_groups_the_weights_never_see_the_held_out_labels(estimator, rng):
    X, groups = rng.normal(size=(24, 30)) * np.arange(1, 31), np.arange(24) // 2
    y = X.sum(axis=1) / 100 + rng.normal(size=24)
    before, after = (
        estimator().fit(X, labels, groups=groups).held_out_predictions_
        for labels in (y, y + (groups == 0))
    )
    # A member's doubt rests on its typical penalty, which all labels choose. Nothing else may move.
    allowed = 1e-9 if estimator is st.SelfTrainingRegressorCV else 0.01
    assert_allclose(after[:2], before[:2], atol=allowed)
    assert np.abs(after - before).max() > 0.05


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
    assert len(low_rank._model.predictors[0].reference.features) == 80
    assert (
        made_up.mse(low_rank.predict(X[300:]), exact.predict(X[300:])) < 0.25 * 0.05**2
    )  # well within the noise
    assert low_rank.error_.mse == pytest.approx(exact.error_.mse, rel=0.1)


def test_evidence_on_the_log_scale_is_a_density_of_the_labels(rng):
    X, y = made_up.skewed(rng, 60)

    def advantage(labels):
        rows = prepare_labelled(X, labels, fit_intercept=True)
        plain, logs = fit_in(space_of(View("plain"), rows), rows, with_logs=True)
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
        (view,) = find_directions([View("plain")], Pool.of(X), rows.X)[0].self_trained()
        ((member, space, held_out, _),) = fit_in(space_of(view, rows), rows)
        coef = view.pull_back(space.sum_of_rows(member.coef))
        true = 0.3**2 + problem.risk(coef) + (member.intercept - rows.X.mean(axis=0) @ coef) ** 2
        ratios.append(made_up.mse(held_out, rows.y) / true)
    assert np.mean(ratios) > 0.9  # a trial's own spread is 0.08, so this is four standard errors
