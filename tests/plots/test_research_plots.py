from functools import partial

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import selftrain as st
from selftrain.plots.canvas import new_figure, save_figure
from selftrain.plots.sweeps import choose_layout, draw_sweep


@pytest.fixture
def ax():
    return new_figure()[1][0]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_plots_draw_the_results_on_the_given_axes(rng):
    case = st.make_case(n_samples=30, n_rounds=3)
    theory, criteria = st.deterministic_risk(*case), st.simulate_igcv(*case, 3, 0)
    table = st.sweep({"aspect_ratio": [0.5, 1, 2], "n_samples": 30}, n_trials=5)
    for plot, arguments, first_line in [
        (st.plot_risk, [theory, st.simulate_risk(*case, 5, 0)], theory.total),
        (st.plot_parts, [theory], theory.total),
        (st.plot_filter, [theory], theory.survival[0, ::-1]),
        (st.plot_criteria, [criteria], criteria.risks.mean(axis=0)),
        (st.plot_surface, [st.Surface(np.array([0, 1]), None, np.array([[3, 2], [1, 4.0]]))], [1]),
    ]:
        ax = pyplot.subplots()[1]
        assert plot(*arguments, ax=ax) is ax
        assert_allclose(ax.lines[0].get_ydata(), first_line)
        assert plot(*arguments).get_xlabel()
        pyplot.close("all")
    with pytest.raises(ValueError, match="varies in more"):
        st.plot_sweep(table)


@pytest.mark.parametrize("chain", ["fresh", "keep-real"])
def test_theory_is_a_smooth_curve_that_breaks_at_the_pole(chain, ax):
    table = st.sweep(
        {"aspect_ratio": [0.5, 0.8, 1.3, 3], "n_samples": 77, "n_rounds": 1, "chain": chain},
        n_trials=5,
    )
    ratios, risks = st.plot_aspect_ratio(table, [0], ax=ax).lines[0].get_data()
    assert np.diff(ratios).max() < 0.1
    assert ratios[~np.isfinite(risks)].tolist() == [1]
    below = ratios < 1
    assert_allclose(risks[below], ratios[below] / (1 - ratios[below]))  # least squares
    assert ax.get_ylim()[1] < 20


def test_simulated_risks_are_drawn_with_two_standard_errors(ax):
    result = st.simulate_risk(*st.make_case(n_rounds=2), 9, 0)
    st.plot_risk(result, ax=ax)
    assert_allclose(ax.lines[0].get_ydata(), result.mean)
    rounds, edges = ax.collections[0].get_paths()[0].vertices.T
    rounds = rounds.astype(int)
    assert_allclose(np.abs(edges - result.mean[rounds]), 2 * result.standard_error[rounds])


def test_a_sweeps_points_are_drawn_with_two_standard_errors(ax):
    table = st.sweep({"spikes": [5, 25], "n_rounds": 2}, n_trials=9)
    st.plot_sweep(table, by="spikes", ax=ax)
    for (points, _, (bars,)), (_, rows) in zip(ax.containers, table.groupby("spikes"), strict=True):
        assert_allclose(points.get_xydata(), rows[["round", "simulated"]])
        assert_allclose(
            [np.ptp(bar[:, 1]) for bar in bars.get_segments()], 4 * rows["standard_error"]
        )


def test_each_curve_is_the_one_that_its_label_names():
    case = st.make_case(n_samples=30, n_rounds=3)
    theory, criteria = st.deterministic_risk(*case), st.simulate_igcv(*case, 3, 0)
    _, axes = new_figure(3)
    st.plot_parts(theory, ax=axes[0])
    st.plot_criteria(criteria, ax=axes[1])
    st.plot_filter(theory, [2], ax=axes[2])
    drawn = {line.get_label(): line.get_ydata() for ax in axes for line in ax.lines}
    assert_allclose(drawn["systematic (forgetting)"], theory.systematic)
    assert_allclose(drawn["stochastic (noise)"], theory.stochastic)
    assert_allclose(drawn["iGCV"], criteria.igcv.mean(axis=0))
    assert_allclose(drawn["leave-one-out"], criteria.loo.mean(axis=0))
    assert_allclose(drawn["t = 2"], theory.survival[2, ::-1])


def test_theory_with_ridge_has_no_break(ax):
    table = st.sweep(
        {"aspect_ratio": [0.5, 2], "n_samples": 50, "n_rounds": 0, "ridge": 0.1}, n_trials=0
    )
    risks = st.plot_aspect_ratio(table, ax=ax).lines[0].get_ydata()
    assert len(risks) > 50
    assert np.isfinite(risks).all()


def test_a_table_from_another_builder_is_traced_only_with_it(ax):
    build = partial(st.make_case, covariance="ar1", n_samples=20, n_rounds=0)
    table = st.sweep({"ridge": [0.1, 1]}, build=build, n_trials=0)
    assert_allclose(st.plot_sweep(table, "ridge", ax=ax).lines[0].get_ydata(), table["theory"])
    ridges, risks = st.plot_sweep(table, "ridge", build=build, ax=ax).lines[1].get_data()
    assert risks[30] == st.deterministic_risk(*build(ridge=ridges[30])).total[0]


def test_colours_stay_distinct(ax):
    st.plot_sweep(st.sweep({"spikes": range(2, 14), "n_rounds": 2}, n_trials=0), by="spikes", ax=ax)
    for _ in range(9):
        st.plot_risk(st.deterministic_risk(*st.make_case()), ax=ax)
    assert len({line.get_color() for line in ax.lines}) == 12 + 9


def test_the_legend_lists_only_what_is_drawn():
    _, (theory_only, one_trial, no_mean) = new_figure(3)
    st.plot_sweep(
        st.sweep({"spikes": [5.0, 5.00001], "n_rounds": 2}, n_trials=0), by="spikes", ax=theory_only
    )
    assert legend(theory_only) == ["s = 5", "s = 5.00001"]
    assert [handle.get_marker() for handle in theory_only.get_legend().legend_handles] == [
        "None",
        "None",
    ]
    assert legend(st.plot_risk(st.simulate_risk(*st.make_case(), 1), ax=one_trial)) == [
        "simulation"
    ]
    case = st.make_case(aspect_ratio=1, n_rounds=2)
    simulated = st.simulate_risk(*case, 9)
    assert legend(st.plot_risk(st.deterministic_risk(*case), simulated, ax=no_mean)) == [
        "median of simulation"
    ]
    assert_allclose(no_mean.lines[0].get_ydata(), simulated.median)


def test_labels_stay_text(ax, tmp_path):
    labels = ["_first", r"from $5 to $\oops"]
    for label in labels:
        st.plot_risk(st.deterministic_risk(*st.make_case()), label=label, ax=ax)
    save_figure(ax.figure, tmp_path / "risk.svg")
    assert all(f">{label}</text>" in (tmp_path / "risk.svg").read_text("utf-8") for label in labels)


def test_error_rates_are_drawn_in_place_of_risks():
    settings = {"n_samples": 30, "n_rounds": 2, "hard_labels": True}
    case, (_, (curves, swept)) = st.make_case(**settings), new_figure(2)
    theory, simulated = st.deterministic_risk(*case), st.simulate_risk(*case, 5, 0)
    line, ring, points = st.plot_error_rate(theory, simulated, ax=curves).lines
    assert_allclose(line.get_ydata(), theory.error_rate)
    assert_allclose(ring.get_xydata(), [[theory.error_rate.argmin(), theory.error_rate.min()]])
    assert_allclose(points.get_ydata(), simulated.error_rates.mean(axis=0))

    table = st.sweep(settings | {"ridge": [0.1, 1]}, n_trials=5).query("round == 1")
    line, points, *_ = st.plot_sweep(table, "ridge", y="error_rate", ax=swept).lines
    assert len(line.get_ydata()) > 50
    assert_allclose(line.get_ydata()[[0, -1]], table["theory_error_rate"])
    assert_allclose(points.get_ydata().astype(float), table["simulated_error_rate"])
    with pytest.raises(ValueError, match="error_rates=True"):
        st.plot_sweep(st.sweep({}, n_trials=0), y="error_rate")


def test_theory_has_one_colour_and_no_marker_hides_a_point():
    _, (risk, parts, shared) = new_figure(3)
    theory = st.deterministic_risk(*st.make_case())
    line, ring = st.plot_risk(theory, ax=risk).lines
    assert ring.get_fillstyle() == "none"
    table = st.sweep({"rows": ["gaussian", "rademacher"], "n_samples": 9}, n_trials=3)
    st.plot_sweep(table, by="rows", ax=shared)
    assert legend(shared) == ["theory", "gaussian", "rademacher"]
    totals = [line, st.plot_parts(theory, ax=parts).lines[0], shared.lines[0]]
    assert len({each.get_color() for each in totals}) == 1
    places = [bars[0].get_transform().transform((0, 1))[0] for bars in shared.containers]
    assert places[1] - places[0] >= shared.containers[0][0].get_markersize()
    assert shared.get_ylim()[1] > (table["simulated"] + 2 * table["standard_error"]).max()


def test_axes_have_symbols_but_a_users_column_stays_text(ax):
    table = st.sweep({"ridge": [0.1, 1], "n_rounds": 0}, n_trials=0)
    assert st.plot_sweep(table, "ridge", ax=ax).get_xlabel() == r"ridge $\lambda$"
    st.plot_sweep(table.rename(columns={"ridge": "$cost$"}), "$cost$", ax=ax)
    assert (ax.xaxis.label.get_parse_math(), ax.yaxis.label.get_parse_math()) == (False, True)


@pytest.mark.parametrize(
    ("grid", "layout", "n_panels"),
    [
        ({"spikes": [5]}, ("round", None, []), 1),
        ({"spikes": [5, 9], "chain": ["fresh", "keep-real"]}, ("round", "spikes", ["chain"]), 2),
        ({"spikes": [5, 9], "ridge": [0.01, 0.1, 1, 10]}, ("ridge", "round", ["spikes"]), 2),
        ({"spikes": [5, 9], "ridge": [0, 1, 2], "n_rounds": [0]}, ("ridge", "spikes", []), 1),
        ({"spikes": [[5, 2], [9, 1]], "n_rounds": [1, 2]}, ("round", "spikes", ["n_rounds"]), 2),
    ],
)
def test_a_whole_sweep_is_laid_out_by_what_it_varies(grid, layout, n_panels):
    assert choose_layout(grid) == layout
    table = st.sweep({"n_rounds": 1} | grid, n_trials=0)
    figure = draw_sweep(table, choose_layout(grid), st.make_case)
    assert [bool(ax.lines) for ax in figure.axes] == [True] * n_panels
