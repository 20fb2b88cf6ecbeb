"""Hands the rows behind a report to the code that draws them."""

from pathlib import Path

import numpy as np

from selftrain.checks import BoolArray, IntArray
from selftrain.cli.evaluation_report import EvaluationReport
from selftrain.cli.fit_report import FitReport
from selftrain.cli.report import Scored
from selftrain.plots import canvas
from selftrain.plots.reports import MAX_TARGETS, Points, Spectra, draw_evaluation, draw_fit
from selftrain.tables.training import TrainingRows

_N_MARKED = 3  # of the worst samples, which the picture names
_N_SPECTRA = 60  # More would only darken the background, and swell a PDF.


def save_fit_picture(report: FitReport, data: TrainingRows, path: Path) -> None:
    points = []
    for scored in report.held_out[:MAX_TARGETS]:
        own = _points(scored, np.isin(scored.rows, scored.error.suspect))
        if len(report.spectrum):
            own = own._replace(spectra=_spectra(data, report.spectrum, scored.rows, own.marked))
        points.append(own)
    canvas.save_figure(draw_fit(report.facts, points), path)


def save_evaluation_picture(report: EvaluationReport, path: Path) -> None:
    points = [
        _points(each.scored, each.is_flagged)._replace(intervals=each.intervals)
        if len(each.groups)
        else None
        for each in report.checked[:MAX_TARGETS]
    ]
    canvas.save_figure(draw_evaluation(report.facts, points), path)


def _points(scored: Scored, is_flagged: BoolArray) -> Points:
    labels, predictions = scored.labels, scored.predictions
    marked = np.argsort(-np.abs(labels - predictions), kind="stable")[:_N_MARKED]
    points = Points(labels, predictions, is_flagged, marked)
    if scored.within.rank:
        points = points._replace(within=(scored.within(labels), scored.within(predictions)))
    varied = [(name, each) for name, each in scored.levels.items() if len(each.names) > 1]
    return points._replace(factor=varied[0]) if varied else points


def _spectra(data: TrainingRows, columns: IntArray, rows: IntArray, marked: IntArray) -> Spectra:
    usual = rows[:: 1 + len(rows) // _N_SPECTRA]
    values = data.X.take(np.append(rows[marked], usual)).take(columns, axis=1)
    return Spectra(list(values.columns), *np.split(values.to_numpy(dtype=float), [len(marked)]))
