from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from real_rows import diabetes, gaussian_kernel, inner_product, uneven
from scipy.sparse import csr_array

import selftrain as st
from selftrain.research.studies import sweeps

DATA = uneven(30, 4)
SCHEDULE = st.Schedule(1, 20, 0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": DATA.y[1:]}, "a row for each label in y"),
        ({"X_test": DATA.X_test[:, 1:]}, "X has 4 columns and X_test has 3"),
        ({"X_test": np.empty((0, 4)), "y_test": []}, "not be empty"),
        ({"y": np.full(30, np.nan)}, "NaN"),
        ({"X": DATA.X * 1e80}, "Rescale"),
        ({"X": csr_array(DATA.X)}, "X.toarray"),
        ({"X": DATA.X * 0}, "0 throughout"),
        ({"kernel": "rbf"}, "function of two arrays"),
        ({"kernel": lambda A, B: A @ A.T}, "a column for each row of B"),
        ({"kernel": lambda A, B: A @ np.abs(B.T)}, "not symmetric"),
        ({"kernel": lambda A, B: np.tanh(A @ B.T)}, "not positive semi-definite"),
        ({"kernel": lambda A, B: 1 - gaussian_kernel(A, B)}, "not a distance"),
        ({"X": np.ones((5001, 4)), "y": np.ones(5001), "kernel": np.inner}, "At most 5,000 rows"),
        (
            {"X": pd.DataFrame(DATA.X), "X_test": pd.DataFrame(DATA.X_test).iloc[:, ::-1]},
            "same order",
        ),
    ],
)
def test_bad_data_is_refused_with_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        st.deterministic_risk(replace(DATA, **change), SCHEDULE)


@pytest.mark.parametrize("risk", [st.deterministic_risk, st.simulate_risk])
@pytest.mark.parametrize(
    ("schedule", "options", "message"),
    [
        (st.Schedule(1, [10, 31]), {}, "only 30 rows"),
        (st.Schedule(1, 10, hard_labels=[False, True]), {}, "real rows has no hard labels"),
        (st.Schedule(1, 10, covariance=st.Covariance.ar1(4, 0.5)), {}, "own covariance"),
        (st.make_chain(SCHEDULE, "same-rows"), {}, "take a Schedule"),
        (SCHEDULE, {"rows": "rademacher"}, "rows of its own"),
    ],
)
def test_what_real_rows_cannot_do_is_refused(risk, schedule, options, message):
    with pytest.raises(ValueError, match=message):
        risk(DATA, schedule, **options)


def test_a_kernel_in_single_precision_gains_no_rank_from_its_rounding():
    single = replace(DATA, kernel=lambda A, B: np.float32(A) @ np.float32(B).T)
    assert single.population.features.rank == 4
    assert_allclose(
        st.simulate_risk(single, st.Schedule(0, 10), 3, 0).risks,
        st.simulate_risk(DATA, st.Schedule(0, 10), 3, 0).risks,
        rtol=1e-4,
    )


def test_a_sweep_takes_data_and_knows_a_kernel_by_its_values(tmp_path, monkeypatch):
    def run(kernel):
        grid = {"data": replace(DATA, kernel=kernel), "n_samples": 20, "ridge": [0.1, 1]}
        return st.sweep(grid | {"n_rounds": 1}, n_trials=4, checkpoint=tmp_path)

    table = run(inner_product)
    assert_allclose(table["theory"][:2], st.deterministic_risk(DATA, SCHEDULE).total)
    assert "caution" not in table
    assert not np.allclose(run(gaussian_kernel)["theory"], table["theory"])
    monkeypatch.setattr(sweeps, "_run_point", None)
    assert_frame_equal(run(lambda A, B: A @ B.T), table)
    with pytest.raises(ValueError, match="only 30 rows"):
        st.sweep({"data": DATA, "n_samples": [20, 40]})
    with pytest.raises(ValueError, match="noise_std describes made-up rows"):
        st.sweep({"data": DATA, "n_samples": 20, "noise_std": 2})


def test_a_sweep_says_where_the_theory_is_in_doubt():
    with pytest.warns(UserWarning, match="column caution"):
        table = st.sweep({"data": diabetes(), "n_samples": [11, 80], "n_rounds": 0}, n_trials=0)
    assert (table["caution"] != "").tolist() == [True, False]


def test_a_sweep_over_a_matrix_uses_its_theory_even_for_stored_points(tmp_path, monkeypatch):
    problem = st.Problem(st.Covariance.from_data(DATA.X), np.ones(4))

    def run(schedule):
        return st.sweep({"rows": DATA.X}, build=lambda: (problem, schedule), checkpoint=tmp_path)

    with monkeypatch.context() as as_released:
        as_released.setattr(sweeps.Job, "has_real_rows", False)
        stored = run(SCHEDULE)
    with monkeypatch.context() as resuming:
        resuming.setattr(sweeps, "_run_point", None)
        table = run(SCHEDULE)
    assert_array_equal(table["simulated"], stored["simulated"])
    assert_allclose(table["theory"], st.deterministic_risk(problem, SCHEDULE, rows=DATA.X).total)
    with pytest.warns(UserWarning, match="column caution"):
        assert "theory of Gaussian rows" in run(st.make_chain(SCHEDULE, "same-rows"))["caution"][0]


def test_the_tuners_match_brute_force():
    data, schedule = uneven(70, 15), st.Schedule(2, 30, 0.01, label_noise_std=0.5)

    def least(rounds, name, values):
        schedules = [replace(schedule, **{name: value}) for value in values]
        return min(st.deterministic_risk(data, each).total[rounds].min() for each in schedules)

    ridges, weights = np.geomspace(0.05, 5, 40), np.linspace(0.3, 1, 30)
    for tuned, brute_force in [
        (st.best_ridge(data, 30), least([0], "ridge", ridges)),
        (st.best_ridge_and_round(data, schedule), least([0, 1, 2], "ridge", ridges)),
    ]:
        assert brute_force * 0.998 < tuned.risk < brute_force * 1.0001  # The grid is coarser.
    schedule = replace(schedule, ridge=0.1)
    assert st.best_real_weight(data, schedule).risk < least([2], "real_weight", weights) * 1.0001
    with pytest.raises(ValueError, match="spend no budget"):
        st.best_budget_split(data, 10, 20)
