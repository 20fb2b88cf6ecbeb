"""The one task runner: with progress, reproducibly, and stopping at once on Ctrl-C."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from importlib import import_module
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar

from threadpoolctl import ThreadpoolController

from selftrain.checks import check_count

Result = TypeVar("Result")
Tasks: TypeAlias = Sequence[Callable[[], Result]]
# The positions of tasks with their results, in the order in which they become ready.
Finished: TypeAlias = Generator[tuple[int, Result], None, None]

_MOST_QUEUED = 10_000  # This is enough to fill any cluster, and few enough for its scheduler.
# Some back ends return results only in batches. Larger ones keep the workers busier, and smaller
# ones lose less work when interrupted.
_BATCH_PER_WORKER = 4
_SETTING_LIMIT = threading.Lock()

# Worker threads get an event here, which is set when their caller stops waiting for them.
_caller_left: ContextVar[threading.Event | None] = ContextVar("caller_left", default=None)


class WorkerDiedError(ChildProcessError):
    """A Dask cluster gave up on the task at position `index`."""

    def __init__(self, index: int) -> None:
        super().__init__(
            "Dask's workers kept dying, most likely because this task or one beside it ran out "
            "of memory. Give them more, or use smaller sizes."
        )
        self.index = index


def run_tasks(
    tasks: Tasks[Result],
    *,
    n_jobs: int,
    progress: str | None = None,
    on_result: Callable[[int, Result], None] | None = None,
    portable: bool = False,
) -> list[Result]:
    """Run `tasks` side by side, with BLAS held to one thread, and return their results in order.

    `n_jobs` is as in `count_threads`. `progress` labels a progress bar. `on_result` sees each
    position and result as soon as it is ready. `portable` tasks go to other processes if
    `joblib.parallel_config` says so.
    """
    results: dict[int, Result] = {}
    with one_blas_thread(), ExitStack() as stack:
        advance = stack.enter_context(progress_bar(progress, len(tasks))) if progress else None
        for index, result in stack.enter_context(closing(_start(tasks, n_jobs, portable))):
            results[index] = result
            if on_result:
                on_result(index, result)
            if advance:
                advance()
    return [results[index] for index in range(len(tasks))]


def check_n_jobs(n_jobs: int) -> int:
    if check_count("n_jobs", n_jobs, low=-1024) == 0:
        raise ValueError("n_jobs must be a number of workers, or -1 for all processors; got 0.")
    return int(n_jobs)


def count_threads(n_jobs: int) -> int:
    """At most `n_jobs` and the processors that we may use. -1 means all, and -2 all but one."""
    is_inside_a_task = _caller_left.get() is not None  # The processors are then taken already.
    if check_n_jobs(n_jobs) == 1 or is_inside_a_task:
        return 1
    from joblib import cpu_count  # It knows of containers, but is slow to import.

    available: int = cpu_count()
    return int(min(n_jobs, available) if n_jobs > 0 else max(available + 1 + n_jobs, 1))


def stop_if_interrupted() -> None:
    """End this task if its caller has left. Threads get no signals, so long loops call this."""
    left = _caller_left.get()
    if left and left.is_set():
        raise InterruptedError


def _start(tasks: Tasks[Result], n_jobs: int, portable: bool) -> Finished[Result]:
    if portable and check_n_jobs(n_jobs) != 1:
        from joblib.parallel import get_active_backend

        backend = get_active_backend(prefer="threads")[0]
        if hasattr(backend, "client"):
            return _on_dask(tasks, backend.client)
        if not getattr(backend, "uses_threads", False):
            return _on_joblib(tasks, int(n_jobs), backend)
        n_jobs = backend.effective_n_jobs(n_jobs)
    n_threads = min(count_threads(n_jobs), len(tasks))
    if n_threads > 1:
        return _on_threads(tasks, n_threads)
    return (_run(index, task) for index, task in enumerate(tasks))


def _on_threads(tasks: Tasks[Result], n_threads: int) -> Finished[Result]:
    """joblib looks for results only every 10 ms, and an executor holds a future for every task."""
    waiting, left, lock = enumerate(tasks), threading.Event(), threading.Lock()
    finished: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()

    def work() -> None:
        _caller_left.set(left)
        try:
            while not left.is_set():
                with lock:
                    index, task = next(waiting, (0, None))
                if task is None:
                    return
                finished.put(_run(index, task))
        except BaseException as error:
            finished.put(error)

    # A copy of the context carries the caller's NumPy error settings.
    threads = [threading.Thread(target=copy_context().run, args=[work]) for _ in range(n_threads)]
    try:
        for thread in threads:
            thread.start()
        for _ in tasks:
            outcome = _wait_for(finished)
            if isinstance(outcome, BaseException):
                raise outcome
            yield outcome
    finally:
        left.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


def _wait_for(queue: SimpleQueue[Result]) -> Result:
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.1)  # On Windows, Ctrl-C cannot end an endless wait.


def _on_joblib(tasks: Tasks[Result], n_jobs: int, backend: Any) -> Finished[Result]:
    from joblib import Parallel, delayed, wrap_non_picklable_objects

    parcels = (_Parcel(index, task) for index, task in enumerate(tasks))
    if backend.supports_return_generator:
        parallel = Parallel(n_jobs, return_as="generator_unordered")
        yield from parallel(delayed(parcel)() for parcel in parcels)
        return
    # The multiprocessing back end also uses plain pickle, which cannot send a local function.
    calls = (delayed(wrap_non_picklable_objects(parcel))() for parcel in parcels)
    batch_size = _BATCH_PER_WORKER * backend.effective_n_jobs(n_jobs)
    with Parallel(n_jobs) as parallel:
        while batch := list(islice(calls, batch_size)):
            yield from parallel(batch)


def _on_dask(tasks: Tasks[Result], client: Any) -> Finished[Result]:
    """joblib's Dask back end would wait for ever for a task that the scheduler has given up on."""
    distributed = import_module("distributed")
    waiting, finished = enumerate(tasks), distributed.as_completed(loop=client.loop)
    running: dict[Any, int] = {}

    def submit(count: int) -> None:
        for index, task in islice(waiting, count):
            future = client.submit(_Parcel(index, task), pure=False)
            running[future] = index
            finished.add(future)

    try:
        submit(_MOST_QUEUED)
        for future in finished:
            index = running.pop(future)
            try:
                yield future.result()
            except distributed.KilledWorker:
                raise WorkerDiedError(index) from None
            submit(1)
    finally:
        client.cancel(list(running))


def _run(index: int, task: Callable[[], Result]) -> tuple[int, Result]:
    # The caller's limit does not reach other processes, nor other threads under MKL.
    with one_blas_thread():
        return index, task()


class _Parcel(Generic[Result]):
    """A task for another process. As an object, it keeps Dask from searching its arguments."""

    def __init__(self, index: int, task: Callable[[], Result]) -> None:
        self.index, self.task = index, task

    def __call__(self) -> tuple[int, Result]:
        return _run(self.index, self.task)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """So that workers do not compete, and rounding does not depend on their number.

    It also speeds up a SciPy call among NumPy ones. Each library has its own BLAS, whose idle
    threads keep spinning for a while, and take the processors from the other's.

    OpenBLAS has one limit for the whole process. Whoever finds it set leaves it to its owner, for a
    caller who overlaps with another would otherwise "restore" that limit for good.
    """
    with ExitStack() as stack:
        with _SETTING_LIMIT:
            blas = _blas_libraries()
            if any(library.num_threads != 1 for library in blas.lib_controllers):
                stack.enter_context(blas.limit(limits=1))
        yield


@cache
def _blas_libraries() -> Any:
    # SciPy has a BLAS of its own, which would escape the limit if a task loaded it later.
    import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not can_show_progress()) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


def can_show_progress() -> bool:
    """Whether standard error is a terminal or a notebook, where a bar can be redrawn."""
    from rich.console import Console

    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter
