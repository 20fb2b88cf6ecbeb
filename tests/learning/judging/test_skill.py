"""Whether a model predicts, ranks, or does neither."""

import numpy as np
import pytest
from scipy import stats

from selftrain.learning.judging.measures import measure
from selftrain.learning.judging.skill import judge_ranking, judge_skill, top_multiple


def ranking(labels, predictions, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    found = measure(labels, predictions, groups)
    return judge_ranking(found, labels - labels.mean(), groups.max() + 1)


@pytest.mark.parametrize("n_copies", [1, 10])
def test_luck_is_seldom_called_ranking(n_copies, rng):
    groups = np.repeat(np.arange(40), n_copies)
    pairs = rng.lognormal(0, 2, size=(100, 2, 40))[..., groups]
    verdicts = [ranking(*pair, groups) for pair in pairs]
    assert verdicts.count("clear") <= 4  # Two tests at 0.005 give 1, and 3 more is three s.e.
    assert verdicts.count("hinted") <= 25  # At most 15 are expected.


def test_finding_the_few_good_samples_is_ranking(rng):
    labels, predictions = 0.01 * rng.random(100), rng.random(100)
    labels[:4], predictions[:4] = 5, 2
    assert stats.spearmanr(labels, predictions).pvalue > 0.05
    assert ranking(labels, predictions) == "clear"
    found = measure(labels, predictions, np.arange(100))
    expected = labels[np.argsort(predictions)[-10:]].mean() / labels.mean()
    assert top_multiple(found, labels) == pytest.approx(expected)
    assert np.isnan(top_multiple(found, labels - 0.005))


def test_equal_predictions_do_not_rank_a_sorted_file():
    assert ranking(np.arange(50.0), np.ones(50)) == "none"


def test_beating_a_poor_baseline_is_not_predicting(rng):
    labels, groups = rng.normal(size=200), np.arange(200)
    model, baseline = (measure(labels, np.full(200, guess), groups) for guess in (0.0, 1.0))
    assert judge_skill(model, baseline, "none") == "none"
    assert judge_skill(measure(labels, 0.5 * labels, groups), baseline, "clear") == "predicts"
