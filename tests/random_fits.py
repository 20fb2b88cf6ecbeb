"""A Hypothesis strategy for small sets of fits, which can be built at any scale and in any units."""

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


@some.composite
def recipes(draw, plain=False):
    """`plain` keeps to one set of rows and one ridge a fit, as the matrix-free sampler needs."""
    rows = draw(
        some.lists(
            some.tuples(some.sampled_from([8, 2, 5, 20, 33]), some.integers(0, 3)),
            min_size=1,
            max_size=3,
        )
    )
    fits = []
    for position in range(draw(some.integers(2, 5))):
        teacher = some.sampled_from([*reversed(range(position)), "shared real", "real", "vector"])
        term = some.tuples(
            some.sampled_from([1.0, 0.6, -0.5]), teacher, some.sampled_from([0.0, 0.4])
        )
        batch = some.tuples(
            some.integers(0, len(rows) - 1), some.lists(term, min_size=1, max_size=2)
        )
        batches = draw(some.lists(batch, min_size=1, max_size=1 if plain else 3))
        features = None if plain else draw(some.sampled_from([None, None, None, 3, 17]))
        fits.append(
            (
                batches,
                draw(some.integers(0, 2 if plain or features else len(_RIDGES) - 1)),
                features,
            )
        )
    return rows, fits


def build(recipe, scale=1, unit=1.0):
    """`scale` multiplies all sizes and leaves the theory as it is. So does `unit`, which multiplies X."""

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
    features = {None: None, **{size: st.RandomFeatures(size * scale) for size in (3, 17)}}
    fits = []

    def labels(index, teacher, noise_std):
        if teacher == "shared real":
            return shared[index]
        source = (
            {"real": None, "vector": vector}[teacher] if isinstance(teacher, str) else fits[teacher]
        )
        return rows[index].labelled(source, noise_std)

    for batches, ridge, width in recipe[1]:
        mixed = [
            sum(weight * labels(index, *term) for weight, *term in terms)
            for index, terms in batches
        ]
        fits.append(
            st.Fit(*mixed, ridge=per_feature(_RIDGES[ridge], unit**2), features=features[width])
        )
    return problem, fits
