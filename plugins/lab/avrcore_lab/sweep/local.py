"""A queue of runs over this machine's GPUs or cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch

from avrcore import UserError
from avrcore.data import core_count
from avrcore.train import choose_device, gpu_count
from avrcore_lab.sweep.plan import Planned
from avrcore_lab.sweep.task import Task

Outcome = tuple[Planned, str | None, Path]
"""A run, what went wrong if anything, and its log."""

MAX_MESSAGE = 2000
"""So short a message fits in a pipe, so that a worker can end before it is read."""


class Local:
    """Each run gets a process of its own, so that a crash harms no other and its memory is returned."""

    def __init__(self, devices: Sequence[str], jobs: int | None) -> None:
        every_gpu = [f"cuda:{index}" for index in range(gpu_count())]
        names = [
            str(choose_device(name))
            for given in devices or every_gpu or ["cpu"]
            for name in (every_gpu if given == "cuda" and every_gpu else [given])
        ]
        self.on_cpu = cpu_alone(names)
        count = jobs or (core_count() if self.on_cpu else len(names))
        self.slots = [names[index % len(names)] for index in range(count)]

    def perform(self, runs: Sequence[Planned], logs: Path) -> Generator[Outcome]:
        # Workers are forked from a server that has imported torch once, but has started none of its threads.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "torch._dynamo"])
        waiting, free = deque(runs), deque(self.slots)
        threads = max(1, min(torch.get_num_threads(), core_count() // min(len(free), len(runs))))
        working: dict[Any, tuple[Any, Planned, str, Connection, Path]] = {}
        try:
            while waiting or working:
                while waiting and free:
                    run, device = waiting.popleft(), free.popleft()
                    log = logs / f"{run.name}.log"
                    log.parent.mkdir(parents=True, exist_ok=True)
                    reader, writer = context.Pipe(duplex=False)
                    arguments = (run.task, device, threads, dict(os.environ), log, writer)
                    worker = context.Process(target=_work, args=arguments)
                    with writer:
                        worker.start()
                    working[worker.sentinel] = (worker, run, device, reader, log)
                for sentinel in wait(list(working)):
                    worker, run, device, reader, log = working.pop(sentinel)
                    worker.join()
                    free.append(device)
                    with reader:
                        crash = f"its process ended with status {worker.exitcode}"
                        error = crash if worker.exitcode else reader.recv()
                    yield run, error, log
        finally:
            for worker, *_ in working.values():
                worker.terminate()
            for worker, *_ in working.values():
                worker.join()


def cpu_alone(devices: Sequence[str]) -> bool:
    """Whether the runs are on CPUs, where a recipe may be scaled down."""
    if "cpu" in devices and set(devices) != {"cpu"}:
        raise UserError("--device: a sweep runs on CPUs or on GPUs, not both. Remove one kind.")
    return "cpu" in devices


def _work(
    task: Task, device: str, threads: int, environment: dict[str, str], log: Path, writer: Connection
) -> None:
    os.environ.update(environment)
    with log.open("ab") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)
    # Ctrl-C reaches the sweep, which then asks each run once, so that it has time to save.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    threading.Thread(target=_stop_with_sweep, daemon=True).start()
    torch.set_num_threads(threads)
    error = task.perform(device)
    writer.send(error and error[:MAX_MESSAGE])


def _stop_with_sweep() -> None:
    """A run that outlived a killed sweep would keep its folder locked against the next one."""
    if sweep := multiprocessing.parent_process():
        sweep.join()
        os.kill(os.getpid(), signal.SIGTERM)
