"""The labelled rows as one view sees them. Each product and decomposition is made once, here."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from selftrain.checks import BoolArray, FloatArray, IntArray
from selftrain.learning.cached import cached
from selftrain.learning.fitting.ridge_path import Basis, basis_of_gram
from selftrain.learning.kernels import Comparison
from selftrain.learning.rows.labelled import Labelled
from selftrain.learning.rows.scales import centre
from selftrain.learning.views.view import Scale, Step, View, apply

# With more rows, the bases of all the views would take several times the memory of one. They are
# then made again in the rare case that they are needed again.
_MAX_ROWS_TO_KEEP = 1000
_MAX_VALUES_TO_KEEP = 2**22  # of features; beyond it their memory matters more than one pass
_ALL = slice(None)


class Design(NamedTuple):
    """What a member's coefficients multiply: the features, or a kernel with each row."""

    on_features: bool
    unit: float  # of the kernel; see `Comparison.gram`
    basis: Basis
    means: FloatArray  # of the columns
    # Scaled features that the basis has too faintly. Ridge takes them as further columns.
    added: FloatArray


class Space:
    """It owns a view's features, their Gram matrix, and the basis of each kernel.

    `transformed` is the view's transform of all the distinct labelled rows, less the mean of the
    reference rows. Views with one transform share it. `rows` are those at `kept` in it.
    """

    def __init__(
        self, view: View, rows: Labelled, transformed: FloatArray, kept: IntArray | None = None
    ) -> None:
        self.view, self.rows = view, rows
        self._transformed, self._kept = transformed, kept
        self.shape = len(rows.y), transformed.shape[1]
        self.is_wide = rows.n_free <= transformed.shape[1]
        self._features: FloatArray | None = None
        self._designs: dict[str, Design] = {}

    def features(self, rows: IntArray | slice = _ALL) -> FloatArray:
        """They are stored only after `keep_features`, as that costs a copy of the rows."""
        if self._features is not None:
            return self._features[rows if self._kept is None else self._kept[rows]]
        return self.view.rescale(
            self._transformed[rows if self._kept is None else self._kept[rows]]
        )

    def keep_features(self) -> None:
        """For a space whose folds will each need them."""
        if self._transformed.size <= _MAX_VALUES_TO_KEEP:
            self._features = self.view.rescale(self._transformed)

    @cached
    def gram(self) -> FloatArray:
        features = self.features()
        return np.asarray(features @ features.T)

    @property
    def _keeps_all_rows(self) -> bool:
        return len(self.rows.reference) == len(self.rows.y)

    @cached
    def own(self) -> Comparison:
        """The reference rows beside themselves."""
        if self._keeps_all_rows:
            return Comparison.among(self.gram)
        return Comparison.among(self._everything.products[self.rows.reference])

    @cached
    def _everything(self) -> Comparison:
        features, reference = self.features(), self.rows.reference
        lengths = np.vecdot(features, features)
        return Comparison(features @ features[reference].T, lengths, lengths[reference])

    @cached
    def axes(self) -> tuple[FloatArray, FloatArray]:
        """The eigenvalues and eigenvectors of the scaled features' scatter matrix, if tall."""
        return scatter_axes(self.rows.weighted(self.features()), self.rows)

    @cached
    def along_filter(self) -> FloatArray:
        """The features along the directions of the view's filter."""
        assert self.view.filter is not None
        return np.asarray(self.features() @ self.view.filter.directions)

    def design(self, kernel: str) -> Design:
        if kernel not in self._designs:
            self._designs[kernel] = self._linear() if kernel == "linear" else self._curved(kernel)
        return self._designs[kernel]

    def _linear(self) -> Design:
        rows, none_added = self.rows, np.zeros((len(self.rows.y), 0))
        if self.is_wide and self._keeps_all_rows:
            return Design(False, 1.0, _on_rows(self.gram, rows), rows.offset(self.gram), none_added)
        features = self.features()
        if self.is_wide:
            left, squares, to_coef = _on_rows(self.gram, rows)
            basis = Basis(left, squares, (*to_coef, features.T))
        else:
            basis = _from_axes(rows.weighted(features), rows, *self.axes)
        return Design(True, 1.0, basis, rows.offset(features), none_added)

    def _curved(self, kernel: str) -> Design:
        rows, unit = self.rows, self.own.median_squared_distance
        gram = self.own.gram(kernel, unit)
        if self._keeps_all_rows:
            basis = _on_rows(gram, rows)
        else:
            # Nystrom's low-rank form: ridge on features whose products match the kernel on the
            # reference rows.
            values, vectors = np.linalg.eigh(gram)
            real = values > 1e-11 * values[-1]
            whitening = vectors[:, real] / np.sqrt(values[real])
            gram = self._everything.gram(kernel, unit)
            left, squares, to_coef = decompose(rows.scaled(gram) @ whitening, rows)
            basis = Basis(left, squares, (*to_coef, whitening))
        return Design(False, unit, basis, rows.offset(gram), np.zeros((len(rows.y), 0)))

    def sum_of_rows(self, weights: FloatArray) -> FloatArray:
        """``weights @ features``, with no need to form the features."""
        return self.view.rescale(weights @ self._transformed)

    def subset(self, rows: Labelled, is_kept: BoolArray) -> "Space":
        """For `rows`, which are some of these. Its Gram matrix is a part of this one's."""
        kept = np.flatnonzero(is_kept)
        in_whole = kept if self._kept is None else self._kept[kept]
        space = Space(self.view, rows, self._transformed, in_whole)
        space._features = self._features
        if self.is_wide or self._keeps_all_rows:
            space.gram = self.gram[np.ix_(kept, kept)]
        return space

    def release(self) -> None:
        """Free what is large. The comparison of the reference rows stays, for the variances."""
        if len(self.rows.y) > _MAX_ROWS_TO_KEEP:
            self._designs.clear()
            for name in ("gram", "_everything"):
                vars(self).pop(name, None)


class Enlarged(Space):
    """A space with a few of its columns multiplied by `scales`, as a low-rank update of it."""

    def __init__(self, name: str, base: Space, scales: FloatArray, kernels: tuple[str, ...]):
        view = View(name, (*base.view.steps, Scale(scales)), kernels)
        super().__init__(view, base.rows, base._transformed, base._kept)
        self._base, self.scales = base, scales
        columns = np.flatnonzero(scales != 1)
        kept = slice(None) if base._kept is None else base._kept
        base_scales = base.view.rescale(np.ones(len(scales)))[columns]
        values = base._transformed[:, columns][kept] * base_scales
        self._added = values * np.sqrt(scales[columns] ** 2 - 1)

    @cached
    def gram(self) -> FloatArray:
        return np.asarray(self._base.gram + self._added @ self._added.T)

    def _linear(self) -> Design:
        on_features, unit, basis, means, _ = self._base.design("linear")
        if on_features:
            means = means * self.scales
            *first, last = basis.to_coef
            basis = basis._replace(to_coef=(*first, self.scales[:, None] * last))
        else:
            means = self.rows.offset(self.gram)
        return Design(on_features, unit, basis, means, self.rows.scaled(self._added))


def centred_transform(view: View, rows: Labelled) -> tuple[FloatArray, FloatArray]:
    """The view's transform of ``rows.X`` less the mean of the reference rows, and that mean."""
    transformed = apply(view.transform, rows.X)
    if not rows.has_intercept:
        return transformed, np.zeros(transformed.shape[1])
    if len(rows.reference) == len(transformed):
        return centre(transformed)
    origin = centre(transformed[rows.reference])[1]
    return transformed - origin, origin


def make_spaces(views: Iterable[View], rows: Labelled, centred: FloatArray) -> dict[View, Space]:
    """`centred` is the rows under no transform."""
    transformed: dict[tuple[Step, ...], FloatArray] = {(): centred}
    spaces = {}
    for view in dict.fromkeys(views):
        if view.transform not in transformed:
            transformed[view.transform] = centred_transform(view, rows)[0]
        spaces[view] = Space(view, rows.distinct, transformed[view.transform])
    return spaces


def decompose(scaled: FloatArray, rows: Labelled) -> Basis:
    """Through the smaller Gram matrix. That leaves seven digits at the least penalty: plenty."""
    if rows.n_free <= scaled.shape[1]:
        left, squares, _ = basis_of_gram(scaled @ scaled.T, rows)
        return Basis(left, squares, (left, scaled.T))
    return _from_axes(scaled, rows, *scatter_axes(scaled, rows))


def scatter_axes(weighted: FloatArray, rows: Labelled) -> tuple[FloatArray, FloatArray]:
    """The rows are nearly centred already, so centring their products loses no digits."""
    mean = rows.constant @ weighted
    squares, right = np.linalg.eigh(weighted.T @ weighted - np.outer(mean, mean))
    kept = np.flatnonzero(squares > 1e-15 * (squares.max(initial=0) + mean @ mean))[::-1]
    return squares[kept], right[:, kept]


def _from_axes(
    weighted: FloatArray, rows: Labelled, squares: FloatArray, right: FloatArray
) -> Basis:
    singular = np.sqrt(squares)
    left = weighted @ (right / singular)
    if rows.has_intercept:
        mean = rows.constant @ left
        for start in range(0, len(left), 256):  # in place, as the basis may be large
            left[start : start + 256] -= np.outer(rows.constant[start : start + 256], mean)
    return Basis(left, squares, (right * singular,))


def _on_rows(gram: FloatArray, rows: Labelled) -> Basis:
    """The basis whose coefficients multiply the columns of `gram`."""
    left, squares, _ = basis_of_gram(rows.scaled(rows.scaled(gram).T), rows)
    return Basis(left, squares, (left * rows.roots[:, None],))
