import literal
import numpy as np
import pytest
import random_fits
from hypothesis import assume, given, settings
from hypothesis import strategies as some
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

import selftrain as st

PRINTED = 5.1e-5  # the known values have four decimals
INDEX = np.arange(1, 201)
POWER_LAW = st.Problem(st.Covariance.power_law(200, 1), 1.0 * (INDEX <= 10), noise_std=0.5)


def seeded(n_examples):
    return settings(max_examples=n_examples, derandomize=True, deadline=None, database=None)


def total(fits, problem=POWER_LAW):
    return st.deterministic_risk(problem, fits).total


def test_known_values_on_the_same_rows():
    assert_allclose(
        total(st.make_chain(st.Schedule(3, 100, 0.02), "same-rows")),
        [0.1404, 0.1813, 0.2490, 0.3235],
        atol=PRINTED,
    )
    rows = st.Rows(100)
    real = rows.labelled()
    fits = [st.Fit(real, ridge=0.02)]
    for share in np.array([1.5, -0.5, 2]):
        fits.append(st.Fit(share * rows.labelled(fits[-1]) + (1 - share) * real, ridge=0.02))
    assert_allclose(total(fits), [0.1404, 0.2209, 0.1395, 0.1317], atol=PRINTED)


def test_known_values_with_newly_drawn_real_labels():
    risks = total(st.make_chain(st.Schedule(12, 100, 0, 0.5, 0.618), "same-rows-redrawn"))
    assert_allclose(risks[[0, 1, 2, -1]], [0.3457, 0.2384, 0.2227, 0.2200], atol=PRINTED)
    # The first is 0.345657, so a ridge of only 1e-7 in place of 0 changes its fourth decimal.
    assert_allclose(total([st.Fit(st.Rows(100).labelled(), ridge=1e-7)]), 0.3456, atol=PRINTED)


def test_known_values_when_all_labels_are_kept():
    problem, rows = (
        st.Problem(st.Covariance.power_law(20, 1), 1.0 * (INDEX[:20] <= 10), 0.5),
        st.Rows(100),
    )
    fits = [st.Fit(rows.labelled())]
    for _ in range(3):
        fits.append(st.Fit(*fits[-1].batches, rows.labelled(fits[-1], 0.5)))
    assert_allclose(total(fits, problem), [0.0625, 0.0781, 0.0851, 0.0890], atol=PRINTED)
    assert_allclose(total(fits, problem), np.cumsum(1 / np.arange(1, 5) ** 2) / 16)


def test_known_values_with_several_batches():
    accumulating = st.make_chain(st.Schedule(3, 100, 0.005, label_noise_std=0.5), "accumulating")
    assert_allclose(total(accumulating), [0.1782, 0.2109, 0.2181, 0.2191], atol=PRINTED)
    flatter = st.Covariance.diagonal(0.25 / np.sqrt(INDEX))
    schedule = st.Schedule(
        3, [100] + [150] * 3, [0] + [0.01] * 3, covariance=[None] + [flatter] * 3
    )
    assert_allclose(
        total(st.make_chain(schedule, "keep-real")), [0.3457, 0.1987, 0.1582, 0.1474], atol=PRINTED
    )
    biased = st.Rows(100).labelled(POWER_LAW.coef + 0.5 * (-1) ** INDEX, 0.5)
    assert_allclose(
        total([st.Fit(st.Rows(300).labelled(), biased, ridge=0.001)]), 0.3922, atol=PRINTED
    )


def test_known_values_with_other_features():
    weak = st.Fit(st.Rows(100).labelled(), ridge=np.where(INDEX <= 8, 0, np.inf))
    assert_allclose(
        total([weak, st.Fit(st.Rows(100).labelled(weak), ridge=0.0005 * INDEX)]),
        [0.2512, 0.2508],
        atol=PRINTED,
    )
    narrow = st.RandomFeatures(60)
    teacher = st.Fit(st.Rows(100).labelled(), ridge=0.002, features=narrow)
    students = [
        st.Fit(st.Rows(150).labelled(teacher), ridge=0.01, features=each)
        for each in (st.RandomFeatures(300), narrow)
    ]
    assert_allclose(total([teacher, *students]), [0.8001, 0.4801, 0.6521], atol=PRINTED)


def finite_cross(problem, fits):
    cross = st.deterministic_risk(problem, fits).cross
    assume(np.isfinite(cross).all())
    return cross


@seeded(60)
@given(random_fits.recipes())
def test_substitution_solves_the_fixed_point_at_any_size_and_in_any_units(recipe):
    case = random_fits.build(recipe)
    cross = finite_cross(*case)
    # The plain iteration cannot take a ridge of 0. Its stand-in, 1e-7, moves risks by up to 1e-3.
    assert_allclose(cross, literal.fixed_point(*case, least_ridge=1e-7), rtol=1e-3, atol=1e-4)
    for changed in (random_fits.build(recipe, 3, unit=1e40), random_fits.build(recipe, unit=1e-40)):
        assert_allclose(st.deterministic_risk(*changed).cross, cross, rtol=1e-8, atol=1e-10)


@seeded(12)
@given(random_fits.recipes())
def test_theory_meets_the_literal_loop_and_the_simulator(recipe):
    problem, fits = random_fits.build(recipe, scale=8)
    cross, n_trials = finite_cross(problem, fits), 24
    errors = (
        literal.estimates_of_fits(problem, fits, n_trials, np.random.default_rng(0)) - problem.coef
    )
    products = errors * problem.covariance.eigenvalues @ errors.mT
    # This allows for finite size. The scale puts every fit at least 8 rows from a threshold.
    allowance = 0.1 * np.sqrt(np.outer(cross.diagonal(), cross.diagonal())) + 1e-12
    assert (
        np.abs(products.mean(axis=0) - cross)
        <= 4 * products.std(axis=0) / n_trials**0.5 + allowance
    ).all()
    simulated = st.simulate_risk(problem, fits, 60, 0)
    assert (
        np.abs(simulated.mean - cross.diagonal())
        <= 4 * simulated.standard_error + allowance.diagonal()
    ).all()


COVARIANCES = [
    st.Covariance.power_law(30, 1),
    st.Covariance.power_law(30, 25),
    st.Covariance.spiked(30, [1e150, 4]),
    st.Covariance.diagonal(np.arange(30) % 3),
]


@seeded(80)
@given(
    some.sampled_from(COVARIANCES),
    some.lists(
        some.tuples(
            some.sampled_from([10, 20, 29, 30, 31, 90]),
            some.sampled_from([0, 1e-9, 0.1]),
            some.sampled_from([0, 0.5]),
            some.sampled_from([0, 0.3, 1, -0.7, 1.6]),
            some.sampled_from([None, None, COVARIANCES[0], COVARIANCES[3]]),
        ),
        min_size=1,
        max_size=5,
    ),
)
def test_a_chain_of_fresh_fits_equals_its_schedule(covariance, rounds):
    problem, schedule = (
        st.Problem(covariance, np.cos(np.arange(30))),
        st.Schedule(len(rounds) - 1, *zip(*rounds, strict=True)),
    )
    expected, result = (
        st.deterministic_risk(problem, each)
        for each in (schedule, st.make_chain(schedule, "fresh"))
    )
    assert_allclose(result.systematic, expected.systematic, rtol=1e-8, atol=1e-14)
    assert_allclose(result.stochastic, expected.stochastic, rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize(
    "settings", [{"n_samples": 10**15}, {"covariance": "ar1"}, {"aspect_ratio": 1, "noise_std": 0}]
)
def test_other_problems_equal_their_schedule_too(settings):
    problem, schedule = st.make_case(n_rounds=60, real_weight=0.1, **settings)
    assert_allclose(
        total(st.make_chain(schedule, "fresh"), problem),
        total(schedule, problem),
        rtol=1e-8,
        atol=1e-14,
    )


@pytest.mark.parametrize(("n", "ridge"), [(500, 0.1), (999, 1e-9), (1000, 1e-10), (2000, 0.01)])
def test_a_long_chain_on_the_same_rows_matches_the_marchenko_pastur_law(n, ridge):
    ratio, n_fits = 1000 / n, 20
    low, high = (1 - ratio**0.5) ** 2, (1 + ratio**0.5) ** 2

    def share(log_eigenvalue):
        x = np.exp(log_eigenvalue)
        kept = (x / (x + ridge)) ** n_fits
        return (
            ((1 - kept) ** 2 + ratio * kept**2 / x)
            * np.sqrt((high - x) * (x - low))
            / (2 * np.pi * ratio)
        )

    expected = quad(share, np.log(max(low, 1e-40)), np.log(high), limit=200)[0] + max(
        1 - 1 / ratio, 0
    )
    fits = st.make_chain(st.Schedule(n_fits - 1, n, ridge), "same-rows")
    # The tolerance allows for quad's accuracy.
    assert total(fits[-1:], st.Problem.spiked(1000, [1], [1]))[0] == pytest.approx(
        expected, rel=1e-7
    )


def test_at_the_threshold_only_what_inherits_the_blow_up_is_infinite():
    rows = st.Rows(200)
    square = st.Fit(rows.labelled())
    students = [st.Fit(each.labelled(square), ridge=0.1) for each in (st.Rows(200), rows)]
    result = st.deterministic_risk(
        POWER_LAW, [square, *students, st.Fit(rows.labelled(noise_std=0))]
    )
    # On its own rows the teacher repeats the real labels.
    assert_allclose(result.total, [np.inf, np.inf, *total(st.Schedule(0, 200, 0.1)), 0], atol=1e-14)
    assert_array_equal(np.isnan(result.cross[0]), [False, True, True, True])
    assert st.simulate_risk(POWER_LAW, students, 2, 0).has_mean.tolist() == [False, True]


def test_ridgeless_random_features_at_their_thresholds():
    def risk(n, m, noise_std=None):
        return total(
            [st.Fit(st.Rows(n).labelled(noise_std=noise_std), features=st.RandomFeatures(m))]
        )[0]

    assert risk(60, 60, noise_std=0) == risk(200, 300) == np.inf
    assert_allclose(
        [risk(300, 200), risk(300, 500), risk(200, 300, noise_std=0)], [0.5, 0.5, 0], atol=1e-14
    )


@pytest.mark.parametrize("width", [5, 11, 17], ids=["least squares", "two layers", "wide"])
@pytest.mark.parametrize("n_first", [2, 9], ids=["interpolated", "overdetermined"])
def test_ridgeless_features_with_several_null_spaces_are_the_limit_of_a_ridge(width, n_first):
    index = np.arange(14)
    problem = st.Problem(st.Covariance.power_law(14, 1), np.cos(index), noise_std=0.5)
    narrow = st.Rows(n_first, st.Covariance.diagonal(np.where(index < 4, 2.0, 0)))
    broad = st.Rows(4, st.Covariance.diagonal(np.where(index > 1, 1.0, 0)))
    features, batches = st.RandomFeatures(width), (narrow.labelled(), broad.labelled())

    def fits(ridge):
        teacher = st.Fit(*batches, ridge=ridge, features=features)
        return [teacher, st.Fit(st.Rows(30).labelled(teacher), ridge=0.1, features=features)]

    # A ridge of 1e-7 moves the risk by up to 1e-4 of itself.
    limit = st.deterministic_risk(problem, fits(0)).cross
    assert_allclose(limit, literal.fixed_point(problem, fits(1e-7)), rtol=1e-3)


def test_covariances_that_share_eigenvectors_may_be_given_densely(rng):
    rotation, coef = np.linalg.qr(rng.normal(size=(12, 12))).Q, rng.normal(size=12)

    def risks(build, coef):
        test, train = build(np.repeat([3.0, 1, 0], 4)), build(np.tile([1.0, 5, 2], 4))
        fits = st.make_chain(
            st.Schedule(2, 5, 0.1, covariance=[None, train, train]), "accumulating"
        )
        return total(fits, st.Problem(test, coef))

    rotated = risks(
        lambda variances: st.Covariance.dense(rotation * variances @ rotation.T), rotation @ coef
    )
    assert_allclose(rotated, risks(st.Covariance.diagonal, coef))


REAL = st.Rows(100).labelled()
WAVES = st.Covariance.ar1(200, 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: total([st.Fit(st.Rows(9, WAVES).labelled())]), "share their eigenvectors"),
        (lambda: total([st.Fit(REAL, ridge=INDEX)], st.Problem(WAVES, INDEX)), "diagonal"),
        (lambda: total([st.Fit(st.Rows(200).labelled(), ridge=1e-30)]), "rounding error"),
        (
            lambda: total(st.make_chain(st.Schedule(5, 9, real_weight=1e100), "same-rows-redrawn")),
            "floating point",
        ),
        (lambda: total([st.Fit(REAL, ridge=[1, 2])]), "ridge has 2 entries"),
        (lambda: total([st.Fit(st.Rows(9).labelled([1, 2]))]), "teacher has 2 entries"),
        (lambda: total([st.Fit(st.Rows(9, st.Covariance.ar1(3, 0)).labelled())]), "3 features"),
        (lambda: total([]), "one or more Fit"),
        (lambda: total([REAL]), "one or more Fit"),
        (lambda: total([st.Fit(REAL) for _ in range(2001)]), "At most 2,000"),
        (lambda: REAL + st.Rows(100).labelled(), "same Rows"),
        (lambda: REAL * np.nan, "weight"),
        (lambda: st.Fit(st.Rows(9)), "labelled rows"),
        (lambda: st.Fit(REAL, 0.1), "ridge=0.1"),
        (lambda: st.Fit(REAL, ridge=[1, np.nan]), "ridge"),
        (lambda: st.Fit(REAL, ridge=INDEX, features=st.RandomFeatures(5)), "one number"),
        (lambda: st.Rows(9).labelled(0.5), "teacher"),
        (lambda: st.Rows(0), "n_samples"),
        (lambda: st.make_chain(st.Schedule(1, [9, 5]), "same-rows"), "one set of rows"),
        (lambda: st.make_case(chain="loop"), "chain"),
    ],
)
def test_what_has_no_answer_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("chain", ["accumulating", "keep-real"])
@pytest.mark.parametrize("sizes", [[20, 20, 20, 20], [20, 10, 10, 5], [20, 19, 1, 1, 1]])
def test_clean_labels_from_an_interpolating_teacher_change_nothing_even_at_the_threshold(
    chain, sizes
):
    problem = st.Problem(st.Covariance.power_law(40, 1), np.ones(40), noise_std=0.5)
    fits = st.make_chain(st.Schedule(len(sizes) - 1, sizes), chain)
    theory, simulated = (
        st.deterministic_risk(problem, fits),
        st.simulate_risk(problem, fits, 5, rng=0),
    )
    # A square design is taken as 1e-6 taller.
    np.testing.assert_allclose(theory.total, theory.total[0], rtol=1e-5)
    np.testing.assert_allclose(simulated.mean, simulated.mean[0], rtol=1e-6)
