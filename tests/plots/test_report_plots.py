"""What `fit` and `evaluate` draw."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose
from report_tables import FIT, FIT_TRIALS, save_lines, scans, trials

import selftrain as st
from selftrain.plots import canvas


@pytest.fixture
def drawn(monkeypatch):
    """The figures that are saved, laid out."""
    figures, save = [], canvas.save_figure

    def keep(figure, path):
        save(figure, path)
        FigureCanvasAgg(figure).draw()
        figures.append(figure)

    monkeypatch.setattr(canvas, "save_figure", keep)
    return figures


def overprinted(labels):
    boxes = [label.get_window_extent() for label in labels if label.get_text()]
    return any(box.overlaps(other) for index, box in enumerate(boxes) for other in boxes[:index])


def assert_legible(figure):
    for ax in figure.axes:
        assert not overprinted(ax.get_xticklabels())
        assert not overprinted(ax.get_yticklabels())
        if legend := ax.get_legend():
            assert not overprinted([legend.get_texts()[0], ax.xaxis.label])
            assert not legend.get_window_extent().overlaps(ax.get_window_extent())


def test_pictures_show_the_data_and_keep_long_names_apart(cli, old, drawn, rng):
    names = {name: f"absorbance at a wavelength of {name} nm $x$" for name in old.columns[2:]}
    old.assign(wax=old["oil"] ** 2).rename(columns=names).to_csv("old.csv", index=False)
    cli(*FIT, "--target", "wax", "--plot", "fit.png")
    new = scans(rng, 30, "N").rename(columns=names)
    new.to_csv("new.csv", index=False)
    cli("evaluate", "model.json", "new.csv", "--plot", "evaluate.svg")
    model, (fit, evaluation) = st.load_model("model.json"), drawn
    assert (len(fit.axes), len(evaluation.axes)) == (6, 3)

    agreement, spectra, reliance = fit.axes[:3]
    labels, residuals = old["oil"][:50], model.errors[0].residuals
    assert_allclose(agreement.lines[1].get_xydata().T, [labels, labels - residuals])
    worst = np.abs(residuals).argmax()
    assert agreement.get_legend().get_texts()[0].get_text() == f"S{worst}"
    assert_allclose(spectra.lines[-3].get_ydata(), old.iloc[worst, 2:].to_numpy(float))
    assert spectra.lines[-3].get_color() == agreement.lines[-3].get_color()
    assert sum(bar.get_width() for bar in reliance.patches) == pytest.approx(1)
    assert reliance.get_yticklabels()[0].get_text() == "1000 to 1008"
    points = evaluation.axes[0].lines[1].get_xydata().T
    assert_allclose(points, [new["oil"], model.predict(new)[:, 0]])
    assert sum(len(line.get_xdata()) for line in evaluation.axes[2].lines[1:]) == 30
    assert_legible(fit)
    assert_legible(evaluation)


def test_with_covariates_the_picture_is_within_levels(cli, drawn, rng):
    table = trials(rng, save_lines(rng)[:60], A=0, B=50)
    table.to_csv("trials.csv", index=False)
    cli(*FIT_TRIALS, "--covariates", "env", "--plot", "fit.svg")
    agreement, levels, _ = drawn[0].axes
    within = table["y"] - table.groupby("env")["y"].transform("mean")
    assert_allclose(np.sort(agreement.lines[1].get_xdata()), np.sort(within), atol=1e-9)
    assert [label.get_text() for label in levels.get_yticklabels()] == ["A", "B"]

    table[:60].to_csv("trials.csv", index=False)
    cli(*FIT_TRIALS, "--plot", "fit.svg", "--rounds", 1)
    gains = [bar.get_height() for bar in drawn[1].axes[1].patches]
    assert gains[0] < -2 < 2 < gains[-1]  # The true values run from -3 to 3 about their mean.
    assert drawn[1].axes[3].get_title() == "The paper's rounds"
    assert_legible(drawn[1])
