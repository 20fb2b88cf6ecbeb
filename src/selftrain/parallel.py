"""Tasks run through joblib: with progress, reproducibly, and stopping at once on Ctrl-C."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_current = threading.local()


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
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def single_threaded_blas() -> AbstractContextManager[object]:
    """Hold BLAS to one thread, so that rounding does not depend on the worker count.

    The limit is process-wide and only the thread that set it can lift it, so the caller of the tasks
    sets it. Tasks then find it set, unless they run in another process.
    """
    blas = _blas()
    return blas.limit(limits=1) if any(library.num_threads > 1 for library in blas.lib_controllers) else nullcontext()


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
    with single_threaded_blas(), ExitStack() as stack:
        finished: Iterator[tuple[int, Result]]
        if n_jobs == 1:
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


def keep_freed_memory() -> None:
    """Once glibc has freed one large block it keeps freed memory, where it would fault it in over and over."""
    np.empty(4_000_000)


def run_briefly(tasks: Sequence[Callable[[], Result]], n_threads: int) -> list[Result]:
    """Run tasks on plain threads, for work so short that joblib's polling, every 10 ms, would outlast it."""
    n_threads = min(len(tasks), (os.cpu_count() or 1) if n_threads < 0 else n_threads)
    with single_threaded_blas(), ThreadPoolExecutor(max(n_threads - 1, 1)) as pool:
        futures = {index: pool.submit(task) for index, task in enumerate(tasks) if index % n_threads}
        own = {index: task() for index, task in enumerate(tasks) if index not in futures}
        return [own[index] if index in own else futures[index].result() for index in range(len(tasks))]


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
