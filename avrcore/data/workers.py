"""Running jobs on every core."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from avrcore.errors import UserError

_work: Callable[[Any], Any]


def core_count() -> int:
    """The cores that this process may use, which under Slurm or taskset are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def in_parallel[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job]
) -> Iterator[Iterator[Result]]:
    """Yield the results in order. Workers are forked, so `work` may be any closure and is never pickled."""
    workers = min(core_count(), len(jobs))
    if workers < 2 or multiprocessing.current_process().daemon:
        yield map(work, jobs)
        return
    with threadpool_limits(1, "blas"):
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (work,))
        try:
            yield pool.map(_do, jobs)
        except BrokenProcessPool as error:
            raise UserError(
                "A worker process was killed, perhaps for lack of memory. Repeat the command to resume; "
                "if it happens again, lower data.size."
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # the parent's threads are not forked, and waiting for them would hang
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    """A worker that outlived a killed parent would hold the cache's lock for ever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _do(job: Any) -> Any:
    return _work(job)
