"""Real rows with real labels, as a case to study."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from selftrain.checks import FloatArray, check_floats, check_memory
from selftrain.research.data.features import Features, kernel_features, linear_features
from selftrain.research.data.population import Population, check_size_limit, find_repeats

Kernel: TypeAlias = Callable[[FloatArray, FloatArray], ArrayLike]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Dataset:
    """Real rows and their real labels, to study in place of a `Problem`.

    Each round draws its `n_samples` rows from `X` without replacement, and independently of the
    other rounds. Round 0 fits their labels in `y`. The risk of a fit is its mean squared error on
    the test rows, so it includes the noise in `y_test`. No fit has an intercept, so centre the
    rows and the labels first. See docs/real-data.md.

    Parameters
    ----------
    X, y
        The rows to draw from, of shape (N, p), and their N labels. There may be up to 5,000 rows.
        Without a kernel there may be more, if `X` has at most 10 million entries.
    X_test, y_test
        The rows and labels on which every fit is scored.
    kernel
        A function of two arrays of rows, A and B, that returns their Gram matrix, of shape
        ``(len(A), len(B))``. It must be symmetric and positive semi-definite. None is the inner
        product, which gives linear regression.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> y = (y - y.mean()) / y.std()
    >>> data = st.Dataset(X[100:], y[100:], X[:100], y[:100])
    >>> st.deterministic_risk(data, st.Schedule(2, n_samples=30, ridge=1e-4)).total.round(2)
    array([0.62, 0.61, 0.59])
    """

    X: FloatArray
    y: FloatArray
    X_test: FloatArray
    y_test: FloatArray
    kernel: Kernel | None

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_test: ArrayLike,
        y_test: ArrayLike,
        kernel: Kernel | None = None,
    ) -> None:
        if kernel is not None and not callable(kernel):
            raise ValueError(
                "kernel must be None or a function of two arrays of rows, such as "
                f"sklearn.metrics.pairwise.rbf_kernel; got {kernel!r:.80}."
            )
        rows, labels = _check_labelled("X", X, "y", y)
        test_rows, test_labels = _check_labelled("X_test", X_test, "y_test", y_test)
        if test_rows.shape[1] != rows.shape[1]:
            raise ValueError(
                f"X has {rows.shape[1]} columns and X_test has {test_rows.shape[1]}. "
                "Give both the same columns."
            )
        _check_same_columns(X, X_test)
        check_size_limit(*rows.shape, has_kernel=kernel is not None)
        vars(self).update(X=rows, y=labels, X_test=test_rows, y_test=test_labels, kernel=kernel)

    @cached_property
    def population(self) -> Population:
        """The data in the form that theory and resampling share. It is computed once."""
        distinct, row_of = find_repeats(self.X)
        features = self._features(self.X[distinct])
        return Population(features, row_of, self.y, self.y_test, noise_std=0.0)

    def kernel_matrices(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The kernel between `rows` and themselves, and between the test rows and `rows`."""
        check_memory(
            4 * len(rows) * (len(rows) + len(self.X_test)), "The kernel", "Use fewer rows."
        )
        return self._evaluate_kernel(rows, rows), self._evaluate_kernel(self.X_test, rows)

    def _features(self, rows: FloatArray) -> Features:
        if self.kernel is None:
            return linear_features(rows, self.X_test)
        return kernel_features(*self.kernel_matrices(rows))

    def _evaluate_kernel(self, first: FloatArray, second: FloatArray) -> FloatArray:
        assert self.kernel is not None
        result = self.kernel(first, second)
        gram = check_floats("The kernel's result", result, 2)
        if gram.shape != (len(first), len(second)):
            raise ValueError(
                "kernel(A, B) must have a row for each row of A and a column for each row of B, "
                f"here {(len(first), len(second))}; got shape {gram.shape}."
            )
        # The type tells the factorisation how much of the result is rounding error.
        return gram.astype(np.float32) if np.asarray(result).dtype == np.float32 else gram

    def __repr__(self) -> str:
        n_rows, n_columns = self.X.shape
        kernel = "" if self.kernel is None else ", with a kernel"
        return f"Dataset({n_rows} rows of {n_columns} columns, {len(self.X_test)} to test{kernel})"


def _check_labelled(
    rows_name: str, X: ArrayLike, labels_name: str, y: ArrayLike
) -> tuple[FloatArray, FloatArray]:
    if hasattr(X, "toarray"):
        raise ValueError(f"{rows_name} is a sparse matrix. Give {rows_name}.toarray() instead.")
    rows, labels = check_floats(rows_name, X, 2), check_floats(labels_name, y, 1)
    if not rows.size or len(rows) != len(labels):
        raise ValueError(
            f"{rows_name} must have a row for each label in {labels_name}, and not be empty; "
            f"got shape {rows.shape} and {len(labels)} labels."
        )
    for name, values in [(rows_name, rows), (labels_name, labels)]:
        largest = np.abs(values).max()
        if largest and not 1e-50 < largest < 1e50:  # The theory takes fourth powers.
            raise ValueError(f"The values of {name} reach {largest:g}. Rescale them nearer to 1.")
    return rows, labels


def _check_same_columns(X: object, X_test: object) -> None:
    """Two data frames whose columns are in different orders would give a wrong risk silently."""
    if hasattr(X, "columns") and hasattr(X_test, "columns"):
        for name, test_name in zip(X.columns, X_test.columns, strict=True):
            if name != test_name:
                raise ValueError(
                    f"X has the column {name!r} where X_test has {test_name!r}. "
                    "Give both the same columns in the same order."
                )
