"""One process that runs the suite's cases, and is replaced when a case crashes it or takes too long."""

import gc
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

import torch

from avrcore import UserError
from avrcore.cli import load_plugin
from avrcore.recipe import registry
from avrcore_lab.bench.cases import Row, Trial

OUT_OF_TIME = {"skipped": "out of time"}


class Worker:
    """After a fault in a kernel, CUDA fails in that process for good. So the command itself runs no case."""

    def __init__(self) -> None:
        self.process: BaseProcess | None = None

    def run(self, case: Callable[[Trial], Row], trial: Trial, seconds: float | None) -> Row:
        """The case's row, or one that holds ``error`` or ``skipped``."""
        if seconds is not None and seconds <= 0:
            return OUT_OF_TIME
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, other_end = context.Pipe()
            self.process = context.Process(target=_serve, args=(other_end, list(registry().files)))
            self.process.start()
            other_end.close()
        try:
            self.pipe.send((case, trial))
            row, sound = self.pipe.recv() if self.pipe.poll(seconds) else (OUT_OF_TIME, False)
        except EOFError, ConnectionError:
            self.process.join()
            row, sound = {"error": f"its process died with status {self.process.exitcode}"}, False
        if not sound:
            self.close()
        return row

    def close(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.process = None


def _serve(pipe: Connection, plugins: list[Path]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Otherwise each DataLoader worker would be spawned too, and import torch anew.
    multiprocessing.set_start_method("fork", force=True)
    for file in plugins:
        load_plugin(file)
    while True:
        try:
            case, trial = pipe.recv()
        except EOFError:
            return
        os.environ["AVRCORE_CACHE"] = str(trial.folder)
        try:
            pipe.send((case(trial), True))
        except UserError as error:
            pipe.send(({"error": str(error)}, True))
        except Exception as error:
            traceback.print_exc()
            pipe.send(({"error": f"{type(error).__name__}: {error}".strip().splitlines()[0]}, False))
        gc.collect()
        torch.cuda.empty_cache()
