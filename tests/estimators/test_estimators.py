import pickle
import tracemalloc

import dask.array as da
import literal
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import selftrain as st
from selftrain.learning.rows.pool import Pool
from selftrain.learning.rows.sample import Sample

CV = st.SelfTrainingRegressorCV
SELF_TUNING = [st.FewLabelRegressor(), CV(), CV("loo", batch_size=20, shuffle=False)]
ROUNDING = {"rtol": 0, "atol": 1e-6}  # on predictions of order 1


@pytest.fixture
def data(rng):
    """Small integers with one strong direction; the first 30 of 200 rows are labelled."""
    factor = rng.normal(size=200)
    X = np.round(rng.normal(size=(200, 50)) + 2 * np.outer(factor, rng.normal(size=50)))
    return X, np.where(np.arange(200) < 30, factor + 0.3 * rng.normal(size=200), np.nan)


@pytest.mark.filterwarnings("ignore:There are no unlabelled rows")
@parametrize_with_checks(
    [st.SelfTrainingRegressor(), st.FewLabelRegressor(), CV(), CV("loo"), CV("igcv")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def spiked_trial(spike, signal_axis, rng):
    axes = np.linalg.qr(rng.normal(size=(200, 2))).Q
    problem = st.Problem(st.Covariance.spiked(200, [spike], axes[:, :1]), axes[:, signal_axis])
    X, pool = np.split(problem.covariance.sample(2100, rng), [100])
    y = X @ problem.coef + rng.normal(size=100)
    ridge = RidgeCV(X.var(axis=0).sum() * np.logspace(-7, 2, 28)).fit(X, y)
    model, alone = CV().fit(X, y, unlabelled=pool), CV().fit(X, y)
    risk, alone_risk, ridge_risk = (
        problem.risk(fit.coef_) + fit.intercept_**2 for fit in (model, alone, ridge)
    )
    X_test = problem.covariance.sample(500, rng)
    lower, upper = model.predict_interval(X_test).T - (X_test @ problem.coef + rng.normal(size=500))
    assert model.error_.ridge_mse == alone.error_.mse
    helped = model.error_.verdict == "helped"
    return (
        risk / ridge_risk,
        alone_risk / ridge_risk,
        model.error_.mse / (1 + risk),
        np.mean(lower * upper < 0),
        helped,
    )


@pytest.mark.parametrize(
    ("spike", "signal_axis", "limit"), [(25, 0, 0.25), (25, 1, 1.05), (1, 0, 1.05)]
)
def test_accuracy_and_honesty_on_gaussian_rows(spike, signal_axis, limit, rng):
    trials = np.array([spiked_trial(spike, signal_axis, rng) for _ in range(30)])
    ratio, alone_ratio, reported = stats.gmean(trials[:, :3])
    coverage, helped = trials[:, 3:].mean(axis=0)
    assert ratio < limit
    assert alone_ratio < 1.15  # of excess risk, which is about 1.05 of test error
    assert 0.9 < reported < 1.1
    assert 0.86 < coverage < 0.95
    assert helped > 0.8 if limit < 1 else helped <= 0.1


def test_a_small_pool_does_not_flatter_the_error(rng):
    problem = st.Problem.spiked(1000, [25], [1])
    ratios = []
    for _ in range(12):
        X, pool = np.split(problem.covariance.sample(130, rng), [100])
        model = CV().fit(X, X @ problem.coef + rng.normal(size=100), unlabelled=pool)
        ratios.append(model.error_.mse / (1 + problem.risk(model.coef_) + model.intercept_**2))
    assert 0.8 < stats.gmean(ratios) < 1.2  # 4 standard errors


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [6, 90], ids=["kept", "folded"])
def test_pool_moments(form, n_rows, rng):
    X = rng.poisson(0.7, size=(n_rows, 8))
    pool = Pool([form(part) for part in np.split(X, 3)], X[0].astype(float), borrowed=False)
    assert_allclose(pool.multiply(np.eye(8)), np.cov(X.T, ddof=0), atol=1e-12)
    assert_allclose([pool.variances, pool.fourth_moments], stats.moment(X, [2, 4]), atol=1e-12)


@pytest.mark.parametrize("model", SELF_TUNING, ids=repr)
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 1e-9,
        lambda X: X * 1e7 - 1e9,
        lambda X: X.astype(np.int8),
        lambda X: X.astype(np.float32),
        lambda X: X[:, ::-1],
        lambda X: np.column_stack([X, np.full(len(X), 0.1), np.zeros(len(X))]),
        sparse.csr_array,
        sparse.coo_matrix,
        pd.DataFrame,
        np.ndarray.tolist,
        lambda X: da.from_array(X, chunks=(70, 20)),
    ],
)
def test_the_form_and_units_of_x_change_no_prediction(change, model, data):
    X, y = data
    expected = model.fit(X, y).predict(X)
    assert_allclose(
        model.fit(change(X), 1e3 * y + 5).predict(change(X)) / 1e3 - 0.005, expected, **ROUNDING
    )


def test_row_order_changes_nothing(data, rng):
    X, y = data
    order = rng.permutation(200)
    assert_allclose(CV().fit(X[order], y[order]).predict(X), CV().fit(X, y).predict(X), **ROUNDING)


def reused_buffer(X):
    buffer = np.empty((10, X.shape[1]))
    for part in np.split(X, len(X) // 10):
        buffer[:] = part
        yield buffer


@pytest.mark.parametrize("model", SELF_TUNING, ids=repr)
@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csc_array,
        reused_buffer,
        lambda X: np.array_split(X, 7),
        lambda X: da.from_array(X, chunks=(33, 20)),
        lambda X: da.from_array(X, chunks=(33, -1)).blocks,
        lambda X: da.from_array(X, chunks=(33, -1)).to_delayed().ravel(),
    ],
)
def test_unlabelled_rows_may_come_separately(form, model, data):
    X, y = data
    Y = np.column_stack([y, y**2])
    expected = model.fit(X, Y).predict(X)
    assert_allclose(
        model.fit(X[:30], Y[:30], unlabelled=form(X[30:])).predict(X), expected, **ROUNDING
    )


@pytest.mark.filterwarnings("ignore:.*changed nothing")
@pytest.mark.parametrize(
    "model", [CV(), CV("loo", random_state=0), st.SelfTrainingRegressor(random_state=0)]
)
def test_targets_with_as_many_labels_are_fitted_separately(model, data):
    X, y = data
    Y = np.column_stack(
        [y, np.where((np.arange(200) < 4) | (np.arange(200) > 33), np.nan, X[:, 3])]
    )
    together = model.fit(X, Y).predict(X)
    assert_allclose(together.T, [model.fit(X, column).predict(X) for column in Y.T], **ROUNDING)


def test_replicates_do_not_leak(rng):
    X = rng.normal(size=(40, 100))
    y = X[:, 0] + rng.normal(size=40)
    once, twice = CV().fit(X, y), CV().fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert_allclose(
        [twice.error_.mse, twice.error_.standard_error],
        [once.error_.mse, once.error_.standard_error],
    )
    near = np.tile(X, (2, 1)) + 1e-6 * rng.normal(size=(80, 100))
    grouped = CV().fit(near, np.tile(y, 2), groups=[f"s{i % 40}" for i in range(80)])
    assert_allclose(grouped.error_.mse, once.error_.mse, rtol=0.01)  # the replicates differ by 1e-6


def test_picking_is_not_flattered(rng):
    X, y = rng.normal(size=(25, 40)), rng.normal(size=25)
    ridges = np.geomspace(0.01, 100, 9)
    fits = [
        literal.path(np.delete(X, i, 0), np.delete(y, i), np.ones(24), [], 25 * r, 0, True)
        for i in range(25)
        for r in ridges
    ]
    losses = (y.repeat(9) - [X[k // 9] @ b[0] + a[0] for k, (b, a) in enumerate(fits)]).reshape(
        25, 9
    ) ** 2
    expected = np.mean([losses[i, np.delete(losses, i, 0).sum(axis=0).argmin()] for i in range(25)])
    assert_allclose(CV("loo", ridges=ridges).fit(X, y).error_.mse, expected)


@pytest.mark.parametrize("criterion", ["average", "loo", "igcv"])
@pytest.mark.parametrize("case", ["constant X", "constant y", "one feature", "no noise"])
@pytest.mark.filterwarnings("ignore:.*changed nothing")
def test_degenerate_data(case, criterion, data):
    X, y = data
    X, y, expected = {
        "constant X": (np.ones_like(X), y, np.nanmean(y)),
        "constant y": (X, 0 * y + 7, 7),
        "one feature": (X[:, :1] / 7, 0 * y + X[:, 0], X[:, 0]),
        "no noise": (X[:, :5], 0 * y + X[:, 0], X[:, 0]),
    }[case]
    assert_allclose(
        CV(criterion, random_state=0).fit(X, y).predict(X), expected, atol=1e-3
    )  # the grid's least ridge


def test_memory_does_not_follow_the_pool(tmp_path, rng):
    X = np.lib.format.open_memmap(tmp_path / "pool.npy", "w+", np.float32, (400_000, 100))
    rng.standard_normal(out=X, dtype=np.float32)
    y = np.where(np.arange(len(X)) % 8000, np.nan, X[:, 0])
    tracemalloc.start()
    CV().fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_wide_data_needs_no_square_matrix(rng):
    X = sparse.random_array(
        (300, 200_000), density=1e-3, rng=rng, format="csr"
    )  # p x p would be 320 GB
    y = np.where(np.arange(300) < 20, X.sum(axis=1), np.nan)
    assert CV().fit(X, y).error_.n_unlabelled == 280


def test_pipeline_search_routing_and_pickling(data):
    X, y = data
    frame = pd.DataFrame(X).add_prefix("nm")
    pipeline = make_pipeline(
        StandardScaler(), st.SelfTrainingRegressor(1, batch_size=30, random_state=0)
    )
    grid = {"selftrainingregressor__ridge": [1e6, 1.0]}
    search = GridSearchCV(
        pipeline, grid, scoring="neg_mean_squared_error", cv=st.LabelledKFold(3)
    ).fit(frame, y)
    assert search.best_index_ == 1
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(frame), search.predict(frame))
    assert pipeline.fit(X, y).score(X, y) == pytest.approx(pipeline.score(X[:30], y[:30]))

    with config_context(enable_metadata_routing=True):
        model, groups = CV().set_fit_request(groups=True), np.arange(200) // 2
        result = cross_validate(
            model, X, y, cv=st.LabelledKFold(3), params={"groups": groups}, return_estimator=True
        )
    assert [fit.error_.n_groups for fit in result["estimator"]] == [10, 10, 10]
    with pytest.raises(ValueError, match="feature names"):
        CV().fit(frame, y).predict(frame.iloc[:, ::-1])


def test_splitter_holds_out_labels_only():
    Y = np.array([[1, 1], [1, np.nan], [np.nan, np.nan], [2, 2], [3, 3], [4, 4]])
    folds = st.LabelledKFold(2).split(Y, Y, groups=["a", "a", "a", "b", "a", "b"])
    assert sorted((list(train), list(test)) for train, test in folds) == [
        ([0, 1, 2, 4], [3, 5]),
        ([2, 3, 5], [0, 4]),
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: CV().fit(X, y * np.nan), "no labelled rows"),
        (lambda X, y: CV().fit(X, np.where(np.isnan(y), np.inf, y)), "y contains infinity"),
        (lambda X, y: CV().fit(X, y * 1e200), "too large to square"),
        (lambda X, y: CV().fit(X * np.nan, y), "X contains NaN"),
        (lambda X, y: CV().fit(X, y[1:]), "y has 199"),
        (lambda X, y: CV().fit(X, y, -np.ones(200)), "sample_weight"),
        (lambda X, y: CV().fit(X, y, groups=np.zeros(200)), "at least 3"),
        (lambda X, y: CV().fit(X, y, groups=[None] * 200), "groups is missing"),
        (lambda X, y: CV("igcv").fit(X, y, groups=np.arange(200) // 2), "cannot hold out groups"),
        (lambda X, y: CV().fit(X, y, unlabelled=[X[:, :3]]), "3 features"),
        (lambda X, y: CV().fit(X, y, unlabelled=5), "unlabelled"),
        (lambda X, y: CV("aic").fit(X, y), "criterion"),
        (lambda X, y: CV().fit(X, y).predict_interval(X, 90), "coverage"),
        (lambda X, y: st.SelfTrainingRegressor(ridge=np.nan).fit(X, y), "ridge"),
        (lambda X, y: st.SelfTrainingRegressor(batch_size=1).fit(X, y), "batch_size"),
    ],
)
def test_bad_input_is_named(call, message, data):
    with pytest.raises(ValueError, match=message):
        call(*data)


def test_rounds_take_the_unlabelled_rows_in_order_unless_shuffled(data):
    X, y = data

    def coef(X, **settings):
        return st.SelfTrainingRegressor(1, batch_size=20, **settings).fit(X, y[: len(X)]).coef_

    assert_allclose(coef(X, shuffle=False), coef(X[:50], shuffle=False))
    assert_array_equal(coef(X, random_state=0), coef(X, random_state=0))
    assert not np.allclose(coef(X, random_state=0), coef(X, shuffle=False))
    assert not np.allclose(coef(X, random_state=0), coef(X, random_state=1))


def test_a_sample_is_spread_over_all_the_rows_whatever_their_blocks():
    rows, samples = np.arange(10_000.0)[:, None], [Sample(400, 1), Sample(400, 1)]
    samples[0].add([rows])
    samples[1].add(np.array_split(rows, 37))
    assert_array_equal(samples[0].rows(), samples[1].rows())
    assert samples[0].rows().shape == (400, 1)
    assert stats.kstest(samples[0].rows()[:, 0] / 10_000, "uniform").pvalue > 0.001


def test_threads_change_no_result(rng):
    X = rng.normal(size=(400, 600))
    y = np.where(np.arange(400) < 150, X[:, :5].sum(axis=1), np.nan)
    one, two = (
        st.FewLabelRegressor(n_jobs=n_jobs).fit(X, y).predict_interval(X) for n_jobs in (1, 2)
    )
    assert_array_equal(one, two)


@pytest.mark.parametrize("dtype", [object, "Float64"])
def test_pandas_own_gap_marks_an_unlabelled_row(dtype, data):
    X, y = data
    assert CV().fit(X, pd.Series(y).astype("Float64").astype(dtype)).error_.n_unlabelled == 170
