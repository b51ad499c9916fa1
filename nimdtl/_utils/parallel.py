"""Running independent jobs through joblib, on this machine or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, Literal, TypeVar

from joblib import parallel_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

# Finding the loaded libraries takes milliseconds, which is as long as a whole small fit.
_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread: faster at these sizes, and the same sums for any `n_jobs`."""
    return _controller().limit(limits=1, user_api="blas")


def _run(function: Callable[[Item], Result], item: Item) -> Result:
    with one_blas_thread():
        return function(item)


def map_jobs(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    n_jobs: int | None = None,
    prefer: Literal["threads", "processes"] = "processes",
    progress: str | None = None,
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order; `progress` is the title of a bar."""
    # Also held here, so that threads which finish out of order restore the caller's setting.
    with one_blas_thread():
        parallel = Parallel(n_jobs=n_jobs, prefer=prefer, return_as="generator")
        results = parallel(delayed(_run)(function, item) for item in items)
        yield from tqdm(results, desc=progress, total=len(items), disable=progress is None)


@contextmanager
def dask_cluster(
    scheduler: Any, *, connect_timeout: float = 10, worker_timeout: float = 3600
) -> Iterator[None]:
    """Run the extraction, folds and permutations of a block on a Dask cluster.

    Results are those of one process. All workers are used, whatever `n_jobs` says.

    Parameters
    ----------
    scheduler : str, cluster or None
        The scheduler's address, such as ``"tcp://127.0.0.1:8786"``, or a cluster object of
        `distributed` or `dask_jobqueue`. With None the block runs as it would without this.
    connect_timeout : float, default=10
        Seconds to wait for the scheduler.
    worker_timeout : float, default=3600
        Seconds to wait for a first worker, whose job may be in a queue.

    Yields
    ------
    None
        The connection is closed when the block ends. The cluster keeps running.

    Raises
    ------
    ConnectionError
        If the scheduler does not answer, or stops.
    TimeoutError
        If no worker starts in time.
    ChildProcessError
        If a job kills one worker after another.

    Examples
    --------
    >>> from nimdtl import compare
    >>> from nimdtl.datasets import make_cohort
    >>> from nimdtl.evaluation import dask_cluster
    >>> cohort = make_cohort(30, n_regions=4)
    >>> scheduler = None  # or an address
    >>> with dask_cluster(scheduler):
    ...     result = compare("stage", cohort.X, cohort.y, target=cohort.target, cv=3)
    """
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            "Running on a cluster needs Dask. Install it with: pip install 'nimdtl[dask]'"
        ) from error
    from nimdtl._utils.dask_backend import DaskBackend

    try:
        client = Client(scheduler, timeout=connect_timeout, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check that it is running, and "
            "give the address that it printed, such as tcp://HOST:8786."
        ) from error
    with client, parallel_config(DaskBackend(client, worker_timeout)):
        yield
