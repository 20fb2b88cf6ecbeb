import literal
import numpy as np
import pytest
from numpy.testing import assert_allclose

import selftrain as st
from selftrain.learning.fitting.rounds import Batch, self_train
from selftrain.learning.rows.labelled import prepare_labelled

PROMISED = 1e-6
DESIGNS = [
    "wide",
    "square",
    "one spare row",
    "tall",
    "low rank",
    "ill-conditioned",
    "tall ill-conditioned",
    "lone level",
]


def design(kind, rng):
    """Labelled rows, labels, and two batches."""
    n, p = {"square": (12, 12), "one spare row": (12, 11), "tall": (24, 8)}.get(kind, (12, 20))
    n, p = (24, 8) if kind in ("tall ill-conditioned", "lone level") else (n, p)
    X = rng.normal(size=(n + 10, p))
    if kind == "low rank":
        X = X[:, :7] @ rng.normal(size=(7, p))
    if "ill" in kind:
        X = (
            X
            * np.geomspace(1, 1e-7 if n > p else 1e-11, p)
            @ np.linalg.qr(rng.normal(size=(p, p))).Q
        )
    if kind == "lone level":  # one row has leverage 1
        X[:n, 0] = np.arange(n) == 3
    return X[:n], X[:n, 1] + rng.normal(size=n), np.split(X[n:], 2)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=PROMISED * np.abs(expected).max())


@pytest.mark.parametrize("unit", [1, 1e30, 1e-30])
@pytest.mark.parametrize("smallest", [1, 1e-5], ids=["well conditioned", "ill conditioned"])
@pytest.mark.parametrize("n_rows", [70, 200], ids=["wide", "tall"])
def test_rough_criteria_keep_five_digits_and_the_same_coefficients(n_rows, smallest, unit, rng):
    mixing = np.geomspace(unit, unit * smallest, 90)[:, None] * rng.normal(size=(90, 90))
    X, *later = (rng.normal(size=(n, 90)) @ mixing for n in (40, n_rows, n_rows))
    rows = prepare_labelled(X, X[:, 0] / unit + rng.normal(size=40), fit_intercept=False)
    batches = [Batch(later[0], 0.0), Batch(later[1], 50 * unit**2, -0.5, rng.normal(size=n_rows))]
    exact, rough = (self_train(rows, np.zeros(1), batches, roughly=each) for each in (False, True))
    assert_close(rough.coefs, exact.coefs)
    assert_allclose(rough.surface.loo, exact.surface.loo, rtol=1e-5)
    assert_allclose(rough.surface.igcv, exact.surface.igcv, rtol=1e-5)
    labels = -0.5 * later[1] @ exact.coefs[0, 1] + batches[1].added_labels
    assert_close(rough.coefs[0, 2], literal.fit(later[1], labels, 50 * unit**2))


def test_known_fits():
    assert_allclose(st.minimum_norm_fit([[0.1, 0.2, 0.3], [0.3, 0.6, 0.9]], [1, 2]), [0.5, 1, 1.5])
    assert_allclose(st.project_onto_rows([[1, 0], [2, 0]], [1, 1]), [1, 0], atol=1e-15)
    X = np.array([[12, 0]], dtype=np.int8)
    assert_allclose(st.minimum_norm_fit(X, [12]), [1, 0])
    assert_allclose(st.SelfTrainingRegressor(0, fit_intercept=False).fit(X, [12]).coef_, [1, 0])


@pytest.mark.parametrize("ridge", [0, 1e-12, 0.1])
@pytest.mark.parametrize("shape", [(130, 200), (200, 130), (100, 100)])
@pytest.mark.parametrize("smallest", [1, 1e-3, 1e-4, 1e-7])
def test_ridge_fit_matches_the_pseudo_inverse(shape, smallest, ridge, rng):
    left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    X, y = left * np.geomspace(1, smallest, min(shape)) @ right, rng.normal(size=shape[0])
    assert_close(st.ridge_fit(X, y, ridge), literal.fit(X, y, len(y) * ridge))


@pytest.mark.parametrize("kind", DESIGNS)
@pytest.mark.parametrize(("ridge", "student_ridge"), [(0, 0), (1e-7, 0.2), (0.05, 0)])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("extras", ["", "weights", "weights and groups"])
def test_path_and_held_out_error_match_real_refits(
    kind, ridge, student_ridge, intercept, extras, rng
):
    X, y, batches = design(kind, rng)
    n = len(y)
    weights = rng.uniform(0.2, 3, n) if extras else np.ones(n)
    groups = rng.integers(n // 2, size=n) if "groups" in extras else np.arange(n)
    model = st.SelfTrainingRegressor(2, ridge, student_ridge, 5, intercept, shuffle=False)
    model.fit(X, y, weights, groups, unlabelled=np.vstack(batches))

    coefs, intercepts = literal.path(
        X, y, weights, batches, weights.sum() * ridge, student_ridge, intercept
    )
    for actual, expected in zip(model.coef_path_, coefs, strict=True):
        assert_close(actual, expected)
    assert_close(model.predict(X), X @ coefs[-1] + intercepts[-1])
    expected = literal.held_out_error(
        X, y, weights, groups, batches, ridge, student_ridge, intercept
    )
    assert_allclose(model.loo_path_, expected, rtol=PROMISED)


@pytest.mark.parametrize("kind", ["wide", "tall"])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_igcv_is_its_formula_with_students_as_scheduled(kind, intercept, ridge, rng):
    X, y, batches = design(kind, rng)
    n, p = X.shape
    model = st.SelfTrainingRegressor(2, ridge, 0.3, 5, intercept, shuffle=False).fit(
        X, y, unlabelled=batches
    )

    X, y = X - intercept * X.mean(axis=0), y - intercept * y.mean()
    C = literal.fit(X, np.eye(n), n * (ridge or 1e-8)).T  # near the limit, to about 1e-7
    corrected = (y - X @ C @ y) / (1 - np.trace(X @ C) / n - intercept / n)
    A, expected = np.eye(p), []
    for batch in [None, *batches]:
        if batch is not None:
            batch = batch - intercept * batch.mean(axis=0)
            A = np.linalg.solve(batch.T @ batch + 5 * 0.3 * np.eye(p), batch.T @ batch) @ A
        K = X @ A @ C
        expected.append(
            np.mean(((y - K @ y + np.trace(K) / n * corrected) * n / (n - intercept)) ** 2)
        )
    assert_allclose(model.igcv_path_, expected, rtol=1e-5)


def test_ridgeless_criteria_do_not_depend_on_units(rng):
    X, y, batches = design("wide", rng)
    fits = [
        st.SelfTrainingRegressor(2, batch_size=5, shuffle=False).fit(
            X * unit, y, unlabelled=np.vstack(batches) * unit
        )
        for unit in (1, 1e-8)
    ]
    assert_allclose(fits[0].igcv_path_, fits[1].igcv_path_)


@pytest.mark.parametrize("kind", ["wide", "tall", "ill-conditioned"])
@pytest.mark.parametrize("criterion", ["igcv", "loo"])
def test_the_surface_is_one_fit_for_each_ridge(kind, criterion, rng):
    X, y, batches = design(kind, rng)
    ridges, settings = [0, 0.01, 0.3, 5], {"n_rounds": 2, "batch_size": 5, "shuffle": False}
    tuned = st.SelfTrainingRegressorCV(criterion, ridges=ridges, **settings).fit(
        X, y, unlabelled=batches
    )
    singles = [
        st.SelfTrainingRegressor(ridge=ridge, **settings).fit(X, y, unlabelled=batches)
        for ridge in ridges
    ]
    errors = np.array([getattr(single, f"{criterion}_path_") for single in singles])
    assert_allclose(getattr(tuned.surface_, criterion), errors, rtol=PROMISED)
    ridge, round_ = np.unravel_index(errors.argmin(), errors.shape)
    assert (tuned.ridge_, tuned.n_rounds_) == (ridges[ridge], round_)
    assert_close(tuned.coef_, singles[ridge].coef_path_[round_])


def test_repeated_rows_are_held_out_together(rng):
    X, y, batches = design("wide", rng)
    rows = np.append(np.arange(12), [0, 0, 5, 7])
    X, y, groups = X[rows], y[rows] + rng.normal(size=16), np.append(np.arange(12), [0, 0, 5, 8])
    for given, joined in [(None, rows), (groups, np.where(groups == 8, 7, groups))]:
        model = st.SelfTrainingRegressor(2, batch_size=5, shuffle=False).fit(
            X, y, groups=given, unlabelled=batches
        )
        assert_allclose(
            model.loo_path_, literal.held_out_error(X, y, np.ones(16), joined, batches, 0, 0, True)
        )


def test_rows_that_are_equal_by_chance_are_not_repeats(rng):
    levels = rng.integers(6, size=200)
    model = st.SelfTrainingRegressorCV().fit(np.eye(6)[levels], levels + 0.1 * rng.normal(size=200))
    assert_allclose(model.error_.mse, 0.01, rtol=0.4)  # 4 standard errors


def test_copies_among_sparse_rows_are_still_found(rng):
    # Several rows are empty, so equal by chance.
    X, y = (
        1.0 * (rng.random((60, 1000)) < 0.002),
        rng.normal(size=60),
    )
    assert st.SelfTrainingRegressorCV().fit(np.tile(X, (2, 1)), np.tile(y, 2)).error_.n_groups == 60


def test_rounds_that_can_do_nothing_are_reported(rng):
    X, y, _ = design("tall", rng)
    with pytest.warns(UserWarning, match="spans all the features"):
        st.SelfTrainingRegressor(2, batch_size=20).fit(X, y, unlabelled=rng.normal(size=(40, 8)))
    with pytest.warns(UserWarning, match="no unlabelled rows"):
        assert len(st.SelfTrainingRegressor(2).fit(X, y).coef_path_) == 3
    with pytest.raises(ValueError, match="fill 1 of n_rounds=2"):
        st.SelfTrainingRegressor(2, batch_size=5).fit(X, y, unlabelled=X[:7])
