"""A Hypothesis strategy for small sets of fits, to be built at any scale and in any units."""

import numpy as np
from hypothesis import strategies as some

import selftrain as st

P = 12
_INDEX = np.arange(1, P + 1)
_VARIANCES = [None, _INDEX**-0.5, np.where(_INDEX > 7, 0, 2.0), np.where(_INDEX % 3 == 0, 3.0, 0)]
_RIDGES = [
    0.0,
    0.3,
    0.02,
    0.02 * _INDEX,
    np.where(_INDEX <= 4, 0, np.inf),
    np.where(_INDEX <= 4, 0, 0.1),
    np.where(_INDEX % 5, 0.05, np.inf),
]


_ONE_RIDGE = [0, 1, 2, 4]  # the positions of those that a fit with a time can take


@some.composite
def recipes(draw, plain=False, extras=False):
    """`plain` keeps to one set of rows and one ridge a fit, as the matrix-free sampler needs.

    `extras` adds sums of fits, `toward`, `weights` and `time`.
    """
    one_of = some.sampled_from
    row_set = some.tuples(one_of([8, 2, 5, 20, 33]), some.integers(0, 3))
    rows = draw(some.lists(row_set, min_size=1, max_size=3))
    fits = []
    for position in range(draw(some.integers(2, 5))):
        earlier = [*reversed(range(position)), *(["sum"] if extras and position else [])]
        teacher = one_of([*earlier, "shared real", "real", "vector"])
        term = some.tuples(one_of([1.0, 0.6, -0.5]), teacher, one_of([0.0, 0.4]))
        terms = some.lists(term, min_size=1, max_size=2)
        batch = some.tuples(some.integers(0, len(rows) - 1), terms)
        batches = draw(some.lists(batch, min_size=1, max_size=1 if plain else 3))
        features = None if plain else draw(one_of([None, None, None, 3, 17]))
        ridge = draw(some.integers(0, 2 if plain or features else len(_RIDGES) - 1))
        options = {}
        if extras:
            options["toward"] = draw(one_of([*earlier, "vector", None]))
            options["weights"] = [0.7, *(draw(one_of([3, 0.1, 0])) for _ in batches[1:])]
            options["time"] = draw(one_of([None, 0.5, 9, 0])) if ridge in _ONE_RIDGE else None
        fits.append((batches, ridge, features, options))
    return rows, fits


def build(recipe, scale=1, unit=1.0):
    """`scale` multiplies all sizes, and `unit` multiplies X. Neither changes the theory."""

    def per_feature(values, factor):
        return np.repeat(values, scale) * factor if np.ndim(values) else values * factor

    def covariance(variances):
        return (
            None if variances is None else st.Covariance.diagonal(per_feature(variances, unit**2))
        )

    coef, vector = (
        per_feature(values, scale**-0.5 / unit) for values in (np.cos(_INDEX), np.sin(_INDEX))
    )
    problem = st.Problem(covariance(2 / _INDEX), coef, noise_std=0.7)
    covariances = list(map(covariance, _VARIANCES))
    rows = [st.Rows(size * scale, covariances[kind]) for size, kind in recipe[0]]
    shared = [each.labelled() for each in rows]
    features = {None: None, **{size: st.RandomFeatures(size * scale) for size in range(1, 18)}}
    fits = []

    def estimate(name):
        if name == "sum":
            return 0.8 * fits[-1] - 0.3 * fits[0]
        if name in ("real", None):
            return None
        return vector if name == "vector" else fits[name]

    def labels(index, teacher, noise_std):
        if teacher == "shared real":
            return shared[index]
        return rows[index].labelled(estimate(teacher), noise_std)

    for batches, ridge, width, options in recipe[1]:
        mixed = [
            sum(weight * labels(index, *term) for weight, *term in terms)
            for index, terms in batches
        ]
        fit = st.Fit(
            *mixed,
            ridge=per_feature(_RIDGES[ridge], unit**2),
            features=features[width],
            toward=estimate(options.get("toward")),
            weights=options.get("weights"),
            time=options.get("time") and options["time"] / unit**2,
        )
        fits.append(fit)
    return problem, [*fits, estimate("sum")] if options else fits
