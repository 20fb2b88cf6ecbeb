"""What practitioners use now, each tuned on the labelled rows. Each predicts `X_test`."""

import warnings

import joblib
import numpy as np
from protocol import mse
from scipy.signal import savgol_filter
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale
from sklearn.svm import SVR

FOLDS = KFold(5)  # the rows come shuffled
MAX_COMPONENTS = 20


def tuned_ridge(X, y):
    return RidgeCV(alphas=X.var(axis=0).sum() * np.logspace(-7, 2, 28)).fit(X, y)


def ridge(X, y, X_test):
    return tuned_ridge(X, y).predict(X_test)


def pls(X, y, X_test):
    """The preprocessing and the number of components are chosen together."""
    steps = [
        lambda rows: rows,
        StandardScaler().fit(X).transform,
        lambda rows: scale(rows, axis=1),
        lambda rows: savgol_filter(scale(rows, axis=1), 15, 2, deriv=1),
        lambda rows: savgol_filter(scale(rows, axis=1), 15, 2, deriv=2),
    ]
    steps = steps if X.shape[1] >= 15 else steps[:2]
    errors = np.zeros((len(steps), min(MAX_COMPONENTS, X.shape[1])))
    for index, step in enumerate(steps):
        rows = step(X)
        for train, test in FOLDS.split(y):
            errors[index] += np.square(
                _pls_path(rows[train], y[train], rows[test]) - y[test, None]
            ).sum(axis=0)
    index, size = np.unravel_index(np.nanargmin(errors), errors.shape)
    return _pls_path(steps[index](X), y, steps[index](X_test))[:, size]


def _pls_path(X, y, X_test):
    """Predictions with 1, 2, ... components, from one fit."""
    model = PLSRegression(min(MAX_COMPONENTS, X.shape[1]), scale=False).fit(X, y)
    return y.mean() + np.cumsum(model.transform(X_test) * model.y_loadings_, axis=1)


def forest(X, y, X_test):
    """The share of features tried at each split is chosen by out-of-bag error."""
    forests = [
        RandomForestRegressor(200, max_features=share, oob_score=True, random_state=0).fit(X, y)
        for share in ("sqrt", 1 / 3)
    ]
    return max(forests, key=lambda each: each.oob_score_).predict(X_test)


def svm(X, y, X_test):
    scaler, labels = StandardScaler().fit(X), scale(y)
    rows = scaler.transform(X)
    distances = euclidean_distances(rows, squared=True) / X.shape[1]

    def error(setting):
        gamma, cost = setting
        kernel, total = np.exp(-gamma * distances), 0
        for train, test in FOLDS.split(y):
            model = SVR(kernel="precomputed", C=cost).fit(
                kernel[np.ix_(train, train)], labels[train]
            )
            total += np.square(model.predict(kernel[np.ix_(test, train)]) - labels[test]).sum()
        return total

    gamma, cost = min(
        ((g, c) for g in (0.003, 0.03, 0.3, 1) for c in (0.3, 1, 10, 100, 1000)), key=error
    )
    model = SVR(gamma=gamma / X.shape[1], C=cost).fit(rows, labels)
    return y.mean() + y.std() * model.predict(scaler.transform(X_test))


def lasso(X, y, X_test):
    scaler = StandardScaler().fit(X)
    rows = scaler.transform(X)
    largest = np.abs(rows.T @ (y - y.mean())).max() / len(y)
    model = LassoCV(alphas=largest * np.geomspace(1, 1e-3, 25), cv=FOLDS, tol=1e-3).fit(rows, y)
    return model.predict(scaler.transform(X_test))


def one_hot_ridge(X, y, X_test):
    """For frames with gaps and categories."""
    numbers = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return ridge(columns.fit_transform(X), y, columns.transform(X_test))


def kennard_stone(X, n_rows):
    """The two rows farthest apart, and then each time the row farthest from those chosen."""
    distances = euclidean_distances(X)
    chosen = list(np.unravel_index(distances.argmax(), distances.shape))
    while len(chosen) < n_rows:
        chosen.append(distances[chosen].min(axis=0).argmax())
    return np.array(chosen)


USUAL_TOOLS = {"RidgeCV": ridge, "PLS": pls, "forest": forest, "SVM": svm, "lasso": lasso}


def usual_errors(X, y, X_test, y_test, cache=None):
    """Of each tool, and of their mean, which is what an automatic ensemble would give."""
    path = cache and cache / f"{joblib.hash((X, y, X_test))}.npz"
    if path and path.exists():
        predictions = dict(np.load(path))
    else:
        with warnings.catch_warnings(action="ignore"):  # The weakest lassos do not converge.
            predictions = {name: tool(X, y, X_test) for name, tool in USUAL_TOOLS.items()}
        if path:
            np.savez(path, **predictions)
    predictions["their mean"] = np.mean(list(predictions.values()), axis=0)
    return {name: mse(each, y_test) for name, each in predictions.items()}
