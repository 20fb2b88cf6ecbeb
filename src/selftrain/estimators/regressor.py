"""Algorithm 1 with settings that the user chooses."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from selftrain.checks import FloatArray, check_number
from selftrain.estimators.base import LinearRegressor
from selftrain.estimators.training import Batching, Training
from selftrain.learning.fitting.rounds import Paths, self_train
from selftrain.learning.rows.labelled import prepare_labelled


class _Rounds(NamedTuple):
    """One target's results, with a row for each round."""

    coefs: FloatArray
    intercepts: FloatArray
    igcv: FloatArray
    loo: FloatArray


class SelfTrainingRegressor(LinearRegressor):
    """Fit the labelled rows, then refit `n_rounds` times on fresh rows labelled by the last model.

    Parameters
    ----------
    n_rounds
        Rounds after the fit to real labels.
    ridge, student_ridge
        For round 0 and for later rounds, in ``|y - Xb|^2 / n + ridge |b|^2``. A ridge of 0
        gives the minimum-norm fit.
    batch_size
        Unlabelled rows in each round. None shares them evenly, and gives a stream batches as large
        as the labelled set. The smaller a batch is beside the number of features, the more it
        forgets.
    fit_intercept
        Each fit centres its own rows, and every round's intercept comes from the labelled means.
    shuffle, random_state
        Whether and how to shuffle the unlabelled rows. Streams and Dask arrays are read in order.

    Attributes
    ----------
    coef_, intercept_
        The last round's model.
    coef_path_, intercept_path_
        Every round's, with ``n_rounds + 1`` rows.
    igcv_path_, loo_path_
        Estimates of each round's test mean squared error. iGCV is NaN if `groups` joins rows.

    Examples
    --------
    >>> import selftrain as st
    >>> table = st.example_table()  # "sugar" is NaN in the unlabelled rows
    >>> model = st.SelfTrainingRegressor(n_rounds=4, batch_size=60, random_state=0)
    >>> model.fit(table.iloc[:, 2:], table["sugar"]).coef_path_.shape
    (5, 200)
    """

    def __init__(
        self,
        n_rounds: int = 3,
        ridge: float = 0.0,
        student_ridge: float = 0.0,
        batch_size: int | None = None,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = None,
    ) -> None:
        self.n_rounds = n_rounds
        self.ridge = ridge
        self.student_ridge = student_ridge
        self.batch_size = batch_size
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.random_state = random_state

    def _fit(self, training: Training) -> None:
        self._check_settings()
        seed = self._seed()
        fits = [self._fit_target(training, target, seed) for target in range(training.n_targets)]
        self.coef_ = self._each([fit.coefs[-1] for fit in fits])
        self.intercept_ = self._each([float(fit.intercepts[-1]) for fit in fits])
        self.coef_path_ = self._each([fit.coefs for fit in fits])
        self.intercept_path_ = self._each([fit.intercepts for fit in fits])
        self.igcv_path_ = self._each([fit.igcv for fit in fits])
        self.loo_path_ = self._each([fit.loo for fit in fits])

    def _fit_target(self, training: Training, target: int, seed: int | None) -> _Rounds:
        ridges = np.array([check_number("ridge", self.ridge)])
        given = training.labelled([target])
        rows = prepare_labelled(
            given.X,
            given.labels,
            fit_intercept=self.fit_intercept,
            weights=given.weights,
            groups=given.groups,
        )
        n_rounds = int(self.n_rounds)
        available = training.count_unlabelled(target)
        even_share = len(rows.y) if available is None else available // max(n_rounds, 1)
        batch_size = int(self.batch_size or max(even_share, 1 + self.fit_intercept))
        if available:
            self._require_rounds(available // batch_size, batch_size)
        batching = Batching(n_rounds, batch_size, self.student_ridge, self.fit_intercept, seed)
        paths = self_train(rows, ridges, training.batches(target, batching))
        n_done = paths.coefs.shape[1] - 1
        if available == 0 and n_rounds:
            message = "There are no unlabelled rows (NaN in y), so every round repeats round 0."
            warnings.warn(message, UserWarning, stacklevel=4)
        else:
            self._require_rounds(n_done, batch_size)
        warn_of_idle_rounds(paths, batch_size)

        shown = np.minimum(np.arange(n_rounds + 1), n_done)
        coefs, surface = paths.coefs[0, shown], paths.surface
        return _Rounds(coefs, rows.intercept(coefs), surface.igcv[0, shown], surface.loo[0, shown])

    def _require_rounds(self, n_filled: int, batch_size: int) -> None:
        if n_filled < self.n_rounds:
            raise ValueError(
                f"The unlabelled rows fill {n_filled} of n_rounds={self.n_rounds} batches of "
                f"{batch_size} rows. "
                "Lower n_rounds or batch_size, or add unlabelled rows."
            )


def warn_of_idle_rounds(paths: Paths, batch_size: int) -> None:
    if paths.idle_rounds:
        warnings.warn(
            f"{len(paths.idle_rounds)} of the rounds changed nothing, because a ridgeless batch "
            f"of {batch_size} rows "
            "spans all the features. Lower batch_size, or set student_ridge above 0.",
            UserWarning,
            stacklevel=5,
        )
