"""The numbers behind the paper's linear figures. Each function returns one figure's table."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from selftrain.checks import FloatArray
from selftrain.parallel import run_tasks
from selftrain.research.risk import deterministic_risk, simulate_risk
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule
from selftrain.research.simulation.igcv import simulate_igcv
from selftrain.research.simulation.risk import simulate_path, standard_error
from selftrain.research.studies.cases import make_case
from selftrain.research.studies.sweeps import sweep
from selftrain.research.studies.tuning import best_ridge

# More trials would give shorter error bars, and slower figures.
POWER_LAW_TRIALS = 200
CRITERIA_TRIALS = {"by ratio": 16, "by round": 24}
RATIOS = [1.5, 2.0, 2.5]
_RATIO_GRID = [1.1, 1.2, 1.3, 1.4, 1.5, 1.75, 2.0, 2.25, 2.5, 2.75, 3.0, 3.5, 4.0]


def one_spike(seed: int) -> pd.DataFrame:
    return _ratio_and_round({}, [0, 1, 2, 5], 12, 2000, seed)


def power_law(seed: int) -> pd.DataFrame:
    return _ratio_and_round({"covariance": "power-law"}, [0, 1, 5, 20], 50, POWER_LAW_TRIALS, seed)


def _ratio_and_round(
    settings: dict[str, Any], shown: list[int], n_rounds: int, n_trials: int, seed: int
) -> pd.DataFrame:
    run = partial(sweep, n_trials=n_trials, rng=seed, progress=False)
    by_ratio = run({**settings, "aspect_ratio": _RATIO_GRID, "n_rounds": shown[-1]})
    by_round = run({**settings, "aspect_ratio": RATIOS, "n_rounds": n_rounds})
    return _panels(by_ratio[by_ratio["round"].isin(shown)], by_round)


def error_parts(seed: int) -> pd.DataFrame:
    systematic, stochastic = [], []
    for ratio in RATIOS:
        problem, schedule = make_case(aspect_ratio=ratio, n_rounds=12)
        curve, paths = deterministic_risk(problem, schedule), _paths(problem, schedule, seed)
        n_trials, bias = len(paths), paths.mean(axis=0) - problem.coef
        scatter = paths - paths.mean(axis=0)
        spreads = problem.covariance.squared_norm(scatter) * n_trials / (n_trials - 1)
        # This is each trial's first-order share in the squared bias, less what the scatter adds to
        # a mean of so few trials.
        shares = np.vecdot(bias + 2 * scatter, problem.covariance.multiply(bias))
        biases = shares - spreads / n_trials
        systematic.append(_by_round(curve.systematic, biases, aspect_ratio=ratio))
        stochastic.append(_by_round(curve.stochastic, spreads, aspect_ratio=ratio))
    return _panels(pd.concat(systematic), pd.concat(stochastic))


def spike_strength(seed: int) -> pd.DataFrame:
    by_round = sweep(
        {"spikes": [1.0, 5.0, 25.0, 100.0], "n_rounds": 12}, n_trials=2000, rng=seed, progress=False
    )
    rivals = []
    for spike in [3.0, 10.0, 25.0, 100.0, 300.0, 1000.0, 3000.0, 10000.0]:
        problem, schedule = make_case(spikes=spike, n_rounds=30)
        stopped = Schedule(deterministic_risk(problem, schedule).best_round, 500)
        for name, best in [
            ("best round", stopped),
            ("tuned ridge", best_ridge(problem, 500).schedule),
        ]:
            risks = simulate_risk(problem, best, 400, seed, progress=False).risks
            theory = deterministic_risk(problem, best).total
            rivals.append(_by_round(theory, risks, spikes=spike, curve=name).tail(1))
    return _panels(by_round, pd.concat(rivals))


def criteria(seed: int) -> pd.DataFrame:
    def run(ratio: float, n_rounds: int, n_trials: int) -> pd.DataFrame:
        case = make_case(aspect_ratio=ratio, n_rounds=n_rounds)
        result = simulate_igcv(*case, n_trials, seed, progress=False)
        theory = deterministic_risk(*case).total
        curves = {"true risk": result.risks, "iGCV estimate": result.igcv}
        return pd.concat(
            _by_round(theory, trials, aspect_ratio=ratio, curve=name)
            for name, trials in curves.items()
        )

    by_ratio = pd.concat(
        run(ratio, 2, CRITERIA_TRIALS["by ratio"]) for ratio in [1.25, 1.5, 1.75, 2.0, 2.5, 3.0]
    )
    return _panels(by_ratio[by_ratio["round"] == 2], run(2.0, 8, CRITERIA_TRIALS["by round"]))


def several_spikes(seed: int) -> pd.DataFrame:
    spikes = [50.0, 10.0, 3.0]
    problem, schedule = make_case(spikes=spikes, n_rounds=12)
    curve, paths = deterministic_risk(problem, schedule), _paths(problem, schedule, seed)
    survival = pd.concat(
        _by_round(curve.survival[:, j], paths[..., j], spikes=spike)
        for j, spike in enumerate(spikes)
    )
    risks = simulate_risk(problem, schedule, 2000, seed).risks
    return _panels(survival, _by_round(curve.total, risks))


def _paths(problem: Problem, schedule: Schedule, seed: int, n_trials: int = 40) -> FloatArray:
    streams = np.random.SeedSequence(seed).spawn(n_trials)
    tasks = [partial(simulate_path, problem, schedule, stream) for stream in streams]
    return np.array(run_tasks(tasks, n_jobs=1))


def _by_round(theory: FloatArray, trials: FloatArray, **settings: object) -> pd.DataFrame:
    columns = {
        "theory": theory,
        "simulated": trials.mean(axis=0),
        "standard_error": standard_error(trials),
    }
    return pd.DataFrame({**settings, "round": range(len(theory)), **columns})


def _panels(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat([first.assign(panel="a"), second.assign(panel="b")], ignore_index=True)
    columns = [
        "panel",
        "curve",
        "spikes",
        "aspect_ratio",
        "round",
        "theory",
        "simulated",
        "standard_error",
    ]
    return table[[name for name in columns if name in table]]
