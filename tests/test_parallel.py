import json
import os
import signal
import subprocess
import sys
import threading
from _thread import interrupt_main
from functools import partial

import joblib
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  # so that its BLAS is among those that are checked
from threadpoolctl import ThreadpoolController

import selftrain as st
from selftrain import checks
from selftrain.parallel import run_tasks, stop_if_interrupted
from selftrain.research.simulation.experiment import make_experiment
from selftrain.research.simulation.trials import plan_trials, run_trials
from selftrain.research.simulation.triangular import TriangularSampler

BLAS = ThreadpoolController().select(user_api="blas")
PATIENCE = 20  # seconds; only a failing test waits this long


@pytest.fixture(autouse=True)
def a_host_with_three_processors(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    original = BLAS.limit(limits=3)
    with BLAS.limit(limits=3):  # leaving a block lets other threads set limits again
        pass
    yield
    original.restore_original_limits()


def blas_threads():
    return {library["num_threads"] for library in BLAS.info()}


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize(
    ("n_jobs", "n_threads"), [(1, 1), (2, 2), (50, 3), (-1, 3), (-2, 2), (-9, 1)]
)
def test_tasks_use_the_threads_that_are_asked_for_and_available(n_jobs, n_threads):
    before, together = threading.active_count(), threading.Barrier(n_threads, timeout=PATIENCE)

    def task(index):
        together.wait()
        return index, threading.get_ident(), threading.active_count()

    indices, threads, alive = zip(
        *run_tasks([partial(task, index) for index in range(60)], n_jobs=n_jobs), strict=True
    )
    assert indices == tuple(range(60))
    assert len(set(threads)) == n_threads
    assert max(alive) <= before + n_threads
    assert threading.active_count() <= before


@pytest.mark.parametrize(("room", "n_threads"), [(1.9, 1), (2.5, 2), (99, 3)])
def test_no_more_chunks_run_at_once_than_fit_in_memory(room, n_threads, monkeypatch):
    problem, schedule = st.make_case(n_samples=1000)
    plan = plan_trials(TriangularSampler(make_experiment(problem, schedule)), 6)
    monkeypatch.setattr(checks, "free_memory", lambda: room * 8 * plan.chunk_floats)
    before, together = threading.active_count(), threading.Barrier(n_threads, timeout=PATIENCE)

    def count_workers(n_trials, rng):
        together.wait()
        return np.array([threading.active_count() - before])

    assert max(*run_trials(plan, count_workers, 0, 3, False), 1) == n_threads


def test_the_tasks_of_a_task_stay_on_its_thread():
    def outer():
        return set(run_tasks([threading.get_ident] * 9, n_jobs=-1)) == {threading.get_ident()}

    assert run_tasks([outer, outer], n_jobs=2) == [True, True]


def test_tasks_keep_the_callers_numpy_settings():
    with np.errstate(over="ignore"):
        assert run_tasks([np.geterr] * 2, n_jobs=2) == [np.geterr()] * 2


def test_only_portable_tasks_leave_the_process():
    with joblib.parallel_config(backend="loky"):
        assert set(run_tasks([os.getpid] * 2, n_jobs=2)) == {os.getpid()}
        assert os.getpid() not in run_tasks([os.getpid] * 2, n_jobs=2, portable=True)


def test_an_interrupt_stops_running_tasks():
    started, ended = threading.Barrier(2, interrupt_main), []

    def endless():
        try:
            started.wait()
            while not threading.Event().wait(0.01):
                stop_if_interrupted()
        finally:
            ended.append(True)

    previous = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # background jobs start with it ignored
    with pytest.raises(KeyboardInterrupt):
        run_tasks([endless, endless], n_jobs=2)
    signal.signal(signal.SIGINT, previous)
    assert ended == [True, True]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blas_is_limited_and_gets_its_threads_back_even_after_an_error(n_jobs):
    assert run_tasks([blas_threads] * 2, n_jobs=n_jobs) == [{1}, {1}]
    assert blas_threads() == {3}
    with pytest.raises(ZeroDivisionError):
        run_tasks([blas_threads, lambda: 1 / 0], n_jobs=n_jobs)
    assert blas_threads() == {3}
    st.simulate_risk(*st.make_case(n_samples=80, n_rounds=5), 40, method="direct", n_jobs=n_jobs)
    assert blas_threads() == {3}


def test_callers_that_overlap_both_get_the_limit_and_leave_none():
    first_in, second_in = threading.Event(), threading.Event()
    first = threading.Thread(
        target=lambda: run_tasks([first_in.set, partial(second_in.wait, PATIENCE)], n_jobs=1)
    )
    first.start()
    assert first_in.wait(PATIENCE)
    assert run_tasks([second_in.set, first.join, blas_threads], n_jobs=1)[-1] == {1}
    assert blas_threads() == {3}


def test_a_blas_that_a_task_loads_is_limited_too(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    code = """
from threadpoolctl import threadpool_info
from selftrain.parallel import run_tasks
def threads():
    import scipy.linalg
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
print(run_tasks([threads], n_jobs=1)[0])
"""
    assert set(json.loads(python(code))) == {1}


def test_heavy_libraries_load_only_when_needed():
    code = """
import sys, selftrain.cli.app, selftrain as st
assert "numpy" not in sys.modules
st.simulate_risk(*st.make_case()), st.deterministic_risk(*st.make_case())
print({"sklearn", "pandas", "matplotlib", "scipy.linalg"} & set(sys.modules))
"""
    assert python(code) == "set()\n"
