"""Tasks run through joblib: with progress, reproducibly, and stopping at once on Ctrl-C."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_current = threading.local()
_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users = 0


class _Batch:
    """Lets the caller stop the tasks that run in its own process. joblib stops those in others."""

    def __init__(self) -> None:
        self.stopped = False
        self.running = 0
        self.changed = threading.Condition()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Batch, ()

    def run(self, index: int, task: Callable[[], Result]) -> tuple[int, Result]:
        with self.changed:
            self.running += 1
        _current.batch = self
        try:
            stop_if_interrupted()
            with single_threaded_blas():
                return index, task()
        finally:
            _current.batch = None
            with self.changed:
                self.running -= 1
                self.changed.notify_all()

    def stop(self) -> None:
        with self.changed:
            self.stopped = True
            self.changed.wait_for(lambda: self.running == 0)


def stop_if_interrupted() -> None:
    """End the calling task if its caller has left. Threads get no signals, so long loops call this."""
    batch = getattr(_current, "batch", None)
    if batch is not None and batch.stopped:
        raise InterruptedError


@cache
def _controller() -> Any:
    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread while any task runs, so rounding does not depend on the worker count."""
    global _blas_users
    with _blas_lock:
        if _blas_users == 0:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.close()


def run_tasks(
    tasks: Sequence[Callable[[], Result]],
    *,
    n_jobs: int,
    progress: str | None = None,
    on_result: Callable[[int, Result], None] | None = None,
) -> list[Result]:
    """Run `tasks` on threads, or on the active joblib back end, and return their results in order.

    `progress` labels a progress bar. `on_result` sees each index and result as soon as it is ready.
    """
    results: dict[int, Result] = {}
    with ExitStack() as stack:
        finished: Iterator[tuple[int, Result]]
        if n_jobs == 1:
            stack.enter_context(single_threaded_blas())
            finished = ((index, task()) for index, task in enumerate(tasks))
        else:
            finished = stack.enter_context(_through_joblib(tasks, n_jobs))
        advance = stack.enter_context(progress_bar(progress, len(tasks))) if progress else None
        for index, result in finished:
            results[index] = result
            if on_result:
                on_result(index, result)
            if advance:
                advance()
    return [results[index] for index in range(len(tasks))]


@contextmanager
def _through_joblib(tasks: Sequence[Callable[[], Result]], n_jobs: int) -> Iterator[Iterator[tuple[int, Result]]]:
    from joblib import Parallel, delayed

    batch = _Batch()
    parallel = Parallel(n_jobs, prefer="threads", return_as="generator_unordered")
    try:
        yield parallel(delayed(batch.run)(index, task) for index, task in enumerate(tasks))
    finally:
        batch.stop()


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter)) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)
